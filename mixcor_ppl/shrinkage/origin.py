"""Recognizes the default components in a stored posterior that does not record their origin."""

import math
from dataclasses import replace

import numpy as np

from ..covariances.fixed import FIXED_EFFECT_SDS, cov_fixed
from ..results.parameters import ComponentOrigin, MixtureParameters


def infer_origin(parameters: MixtureParameters) -> MixtureParameters:
    """Return the parameters with a known origin."""
    if parameters.origin is not ComponentOrigin.UNRECORDED:
        return parameters
    is_default = _is_subset_of_fixed_components(parameters.U[0])
    return replace(
        parameters, origin=ComponentOrigin.DEFAULT if is_default else ComponentOrigin.USER
    )


def _is_subset_of_fixed_components(U: np.ndarray) -> bool:
    """Return whether each component (K, R, R) is one of `cov_fixed`, to rounding."""
    # A condition's largest singleton gives the standard error that `cov_fixed` would have used.
    variances = np.einsum("kaa->ka", U)
    singletons = variances[np.count_nonzero(variances, axis=1) == 1]
    standard_errors = np.sqrt(singletons.max(axis=0, initial=0)) / max(FIXED_EFFECT_SDS)
    if not standard_errors.all():
        return False
    arbitrary_effects = np.outer([math.e, -math.pi], standard_errors)
    fixed = np.asarray(cov_fixed(arbitrary_effects, Shat=standard_errors))
    squared_norms = np.square(fixed).sum(axis=(1, 2))
    for matrix in U:
        candidates = fixed[np.isclose(squared_norms, np.square(matrix).sum(), atol=0)]
        if not np.isclose(candidates, matrix, rtol=1e-9, atol=0).all(axis=(1, 2)).any():
            return False
    return True

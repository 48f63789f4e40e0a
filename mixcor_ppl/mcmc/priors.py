"""The default ("screened") Dirichlet prior, which depends on the standard errors but not on Z.

A concentration of 1 on each of a hundred components acts as a hundred rows of signal. It moves
weight from the null to weak shared effects, whose correlation is then subtracted from the noise's.
"""

from typing import Any

import numpy as np

from ..covariances.defaults import PRECISE_ROW_QUANTILE
from ..data.matrices import find_null_index
from ..estimation.multistart import MIN_WEAK_EFFECT_VARIANCE
from ..exceptions import InputError
from ..likelihood.linalg import Array, get_namespace

# The concentrations were chosen by a coverage study. Every covariance is a sum of matrices of rank
# one, so those bound what the signal can be. Without extra weight, the prior avoids those bounds.
SCREENED_NULL_CONCENTRATION = 0.5
SHARED_RANK_ONE_CONCENTRATION = 0.6
OTHER_CONCENTRATION = 0.2
# In z units. An effect SD below 0.5 cannot be distinguished from noise; 0.5 itself is retained.
MIN_EFFECT_VARIANCE = 0.2499
# In z units. Below it, the concentration is proportional to the SD, since the data say less.
FULL_CONCENTRATION_VARIANCE = 1.5**2
# A matrix has rank one from this ratio of its eigenvalues' sum of squares to their squared sum.
_RANK_ONE_RATIO = 0.999


def is_screened(prior: Any) -> bool:
    """Return whether a `prior` argument selects the default. Raise for an unknown name."""
    if not isinstance(prior, str):
        return False
    if prior not in ("screened", "nullbiased", "uniform"):
        raise InputError(
            f'`prior` must be "screened", "nullbiased", "uniform" or a vector; got {prior!r}.'
        )
    return prior == "screened"


def get_min_effect_variance(has_noise_scales: bool) -> float:
    """Return the screening threshold in z units. Noise scales are confounded with weak effects."""
    return MIN_WEAK_EFFECT_VARIANCE if has_noise_scales else MIN_EFFECT_VARIANCE


def compute_screened_prior(
    U: Array, z_per_effect: Array, min_variance: float = MIN_EFFECT_VARIANCE
) -> tuple[Array, Array]:
    """Return whether each component counts as an effect (K,), and its concentration (K,).

    Components whose variances in z units are all below `min_variance` count as null, and divide
    the null's concentration among them. U is (K, R, R), and `z_per_effect` is (1 or n, R).
    """
    xp = get_namespace(U, z_per_effect)
    if isinstance(U, np.ndarray):
        find_null_index(U, "The default prior")
    precise_row = xp.nanquantile(z_per_effect, PRECISE_ROW_QUANTILE, axis=0)
    U = U * xp.outer(precise_row, precise_row)[None]
    variances = xp.einsum("kaa->ka", U)
    max_variances = variances.max(axis=1)
    is_effect = max_variances >= xp.minimum(min_variance, max_variances.max())

    is_rank_one = (U * U).sum(axis=(1, 2)) >= _RANK_ONE_RATIO * variances.sum(axis=1) ** 2
    is_shared = (variances > 0).sum(axis=1) > 1
    base = xp.where(is_rank_one & is_shared, SHARED_RANK_ONE_CONCENTRATION, OTHER_CONCENTRATION)
    clipped = xp.clip(max_variances, MIN_EFFECT_VARIANCE, FULL_CONCENTRATION_VARIANCE)
    concentration = base * xp.sqrt(clipped / FULL_CONCENTRATION_VARIANCE)
    return is_effect, xp.where(
        is_effect, concentration, SCREENED_NULL_CONCENTRATION / (~is_effect).sum()
    )

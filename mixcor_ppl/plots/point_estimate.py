"""`PointEstimate`: a fit or a posterior mean, as the plots draw it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data.labels import get_pair_names
from ..data.matrices import get_pattern_name
from ..exceptions import InputError, is_undetermined
from ..likelihood.linalg import to_correlation
from ..results.fit import Fit
from ..results.loading import load_parameters
from ..results.parameters import MixtureParameters, PerRowDraws
from .layout import format_labels

_MAX_DRAWS = 1000  # These give a posterior mean to about 0.03 posterior standard deviations.


@dataclass(frozen=True)
class PointEstimate:
    """The parameters of a `Fit`, or their posterior means."""

    parameters: MixtureParameters
    V_bounds: np.ndarray | None  # the identification bounds, if V is not determined

    @classmethod
    def from_result(cls, result: Any) -> PointEstimate:
        parameters = load_parameters(result, _MAX_DRAWS)
        R = len(parameters.preprocessor.median_standard_errors)
        bounds = None
        if isinstance(result, Fit):
            bounds = result.V_bounds
        elif not parameters.V_fixed and is_undetermined(parameters.diagnostics):
            limits = get_confint_limits(result)
            first, second = np.triu_indices(R, 1)
            bounds = np.ones((2, R, R))
            bounds[:, first, second] = [[-1], [1]] if limits is None else limits
            bounds[:, second, first] = bounds[:, first, second]
        return cls(parameters, bounds)

    @cached_property
    def noise(self) -> np.ndarray:
        """The noise covariance (R, R) of the fitted columns, which may be contrasts."""
        return _check_shared(self.parameters.noise, "V").mean(axis=0)

    @cached_property
    def U(self) -> np.ndarray:
        """The components (K, R, R)."""
        return _check_shared(self.parameters.U, "Ulist").mean(axis=0)

    @cached_property
    def pi_draws(self) -> np.ndarray:
        """The weights (D, K), averaged over the rows if they differ by row."""
        pi = self.parameters.pi
        if isinstance(pi, PerRowDraws):
            return np.array([pi.read(x, slice(None)).mean(axis=0) for x in range(pi.shape[0])])
        return pi

    @property
    def pi(self) -> np.ndarray:
        return self.pi_draws.mean(axis=0)

    @property
    def V(self) -> np.ndarray:
        """The noise correlation of the table's conditions, before any contrasts."""
        design = self.parameters.preprocessor.design
        return to_correlation(self.noise if design is None else design.V)

    @property
    def condition_labels(self) -> list[str]:
        """The labels of `V`."""
        return format_labels(self.parameters.preprocessor.original.conditions, len(self.V))

    @property
    def column_labels(self) -> list[str]:
        """The labels of `noise`."""
        preprocessor = self.parameters.preprocessor
        return format_labels(preprocessor.conditions, len(preprocessor.median_standard_errors))

    @property
    def pair_names(self) -> list[str]:
        return get_pair_names(self.parameters.preprocessor.conditions, len(self.column_labels))

    @property
    def pattern_names(self) -> np.ndarray:
        """The pattern of each component: (K,)."""
        return np.array([get_pattern_name(name) for name in self.parameters.component_names])

    @property
    def pattern_weights(self) -> pd.Series:
        """The positive weights by pattern, in descending order."""
        weights = pd.Series(self.pi).groupby(self.pattern_names, sort=False).sum()
        return weights[weights > 0].sort_values(ascending=False, kind="stable")


def _check_shared(draws: np.ndarray | PerRowDraws, name: str) -> np.ndarray:
    if isinstance(draws, PerRowDraws):
        raise InputError(
            f"This plot needs one `{name}` for all rows, but the model has one for each row. Use "
            "plots.intervals, plots.posterior or plots.weights."
        )
    return draws


def get_confint_limits(idata: Any) -> np.ndarray | None:
    """Return the limits (2, pairs) of `confint`, if the posterior records them."""
    constants = idata.constant_data
    return constants["confint"].to_numpy().reshape(2, -1) if "confint" in constants else None

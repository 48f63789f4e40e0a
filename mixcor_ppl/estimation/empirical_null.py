"""The empirical null: the noise, together with any effects too weak to be told from it.

It is the null component of a fit whose noise SDs are free, and whose other components are all
clearly wider than the noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ..data.matrices import compute_max_variances
from ..data.standardized import StandardizedData
from ..likelihood.linalg import get_scales
from .multistart import MIN_WEAK_EFFECT_VARIANCE
from .optimizer import maximize
from .problem import Iterate, OptimizationResult, Problem, Stage

# An effect is clear from an SD of two standard errors. The limit on its variance in z units is just
# below 4, so that a grid value of exactly 2 is above it.
MIN_CLEAR_EFFECT_VARIANCE = 3.99
# The level of the likelihood ratio tests between nested fits.
SIGNIFICANCE_LEVEL = 0.02
# An empirical null must hold this fraction of the rows. The shape of a smaller one is decided by
# the other components.
MIN_NULL_FRACTION = 0.25
# A free noise SD may fall to this fraction of its initial value. Below that, the null of a rounded
# table would collapse onto the rows that are all zeros.
_MIN_RELATIVE_SCALE = 0.5


def get_critical_log_ratio(R: int) -> float:
    """Return the log-likelihood ratio at which a fit with R fewer parameters is rejected."""
    return chdtri(R, SIGNIFICANCE_LEVEL) / 2


def unfix_scales(problem: Problem, initial_noise: np.ndarray) -> Problem:
    """Return the problem with free noise SDs."""
    return problem._replace(min_scales=_MIN_RELATIVE_SCALE * get_scales(initial_noise))


class NullModel(NamedTuple):
    """Fits the empirical null of the data, with the components of `problem`."""

    problem: Problem
    data: StandardizedData
    initial_noise: np.ndarray  # (R, R)

    def fit_narrow_null(self, initial: Iterate, stages: list[Stage]) -> OptimizationResult:
        """Fit the null that absorbs only effects with an SD below one standard error."""
        return maximize(self._restrict_components(MIN_WEAK_EFFECT_VARIANCE), initial, stages)

    def fit_wide_null(self, narrow: Iterate, stage: Stage) -> OptimizationResult:
        """Fit the null that absorbs effects with an SD below two, from the narrow one."""
        problem = self._restrict_components(MIN_CLEAR_EFFECT_VARIANCE)
        pi = np.zeros(len(narrow.pi))
        pi[problem.allowed] = narrow.pi[problem.allowed]
        largest = int(pi.argmax() if pi.any() else problem.allowed[0])
        pi[largest] += max(1 - float(pi.sum()), 0.0)
        return maximize(problem, Iterate(narrow.noise, pi), [stage])

    def select_null(
        self, narrow: OptimizationResult, wide: OptimizationResult, design_effect: float = 1.0
    ) -> OptimizationResult:
        """Return the wide null, unless the data show that some of it is weak effects."""
        log_ratio = (narrow.objective - wide.objective) / design_effect
        has_weak_effects = log_ratio > get_critical_log_ratio(self.data.R)
        null_fraction = narrow.pi[self.problem.get_smallest_component()]
        return narrow if has_weak_effects and null_fraction >= MIN_NULL_FRACTION else wide

    def _restrict_components(self, min_variance: float) -> Problem:
        """Return the problem with free noise SDs and without components below `min_variance`.

        The variance is relative to the noise of a column whose SD is below 1, and else in z units.
        """
        problem = self.problem
        noise_sd = np.minimum(get_scales(self.initial_noise), 1)
        z_per_effect = self.data.preprocessor.z_per_effect / noise_sd
        variances = compute_max_variances(problem.component_set.U, z_per_effect)
        is_always_allowed = (variances == variances.min()) | (problem.pseudocounts > 0)
        allowed = np.flatnonzero(is_always_allowed | (variances >= min_variance))
        return unfix_scales(problem._replace(allowed=allowed), self.initial_noise)


def compute_scale_z_scores(covariance: np.ndarray, row_counts: np.ndarray) -> np.ndarray:
    """Return each SD's departure (R,) from 1, in standard errors of `row_counts` (R,) null rows."""
    return np.log(get_scales(covariance)) * np.sqrt(2 * row_counts)

"""Selects the noise scale model: noise SDs of 1, or those of the empirical null.

If the empirical null is underdispersed, so is the noise, since effects can only add variance. If it
is overdispersed, the cause is either inflated noise or weak effects in most rows. The likelihood
hardly separates those two, but the penalty that favours the null component mostly does.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.ld_scores import ROWS_PER_INDEPENDENT_TEST
from ..data.standardized import StandardizedData
from ..likelihood.linalg import get_scales, is_nearly_singular, to_correlation, to_covariance
from .empirical_null import NullModel, compute_scale_z_scores, get_critical_log_ratio, unfix_scales
from .multistart import MIN_WEAK_EFFECT_VARIANCE, find_modes, refine_modes
from .optimizer import maximize
from .problem import Iterate, OptimizationResult, Problem, Stage
from .stages import is_representative

# The smallest critical value for overdispersion. If the cause is weak effects, the penalty alone
# gives the empirical null an advantage of about 5, and chance seldom adds 4 more.
MIN_CRITICAL_OVERDISPERSION = 9.4
# A noise SD this close to 1 is set to 1. With millions of rows, the grid alone moves it that far.
MIN_SCALE_DEPARTURE = 0.01
# A column's noise SD differs from 1 if its z-score is at least half of the largest one, clipped to
# this range. So columns that all depart a little count, but a chance departure beside a large one
# does not.
SCALE_Z_SCORE_RANGE = (2.0, 3.0)
# A larger SD of the empirical null is not miscalibrated noise; real null arrays seldom reach it.
MAX_NOISE_SCALE = 1.75
# The signal is dense if the robust SD of some column exceeds this, and either the empirical null
# exceeds MAX_NOISE_SCALE or some pair of columns is null in less than this fraction of the rows.
DENSE_MIN_SCALE = 1.3
DENSE_MAX_NULL_FRACTION = 0.15

# The test is repeated on all rows unless its statistic on a representative
# subsample is below this fraction of the critical value.
_PILOT_FRACTION = 0.5


class ScaleSelection(NamedTuple):
    """The outcome of the test, with the approximate fits of both models."""

    significant_scales: np.ndarray  # (R,): the noise SDs where they clearly differ from 1, else 1
    empirical_null: OptimizationResult
    unit_modes: list[OptimizationResult]  # the fits with noise SDs of 1, the best first, if any
    has_dense_signal: bool = False  # neither model has enough null rows to determine V

    def get_initial_modes(self, scales: np.ndarray) -> list[OptimizationResult]:
        """Return the approximate fits from which to maximize at these noise SDs."""
        if self.unit_modes and (scales == 1).all():
            return self.unit_modes
        noise = to_covariance(to_correlation(self.empirical_null.noise), scales)
        return [replace(self.empirical_null, noise=noise, active_set=None)]


def select_noise_scales(
    problem: Problem, data: StandardizedData, initial_noise: np.ndarray, stages: list[Stage]
) -> ScaleSelection:
    """Test noise SDs of 1 against those of the empirical null, by their penalized likelihoods."""
    model = NullModel(problem, data, initial_noise)
    pilot_stages, later_stages = _split_at_representative(stages)
    null = model.fit_narrow_null(Iterate(initial_noise), pilot_stages)
    initial = Iterate(to_correlation(null.noise), null.pi)
    unit_modes = find_modes(problem, initial, _set_target(pilot_stages, null))
    if later_stages and _compute_statistic_ratio(null, unit_modes[0], data) > _PILOT_FRACTION:
        null = model.fit_narrow_null(null, later_stages)
        unit_modes = refine_modes(problem, unit_modes, _set_target(later_stages, null))

    selected, scales = unit_modes[0], np.ones(data.R)
    if _compute_statistic_ratio(null, unit_modes[0], data) > 1:
        selected = null
        null = model.select_null(null, model.fit_wide_null(null, stages[-1]))
        scales = _get_departing_scales(null.noise, data)

    is_too_wide = scales.max() > MAX_NOISE_SCALE
    has_few_null_rows = _get_min_null_fraction(problem, data, selected.pi) < DENSE_MAX_NULL_FRACTION
    has_dense_signal = get_scales(initial_noise).max() > DENSE_MIN_SCALE and (
        is_too_wide or has_few_null_rows
    )
    if has_dense_signal or is_too_wide:
        scales = np.minimum(scales, 1)
    return ScaleSelection(scales, null, unit_modes, bool(has_dense_signal))


def estimate_noise_scales(
    problem: Problem, data: StandardizedData, initial_noise: np.ndarray, stages: list[Stage]
) -> ScaleSelection:
    """Fit the empirical null without a test.

    LD scores separate the noise from weak effects, so the noise is then its own empirical null.
    """
    if data.preprocessor.ld_bins is None:
        model, design_effect = NullModel(problem, data, initial_noise), 1.0
        narrow = model.fit_narrow_null(Iterate(initial_noise), stages)
        null = model.select_null(narrow, model.fit_wide_null(narrow, stages[-1]))
    else:
        design_effect = ROWS_PER_INDEPENDENT_TEST
        null = maximize(unfix_scales(problem, initial_noise), Iterate(initial_noise), stages)
    return ScaleSelection(_get_departing_scales(null.noise, data, design_effect), null, [])


def _split_at_representative(stages: list[Stage]) -> tuple[list[Stage], list[Stage]]:
    """Return the stages up to the first representative one, and the rest."""
    for count, stage in enumerate(stages, 1):
        if is_representative(stage.dataset) or stage.dataset.size == stages[-1].dataset.size:
            return stages[:count], stages[count:]
    return stages, []


def _set_target(stages: list[Stage], null: Iterate) -> list[Stage]:
    """Return stages that maximize only closely enough for the comparison with `null`."""
    return [*stages[:-1], stages[-1]._replace(target=null.objective)]


def _compute_statistic_ratio(null: Iterate, unit: Iterate, data: StandardizedData) -> float:
    """Return the test statistic against noise SDs of 1, divided by its critical value."""
    scales = _get_departing_scales(null.noise, data)
    if (scales == 1).all():
        return 0.0
    statistic, critical_value = null.objective - unit.objective, get_critical_log_ratio(data.R)
    if (scales > 1).any():
        critical_value = max(critical_value, MIN_CRITICAL_OVERDISPERSION)
    if data.R > 2 and null.noise.diagonal().mean() > 1:
        # Unit noise imitates wider noise with extra weak components, and each costs 1, as in AIC.
        # For two conditions, the critical value already includes that cost.
        statistic += max(int(np.count_nonzero(unit.pi) - np.count_nonzero(null.pi)), 0)
    return statistic / critical_value


def _get_departing_scales(
    covariance: np.ndarray, data: StandardizedData, design_effect: float = 1.0
) -> np.ndarray:
    """Return the SDs (R,) of an empirical null where they are clearly not 1, and else 1."""
    scales = get_scales(covariance)
    if is_nearly_singular(covariance):  # a linear relation holds only at the columns' own scales
        return scales
    row_counts = data.pairwise_counts.diagonal() / design_effect
    z_scores = np.abs(compute_scale_z_scores(covariance, row_counts))
    is_significant = z_scores > np.clip(z_scores.max() / 2, *SCALE_Z_SCORE_RANGE)
    # The conversion from t makes the noise in rows with effects look underdispersed.
    compression: np.ndarray = (scales < 1) * data.mean_compression
    min_departures = np.maximum(compression, MIN_SCALE_DEPARTURE)
    departures = np.abs(scales - 1)
    return np.where(is_significant & (departures > min_departures), scales, 1.0)


def _get_min_null_fraction(problem: Problem, data: StandardizedData, pi: np.ndarray) -> float:
    """Return the smallest weight, over the pairs of columns, of components nearly null in both."""
    variances = np.einsum("kaa->ka", problem.component_set.U) * data.preprocessor.z_per_effect**2
    is_nearly_null = variances < MIN_WEAK_EFFECT_VARIANCE
    if not is_nearly_null.all(axis=1).any():  # the user gave no null component
        return 1.0
    return float(((is_nearly_null.T * pi) @ is_nearly_null).min())

"""The search for local maxima (modes) other than the one that the initial estimate leads to."""

import numpy as np

from ..likelihood.linalg import (
    get_scales,
    is_nearly_singular,
    replace_rho,
    to_correlation,
    to_covariance,
)
from .objective import ProfileObjective
from .optimizer import maximize
from .problem import Iterate, OptimizationResult, Problem, Stage

# A component with a smaller variance in z units, that is an SD below one standard error, is nearly
# null. The limit is just below 1, so that a grid value of exactly 1 is above it.
MIN_WEAK_EFFECT_VARIANCE = 0.99
# Two conditions are scanned at these correlations.
_SCAN_CORRELATIONS = (-0.9, -0.65, -0.35, 0.0, 0.35, 0.65, 0.9)
# More conditions have a single mode if this fraction of the rows is nearly null.
_UNIMODAL_NULL_FRACTION = 0.6
# Two modes are distinct if some entry of their noise covariances differs by this much.
MIN_MODE_SEPARATION = 0.08
# The SD of one row's log-likelihood ratio between two modes. It gives the error with which a
# subsample compares them, and a mode within that error of the best goes on to the next stage.
_ROW_LOG_RATIO_SD = 0.3

# The scan needs only the sign of the gradient, so it solves the weights to this
# tolerance per row. It ends where the objective has fallen by this much per row.
_SCAN_TOLERANCE_PER_ROW = 1e-4
_SCAN_MAX_DECREASE_PER_ROW = 0.1
_SCAN_EXTRA_ROWS = 300  # added to the row count for both, so that small tables are scanned fully


def find_modes(problem: Problem, initial: Iterate, stages: list[Stage]) -> list[OptimizationResult]:
    """Return the modes that may be the global maximum on the last stage, the best first.

    Other modes are sought on the first stage. If `initial` has weights, it is taken to be close to
    a mode of the last stage, and more than two conditions start there.
    """
    if problem.noise_is_fixed:  # the problem is concave in the weights
        return [maximize(problem, initial, stages)]
    is_bivariate = len(initial.noise) == 2
    is_warm_start = initial.pi is not None and not is_bivariate
    mode = maximize(problem, initial, stages[-1:] if is_warm_start else stages[:1])
    if is_bivariate:
        others = _scan_correlation(problem, mode, stages[0])
    else:
        others = _try_extreme_starts(problem, mode, stages)
    if is_warm_start:
        others = refine_modes(problem, others, stages[1:])
    return refine_modes(
        problem, _drop_singular_modes([mode, *others]), [] if is_warm_start else stages[1:]
    )


def refine_modes(
    problem: Problem, modes: list[OptimizationResult], stages: list[Stage]
) -> list[OptimizationResult]:
    """Maximize the modes on further stages, dropping those far below the best. That is first."""
    for stage in stages:
        candidates = select_candidates(modes)
        modes = _drop_singular_modes([maximize(problem, mode, [stage]) for mode in candidates])
    return select_candidates(modes)


def _drop_singular_modes(modes: list[OptimizationResult]) -> list[OptimizationResult]:
    """Keep singular modes only if the first is one; ties in a rounded table give spurious ones."""
    if not modes or is_nearly_singular(modes[0].noise):
        return modes
    return [mode for mode in modes if not is_nearly_singular(mode.noise)]


def select_candidates(modes: list[OptimizationResult]) -> list[OptimizationResult]:
    """Return the distinct modes that could be the best on more rows, in decreasing order."""
    candidates: list[OptimizationResult] = []
    for mode in sorted(modes, key=lambda mode: -mode.objective):
        assert mode.dataset is not None
        margin = _ROW_LOG_RATIO_SD * mode.dataset.total_weight / np.sqrt(mode.dataset.size)
        if candidates and mode.objective < candidates[0].objective - margin:
            break
        if all(_get_distance(mode, better) > MIN_MODE_SEPARATION for better in candidates):
            candidates.append(mode)
    return candidates


def _get_distance(first: Iterate, second: Iterate) -> float:
    return float(np.abs(first.noise - second.noise).max())


def _scan_correlation(problem: Problem, mode: Iterate, stage: Stage) -> list[OptimizationResult]:
    """Evaluate the profile on each side of a mode, and maximize from each peak that it shows."""
    row_count = stage.dataset.total_weight + _SCAN_EXTRA_ROWS
    scan_stage = stage._replace(weight_tolerance=_SCAN_TOLERANCE_PER_ROW * row_count)
    objective = ProfileObjective(problem, scan_stage)
    min_objective = mode.objective - _SCAN_MAX_DECREASE_PER_ROW * row_count
    peaks = [peak for side in (-1, 1) for peak in _find_peaks(objective, mode, side, min_objective)]
    return [maximize(problem, Iterate(peak.noise, peak.pi), [stage]) for peak in peaks]


def _find_peaks(
    objective: ProfileObjective, mode: Iterate, side: int, min_objective: float
) -> list[Iterate]:
    """Return the scan points next to a local maximum, below (side -1) or above (+1) the mode."""
    nearest = side * to_correlation(mode.noise)[0, 1] + MIN_MODE_SEPARATION
    peaks, previous, was_increasing = [], mode, False
    for rho in (side * value for value in _SCAN_CORRELATIONS if value > nearest):
        current = objective.evaluate(replace_rho(mode.noise, rho), previous)
        is_increasing = side * current.gradient[0, 1] > 0
        if not is_increasing and (was_increasing or current.objective > previous.objective):
            peaks.append(max(current, previous, key=lambda iterate: iterate.objective))
        previous, was_increasing = current, is_increasing
        if not is_increasing and current.objective < min_objective:
            break
    return [*peaks, previous] if was_increasing else peaks


def _try_extreme_starts(
    problem: Problem, mode: Iterate, stages: list[Stage]
) -> list[OptimizationResult]:
    """Maximize from independent noise, and from noise with nearly all of the data's correlation."""
    if mode.pi[problem.variances < MIN_WEAK_EFFECT_VARIANCE].sum() >= _UNIMODAL_NULL_FRACTION:
        return []
    radius = MIN_MODE_SEPARATION + 2 / stages[0].dataset.size ** 0.5  # plus two standard errors

    def is_known_mode(iterate: Iterate) -> bool:
        return _get_distance(iterate, mode) < radius

    identity = np.eye(len(mode.noise))
    scatter = sum((block.z @ block.z.T for block in stages[-1].dataset.strata), 1e-9 * identity)
    results = [
        maximize(
            problem, Iterate(to_covariance(V, get_scales(mode.noise))), stages[:1], is_known_mode
        )
        for V in (identity, 0.9 * to_correlation(scatter) + 0.1 * identity)
    ]
    return [result for result in results if not is_known_mode(result)]

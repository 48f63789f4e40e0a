"""The maximum that `map_fit` reports: first the noise SDs, then V and pi from each start."""

from dataclasses import replace
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ..data.matrices import NULL_CONCENTRATION
from ..data.robust_covariance import deflate_noise
from ..data.standardized import StandardizedData
from ..diagnostics.column_checks import check_row_count
from ..likelihood.ld_weighting import LDComponentSet
from ..likelihood.linalg import get_scales, to_correlation, to_covariance
from ..likelihood.mixture import MixtureLikelihood
from ..likelihood.weighted_dataset import WeightedDataset
from ..results.starts import Start
from .empirical_null import MIN_CLEAR_EFFECT_VARIANCE
from .multistart import find_modes, refine_modes
from .noise_scale import ScaleSelection, estimate_noise_scales, select_noise_scales
from .optimizer import maximize
from .options import FitOptions
from .problem import Iterate, OptimizationResult, Problem, Stage, Termination
from .reference import maximize_by_alternation
from .stages import build_datasets, get_remaining_stages, plan_approximate_stages, plan_stages
from .t_weights import reweight_t_statistics
from .weights import evaluate_objective


class Maximum(NamedTuple):
    """The best result, a record of each start, and the test of the noise SDs if it was run."""

    result: OptimizationResult
    starts: list[Start]
    scale_selection: ScaleSelection | None


def find_maximum(
    problem: Problem, data: StandardizedData, initial_noise: np.ndarray, options: FitOptions
) -> Maximum:
    """Select the noise SDs, and maximize the objective at those from each initial V."""
    start_time, reweighted = perf_counter(), data
    if options.components is None:  # the user's components keep mashr's likelihood
        reweighted = reweight_t_statistics(data, deflate_noise(initial_noise))
    datasets = build_datasets(reweighted, problem, initial_noise, options.is_exact)
    # With LD scores, the noise is estimated under more components than the fit reports.
    noise_problem = (
        add_ld_weighted_components(problem, data) if options.estimates_noise else problem
    )
    scales, selection = _choose_scales(noise_problem, reweighted, initial_noise, datasets, options)

    noise_problem = noise_problem._replace(noise_is_fixed=options.fixed_noise is not None)
    stages = plan_stages(datasets, noise_problem, options.tol, options.max_iter, options.is_exact)
    default_noise = initial_noise if options.fixed_noise is None else options.fixed_noise
    results, starts = [], []
    for V in options.initial_V or [to_correlation(default_noise)]:
        result = _maximize_from_start(noise_problem, V, scales, stages, selection, options)
        results.append(result)
        seconds, start_time = perf_counter() - start_time, perf_counter()
        starts.append(
            Start(_get_mean_rho(V), _get_mean_rho(result.noise), result.objective, seconds)
        )

    best = max(results, key=lambda result: result.objective)
    reported = _solve_reported_weights(problem, noise_problem, reweighted, best, stages)
    if not options.is_exact or reweighted is not data:
        reported = _evaluate_exactly(problem, data, reported)
    if reported.converged and _has_unconverged_scales(scales, selection):
        reported = replace(reported, termination=Termination.EMPIRICAL_NULL_FAILED)
    # Shift the recorded objectives, so that those of the best start end at the reported one.
    shift = reported.objective - best.objective
    reported = replace(reported, trace=tuple(value + shift for value in best.trace))
    starts = [start._replace(objective=start.objective + shift) for start in starts]
    return Maximum(reported, starts, selection)


def _has_unconverged_scales(scales: np.ndarray, selection: ScaleSelection | None) -> bool:
    """Return whether noise SDs other than 1 come from a fit that did not converge."""
    return selection is not None and not selection.empirical_null.converged and any(scales != 1)


def _maximize_from_start(
    problem: Problem,
    V: np.ndarray,
    scales: np.ndarray,
    stages: list[Stage],
    selection: ScaleSelection | None,
    options: FitOptions,
) -> OptimizationResult:
    initial = Iterate(to_covariance(V, scales))
    if problem.noise_is_fixed:
        return maximize(problem, initial, stages)
    if not options.accelerate:
        return maximize_by_alternation(problem, initial, stages, options.tol)
    if selection is None or options.initial_V or _lacks_null_penalty(problem):
        return find_modes(problem, initial, stages)[0]
    null = selection.empirical_null
    if isinstance(problem.component_set, LDComponentSet) and options.rescale and null.converged:
        return null  # the fit that gave the noise SDs has already maximized this objective
    # The test of the noise SDs has already maximized this objective approximately.
    modes = selection.get_initial_modes(scales)
    return refine_modes(problem, modes, get_remaining_stages(stages, modes[0].dataset))[0]


def add_ld_weighted_components(problem: Problem, data: StandardizedData) -> Problem:
    """Add an LD-weighted copy of each clear effect, if there are LD scores and a null component."""
    ld_bins = data.preprocessor.ld_bins
    if ld_bins is None or problem.variances.min() > 0:
        return problem
    parents = np.flatnonzero(problem.variances >= MIN_CLEAR_EFFECT_VARIANCE)
    component_set = LDComponentSet(problem.component_set, parents, ld_bins.relative.max())
    return Problem(
        component_set,
        np.append(problem.pseudocounts, np.zeros(len(parents))),
        np.append(problem.variances, problem.variances[parents]),
        np.arange(len(component_set)),
    )


def _lacks_null_penalty(problem: Problem) -> bool:
    """Return whether there is a null component with a smaller penalty than "nullbiased" gives."""
    null = problem.get_smallest_component()
    return problem.variances[null] == 0 and problem.pseudocounts[null] < NULL_CONCENTRATION - 1


def _add_null_penalty(problem: Problem) -> Problem:
    if not _lacks_null_penalty(problem):
        return problem
    pseudocounts = problem.pseudocounts.copy()
    pseudocounts[problem.get_smallest_component()] = NULL_CONCENTRATION - 1
    return problem._replace(pseudocounts=pseudocounts)


def _choose_scales(
    problem: Problem,
    data: StandardizedData,
    initial_noise: np.ndarray,
    datasets: list[WeightedDataset],
    options: FitOptions,
) -> tuple[np.ndarray, ScaleSelection | None]:
    """Return the noise SDs (R,) that `options.rescale` calls for, and any fits that led to them.

    The SDs are estimated with V free, even if V is given, and under the null penalty, whatever the
    prior is. The fits also run with `rescale=False`, since the diagnostics use them.
    """
    given_scales = (
        np.ones(data.R) if options.fixed_noise is None else get_scales(options.fixed_noise)
    )
    if not options.estimates_noise or (options.rescale is not True and check_row_count(data)):
        return given_scales, None
    problem = _add_null_penalty(problem)
    arguments = problem, data, initial_noise, plan_approximate_stages(datasets, problem)
    needs_test = options.rescale is not True and data.preprocessor.ld_bins is None
    selection = (select_noise_scales if needs_test else estimate_noise_scales)(*arguments)
    if not options.rescale:
        return given_scales, selection
    return (
        selection.significant_scales if needs_test else get_scales(selection.empirical_null.noise)
    ), selection


def _solve_reported_weights(
    problem: Problem,
    noise_problem: Problem,
    data: StandardizedData,
    result: OptimizationResult,
    stages: list[Stage],
) -> OptimizationResult:
    """Solve the weights again if the noise came from other components, or from binned errors."""
    problem, stage = problem._replace(noise_is_fixed=True), stages[-1]
    if isinstance(noise_problem.component_set, LDComponentSet):
        initial = Iterate(result.noise, noise_problem.component_set.to_base_weights(result.pi))
    elif len(data.z_per_effect) > 1 and stage.dataset is not data.weighted_dataset:
        initial = Iterate(result.noise, result.pi, active_set=np.flatnonzero(result.pi))
        stage = stage._replace(
            dataset=data.weighted_dataset,
            inherits_active_set=True,
            checks_all_components=False,
            surrogate=None,
        )
    else:
        return result
    solved = maximize(problem, initial, [stage])
    return replace(solved, termination=result.termination) if solved.converged else solved


def _evaluate_exactly(
    problem: Problem, data: StandardizedData, result: OptimizationResult
) -> OptimizationResult:
    """Return the result with its objective on all rows, exact and without reweighting."""
    support = np.flatnonzero(result.pi)
    likelihood = MixtureLikelihood(
        data.weighted_dataset, problem.component_set, support, result.noise
    )
    order = likelihood.component_indices
    objective = evaluate_objective(likelihood, problem.pseudocounts[order], result.pi[order])
    return replace(result, objective=objective.value)


def _get_mean_rho(noise: np.ndarray) -> float:
    R = len(noise)
    return float(to_correlation(noise)[~np.eye(R, dtype=bool)].sum() / max(R * (R - 1), 1))

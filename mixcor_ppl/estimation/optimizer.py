"""`maximize`: the one optimization loop, which every fit and every profile runs through."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..likelihood.control_variate import expand_difference
from ..likelihood.linalg import is_nearly_singular
from .lbfgs import InverseHessian, search_line
from .objective import ProfileObjective
from .problem import Iterate, OptimizationResult, Problem, Stage, Termination
from .stages import TOLERANCE_MARGIN

# With more than two conditions and a nearly singular V, the objective can increase for hundreds of
# iterations, as the null component rotates towards single rows. The optimizer stops when three
# iterations together improve it by less than this per row, plus this per entry of V.
STALL_IMPROVEMENT_PER_ROW = 3e-4
_STALL_IMPROVEMENT_PER_ENTRY = 0.02
# It continues if the improvement fell by this factor in those iterations, as it does at a maximum.
_FAST_CONVERGENCE_RATIO = 0.03
_MIN_STALL_ITERATIONS = 6
# The objective per correlation that a corrected subsample may lose: a tenth of a standard error.
MAX_CORRECTION_ERROR = 0.1**2 / 2
_MAX_CORRECTIONS = 3  # Performance only. After these, the fit continues on all rows.


def maximize(
    problem: Problem,
    initial: Iterate,
    stages: list[Stage],
    should_stop: Callable[[Iterate], bool] = lambda _: False,
) -> OptimizationResult:
    """Maximize the problem's objective on each stage in turn, starting from `initial`.

    A stage without a surrogate also ends at the first iterate for which `should_stop` is true.
    """
    result = initial
    # Every stage approximates the same objective, so its curvature carries over to the next.
    hessian = InverseHessian(stages[0].dataset.pairwise_weight, problem.min_scales is not None)
    for stage in stages:
        if stage.surrogate is None:
            objective = ProfileObjective(problem, stage)
            result = _run_stage(objective, objective.initialize(result), hessian, should_stop)
        else:
            result = _run_corrected_stage(problem, stage, result, hessian)
    assert isinstance(result, OptimizationResult), "stages must not be empty"
    return result


def _run_corrected_stage(
    problem: Problem, stage: Stage, center: Iterate, hessian: InverseHessian
) -> OptimizationResult:
    """Maximize on the stage's surrogate, corrected to the objective of all rows at `center`.

    If the maximum is far from the center, it becomes the center of a new correction.
    """
    assert stage.surrogate is not None
    inner_stage = stage._replace(dataset=stage.surrogate, checks_all_components=False)
    if center.active_set is None:
        center = ProfileObjective(problem, inner_stage).initialize(center)
    for _ in range(_MAX_CORRECTIONS):
        assert center.active_set is not None
        correction = expand_difference(
            (stage.dataset, stage.surrogate),
            problem.component_set,
            center.active_set,
            center.noise,
            center.pi,
            problem.noise_is_fixed,
        )
        objective = ProfileObjective(problem, inner_stage, correction)
        center = result = _run_stage(objective, objective.evaluate(center.noise, center), hessian)
        if _is_correction_accurate(result, stage.surrogate.size):
            return replace(result, dataset=stage.dataset)
    objective = ProfileObjective(problem, stage)
    return _run_stage(objective, objective.initialize(center), hessian)


def _is_correction_accurate(result: OptimizationResult, row_count: int) -> bool:
    """Return whether the maximum of a corrected subsample is close to that of all rows.

    The squared relative error of the subsample's curvature is about its parameters per row. That
    fraction of the improvement since the center remains to be gained.
    """
    R = len(result.noise)
    pair_count = R * (R - 1) / 2
    parameter_count = pair_count + int(np.count_nonzero(result.pi))
    error = (result.objective - result.trace[0]) * parameter_count / row_count
    return error <= MAX_CORRECTION_ERROR * pair_count


def _run_stage(
    objective: ProfileObjective,
    iterate: Iterate,
    hessian: InverseHessian,
    should_stop: Callable[[Iterate], bool] = lambda _: False,
) -> OptimizationResult:
    """Alternate L-BFGS steps and expansions of the active set, until neither improves the fit."""
    stage, trace = objective.stage, [iterate.objective]
    termination = Termination.CONVERGED
    while not should_stop(iterate):
        outcome = _take_step(objective, iterate, hessian, trace)
        if isinstance(outcome, Iterate):
            iterate = outcome
            trace.append(iterate.objective)
            continue
        termination, previous_objective = outcome, iterate.objective
        if stage.checks_all_components:
            iterate = objective.expand_active_set(iterate)
            trace[-1] = iterate.objective
        if not iterate.objective - previous_objective > stage.tolerance:
            break
    if iterate.unrealized_improvement > TOLERANCE_MARGIN * stage.tolerance:
        termination = Termination.WEIGHT_SOLVER_FAILED
    return OptimizationResult.from_iterate(iterate, trace, termination)


def _take_step(
    objective: ProfileObjective, iterate: Iterate, hessian: InverseHessian, trace: list[float]
) -> Iterate | Termination:
    """Return the next iterate, or the reason why there is none."""
    stage = objective.stage
    if objective.problem.noise_is_fixed:
        return Termination.CONVERGED
    direction = hessian.compute_direction(iterate)
    predicted_improvement = 0.5 * np.vdot(direction, iterate.gradient)
    if predicted_improvement <= max(
        stage.tolerance, (stage.target - iterate.objective) / TOLERANCE_MARGIN
    ):
        return Termination.CONVERGED
    if _has_stalled(iterate.noise, trace, stage.dataset.total_weight):
        return Termination.AT_BOUNDARY
    if len(trace) > stage.max_iter:
        return Termination.MAX_ITER

    accepted, is_on_bound = search_line(objective, iterate, direction)
    if accepted is not None:
        hessian.update(iterate, accepted)
        return accepted
    if hessian.history:  # retry along the natural gradient
        hessian.history.clear()
        return _take_step(objective, iterate, hessian, trace)
    if predicted_improvement <= TOLERANCE_MARGIN * stage.tolerance:
        return Termination.CONVERGED  # within the tolerance that the caller asked for
    if is_on_bound or is_nearly_singular(iterate.noise):
        return Termination.AT_BOUNDARY
    return Termination.LINE_SEARCH_FAILED


def _has_stalled(noise: np.ndarray, trace: list[float], row_count: float) -> bool:
    R = len(noise)
    if R == 2 or len(trace) <= _MIN_STALL_ITERATIONS:
        return False
    improvements = np.diff(trace[-4:])
    limit = STALL_IMPROVEMENT_PER_ROW * row_count + _STALL_IMPROVEMENT_PER_ENTRY * R * R
    is_converging = improvements[-1] < _FAST_CONVERGENCE_RATIO * improvements[0]
    return float(improvements.sum()) <= limit and not is_converging and is_nearly_singular(noise)

"""Maximizes the objective over the mixture weights, at a fixed noise covariance.

The problem is concave, and few weights are positive at its maximum. Each iteration is a Newton step
in a subset of them, solved as a non-negative least squares problem. With N the total weight of the
rows plus the pseudocounts, the weights are optimal if no partial derivative exceeds N.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.optimize import nnls

from ..likelihood.mixture import MatrixLikelihood, MixtureLikelihood, WeightDerivatives

type Likelihood = MixtureLikelihood | MatrixLikelihood

ROUNDING_PER_ROW = 1e-12  # the objective's rounding error, below which no tolerance can be met
ARMIJO_FRACTION = 1e-4  # of the linear prediction, which a step's improvement must reach

# Performance only: the location of the maximum does not depend on these.
_MAX_ITERATIONS = 500
_MIN_ENTERING_LIMIT = 12  # components that may enter the active set in one iteration
_STEP_LENGTHS = (1.0, 0.8, *(0.5**k for k in range(1, 12)))
_RIDGES = (1e-11, 1e-8, 1e-5, 1e-2)  # added to the scaled Hessian, until it can be factorized
_MAX_GRADIENT_RATIO = 5.0  # a partial derivative above this times N makes Newton steps too short
_MAX_REACTIVATIONS = 8
_REACTIVATION_WEIGHT = 0.02
_MIN_EXPECTED_ROWS = 1e-6  # a reactivated weight that corresponds to fewer rows is set to 0


class WeightSolution(NamedTuple):
    """The result of `solve_weights`."""

    pi: np.ndarray  # (K,)
    objective: float
    gradient: np.ndarray  # (K,): at the last evaluated weights
    unrealized_improvement: float = 0.0  # the predicted improvement, if the solver failed


def compute_penalty(pseudocounts: np.ndarray, pi: np.ndarray) -> float:
    """Return the Dirichlet log density of pi without its constant; pseudocounts are alpha - 1."""
    penalized = pseudocounts.nonzero()[0]
    return float(pseudocounts[penalized] @ np.log(pi[penalized]))


def evaluate_objective(
    likelihood: Likelihood, pseudocounts: np.ndarray, pi: np.ndarray
) -> WeightDerivatives:
    """Return the penalized log-likelihood and its gradient. The information has no penalty term."""
    value, gradient, compute_information = likelihood.evaluate(pi)
    penalized = pseudocounts.nonzero()[0]
    gradient[penalized] += pseudocounts[penalized] / pi[penalized]
    objective = float(value + compute_penalty(pseudocounts, pi))
    return WeightDerivatives(objective, gradient, compute_information)


def solve_weights(
    likelihood: Likelihood, pseudocounts: np.ndarray, pi: np.ndarray, tolerance: float
) -> WeightSolution:
    """Maximize the objective from the initial weights `pi`, to within `tolerance` of its maximum.

    `pseudocounts` and `pi` are (K,), in the order of `likelihood.component_indices`.
    """
    N = likelihood.total_weight + pseudocounts.sum()
    tolerance = max(tolerance, ROUNDING_PER_ROW * N)
    entering_limit = max(_MIN_ENTERING_LIMIT, 2 * likelihood.R)
    current = evaluate_objective(likelihood, pseudocounts, pi)
    reactivation_count, predicted_improvement = 0, np.inf
    for _ in range(_MAX_ITERATIONS):
        excess = current.gradient - N  # its maximum bounds the remaining improvement
        if excess.max() <= tolerance:
            return WeightSolution(pi, current.value, current.gradient)
        has_poorly_fitted_rows = current.gradient.max() > _MAX_GRADIENT_RATIO * N
        if has_poorly_fitted_rows and reactivation_count < _MAX_REACTIVATIONS:
            pi = _reactivate_components(likelihood, pseudocounts, pi, current.gradient, N)
            current = evaluate_objective(likelihood, pseudocounts, pi)
            reactivation_count += 1
            continue

        active, is_complete = _select_newton_variables(pi, excess, entering_limit)
        information = current.compute_information(active)
        information.flat[:: len(active) + 1] += _compute_penalty_curvature(pseudocounts, pi)[active]
        step = np.zeros(len(pi))
        step[active] = _solve_newton_step(information, excess[active], pi[active])
        slope = step @ excess
        predicted_improvement = slope - 0.5 * step[active] @ information @ step[active]
        if (
            is_complete
            and predicted_improvement <= tolerance
            and (pi + step)[pseudocounts > 0].all()
        ):
            objective = current.value + max(predicted_improvement, 0)
            return WeightSolution(_normalize(pi + step), objective, current.gradient)

        accepted = _search_line(likelihood, pseudocounts, pi, current, step, slope, N)
        if accepted is None:
            break
        pi, current = accepted
    return WeightSolution(pi, current.value, current.gradient, predicted_improvement)


def _normalize(pi: np.ndarray) -> np.ndarray:
    return pi / pi.sum()


def _compute_penalty_curvature(pseudocounts: np.ndarray, pi: np.ndarray) -> np.ndarray:
    return pseudocounts / np.where(pseudocounts > 0, pi, 1) ** 2


def _select_newton_variables(
    pi: np.ndarray, excess: np.ndarray, limit: int
) -> tuple[np.ndarray, bool]:
    """Return the support plus up to `limit` violators of optimality, and whether that is all."""
    is_entering = (excess > 0) & (pi == 0)
    is_complete = int(np.count_nonzero(is_entering)) <= limit
    if not is_complete:
        is_entering &= excess >= np.partition(excess * is_entering, -limit)[-limit]
    return (is_entering | (pi > 0)).nonzero()[0], is_complete


def _reactivate_components(
    likelihood: Likelihood,
    pseudocounts: np.ndarray,
    pi: np.ndarray,
    gradient: np.ndarray,
    N: float,
) -> np.ndarray:
    """Give weight to components with a very large gradient, and apply two EM updates.

    Such a component fits some rows far better than the mixture does. A Newton step could only
    double its weight.
    """
    candidates = np.flatnonzero(gradient > 2 * N)
    stride = 1 + len(candidates) // (4 * likelihood.R)
    selected = candidates[np.argsort(gradient[candidates])[::-stride]]
    pi = pi * (1 - _REACTIVATION_WEIGHT)
    pi[selected] += _REACTIVATION_WEIGHT / len(selected)
    for _ in range(2):
        pi = pi * evaluate_objective(likelihood, pseudocounts, pi).gradient / N
    pi[pi < _MIN_EXPECTED_ROWS / N] = 0
    return _normalize(pi)


def _solve_newton_step(information: np.ndarray, excess: np.ndarray, pi: np.ndarray) -> np.ndarray:
    """Return the step to the maximum of the quadratic model, subject to pi + step >= 0."""
    scale = np.sqrt(np.maximum(information.diagonal(), 1e-30))
    factor = _factorize_with_ridge(information / scale / scale[:, None])
    target = factor @ (pi * scale) + dtrtrs(factor, excess / scale, trans=1)[0]
    return nnls(factor, target, maxiter=50 * len(pi))[0] / scale - pi


def _factorize_with_ridge(matrix: np.ndarray) -> np.ndarray:
    """Return the upper Cholesky factor of a matrix with unit diagonal, plus a small ridge.

    Similar components make the matrix singular up to rounding. A ridge only shortens the step.
    """
    for ridge in _RIDGES:
        regularized = matrix.copy()
        regularized.flat[:: len(matrix) + 1] += ridge
        factor, status = dpotrf(regularized)
        if status == 0:
            return factor
    raise np.linalg.LinAlgError(
        f"The Hessian of the mixture weights is not positive definite (LAPACK status {status})."
    )


def _search_line(
    likelihood: Likelihood,
    pseudocounts: np.ndarray,
    pi: np.ndarray,
    current: WeightDerivatives,
    step: np.ndarray,
    slope: float,
    N: float,
) -> tuple[np.ndarray, WeightDerivatives] | None:
    """Backtrack to the first step that satisfies Armijo's condition; None if there is none.

    A full step sets weights to exactly 0, and is rejected if that leaves rows poorly fitted.
    """
    rounding = 4 * np.finfo(float).eps * abs(current.value)
    max_gradient = max((_MAX_GRADIENT_RATIO - 1) * N, current.gradient.max())
    for length in _STEP_LENGTHS:
        trial_pi = _normalize(pi + length * step)
        if not trial_pi[pseudocounts > 0].all():
            continue
        trial = evaluate_objective(likelihood, pseudocounts, trial_pi)
        is_sufficient = trial.value - current.value >= ARMIJO_FRACTION * length * slope - rounding
        if is_sufficient and (length < 1 or trial.gradient.max() <= max_gradient):
            return trial_pi, trial
    return None

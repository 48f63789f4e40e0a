"""The L-BFGS search direction for a noise covariance matrix, and the line search along it.

The initial inverse Hessian is the inverse Fisher information of pure noise. Steps follow the matrix
exponential, so every iterate is positive definite, and the path does not depend on the order or the
signs of the columns.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from ..likelihood.linalg import floor_eigenvalues, get_scales, to_correlation, to_covariance
from .objective import ProfileObjective
from .problem import Iterate
from .weights import ARMIJO_FRACTION

# The smallest eigenvalue that V may have. Duplicate columns would take it to 0.
MIN_EIGENVALUE = 1e-7

# Performance only: the location of the maximum does not depend on these.
_HISTORY_LENGTH = 30
_INITIAL_STEP_SCALE = 3.0  # over the row count; 2 is exact for pure noise, and effects need more
_MAX_LOG_STEP = 1.5  # the largest change in the logarithm of an eigenvalue
_BACKTRACKING_RANGE = (0.1, 0.5)  # of the ratio of successive step lengths
_MAX_LINE_SEARCH_TRIALS = 12


class InverseHessian:
    """The limited-memory estimate, for matrices whose diagonal is free or fixed."""

    def __init__(self, row_count: float, has_free_scales: bool) -> None:
        self._has_free_scales = has_free_scales
        self._scale = _INITIAL_STEP_SCALE / row_count
        # Each entry is a step s, the decrease y of the gradient, and their inner product.
        self.history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_HISTORY_LENGTH)

    def compute_direction(self, iterate: Iterate) -> np.ndarray:
        """Return the inverse Hessian times the gradient (R, R), by the two-loop recursion."""
        residual, coefficients = iterate.gradient.copy(), []
        for s, y, sy in reversed(self.history):
            coefficients.append(np.vdot(s, residual) / sy)
            residual -= coefficients[-1] * y
        direction = self._scale * self._precondition(iterate.noise, residual)
        for (s, y, sy), coefficient in zip(self.history, reversed(coefficients), strict=True):
            direction += (coefficient - np.vdot(y, direction) / sy) * s
        return direction

    def update(self, previous: Iterate, current: Iterate) -> None:
        """Record the curvature along an accepted step."""
        s, y = current.noise - previous.noise, previous.gradient - current.gradient
        sy, yy = float(np.vdot(s, y)), float(np.vdot(y, self._precondition(current.noise, y)))
        if sy > 0 and yy > 0:
            self.history.append((s, y, sy))
            self._scale = sy / yy
        else:  # the objective is not concave along this step, so longer steps are needed
            self.history.clear()
            self._scale *= 3

    def _precondition(self, noise: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Return the natural gradient under pure noise, with a zero diagonal if that is fixed."""
        step = noise @ gradient @ noise
        if not self._has_free_scales:
            step -= (noise * np.linalg.solve(noise**2, step.diagonal())) @ noise
            np.fill_diagonal(step, 0)
        return step


class LineSearchResult(NamedTuple):
    iterate: Iterate | None  # None if no step was accepted
    is_on_bound: bool  # the last trial had to be projected onto the feasible set


def search_line(
    objective: ProfileObjective, current: Iterate, direction: np.ndarray
) -> LineSearchResult:
    """Backtrack along `direction` (R, R) to the first step that satisfies Armijo's condition."""
    slope, tolerance = float(np.vdot(direction, current.gradient)), objective.stage.tolerance
    factor = np.linalg.cholesky(current.noise)
    whitening = np.linalg.inv(factor)
    log_rates, eigenvectors = np.linalg.eigh(whitening @ direction @ whitening.T)
    axes = factor @ eigenvectors

    length = min(1.0, _MAX_LOG_STEP / np.abs(log_rates).max())
    for _ in range(_MAX_LINE_SEARCH_TRIALS):
        proposal = (axes * np.exp(length * log_rates)) @ axes.T
        noise, is_on_bound = _project_noise(proposal, current.noise, objective.problem.min_scales)
        if is_on_bound and np.vdot(current.gradient, noise - current.noise) <= tolerance:
            length *= _BACKTRACKING_RANGE[1]  # the projection has removed the ascent
            continue
        trial = objective.evaluate(noise, current)
        improvement, linear_prediction = trial.objective - current.objective, length * slope
        if improvement > (tolerance if is_on_bound else ARMIJO_FRACTION * linear_prediction):
            return LineSearchResult(trial, is_on_bound)
        if linear_prediction < tolerance:
            break
        parabola_maximum = 0.5 * linear_prediction / (linear_prediction - min(improvement, 0))
        length *= np.clip(parabola_maximum, *_BACKTRACKING_RANGE)
    return LineSearchResult(None, is_on_bound)


def _project_noise(
    proposal: np.ndarray, current: np.ndarray, min_scales: np.ndarray | None
) -> tuple[np.ndarray, bool]:
    """Return the feasible covariance near `proposal`, and whether it lies on a bound."""
    V, scales, is_on_bound = to_correlation(proposal), get_scales(current), False
    if min_scales is not None:
        scales = np.maximum(get_scales(proposal), min_scales)
        is_on_bound = bool((scales == min_scales).any())
    if np.linalg.eigvalsh(V)[0] < MIN_EIGENVALUE:
        V, is_on_bound = floor_eigenvalues(V, MIN_EIGENVALUE), True
    return to_covariance(V, scales), is_on_bound

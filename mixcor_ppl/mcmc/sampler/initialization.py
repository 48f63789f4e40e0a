"""Finds a point in the posterior's typical set, with few passes over the exact rows."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.optimize import minimize

from ...exceptions import InputError
from ..bound_model import BoundModel
from .likelihood import DIFFERENCE_STEP, BatchedLikelihood
from .metric import MAX_DENSE_DIMENSION, build_laplace_target, build_unwhitened_target
from .nuts import evaluate_target
from .surrogate import Surrogate, build_surrogate, reduce_rows
from .transform import compute_log_gamma_jacobians

# Performance only, since the warm-up corrects an inaccurate centre.
_MAX_ITERATIONS = 8
_LBFGS_OPTIONS = {"maxiter": 60, "gtol": 0.1}
_ANTITHETIC_PAIRS = 3  # of draws in the ELBO
_INITIAL_LOG_SD = -2.0  # relative to the conditional SDs, so that the first draws have a density


def find_finite_point(
    points: Iterable[np.ndarray], evaluate: Callable[[np.ndarray], tuple]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first point at which `evaluate` gives a finite value and gradient, with that."""
    with np.errstate(all="ignore"):
        for theta in points:
            value, gradient, *_ = evaluate(theta)
            if np.isfinite(value + gradient.sum()):
                return theta, gradient
    raise InputError(
        "The model's density is not finite at the initial points. Check for infinite data, NaN "
        "outside MixtureNoise, and a V that is not positive definite."
    )


def evaluate_posterior(model: BoundModel, surrogate: Surrogate, theta: np.ndarray) -> tuple:
    """Return the log density at theta, and its gradient in x."""
    target = build_unwhitened_target(model, surrogate, theta)
    (log_density,), (gradient,) = evaluate_target(target, np.zeros((1, len(theta))))
    return log_density, gradient


def find_center(
    model: BoundModel, theta: np.ndarray, likelihood: Surrogate | BatchedLikelihood
) -> np.ndarray:
    """Maximize the ELBO until an iteration moves the mean by no more than a typical draw would.

    A `Surrogate` is used as it is. For an exact likelihood, each iteration builds a surrogate with
    the exact gradient.
    """
    if len(theta) > MAX_DENSE_DIMENSION:  # the search needs a dense metric
        return theta
    tolerance, previous_value, previous_theta = len(theta) / 2, -np.inf, theta
    for _ in range(_MAX_ITERATIONS):
        if isinstance(likelihood, Surrogate):
            surrogate = likelihood
        else:
            expansion = likelihood.expand(theta)
            if not expansion.value > previous_value - tolerance:  # the last surrogate overshot
                theta = (theta + previous_theta) / 2
                continue
            previous_value, previous_theta = expansion.value, theta
            reduced = reduce_rows(likelihood, theta, expansion, refinements=0)
            surrogate = build_surrogate(reduced, theta, expansion)
        theta, squared_distance = _maximize_elbo(model, surrogate, theta)
        if squared_distance < len(theta):
            break
    return theta


def _maximize_elbo(
    model: BoundModel, surrogate: Surrogate, theta: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the mean of a mean-field approximation, and its squared distance from theta in SDs.

    The mode of a hierarchical model lies where a scale is far too small or too large. The entropy
    in the ELBO accounts for the volume there. Simplex weights instead take their mode in log
    weights, which exists under any Dirichlet.
    """
    target, D = build_laplace_target(model, surrogate, theta), len(theta)
    simplex_mask = model.layout.simplex_mask
    directions = np.linalg.inv(target.axes).T[~simplex_mask]  # of the other entries of x
    directions *= np.exp(_INITIAL_LOG_SD) / np.linalg.norm(directions, axis=1, keepdims=True)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_ANTITHETIC_PAIRS, len(directions)))
    signs = np.concatenate([signs, -signs])

    def compute_elbo(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        mean, log_sds = np.split(parameters, [D])
        offsets = signs * np.exp(log_sds)
        log_densities, gradients = evaluate_target(target, mean + offsets @ directions)
        x = target.to_unconstrained(mean)[simplex_mask]
        jacobians = compute_log_gamma_jacobians(x)
        derivatives = (
            compute_log_gamma_jacobians(x + DIFFERENCE_STEP) - jacobians
        ) / DIFFERENCE_STEP
        mean_gradient = gradients.mean(axis=0) - derivatives @ target.axes[simplex_mask]
        sd_gradient = (gradients @ directions.T * offsets).mean(axis=0) + 1
        elbo = log_densities.mean() - jacobians.sum() + log_sds.sum()
        return elbo, np.append(mean_gradient, sd_gradient)

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        elbo, gradient = compute_elbo(parameters)
        if not np.isfinite(initial_elbo + elbo):  # a quadratic makes the line search backtrack
            return parameters @ parameters, 2 * parameters
        return initial_elbo - elbo, -gradient

    origin = np.zeros(D + len(directions))
    with np.errstate(all="ignore"):
        initial_elbo, _ = compute_elbo(origin)
        result = minimize(compute_loss, origin, jac=True, method="L-BFGS-B", options=_LBFGS_OPTIONS)
    mean = result.x[:D]
    return target.to_point(mean).theta, float(mean @ mean)

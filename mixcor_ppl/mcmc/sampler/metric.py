"""Whitens the target: first by its curvature at a point, and then by the warm-up's draws."""

import numpy as np

from ..bound_model import BoundModel
from .likelihood import DIFFERENCE_STEP
from .nuts import evaluate_target
from .surrogate import Surrogate
from .target import Target
from .transform import SimplexTransform

# Any values of these give the same posterior.
# With more dimensions, as with a latent site for each row, the metric is diagonal. A dense one
# would dominate the cost of a step, and a warm-up has too few draws to estimate it.
MAX_DENSE_DIMENSION = 2000
# A weight is linear in x above its value at the centre, or above this many of its conditional SDs
# if that is less. The ridges of the likelihood then stay straight.
_LINEAR_ABOVE_SDS = 3.0
_MAX_LAPLACE_SD = 2.0  # in x; a direction that is flat at the centre is seldom flat nearby
# A window's covariances are shrunk towards the identity by this many draws, so that directions
# that the window has not explored keep their scale.
_PSEUDO_DRAWS = 5
_PSEUDO_DRAWS_PER_DIMENSION = 0.25  # added for a dense metric


def build_unwhitened_target(
    model: BoundModel, surrogate: Surrogate, theta: np.ndarray, x: np.ndarray | float = 1.0
) -> Target:
    """Return the target with its origin at theta, whose weights have the unconstrained values x."""
    origin, D = np.where(model.layout.simplex_mask, x, theta), len(theta)
    transform = SimplexTransform.from_point(model.layout, theta, origin)
    axes = np.eye(D) if D <= MAX_DENSE_DIMENSION else np.ones(D)
    return Target(model, surrogate, transform, origin, axes)


def build_laplace_target(model: BoundModel, surrogate: Surrogate, theta: np.ndarray) -> Target:
    """Return the target whitened by its Laplace approximation at theta."""
    target = build_unwhitened_target(model, surrogate, theta)
    if target.axes.ndim == 1:
        return target
    if model.layout.simplex_mask.any():
        # At x = 1, the derivative of a log weight in x is about 1/2.
        sds_from_zero = 2 * np.sqrt(np.abs(_compute_curvature(target).diagonal()))
        x = np.maximum(sds_from_zero / _LINEAR_ABOVE_SDS, 0.5)
        target = build_unwhitened_target(model, surrogate, theta, x)
    eigenvalues, eigenvectors = np.linalg.eigh(_compute_curvature(target))
    precisions = np.maximum(np.abs(eigenvalues), _MAX_LAPLACE_SD**-2)
    return target._replace(axes=eigenvectors / np.sqrt(precisions))


def update_whitening(
    target: Target, positions: np.ndarray, draws: np.ndarray, gradients: np.ndarray
) -> tuple[Target, np.ndarray]:
    """Whiten by `draws` and their `gradients` (count, D). Also convert `positions` (chain, D)."""
    if target.axes.ndim == 1:
        floor = _PSEUDO_DRAWS / len(draws)
        sd = ((draws.var(axis=0) + floor) / (gradients.var(axis=0) + floor)) ** 0.25
        return target._replace(axes=target.axes * sd), positions / sd
    root = estimate_covariance_root(draws, gradients)
    return target._replace(axes=target.axes @ root), np.linalg.solve(root, positions.T).T


def estimate_covariance_root(draws: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Estimate a square root of the posterior covariance from draws and gradients (count, D).

    For a normal distribution, the gradients' covariance is the inverse of the draws'. The geometric
    mean of the two estimates, which nutpie also uses, needs far fewer draws than either.
    """
    D = draws.shape[1]
    prior_scatter = (_PSEUDO_DRAWS + _PSEUDO_DRAWS_PER_DIMENSION * D) * np.eye(D)

    def compute_scatter(values: np.ndarray) -> np.ndarray:
        centered = values - values.mean(axis=0)
        return centered.T @ centered + prior_scatter

    root = np.linalg.cholesky(compute_scatter(gradients))
    eigenvalues, eigenvectors = np.linalg.eigh(root.T @ compute_scatter(draws) @ root)
    return np.linalg.solve(root.T, eigenvectors * eigenvalues**0.25)


def _compute_curvature(target: Target) -> np.ndarray:
    """Return the negative Hessian at the origin, with zeros where it is not finite."""
    D = len(target.origin)
    _, gradients = evaluate_target(target, DIFFERENCE_STEP * np.eye(D + 1, D))
    with np.errstate(all="ignore"):
        differences = (gradients[-1] - gradients[:-1]) / DIFFERENCE_STEP
    curvature = np.nan_to_num(differences, posinf=0, neginf=0)
    return (curvature + curvature.T) / 2

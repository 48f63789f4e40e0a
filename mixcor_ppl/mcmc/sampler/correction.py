"""`Correction`: the second-order control variate of a surrogate likelihood.

It is a polynomial in entries of the rows' parameters, not in theta. The likelihood depends on theta
only through those, and is nearly quadratic in them, even where the posterior of theta is a funnel.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg

from ...likelihood.linalg import Array, get_namespace
from ..bound_model import BoundModel, SiteParameters
from ..jax_runtime import compute_shapes, jit_in_float64
from .likelihood import BatchedLikelihood, Expansion

# Performance only, since a surrogate with a poor correction fails its check and is refined.
# The quadratic term saturates at this plus the number of features, in log-likelihood units. That
# is far outside the typical set, where a polynomial would create spurious modes.
_SATURATION_LEVEL = 100.0
_BOUND_FACTOR = 2.0  # an entry's offset saturates at this multiple of its parameter's largest entry
_RANK_TOLERANCE = 1e-4  # relative; well above the error of a Jacobian from forward differences


class Correction(NamedTuple):
    """A quadratic in the F features' offsets d from the centre, bounded as d / hypot(1, d / bound).

    The features are entries that locally determine all the others, such as one correlation for each
    group of rows, followed by any shared weights.
    """

    entry_indices: Array  # into `_flatten_parameters`
    bounds: Array  # (F,); infinite for shared weights, which are bounded already
    center: Array  # (F,)
    gradient: Array  # (F,)
    hessian: Array  # (F, F)

    @classmethod
    def from_expansions(
        cls,
        likelihood: BatchedLikelihood,
        theta: np.ndarray,
        rows: np.ndarray,
        exact: Expansion,
        reduced: Expansion,
    ) -> Correction:
        """Return the polynomial in these rows' entries with the derivatives of exact - reduced."""
        model, active, A = likelihood.model, likelihood.active, len(likelihood.active)
        perturbed_thetas, steps = likelihood.perturb_active(theta)
        shapes = compute_shapes(BoundModel.compute_parameters, model, theta, rows)
        cotangent = np.zeros(sum(x.size for x in _list_parameters(shapes)))

        def compute_differences(read: Callable[[np.ndarray, SiteParameters], np.ndarray]) -> Array:
            """Return the derivatives (A, ...) of a function of the results of `_pull_back`."""
            points = theta, *perturbed_thetas
            values = np.array([read(*_pull_back(model, x, rows, cotangent)) for x in points])
            return (values[1:] - values[0]) / steps

        _, parameters = _pull_back(model, theta, rows, cotangent)
        entries, arrays = _flatten_parameters(parameters), _list_parameters(parameters)
        bounds = np.repeat([np.abs(x).max() for x in arrays], [x.size for x in arrays])
        bounds = _BOUND_FACTOR * bounds + np.finfo(float).tiny
        _, distinct = np.unique(entries, return_index=True)
        jacobian = compute_differences(lambda _, x: _flatten_parameters(x)[distinct])

        # The shapes must not depend on the rank, so unused features have coefficients of zero.
        selected = _select_independent_columns(jacobian / bounds[distinct])
        indices, inverse = np.zeros(A, int), np.zeros((A, A))
        indices[: len(selected)] = distinct[selected]
        inverse[: len(selected)] = np.linalg.pinv(jacobian[:, selected])
        weights = parameters.pi if parameters.has_shared_weights else np.empty(0)
        to_features = linalg.block_diag(inverse, np.eye(len(weights)))
        gradient = to_features @ (exact.gradient - reduced.gradient)
        hessian = np.zeros_like(to_features)
        if exact.hessian is not None:  # subtract the curvature that the linear term has in theta
            np.add.at(cotangent, indices, gradient[:A])
            hessian = exact.hessian - reduced.hessian
            hessian[:A, :A] -= compute_differences(lambda x, _: x[active])
            hessian = to_features @ hessian @ to_features.T
        bounds = np.append(bounds[indices], np.full(len(weights), np.inf))
        return cls(indices, bounds, np.append(entries[indices], weights), gradient, hessian)

    def evaluate(self, parameters: SiteParameters) -> Array:
        features = _flatten_parameters(parameters)[self.entry_indices]
        if parameters.has_shared_weights:
            features = jnp.concatenate([features, parameters.pi])
        offset = features - self.center
        offset /= jnp.sqrt(1 + (offset / self.bounds) ** 2)
        quadratic, limit = offset @ self.hessian @ offset / 2, _SATURATION_LEVEL + len(offset)
        return offset @ self.gradient + limit * jnp.tanh(quadratic / limit)


def _list_parameters(parameters: SiteParameters) -> list[Array]:
    """Return V, any per-row weights, and any components that are not fixed."""
    return jax.tree.leaves(
        parameters._replace(pi=None) if parameters.has_shared_weights else parameters
    )


def _flatten_parameters(parameters: SiteParameters) -> Array:
    arrays = _list_parameters(parameters)
    return get_namespace(*arrays).concatenate([x.reshape(-1) for x in arrays])


@jit_in_float64
def _pull_back(
    model: BoundModel, theta: Array, rows: Array, cotangent: Array
) -> tuple[Array, SiteParameters]:
    """Return the gradient of the rows' entries times `cotangent`, and the rows' parameters."""

    def compute_product(theta: Array) -> tuple[Array, SiteParameters]:
        parameters = model.compute_parameters(theta, rows)
        return _flatten_parameters(parameters) @ cotangent, parameters

    return jax.grad(compute_product, has_aux=True)(theta)


def _select_independent_columns(matrix: np.ndarray) -> np.ndarray:
    """Return the indices of columns that span the others, by QR with pivoting."""
    triangle, pivots = linalg.qr(np.nan_to_num(matrix), mode="r", pivoting=True)
    norms = np.abs(triangle.diagonal())
    return pivots[: np.count_nonzero(norms > _RANK_TOLERANCE * norms.max(initial=0))]

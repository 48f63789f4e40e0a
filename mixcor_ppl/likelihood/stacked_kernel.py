"""`StackedKernel`: per-row densities and gradients in NumPy, with the least work for each row."""

from itertools import pairwise
from typing import Any

import numpy as np

from .accuracy import EXACT, Accuracy
from .components import ComponentArrays
from .kernels import PerRowKernel
from .linalg import compute_distance_and_log_det, compute_gram, invert_cholesky_factors

# Performance only. Gathering the observed entries pays if no row has more than this fraction.
_MAX_OBSERVED_FRACTION = 0.8


class StackedKernel(PerRowKernel):
    """A `PerRowKernel` that factorizes the dense components to a given `Accuracy`.

    If every row has many missing values, the matrices hold only its o observed conditions. A row
    with fewer is padded with missing ones, which do not change its density.
    """

    def __init__(
        self,
        covariance: np.ndarray,
        z_per_effect: np.ndarray,
        observed_mask: np.ndarray,
        components: ComponentArrays,
        accuracy: Accuracy = EXACT,
    ) -> None:
        super().__init__(covariance, z_per_effect, observed_mask, components)
        self._accuracy = accuracy
        if not self.G:
            return
        inflated = components.dense * (1 + accuracy.ridge * np.eye(self.R)[:, :, None])
        self._U = inflated.astype(accuracy.dtype)
        unit_products, noise = self._unit_products, self.covariance
        self._conditions = self._entries = None  # (o, n), and flat indices (o, o, n) in R x R
        order = max(int(observed_mask.sum(axis=0).max()), 1)
        if order <= _MAX_OBSERVED_FRACTION * self.R:
            self._conditions = np.argsort(observed_mask == 0, axis=0, kind="stable")[:order]
            self._entries = self._conditions[:, None] * self.R + self._conditions
            index = self._conditions[:, None], self._conditions, np.arange(observed_mask.shape[1])
            unit_products, noise = unit_products[index], noise[index]
        self._factors = unit_products.astype(accuracy.dtype, copy=False)
        self._noise = noise.astype(accuracy.dtype, copy=False)

    def compute_gradient(self, block: Any, responsibilities: np.ndarray) -> np.ndarray:
        """Omit the negligible terms entirely, so that those of missing values still cancel."""
        responsibilities, dense = responsibilities.copy(), slice(self.G)
        responsibilities[dense] *= self._accuracy.select_terms(
            responsibilities[dense], block.weights
        )
        return super().compute_gradient(block, responsibilities)

    def compute_dense_gradients(
        self, block: Any, responsibilities: np.ndarray, in_effects: bool = False
    ) -> np.ndarray:
        # Most responsibilities are negligible, so the other terms are gathered into one stack.
        component_indices, rows = self._accuracy.select_terms(
            responsibilities, block.weights
        ).nonzero()
        if self._entries is None:
            covariances = self._U.take(component_indices, axis=2)
        else:
            flat_indices = self._entries.take(rows, axis=2) * self.G + component_indices
            covariances = self._U.take(flat_indices)
        covariances *= _take_unless_shared(self._factors, rows)
        covariances += _take_unless_shared(self._noise, rows)
        W = invert_cholesky_factors(covariances)
        whitened = np.einsum("abn,bn->an", W, self._select_conditions(block.z).take(rows, axis=1))

        multipliers = np.sqrt(responsibilities[component_indices, rows]).astype(W.dtype)
        if in_effects:
            z_per_effect = self._select_conditions(self.z_per_effect)
            multipliers = multipliers * _take_unless_shared(z_per_effect, rows)
        W *= multipliers
        x = np.einsum("abn,an->bn", W, whitened)  # a term is x x' - W'W
        if self._entries is None:
            return _sum_terms_by_component(x, W, component_indices.searchsorted(range(self.G + 1)))
        terms = x[:, None] * x - compute_gram(W)
        sums = np.bincount(flat_indices.ravel(), terms.ravel(), self._U.size).reshape(self._U.shape)
        return sums if in_effects else sums - self._weigh_omitted_conditions(responsibilities)

    def _compute_dense_distances(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def get_column(j: int) -> np.ndarray:
            if self._entries is None:
                effects = self._U[j:, j, :, None]
            else:
                flat = self._U.reshape(-1, self.G).T
                effects = flat.take(self._entries[j:, j], axis=1).swapaxes(0, 1)
            column = np.multiply(effects, self._factors[j:, j, None], order="C")
            column += self._noise[j:, j, None]
            return column

        return compute_distance_and_log_det(get_column, self._select_conditions(z)[:, None])

    def _select_conditions(self, values: np.ndarray) -> np.ndarray:
        """Return the entries (o, n) of `values` (R, n) that the matrices hold, in their type."""
        if self._conditions is not None:
            values = np.take_along_axis(values, self._conditions, axis=0)
        return values.astype(self._accuracy.dtype, copy=False)

    def _weigh_omitted_conditions(self, responsibilities: np.ndarray) -> np.ndarray:
        """Return the precisions' sums (R, R, G) at the missing values that the matrices omit."""
        assert self._conditions is not None
        is_omitted = np.ones(self.observed_mask.shape)
        np.put_along_axis(is_omitted, self._conditions, 0, axis=0)
        return np.eye(self.R)[:, :, None] * (is_omitted @ responsibilities.T)


def _sum_terms_by_component(x: np.ndarray, W: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    """Return the sums (R, R, G) of x x' - W'W between consecutive `boundaries` of the stack."""
    sums = []
    for start, stop in pairwise(boundaries):
        x_k, W_k = x[:, start:stop], W[:, :, start:stop].swapaxes(0, 1).reshape(len(x), -1)
        sums.append(x_k @ x_k.T - W_k @ W_k.T)
    return np.stack(sums, axis=2, dtype=float)


def _take_unless_shared(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the entries of `values` (..., m) for these rows, or a shared entry as it is."""
    return values if values.shape[-1] == 1 else values.take(rows, axis=-1)

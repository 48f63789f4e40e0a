"""Fast kernels for rows that differ only in which values are missing.

They provide the log densities and the gradient in the noise, which is all that a fit needs.
"""

from math import log, pi
from typing import NamedTuple

import numpy as np

from .accuracy import EXACT, Accuracy
from .blocks import PerRowBlock
from .components import ComponentArrays
from .kernels import RankOneFactors, SharedKernel
from .linalg import (
    compute_distance_and_log_det,
    compute_gram,
    compute_outer_products,
    invert_cholesky_factors,
)

# `SchurComplementKernel` loses as many digits as a component is larger than the noise. Beyond this
# variance in z units, fewer than ten would remain.
MAX_SCHUR_VARIANCE = 1e6


class MissingPatternKernel(SharedKernel):
    """One factorization for each run of rows with the same missing values; dense components only.

    It suits few conditions, where the number of patterns is small.
    """

    def __init__(self, block: PerRowBlock, noise: np.ndarray, components: ComponentArrays) -> None:
        mask = block.observed_mask
        boundaries = np.flatnonzero((mask[:, 1:] != mask[:, :-1]).any(axis=0)) + 1
        self._starts = np.append(0, boundaries)
        self._runs = list(map(slice, self._starts, [*boundaries, None], strict=True))
        z_per_effect, mask = block.z_per_effect[:, self._starts], mask[:, self._starts]
        super().__init__(noise[:, :, None], z_per_effect, mask, components)

    def compute_log_densities(self, block: PerRowBlock) -> np.ndarray:
        products = compute_outer_products(block.z)
        log_densities = np.empty((self.G, block.size))
        coefficients = np.ascontiguousarray(self._product_coefficients)
        for run, run_coefficients in zip(self._runs, coefficients, strict=True):
            np.matmul(run_coefficients, products[:, run], out=log_densities[:, run])
        return log_densities

    def _sum_products(self, block: PerRowBlock, responsibilities: np.ndarray) -> np.ndarray:
        products = compute_outer_products(block.z)
        sums = [products[:, run] @ responsibilities[:, run].T for run in self._runs]
        return np.stack(sums, axis=2)

    def _weigh_missing_values(self, responsibilities: np.ndarray) -> np.ndarray:
        run_totals = np.add.reduceat(responsibilities.sum(axis=0), self._starts)
        return (1 - self.observed_mask) * run_totals


class _MissingEntries(NamedTuple):
    """Each row's missing conditions H, padded to a count of h by dummies numbered from R."""

    R: int
    indices: np.ndarray  # (h, n)
    submatrix: np.ndarray  # (h, h, n): the flat indices of [H, H] in a padded matrix

    @classmethod
    def from_mask(cls, observed_mask: np.ndarray) -> _MissingEntries:
        R = len(observed_mask)
        missing_counts = R - observed_mask.sum(axis=0).astype(int)
        h = max(missing_counts.max(), 1)
        slots = np.arange(h)[:, None]
        missing_first = np.argsort(observed_mask > 0, axis=0, kind="stable")[:h]
        indices = np.where(slots < missing_counts, missing_first, R + slots)
        return cls(R, indices, indices[:, None] * (R + h) + indices)

    def take(self, rows: np.ndarray) -> _MissingEntries:
        return _MissingEntries(self.R, self.indices.take(rows, 1), self.submatrix.take(rows, 2))

    def condition(self, P: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return z with conditional means imputed, and the inverse factor (h, h, n) of P[H, H]."""
        W = invert_cholesky_factors(self.pad_matrices(P).take(self.submatrix))
        whitened = np.einsum("abn,bn->an", W, self.gather(P @ z))
        return z - self.scatter(np.einsum("abn,an->bn", W, whitened)), W

    def pad_matrices(self, P: np.ndarray) -> np.ndarray:
        """Extend matrices (R, R, ...) by an identity for the dummy conditions, and flatten them."""
        order = self.R + len(self.indices)
        padded = np.zeros((order, order, *P.shape[2:]))
        padded[np.arange(order), np.arange(order)] = 1
        padded[: self.R, : self.R] = P
        return padded.reshape(order * order, *P.shape[2:])

    def gather(self, values: np.ndarray) -> np.ndarray:
        """Return the entries (h, n, ...) of `values` (R, n, ...) at the missing conditions."""
        gathered = values[np.minimum(self.indices, self.R - 1), np.arange(values.shape[1])]
        gathered[self.indices >= self.R] = 0
        return gathered

    def scatter(self, values: np.ndarray) -> np.ndarray:
        """Return an array (R, n) with `values` (h, n) at the missing conditions, and else 0."""
        h, n = values.shape
        scattered = np.zeros((self.R + h, n))
        scattered[self.indices, np.arange(n)] = values
        return scattered[: self.R]

    def sum_submatrices(self, submatrices: np.ndarray) -> np.ndarray:
        """Return the sum (R, R) of each row's matrix (h, h, n), placed at its entries [H, H]."""
        order = self.R + len(self.indices)
        sums = np.bincount(self.submatrix.ravel(), submatrices.ravel(), order * order)
        return sums.reshape(order, order)[: self.R, : self.R]


class _Imputation(NamedTuple):
    """Rows whose missing values are replaced by their conditional means under the noise alone."""

    z: np.ndarray  # (R, n)
    inverse_factor: np.ndarray  # W, with W'W the conditional covariance of the noise: (n, h, h)
    whitened_axes: np.ndarray  # W (P D u)[missing] for each direction u: (n, h, J)
    projections: np.ndarray  # u' D P z: (J, n)
    signal_to_noise: np.ndarray  # (M, n)
    variance: np.ndarray  # the posterior variance of the effect along u: (M, n)


class SchurComplementKernel:
    """Derives each row's precision from that of a complete row.

    If P is the complete precision and H a row's h missing conditions, the observed values have the
    precision P - P[:, H] inv(P[H, H]) P[H, :]. That needs a factorization of order h, not R.
    """

    def __init__(
        self,
        block: PerRowBlock,
        noise: np.ndarray,
        components: ComponentArrays,
        accuracy: Accuracy = EXACT,  # only omits terms: the updates need double precision
    ) -> None:
        self.R = len(noise)
        self._accuracy = accuracy
        self.G = components.counts.dense
        self.components = components
        self.z_per_effect = block.z_per_effect.max(axis=1)
        self._complete = SharedKernel(
            noise[:, :, None], self.z_per_effect[:, None], np.ones((self.R, 1)), components
        )
        self._missing = _MissingEntries.from_mask(block.observed_mask)
        self._log_constant = 0.5 * log(2 * pi) * (self.R - block.observed_mask.sum(axis=0))

    def compute_log_densities(self, block: PerRowBlock) -> np.ndarray:
        """Return the log density of each row under each component: (K, n)."""
        parts = []
        if self.G:
            parts.append(self._compute_dense_log_densities(block.z))
        if self._complete.rank_one is not None:
            parts.append(self._compute_rank_one_log_densities(self._complete.rank_one, block.z))
        return np.concatenate(parts) + self._log_constant

    def compute_gradient(self, block: PerRowBlock, responsibilities: np.ndarray) -> np.ndarray:
        """Return the gradient (R, R) in the noise covariance.

        As in EM, a component contributes (P S P - n P) / 2, where S is the expected scatter matrix
        of the complete rows and n is the sum of their responsibilities.
        """
        total = np.zeros((self.R, self.R))
        is_needed = self._accuracy.select_terms(responsibilities[: self.G], block.weights)
        for k in np.flatnonzero(is_needed.any(axis=1)):
            rows, P = np.flatnonzero(is_needed[k]), self._complete.compute_precisions()[:, :, k, 0]
            weights, missing = responsibilities[k, rows], self._missing.take(rows)
            z, inverse_factor = missing.condition(P, block.z.take(rows, axis=1))
            conditional_covariance = missing.sum_submatrices(compute_gram(inverse_factor) * weights)
            total += P @ ((z * weights) @ z.T + conditional_covariance) @ P - weights.sum() * P
        factors = self._complete.rank_one
        if factors is not None:
            weights, P = responsibilities[self.G :], factors.precision[:, :, 0]
            total += P @ self._compute_noise_scatter(factors, block.z, weights) @ P
            total -= weights.sum() * P
        return 0.5 * total

    def _compute_dense_log_densities(self, z: np.ndarray) -> np.ndarray:
        P = self._complete.compute_precisions()
        solved = self._complete.apply(P, z)
        padded = self._missing.pad_matrices(P[..., 0])
        explained, log_det = compute_distance_and_log_det(
            lambda j: padded[self._missing.submatrix[j:, j]],
            self._missing.gather(solved.swapaxes(1, 2)),
        )
        distance = np.einsum("akn,an->kn", solved, z) - explained.T
        return self._complete.log_normalizer - 0.5 * (distance + log_det.T)

    def _compute_rank_one_log_densities(self, factors: RankOneFactors, z: np.ndarray) -> np.ndarray:
        imputed = self._impute(factors, z)
        distance = np.einsum("an,an->n", factors.precision[:, :, 0] @ imputed.z, imputed.z)
        half_log_det = np.log(np.einsum("naa->na", imputed.inverse_factor)).sum(axis=1)
        null_log_density = factors.null_log_normalizer + half_log_det - 0.5 * distance
        explained = np.square(imputed.projections)[factors.direction_indices] * imputed.variance
        return null_log_density + 0.5 * (explained - np.log(1 + imputed.signal_to_noise))

    def _compute_noise_scatter(
        self, factors: RankOneFactors, z: np.ndarray, responsibilities: np.ndarray
    ) -> np.ndarray:
        """Return the expected scatter matrix (R, R) of the noise under the rank-one components.

        For an effect of size t, the noise is the imputed z minus t times the imputed direction.
        """
        imputed, membership = self._impute(factors, z), factors.get_membership()
        W, total = imputed.inverse_factor, responsibilities.sum(axis=0)
        u = self.components.directions * self.z_per_effect

        weighted = responsibilities * imputed.variance
        variances = membership @ weighted
        mean_size = variances * imputed.projections
        mean_square = (
            variances + membership @ (weighted * imputed.variance) * imputed.projections**2
        )

        # Imputation subtracts this from u at the missing conditions: (n, h, J).
        shift = W.swapaxes(1, 2) @ imputed.whitened_axes
        weighted_shift = shift * mean_square.T[:, None]
        mean_shift = (shift @ mean_size.T[:, :, None])[:, :, 0].T
        mean_effect = u.T @ mean_size - self._missing.scatter(mean_shift)
        is_missing_slot = self._missing.indices.T.reshape(-1) == np.arange(self.R)[:, None]

        cross = imputed.z @ (0.5 * total * imputed.z - mean_effect).T
        cross -= is_missing_slot @ weighted_shift.reshape(is_missing_slot.shape[1], -1) @ u
        submatrices = weighted_shift @ shift.swapaxes(1, 2)
        submatrices += W.swapaxes(1, 2) @ (W * total[:, None, None])
        outer = (u.T * mean_square.sum(axis=1)) @ u
        return (
            cross + cross.T + outer + self._missing.sum_submatrices(submatrices.transpose(1, 2, 0))
        )

    def _impute(self, factors: RankOneFactors, z: np.ndarray) -> _Imputation:
        z, W = self._missing.condition(factors.precision[:, :, 0], z)
        W, axes = np.ascontiguousarray(W.transpose(2, 0, 1)), factors.axes[:, :, 0]
        whitened = (
            W @ np.pad(axes, ((0, len(self._missing.indices)), (0, 0)))[self._missing.indices.T]
        )
        directions, scales = self.components.directions, self.components.scales[:, None]
        complete_information = np.einsum("aj,ja,a->j", axes, directions, self.z_per_effect)
        missing_information = np.einsum("nhj,nhj->jn", whitened, whitened)
        information = np.maximum(complete_information[:, None] - missing_information, 0)
        signal_to_noise = scales * information[factors.direction_indices]
        variance = scales / (1 + signal_to_noise)
        return _Imputation(z, W, whitened, axes.T @ z, signal_to_noise, variance)

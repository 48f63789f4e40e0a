"""Extreme deconvolution (Bovy et al., 2011): EM for a normal mixture observed with noise."""

import numpy as np

from ..likelihood.blocks import Block
from ..likelihood.components import ComponentSet
from ..likelihood.kernels import Kernel
from ..likelihood.mixture import sum_tuples
from ..likelihood.responsibilities import map_responsibilities
from ..likelihood.weighted_dataset import WeightedDataset

_MIN_ROW_COUNT = 1e-100  # Rounding only. Keeps the update of a component without rows finite.


def deconvolve(
    dataset: WeightedDataset,
    noise: np.ndarray,
    initial_U: np.ndarray,
    tol: float,
    max_iter: int,
    fixed_count: int = 0,
    is_exact: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariances (K, R, R) of the effects, and each one's expected row count (K,).

    EM stops when the log-likelihood increases by less than `tol` per row. It preserves the rank of
    each matrix, and does not update the first `fixed_count`. `is_exact` is as for `build_batches`.
    """
    U, row_counts = initial_U.copy(), np.full(len(initial_U), dataset.size / len(initial_U))
    previous_loglik = -np.inf
    for _ in range(max_iter):
        components, pi = ComponentSet(U, use_rank_one=False), row_counts / row_counts.sum()
        batches = map_responsibilities(
            dataset, components, noise, pi, _compute_statistics, is_exact=is_exact
        )
        loglik, row_counts, gradients = sum_tuples(statistics for _, statistics in batches)
        row_counts = np.maximum(row_counts, _MIN_ROW_COUNT)
        # The M step is the mean posterior second moment, expressed through the gradient in U.
        moments = U + U @ (gradients / row_counts).transpose(2, 0, 1) @ U
        U[fixed_count:] = ((moments + moments.swapaxes(1, 2)) / 2)[fixed_count:]
        if loglik - previous_loglik < tol * dataset.size:
            break
        previous_loglik = loglik
    return U, row_counts


def _compute_statistics(
    kernel: Kernel, block: Block, responsibilities: np.ndarray, log_densities: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return a batch's log-likelihood, expected row counts (K,) and gradients (R, R, K)."""
    gradients = kernel.compute_dense_gradients(block, responsibilities, in_effects=True)
    return log_densities.sum(), responsibilities.sum(axis=1), gradients

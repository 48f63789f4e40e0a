"""One pattern of full rank for all the significant rows.

Where effects vary in many directions at once, as in eQTL of many tissues, several clusters of
reduced rank overfit, and the directions that they drop matter in sum.
"""

import numpy as np

from ..likelihood.responsibilities import compute_responsibilities

# The pattern is fitted at these variances, so that the longest rows do not determine it.
_RELATIVE_VARIANCES = 4.0 ** np.arange(-2, 3)
# EM approaches an eigenvalue of 0 slowly. By this iteration, held-out likelihoods stop improving.
_EM_ITERATIONS = 30


def estimate_pooled_pattern(effects: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the U (R, R) under which `effects` (n, R) are a mixture of N(0, c U + `noise`).

    In the eigenvectors of the whitened U all these covariances are diagonal, so EM needs one
    eigendecomposition for each iteration, and no other factorization.
    """
    cholesky = np.linalg.cholesky(noise)
    rows = np.linalg.solve(cholesky, effects.T).T
    lengths = np.einsum("na,na->n", rows, rows)
    clipped = rows / np.sqrt(np.maximum(lengths / np.median(lengths), 1))[:, None]
    U, c = clipped.T @ clipped / len(rows), _RELATIVE_VARIANCES[:, None]
    weights = np.ones_like(c)
    for _ in range(_EM_ITERATIONS):
        eigenvalues, eigenvectors = np.linalg.eigh(U)
        rotated, variances = rows @ eigenvectors, 1 + c * np.maximum(eigenvalues, 0)
        distances = (1 / variances) @ (rotated * rotated).T
        log_joint = np.log(weights) - 0.5 * (distances + np.log(variances).sum(axis=1)[:, None])
        responsibilities, _ = compute_responsibilities(log_joint)
        weights = responsibilities.mean(axis=1, keepdims=True)
        gains = 1 - 1 / variances
        moments = np.diag((weights * gains / c).sum(axis=0))
        for gain, row_weights in zip(gains, responsibilities / (c * len(rows)), strict=True):
            moments += np.outer(gain, gain) * ((rotated.T * row_weights) @ rotated)
        U = eigenvectors @ moments @ eigenvectors.T
    return cholesky @ U @ cholesky.T

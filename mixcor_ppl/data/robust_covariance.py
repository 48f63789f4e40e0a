"""Robust estimates of the noise covariance, which need no fit and no null rows.

Gaussian kernel weights leave little weight to clear effects. Unlike a cut-off, they change a normal
covariance in a known way, which is then inverted. Weighting whole rows excludes shared effects
best, and gives a fit its initial estimate. Weighting single values is exact with missing values,
and serves where each pair of columns is examined by itself.
"""

from typing import NamedTuple

import numpy as np

from ..likelihood.linalg import floor_eigenvalues, get_scales, to_correlation, to_covariance
from .standardized import StandardizedData

# A z-score has the weight exp(-KERNEL_PRECISION z^2 / 2): 0.78 at z = 1, and 0.02 at z = 4.
KERNEL_PRECISION = 0.5
MIN_ROWS = 100  # a correlation from fewer rows has a standard error above 0.1
# Clear effects in a third of the rows increase the robust SDs by about this factor.
MAX_SIGNAL_INFLATION = 1.2
# A row has the weight exp(-ROW_KERNEL_PRECISION d / (2 sqrt(R))) at squared distance d. The root
# makes the weights vary about equally for any number of conditions.
ROW_KERNEL_PRECISION = 0.6
_REWEIGHTING_STEPS = 4
# The smallest eigenvalue of the initial V. Few or incomplete rows show small ones by chance.
_MIN_EIGENVALUE = 1e-3
_MIN_EIGENVALUE_IF_IMPRECISE = 0.05
_PRECISE_ROWS_PER_CONDITION = 20
_NORMAL_MEDIAN_ABS = 0.6745  # the median of |z| for a standard normal
# Performance only: more rows than this would hardly improve an initial estimate.
_MAX_INITIAL_ROWS = 30_000


class PairwiseCovariance(NamedTuple):
    """Arrays (R, R) by pair of columns (a, b). A pair without an estimate has no rows."""

    covariance: np.ndarray
    variance: np.ndarray  # of column a, in the rows that observe both
    rows: np.ndarray  # the number of those rows

    @property
    def correlation(self) -> np.ndarray:
        return self.covariance / np.sqrt(self.variance * self.variance.T)


def compute_kernel_terms(z: np.ndarray) -> np.ndarray:
    """Return the observed mask, w, w z and w z^2, (4, n, R), for z (n, R) with NaN for missing."""
    observed_mask, z = (~np.isnan(z)).astype(z.dtype), np.nan_to_num(z)
    weights = np.exp(-0.5 * KERNEL_PRECISION * z * z) * observed_mask
    return np.array([observed_mask, weights, weights * z, weights * z * z])


def estimate_pairwise_covariance(terms: np.ndarray) -> PairwiseCovariance:
    """Estimate each pair's covariance from any rows of `compute_kernel_terms`.

    The weights add KERNEL_PRECISION to the diagonal of a bivariate normal's precision matrix. This
    inverts the weighted moments M, subtracts that amount, and inverts again.
    """
    observed_mask, weights, first_moments, second_moments = terms
    counts, c = observed_mask.T @ observed_mask, KERNEL_PRECISION
    with np.errstate(all="ignore"):
        total_weights = weights.T @ weights
        M_ab = first_moments.T @ first_moments / total_weights
        M_aa = second_moments.T @ weights / total_weights
        determinant = M_aa * M_aa.T - M_ab**2
        divisor = 1 - c * (M_aa + M_aa.T) + c**2 * determinant
        covariance, variance = M_ab / divisor, (M_aa - c * determinant) / divisor
        is_valid = (counts >= MIN_ROWS) & (divisor > 0) & (variance > 0) & (variance.T > 0)
    return PairwiseCovariance(
        np.where(is_valid, covariance, np.eye(len(counts))),
        np.where(is_valid, variance, 1),
        counts * is_valid,
    )


def estimate_median_scales(z: np.ndarray) -> np.ndarray:
    """Return each column's SD (R,) from the median of its non-zero |z|, as for a normal."""
    magnitudes = (column[column > 0] for column in np.abs(z.T, order="C"))
    return np.array([np.median(x) / _NORMAL_MEDIAN_ABS if len(x) else 1.0 for x in magnitudes])


def estimate_initial_noise(sample: StandardizedData) -> np.ndarray:
    """Return a positive definite covariance (R, R), with each row weighted by its distance."""
    z = sample.z if len(sample.z) <= _MAX_INITIAL_ROWS else sample.subsample(_MAX_INITIAL_ROWS).z
    median_scales = estimate_median_scales(z)
    z = np.array((z / median_scales).T, order="C")
    R, n = z.shape
    observed_mask = ~np.isnan(z)
    is_complete = observed_mask.all()
    z[~observed_mask] = 0.0
    is_precise = is_complete and n > _PRECISE_ROWS_PER_CONDITION * R
    min_eigenvalue = _MIN_EIGENVALUE if is_precise else _MIN_EIGENVALUE_IF_IMPRECISE
    precision = ROW_KERNEL_PRECISION / np.sqrt(R)

    covariance = np.eye(R)
    # Under a correlated estimate, a zero in place of a missing value would count as a distance.
    for _ in range(_REWEIGHTING_STEPS if is_complete else 1):
        distances = np.einsum("an,an->n", z, np.linalg.inv(covariance) @ z)
        weights = np.exp(-0.5 * precision * (distances - distances.min())) + np.finfo(float).eps
        totals = (
            weights.sum() if is_complete else (observed_mask * weights) @ (1.0 * observed_mask.T)
        )
        moments = (1 + precision) * (z * weights) @ z.T / (totals + np.finfo(float).tiny)
        moments += _MIN_EIGENVALUE * np.eye(R)
        V = floor_eigenvalues(to_correlation(moments), min_eigenvalue)
        covariance = to_covariance(V, get_scales(moments))
    return to_covariance(covariance, median_scales)


def deflate_noise(initial_noise: np.ndarray) -> np.ndarray:
    """Move SDs above 1 towards 1, by as much as effects may have increased them.

    Against the robust estimate itself, too few rows would be significant to learn patterns from.
    """
    scales = get_scales(initial_noise)
    deflated = np.clip(1, scales / MAX_SIGNAL_INFLATION, scales)
    return to_covariance(to_correlation(initial_noise), deflated)

"""An approximate dataset in which rows with nearly equal standard errors share their noise.

Standard errors are often a row factor (such as that of an allele frequency) times a column factor.
On the z scale they only scale the components, so a bin's standard errors can replace a row's if
that hardly changes its effects. All other rows, the long ones in particular, stay exact.
"""

import numpy as np

from .blocks import Block
from .weighted_dataset import MIN_STRATUM_ROWS, WeightedDataset

# Binning may move an effect as large as the row's z by this many noise SDs, divided by n^(1/4).
# The bias in the noise covariance is of second order, so it stays a fixed, small fraction of its
# standard error at any n.
MAX_EFFECT_SHIFT = 2.0

# Performance only.
_BIN_WIDTH = 0.1  # in the logarithm of the row factor
_MIN_BINNED_FRACTION = 0.4


def bin_standard_errors(
    z: np.ndarray,
    z_per_effect: np.ndarray,
    median_z_per_effect: np.ndarray,
    noise: np.ndarray,
    weights: np.ndarray | None = None,
) -> WeightedDataset | None:
    """Return the approximate dataset, or None if too few rows are close to a bin.

    Parameters
    ----------
    z : (n, R)
        NaN where missing.
    z_per_effect : (n, R)
    median_z_per_effect : (R,)
    noise : (R, R)
        An estimate of the noise covariance.
    weights : (n,), optional
    """
    observed_mask = ~np.isnan(z.T)
    observed_counts = observed_mask.sum(axis=0)
    ratios = z_per_effect.T / median_z_per_effect[:, None]
    log_ratios = np.log(ratios, where=observed_mask, out=np.zeros(ratios.shape))
    bins = np.rint(log_ratios.sum(axis=0) / (observed_counts * _BIN_WIDTH)).astype(np.intp)
    bins -= bins.min()

    bin_means = np.empty((bins.max() + 1, z.shape[1]))
    shifts = np.empty(log_ratios.shape)
    for j, (column, is_observed) in enumerate(zip(log_ratios, observed_mask, strict=True)):
        bin_means[:, j] = np.bincount(bins, column) / np.maximum(np.bincount(bins, is_observed), 1)
        shifts[j] = np.where(is_observed, z[:, j] * (column - bin_means[bins, j]), 0)
    shifts = np.linalg.inv(np.linalg.cholesky(noise)) @ shifts

    mean_squared_shifts = np.einsum("an,an->n", shifts, shifts) / observed_counts
    is_binned = mean_squared_shifts <= MAX_EFFECT_SHIFT**2 / np.sqrt(len(z))
    is_binned &= np.bincount(bins, is_binned)[bins] >= MIN_STRATUM_ROWS
    if is_binned.mean() < _MIN_BINNED_FRACTION:
        return None

    def build_strata(rows: np.ndarray, row_z_per_effect: np.ndarray) -> list[Block]:
        row_weights = None if weights is None else weights[rows]
        return WeightedDataset.from_arrays(
            z[rows], row_z_per_effect, False, row_weights, rows
        ).strata

    strata = []
    for bin_index in np.flatnonzero(np.bincount(bins, is_binned)):
        rows = np.flatnonzero(is_binned & (bins == bin_index))
        strata += build_strata(rows, median_z_per_effect * np.exp(bin_means[[bin_index]]))
    rows = np.flatnonzero(~is_binned)
    if len(rows):
        strata += build_strata(rows, z_per_effect[rows])
    return WeightedDataset(strata)

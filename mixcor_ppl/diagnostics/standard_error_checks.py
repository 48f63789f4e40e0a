"""Checks that the distribution of the z-scores does not depend on their standard errors."""

from collections.abc import Iterator

import numpy as np

from ..data.labels import format_pair
from ..data.robust_covariance import MIN_ROWS, compute_kernel_terms, estimate_pairwise_covariance
from ..data.standardized import StandardizedData
from ..exceptions import Diagnostic
from .identification import compute_identification_bounds
from .significance import CRITICAL_Z

# With fewer degrees of freedom, an estimated standard error is informative about its own statistic.
SMALL_DF_THRESHOLD = 60
MAX_STRATUM_COUNT = 8  # resolves a different V in about an eighth of the rows
MIN_STRATUM_ROWS = 2 * MIN_ROWS  # so that a stratum with missing values still has an estimate
MAX_CORRELATION_GAP = 0.2  # between two strata's confidence intervals, on Fisher's z scale
# Larger correlations count as equal: on Fisher's z scale, a few weak effects would separate them.
MAX_RESOLVED_CORRELATION = 0.96

# Numerical guards only.
_LOG_DECIMALS = 12  # equal standard errors must not be stratified by their rounding errors
_MAX_CORRELATION = 0.999  # keeps Fisher's z finite


def check_tied_standard_errors(sample: StandardizedData) -> Diagnostic | None:
    """Test whether |z| is too small where the standard error is large, and too large where small.

    Effects cannot make |z| smaller than noise, but an overestimated standard error does.
    """
    is_applicable = sample.has_per_row_standard_errors and sample.preprocessor.alpha != 1
    if sample.min_df >= SMALL_DF_THRESHOLD or not is_applicable:
        return None
    # Under standard normal noise, exp(-z^2 / 2) has this mean and variance.
    null_mean, null_variance = 2**-0.5, 3**-0.5 - 0.5
    scores = (np.exp(-0.5 * sample.z**2) - null_mean) / np.sqrt(null_variance)
    observed_mask = ~np.isnan(sample.z)
    lower_quartile, upper_quartile = np.quantile(sample.standard_errors, [0.25, 0.75], axis=0)
    lower_scores = scores[observed_mask & (sample.standard_errors < lower_quartile)]
    upper_scores = scores[observed_mask & (sample.standard_errors > upper_quartile)]
    statistic = upper_scores.sum() / np.sqrt(max(len(upper_scores), 1))
    if statistic <= CRITICAL_Z or lower_scores.sum() >= 0:
        return None
    df = "few" if np.isnan(sample.min_df) else f"{sample.min_df:g}"
    message = (
        f"With {df} degrees of freedom the standard errors are tied to the statistics: an "
        "underestimated one gives a large t, which is mistaken for an effect. Fit with `alpha=1`, "
        "and put any custom components on the z scale."
    )
    return Diagnostic("tied_errors", message, statistic, CRITICAL_Z)


def check_varying_correlation(sample: StandardizedData) -> tuple[Diagnostic, np.ndarray] | None:
    """Test whether V differs between strata of the standard errors.

    A failure comes with the lowest and the highest V of any stratum: (2, R, R).
    """
    if not sample.has_per_row_standard_errors or len(sample.z) < 2 * MIN_STRATUM_ROWS:
        return None
    kernel_terms = compute_kernel_terms(sample.z.astype(np.float32))
    for labels in _generate_stratifications(sample):
        bounds, margins = _estimate_stratum_bounds(kernel_terms, labels)
        gaps = _compute_interval_gaps(bounds, margins)
        if gaps.max() <= MAX_CORRELATION_GAP:
            continue
        midpoints = np.where(np.isfinite(margins), bounds.mean(axis=0), np.nan)
        lowest = np.nan_to_num(np.fmin.reduce(midpoints), nan=-1)
        highest = np.nan_to_num(np.fmax.reduce(midpoints), nan=1)
        pair = divmod(int(gaps.argmax()), sample.R)
        message = (
            "V differs between rows with different standard errors: the noise of "
            f"{format_pair(sample.preprocessor.conditions, gaps)} has correlations from "
            f"{lowest[pair]:+.2f} to {highest[pair]:+.2f}, as when a shared cohort is absent from "
            "some rows. Split the rows by their sample sizes, and fit and shrink each subset "
            "separately."
        )
        diagnostic = Diagnostic("varying", message, float(gaps.max()), MAX_CORRELATION_GAP)
        return diagnostic, np.array([lowest, highest])
    return None


def _generate_stratifications(sample: StandardizedData) -> Iterator[np.ndarray]:
    """Yield stratum labels (n,) by the mean log standard error, then by each column's deviation."""
    observed_mask = ~np.isnan(sample.z)
    ratios = sample.reported_standard_errors / sample.preprocessor.median_standard_errors
    log_ratios = np.log(ratios).round(_LOG_DECIMALS) * observed_mask
    row_means = log_ratios.sum(axis=1) / observed_mask.sum(axis=1)
    deviations = (log_ratios.T - row_means).round(_LOG_DECIMALS // 2)
    if sample.R == 2:
        deviations = deviations[:1]  # the second is the negative of the first
    stratum_count = min(MAX_STRATUM_COUNT, len(sample.z) // MIN_STRATUM_ROWS)
    for key in (row_means, *deviations):
        edges = np.quantile(key, np.arange(1, stratum_count) / stratum_count)
        # The two sides differ for a value that many rows share, which gets a separate stratum.
        yield np.searchsorted(edges, key, "left") + np.searchsorted(edges, key, "right")


def _estimate_stratum_bounds(
    kernel_terms: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the strata's identification bounds (2, S, R, R) and margins of error (S, R, R).

    The bounds allow a stratum's excess variance to be either effects or noise. The margins are on
    Fisher's z scale, and infinite for a pair with too few rows.
    """
    estimates = [
        estimate_pairwise_covariance(kernel_terms.compress(labels == label, axis=1))
        for label in np.flatnonzero(np.bincount(labels))
    ]
    covariances, variances, row_counts = map(np.array, zip(*estimates, strict=True))
    with np.errstate(divide="ignore"):
        margins = CRITICAL_Z / np.sqrt(row_counts)
    # The noise variance is at most 1, and at most that of a significantly underdispersed stratum.
    max_noise_variance = np.where(np.log(variances) < -2 * margins, variances, 1).min(axis=0)
    noise = np.minimum(variances, max_noise_variance)
    bounds = compute_identification_bounds(covariances, variances, variances.mT, noise, noise.mT)
    lower, upper = bounds.clip(-1, 1)
    correlations = np.array([estimate.correlation for estimate in estimates])
    return np.array([np.minimum(lower, correlations), np.maximum(upper, correlations)]), margins


def _compute_interval_gaps(bounds: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Return each pair's largest gap (R, R) between strata's intervals; negative if all overlap."""
    lower, upper = np.arctanh(bounds.clip(-_MAX_CORRELATION, _MAX_CORRELATION))
    limit = np.arctanh(MAX_RESOLVED_CORRELATION)
    highest_lower = (lower - margins).max(axis=0).clip(-limit, limit)
    lowest_upper = (upper + margins).min(axis=0).clip(-limit, limit)
    return highest_lower - lowest_upper

"""Checks of the columns' marginal distributions, which need no fit."""

from functools import cache

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr, stdtr

from ..data.labels import format_columns, format_pair
from ..data.robust_covariance import MIN_ROWS, estimate_median_scales
from ..data.standardized import StandardizedData
from ..exceptions import Diagnostic
from .significance import CRITICAL_P_VALUE, CRITICAL_Z

MIN_ROWS_PER_CONDITION = 5  # with fewer, the small eigenvalues of V are mostly sampling error
WINSORIZING_LIMIT = 2.0  # on |z|, so that large effects of one sign do not move the mean
MAX_MEAN = 0.1  # of z; this shift in two columns adds 0.01 to their correlation
MIN_SCALE = 0.4  # of z-scores; real conservative tests have SDs down to about 0.5
MIN_DENSITY_RATIO = 0.5  # near zero over further out; at least 1 in any zero-mean normal mixture
MAX_TRUNCATED_FRACTION = 0.003  # of a column's noise; a smaller truncation barely biases V

MIN_T_SCALE = 0.95  # no t distribution has a median scale below 1, apart from sampling error
T_CHI_SQUARED_MARGIN = 8.0  # by which t noise must fit better than standard normal noise
# Underdispersed normal noise can mimic t noise, but needs this many times as many effects.
T_PARSIMONY_FACTOR = 10.0
# The grids of the test for t noise. The edges of the |z| bins avoid the values of rounded tables.
_BIN_EDGES = np.append(0, np.arange(0.145, 5, 0.2))
_DF_GRID = (1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8)
_NOISE_SCALE_GRID = np.arange(1, 0.5, -0.025)
_EFFECT_VARIANCE_GRID = 2.0 ** np.arange(-1, 8)


class ColumnSummary:
    """The statistics of each column that several checks use."""

    def __init__(self, sample: StandardizedData) -> None:
        z = np.array(sample.z.T, order="C")
        self.preprocessor = sample.preprocessor
        self.abs_z = np.abs(z)  # (R, n), NaN where missing
        self.z = np.where(np.isnan(z), 0, z)  # (R, n), 0 where missing
        self.counts = np.maximum(sample.pairwise_counts.diagonal(), 1)  # (R,): observed entries
        self.scales = estimate_median_scales(sample.z)  # (R,): SDs from the median |z|

    def format_names(self, mask: np.ndarray) -> str:
        """Return the names of the columns in `mask` (R,), for a message."""
        return format_columns(self.preprocessor.conditions, mask)


def check_row_count(data: StandardizedData) -> Diagnostic | None:
    """Check that enough rows observe each pair of conditions to estimate their correlation."""
    counts = data.pairwise_counts + np.diag(np.full(data.R, np.inf))
    min_count = max(MIN_ROWS, MIN_ROWS_PER_CONDITION * data.R)
    if counts.min() >= min_count:
        return None
    pair = format_pair(data.preprocessor.conditions, -counts)
    message = (
        f"Too few rows: only {counts.min():.0f} observe both {pair}, and V needs at "
        f"least {min_count}, preferably thousands. Fit more of the tests, or give `V`."
    )
    return Diagnostic("few_rows", message, counts.min(), min_count)


def check_means(columns: ColumnSummary) -> Diagnostic | None:
    """Test whether each column's winsorized mean is near zero."""
    means = columns.z.clip(-WINSORIZING_LIMIT, WINSORIZING_LIMIT).sum(axis=1) / columns.counts
    max_standard_errors = WINSORIZING_LIMIT / np.sqrt(columns.counts)  # the limit bounds the SD
    thresholds = np.maximum(MAX_MEAN, CRITICAL_Z * max_standard_errors)
    failed = np.abs(means) > thresholds
    if not failed.any():
        return None
    worst = np.abs(means * failed).argmax()
    message = (
        f"The z-scores are off-centre in {columns.format_names(failed)} (mean up to "
        f"{means[worst]:+.2f}), which can bias the fit. Check that they are signed, and "
        "that the tests are unbiased."
    )
    return Diagnostic("off_centre", message, abs(means[worst]), thresholds[worst])


def check_scales(columns: ColumnSummary) -> Diagnostic | None:
    """Check that no column is too small in scale to hold z-scores."""
    failed = (columns.scales < MIN_SCALE) & (columns.counts >= MIN_ROWS)
    if not failed.any():
        return None
    scale = columns.scales[failed].min()
    remedy = "If they are effects, pass their standard errors as `Shat`."
    if columns.preprocessor.has_standard_errors:
        remedy = "Check that `Shat` holds standard errors, in the same units as the effects."
    message = (
        f"The values in {columns.format_names(failed)} are far too small for z-scores (a scale of "
        f"{scale:.2g}, not 1). {remedy}"
    )
    return Diagnostic("not_z_scores", message, scale, MIN_SCALE)


def check_column_selection(columns: ColumnSummary) -> Diagnostic | None:
    """Test for fewer values of |z| near zero than in the adjacent interval of equal width."""
    widths = columns.scales[:, None] / 3  # half the median |z|
    inner_counts = np.count_nonzero(columns.abs_z < widths, axis=1)
    outer_counts = np.count_nonzero(columns.abs_z <= 2 * widths, axis=1) - inner_counts
    thresholds = MIN_DENSITY_RATIO * (outer_counts - CRITICAL_Z * np.sqrt(outer_counts))
    failed = inner_counts < thresholds
    if not failed.any():
        return None
    worst = (thresholds - inner_counts).argmax()
    message = (
        f"The values in {columns.format_names(failed)} look selected for significance, as by a "
        "filter on the p-value: too few are near zero. V is estimated from null rows, so fit the "
        "unfiltered results, or a random subset of them."
    )
    return Diagnostic("selected", message, float(inner_counts[worst]), thresholds[worst])


def check_truncation(columns: ColumnSummary) -> Diagnostic | None:
    """Test whether a column's largest |z| is too small for normal noise with an SD of at most 1."""
    maxima = np.abs(columns.z).max(axis=1)
    mean_squares = np.einsum("an,an->a", columns.z, columns.z) / columns.counts
    noise_scales = np.sqrt(mean_squares).clip(np.finfo(float).tiny, 1)
    tail_fractions = 2 * ndtr(-maxima / noise_scales)
    # No value falls in a tail of fraction f with probability (1 - f)^n.
    thresholds = np.maximum(MAX_TRUNCATED_FRACTION, 1 - CRITICAL_P_VALUE ** (1 / columns.counts))
    failed = tail_fractions > thresholds
    if not failed.any():
        return None
    worst = (tail_fractions - thresholds).argmax()
    message = (
        f"The z-scores in {columns.format_names(failed)} look truncated at |z| = "
        f"{maxima[failed].max():.2g}, which biases their correlation. The fit separates null rows "
        "from effects itself, so keep the large values in the table."
    )
    return Diagnostic("truncated", message, tail_fractions[worst], thresholds[worst])


def check_heavy_tails(columns: ColumnSummary) -> Diagnostic | None:
    """Test whether the histogram of |z| is best explained as t noise with few effects.

    The statistic of a failure is the estimated degrees of freedom.
    """
    if columns.preprocessor.has_df or columns.preprocessor.ld_bins is not None:
        return None
    # Underdispersed columns pooled with the others would resemble a t distribution.
    abs_z = columns.abs_z[columns.scales > MIN_T_SCALE]
    counts, _ = np.histogram(abs_z[abs_z > 0], np.append(_BIN_EDGES, np.inf))
    if counts.sum() < MIN_ROWS:
        return None

    t_models, normal_models = _build_histogram_models()
    t_chi_squared, t_effect_fractions = _fit_histogram(counts, t_models)
    (unit_chi_squared,), _ = _fit_histogram(counts, normal_models[:1])
    improvements = unit_chi_squared - t_chi_squared
    if improvements.max() <= T_CHI_SQUARED_MARGIN:
        return None

    # The alternative explanation is normal noise of any scale, with more effects.
    normal_chi_squared, normal_effect_fractions = _fit_histogram(counts, normal_models)
    baseline = normal_chi_squared.argmin()
    candidates = np.flatnonzero(
        (improvements > T_CHI_SQUARED_MARGIN)
        & (t_chi_squared < normal_chi_squared[baseline] + CRITICAL_Z**2)
        & (T_PARSIMONY_FACTOR * t_effect_fractions < normal_effect_fractions[baseline])
    )
    if not len(candidates):
        return None
    best = candidates[improvements[candidates].argmax()]
    message = (
        f"The values have the heavy tails of t statistics with about {_DF_GRID[best]:g} degrees of "
        "freedom, which would be mistaken for effects. Pass `df` (`df=inf` if they are z-scores)."
    )
    return Diagnostic("heavy_tails", message, _DF_GRID[best], max(_DF_GRID))


def _fit_histogram(counts: np.ndarray, models: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each model's minimum chi-squared, and its fraction of non-null values there."""
    count_sds = np.sqrt(counts + 1.0)
    fits = [nnls(model / count_sds[:, None], counts / count_sds, maxiter=1000) for model in models]
    weights, residual_norms = map(np.array, zip(*fits, strict=True))
    return residual_norms**2, 1 - weights[:, 0] / weights.sum(axis=1)


@cache
def _build_histogram_models() -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return a model for each t noise and for each normal noise of the grids.

    A model (bins, components) holds the bins' probabilities under the noise, in its first column,
    and under normal effects of each variance.
    """

    def build_model(noise_tail: np.ndarray, noise_variance: float) -> np.ndarray:
        effect_tails = ndtr(-_BIN_EDGES[:, None] / np.sqrt(noise_variance + _EFFECT_VARIANCE_GRID))
        return -2 * np.diff(np.column_stack([noise_tail, effect_tails]), axis=0, append=0)

    # A t distribution may have no finite variance, so its effects are added to a nominal one of 2.
    t_models = [build_model(stdtr(df, -_BIN_EDGES), 2.0) for df in _DF_GRID]
    return t_models, [build_model(ndtr(-_BIN_EDGES / sd), sd**2) for sd in _NOISE_SCALE_GRID]

"""Rejects a table whose z-scores or standard errors cannot be on the scale of the fit.

A column is rejected if most of its values lie where no selection of rows would put them. The
statistics add up over chunks, so a streamed file is tested as a whole.
"""

import numpy as np
from scipy.special import bdtrc

from ..data.labels import format_column
from ..data.standardized import StandardizedData
from ..exceptions import InputError
from .model import ShrinkageModel

# |z| below this many noise SDs is small. Noise gives 24% of such values, and effects give fewer.
SMALL_Z = 0.3
# |z| is large if it exceeds both this many noise SDs,
LARGE_Z = 100.0
# and this many SDs of the widest component.
MAX_PRIOR_SDS = 3.0
# The largest plausible fraction of small, or of large, values. Conservative tests reach it only
# if their SD is under a quarter of the fit's noise SD.
MAX_EXTREME_FRACTION = 0.8
# The level of the binomial test of that fraction, which therefore needs 93 or more values.
SIGNIFICANCE_LEVEL = 1e-9
# Rows that were selected by |z| end at the cutoff, within this factor of their geometric mean
# (2.7 for a uniform distribution). Values in other units extend further.
MAX_TRUNCATED_RANGE = 4.0
# A median standard error this many times the fit's, or its reciprocal, would take a sample size
# or an allele frequency that differs by a factor of 90,000.
MAX_STANDARD_ERROR_RATIO = 300.0
# With fewer values, the median can be that of one failed regression.
MIN_STANDARD_ERROR_COUNT = 3


class _RangeCounter:
    """Statistics (R,) of each column's positive values, against a lower and an upper limit."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray) -> None:
        self.lower, self.upper = lower, upper
        self.total, self.below, self.above = np.zeros((3, len(lower)), int)
        self.log_sum, self.maximum = np.zeros((2, len(lower)))
        self.minimum = np.full(len(lower), np.inf)

    def add(self, values: np.ndarray) -> None:
        """Count `values` (n, R), except NaN and 0."""
        for j, column in enumerate(values.T):
            column = column[column > 0]
            self.total[j] += len(column)
            self.below[j] += np.count_nonzero(column < self.lower[j])
            self.above[j] += np.count_nonzero(column > self.upper[j])
            self.log_sum[j] += np.log(column).sum()
            self.minimum[j] = column.min(initial=self.minimum[j])
            self.maximum[j] = column.max(initial=self.maximum[j])

    def compute_geometric_mean(self, column: int) -> float:
        return float(np.exp(self.log_sum[column] / self.total[column]))


class ScaleCheck:
    """Accumulates chunks of rows with `add_rows`; `validate` then tests all of them together."""

    def __init__(self, model: ShrinkageModel) -> None:
        self._preprocessor = model.parameters.preprocessor
        # Per-row parameters have no single scale, and apply only to the table that was sampled.
        self._is_enabled = not model.parameters.is_per_row
        if not self._is_enabled:
            return
        noise = model.fitted_parameters.noise.mean(axis=0)
        self._noise_sd = np.sqrt(noise.diagonal())
        # Selecting on one column narrows a correlated one, down to its conditional SD.
        precision = np.linalg.inv(noise + 1e-12 * np.diag(noise.diagonal()))  # it may be singular
        max_variances = np.einsum("dkaa->dka", model.parameters.U).max(axis=(0, 1))
        max_effect_sd = np.sqrt(max_variances) * self._preprocessor.z_per_effect
        self._abs_z = _RangeCounter(
            lower=SMALL_Z / np.sqrt(precision.diagonal()),
            upper=np.maximum(LARGE_Z * self._noise_sd, MAX_PRIOR_SDS * max_effect_sd),
        )
        max_ratios = np.full(len(noise), MAX_STANDARD_ERROR_RATIO)
        self._error_ratios = _RangeCounter(1 / max_ratios, max_ratios)

    def add_rows(self, data: StandardizedData) -> None:
        """Count a chunk. Missing values and exact zeros say nothing about the scale."""
        if not self._is_enabled:
            return
        self._preprocessor = preprocessor = data.preprocessor  # it has the table's labels
        abs_z = np.abs(data.z)
        self._abs_z.add(abs_z)
        if preprocessor.has_standard_errors and preprocessor.alpha < 1:  # else the units cancel
            ratios = data.reported_standard_errors / preprocessor.median_standard_errors
            self._error_ratios.add(ratios * (abs_z > 0))

    def validate(self) -> None:
        """Raise InputError for the first column that cannot be on the fit's scale."""
        for column in np.flatnonzero(self._abs_z.total).tolist() if self._is_enabled else ():
            label = format_column(self._preprocessor.conditions, column)
            self._validate_standard_errors(column, label)
            self._validate_z_scores(column, label)

    def _validate_standard_errors(self, column: int, label: str) -> None:
        ratios = self._error_ratios
        extreme_count, total = max(ratios.below[column], ratios.above[column]), ratios.total[column]
        if total >= MIN_STANDARD_ERROR_COUNT and extreme_count > total / 2:
            ratio = float(f"{ratios.compute_geometric_mean(column):.2g}")
            raise InputError(
                f"The standard errors of column {label} are about {ratio:g} times the fit's "
                "median standard error, so `Z` and `Shat` are in other units than the fit's "
                "components. Convert both to the fit's units, or fit with `alpha=1`, for which the "
                "units do not matter."
            )

    def _validate_z_scores(self, column: int, label: str) -> None:
        abs_z = self._abs_z
        total, center = abs_z.total[column], abs_z.compute_geometric_mean(column)
        if abs_z.below[column] > abs_z.above[column]:
            size, relation, limit = "small", "below", abs_z.lower[column]
            extreme_count, tail_range = abs_z.below[column], abs_z.maximum[column] / center
        else:
            size, relation, limit = "large", "above", abs_z.upper[column]
            extreme_count, tail_range = abs_z.above[column], center / abs_z.minimum[column]
        p_value = bdtrc(extreme_count - 1, total, MAX_EXTREME_FRACTION) if extreme_count else 1.0
        if p_value >= SIGNIFICANCE_LEVEL or tail_range <= MAX_TRUNCATED_RANGE:
            return
        remedy = "If `Z` holds effects, pass their standard errors as `Shat`."
        if self._preprocessor.has_standard_errors:
            remedy = "`Z` and `Shat` must be effects and their standard errors, in the same units."
        raise InputError(
            f"The z-scores of column {label} are too {size} for the fit, whose noise SD is "
            f"{self._noise_sd[column]:.2g}: {extreme_count:,} of {total:,} have |z| {relation} "
            f"{limit:.3g}. {remedy}"
        )

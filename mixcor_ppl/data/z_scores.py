"""Entry-wise validation and conversion of effects, standard errors and df to z-scores."""

import numpy as np

from ..exceptions import InputError
from .labels import LabelledArray
from .p_values import UNDERFLOW_Z
from .placeholders import check_no_missing_codes, compute_row_thresholds
from .preprocessor import Preprocessor
from .standardized import StandardizedData

MAX_ABS_Z = 1e6  # beyond this, the noise is lost in the rounding of z squared
# A standard error of 0 is an underflow if its effect is this many median standard errors, which is
# significant among a million tests. Otherwise it is more likely a code for a failed test.
_MIN_UNDERFLOW_Z = 5.0


def standardize(
    table: LabelledArray,
    standard_errors: np.ndarray,
    df: np.ndarray | None,
    preprocessor: Preprocessor,
) -> StandardizedData:
    """Convert the effects in `table` (n, R) to z-scores, without any design.

    `standard_errors` and `df` are (1 or n, R), and have passed `validate_positive`.
    """
    if preprocessor.has_standard_errors:
        _check_finite(table)
    z, standard_errors, placeholder_count = _mask_missing(
        table.values, standard_errors, preprocessor
    )
    check_no_missing_codes(table._replace(values=z))
    if preprocessor.has_standard_errors:
        with np.errstate(over="ignore"):  # `_check_magnitude` rejects the result
            z = z / standard_errors

    z_per_t = row_df = None
    if df is not None:
        from .t_statistics import compute_row_df, compute_z_per_t  # SciPy is slow to import

        z_per_t, row_df = compute_z_per_t(z, df), compute_row_df(df, len(z))
        z = np.where(np.isnan(df), np.nan, z * z_per_t)
        if preprocessor.has_standard_errors:
            standard_errors = standard_errors / z_per_t  # the effect is unchanged, as in mashr

    if not preprocessor.has_standard_errors and np.isinf(z).any():  # from a p-value of 0
        z = np.where(np.isinf(z), np.copysign(UNDERFLOW_Z, z), z)
    _check_magnitude(table._replace(values=z), preprocessor.has_standard_errors)
    if len(standard_errors) > 1 and (standard_errors[0] == standard_errors).all():
        standard_errors = standard_errors[:1]
    return StandardizedData(
        z,
        standard_errors,
        preprocessor,
        index=table.index,
        n_placeholders=placeholder_count,
        z_per_t=z_per_t,
        row_df=row_df,
    )


def validate_positive(values: np.ndarray, table: LabelledArray, name: str) -> np.ndarray:
    """Check that `values` (1 or n, R) are positive where `table` is observed.

    Return them with NaN in place of any others that are not positive. A standard error that has
    underflowed to 0 is replaced by the one that gives the smallest p-value.
    """
    nonpositive_mask = values <= 0
    if not nonpositive_mask.any():
        return values
    if name == "Shat":
        medians = np.array([compute_positive_median(column) for column in values.T])
        underflow_mask = (values == 0) & is_underflow(table.values, medians)
        values = np.where(underflow_mask, np.abs(table.values) / UNDERFLOW_Z, values)
        nonpositive_mask = values <= 0
    invalid_mask = nonpositive_mask & ~np.isnan(table.values)
    if invalid_mask.any():
        raise InputError(
            f"`{name}` must be positive; got {table.format_first(invalid_mask, values)}. If that "
            "is a code for a missing value, replace it with NaN."
        )
    return np.where(nonpositive_mask, np.nan, values)


def compute_positive_median(values: np.ndarray) -> float:
    """Return the median of the finite, positive `values`, or NaN if there are none."""
    values = values[(values > 0) & np.isfinite(values)]
    return float(np.median(values)) if len(values) else np.nan


def is_underflow(effects: np.ndarray, median_standard_error: float | np.ndarray) -> np.ndarray:
    """Return whether each effect is so large that a standard error of 0 marks a strong hit."""
    return np.abs(effects) > _MIN_UNDERFLOW_Z * median_standard_error


def _mask_missing(
    effects: np.ndarray, standard_errors: np.ndarray, preprocessor: Preprocessor
) -> tuple[np.ndarray, np.ndarray, int]:
    """Give the effect NaN and the median standard error to placeholders and unknown errors.

    Return the effects, the standard errors and the number of placeholders.
    """
    missing_mask = ~np.isfinite(standard_errors)
    placeholder_mask = effects == 0
    if placeholder_mask.any():
        thresholds = preprocessor.placeholder_thresholds
        if np.isnan(thresholds).all():  # the fit had no standard errors
            thresholds = compute_row_thresholds(effects, standard_errors)
        placeholder_mask &= (standard_errors >= thresholds) & ~missing_mask
    if placeholder_mask.any() or missing_mask.any():
        missing_mask = missing_mask | placeholder_mask
        effects = np.where(missing_mask, np.nan, effects)
        standard_errors = np.where(
            missing_mask, preprocessor.median_standard_errors, standard_errors
        )
    return effects, standard_errors, int(np.count_nonzero(placeholder_mask))


def _check_finite(table: LabelledArray) -> None:
    infinite_mask = np.isinf(table.values)
    if infinite_mask.any():
        raise InputError(
            f"`Z` must be finite; got {table.format_first(infinite_mask)}. Give the finite "
            "effect, or NaN for a missing value."
        )


def _check_magnitude(table: LabelledArray, has_standard_errors: bool) -> None:
    z = table.values
    if max(np.fmax.reduce(z, axis=None), -np.fmin.reduce(z, axis=None)) > MAX_ABS_Z:
        remedy = "check its standard error" if has_standard_errors else "pass `Shat` with effects"
        raise InputError(
            f"`Z` has a z-score of {table.format_first(np.abs(z) > MAX_ABS_Z)}, and the limit is "
            f"{MAX_ABS_Z:g}. Drop any column of genomic positions, and {remedy}."
        )

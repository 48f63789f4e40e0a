"""Detection of missing values that were filled in, with an effect of 0 or with a code like -999.

`effects` is (n, R) and `standard_errors` is (1 or n, R) throughout.
"""

import numpy as np

from ..exceptions import InputError
from .labels import LabelledArray

# An effect of 0 is a placeholder from this multiple of the largest standard error of the other
# effects. Published codes are 10, 1,000 or a million; DESeq2's zeros have about the largest.
_PLACEHOLDER_ERROR_RATIO = 10
# Rounding gives a pair of an effect and a standard error about as often as the pairs next to it.
# Zeros are a spike if their count exceeds ratio * (that of the most frequent other pair) + margin.
_SPIKE_RATIO = 2
_SPIKE_MARGIN = 10

# 9, 9.9, 9.99, 99, 99.9 and so on, in single precision since files may store them so.
_MISSING_CODES = np.array(
    [10.0**digits - 10.0**-decimals for digits in range(1, 7) for decimals in range(3)], np.float32
)
# A code is this many times as frequent as any other value within a factor of 2. Rounded statistics
# can equal a small code, so that must also occur this many times.
_CODE_FREQUENCY_RATIO = 3
_MAX_UNAMBIGUOUS_CODE = -99  # up to here, one occurrence is enough


def compute_median_standard_errors(effects: np.ndarray, standard_errors: np.ndarray) -> np.ndarray:
    """Return each column's median over its observed, non-zero effects, or 1 without any: (R,)."""
    columns = _select_standard_errors(effects, standard_errors)
    return np.array([np.median(column) if len(column) else 1.0 for column in columns])


def _select_standard_errors(effects: np.ndarray, standard_errors: np.ndarray) -> list[np.ndarray]:
    """Return each column's valid standard errors, except those of missing effects and zeros."""
    valid_mask = np.isfinite(standard_errors) & (standard_errors > 0)
    if len(standard_errors) > 1:
        valid_mask &= np.isfinite(effects) & (effects != 0)
    return [column[mask] for column, mask in zip(standard_errors.T, valid_mask.T, strict=True)]


def compute_column_thresholds(
    effects: np.ndarray, standard_errors: np.ndarray, medians: np.ndarray
) -> np.ndarray:
    """Return the standard error (R,) from which an effect of exactly 0 is a placeholder.

    It is far beyond those of the column's other effects, unless a smaller one has a spike of zeros.
    A table of z-scores, whose standard errors are all 1, can have only the latter.
    """
    largest = [
        column.max(initial=0) for column in _select_standard_errors(effects, standard_errors)
    ]
    thresholds = _PLACEHOLDER_ERROR_RATIO * np.maximum(largest, medians)
    for j, errors in enumerate(np.broadcast_to(standard_errors, effects.shape).T):
        if not effects[:, j].all():
            is_undecided = np.isfinite(effects[:, j]) & (errors < thresholds[j])
            spike = _find_zero_spike(effects[is_undecided, j], errors[is_undecided])
            if spike is not None and spike >= medians[j]:
                thresholds[j] = spike
    return thresholds


def _find_zero_spike(effects: np.ndarray, standard_errors: np.ndarray) -> float | None:
    """Return the standard error that more zeros of a column share than rounding explains."""
    zero_mask = effects == 0
    values, counts = np.unique(standard_errors[zero_mask], return_counts=True)
    if not len(values):
        return None
    mode = values[counts.argmax()]
    other_count = max(
        counts[values != mode].max(initial=0),
        _count_mode(np.abs(effects[~zero_mask & (standard_errors == mode)])),
    )
    return float(mode) if counts.max() > _SPIKE_RATIO * other_count + _SPIKE_MARGIN else None


def compute_row_thresholds(effects: np.ndarray, standard_errors: np.ndarray) -> np.ndarray:
    """Return a threshold (n, 1) from each row alone, for columns whose own are unknown."""
    valid_mask = (effects != 0) & ~np.isnan(effects) & (standard_errors > 0)
    largest = np.fmax.reduce(np.where(valid_mask, standard_errors, np.nan), axis=1, keepdims=True)
    return _PLACEHOLDER_ERROR_RATIO * largest


def check_no_missing_codes(table: LabelledArray) -> None:
    """Raise InputError if a column of effects has a code for missing values."""
    effects = table.values
    for j, column in enumerate(effects.T):
        # Smaller and larger values are neither codes nor similar to one.
        values = column[np.abs(column) > _MISSING_CODES[0] / 2]
        code = _find_missing_code(values[np.abs(values) < 2 * _MISSING_CODES[-1]])
        if code is not None:
            code_mask = (effects == code) & (np.arange(effects.shape[1]) == j)
            raise InputError(
                f"`Z` has {table.format_first(code_mask)} ({code_mask.sum():,} such in that "
                f"column), which looks like a code for a missing value. Replace each {code:g} with "
                "NaN, or with an empty field in a file."
            )


def _find_missing_code(values: np.ndarray) -> float | None:
    """Return a code that is much more frequent among non-zero `values` than others of its size."""
    candidates = values[np.isin(np.abs(values).astype(np.float32), _MISSING_CODES)]
    for code, count in zip(*np.unique(candidates, return_counts=True), strict=True):
        if code > _MAX_UNAMBIGUOUS_CODE and count < _CODE_FREQUENCY_RATIO:
            continue
        similar = values[(values != code) & (np.abs(np.log2(np.abs(values / code))) < 1)]
        if count > _CODE_FREQUENCY_RATIO * _count_mode(similar):
            return float(code)
    return None


def _count_mode(values: np.ndarray) -> int:
    return int(np.unique(values, return_counts=True)[1].max(initial=0))

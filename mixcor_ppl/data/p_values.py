"""z-scores and standard errors from two-sided p-values."""

import numpy as np
from numpy.typing import ArrayLike

from ..exceptions import InputError
from .labels import LabelledArray

UNDERFLOW_Z = 38.4854  # that of the smallest positive double as a p-value, which is 5e-324
_MIN_FORMAT_VALUES = 30  # fewer p-values may all have the same number of decimals by chance
_MAX_FIXED_DECIMALS = 10  # beyond this, the test for rounding is inexact


def convert_log_p_to_z(log_p: ArrayLike, sign: ArrayLike) -> np.ndarray:
    """Return the z-score with the sign of `sign` and a two-sided p-value of exp(`log_p`).

    The logarithm keeps the accuracy where the p-value underflows.
    """
    from scipy.special import ndtri_exp  # slow to import

    log_tail = np.asarray(log_p, dtype=float) - np.log(2)
    return np.sign(np.asarray(sign)) * np.abs(ndtri_exp(log_tail))


def convert_t_to_z(t: np.ndarray, df: float) -> np.ndarray:
    """Return the z-scores that have the p-values of the statistics `t` (n,)."""
    if df == np.inf:
        return t
    from .t_statistics import compute_z_per_t  # SciPy is slow to import

    return t * compute_z_per_t(t, np.array(df))


def convert_z_to_t(abs_z: np.ndarray, df: float) -> np.ndarray:
    """Invert `convert_t_to_z`. A result whose p-value underflows is infinite."""
    if df == np.inf:
        return abs_z
    from scipy.special import ndtr, stdtrit  # slow to import

    return np.abs(stdtrit(df, ndtr(-abs_z)))


def find_max_z(p_values: np.ndarray) -> float:
    """Return the z-score of the smallest p-value that the format of `p_values` (n,) can hold.

    The format is fixed if small values have no more decimals than those of at least 0.1 have.
    """
    p_values = p_values[p_values > 0]
    large = p_values[p_values >= 0.1]
    if len(large) >= _MIN_FORMAT_VALUES:
        for decimals in range(1, _MAX_FIXED_DECIMALS + 1):
            if (large.round(decimals) == large).all():
                if (p_values.round(decimals) == p_values).all():
                    return float(convert_log_p_to_z(-decimals * np.log(10), 1))
                break
    return UNDERFLOW_Z


def infer_standard_errors(table: LabelledArray, p_values: np.ndarray) -> np.ndarray:
    """Return the standard errors (n, R) that give the effects in `table` these p-values.

    An effect of 0 or a p-value of 1 implies no standard error, and gives NaN. A p-value of 0 counts
    as the smallest that its column could hold.
    """
    effects = table.values
    p_values = np.broadcast_to(p_values, effects.shape)
    invalid_mask = ((p_values < 0) | (p_values > 1)) & ~np.isnan(effects)
    if invalid_mask.any():
        raise InputError(
            f"`pval` must be in [0, 1]; got {table.format_first(invalid_mask, p_values)}. Give "
            "two-sided p-values, not their logarithms, and NaN for a missing one."
        )
    abs_z = convert_log_p_to_z(np.log(np.where(p_values > 0, p_values, np.nan)), 1)
    for j in np.flatnonzero((p_values == 0).any(axis=0)):
        abs_z[p_values[:, j] == 0, j] = find_max_z(p_values[:, j])
    return np.abs(effects) / np.where((p_values < 1) & (effects != 0), abs_z, np.nan)

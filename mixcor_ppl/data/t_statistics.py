"""Conversion of t statistics to the z-scores that have the same p-values."""

import numpy as np
from scipy import special

# Numerical accuracy only.
_NORMAL_DF = 1e15  # from here, t equals z to rounding
_LINEAR_T = 1e-9  # below this, z / t equals its limit at 0
_CENTRAL_T = 0.01  # below this, the tail probability is too close to 1/2 to be accurate
_MIN_TAIL = 1e-280  # a smaller tail probability is computed through its logarithm
_QUADRATURE_NODES = 12  # exact to rounding in that range


def compute_z_per_t(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return z / t for t (n, R) and df (1 or n, R), or 1 where either is not finite.

    The ratio is finite at t = 0, and accurate where the p-value underflows.
    """
    t, df = np.broadcast_arrays(np.abs(t), df)
    ratio = np.ones(t.shape)
    finite_mask = np.isfinite(t) & (df < _NORMAL_DF)
    t, df = np.maximum(t[finite_mask], _LINEAR_T), df[finite_mask]
    ratio[finite_mask] = _convert_to_z(t, df) / t
    return ratio


def _convert_to_z(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return the z-scores of a vector of positive t."""
    tail = special.stdtr(df, -t)
    z = -special.ndtri(tail)
    extreme = tail < _MIN_TAIL
    z[extreme] = -special.ndtri_exp(_compute_log_tail(t[extreme], df[extreme]))
    central = t < _CENTRAL_T
    t, df = t[central], df[central]
    z[central] = 2**0.5 * special.erfinv(special.betainc(0.5, df / 2, t**2 / (df + t**2)))
    return z


def compute_row_df(df: np.ndarray, row_count: int) -> np.ndarray:
    """Return the minimum of each row of df (1 or n, R), ignoring NaN: (n,)."""
    return np.broadcast_to(np.fmin.reduce(df, axis=1, initial=np.inf), row_count)


def _compute_log_tail(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return log P(T > t) for large t.

    The tail is I_x(df/2, 1/2) / 2 at x = df / (df + t^2). Substituting x exp(-2u/df) in the beta
    integral leaves the weight exp(-u) on a slowly varying function: a Gauss-Laguerre sum.
    """
    half_df = df / 2
    log_x = -np.logaddexp(0, 2 * np.log(t) - np.log(df))
    nodes, weights = np.polynomial.laguerre.laggauss(_QUADRATURE_NODES)
    integral = (-np.expm1(log_x[:, None] - nodes / half_df[:, None])) ** -0.5 @ weights
    return half_df * log_x + np.log(integral / df) - special.betaln(half_df, 0.5)

"""The null density of t statistics whose denominators are correlated.

Each t converts to a z-score that is marginally normal. But standard errors that come from the same
samples, as with a pooled variance or shared donors, are too small together. That inflates several
entries of a row at once, which would be mistaken for shared effects.

The model is t = x / w, where x is normal and w is the ratio of each estimated standard error to the
true one. One matrix, the correlation of w, covers every design.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri, fdtrc, fdtri, gammaln

from ..likelihood.batching import Batch, build_batches
from ..likelihood.components import ComponentSet
from ..likelihood.linalg import floor_eigenvalues, invert_cholesky_factors, to_correlation
from ..likelihood.responsibilities import compute_squared_distances
from ..runtime.parallel import parallel_map
from .standardized import StandardizedData

# The F correction stops growing at this p-value, beyond which a row probably has effects. More
# would cost power, and give spurious loadings with few degrees of freedom.
_MIN_F_P_VALUE = 0.01
# Numerical accuracy only.
_EPSILON = 1e-6  # a smaller eigenvalue or F statistic would be lost in rounding
_MODE_TOLERANCE = 1e-2  # in the log density; Laplace's method is no more accurate
_DF_RANGE = (2, 1e6)  # below, w has no interior mode; above, t and z differ by their rounding


def estimate_denominator_correlation(relative_errors: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return a lower bound (R, R) on the correlation of w, from the spread of the standard errors.

    The log ratio of two standard errors has a variance of (1 - correlation) / df, plus any of the
    true ratio. Its characteristic function gives that variance, and is robust to outliers.

    Parameters
    ----------
    relative_errors : (n, R)
        The standard errors over their column medians; NaN where missing.
    df : (n,)
    """
    phases = np.log(relative_errors) * np.sqrt(df.clip(*_DF_RANGE))[:, None]
    observed_mask = np.isfinite(phases)
    points = np.exp(1j * np.where(observed_mask, phases, 0)) * observed_mask
    counts = observed_mask.T @ (1.0 * observed_mask)
    moduli = np.abs(points.conj().T @ points) / np.maximum(counts, 1)
    with np.errstate(divide="ignore"):
        return (1 + np.log(moduli * moduli.T)).clip(0, 1)


def compute_copula_log_ratios(data: StandardizedData, noise: np.ndarray) -> np.ndarray:
    """Return the log ratio (n,) of each row's null density to the normal one of its z-scores.

    `data` must come from t statistics, and `noise` is (R, R).
    """
    assert data.z_per_t is not None and data.row_df is not None
    df = data.row_df.clip(*_DF_RANGE)
    t = data.likelihood_z / data.z_per_t
    t_data = replace(data, z=t) if data.reduced_z is None else replace(data, reduced_z=t)
    marginals = _compute_t_log_density(np.nan_to_num(t), df[:, None]) * ~np.isnan(t)
    log_t_copula = _compute_joint_log_densities(t_data, noise, df) - marginals.sum(axis=1)

    z = np.nan_to_num(data.likelihood_z)
    return log_t_copula - 0.5 * (np.einsum("na,na->n", z, z) - compute_distances(data, noise))


def _compute_t_log_density(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return the log density of Student's t, less the constant of the normal's."""
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * np.log(df / 2)
    return constant - 0.5 * (df + 1) * np.log1p(t**2 / df)


def _compute_joint_log_densities(
    t_data: StandardizedData, noise: np.ndarray, df: np.ndarray
) -> np.ndarray:
    """Return each row's log density (n,) under the null, less the constant of the normal's."""
    R, C = t_data.R, t_data.preprocessor.denominator_correlation
    # Without evidence from the standard errors, the safe assumption is one pooled variance. The
    # samples that correlate two estimates correlate their variances by at least the square.
    squared_correlations: np.ndarray = to_correlation(noise) ** 2
    C = np.ones((R, R)) if C is None else np.maximum(C, squared_correlations)
    C = floor_eigenvalues(C, _EPSILON)

    def integrate_batch(batch: Batch) -> np.ndarray:
        precision, block = batch.build_kernel().compute_precisions()[:, :, 0], batch.block
        quadratic_form = precision * block.z[:, None] * block.z
        return _integrate_denominators(quadratic_form, block.observed_mask, df[batch.rows], C)

    null, _ = ComponentSet(np.zeros((1, R, R)), use_rank_one=False).select(np.arange(1))
    dataset = t_data.stratify(np.ones((1, R)), cache_products=False)
    batches = build_batches(dataset, noise, null, extra_entries=R * R)
    log_densities = np.empty(dataset.size)
    for batch, values in zip(batches, parallel_map(integrate_batch, batches), strict=True):
        log_densities[batch.rows] = values
    return log_densities


def _integrate_denominators(
    Q: np.ndarray, observed_mask: np.ndarray, df: np.ndarray, C: np.ndarray
) -> np.ndarray:
    """Return log E[exp(-w'Qw / 2) times the observed entries of w], by Laplace's method: (n,).

    The density of w is a product of chi densities, each to the power 1 / (its row sum of C), times
    a normal density of the differences that gives w the correlation C (R, R). That is exact where
    blocks of columns have a pooled variance each. Q is (R, R, n), and `observed_mask` (R, 1 or n).
    """
    sharing = np.abs(C)
    powers = 1 / sharing.sum(axis=1)
    A = Q + (2 * np.linalg.inv(C) - np.diag(powers))[:, :, None] * df
    exponents = observed_mask + powers[:, None] * (df - 1)
    block_modes = np.sqrt((sharing @ observed_mask + df - 1) / (df + (sharing @ Q.sum(1)).clip(0)))
    # The same integral without Q and the observed entries, whose mode is known.
    log_normalizer = 0.5 * powers.sum() * (df - 1) * (np.log1p(-1 / df) - 1)
    log_normalizer += 0.5 * (np.linalg.slogdet(C)[1] - len(C) * np.log(2 * df))
    return _approximate_log_integral(A, exponents, block_modes) - log_normalizer


def _approximate_log_integral(A: np.ndarray, exponents: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Return Laplace's approximation (n,) for the log integrand exponents'log(w) - w'Aw / 2.

    That is concave, so damped Newton steps from `w` (R, n) reach each row's mode.
    """
    diagonal = np.arange(len(w))
    hessian = A.copy()
    hessian[diagonal, diagonal] += exponents / w**2
    factors, Aw = invert_cholesky_factors(hessian), np.einsum("abn,bn->an", A, w)
    whitened_gradient = np.einsum("abn,bn->an", factors, exponents / w - Aw)
    terms = exponents * np.log(w) - 0.5 * w * Aw + np.log(factors[diagonal, diagonal])
    improvements = 0.5 * np.square(whitened_gradient).sum(axis=0)
    values = terms.sum(axis=0) + improvements

    rows = np.flatnonzero(improvements > _MODE_TOLERANCE)
    if len(rows):
        w, steps = w[:, rows], np.einsum("abn,an->bn", factors, whitened_gradient)[:, rows]
        w += steps / (1 + np.abs(steps / w).max(axis=0))  # which keeps w positive
        values[rows] = _approximate_log_integral(A[:, :, rows], exponents[:, rows], w)
    return values


def compute_joint_z_per_t(
    t_data: StandardizedData, row_df: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return the factor (n,) that turns each row's F statistic into an equally extreme chi-squared.

    Contrasts are so correlated that converting each t alone would make a null row unlikely.
    """
    dimensions = np.maximum((~np.isnan(t_data.likelihood_z)).sum(axis=1), 1)
    df = np.minimum(row_df, _DF_RANGE[1])
    max_distances = dimensions / fdtri(df, dimensions, _MIN_F_P_VALUE)
    distances = compute_distances(t_data, noise).clip(dimensions * _EPSILON, max_distances)
    p_values = fdtrc(dimensions, df, distances / dimensions).clip(max=1 - _EPSILON)
    return np.sqrt(chdtri(dimensions, p_values) / distances)


def compute_distances(data: StandardizedData, noise: np.ndarray) -> np.ndarray:
    """Return each row's squared Mahalanobis distance under its noise: (n,)."""
    dataset = data.stratify(np.ones((1, data.R)), cache_products=False)
    return compute_squared_distances(dataset, noise)

"""The transform from the R original conditions to the C columns of a `Design`."""

from dataclasses import replace

import numpy as np

from ..likelihood.blocks import ContrastNoise
from .arrays import collapse_equal_rows
from .design import ZERO_TOLERANCE, Design
from .preprocessor import Preprocessor
from .standardized import StandardizedData

# A missing effect is imputed with a standard error of this multiple of its row's spread, which
# keeps the information in the other entries to a relative error of about 1e-6.
_IMPUTATION_ERROR_RATIO = 1e4
# Beyond this multiple of the row's smallest standard error, rounding would lose that information.
_MAX_IMPUTATION_ERROR_RATIO = 1e6


def apply_design(
    original: StandardizedData, df: np.ndarray | None, preprocessor: Preprocessor
) -> StandardizedData:
    """Return the z-scores of the contrasts of `preprocessor.design`.

    `original` holds effects over standard errors that are not yet adjusted for `df` (1 or n, R).
    """
    design = preprocessor.design
    assert design is not None
    missing_mask = np.isnan(original.z)
    if df is not None:
        missing_mask |= np.isnan(df)
    # A contrast can be left out of the likelihood exactly if its row is empty, or if it has a
    # missing condition that is in no other contrast.
    is_unshared = np.count_nonzero(design.L, axis=0) == 1
    excluded_mask = (missing_mask & is_unshared) @ (design.L != 0).T
    excluded_mask |= missing_mask.all(axis=1, keepdims=True)
    contrasts = _compute_contrasts(original, missing_mask, excluded_mask, design, preprocessor)
    unadjusted = _reduce(contrasts, excluded_mask, design, np.ones((1, contrasts.R)))
    if df is None:
        return unadjusted

    # SciPy's special functions are slow to import.
    from .pooled_variance import compute_joint_z_per_t
    from .t_statistics import compute_row_df, compute_z_per_t

    # A contrast has at least the smallest degrees of freedom of its conditions.
    contrast_df = np.column_stack(
        [compute_row_df(df[:, coefficients != 0], len(df)) for coefficients in design.L]
    )
    row_df = compute_row_df(contrast_df, len(original.z))
    z_per_t = np.minimum(
        compute_z_per_t(contrasts.likelihood_z, contrast_df),
        compute_joint_z_per_t(unadjusted, row_df, design.noise)[:, None],
    )
    adjusted = _reduce(contrasts, excluded_mask, design, z_per_t)
    return replace(adjusted, z_per_t=z_per_t, row_df=row_df)


def _compute_contrasts(
    original: StandardizedData,
    missing_mask: np.ndarray,
    excluded_mask: np.ndarray,
    design: Design,
    preprocessor: Preprocessor,
) -> StandardizedData:
    """Return the contrasts over their standard errors, with nothing dropped from `reduced_z`."""
    L, medians = design.L, preprocessor.median_standard_errors
    effects, S, imputation_errors = _impute_missing(original, missing_mask)
    effects = effects @ L.T
    imputation_errors *= np.count_nonzero(L, axis=0) != 1
    has_imputed = bool(imputation_errors.any())

    variances = _compute_variances(L, design.V, S)
    standard_errors = np.sqrt(variances)
    # A contrast is reported as missing if its largest coefficient is on a missing value.
    is_largest = np.abs(L) >= np.abs(L).max(axis=1, keepdims=True) - ZERO_TOLERANCE
    unreported_mask = missing_mask @ is_largest.T
    if unreported_mask.any():
        standard_errors = np.where(unreported_mask, medians, standard_errors)

    total_errors, contrast_noise = standard_errors, None
    if has_imputed:
        variances = variances + imputation_errors**2 @ L.T**2
        total_errors = np.where(excluded_mask, medians, np.sqrt(variances))
    relative = original.standard_errors / design.median_standard_errors
    is_proportional = np.allclose(relative, relative[:, :1], rtol=1e-12, atol=0)
    if design.contrasts is not None and (has_imputed or not is_proportional):
        factors = (S, imputation_errors, total_errors)
        by_row = [np.broadcast_to(x, (len(effects), x.shape[1])).T for x in factors]
        contrast_noise = ContrastNoise(L, design.V, *by_row)

    return replace(
        original,
        z=np.where(unreported_mask, np.nan, effects / standard_errors),
        standard_errors=standard_errors,
        preprocessor=preprocessor,
        reduced_z=effects / total_errors,
        reduced_standard_errors=total_errors,
        contrast_noise=contrast_noise,
    )


def _impute_missing(
    data: StandardizedData, missing_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Replace each missing effect by its row's mean, with a large independent error.

    Return the effects (n, R), their standard errors with 0 where missing, and the imputation
    errors with 0 where observed.
    """
    effects, S = data.z * data.standard_errors, data.standard_errors
    if not missing_mask.any():
        return effects, S, np.zeros((1, data.R))
    effects[missing_mask] = 0
    observed_counts = np.maximum((~missing_mask).sum(axis=1, keepdims=True), 1)
    row_means = effects.sum(axis=1, keepdims=True) / observed_counts
    effects = np.where(missing_mask, row_means, effects)
    spreads = (np.abs(effects - row_means) + S).max(axis=1, keepdims=True)
    max_errors = _MAX_IMPUTATION_ERROR_RATIO * S.min(axis=1, keepdims=True)
    imputation_errors = np.minimum(_IMPUTATION_ERROR_RATIO * spreads, max_errors)
    return effects, np.where(missing_mask, 0, S), missing_mask * imputation_errors


def _compute_variances(L: np.ndarray, V: np.ndarray, S: np.ndarray) -> np.ndarray:
    """Return the diagonal of each row's L S V S L': (1 or n, C)."""
    variances = []
    for coefficients in L:
        support = np.flatnonzero(coefficients)
        scaled = S[:, support] * coefficients[support]
        variances.append(np.einsum("na,na->n", scaled @ V[np.ix_(support, support)], scaled))
    return np.column_stack(variances)


def _reduce(
    contrasts: StandardizedData, excluded_mask: np.ndarray, design: Design, z_per_t: np.ndarray
) -> StandardizedData:
    """Apply `z_per_t` (1 or n, C), and drop the excluded and the redundant `reduced_z`."""
    assert contrasts.reduced_standard_errors is not None
    # Drop missing entries first, and then those that the conversion from t changes most.
    dropped_mask = excluded_mask | design.find_redundant_entries(
        priority=1.0 * np.isnan(contrasts.z) + excluded_mask + (1 - z_per_t)
    )
    standard_errors = collapse_equal_rows(contrasts.standard_errors / z_per_t)
    scaling_errors = _compute_scaled_medians(contrasts) if design.is_singular else standard_errors
    return replace(
        contrasts,
        z=contrasts.z * z_per_t,
        standard_errors=standard_errors,
        reduced_z=np.where(dropped_mask, np.nan, contrasts.likelihood_z * z_per_t),
        reduced_standard_errors=collapse_equal_rows(contrasts.reduced_standard_errors / z_per_t),
        scaling_errors=scaling_errors,
    )


def _compute_scaled_medians(data: StandardizedData) -> np.ndarray:
    """Return the medians times each row's geometric mean of standard errors over medians.

    One factor for all entries of a row keeps the linear relations the same in every row.
    """
    medians, observed_mask = data.preprocessor.median_standard_errors, ~np.isnan(data.z)
    log_ratios = np.log(data.standard_errors / medians) * observed_mask
    log_factors = log_ratios.sum(axis=1) / np.maximum(observed_mask.sum(axis=1), 1)
    return collapse_equal_rows(medians * np.exp(log_factors)[:, None])

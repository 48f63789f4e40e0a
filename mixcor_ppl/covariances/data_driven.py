"""Data-driven patterns for a custom `Ulist`: `cov_pca`, `cov_ed` and `cov_learned`."""

from typing import Any

import numpy as np

from ..data.dataset import standardize_inputs
from ..data.labels import check_not_transposed, resolve_row_indices
from ..data.matrices import Covariances, compute_max_variances, stack_covariances
from ..data.robust_covariance import compute_kernel_terms, estimate_pairwise_covariance
from ..data.standardized import StandardizedData, check_columns_observed
from ..data.validation import check_boolean, check_integer, check_nonnegative
from ..likelihood.linalg import floor_eigenvalues
from ..results.fit import get_fixed_noise, standardize_for_noise
from ..results.unit_noise import floor_noise_at_unit
from ..runtime.parallel import limit_blas_threads
from ..runtime.progress import show_progress
from .canonical import cov_canonical
from .deconvolution import deconvolve
from .defaults import build_default_patterns
from .design import project_onto_design
from .learning import learn_patterns, name_learned_patterns
from .learning_sample import LearningSample
from .patterns import (
    Patterns,
    build_rank_one,
    normalize_patterns,
    resolve_name_collisions,
    restrict_to_support,
)
from .support import find_support

_DEFAULT_NPC = 5  # as in mashr's examples
# An initial matrix is rescaled if its variance is this factor below the noise's, where EM stalls,
# or this factor above the data's, where rounding loses the noise.
_MAX_INITIAL_VARIANCE_RATIO = 1e3
_MIN_NOISE_EIGENVALUE = 0.1  # an estimate of V from strong rows is imprecise


def cov_pca(
    Z: Any,
    npc: int = _DEFAULT_NPC,
    *,
    subset: Any = None,
    Shat: Any = None,
    df: Any = None,
    alpha: float | None = None,
) -> Covariances:
    """Return patterns from the principal components of the effects.

    Parameters
    ----------
    Z, Shat, df, alpha
        As for `map_fit`. A missing value counts as no effect.
    npc : int
        The number of principal components; at most the number of conditions are returned.
    subset : indices, mask or Index of labels, optional
        The rows to use, as from `strong_rows` or `Effects.significant`.

    Returns
    -------
    Covariances
        ``PCA_1`` and so on, of rank one, and ``tPCA``, the covariance that they explain together.
    """
    data = _select_rows(standardize_inputs(Z, Shat, df, alpha), subset)
    return _compute_pca_patterns(data, check_integer(npc, "npc"), trace=1.0).to_frames()


@show_progress("Deconvolving")
@limit_blas_threads()
def cov_ed(
    Z: Any,
    Ulist_init: Any = None,
    *,
    subset: Any = None,
    V: Any = None,
    Shat: Any = None,
    df: Any = None,
    alpha: float | None = None,
    refine: bool = True,
    tol: float = 1e-6,
    max_iter: int = 5000,
) -> Covariances:
    """Refine patterns by extreme deconvolution (Bovy et al., 2011).

    Parameters
    ----------
    Z, Shat, df, alpha
        As for `map_fit`. Missing values are marginalized out.
    Ulist_init : dict, list or array of matrices, optional
        The initial matrices; `cov_pca` by default. Each keeps its rank. One whose scale is far
        from that of the effects is rescaled first.
    subset : indices, mask or Index of labels, optional
        As for `cov_pca`.
    V : correlation matrix or Fit, optional
        The noise correlation; the identity by default. A fit also gives its noise scales above 1.
    refine : bool
        Set the loadings that are not significant to exactly zero, and add the patterns that
        `map_fit` would learn beyond these. False gives mashr's result, in which conditions without
        an effect are called along with those that have one.
    tol, max_iter
        Stop when the log-likelihood increases by less than `tol` per row, or after `max_iter`
        iterations.

    Returns
    -------
    Covariances
        Named ``ED_`` and the initial name. As in mashr, each has 1 / sqrt(rows) added to its
        diagonal, here in units of the squared median standard error. Added patterns have names
        such as ``ED_learned_1``.
    """
    data = _select_rows(standardize_for_noise(V, Z, Shat, df, alpha), subset)
    refine = check_boolean(refine, "refine")
    tol = check_nonnegative(tol, "tol")
    max_iter = check_integer(max_iter, "max_iter")
    preprocessor = data.preprocessor
    sampling_variances = preprocessor.z_per_effect**-2
    if Ulist_init is None:
        Ulist_init = _compute_pca_patterns(data, _DEFAULT_NPC, trace=sampling_variances.mean())
    names, U, conditions = stack_covariances(
        Ulist_init, data.R, preprocessor.conditions, "Ulist_init"
    )
    fixed_noise = get_fixed_noise(data, V)
    noise = np.eye(data.R) if fixed_noise is None else floor_noise_at_unit(fixed_noise)

    U = _rescale_extreme_matrices(project_onto_design(U, preprocessor), data)
    U, row_counts = deconvolve(data.weighted_dataset, noise, U, tol, max_iter)
    ridge = np.diag(sampling_variances) / np.sqrt(len(data.z))
    patterns = Covariances((), conditions)
    for name, covariance, row_count in zip(names, U, row_counts, strict=True):
        support = find_support(covariance, row_count, noise.diagonal() * sampling_variances)
        pattern = covariance + ridge
        if refine and support.any():
            pattern = restrict_to_support(pattern, support)
        patterns[f"ED_{name}"] = pattern
    if refine:
        patterns |= _learn_additional_patterns(_build_sample(data, fixed_noise), patterns)
    return patterns.to_frames()


@show_progress("Learning patterns")
@limit_blas_threads()
def cov_learned(
    Z: Any,
    *,
    subset: Any = None,
    V: Any = None,
    Shat: Any = None,
    df: Any = None,
    alpha: float | None = None,
) -> Covariances:
    """Return the patterns that `map_fit` would learn from these rows, to add to the canonical ones.

    Strong rows are clustered by direction, and each cluster is deconvolved and reduced to its
    significant rank and support. Only patterns that improve the AIC are returned, so there may be
    none. This replaces `cov_pca` with `cov_ed`, and flashier.

    Parameters
    ----------
    Z, Shat, df, alpha, subset
        As for `cov_pca`: a strong set, or any rows.
    V : correlation matrix or Fit, optional
        The noise, preferably as the fit of a random set. By default it is estimated from `Z`.

    Returns
    -------
    Covariances
        ``learned_1`` and so on, and the default patterns that `cov_canonical` lacks, such as shared
        effects of mixed signs. Each has 1 as its largest variance.
    """
    data = _select_rows(standardize_for_noise(V, Z, Shat, df, alpha), subset)
    patterns = build_default_patterns(_build_sample(data, get_fixed_noise(data, V)))
    to_z_units = build_rank_one(data.preprocessor.z_per_effect)
    canonical = cov_canonical(data.R)
    canonical_P = normalize_patterns(project_onto_design(np.asarray(canonical), data.preprocessor))
    additional = Covariances((), data.preprocessor.conditions)
    for name, pattern_in_z_units in patterns.items():
        pattern = normalize_patterns(pattern_in_z_units / to_z_units)
        if not np.isclose(canonical_P, pattern).all(axis=(1, 2)).any():
            additional[f"{name}_turned" if name in canonical else name] = pattern
    return additional.to_frames()


def _select_rows(data: StandardizedData, subset: Any) -> StandardizedData:
    """Validate the table, and return the usable rows of `subset`."""
    if len(data.z) > 1:
        check_not_transposed(data.z.shape, "Z")
    if subset is not None:
        data = data.take(resolve_row_indices(subset, data.table, "subset"))
    check_columns_observed(data)
    return data.drop_unusable_rows()


def _compute_pca_patterns(data: StandardizedData, npc: int, trace: float) -> Covariances:
    """Return the patterns of `cov_pca`, with those of rank one scaled to `trace`."""
    effects = np.nan_to_num(data.z / data.z_per_effect)
    eigenvalues, eigenvectors = np.linalg.eigh(effects.T @ effects / len(effects))
    variances, axes = np.maximum(eigenvalues[::-1][:npc], 0), eigenvectors[:, ::-1][:, :npc]
    patterns = {f"PCA_{k + 1}": trace * build_rank_one(axis) for k, axis in enumerate(axes.T)}
    patterns["tPCA"] = (axes * variances) @ axes.T
    return Covariances(patterns, data.preprocessor.conditions)


def _rescale_extreme_matrices(U: np.ndarray, data: StandardizedData) -> np.ndarray:
    """Scale the matrices of U (K, R, R) that EM cannot start from to the variance of the data."""
    variances = compute_max_variances(U, data.preprocessor.z_per_effect)
    data_variance = max(float(np.nanmean(data.z**2)), 1.0)
    is_too_small = (variances > 0) & (variances < 1 / _MAX_INITIAL_VARIANCE_RATIO)
    is_too_large = variances > _MAX_INITIAL_VARIANCE_RATIO * data_variance
    factors = data_variance / np.where(is_too_small | is_too_large, variances, data_variance)
    return U * factors[:, None, None]


def _build_sample(data: StandardizedData, fixed_noise: np.ndarray | None) -> LearningSample:
    """Return all rows as a `LearningSample`, with an estimate of the noise if none is fixed."""
    if fixed_noise is None:  # with the identity, correlated noise would be learned as a pattern
        correlation = estimate_pairwise_covariance(compute_kernel_terms(data.z)).correlation
        noise = floor_eigenvalues(correlation, _MIN_NOISE_EIGENVALUE)
    else:
        noise = floor_noise_at_unit(fixed_noise)
    return LearningSample(data.subsample(len(data.z)), noise)


def _learn_additional_patterns(sample: LearningSample, deconvolved: Covariances) -> Patterns:
    """Return the patterns, in effect units, that improve on the deconvolved and canonical ones.

    EM cannot rotate a pattern of low rank, so a principal component that mixes blocks stays mixed.
    """
    z_per_effect = sample.data.preprocessor.z_per_effect
    to_z_units = build_rank_one(z_per_effect)
    baseline = cov_canonical(sample.data.R) | deconvolved
    baseline_in_z_units = {name: P * to_z_units for name, P in baseline.items()}
    learned = name_learned_patterns(learn_patterns(sample, baseline_in_z_units))
    patterns = {f"ED_{name}": P / to_z_units for name, P in learned.items()}
    return resolve_name_collisions(patterns, deconvolved)

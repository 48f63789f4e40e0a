"""Pattern learning from strong rows: cluster, select and refit."""

import numpy as np

from ..data.standardized import StandardizedData
from .clusters import MIN_CLUSTER_ROWS, cluster_by_direction, estimate_cluster_patterns
from .learning_sample import LearningSample, StrongRows
from .patterns import Patterns, build_rank_one, find_distinct
from .pooled import estimate_pooled_pattern
from .selection import Selection, select_candidates

# To learn or refit patterns. A cluster loses some of its rows to other components in the EM.
_MIN_ROWS = 2 * MIN_CLUSTER_ROWS
# A pattern is diffuse if it has less than this fraction of its whitened variance in one direction.
_MIN_LEADING_FRACTION = 0.9


def learn_patterns(sample: LearningSample, baseline: Patterns) -> list[np.ndarray]:
    """Return the patterns that improve on `baseline`, all in the z units of a median row."""
    strong_rows = sample.select_strong_rows(_MIN_ROWS)
    if strong_rows is None:
        return []
    patterns = list(baseline.values())
    clusters = estimate_cluster_patterns(strong_rows, cluster_by_direction(strong_rows))
    selection = select_candidates(strong_rows, patterns, clusters)
    clusters = _refit_clusters(strong_rows, clusters, selection)

    # A diffuse cluster without a zero merges rows whose zeros are in different conditions, and
    # would call them all. One pooled pattern takes the place of all such clusters.
    candidates = [P for P in clusters if not (P.diagonal().all() and _is_diffuse(P, sample.noise))]
    pooled = []
    if len(candidates) < len(clusters):
        pooled = [estimate_pooled_pattern(sample.select_significant_effects(), sample.noise)]
    selection = select_candidates(strong_rows, patterns + pooled, candidates)
    selected = [candidates[k] for k in selection.indices]

    # Many rows of any other diffuse cluster lie along its leading direction. Without that pattern,
    # their excess covariance would bias V.
    leading = [_reduce_to_rank_one(P) for P in selected if _is_diffuse(P, sample.noise)]
    return selected + leading + pooled


def compute_misfit(data: StandardizedData, noise: np.ndarray, U: np.ndarray) -> float:
    """Return the log-likelihood per strong row that learned patterns add to components U (K, R, R).

    It is 0 if the subsample `data` has too few strong rows to learn from.
    """
    strong_rows = LearningSample(data, noise).select_strong_rows(_MIN_ROWS)
    if strong_rows is None:
        return 0.0
    P = U * build_rank_one(data.preprocessor.z_per_effect)
    baseline = list(P[find_distinct(P)]) or [np.eye(data.R)]
    clusters = estimate_cluster_patterns(strong_rows, cluster_by_direction(strong_rows))
    selection = select_candidates(strong_rows, baseline, clusters)
    return selection.improvement / len(strong_rows.z)


def name_learned_patterns(patterns: list[np.ndarray]) -> Patterns:
    return {f"learned_{number}": pattern for number, pattern in enumerate(patterns, start=1)}


def _is_diffuse(pattern: np.ndarray, noise: np.ndarray) -> bool:
    """Return whether the pattern lacks one dominant direction."""
    whitening = np.linalg.inv(np.linalg.cholesky(noise))
    variances = np.linalg.eigvalsh(whitening @ pattern @ whitening.T)
    return bool(variances[-1] < _MIN_LEADING_FRACTION * variances.sum())


def _reduce_to_rank_one(pattern: np.ndarray) -> np.ndarray:
    """Return the pattern of the leading eigenvector, with the same exact zeros."""
    loadings = np.linalg.eigh(pattern)[1][:, -1]
    return build_rank_one(loadings * (pattern.diagonal() > 0))


def _refit_clusters(
    strong_rows: StrongRows, clusters: list[np.ndarray], selection: Selection
) -> list[np.ndarray]:
    """Return the selected clusters, refitted to all the rows they explain, unless those are few.

    K-means can give a cluster only the rows whose noise points one way, and so spurious loadings.
    """
    large = [k for k in selection.indices if np.sum(selection.assignments == k) >= _MIN_ROWS]
    if not large:
        return [clusters[k] for k in selection.indices]
    mask = np.isin(selection.assignments, large)
    refitted = estimate_cluster_patterns(strong_rows.take(mask), selection.assignments[mask])
    return refitted + [clusters[k] for k in selection.indices if k not in large]

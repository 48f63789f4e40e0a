"""Candidate patterns from strong rows: cluster the rows by direction, then deconvolve."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from .deconvolution import deconvolve
from .learning_sample import StrongRows
from .patterns import restrict_to_support
from .support import find_support, project_onto_support

MIN_CLUSTER_ROWS = 15  # fewer rows do not determine a pattern
_MAX_CLUSTERS = 32  # bounds the cost in many conditions
_MAX_SEED_ROWS = 150  # the rows that are tried as initial centroids
_LLOYD_ITERATIONS = 4
# Centroids that are closer at the median row length, in noise SDs, are merged. Noise alone
# separates the two halves of one cluster by 1.6, and gives them spurious loadings.
_MIN_CENTROID_DISTANCE = 2.5
_MIN_CORRELATION_Z = 3.0  # two conditions whose correlation has a larger z-score are in one block
_MIN_INITIAL_EIGENVALUE = 0.05  # relative to the noise; EM cannot increase an eigenvalue of 0
_EM_TOLERANCE = 0.03  # log-likelihood per fitted parameter; further iterations fit the noise
_MAX_EM_ITERATIONS = 40  # large effects with missing values converge slowly


def cluster_by_direction(strong_rows: StrongRows) -> np.ndarray:
    """Return cluster labels (n,) by spherical k-means on the whitened rows, ignoring signs."""
    whitened = strong_rows.effects @ np.linalg.inv(np.linalg.cholesky(strong_rows.noise)).T
    directions = normalize_rows(whitened)
    median_length = np.median(np.linalg.norm(whitened, axis=1))
    centroids = _initialize_centroids(directions)
    while True:
        for _ in range(_LLOYD_ITERATIONS):
            cosines = centroids @ directions.T
            labels = np.abs(cosines).argmax(axis=0)
            is_member = labels == np.arange(len(centroids))[:, None]
            centroids = normalize_rows((cosines * is_member) @ directions)
        squared_distances = median_length**2 * (1 - (centroids @ centroids.T) ** 2)
        is_duplicate = np.tril(squared_distances < _MIN_CENTROID_DISTANCE**2, -1).any(axis=1)
        if not is_duplicate.any():
            return labels
        centroids = centroids[~is_duplicate]


def normalize_rows(rows: np.ndarray) -> np.ndarray:
    """Return the rows (n, R) scaled to unit length; a row of zeros is unchanged."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)


def _initialize_centroids(directions: np.ndarray) -> np.ndarray:
    """Select rows of `directions` (n, R) greedily, to maximize each row's best cosine^4."""
    n, R = directions.shape
    seeds = directions[:: 1 + n // _MAX_SEED_ROWS]
    similarities = np.square(np.square(seeds @ directions.T))
    best_similarities = np.zeros(n)
    indices: list[int] = []
    for _ in range(min(_MAX_CLUSTERS, R + 1)):
        improvements = np.maximum(similarities - best_similarities, 0).sum(axis=1)
        # A noisy row has a similarity well below 1 with its centroid, hence the factor 1/3.
        if indices and improvements.max() < MIN_CLUSTER_ROWS / 3:
            break
        indices.append(int(improvements.argmax()))
        best_similarities = np.maximum(best_similarities, similarities[indices[-1]])
    return seeds[indices]


def estimate_cluster_patterns(strong_rows: StrongRows, labels: np.ndarray) -> list[np.ndarray]:
    """Return the clusters' covariances of effects, reduced to the significant rank and support."""
    effects, noise = strong_rows.effects, strong_rows.noise
    initial_U = []
    for label in np.flatnonzero(np.bincount(labels) >= MIN_CLUSTER_ROWS):
        rows = effects[labels == label]
        excess = rows.T @ rows / len(rows) - noise
        initial_U.append(_truncate_rank(excess, noise, len(rows), _MIN_INITIAL_EIGENVALUE))
    if not initial_U:
        return []

    # A fixed component absorbs independent effects. A squared normal's mean is about twice its
    # median.
    independent = 2 * np.median(effects**2) * np.eye(len(noise))
    tol = _EM_TOLERANCE * len(initial_U) * noise.size / (2 * len(effects))
    U = np.array([independent, *initial_U])
    U, row_counts = deconvolve(
        strong_rows.dataset, noise, U, tol, _MAX_EM_ITERATIONS, fixed_count=1, is_exact=False
    )

    patterns = []
    for covariance, row_count in zip(U[1:], row_counts[1:], strict=True):
        if row_count < MIN_CLUSTER_ROWS:
            continue
        pattern = _truncate_rank(covariance, noise, row_count, floor=0)
        support = find_support(pattern, row_count, noise.diagonal())
        if support.sum() > 1:
            patterns += _split_into_blocks(project_onto_support(pattern, support, noise), row_count)
    return patterns


def _truncate_rank(U: np.ndarray, noise: np.ndarray, row_count: float, floor: float) -> np.ndarray:
    """Set the whitened eigenvalues of U that are below the Marchenko-Pastur edge to `floor`."""
    cholesky = np.linalg.cholesky(noise)
    whitening = np.linalg.inv(cholesky)
    eigenvalues, eigenvectors = np.linalg.eigh(whitening @ U @ whitening.T)
    edge = (1 + np.sqrt(len(U) / row_count)) ** 2 - 1
    loadings = cholesky @ eigenvectors
    return (loadings * np.where(eigenvalues > edge, eigenvalues, floor)) @ loadings.T


def _split_into_blocks(pattern: np.ndarray, row_count: float) -> list[np.ndarray]:
    """Return the uncorrelated blocks of several conditions, or the pattern if it has none.

    A small cluster can hold the rows of two blocks, and would call both blocks in each row.
    """
    variances = pattern.diagonal()
    is_correlated = row_count * pattern**2 > _MIN_CORRELATION_Z**2 * np.outer(variances, variances)
    _, block_labels = connected_components(is_correlated, directed=False)
    blocks = np.flatnonzero(np.bincount(block_labels) > 1)
    return [restrict_to_support(pattern, block_labels == block) for block in blocks] or [pattern]

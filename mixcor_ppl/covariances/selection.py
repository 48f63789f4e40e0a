"""Forward selection of patterns by AIC on the strong rows.

A redundant pattern is harmful: it was fitted to the same rows, and treats their noise as effects.
"""

from typing import NamedTuple

import numpy as np

from ..likelihood.components import ComponentSet
from ..likelihood.responsibilities import map_responsibilities
from .learning_sample import StrongRows
from .patterns import compute_rank, normalize_patterns

# Each pattern is tried at these variances, relative to the median of the rows' largest effect^2.
_RELATIVE_VARIANCES = np.array([0.15, 0.4, 1.0])
_ENTRY_WEIGHTS = np.array([0.01, 0.03, 0.1, 0.25, 0.6])  # the line search for a candidate's weight
_EM_ITERATIONS = 20  # on the weights, after each addition
_MIN_RELATIVE_LIKELIHOOD = 1e-100  # Rounding only. Keeps likelihood ratios finite.


class Selection(NamedTuple):
    indices: list[int]  # of the selected candidates, in increasing order
    improvement: float  # in log-likelihood, minus their parameter counts
    assignments: np.ndarray  # (n,): each row's most probable candidate; negative for the baseline


def _count_parameters(pattern: np.ndarray) -> int:
    """Return the number of loadings, or of distinct entries if that is smaller."""
    R = len(pattern)
    return min(R * compute_rank(pattern), R * (R + 1) // 2)


def select_candidates(
    strong_rows: StrongRows, baseline: list[np.ndarray], candidates: list[np.ndarray]
) -> Selection:
    """Add the best candidate to a mixture of the `baseline` patterns while one improves the AIC."""
    likelihoods = _compute_likelihoods(strong_rows, np.array(baseline + candidates))
    penalties = np.array([_count_parameters(P) for P in candidates], float)
    pi = np.zeros(likelihoods.shape[:2])  # by pattern and variance
    pi[: len(baseline)] = 1 / pi[: len(baseline)].size
    indices, total_improvement = [], 0.0
    while True:
        is_active = pi > 0
        pi[is_active], mixture = _fit_weights(likelihoods[is_active], pi[is_active])
        # A candidate enters with the distribution over the variances that the mixture has so far.
        variance_weights = pi.sum(axis=0)
        ratios = variance_weights @ likelihoods[len(baseline) :] / mixture
        improvements = np.log1p(_ENTRY_WEIGHTS[:, None, None] * (ratios - 1)).sum(axis=2)
        improvements -= penalties
        if improvements.max(initial=0) <= 0:
            break
        weight_index, best = np.unravel_index(improvements.argmax(), improvements.shape)
        pi *= 1 - _ENTRY_WEIGHTS[weight_index]
        pi[len(baseline) + best] = _ENTRY_WEIGHTS[weight_index] * variance_weights
        penalties[best] = np.inf
        indices.append(int(best))
        total_improvement += improvements.max()
    assignments = np.einsum("gv,gvn->gn", pi, likelihoods).argmax(axis=0) - len(baseline)
    return Selection(sorted(indices), total_improvement, assignments)


def _fit_weights(likelihoods: np.ndarray, pi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights (K,) after EM on `likelihoods` (K, n), and the mixture's likelihoods."""
    for _ in range(_EM_ITERATIONS):
        pi = pi * (likelihoods @ (1 / (pi @ likelihoods))) / likelihoods.shape[1]
    return pi, pi @ likelihoods


def _compute_likelihoods(strong_rows: StrongRows, patterns: np.ndarray) -> np.ndarray:
    """Return the likelihoods (J, variances, n) of `patterns` (J, R, R), up to each row's scale."""
    variances = _RELATIVE_VARIANCES * np.median((strong_rows.effects**2).max(axis=1))
    P = normalize_patterns(patterns)
    components = ComponentSet((P[:, None] * variances[:, None, None]).reshape(-1, *P.shape[1:]))
    K, n = len(components), len(strong_rows.z)
    _, kernel_order = components.select(np.arange(K))

    # Under equal weights, a row's responsibilities are proportional to its likelihoods.
    likelihoods = np.empty((K, n))
    batches = map_responsibilities(
        strong_rows.dataset,
        components,
        strong_rows.noise,
        np.full(K, 1 / K),
        lambda kernel, block, responsibilities, log_densities: responsibilities,
    )
    for rows, responsibilities in batches:
        likelihoods[np.ix_(kernel_order, np.arange(n)[rows])] = responsibilities
    return likelihoods.reshape(len(P), -1, n) + _MIN_RELATIVE_LIKELIHOOD

"""The sums of the outer products of the rows' scores, over rows and over groups of rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..data.dependence import Dependence
from ..data.standardized import StandardizedData
from ..likelihood.blocks import Block
from ..likelihood.components import ComponentSet
from ..likelihood.linalg import MAX_BATCH_ENTRIES, get_triangle_indices
from ..likelihood.responsibilities import map_responsibilities

# A row has about as many copies in LD as its score, so a long table is thinned to this many. That
# changes a standard error by about as much as its own estimation error: a few percent.
RETAINED_COPIES = 3.0
MIN_ROWS_FOR_THINNING = 300_000
_MIN_CHUNK_ROWS = 2000  # Performance only.


class ScoreModel(NamedTuple):
    """The parameters at which the scores are evaluated."""

    noise: np.ndarray  # (R, R)
    component_set: ComponentSet
    pi: np.ndarray  # (K,)


class ScoreProducts(NamedTuple):
    """Square matrices in the noise's entries, the free weights and any LD slopes."""

    information: np.ndarray  # the sum of weight times score times score over the rows
    group_products: np.ndarray | None  # the sum of the squares of the groups' weighted scores
    thinning_variance: np.ndarray | None  # what thinning added to those, and was subtracted
    row_count: int  # of the rows that were evaluated


def get_inclusion_probabilities(data: StandardizedData) -> np.ndarray | None:
    """Return the probabilities (n,) with which to retain rows in LD, or None to retain all."""
    if data.ld_scores is None or len(data.z) < MIN_ROWS_FOR_THINNING:
        return None
    return np.minimum(RETAINED_COPIES / data.ld_scores, 1)


def sum_score_products(
    data: StandardizedData,
    model: ScoreModel,
    dependence: Dependence | None,
    probabilities: np.ndarray | None = None,
) -> ScoreProducts:
    """Return the sums over all rows, or unbiased estimates from rows with these `probabilities`."""
    entry_count = data.R * (data.R + 1) // 2
    slope_count = 0 if data.preprocessor.ld_bins is None else entry_count
    size = entry_count + int(np.count_nonzero(model.pi)) - 1 + slope_count
    retained, weights = np.arange(len(data.z)), data.weights
    information = np.zeros((size, size))
    groups = None if dependence is None else np.zeros((size, size))
    thinning = None if probabilities is None else np.zeros((size, size))
    if probabilities is not None:
        retained = np.flatnonzero(np.random.default_rng(0).random(len(data.z)) < probabilities)
        weights = (1 if weights is None else weights) / probabilities

    last_group_score = np.empty((0, size))
    chunk_size = max(_MIN_CHUNK_ROWS, MAX_BATCH_ENTRIES // size)
    for rows in _iterate_chunks(retained, dependence, chunk_size):
        scores = _compute_scores(data.take(rows), model, size)
        root_weights = 1 if weights is None else np.sqrt(weights[rows, None])
        scores *= root_weights
        information += scores.T @ scores
        if dependence is None:
            continue
        scores *= root_weights
        group_starts = np.flatnonzero(np.diff(dependence.group_indices[rows], prepend=-1))
        group_scores = np.add.reduceat(scores, group_starts)
        if dependence.is_sequential:  # successive differences cancel a trend along the table
            differences = np.diff(group_scores, axis=0, prepend=last_group_score) / np.sqrt(2)
            group_scores, last_group_score = differences, group_scores[-1:]
        groups += group_scores.T @ group_scores
        if probabilities is not None:
            scores *= np.sqrt(1 - probabilities[rows, None])
            thinning += scores.T @ scores
    if dependence is not None and groups is not None:
        groups /= 1 - 1 / dependence.effective_group_count
        groups -= 0 if thinning is None else thinning
    return ScoreProducts(information, groups, thinning, len(retained))


def _compute_scores(data: StandardizedData, model: ScoreModel, size: int) -> np.ndarray:
    """Return each row's scores (n, size) in the noise's entries, the weights and any LD slopes."""
    noise, component_set, pi = model
    first, second, _ = get_triangle_indices(data.R)
    multiplicity = np.where(first == second, 1.0, 2.0)
    positive_pi = pi[component_set.select(np.flatnonzero(pi))[1]]
    free = np.delete(np.arange(len(positive_pi)), positive_pi.argmax())  # the weights sum to 1

    def score_batch(kernel: Any, block: Block, responsibilities: np.ndarray, _: Any) -> np.ndarray:
        noise_scores = kernel.compute_row_scores(block, responsibilities)[:, first, second]
        weight_scores = (responsibilities[free] - positive_pi[free, None]).T
        return np.concatenate([noise_scores * multiplicity, weight_scores], axis=1)

    scores = np.empty((len(data.z), size))
    dataset = data.stratify(data.z_per_effect, cache_products=False)
    extra_entries = data.R * len(positive_pi)
    for rows, values in map_responsibilities(
        dataset, component_set, noise, pi, score_batch, extra_entries
    ):
        scores[rows, : values.shape[1]] = values
    if data.preprocessor.ld_bins is not None:
        # The pattern `polygenic` is the slope of each entry of z z' on the LD score, in these same
        # rows. Those slopes are therefore nuisance parameters too.
        scores[:, -len(first) :] = scores[:, : len(first)] * data.relative_ld[:, None]
    return scores


def _iterate_chunks(
    rows: np.ndarray, dependence: Dependence | None, size: int
) -> Iterator[np.ndarray]:
    """Yield about `size` of the `rows` at a time, sorted by group, without splitting a group."""
    labels = rows if dependence is None else dependence.group_indices[rows]
    order = np.argsort(labels, kind="stable")
    rows, labels = rows[order], labels[order]
    boundaries = np.unique([*np.searchsorted(labels, labels[::size]), len(rows)])
    yield from (rows[start:stop] for start, stop in pairwise(boundaries))

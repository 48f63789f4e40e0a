"""LD scores: their alignment with the rows, their bins, and the rows' weights."""

import os
from typing import Any, NamedTuple

import numpy as np

from ..exceptions import InputError
from .arrays import materialize
from .labels import LabelledArray, format_labels, to_float_array

# Rows take the mean score of their bin, so that they share a covariance. The bins have equal
# widths on the log scale, between the tail quantile and its complement.
_BIN_COUNT = 12
_TAIL_QUANTILE = 0.005
# The rows' weights sum to the number of independent tests: about one in this many GWAS variants.
ROWS_PER_INDEPENDENT_TEST = 20.0
_MIN_TOTAL_WEIGHT = 15_000  # with less, the penalty would bias V towards the effects' correlation
# The ids of rows and scores must match in this fraction of the shorter list. A regional GWAS
# may have scores for only a few percent of its variants.
_MIN_OVERLAP_FRACTION = 0.01
_MIN_LOG_SCORE_SD = 0.1  # scores separate noise from effects only if they vary


class LDBins(NamedTuple):
    """B bins of LD scores."""

    edges: np.ndarray  # (B - 1,): the smallest score of each bin after the first
    relative: np.ndarray  # (B,): each bin's mean score over `mean`
    mean: float  # of the rows that were fitted

    @classmethod
    def from_scores(cls, scores: np.ndarray) -> LDBins:
        """Build the non-empty bins of the scores (n,) of the rows to fit."""
        if len(scores) < 2 or np.log(scores).std() < _MIN_LOG_SCORE_SD:
            raise InputError(
                f"`ld_scores` hardly vary among the {len(scores):,} rows that have one and are "
                "observed, so they cannot separate noise from effects. Check that they are the L2 "
                "column, or omit them."
            )
        scores = np.sort(scores)
        lower, upper = np.quantile(scores, [_TAIL_QUANTILE, 1 - _TAIL_QUANTILE])
        edges = np.geomspace(lower, upper, _BIN_COUNT + 1)[1:-1]
        starts = np.unique(np.searchsorted(scores, [0, *edges]))
        starts = starts[starts < len(scores)]
        bin_means = np.add.reduceat(scores, starts) / np.diff(starts, append=len(scores))
        return cls(scores[starts[1:]], bin_means / scores.mean(), float(scores.mean()))

    def is_valid(self) -> bool:
        """Return whether the edges increase and all values are positive; a file's may not be."""
        values = np.concatenate([self.edges, self.relative, [self.mean]])
        has_valid_edges = len(self.edges) == len(self.relative) - 1 and all(np.diff(self.edges) > 0)
        return has_valid_edges and all(np.isfinite(values) & (values > 0))

    def find_bins(self, scores: np.ndarray) -> np.ndarray:
        """Return each score's bin index. NaN gets the extra bin B."""
        indices = np.searchsorted(self.edges, scores, "right")
        return np.where(np.isnan(scores), len(self.relative), indices)

    @property
    def multipliers(self) -> np.ndarray:
        """The factor on the components in each bin, (B + 1,). The extra bin has the mean score."""
        return np.append(self.relative, 1.0)


def compute_row_weights(relative_ld: np.ndarray) -> np.ndarray:
    """Return weights (n,) in proportion to 1 / score, since rows in strong LD are redundant."""
    n = len(relative_ld)
    total_weight = max(n / ROWS_PER_INDEPENDENT_TEST, min(n, _MIN_TOTAL_WEIGHT))
    return total_weight / (relative_ld * np.sum(1 / relative_ld))


def align_ld_scores(ld_scores: Any, like: LabelledArray) -> np.ndarray:
    """Return a score for each row of `like`, or NaN: (n,).

    A variant is in LD with itself, so a score below 1 is estimation error, and is raised to 1.
    """
    import pandas as pd

    if isinstance(ld_scores, str | os.PathLike):
        raise InputError(f"`ld_scores` is the path {ld_scores!r}. Read it with read_ld_scores.")
    ld_scores = materialize(ld_scores)
    if isinstance(ld_scores, pd.DataFrame) and ld_scores.shape[1] == 1:
        ld_scores = ld_scores.iloc[:, 0]
    elif isinstance(ld_scores, dict):
        ld_scores = pd.Series(ld_scores)
    has_ids = isinstance(ld_scores, pd.Series) and like.index is not None
    if has_ids and not ld_scores.index.equals(like.index):
        scores_by_id = index_by_id(ld_scores)
        ld_scores = scores_by_id.reindex(like.index.astype(str))
        check_id_overlap(int(ld_scores.count()), len(like.index), like.index, scores_by_id)

    scores = to_float_array(ld_scores, "ld_scores").values
    if scores.shape != like.values.shape[:1]:
        raise InputError(
            f"`ld_scores` must have one score for each of the {len(like.values):,} rows of `Z`; "
            f"got shape {scores.shape}. To match them by id, pass a Series and give `Z` an index."
        )
    if np.isinf(scores).any():
        raise InputError(
            f"`ld_scores` is infinite at index {np.isinf(scores).argmax()}. Use NaN for a missing "
            "score."
        )
    return np.maximum(scores, 1.0)


def index_by_id(scores: Any) -> Any:
    """Return a Series with unique string ids. An id with two different scores is dropped."""
    scores = scores.set_axis(scores.index.astype(str))
    if scores.index.is_unique:
        return scores
    pairs = scores.rename("score").rename_axis("id").reset_index()
    scores = scores[~pairs.duplicated().to_numpy()]
    return scores[~scores.index.duplicated(keep=False)]


def check_id_overlap(match_count: int, row_count: int, row_ids: Any, scores: Any) -> None:
    """Raise InputError if so few rows have a score that the ids must be of different kinds."""
    expected_count = _MIN_OVERLAP_FRACTION * min(row_count, len(scores))
    if match_count < max(expected_count, 1):
        row_examples = format_labels([str(label) for label in row_ids[:3]])
        score_examples = format_labels([str(label) for label in scores.index[:3]])
        raise InputError(
            f"Only {match_count:,} of the {row_count:,} rows have one of the {len(scores):,} LD "
            f"scores. The rows have ids such as {row_examples}, and the scores such as "
            f"{score_examples}. Give both the same kind of id."
        )

"""Calls and intervals, scored against the truth.

A call is an entry with an lfsr, or a false discovery rate, below `CALL_THRESHOLD`. It is wrong if
the true effect is zero or has the opposite sign.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mixcor_ppl.shrinkage.effects import compute_svalues

CALL_THRESHOLD = 0.05


def compute_called_signs(effects: Any) -> np.ndarray:
    """Return the sign of each entry of `shrink`'s result if it is called, and 0 otherwise."""
    return np.sign(effects.mean) * (effects.lfsr < CALL_THRESHOLD)


def count_calls(called_signs: np.ndarray, B: np.ndarray) -> tuple[int, int]:
    """Return the numbers of right and of wrong calls, given the true effects B."""
    is_right = (called_signs == np.sign(B))[called_signs != 0]
    return int(is_right.sum()), int((~is_right).sum())


class ListScore(NamedTuple):
    """The numbers of right and wrong calls in a list, and the wrong ones that the method claims."""

    right: float
    wrong: float
    claimed: float

    @classmethod
    def from_calls(cls, signs: np.ndarray, rates: np.ndarray, B: np.ndarray) -> ListScore:
        """Score the non-zero `signs`, given the `rates` at which they claim to be wrong."""
        return cls(*count_calls(signs, B), rates[signs != 0].sum())


def score_lists(mean: np.ndarray, lfsr: np.ndarray, B: np.ndarray) -> list[ListScore]:
    """Score the entries with an lfsr below the threshold, and then those with an s-value below."""
    masks = (rates < CALL_THRESHOLD for rates in (lfsr, compute_svalues(lfsr)))
    return [ListScore.from_calls(np.sign(mean) * mask, lfsr, B) for mask in masks]


def format_list_scores(scores: Sequence[ListScore]) -> str:
    """Return the mean right and wrong calls, with the realised and the claimed error rates."""
    if not scores:
        return ""
    right, wrong, claimed = np.mean(scores, axis=0)
    rates = f" ({wrong / (right + wrong):.1%}; {claimed / (right + wrong):.1%})" if right else ""
    return f"{right:,.0f} / {wrong:,.0f}{rates}"


def format_mean_calls(counts: Sequence[tuple[int, int]]) -> str:
    """Return "right / wrong", averaged over the runs; or "" if there are no runs."""
    return "{:,.0f} / {:,.0f}".format(*np.mean(counts, axis=0)) if counts else ""


def compute_rmse(estimates: Any, truth: Any) -> float:
    return float(np.sqrt(np.mean(np.subtract(estimates, truth) ** 2)))


class IntervalScore(NamedTuple):
    """The accuracy of a set of estimates and their 95% intervals."""

    rmse: float
    coverage: float
    mean_width: float

    @property
    def relative_width(self) -> float:
        """The mean width over that of a normal 95% interval with the RMSE as its standard error."""
        return self.mean_width / (3.92 * self.rmse)


def score_intervals(intervals: np.ndarray, truth: Any) -> IntervalScore:
    """Score rows of (estimate, lower, upper). A `truth` of NaN gives a NaN RMSE and coverage."""
    estimates, lower, upper = intervals.T
    coverage = np.nan if np.isnan(truth).any() else np.mean((lower <= truth) & (truth <= upper))
    return IntervalScore(compute_rmse(estimates, truth), coverage, np.mean(upper - lower))

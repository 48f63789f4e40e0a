"""Shrinkage of a table in batches, with running totals in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..data.inputs import Inputs
from ..data.ld_scores import check_id_overlap
from ..exceptions import InputError
from ..files import Table
from ..shrinkage.effects import Effects, compute_sharing_fractions, count_shared_effects
from ..shrinkage.model import ShrinkageModel
from ..shrinkage.scale_check import ScaleCheck
from ..shrinkage.shrink import shrink_table
from .options import ReaderOptions
from .tables import build_inputs, convert_p_values, match_ld_scores, read_ld_scores

if TYPE_CHECKING:
    from ..plots.effects import ForestRow


@dataclass
class BatchShrinker:
    """Shrinks the batches of one table, and accumulates what `mixcor shrink` reports.

    An effect is significant if its `statistic` is an lfsr below `threshold`, or an svalue up to it.
    Sharing is counted only if `factor` is given, and the top rows are retained only if `for_plot`.
    These are the rows with the ids `plot_ids`, or else those with the largest Bayes factors.
    """

    model: ShrinkageModel
    combinations: Any
    statistic: str
    threshold: float
    factor: float | None
    for_plot: bool
    plot_ids: list[str]
    pattern_weights: bool

    def __post_init__(self) -> None:
        self.row_count = 0
        self.significant_count = 0
        self.unscored_count = 0
        self.observed_counts = Counter[str]()  # by condition
        self._max_significant_lfsr = 0.0
        self._labels = pd.Index([])  # of the C conditions or combinations
        self._sign_counts: Any = 0  # (3, C): significant, positive and negative
        self._pair_counts: Any = 0  # the sum of `count_shared_effects`
        self._top_rows: list[ForestRow] = []
        self._rows_by_id: dict[str, ForestRow] = {}

    def select_rows(self, frame: pd.DataFrame, only_significant: bool) -> pd.DataFrame:
        """Add output rows that have their s-values to the totals, and return those to write."""
        mean, lfsr, rates = (
            frame[[f"{label}_{name}" for label in self._labels]].to_numpy()
            for name in ("mean", "lfsr", self.statistic)
        )
        mask = rates < self.threshold if self.statistic == "lfsr" else rates <= self.threshold
        self.significant_count += int(mask.any(axis=1).sum())
        self._max_significant_lfsr = lfsr[mask].max(initial=self._max_significant_lfsr)
        self._sign_counts += np.sum([mask, mask & (mean > 0), mask & (mean < 0)], axis=1)
        if self.factor is not None:
            self._pair_counts += count_shared_effects(mean, ~mask, self.factor, threshold=1)
        return frame[mask.any(axis=1)] if only_significant else frame

    def shrink_batches(
        self, batches: Iterable[Table], reader: ReaderOptions
    ) -> Iterator[pd.DataFrame]:
        """Yield the output rows of each batch, and then validate the table as a whole."""
        ld_scores = read_ld_scores(reader)
        scale_check = ScaleCheck(self.model)
        for batch in batches:
            inputs = build_inputs(convert_p_values(batch, reader), reader)
            if ld_scores is not None:
                row_scores = match_ld_scores(batch, ld_scores)
                inputs = inputs.with_arguments(ld_scores=row_scores)
                self.unscored_count += int(np.isnan(row_scores).sum())
            effects = shrink_table(
                self.model,
                inputs,
                combinations=self.combinations,
                scale_check=scale_check,
                pattern_weights=self.pattern_weights,
            )
            self.row_count += len(batch.Bhat)
            self.observed_counts.update(batch.Bhat.count().to_dict())
            self._labels = effects.mean.columns.rename("condition")
            if self.plot_ids:
                self._collect_named_rows(effects, inputs, batch.Bhat.index)
            elif self.for_plot:
                self._update_top_rows(effects, inputs)
            yield _to_output_frame(effects, batch.variants)
        scale_check.validate()  # not per batch, since a batch of a sorted table is atypical
        if absent := [row_id for row_id in self.plot_ids if row_id not in self._rows_by_id]:
            raise InputError(
                f"--plot-rows names {absent[0]!r}, which is not the id of any row. The ids are "
                f"those of the output table, such as {str(batch.Bhat.index[0])!r}."
            )
        if ld_scores is not None:
            scored_count = self.row_count - self.unscored_count
            check_id_overlap(scored_count, self.row_count, batch.Bhat.index, ld_scores)

    @property
    def counts(self) -> pd.DataFrame:
        """The significant rows of each condition, in all and by sign."""
        columns = ["significant", "positive", "negative"]
        return pd.DataFrame(self._sign_counts.T, self._labels, columns)

    @property
    def sharing(self) -> pd.DataFrame:
        """The equivalent of `Effects.sharing` for the whole table."""
        fractions = compute_sharing_fractions(self._pair_counts)
        return pd.DataFrame(fractions, self._labels, self._labels.rename(None))

    def draw_figure(self, figure: Any) -> None:
        """Draw the equivalent of `plots.discoveries` for the whole table."""
        from ..plots.figures import draw_discoveries

        counts = self.counts["significant"]
        threshold = self.threshold if self.statistic == "lfsr" else self._max_significant_lfsr
        rows = [self._rows_by_id[row_id] for row_id in self.plot_ids] or self._top_rows
        draw_discoveries(self.sharing, counts, rows, threshold, figure)

    def _collect_named_rows(self, effects: Effects, inputs: Inputs, ids: pd.Index) -> None:
        from ..plots.effects import build_forest_row

        for index in np.flatnonzero(ids.astype(str).isin(self.plot_ids)).tolist():
            row = build_forest_row(self.model, inputs, index, effects, index, self.combinations)
            self._rows_by_id.setdefault(str(ids[index]), row)

    def _update_top_rows(self, effects: Effects, inputs: Inputs) -> None:
        from ..plots.effects import TOP_ROW_COUNT, build_top_rows

        rows = self._top_rows + build_top_rows(self.model, inputs, effects, self.combinations)
        self._top_rows = sorted(rows, key=lambda row: -row.log10_bf)[:TOP_ROW_COUNT]


def _to_output_frame(effects: Effects, variants: pd.DataFrame | None) -> pd.DataFrame:
    columns = {} if variants is None else {n: c.array for n, c in variants.items() if n != "alias"}
    for condition in effects.mean.columns:
        for name in ("mean", "sd", "lfsr", "lfdr"):
            columns[f"{condition}_{name}"] = getattr(effects, name)[condition].to_numpy()
    columns["log10_bf"] = effects.log10_bf.to_numpy()
    if effects.pattern_weights is not None:
        columns |= {f"{name}_weight": w.to_numpy() for name, w in effects.pattern_weights.items()}
    return pd.DataFrame(columns, effects.mean.index)

"""The report of `mixcor fit`: the fit's summary, with intervals and a table of the pairs."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd

from ..results.fit import Fit
from ..results.summary import format_summary, summarize_fit
from .messages import translate_references
from .study import Study

_MAX_PRINTED_PAIRS = 15  # Display only. All the pairs of six conditions.
_MODEL_LIMITS = ["model_lower", "model_upper"]
_PAIR_KEYS = ("first", "second", "estimate", "lower", "upper", "least", "greatest", *_MODEL_LIMITS)
_MODEL_CAVEAT = "if the effects are as the components describe them"
_EXPRESSION_CAVEAT = (
    "If the rows are genes, co-expression can move the noise in this table away from the "
    "correlation that the design implies."
)


class FitReport:
    """The summary of a fit, completed with the input's dropped rows and the table of `confint`.

    The `details` of that table give the model-based intervals, and those of the noise scales.
    """

    def __init__(
        self, fit: Fit, intervals: pd.DataFrame | None, level: float, study: Study
    ) -> None:
        self.fit = fit
        self.level = level
        self.study = study
        self.assumptions = None if intervals is None else intervals.attrs["allows_for"]
        summary = summarize_fit(fit)
        self.summary = replace(
            summary,
            noise_model=translate_references(summary.noise_model),
            dropped_rows=study.dropped_rows | summary.dropped_rows,
        )
        pair_count = len(summary.V) * (len(summary.V) - 1) // 2
        self.pairs = self._build_pair_table(None if intervals is None else intervals[:pair_count])
        self.scale_intervals: dict[str, list[float]] = {}
        if intervals is not None and summary.V_bounds is None:
            names = np.array(summary.conditions)[fit.rescaled].tolist()
            limits = intervals[pair_count:][["lower", "upper"]].to_numpy().tolist()
            self.scale_intervals = dict(zip(names, limits, strict=False))

    def format_json(self) -> str:
        """Return the output of --json."""
        summary = self.summary
        contrasts = self.fit.contrasts
        pairs = self.pairs.reset_index().to_dict("records")
        record = {
            "conditions": summary.conditions,
            "determined": summary.V_bounds is None,
            "fixed": summary.V_fixed,
            "contrasts": None if contrasts is None else contrasts.T.to_dict(),
            "design": summary.design or None,
            "V": summary.V.tolist() if summary.V_bounds is None else None,
            "level": self.level,
            "pairs": [{key: pair.get(key) for key in _PAIR_KEYS} for pair in pairs],
            "allows_for": self.assumptions,
            "scale": self.fit.scale.to_dict(),
            "scale_intervals": self.scale_intervals,
            "noise": summary.noise_model,
            "weights": summary.weights,
            "loglik": summary.loglik,
            "objective": summary.objective,
            "converged": bool(self.fit.converged),
            "rows": self.fit.n_rows,
            "strong_rows": self.study.strong_row_count,
            "dropped": summary.dropped_rows,
            "missing_cells": summary.missing_count,
            "placeholders": summary.placeholder_count,
            "doubts": {code: translate_references(text) for code, text in summary.warnings.items()},
            "notes": self.study.notes,
        }
        return json.dumps(record, allow_nan=False)

    def format_text(self) -> str:
        """Return the summary, followed by the table of pairs if there are several."""
        fields = {}
        interval, percent = "", f"{100 * self.level:g}%"
        if len(self.pairs) == 1:
            fields["between"] = " and ".join(self.summary.conditions)
            if {"estimate", "lower"} <= set(self.pairs):
                lower, upper = self.pairs.iloc[0][["lower", "upper"]]
                interval = f"({percent} interval {lower:.4f} to {upper:.4f})"
            if "model_lower" in self.pairs:
                lower, upper = self.pairs.iloc[0][_MODEL_LIMITS]
                fields["model-based"] = f"{lower:.4f} to {upper:.4f}, {_MODEL_CAVEAT}"
        if self.scale_intervals:
            has_intercepts = self.fit.preprocessor.ld_bins is not None
            title, power = ("intercepts", 2) if has_intercepts else ("noise SD", 1)
            ranges = ", ".join(
                f"{name} {lower**power:.3f} to {upper**power:.3f}"
                for name, (lower, upper) in self.scale_intervals.items()
            )
            fields[title] = f"{percent} intervals: {ranges}"
        if self.assumptions:
            fields["interval"] = self.assumptions
            if self.study.may_have_gene_rows:
                fields["caveat"] = _EXPRESSION_CAVEAT
        if self.study.strong_row_count:
            fields["strong set"] = f"{self.study.strong_row_count:,} rows, for the patterns"
        # The messages go to standard error.
        summary = replace(self.summary, warnings={code: code for code in self.summary.warnings})
        text = format_summary(summary, interval, fields)
        return text if len(self.pairs) == 1 else f"{text}\n\n{self._format_pair_table()}"

    def _build_pair_table(self, intervals: pd.DataFrame | None) -> pd.DataFrame:
        """Return each pair's estimate or identification bounds, and any interval."""
        summary = self.summary
        first, second = np.triu_indices(len(summary.V), 1)
        columns = {}
        if summary.V_bounds is None:
            columns["estimate"] = summary.V[first, second]
        if intervals is not None:
            columns["lower"], columns["upper"] = intervals[["lower", "upper"]].to_numpy().T
            is_bounded = intervals.filter(like="identification").notna().any(axis=None)
            if is_bounded and summary.V_bounds is None:  # they hide the model-based interval
                columns |= {name: intervals[name].to_numpy() for name in _MODEL_LIMITS}
        if summary.V_bounds is not None:
            columns["least"], columns["greatest"] = summary.V_bounds[:, first, second]
        names = np.array(summary.conditions, dtype=object)
        index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["first", "second"])
        return pd.DataFrame(columns, index)

    def _format_pair_table(self) -> str:
        pairs = self.pairs
        is_determined = "estimate" in pairs
        footer = []
        if len(pairs) > _MAX_PRINTED_PAIRS:
            sizes = pairs["estimate"].abs() if is_determined else pairs["greatest"] - pairs["least"]
            pairs = pairs.loc[sizes.nlargest(_MAX_PRINTED_PAIRS).index]
            selection = "are the strongest" if is_determined else "have the widest bounds"
            footer = [
                f"These {len(pairs)} {selection}; --pairs or --json gives all {len(sizes):,}."
            ]

        def format_ranges(lower: str, upper: str) -> list[str]:
            style = " .3f" if is_determined else " .2f"
            ranges = pairs[[lower, upper]].to_numpy()
            return [f"{start:{style}} to {end:{style}}" for start, end in ranges]

        columns = [[name, *pairs.index.get_level_values(name)] for name in ("first", "second")]
        if is_determined:
            columns.append([" rho", *(f"{rho: .3f}" for rho in pairs["estimate"])])
        else:
            columns.append([" identification bounds", *format_ranges("least", "greatest")])
        if "lower" in pairs:
            columns.append([f" {100 * self.level:g}% interval", *format_ranges("lower", "upper")])
        if "model_lower" in pairs:
            columns.append([" model-based", *format_ranges(*_MODEL_LIMITS)])
            footer.append(f"A model-based interval holds {_MODEL_CAVEAT}.")
        padded = [[text.ljust(max(map(len, column))) for text in column] for column in columns]
        lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        return "\n".join([*lines, *footer])

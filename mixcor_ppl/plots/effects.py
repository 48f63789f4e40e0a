"""Plots of the posterior effects."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from ..data.arrays import materialize
from ..data.dataset import collect_inputs
from ..data.inputs import Inputs
from ..data.validation import check_probability
from ..exceptions import InputError
from ..results.loading import load_parameters
from ..shrinkage.effects import Effects
from ..shrinkage.layout import OutputColumns
from ..shrinkage.model import ShrinkageModel
from ..shrinkage.shrink import shrink
from . import layout
from .layout import DATA_COLOR, FIT_COLOR

TOP_ROW_COUNT = 3  # the forest plots in `discoveries`


@dataclass(frozen=True)
class ForestRow:
    """The estimates of one row's C effects, before and after shrinkage."""

    name: str
    labels: list[str]
    observed: np.ndarray  # (2, C): the estimates and their standard errors
    posterior: np.ndarray  # (2, C): the means and the standard deviations
    log10_bf: float
    is_z_score: bool  # the table has no standard errors, so its values have no units


def sharing(effects: Any, *, ax: Axes | None = None) -> Axes:
    """Plot pairwise sharing as a heat map, from `Effects` or from a table of their `sharing`."""
    table = effects.sharing() if isinstance(effects, Effects) else effects
    labels = format_index_labels(table)
    ax = layout.prepare_matrix_axes(ax, labels)
    layout.draw_matrix(ax, np.asarray(table, dtype=float), labels, signed=False)
    ax.set_facecolor("0.85")  # visible for a pair without a significant row
    ax.set_title("Significant rows with shared effects")
    return ax


def significant(effects: Effects, *, threshold: float = 0.05, ax: Axes | None = None) -> Axes:
    """Plot the number of significant rows in each condition."""
    counts = materialize((effects.lfsr < check_probability(threshold, "threshold")).sum(axis=0))
    return draw_counts(layout.prepare_row_axes(ax, format_index_labels(counts)), counts, threshold)


def forest(
    fit: Any,
    Z: Any,
    row: Any,
    *,
    level: float = 0.95,
    Shat: Any = None,
    df: Any = None,
    combinations: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one row's effects before and after shrinkage, each with a normal interval.

    `row` is a label of Z's index, or else an integer index; `Effects.significant` gives either.
    The other arguments are those of `shrink`.
    """
    check_probability(level, "level")
    inputs = collect_inputs(Z, Shat, df)
    index = _resolve_row(inputs, row)
    parameters = load_parameters(fit, 1)
    # A model with per-row parameters can only shrink the whole table that it was given.
    selected_inputs = inputs if parameters.is_per_row else inputs.load(np.array([index]))
    effects = shrink(fit, selected_inputs, combinations=combinations)
    effects_index = index if parameters.is_per_row else 0
    model = ShrinkageModel(parameters)
    forest_row = build_forest_row(model, inputs, index, effects, effects_index, combinations)
    return draw_forest(layout.prepare_row_axes(ax, forest_row.labels), forest_row, level)


def draw_counts(ax: Axes, counts: Any, threshold: float) -> Axes:
    """Draw a bar for each condition's number of significant rows."""
    ax.barh(range(len(counts)), counts, color=DATA_COLOR)
    layout.label_rows(ax, format_index_labels(counts))
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.set_xlabel("number of rows")
    ax.set(xlim=(0, max(1, 1.05 * max(counts))), title=f"Rows with an lfsr below {threshold:g}")
    return ax


def draw_forest(ax: Axes, row: ForestRow, level: float, legend: bool = True) -> Axes:
    """Draw the observed and the posterior interval of each effect in `row`."""
    marker_size = float(np.clip(90 / len(row.labels), 2, 4))
    style: dict[str, Any] = {"fmt": "o", "markersize": marker_size, "linewidth": marker_size / 3}
    ax.axvline(0, color="grey", linewidth=0.8)
    for (mean, sd), offset, color, label in (
        (row.observed, -0.17, DATA_COLOR, "observed"),
        (row.posterior, 0.17, FIT_COLOR, "posterior"),
    ):
        heights = np.arange(len(mean)) + offset
        half_widths = ndtri((1 + level) / 2) * sd
        ax.errorbar(mean, heights, xerr=half_widths, color=color, label=label, **style)
    layout.label_rows(ax, row.labels)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    quantity = "z-score" if row.is_z_score else "effect"
    ax.set_xlabel(f"{quantity}, {layout.format_level(level)}")
    ax.set_title(row.name, parse_math=False, fontsize="medium")
    if legend:
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def build_top_rows(
    model: ShrinkageModel, inputs: Inputs, effects: Effects, combinations: Any
) -> list[ForestRow]:
    """Return the rows with the largest Bayes factors, given the `effects` of all of `inputs`."""
    indices = np.argsort(-np.asarray(effects.log10_bf), kind="stable")[:TOP_ROW_COUNT].tolist()
    return [build_forest_row(model, inputs, j, effects, j, combinations) for j in indices]


def format_index_labels(table: Any) -> list[str]:
    """Return the tick labels of a pandas object or an array with one row per condition."""
    return layout.format_labels(tuple(table.index) if hasattr(table, "iloc") else None, len(table))


def _resolve_row(inputs: Inputs, row: Any) -> int:
    labels = inputs.table.index
    row_count = len(inputs.table.values)
    if labels is not None and row in labels:
        matches = np.atleast_1d(np.arange(row_count)[labels.get_loc(row)])
        if len(matches) == 1:
            return int(matches[0])
    elif isinstance(row, Integral) and 0 <= int(row) < row_count:
        return int(row)
    raise InputError(
        f"`row` must be a unique label of `Z`, or an index from 0 to {row_count - 1}; got {row!r}."
    )


def build_forest_row(
    model: ShrinkageModel,
    inputs: Inputs,
    index: int,
    effects: Effects,
    effects_index: int,
    combinations: Any,
) -> ForestRow:
    """Pair the row `index` of `inputs` with its posterior, the row `effects_index` of `effects`."""
    preprocessor = model.parameters.preprocessor
    columns = OutputColumns(model, inputs, combinations)
    data = inputs.transform(preprocessor, slice(index, index + 1))
    noise = model.parameters.get_draw(0, slice(index, index + 1))[0].reshape(data.R, data.R)
    if data.contrast_noise is not None:
        noise = data.contrast_noise.compute_correlations()[:, :, 0]
    A = np.eye(data.R) if columns.combinations is None else columns.combinations
    # A missing value must not propagate through a zero coefficient.
    coefficients = np.where(A == 0, 0, A * data.standard_errors)
    variances = np.einsum("ca,ab,cb->c", coefficients, noise, coefficients)
    observed = np.empty((2, columns.size))
    observed[0, columns.order] = np.where(A == 0, 0, coefficients * data.z).sum(axis=1)
    observed[1, columns.order] = np.sqrt(variances.clip(0))
    name = f"row {index}" if inputs.table.index is None else str(inputs.table.index[index])
    return ForestRow(
        name=layout.shorten_label(name),
        labels=layout.format_labels(columns.labels, columns.size),
        observed=observed,
        posterior=np.array([np.asarray(x)[effects_index] for x in (effects.mean, effects.sd)]),
        log10_bf=float(np.asarray(effects.log10_bf)[effects_index]),
        is_z_score=inputs.Shat is None,
    )

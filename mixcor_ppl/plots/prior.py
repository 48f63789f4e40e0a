"""Plots of the prior on the effects: the weights and the shapes of the patterns."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data.matrices import is_null
from ..data.validation import check_integer, check_probability
from . import layout
from .point_estimate import PointEstimate

_MAX_PANEL_COLUMNS = 3
_NO_EFFECTS = "All rows are null"


def weights(fit: Any, *, top: int = 12, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """Plot the `top` largest pattern weights, each summed over the grid, and the rest as one.

    The weights of a posterior have their central intervals of probability `level`.
    """
    estimate = PointEstimate.from_result(fit)
    names = estimate.pattern_weights.index
    labels = [layout.shorten_label(name) for name in names[: check_integer(top, "top")]]
    masks = [estimate.pattern_names == name for name in names[:top]]
    if len(names) > top:
        labels.append(f"({len(names) - top:,} more)")
        masks.append(~np.any(masks, axis=0))
    draws = estimate.pi_draws @ np.transpose(masks)
    tail = (1 - check_probability(level, "level")) / 2
    means, (lower, upper) = draws.mean(axis=0), np.quantile(draws, [tail, 1 - tail], axis=0)
    ax = layout.prepare_axes(ax)
    ax.barh(range(len(means)), means, color=layout.DATA_COLOR)
    xlabel = "fraction of rows"
    if len(draws) > 1:
        ax.hlines(range(len(means)), lower, upper, color="black", linewidth=1)
        xlabel += f", {layout.format_level(level)}"
    ends = np.maximum(means, upper)
    for row, (mean, end) in enumerate(zip(means, ends, strict=True)):
        ax.text(end, row, f" {mean:.3f}", va="center", fontsize="small")
    layout.label_rows(ax, labels)
    ax.set(xlim=(0, 1.25 * ends.max()), xlabel=xlabel, title="Weights by pattern")
    return ax


def patterns(fit: Any, *, top: int = 6, figure: Figure | None = None) -> Figure:
    """Plot the `top` patterns with the largest weights as matrices, and return the figure.

    Each is the weighted mean of its components in a typical row's z units, over its largest entry.
    """
    estimate = PointEstimate.from_result(fit)
    names = _rank_nonnull_patterns(estimate)[: check_integer(top, "top")]
    panel_count = max(len(names), 1)
    column_count = min(panel_count, _MAX_PANEL_COLUMNS)
    row_count = math.ceil(panel_count / _MAX_PANEL_COLUMNS)
    size = layout.compute_matrix_size(estimate.column_labels)
    margin = layout.compute_label_width(estimate.column_labels)
    width = column_count * (size + 0.2) + margin + 1
    figure = layout.prepare_figure(figure, width, row_count * (size + 0.5) + margin + 0.5)
    figure.set_layout_engine("compressed")
    for index, name in enumerate(names):
        row, column = divmod(index, column_count)
        ax = figure.add_subplot(row_count, column_count, index + 1)
        _draw_pattern(ax, estimate, name, colorbar=index == column_count - 1)
        ax.tick_params(labelleft=column == 0, labelbottom=row == row_count - 1)
    figure.suptitle("Patterns, with their weights" if names else _NO_EFFECTS)
    return figure


def draw_top_pattern(ax: Axes, estimate: PointEstimate) -> None:
    """Draw the non-null pattern with the largest weight."""
    names = _rank_nonnull_patterns(estimate)
    if names:
        _draw_pattern(ax, estimate, names[0], colorbar=True)
    else:
        ax.set_axis_off()
        ax.text(0.5, 0.5, _NO_EFFECTS, ha="center")


def _rank_nonnull_patterns(estimate: PointEstimate) -> list[str]:
    has_effects = (estimate.pi > 0) & ~is_null(estimate.U)
    names = set(estimate.pattern_names[has_effects])
    return [name for name in estimate.pattern_weights.index if name in names]


def _draw_pattern(ax: Axes, estimate: PointEstimate, name: str, colorbar: bool) -> None:
    mask = estimate.pattern_names == name
    z_per_effect = estimate.parameters.preprocessor.z_per_effect
    matrix = np.tensordot(estimate.pi[mask], estimate.U[mask], 1)
    matrix *= np.outer(z_per_effect, z_per_effect)
    layout.draw_matrix(ax, matrix / matrix.max(), estimate.column_labels, colorbar=colorbar)
    title = f"{layout.shorten_label(name)}: {estimate.pi[mask].sum():.1%}"
    ax.set_title(title, parse_math=False, fontsize="medium")

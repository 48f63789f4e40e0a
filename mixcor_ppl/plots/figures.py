"""Figures that combine several plots."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure, SubFigure

from ..data.dataset import collect_inputs
from ..intervals.confint import confint
from ..results.fit import Fit
from ..results.loading import load_parameters
from ..shrinkage.model import ShrinkageModel
from ..shrinkage.shrink import shrink
from . import effects, layout, noise, prior
from .point_estimate import PointEstimate
from .posterior import compute_credible_intervals


def overview(
    fit: Any,
    Z: Any,
    *,
    level: float = 0.95,
    groups: Any = None,
    Shat: Any = None,
    df: Any = None,
    intervals: Any = None,
    figure: Figure | None = None,
) -> Figure:
    """Plot V, its intervals, the z-scores and the weights in one figure, and return it.

    Parameters
    ----------
    fit, Z, level, groups, Shat, df
        As for `confint`, but `fit` may also be a posterior with one V for all rows.
    intervals : DataFrame, optional
        The result of `confint`, if already computed. It is drawn for more than two conditions.
    figure : matplotlib.figure.Figure, optional
        An empty figure to draw on, which is resized. By default pyplot creates one.
    """
    estimate = PointEstimate.from_result(fit)
    parameters = estimate.parameters
    inputs = collect_inputs(Z, Shat, df)
    R = len(estimate.V)
    margin = layout.compute_label_width(estimate.condition_labels)
    matrix_size = max(layout.compute_matrix_size(estimate.condition_labels), 4.8 if R > 4 else 0)
    width = (11 if parameters.V_fixed else 13) + margin
    height = matrix_size + margin + 0.8
    heights = height, max(4.2, height if parameters.V_fixed else 0)  # for a second matrix
    figure, top, bottom = _prepare_two_rows(figure, width, heights)
    matrix_width = 1.4 if R > layout.MAX_ANNOTATED_CONDITIONS else 1
    matrix_ax, top_right_ax = top.subplots(1, 2, width_ratios=(matrix_width, 1))
    noise.heatmap(fit, ax=matrix_ax)

    if parameters.V_fixed:  # there is no interval, so the z-scores take its panel
        z_ax = top_right_ax
        weights_ax, last_ax = bottom.subplots(1, 2, width_ratios=(1, matrix_width))
    else:
        z_ax, weights_ax, last_ax = bottom.subplots(1, 3)
        if R == 2:
            noise.profile(fit, inputs, level=level, groups=groups, ax=top_right_ax)
        else:
            if intervals is None and isinstance(fit, Fit):
                intervals = confint(fit, inputs, level=level, groups=groups)
            elif intervals is None:
                intervals = compute_credible_intervals(fit, level)
            noise.intervals(fit, intervals, ax=top_right_ax)
            top_right_ax.set_xlabel(f"rho, {layout.format_level(level)}")

    if len(estimate.noise) > 1:
        noise.zscores(fit, inputs, ax=z_ax)
    else:
        noise.draw_histogram(z_ax, estimate, inputs)
    prior.weights(fit, level=level, ax=weights_ax)
    if parameters.preprocessor.ld_bins is not None:
        noise.ld_scores(fit, inputs, ax=last_ax)
    elif parameters.V_fixed:  # there are no iterations to trace
        prior.draw_top_pattern(last_ax, estimate)
    else:
        noise.trace(fit, ax=last_ax)

    title = f"{parameters.row_count:,.0f} rows in {R} conditions"
    codes = ", ".join(diagnostic.code for diagnostic in parameters.diagnostics)
    figure.suptitle(f"{title}; warnings: {codes}" if codes else title, parse_math=False)
    return figure


def discoveries(
    fit: Any,
    Z: Any,
    *,
    threshold: float = 0.05,
    Shat: Any = None,
    df: Any = None,
    combinations: Any = None,
    figure: Figure | None = None,
) -> Figure:
    """Plot sharing, the significant counts, and the three rows with the largest Bayes factors.

    The arguments are those of `shrink` and of `overview`.
    """
    inputs = collect_inputs(Z, Shat, df)
    posterior = shrink(fit, inputs, combinations=combinations)
    model = ShrinkageModel(load_parameters(fit, 1))
    rows = effects.build_top_rows(model, inputs, posterior, combinations)
    sharing = posterior.sharing(threshold=threshold)
    counts = (posterior.lfsr < threshold).sum(axis=0)
    return draw_discoveries(sharing, counts, rows, threshold, figure)


def draw_discoveries(
    sharing: Any,
    counts: Any,
    rows: Sequence[effects.ForestRow],
    threshold: float,
    figure: Figure | None,
) -> Figure:
    """Draw the figure of `discoveries` from totals, which the command accumulates in batches."""
    labels = effects.format_index_labels(counts)
    size = layout.compute_matrix_size(labels)
    margin = layout.compute_label_width(labels)
    heights = size + margin + 0.8, 1.6 + 1.3 * layout.compute_label_height(labels)
    figure, top, bottom = _prepare_two_rows(figure, size + 6 + 2 * margin, heights)
    sharing_ax, counts_ax = top.subplots(1, 2, width_ratios=(size, 4))
    effects.sharing(sharing, ax=sharing_ax)
    effects.draw_counts(counts_ax, counts, threshold)
    for index, row in enumerate(rows):
        ax = bottom.add_subplot(1, len(rows), index + 1)
        effects.draw_forest(ax, row, level=0.95, legend=index == len(rows) - 1)
        ax.tick_params(labelleft=index == 0)
    return figure


def _prepare_two_rows(
    figure: Figure | None, width: float, heights: tuple[float, float]
) -> tuple[Figure, SubFigure, SubFigure]:
    """Split the figure into subfigures, so that long labels in one do not narrow the other."""
    figure = layout.prepare_figure(figure, width, sum(heights))
    grid = figure.add_gridspec(2, 1, height_ratios=heights)
    return figure, figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])

"""Plots of the noise: V, its intervals, and the z-scores that it describes."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import chdtr, chdtri

from ..data.dataset import collect_inputs
from ..data.inputs import Inputs
from ..data.validation import check_integer, check_probability
from ..exceptions import InputError
from ..intervals.confint import compute_confidence_curve
from ..likelihood.draws import compute_square_roots
from ..likelihood.linalg import to_correlation
from ..results.fit import Fit
from . import layout
from .layout import DATA_COLOR, FIT_COLOR
from .point_estimate import PointEstimate
from .posterior import compute_credible_intervals, draw_chains, posterior

_MAX_POINTS = 10_000
_MAX_AXIS_Z = 10.0  # A few larger z-scores would shrink the ellipse to a dot.
_CURVE_DEVIANCES = np.linspace(0.1, 3, 10) ** 2  # at which the confidence curve is evaluated


def zscores(
    fit: Any,
    Z: Any,
    *,
    pair: Sequence[Any] | None = None,
    level: float = 0.95,
    Shat: Any = None,
    df: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot two conditions' z-scores, and the ellipse with probability `level` under the noise.

    `pair` is two labels, or two indices if the fit has no labels; by default the most strongly
    correlated conditions. At most 10,000 evenly spaced rows are drawn.
    """
    estimate = PointEstimate.from_result(fit)
    a, b = _resolve_pair(estimate, pair)
    z = collect_inputs(Z, Shat, df).transform(estimate.parameters.preprocessor).z[:, [a, b]]
    z = z[~np.isnan(z).any(axis=1)]
    radius = np.sqrt(chdtri(2, 1 - check_probability(level, "level")))
    angles = np.linspace(0, 2 * np.pi, 201)
    noise_root = compute_square_roots(estimate.noise[np.ix_([a, b], [a, b])])
    ellipse = radius * noise_root @ [np.cos(angles), np.sin(angles)]
    limit = 1.1 * max(np.abs(ellipse).max(), min(np.abs(z).max(initial=0), _MAX_AXIS_Z))
    clipped_count = np.count_nonzero((np.abs(z) > limit).any(axis=1))

    ax = layout.prepare_axes(ax)
    points = z[:: max(1, math.ceil(len(z) / _MAX_POINTS))]
    x, y = points.T
    ax.scatter(x, y, s=5, color=DATA_COLOR, alpha=0.3, linewidths=0, rasterized=True)
    line_style = "-" if estimate.V_bounds is None else "--"
    ax.plot(*ellipse, line_style, color=FIT_COLOR, label=f"{100 * level:g}% of the noise")
    if len(points) < len(z):
        ax.plot([], [], " ", label=f"{len(points):,} of {len(z):,} rows drawn")
    if clipped_count:
        ax.plot([], [], " ", label=f"{clipped_count:,} outside the axes")
    ax.set(xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
    ax.set_title(f"z-scores, rho {_format_rho(estimate, a, b)}")
    ax.set_xlabel(estimate.column_labels[a], parse_math=False)
    ax.set_ylabel(estimate.column_labels[b], parse_math=False)
    ax.legend(loc="upper left", fontsize="small")
    return ax


def draw_histogram(ax: Axes, estimate: PointEstimate, inputs: Inputs) -> None:
    """Draw the z-scores of a single contrast, and the standard normal density."""
    z = inputs.transform(estimate.parameters.preprocessor).drop_unusable_rows().z[:, 0]
    grid = np.linspace(-6, 6, 121)
    ax.hist(z.clip(grid[0], grid[-1]), grid[::2].tolist(), density=True, color=DATA_COLOR)
    ax.plot(grid, np.exp(-0.5 * grid**2) / np.sqrt(2 * np.pi), color=FIT_COLOR)
    ax.set_title("z-scores, and the standard normal")
    ax.set_xlabel(estimate.column_labels[0], parse_math=False)


def ld_scores(
    fit: Any, Z: Any, *, pair: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the mean product of two conditions' z-scores against the LD score, and the fitted line.

    The line runs from the noise covariance, which is LDSC's cross-trait intercept, through the mean
    of all rows. `Z` is the `Data` with the scores, and `pair` is as for `zscores`.
    """
    estimate = PointEstimate.from_result(fit)
    preprocessor = estimate.parameters.preprocessor
    bins = preprocessor.ld_bins
    if bins is None:
        raise InputError("`fit` has no LD scores. Fit a Data with `ld_scores` to plot them.")
    a, b = _resolve_pair(estimate, pair)
    data = collect_inputs(Z).transform(preprocessor).drop_unusable_rows()
    products = data.z[:, a] * data.z[:, b]
    observed_mask = ~np.isnan(products)
    bin_indices, inverse, counts = np.unique(
        data.ld_bin_indices[observed_mask], return_inverse=True, return_counts=True
    )
    means = np.bincount(inverse, products[observed_mask]) / counts
    scores = bins.mean * bins.relative[bin_indices]
    intercept = estimate.noise[a, b]
    # The components would give a posterior's slope from the prior weight of huge, unseen effects.
    slope = (means - intercept) @ counts / (scores @ counts)
    limits = np.array([0, 1.05 * scores.max()])

    ax = layout.prepare_axes(ax)
    ax.scatter(scores, means, s=10 + 80 * counts / counts.max(), color=DATA_COLOR, label="bin mean")
    ax.plot(limits, intercept + slope * limits, color=FIT_COLOR, label="line through the mean")
    ax.plot(0, intercept, "o", color=FIT_COLOR, clip_on=False, label=f"intercept {intercept:.3f}")
    ax.set(xlim=limits, xlabel="LD score", title="Shared noise and shared signal")
    labels = estimate.column_labels
    ax.set_ylabel(f"z of {labels[a]}\ntimes z of {labels[b]}", parse_math=False)
    ax.legend(fontsize="small")
    return ax


def profile(
    fit: Any,
    Z: Any,
    *,
    level: float = 0.95,
    groups: Any = None,
    Shat: Any = None,
    df: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the confidence curve of two conditions' correlation, and its profile deviance.

    The confidence curve gives each rho the deviance of the level at which the interval of
    `confint` reaches it. For a posterior, this is the plot of `posterior`.
    """
    if not isinstance(fit, Fit):
        return posterior(fit, level=level, ax=ax)
    threshold = chdtri(1, 1 - check_probability(level, "level"))
    deviances = np.sort([*_CURVE_DEVIANCES, threshold])
    (lower, upper), curve = compute_confidence_curve(fit, Z, chdtr(1, deviances), groups, Shat, df)
    level_index = np.searchsorted(deviances, threshold)

    ax = layout.prepare_axes(ax)
    rho = [*lower[::-1], *upper]
    ax.plot(rho, [*deviances[::-1], *deviances], color=DATA_COLOR, label="confidence curve")
    ax.plot(curve["rho"], curve["deviance"], "--", color="grey", linewidth=1, label="profile")
    layout.shade_interval(ax, lower[level_index], upper[level_index], level)
    ax.axhline(threshold, color="grey", linestyle=":")
    if fit.V_bounds is None:
        ax.axvline(fit.rho, color=FIT_COLOR)
    title = f"Profile, rho {_format_rho(PointEstimate.from_result(fit), 0, 1)}"
    ax.set(xlabel="rho", ylabel="deviance", title=title, ylim=(0, 1.35 * deviances[-1]))
    ax.legend(loc="upper center", fontsize="small", framealpha=1)
    return ax


def intervals(fit: Any, table: Any = None, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """Plot the `top` strongest correlations in the `table` of `confint`, with their intervals.

    If V is not determined, the intervals are drawn without estimates. For a posterior, the
    default table has its central 95% intervals.
    """
    if table is None and isinstance(fit, Fit):
        raise InputError("A fit contains no intervals. Pass the result of confint as `table`.")
    if table is None:
        table = compute_credible_intervals(fit, 0.95)
    estimate = PointEstimate.from_result(fit)
    strongest = table.sort_values("estimate", key=abs, ascending=False, kind="stable")
    strongest = strongest.head(check_integer(top, "top"))
    pair_names = estimate.pair_names
    two_line_labels = map("\n".join, combinations(estimate.column_labels, 2))
    label_by_pair = dict(zip(pair_names, two_line_labels, strict=True))
    count = len(strongest)

    ax = layout.prepare_axes(ax)
    ax.hlines(range(count), strongest["lower"], strongest["upper"], color=DATA_COLOR, linewidth=2)
    if estimate.V_bounds is None:
        ax.plot(strongest["estimate"], range(count), "o", color=FIT_COLOR, markersize=4)
    layout.label_rows(ax, [label_by_pair.get(pair, pair) for pair in strongest.index])
    ax.tick_params(axis="y", labelsize=9 if count < 7 else 7)
    suffix = f", {count} strongest of {len(table):,}" if count < len(table) else ""
    ax.set(xlabel="rho", title=f"Intervals{suffix}")
    ax.xaxis.set_major_locator(MaxNLocator(5))
    return ax


def heatmap(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Plot V as a heat map, or its identification bounds if it is not determined."""
    estimate = PointEstimate.from_result(fit)
    V = estimate.V
    title = "V, fixed" if estimate.parameters.V_fixed else "V, the noise correlation"
    if estimate.V_bounds is not None:
        V = estimate.V_bounds.mean(axis=0)
        title = "V, not determined: midpoint of its bounds"
    ax = layout.prepare_matrix_axes(ax, estimate.condition_labels)
    layout.draw_matrix(ax, V, estimate.condition_labels, bounds=estimate.V_bounds)
    ax.set_title(title)
    return ax


def trace(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the objective after each iteration, minus its last value; or a posterior's chains."""
    ax = layout.prepare_axes(ax)
    if not isinstance(fit, Fit):
        return draw_chains(ax, fit)
    ax.plot(fit.trace - fit.trace[-1], "o-", color=DATA_COLOR, markersize=4)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    state = "converged" if fit.converged else "NOT converged"
    ax.set(xlabel="iteration", ylabel="objective minus its last value", title=f"Trace, {state}")
    return ax


def _format_rho(estimate: PointEstimate, a: int, b: int) -> str:
    if estimate.V_bounds is not None:
        return "not determined"
    suffix = " (fixed)" if estimate.parameters.V_fixed else ""
    return f"{to_correlation(estimate.noise)[a, b]:.3f}{suffix}"


def _resolve_pair(estimate: PointEstimate, pair: Sequence[Any] | None) -> tuple[int, int]:
    """Return the column indices of `pair`, by default those of the strongest correlation."""
    R = len(estimate.noise)
    if R < 2:
        raise InputError("This plot needs two columns, but `fit` has a single contrast.")
    if pair is None:
        correlations = to_correlation(estimate.noise)
        return max(combinations(range(R), 2), key=lambda indices: abs(correlations[indices]))
    names = list(estimate.parameters.preprocessor.conditions or range(R))
    if len(pair) != 2 or pair[0] == pair[1] or any(name not in names for name in pair):
        raise InputError(f"`pair` must be two different conditions of {names}; got {pair!r}.")
    return names.index(pair[0]), names.index(pair[1])

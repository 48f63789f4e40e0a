"""Plots of the draws of a posterior, and of a predictive check."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..data.validation import check_integer, check_probability
from ..exceptions import InputError
from ..likelihood.linalg import get_scales
from ..results.fit import Fit
from . import layout
from .layout import DATA_COLOR, FIT_COLOR
from .point_estimate import PointEstimate, get_confint_limits


def posterior(idata: Any, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """Plot the draws of the strongest correlation, with their interval and that of `confint`."""
    if isinstance(idata, Fit):
        raise InputError("`idata` must be a posterior. For a fit, use plots.profile.")
    table = compute_credible_intervals(idata, level)
    pair = int(table["estimate"].abs().argmax())
    _, lower, upper = table.iloc[pair]
    ax = layout.prepare_axes(ax)
    ax.hist(_get_rho_draws(idata)[0][..., pair].ravel(), bins=40, density=True, color=DATA_COLOR)
    layout.shade_interval(ax, lower, upper, level, zorder=0)
    limits = get_confint_limits(idata)
    if limits is not None:
        label = f"confint, 95%: {limits[0, pair]:.3f} to {limits[1, pair]:.3f}"
        style: dict[str, Any] = {"linewidth": 3, "markersize": 14, "clip_on": False}
        ax.plot(limits[:, pair], [0, 0], "k|-", label=label, **style)
    ax.set(xlabel="rho", ylabel="density", ylim=(0, 1.3 * ax.get_ylim()[1]))
    suffix = f" of {layout.shorten_label(table.index[pair])}" if len(table) > 1 else ""
    ax.set_title(f"Posterior{suffix}", parse_math=False)
    ax.legend(loc="upper center", fontsize="small", framealpha=1)
    return ax


def predictive(table: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the `top` most discrepant statistics in a `table` from `predictive_check`.

    A discrepancy is the distance from the model's median, in units of its interval on that side.
    """
    if not {"observed", "lower", "median", "upper"} <= set(getattr(table, "columns", ())):
        raise InputError("`table` must be the result of predictive_check.")
    table = table.dropna()
    residuals = table["observed"] - table["median"]
    half_widths = (table["upper"].where(residuals > 0, table["lower"]) - table["median"]).abs()
    discrepancies = (residuals / half_widths.clip(lower=np.finfo(float).eps)).clip(-5, 5)
    discrepancies = discrepancies.sort_values(key=abs, ascending=False, kind="stable")
    discrepancies = discrepancies.head(check_integer(top, "top"))
    labels = [_format_statistic_label(*key) for key in discrepancies.index]
    colors = [FIT_COLOR if abs(value) > 1 else DATA_COLOR for value in discrepancies]

    ax = layout.prepare_row_axes(ax, labels, width=8)
    ax.axvspan(-1, 1, color=DATA_COLOR, alpha=0.15, linewidth=0)
    ax.scatter(discrepancies, range(len(labels)), color=colors, s=16)
    layout.label_rows(ax, labels)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.set(xlabel="observed, with the model's interval from -1 to 1", title="Predictive check")
    return ax


def _format_statistic_label(*key: Any) -> str:
    """Return the label of a row of `predictive_check`: any group, the statistic and its columns."""
    *group, statistic, columns = (layout.shorten_label(str(part)) for part in key)
    if columns.replace(":", "").isdecimal():  # the indices of a table without labels
        columns = (
            f"columns {columns.replace(':', ' and ')}" if ":" in columns else f"column {columns}"
        )
    label = f"{columns}: {statistic.replace('share of', 'fraction with')}"
    return f"{label} (group {group[0]})" if group else label


def draw_chains(ax: Axes, idata: Any) -> Axes:
    """Draw each chain's trace of the strongest correlation."""
    pair = int(compute_credible_intervals(idata, 0.5)["estimate"].abs().argmax())
    ax.plot(_get_rho_draws(idata)[0][..., pair].T, linewidth=0.4)
    ax.set(xlabel="draw", ylabel="rho", title="Chains")
    return ax


def compute_credible_intervals(idata: Any, level: float) -> pd.DataFrame:
    """Return each correlation's posterior mean and central interval, in the layout of `confint`."""
    draws, pairs = _get_rho_draws(idata)
    draws = draws.reshape(-1, len(pairs))
    tail = (1 - check_probability(level, "level")) / 2
    lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
    return pd.DataFrame({"estimate": draws.mean(axis=0), "lower": lower, "upper": upper}, pairs)


def _get_rho_draws(idata: Any) -> tuple[np.ndarray, list[str]]:
    """Return the correlations (chain, draw, entry) and their labels.

    They are the variable `rho`, which may have groups, or else those of a custom model's V.
    """
    estimate = PointEstimate.from_result(idata)
    has_rho = "rho" in idata.posterior
    variable = idata.posterior["rho"] if has_rho else idata.mixture["V"]
    if not has_rho and "row" in variable.dims:
        raise InputError(
            "This plot needs a site named rho, or one V for all rows. Record the correlations "
            'with numpyro.deterministic("rho", ...).'
        )
    absent_dims = [dim for dim in ("chain", "draw") if dim not in variable.dims]
    variable = variable.expand_dims(absent_dims).transpose("chain", "draw", ...)
    values = variable.to_numpy()
    if not has_rho:
        scales, (a, b) = get_scales(values), np.triu_indices(values.shape[-1], 1)
        return values[..., a, b] / (scales[..., a] * scales[..., b]), estimate.pair_names
    coordinates = product(*(variable[dim].values for dim in variable.dims[2:]))
    labels = [", ".join(map(str, entry)) or estimate.pair_names[0] for entry in coordinates]
    return values.reshape(*values.shape[:2], -1), labels

"""Diagnostics of a posterior: convergence, and agreement with `confint`."""

from collections.abc import Iterable

import arviz as az
import numpy as np
import xarray as xr

from ..exceptions import Diagnostic
from .sites import SiteLayout
from .specification import CONFIDENCE_LEVEL

# The recommendations of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), "Rank-
# normalization, folding, and localization: An improved R-hat for assessing convergence of MCMC".
MAX_RHAT = 1.01
MIN_ESS = 400
# A weight is monitored if its mean is at least this fraction of the largest mean.
_MIN_MONITORED_WEIGHT = 0.1
# Draws with a smaller range, such as those of V's diagonal, are constant up to rounding.
_CONSTANT_RANGE = 1e-12
# The result explains an interval of `confint` that is this many times as wide as the posterior's.
_MAX_WIDTH_RATIO = 1.5


def select_monitored_draws(layout: SiteLayout, posterior: xr.Dataset) -> Iterable[np.ndarray]:
    """Yield the draws of the monitored sites, without small weights."""
    for name, _, is_simplex in layout.monitored_sites:
        draws = _flatten_draws(posterior[name])
        means = draws.mean(axis=(0, 1))
        yield draws[..., means >= _MIN_MONITORED_WEIGHT * means.max()] if is_simplex else draws


def check_convergence(variables: Iterable, diverging: np.ndarray) -> list[Diagnostic]:
    """Return the failed checks of the `variables`, each of shape (chain, draw, ...)."""
    rhat, ess = _compute_rhat_and_ess(np.concatenate([*map(_flatten_draws, variables)], axis=2))
    diagnostics = []
    if divergence_count := int(diverging.sum()):
        message = (
            f"{divergence_count} of {diverging.size} draws diverged, so the posterior may be "
            "biased. Increase `tune` or `target_accept`, or avoid very small concentrations."
        )
        diagnostics.append(Diagnostic("divergences", message, divergence_count, 0))
    if not rhat <= MAX_RHAT:
        message = (
            f"The chains disagree: R-hat is {rhat:.3f}, above {MAX_RHAT}. Increase `tune` and "
            "`draws`."
        )
        diagnostics.append(Diagnostic("rhat", message, rhat, MAX_RHAT))
    if not ess >= MIN_ESS:
        message = (
            f"The effective sample size (ESS) is {ess:.0f}, below {MIN_ESS}. Increase `draws`."
        )
        diagnostics.append(Diagnostic("ess", message, ess, MIN_ESS))
    return diagnostics


def compare_with_confint(
    rho: xr.DataArray, limits: np.ndarray, sources: list[str]
) -> tuple[str, list[Diagnostic]]:
    """Return why `limits` (2, pairs) are wider than the posterior's, or "", and any conflict."""
    tail = (1 - CONFIDENCE_LEVEL) / 2
    credible = np.quantile(_flatten_draws(rho), [tail, 1 - tail], axis=(0, 1))

    def format_intervals(pair: np.integer) -> str:
        name = f"rho[{rho['pair'].item(pair)}]" if "pair" in rho.dims else "rho"
        return (
            f"The posterior puts {name} from {credible[0, pair]:.3f} to {credible[1, pair]:.3f}, "
            f"and confint from {limits[0, pair]:.3f} to {limits[1, pair]:.3f}."
        )

    explanation = ""
    excess_widths = np.ptp(limits, axis=0) - _MAX_WIDTH_RATIO * np.ptp(credible, axis=0)
    if excess_widths.max() > 0:
        explanation = (
            f"{format_intervals(excess_widths.argmax())} The posterior holds only if the effects "
            f"follow its components and prior. confint {'; '.join(sources)}."
        )
    gaps_above, gaps_below = credible[0] - limits[1], limits[0] - credible[1]
    gaps = np.maximum(gaps_above, gaps_below)
    if gaps.max() <= 0:
        return explanation, []
    message = (
        f"{format_intervals(gaps.argmax())} They do not overlap, so the posterior depends on the "
        "prior weight or the patterns of weak effects. Prefer confint, or try another `prior` or "
        "`Ulist`."
    )
    return explanation, [Diagnostic("disagrees", message, float(gaps.max()), 0)]


def _flatten_draws(draws: np.ndarray | xr.DataArray) -> np.ndarray:
    return np.asarray(draws).reshape(*draws.shape[:2], -1)


def _compute_rhat_and_ess(draws: np.ndarray) -> tuple[float, float]:
    """Return the largest R-hat (1 for a single chain) and the smallest bulk ESS."""
    is_varying = np.ptp(draws, axis=(0, 1)) > _CONSTANT_RANGE
    if not is_varying.any():
        return np.inf, 0.0
    dataset = xr.Dataset({"x": (("chain", "draw", "entry"), draws[..., is_varying])})
    with np.errstate(all="ignore"):  # a constant chain gives NaN, which fails the checks
        rhat = az.rhat(dataset)["x"].values.max() if len(draws) > 1 else 1.0
        return float(rhat), float(az.ess(dataset)["x"].values.min())

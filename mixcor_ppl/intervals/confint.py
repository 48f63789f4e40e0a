"""`confint` and `profile`."""

from typing import Any

import numpy as np

from ..data.dataset import collect_inputs
from ..data.labels import get_condition_names, get_pair_names, to_float_array
from ..data.standardized import StandardizedData
from ..data.validation import check_boolean, check_probability
from ..estimation.problem import OptimizationResult
from ..exceptions import Diagnostic, InputError, emit_warnings
from ..likelihood.components import ComponentSet
from ..likelihood.linalg import is_nearly_singular
from ..likelihood.mixture import MixtureLikelihood
from ..results.fit import Fit
from ..runtime.parallel import limit_blas_threads
from ..runtime.progress import show_progress
from .limits import (
    Limits,
    compute_correlation_limits,
    compute_limits,
    compute_scale_limits,
    has_profile,
    is_unbounded,
)
from .profile_likelihood import ProfileLikelihood
from .uncertainty import estimate_uncertainty

# Display only: the default grid of `profile`.
_PROFILE_POINTS = 41
_PROFILE_MAX_DEVIANCE = 12
# The fitted data reproduce the fit's log-likelihood to within this tolerance plus one per row, even
# after rounding to six digits. A nearly singular V magnifies the rounding.
_LOGLIK_TOLERANCE = 0.05
_LOGLIK_TOLERANCE_PER_ROW = 1e-6
_SINGULAR_LOGLIK_TOLERANCE_PER_ROW = 0.01


@show_progress("Intervals")
@limit_blas_threads()
def confint(
    fit: Fit,
    Z: Any,
    *,
    level: float = 0.95,
    details: bool = False,
    groups: Any = None,
    Shat: Any = None,
    df: Any = None,
    alpha: float | None = None,
) -> Any:
    """Compute a confidence interval for each correlation.

    The interval allows for the unknown weights and noise SDs, for weak effects in every row where
    the z-scores cannot rule those out, and for dependence among neighbouring rows. It refers to the
    noise in this table. Dependence that neither the row order nor `groups` shows, as among
    co-expressed genes, moves that noise away from the design's value, and is not covered.

    Parameters
    ----------
    fit : Fit
    Z, Shat, df, alpha
        The data that were fitted.
    level : float
    details : bool
        Add the limits of each part of the interval, and the noise SDs that were estimated.
    groups : a label for each row, optional
        As for `Data`.

    Returns
    -------
    pandas.DataFrame
        A row for each pair, labelled "first:second", with `estimate`, `lower` and `upper`.
        ``attrs["allows_for"]`` says what the intervals allow for. With `details`, each estimated
        noise SD has a row "scale[name]", and there are columns `<part>_lower` and `<part>_upper`,
        NaN where the part does not apply. The parts are `wald`, `profile`, `identification` and
        `range`; `model` is the interval if the effects are as the fit's components describe them.
    """
    import pandas as pd

    level, details = check_probability(level, "level"), check_boolean(details, "details")
    data = _standardize_fitted_data(fit, Z, Shat, df, alpha, groups, details)
    conditions = fit.conditions or data.preprocessor.conditions
    uncertainty = None if is_unbounded(fit) else estimate_uncertainty(fit, data)
    curve, tables = None, []
    if uncertainty is not None and has_profile(fit, data):
        curve = uncertainty.build_profile(fit.noise)
    allowances = [] if uncertainty is None else [uncertainty.describe_dependence()]
    if not fit.V_fixed:
        limits = compute_correlation_limits(fit, data, uncertainty, level, curve)
        tables.append(_tabulate_limits(limits, get_pair_names(conditions, data.R), details))
        allowances = limits.allowances
    if details and fit.rescaled.any():
        names = get_condition_names(conditions, data.R)
        labels = [f"scale[{names[j]}]" for j in np.flatnonzero(fit.rescaled)]
        limits = compute_scale_limits(fit, data, uncertainty, level)
        tables.append(_tabulate_limits(limits, labels, details))
    _warn_unless_converged(uncertainty and uncertainty.empirical_null, curve)

    table = pd.concat(tables)
    table.attrs["allows_for"] = "; ".join(allowances)
    return table


def _tabulate_limits(limits: Limits, labels: list[str], details: bool) -> Any:
    import pandas as pd

    lower, upper = limits.compute_hull()
    columns = {"estimate": limits.estimate, "lower": lower, "upper": upper}
    if details:
        parts = limits.parts | {"model": limits.compute_model_limits()}
        for name in ("model", "wald", "profile", "identification", "range"):
            columns[f"{name}_lower"], columns[f"{name}_upper"] = parts.get(name, (np.nan, np.nan))
    return pd.DataFrame(columns, index=pd.Index(labels, name="pair"))


def _warn_unless_converged(*results: OptimizationResult | ProfileLikelihood | None) -> None:
    if not all(result.converged for result in results if result is not None):
        message = (
            "The fit of the empirical null or of the profile likelihood has not converged. Treat "
            "the limits as approximate."
        )
        emit_warnings([Diagnostic("not_converged", message)])


@show_progress("Intervals")
@limit_blas_threads()
def profile(
    fit: Fit,
    Z: Any,
    *,
    rho: Any = None,
    groups: Any = None,
    Shat: Any = None,
    df: Any = None,
    alpha: float | None = None,
) -> Any:
    """Compute the profile likelihood of two conditions' correlation, at the fit's noise SDs.

    The interval of `confint` contains the profile likelihood interval, and may be wider.

    Parameters
    ----------
    fit, Z, groups, Shat, df, alpha
        As for `confint`.
    rho : vector, optional
        The values at which to evaluate it; by default 41 points out to a deviance of 12.

    Returns
    -------
    pandas.DataFrame
        `rho`, and `deviance`: twice the decrease from the maximum, which is 3.84 at a 95% limit.
    """
    data = _standardize_fitted_data(fit, Z, Shat, df, alpha, groups)
    _check_two_conditions(data)
    values = None if rho is None else _parse_rho(rho)
    curve = estimate_uncertainty(fit, data).build_profile(fit.noise)
    table = _tabulate_profile(curve, values)
    _warn_unless_converged(curve)
    return table


@show_progress("Intervals")
@limit_blas_threads()
def compute_confidence_curve(
    fit: Fit, Z: Any, levels: np.ndarray, groups: Any, Shat: Any, df: Any
) -> tuple[np.ndarray, Any]:
    """Return the limits (2, levels) of `confint` for two conditions, and the table of `profile`."""
    data = _standardize_fitted_data(fit, Z, Shat, df, None, groups)
    _check_two_conditions(data)
    uncertainty = estimate_uncertainty(fit, data)
    curve = uncertainty.build_profile(fit.noise)
    limits = [compute_limits(fit, data, uncertainty, level, curve)[0] for level in levels]
    return np.hstack(limits), _tabulate_profile(curve, None)


def _tabulate_profile(curve: ProfileLikelihood, rho: np.ndarray | None) -> Any:
    import pandas as pd

    if rho is None:
        rho = np.linspace(*curve.find_limits(np.sqrt(_PROFILE_MAX_DEVIANCE)), _PROFILE_POINTS)
    return pd.DataFrame({"rho": rho, "deviance": curve.compute_deviances(rho)})


def _parse_rho(rho: Any) -> np.ndarray:
    values = np.ravel(to_float_array(rho, "rho").values)
    is_valid = np.abs(values) < 1
    if not is_valid.all():
        index = is_valid.argmin()
        raise InputError(f"`rho` must be in (-1, 1); got rho[{index}] = {values[index]:g}.")
    return values


def _check_two_conditions(data: StandardizedData) -> None:
    if data.R != 2:
        raise InputError(f"The profile needs two conditions; the fit has {data.R}. Use confint.")


def _standardize_fitted_data(
    fit: Fit, Z: Any, Shat: Any, df: Any, alpha: Any, groups: Any, reports_scales: bool = False
) -> StandardizedData:
    """Return the usable rows, after checking that they are the ones that were fitted."""
    if not isinstance(fit, Fit):
        raise InputError(f"`fit` must be a Fit from map_fit; got a {type(fit).__name__}.")
    if fit.V_fixed and not (reports_scales and fit.rescaled.any()):
        raise InputError("V was held fixed in this fit, so it has no interval. Fit without `V`.")
    data = collect_inputs(Z, Shat, df, alpha, groups).transform(fit.preprocessor)
    data = data.drop_unusable_rows()
    if len(data.z) != fit.n_rows:
        raise InputError(
            f"`Z` has {len(data.z):,} rows with data, but the fit has {fit.n_rows:,}. "
            "Pass the data that was fitted."
        )
    loglik = _compute_loglik(fit, data)
    is_singular = is_nearly_singular(fit.noise)
    row_tolerance = _SINGULAR_LOGLIK_TOLERANCE_PER_ROW if is_singular else _LOGLIK_TOLERANCE_PER_ROW
    if not abs(loglik - fit.loglik) <= _LOGLIK_TOLERANCE + row_tolerance * fit.n_rows:
        raise InputError(
            f"`Z` has a log-likelihood of {loglik:.2f}, but the fit has {fit.loglik:.2f}. "
            "Pass the data that was fitted, with the same `Shat` and `df`."
        )
    return data


def _compute_loglik(fit: Fit, data: StandardizedData) -> float:
    pi, U = fit.weights[fit.weights > 0], fit.matrices[fit.weights > 0]
    indices = np.arange(len(pi))
    likelihood = MixtureLikelihood(data.weighted_dataset, ComponentSet(U), indices, fit.noise)
    # A fit of z-scores has no Jacobian, even if they are now given as effects and standard errors.
    log_jacobian = data.log_jacobian if fit.preprocessor.has_standard_errors else 0.0
    return likelihood.evaluate(pi[likelihood.component_indices]).value + log_jacobian

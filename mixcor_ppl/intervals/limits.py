"""The confidence limits of each correlation and noise SD: the hull of several intervals."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..data.standardized import StandardizedData
from ..likelihood.linalg import get_scales, to_correlation
from ..results.fit import Fit
from .information import compute_correlation_gradient
from .profile_likelihood import ProfileLikelihood
from .uncertainty import Uncertainty, find_overdispersed_pairs

# The ratios of two columns' coefficients at which an identification bound is evaluated. Any grid
# gives valid limits, and a finer one would narrow them by under 2%.
_COEFFICIENT_RATIOS = np.geomspace(1 / 32, 32, 21)


class Limits(NamedTuple):
    """Intervals for m parameters."""

    estimate: np.ndarray  # (m,)
    parts: dict[str, np.ndarray]  # the lower and upper limits (2, m); NaN where one does not apply
    allowances: list[str]  # what the parts allow for, in words

    def compute_hull(self) -> np.ndarray:
        """Return the limits (2, m) that contain the estimate and every part."""
        values = np.vstack([self.estimate, *self.parts.values()])
        return np.array([np.nanmin(values, axis=0), np.nanmax(values, axis=0)])

    def compute_model_limits(self) -> np.ndarray:
        """Return the limits (2, m) that hold if the fit's components describe the effects."""
        limits = self.parts.get("profile", self.parts.get("wald"))
        if limits is None:
            return np.full((2, len(self.estimate)), np.nan)
        return self._replace(parts={"model": limits}).compute_hull()


def has_profile(fit: Fit, data: StandardizedData) -> bool:
    """Return whether the interval includes that of the profile likelihood."""
    return data.R == 2 and data.preprocessor.ld_bins is None and not fit.V_fixed


def is_unbounded(fit: Fit) -> bool:
    """Return whether the fit's diagnostics allow every correlation any value from -1 to 1."""
    return fit.V_bounds is not None and np.abs(fit.V_bounds).min() == 1


def compute_limits(
    fit: Fit,
    data: StandardizedData,
    uncertainty: Uncertainty | None,
    level: float,
    profile: ProfileLikelihood | None = None,
) -> tuple[np.ndarray, list[str]]:
    """Return the hull (2, pairs) of `compute_correlation_limits`, and what it allows for."""
    limits = compute_correlation_limits(fit, data, uncertainty, level, profile)
    return limits.compute_hull(), limits.allowances


def compute_correlation_limits(
    fit: Fit,
    data: StandardizedData,
    uncertainty: Uncertainty | None,
    level: float,
    profile: ProfileLikelihood | None = None,
) -> Limits:
    """Return the intervals that apply to the correlations.

    `uncertainty` may be None if the fit `is_unbounded`. `profile` saves building that again.
    """
    pairs = np.triu_indices(data.R, 1)
    limits = _, parts, allowances = Limits(to_correlation(fit.noise)[pairs], {}, [])
    if fit.V_bounds is not None:
        parts["range"] = fit.V_bounds[:, *pairs]
        allowances.append("spans the range in which V is not determined")
    if uncertainty is None or is_unbounded(fit):
        return limits

    quantile = stdtrit(uncertainty.covariance.df, (1 + level) / 2)
    parts["wald"] = _compute_wald_limits(data, uncertainty, quantile)
    allowances.append(uncertainty.describe_dependence())
    if has_profile(fit, data):
        profile = profile or uncertainty.build_profile(fit.noise)
        parts["profile"] = np.reshape(profile.find_limits(quantile), (2, 1))
    is_unidentified = _find_unidentified_pairs(fit, data, uncertainty)
    if is_unidentified.any():
        bounds = _compute_identification_limits(uncertainty, quantile)
        applies: np.ndarray = is_unidentified[pairs]
        parts["identification"] = np.where(applies, bounds, np.nan)
        allowances.append("allows for weak effects in every row (identification bounds)")
    return limits


def compute_scale_limits(
    fit: Fit, data: StandardizedData, uncertainty: Uncertainty | None, level: float
) -> Limits:
    """Return the intervals that apply to the noise SDs in `fit.rescaled`."""
    estimate = get_scales(fit.noise)[fit.rescaled]
    if uncertainty is None:
        return Limits(estimate, {"range": np.outer([0, np.inf], estimate)}, [])
    scales, covariance = get_scales(uncertainty.empirical_null.noise), uncertainty.covariance
    quantile = stdtrit(covariance.df, (1 + level) / 2)
    # Each column's variance is the first of its pair with the next column, or else the second.
    a, b = np.triu_indices(data.R, 1)
    first, second = (covariance.compute_standard_errors(np.eye(3)[[entry]]) for entry in (1, 2))
    log_errors = np.append(first[b == a + 1], second[-1]) / (2 * scales**2)
    half_widths = quantile * log_errors + uncertainty.compute_conversion_errors(data)
    parts = {"wald": scales * np.exp([-half_widths, half_widths])}
    is_unidentified = _find_unidentified_pairs(fit, data, uncertainty).any(axis=0) & (scales > 1)
    if is_unidentified.any():  # all of the excess variance may be effects, or none of it
        bounds = np.array([np.ones(data.R), parts["wald"][1]])
        parts["identification"] = np.where(is_unidentified, bounds, np.nan)
    return Limits(estimate, {name: values[:, fit.rescaled] for name, values in parts.items()}, [])


def _find_unidentified_pairs(
    fit: Fit, data: StandardizedData, uncertainty: Uncertainty
) -> np.ndarray:
    """Return whether each pair's empirical null may include weak effects: (R, R)."""
    if data.preprocessor.ld_bins is not None or fit.rescale is True:  # it is known to be noise
        return np.zeros((data.R, data.R), bool)
    design_effect = uncertainty.covariance.design_effect.mean()
    return find_overdispersed_pairs(uncertainty.empirical_null.noise, data, design_effect)


def _compute_wald_limits(
    data: StandardizedData, uncertainty: Uncertainty, quantile: float
) -> np.ndarray:
    """Return the limits (2, pairs) of the empirical null's correlations, on Fisher's z scale."""
    null, (a, b) = uncertainty.empirical_null.noise, np.triu_indices(data.R, 1)
    rho, conversion_errors = to_correlation(null)[a, b], uncertainty.compute_conversion_errors(data)
    errors = uncertainty.covariance.compute_standard_errors(compute_correlation_gradient(null))
    conversion_allowance = _compute_pair_means(conversion_errors)
    derivatives: np.ndarray = 1 - rho**2  # of rho in Fisher's z
    sampling_allowance: np.ndarray = quantile * errors / derivatives
    half_width = sampling_allowance + conversion_allowance
    return np.tanh(np.arctanh(rho) + np.array([-half_width, half_width]))


def _compute_identification_limits(uncertainty: Uncertainty, quantile: float) -> np.ndarray:
    """Return the confidence limits (2, pairs) of the identification bounds.

    Effects add variance to every combination of two columns. So the noise variance of each is at
    most the upper confidence limit of its variance in the empirical null, S. The noise variance of
    a column is taken to be at most 1, which leaves a bound on the noise covariance.
    """
    S = uncertainty.empirical_null.noise
    a, b = np.triu_indices(len(S), 1)
    noise_variances = np.minimum(S.diagonal(), 1)
    excess = S.diagonal() - noise_variances

    def compute_margin(side: int, ratio: float) -> np.ndarray:
        gradient = np.array([[side, ratio / 2, 1 / (2 * ratio)]])
        errors = uncertainty.covariance.compute_standard_errors(gradient)
        return (ratio * excess[a] + excess[b] / ratio) / 2 + quantile * errors

    covariances: list[np.ndarray] = []
    for side in -1, 1:
        margins = np.array([compute_margin(side, ratio) for ratio in _COEFFICIENT_RATIOS])
        covariances.append(S[a, b] + side * margins.min(axis=0))
    correlations = np.array(covariances) / _compute_pair_means(noise_variances)
    return correlations.clip(-1, 1)


def _compute_pair_means(values: np.ndarray) -> np.ndarray:
    """Return the geometric mean (pairs,) of each pair of `values` (R,)."""
    products = np.outer(values, values)
    roots = np.sqrt(products)
    return roots[np.triu_indices(len(values), 1)]

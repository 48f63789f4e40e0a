"""Chooses the components, prior, noise scales and tempering of `sample` from a MAP fit."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpyro.distributions.transforms import CorrCholeskyTransform

from ..covariances.fixed import build_fixed_components
from ..data.matrices import find_null_index, is_null, resolve_concentration, validate_components
from ..data.standardized import StandardizedData
from ..estimation.approximate import find_approximate_maximum
from ..estimation.empirical_null import get_critical_log_ratio
from ..estimation.map_fit import fit_standardized_data
from ..estimation.options import FitOptions
from ..estimation.problem import OptimizationResult
from ..estimation.t_weights import reweight_t_statistics
from ..exceptions import Diagnostic
from ..intervals.limits import compute_limits
from ..intervals.uncertainty import estimate_uncertainty
from ..likelihood.linalg import get_scales, to_correlation
from ..results.fit import Fit
from ..results.starts import Rescale
from .jax_runtime import jit_in_float64
from .model import define_sites
from .priors import compute_screened_prior, get_min_effect_variance, is_screened
from .sites import ModelFunction, SiteLayout

CONFIDENCE_LEVEL = 0.95  # of the interval of `confint` that a result records
_MIN_PSEUDOCOUNT = 0.05  # keeps each weight of the initial point away from zero


class ModelSpecification(NamedTuple):
    """The model that `sample` draws from, and an initial point in its typical set."""

    data: StandardizedData  # with any importance weights of t statistics
    component_names: list[str]
    U: np.ndarray  # (K, R, R)
    concentration: np.ndarray  # (K,)
    has_learned_components: bool
    rescaled: np.ndarray  # the indices of the columns with a latent noise scale
    V_fixed: bool
    design_effect: float  # the log-likelihood is divided by this
    initial_noise: np.ndarray  # (R, R)
    initial_pi: np.ndarray  # (K,)
    diagnostics: list[Diagnostic]  # of the fit
    # The limits (2, pairs) of `confint` and its sources of uncertainty; None if V is fixed.
    interval: tuple[np.ndarray, list[str]] | None


def choose_specification(
    data: StandardizedData, Ulist: Any, V: Any, prior: Any, rescale: Rescale
) -> ModelSpecification:
    """Fit data without unusable rows, and return the model to sample."""
    fit = _fit_map(data, Ulist, V, prior, rescale)
    uncertainty = estimate_uncertainty(fit, data)
    design_effect = uncertainty.tempering_factor
    interval = None if fit.V_fixed else compute_limits(fit, data, uncertainty, CONFIDENCE_LEVEL)

    if Ulist is None:  # as in the fit; the user's components keep mashr's likelihood
        data = reweight_t_statistics(data, fit.noise)
    names, U, is_learned = list(fit.components), fit.matrices, Ulist is None
    if is_screened(prior):
        if Ulist is None:
            names, U, is_learned = _choose_default_components(fit, data, design_effect)
        names, U, concentration = _screen_components(names, U, fit, data)
    else:
        concentration = resolve_concentration(prior, names, U)
    # With the concentrations as pseudocounts, the maximum is the posterior mode in log weights.
    mode = _maximize(fit, data, U, np.maximum(concentration, _MIN_PSEUDOCOUNT) * design_effect)
    return ModelSpecification(
        data=data,
        component_names=names,
        U=np.array(U),
        concentration=concentration,
        has_learned_components=is_learned,
        rescaled=np.flatnonzero(fit.rescaled),
        V_fixed=fit.V_fixed,
        design_effect=design_effect,
        initial_noise=mode.noise,
        initial_pi=mode.pi,
        diagnostics=[x for x in fit.diagnostics if x.code != "not_converged"],
        interval=interval,
    )


def build_standard_function(
    U: np.ndarray, concentration: np.ndarray, rescaled: np.ndarray, fixed_noise: np.ndarray | None
) -> ModelFunction:
    """Return the sites of `model` for these arrays.

    The observed site gets one placeholder row. The sampler evaluates that site's distribution on
    batches of the data, so the compiled code does not depend on the number of rows.
    """
    V = to_correlation(fixed_noise) if fixed_noise is not None and len(rescaled) else fixed_noise
    return partial(define_sites, np.zeros((1, U.shape[-1])), U, concentration, rescaled, V)


def compute_theta(
    layout: SiteLayout, noise: np.ndarray, pi: np.ndarray, rescaled: np.ndarray
) -> np.ndarray:
    """Return the theta at which the standard model has this noise covariance and these weights."""
    V = to_correlation(noise)
    segments = {
        "pi": pi,
        "rho": 2 * np.arctanh(V[0, 1]),
        "scale": np.log(get_scales(noise))[rescaled],
    }
    if any(site.name == "V_cholesky" for site in layout.sites):
        segments["V_cholesky"] = _unconstrain_cholesky(np.linalg.cholesky(V))
    return np.concatenate([segments[site.name] for site in layout.sites], axis=None)


_unconstrain_cholesky = jit_in_float64(lambda L: CorrCholeskyTransform().inv(L))


def _fit_map(data: StandardizedData, Ulist: Any, V: Any, prior: Any, rescale: Rescale) -> Fit:
    """Check `prior` against `Ulist` before any computation, and then fit as `map_fit` does.

    With `Ulist`, `prior` applies to the posterior only. The fit, which selects the noise scales and
    gives the interval of `confint`, uses the "nullbiased" penalty if there is a null component.
    """
    penalty = "nullbiased" if is_screened(prior) else prior
    if Ulist is not None:
        names, U = validate_components(Ulist, data.R, data.preprocessor.conditions)
        if is_screened(prior):
            find_null_index(U, "The default prior")
        else:
            resolve_concentration(prior, names, U)
        penalty = "nullbiased" if is_null(U).any() else "uniform"
    options = FitOptions.validate(data, Ulist, V=V, prior=penalty, rescale=rescale)
    return fit_standardized_data(data, options)


def _maximize(
    fit: Fit, data: StandardizedData, U: np.ndarray, pseudocounts: np.ndarray
) -> OptimizationResult:
    return find_approximate_maximum(data, U, pseudocounts, fit.noise, noise_is_fixed=fit.V_fixed)


def _choose_default_components(
    fit: Fit, data: StandardizedData, design_effect: float
) -> tuple[list[str], np.ndarray, bool]:
    """Return the names, the matrices, and whether the fit's components were added to `cov_fixed`.

    They are added with LD scores, or if the data reject the fixed components.
    """
    names, fixed_U = build_fixed_components(data)
    fitted = np.flatnonzero((fit.weights > 0) & ~is_null(fit.matrices))
    extended_U = np.concatenate([fixed_U, fit.matrices[fitted]])
    if data.preprocessor.ld_bins is None:
        baseline = _maximize(fit, data, fixed_U, np.zeros(len(fixed_U)))
        candidate = _maximize(fit, data, extended_U, np.zeros(len(extended_U)))
        log_ratio = (candidate.objective - baseline.objective) / design_effect
        # As in Akaike's criterion, each added weight costs one unit of log-likelihood.
        if log_ratio < len(fitted) + get_critical_log_ratio(data.R):
            return names, fixed_U, False
    return names + [f"fitted_{fit.components[k]}" for k in fitted], extended_U, True


def _screen_components(
    names: list[str], U: np.ndarray, fit: Fit, data: StandardizedData
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Merge the components that count as null. Return the names, matrices and concentrations."""
    min_variance = get_min_effect_variance(bool(fit.rescaled.any()))
    z_per_effect = data.z_per_effect
    if data.preprocessor.ld_bins is not None:  # the scores distinguish weak effects from noise
        min_variance = np.finfo(float).tiny
    elif fit.rescaled.any():
        z_per_effect = z_per_effect / np.minimum(get_scales(fit.noise), 1)
    is_effect, concentration = compute_screened_prior(U, z_per_effect, min_variance)
    null_index = find_null_index(U, "The default prior")
    concentration[null_index] = concentration[~is_effect].sum()
    indices = np.union1d(np.flatnonzero(is_effect), null_index)
    return [names[k] for k in indices], U[indices], concentration[indices]

"""The posterior of one condition's effects by themselves (Stephens, 2017), which needs no V."""

import numpy as np

from ..data.standardized import StandardizedData
from ..data.t_statistics import compute_z_per_t
from ..exceptions import Diagnostic, InputError, Severity, check_reliable, find_undetermined
from ..results.marginal_priors import MarginalPriors
from ..results.parameters import MixtureParameters
from .moments import NormalMixture

PRIORS_REQUIREMENT = "a fit without `Ulist`, made by version 0.3 or later"


def check_fallback(parameters: MixtureParameters) -> Diagnostic | None:
    """Return a notice if each condition must be shrunk by itself; raise if that is unsafe too."""
    diagnostics, V_fixed = parameters.diagnostics, parameters.V_fixed
    failure = find_undetermined(diagnostics, V_fixed)
    if failure is None or failure.severity is Severity.UNUSABLE_ROWS:
        check_reliable(diagnostics, V_fixed, "shrink effects")
        return None
    check_reliable(diagnostics, True, "shrink effects")
    if parameters.get_marginal_priors is None:
        raise InputError(
            f"V is not determined, so this fit cannot shrink effects. {failure.message} Shrinking "
            f"each condition by itself does not depend on V, but needs {PRIORS_REQUIREMENT}."
        )
    df = parameters.get_marginal_priors().separate_df
    conversion = "" if df is None else f", as t statistics with {df:g} degrees of freedom"
    message = (
        f"V is not determined, so each condition was shrunk by itself{conversion}. That is safe, "
        f"but a joint analysis has more power. {failure.message}"
    )
    return Diagnostic("separate", message)


def compute_separate_posterior(
    data: StandardizedData, column: int, noise_variance: float, priors: MarginalPriors
) -> NormalMixture:
    """Return the posterior of a column on the scale of the components. Its last term is the null.

    The log weights are those of the prior plus the log densities.
    """
    observed_mask = ~np.isnan(data.z[:, column])
    z, z_per_t = np.nan_to_num(data.z[:, column]), np.ones(1)
    if priors.separate_df is not None:
        z_per_t = compute_z_per_t(z[:, None], np.array([[priors.separate_df]]))[:, 0]
        z = z * z_per_t
    z_per_effect = np.where(observed_mask, data.z_per_component[:, column], 0)
    weights = priors.separate_weights[column]
    terms = np.append(np.flatnonzero(weights[1:]) + 1, 0)
    sds = priors.separate_sds[terms, None] / data.preprocessor.z_per_effect[column]
    total_variances = noise_variance + (sds * z_per_effect) ** 2
    log_weights = np.log(weights[terms, None]) - 0.5 * (
        np.log(total_variances) + z * z / total_variances
    )
    variances = (sds**2 * noise_variance / total_variances)[:-1]
    means = variances * (z_per_effect * z / noise_variance)
    return NormalMixture(log_weights, means / z_per_t, variances / z_per_t**2)

"""`sample`: from a table to the standard model's posterior, as ArviZ data."""

import logging
from dataclasses import replace
from typing import Any

import xarray as xr

from ..data.dataset import collect_inputs
from ..data.standardized import StandardizedData, check_estimable
from ..estimation.map_fit import MAX_SAMPLE_ROWS, apply_model_defaults
from ..estimation.marginal_priors import prepare_marginal_priors
from ..exceptions import Diagnostic, emit_warnings, to_messages
from ..results import saved_posterior
from ..results.fit import standardize_for_noise
from ..results.marginal_priors import MarginalPriors
from ..results.posterior_reader import read_parameters
from ..results.starts import Rescale
from ..runtime.forks import check_not_forked
from ..runtime.parallel import limit_blas_threads
from ..shrinkage.shrink import DEFAULT_DRAWS
from .convergence import check_convergence, compare_with_confint
from .datatree import GroupBuilder, select_groups
from .inspection import bind_model
from .lazy_arrays import check_size
from .model import check_no_contrasts
from .sampler.likelihood import BatchedLikelihood
from .sampler.nuts import MAX_TREE_DEPTH, TARGET_ACCEPT
from .sampler.run import SamplerOptions, draw_posterior
from .specification import (
    ModelSpecification,
    build_standard_function,
    choose_specification,
    compute_theta,
)

_LOGGER = logging.getLogger("mixcor_ppl")


def sample(
    Z: Any,
    Ulist: Any = None,
    *,
    Shat: Any = None,
    df: Any = None,
    alpha: float | None = None,
    V: Any = None,
    prior: Any = "screened",
    groups: Any = None,
    rescale: Rescale = "auto",
    draws: int = 1000,
    tune: int = 400,
    chains: int = 4,
    seed: int | None = 0,
    log_likelihood: bool = False,
    log_prior: bool = True,
    predictive: bool = False,
    target_accept: float = TARGET_ACCEPT,
    max_tree_depth: int = MAX_TREE_DEPTH,
    exact: bool = False,
    progress: bool | None = None,
) -> Any:
    """Draw from the posterior of the correlations and the weights, by NUTS on `model`.

    Parameters
    ----------
    Z, Shat, df, alpha, V, rescale
        As for `map_fit`, whose fit determines which columns get a noise scale.
    Ulist : dict, list or array of R x R matrices, optional
        The mixture components. If omitted under the default prior, they are those of `cov_fixed`,
        plus those of `map_fit` if there are LD scores or the data reject the fixed components.
        If omitted under another prior, they are those of `map_fit`.
    prior : "screened", "nullbiased", "uniform" or vector
        The default is a fixed, sparse Dirichlet that screens out effects of under half a standard
        error (under one if a column has a noise scale, and none with LD scores). The others give
        exactly that Dirichlet on every component.
    groups : a label for each row, optional
        As for `Data`. The likelihood is tempered by their design effect, or by that of neighbours.
    draws, tune, chains : int
        The retained and the warm-up draws of each chain, and the chains, which run in parallel.
    seed : int or None
    log_likelihood : bool
        Add each row's exact log-likelihood, for `loo`. It is computed lazily.
    log_prior : bool
        Add each latent site's log prior density, for ``az.psense``.
    predictive : bool
        Add prior draws, and prior and posterior predictive tables for 100 draws of each chain, for
        `predictive_check`. The tables are computed lazily.
    target_accept : float
        The acceptance rate that the step size is tuned for. A higher one gives fewer divergences.
    max_tree_depth : int
        A draw takes fewer than ``2**max_tree_depth`` steps.
    exact : bool
        Evaluate all rows in every step, in place of a surrogate that is checked against them.
    progress : bool, optional
        Show a progress bar; by default only on a terminal or in a notebook.

    Returns
    -------
    xarray.DataTree, for ArviZ
        `posterior` holds `rho`, `pi`, `pi_by_pattern` and any `scale`; `constant_data` holds
        `Ulist`, the prior's `concentration`, and the interval of `confint`. If that is much wider
        than the posterior's, the logger ``mixcor_ppl`` reports both.

    Warns
    -----
    MixcorWarning
        For divergences, a high R-hat or a low ESS, and for the diagnostics of `map_fit` except
        `not_converged`, since the fit's V is only an initial point.
    """
    options = SamplerOptions(
        chains, tune, draws, seed, progress, target_accept, max_tree_depth, exact
    )
    requested = select_groups(log_likelihood, log_prior, predictive)
    check_not_forked()
    inputs = Z if groups is None else collect_inputs(Z, groups=groups)
    data = apply_model_defaults(standardize_for_noise(V, inputs, Shat, df, alpha), Ulist)
    check_no_contrasts(data)
    check_estimable(data, require_pairs=V is None)
    check_size(options.chains * options.draws * data.R**2, "The draws of V", "Use fewer `draws`.")
    if log_likelihood or predictive:  # lazy groups must not depend on the caller's arrays
        data = replace(data, z=data.z.copy(), standard_errors=data.standard_errors.copy())
    usable_data = data.drop_unusable_rows()

    with limit_blas_threads():
        spec = choose_specification(usable_data, Ulist, V, prior, rescale)
        fixed_noise = spec.initial_noise if spec.V_fixed else None
        function = build_standard_function(spec.U, spec.concentration, spec.rescaled, fixed_noise)
        model, constants = bind_model(function, fold_constants=False)
        likelihood = BatchedLikelihood.from_data(model, spec.data, spec.U, spec.design_effect)
        model = likelihood.model
        theta = compute_theta(model.layout, spec.initial_noise, spec.initial_pi, spec.rescaled)
        posterior = draw_posterior(model, likelihood, [theta], options, starts_in_typical_set=True)

    coords = saved_posterior.build_coordinates(data, spec.component_names)
    builder = GroupBuilder(
        function, model, likelihood, data, coords, constants.dims, is_standard_model=True
    )
    result = builder.build_groups(posterior, requested, options.rng)
    components = saved_posterior.build_component_group(spec.U, spec.concentration, coords)
    result["constant_data"].update(components)
    diagnostics = _annotate_standard_result(result, spec, usable_data)
    result["posterior"].attrs |= {
        "prior": prior if isinstance(prior, str) else "given",
        "default_components": int(Ulist is None),
    }
    if Ulist is None:
        priors = _estimate_marginal_priors(result, usable_data, spec)
        saved_posterior.add_marginal_priors(result, priors)
    emit_warnings(diagnostics)
    if explanation := result["posterior"].attrs.get("leaves_out"):
        _LOGGER.warning(explanation)
    return xr.DataTree.from_dict(result)


def _estimate_marginal_priors(
    groups: dict[str, xr.Dataset], data: StandardizedData, spec: ModelSpecification
) -> MarginalPriors:
    """Return the priors of `shrink` at the posterior mean of the noise and of the weights."""
    parameters = read_parameters(xr.DataTree.from_dict(groups), DEFAULT_DRAWS)
    means = {name: getattr(parameters, name).mean(axis=0)[None] for name in ("noise", "pi")}
    # The fit's diagnostics have statistics, which the stored ones lack.
    parameters = replace(parameters, diagnostics=tuple(spec.diagnostics), **means)
    return prepare_marginal_priors(parameters, data.subsample(MAX_SAMPLE_ROWS))()


def _annotate_standard_result(
    groups: dict[str, xr.Dataset], spec: ModelSpecification, data: StandardizedData
) -> list[Diagnostic]:
    """Add the posterior's attributes and the interval of `confint`. Return all diagnostics."""
    posterior = groups["posterior"]
    monitored = [posterior["pi_by_pattern" if spec.V_fixed else "rho"]]
    if len(spec.rescaled):
        monitored.append(posterior["scale"])
    diverging = groups["sample_stats"]["diverging"].values
    diagnostics = spec.diagnostics + check_convergence(monitored, diverging)
    attributes: dict[str, Any] = {
        "learned_components": int(spec.has_learned_components),
        "n_rows": len(data.z),
        "V_fixed": int(spec.V_fixed),
        "design_effect": spec.design_effect,
    }
    if spec.interval is not None:
        attributes["leaves_out"], conflicts = compare_with_confint(posterior["rho"], *spec.interval)
        diagnostics += conflicts
        limits = xr.DataArray(spec.interval[0], {"limit": ["lower", "upper"]}, ("limit", "pair"))
        groups["constant_data"]["confint"] = (
            limits.assign_coords(pair=posterior["pair"]) if data.R > 2 else limits.squeeze("pair")
        )
    messages = to_messages(diagnostics)
    posterior.attrs = saved_posterior.build_attributes(data.preprocessor, messages) | attributes
    return diagnostics

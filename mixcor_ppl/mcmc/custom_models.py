"""`sample_model` and `from_numpyro`: a custom NumPyro model's posterior, as ArviZ data."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import jax
import numpy as np
import xarray as xr

from ..exceptions import Diagnostic, InputError, emit_warnings, to_messages
from ..likelihood.linalg import Array
from ..results import saved_posterior
from ..runtime.parallel import limit_blas_threads
from .convergence import check_convergence, select_monitored_draws
from .datatree import GroupBuilder, select_groups
from .inspection import bind_arguments, bind_model, standardize_table
from .labels import merge_labels
from .lazy_arrays import check_size
from .sampler.likelihood import BatchedLikelihood
from .sampler.nuts import MAX_TREE_DEPTH, TARGET_ACCEPT
from .sampler.run import Posterior, SamplerOptions, draw_posterior
from .sites import Values
from .traced_function import map_traced, trace_function
from .verification import ModelVerifier

# NumPyro's extra fields, by their names in ArviZ.
_STATISTIC_NAMES = {
    "diverging": "diverging",
    "energy": "energy",
    "num_steps": "n_steps",
    "accept_prob": "acceptance_rate",
}
# Given initial values move by up to this, since a dependency can vanish at a value such as 0.
_INITIAL_JITTER = 1e-3


def sample_model(
    model: Callable[..., Any],
    /,
    *args: Any,
    draws: int = 1000,
    tune: int = 500,
    chains: int = 2,
    seed: int | None = 0,
    log_likelihood: bool = True,
    log_prior: bool = True,
    predictive: bool = False,
    target_accept: float = TARGET_ACCEPT,
    max_tree_depth: int = MAX_TREE_DEPTH,
    exact: bool = False,
    init_values: Mapping[str, Any] | None = None,
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    progress: bool | None = None,
    **kwargs: Any,
) -> Any:
    """Draw from the posterior of a custom model, with the sampler of `sample`.

    The result can be passed to `loo` and ``az.compare``, and to `shrink` if the observed site is
    a `MixtureNoise`. Rows without an observed value are omitted, and so are masked entries.

    Parameters
    ----------
    model : callable
        A NumPyro model with one observed site of rows by conditions, or with several that are each
        a `MixtureNoise`. Their rows are then concatenated. The cost of a NUTS step is independent
        of the number of rows only for a `MixtureNoise`.
    *args, **kwargs
        The model's arguments. A data frame of the observed shape provides the labels.
    draws, tune, chains, seed, log_likelihood, log_prior, predictive
    target_accept, max_tree_depth, exact, progress
        As for `sample`.
    init_values : dict, optional
        Values of any latent sites, from which the search for the chains' initial region starts.
    coords, dims : dict, optional
        The labels along each dimension, and the dimensions of each site, as in ArviZ. By default,
        dimensions are named after plates, and that of the weights is ``component``.

    Raises
    ------
    ValueError
        If a `MixtureNoise` has invalid weights, V, components or standard errors in an observed
        row, at every initial point or in a posterior draw.
    RuntimeError
        If the sampler's log density of a row differs from NumPyro's.

    Warns
    -----
    MixcorWarning
        For divergences, a high R-hat or a low ESS.
    """
    options = SamplerOptions(
        chains, tune, draws, seed, progress, target_accept, max_tree_depth, exact
    )
    requested = select_groups(log_likelihood, log_prior, predictive)
    if not callable(model):
        raise InputError(f"`model` must be a NumPyro model; got a {type(model).__name__}.")
    custom = _CustomModel(model, args, kwargs, coords, dims, options.chains * options.draws)
    initial_points = custom.generate_initial_points(init_values or {}, options.rng)
    with limit_blas_threads():
        custom.verifier.check_initial_points(initial_points)
        posterior = draw_posterior(custom.model, custom.likelihood, initial_points, options)
        custom.verifier.check_posterior(posterior.thetas)
    result, diagnostics = custom.build_result(posterior, requested, options.rng)
    emit_warnings(diagnostics)
    return result


def from_numpyro(
    mcmc: Any,
    /,
    *model_args: Any,
    predictive: bool = False,
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    **model_kwargs: Any,
) -> Any:
    """Convert a run of ``numpyro.infer.MCMC`` to a result like that of `sample_model`.

    Parameters
    ----------
    mcmc : numpyro.infer.MCMC
        After ``run``, with a kernel that was given a model which `sample_model` accepts.
    *model_args, **model_kwargs
        The arguments that ``run`` passed to the model.
    predictive, coords, dims
        As for `sample_model`. The log-likelihood and the log prior are always included.

    Warns
    -----
    MixcorWarning
        For divergences, a high R-hat or a low ESS.
    """
    requested = select_groups(True, True, predictive)
    model = getattr(getattr(mcmc, "sampler", None), "model", None)
    if model is None or mcmc.last_state is None:
        raise InputError(
            "`mcmc` must be a numpyro.infer.MCMC that has run, with a kernel that has a model, as "
            f"in NUTS(model); got a {type(mcmc).__name__} without draws or without a model."
        )
    samples = jax.device_get(mcmc.get_samples(group_by_chain=True))
    shape = jax.tree.leaves(samples)[0].shape[:2]
    custom = _CustomModel(model, model_args, model_kwargs, coords, dims, np.prod(shape))
    layout, values = custom.model.layout, {}
    for name, _, is_simplex in layout.sites:
        if name not in samples:
            raise InputError(f"`mcmc` has no draws of {name!r}. Pass the arguments of its run.")
        draws = np.concatenate(samples[name]).astype(float)
        if is_simplex:  # single precision leaves weights of 0, and sums that are not quite 1
            draws = np.maximum(draws, np.finfo(samples[name].dtype).tiny)
            draws /= draws.sum(axis=-1, keepdims=True)
        values[name] = draws
    thetas = custom.convert_values(values, np.zeros((np.prod(shape), layout.size)), "mcmc")
    thetas = thetas.reshape(*shape, layout.size)
    custom.verifier.check_posterior(thetas)

    fields = jax.device_get(mcmc.get_extra_fields(group_by_chain=True))
    statistics = {"diverging": np.zeros(shape, bool)}
    statistics |= {new: fields[old] for old, new in _STATISTIC_NAMES.items() if old in fields}
    log_weights = np.log(np.where(layout.simplex_mask, thetas, 1))
    posterior = Posterior(thetas, log_weights, statistics, summary={})
    result, diagnostics = custom.build_result(posterior, requested, np.random.default_rng(0))
    emit_warnings(diagnostics)
    return result


class _CustomModel:
    """A model with its arguments, its data and its labels, all checked before any sampling."""

    def __init__(
        self,
        model: Callable[..., Any],
        args: tuple,
        kwargs: dict[str, Any],
        coords: Mapping[str, Any] | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
        draw_count: int = 1,
    ) -> None:
        self.function = bind_arguments(model, args, kwargs)
        self.model, self.constants = bind_model(self.function)
        self.data = standardize_table(self.constants, [*args, *kwargs.values()])
        self.shapes = {name: x.shape for name, x in self.model.function.shapes.values.items()}
        remedy = "Use fewer `draws`, or no deterministic site with a value for each row."
        check_size(draw_count * sum(map(prod, self.shapes.values())), "The model's sites", remedy)
        table_coords = saved_posterior.build_coordinates(self.data, self.constants.component_names)
        self.dims, self.coords = merge_labels(
            self.shapes, self.constants.dims, table_coords, dims or {}, coords or {}
        )
        self.likelihood = None
        if self.model.is_mixture:
            for row, _ in np.argwhere(np.isinf(self.data.z))[:1]:
                raise InputError(f"Observed row {row} is infinite. Use NaN for a missing value.")
            self.likelihood = BatchedLikelihood.from_data(self.model, self.data, self.constants.U)
            self.model = self.likelihood.model
        self.verifier = ModelVerifier(
            self.function, self.model, self.constants.values, self.likelihood
        )

    def convert_values(self, values: Values, thetas: np.ndarray, argument: str) -> np.ndarray:
        """Return `thetas` (draws, D), with the constrained `values` (draws, ...) of `argument`."""
        layout = self.model.layout
        shapes = {site.name: self.shapes[site.name] for site in layout.sites}
        for name, draws in values.items():
            if draws.shape[1:] != shapes.get(name):
                raise InputError(
                    f"`{argument}` has the shape {draws.shape[1:]} for {name!r}, but the model's "
                    f"latent sites have the shapes {shapes}."
                )

        def convert(theta: Array, flat_values: Values) -> Array:
            values = {name: x.reshape(shapes[name]) for name, x in flat_values.items()}
            return layout.to_theta(layout.trace_model(self.function, theta, values))

        values = {name: x.reshape(len(x), -1) for name, x in values.items()}
        traced = trace_function(convert, thetas[0], {name: x[0] for name, x in values.items()})
        thetas = map_traced(traced, (thetas, values))
        for site, x in layout.split(thetas).items():
            is_valid = np.isfinite(x).all()
            if site.is_simplex:
                is_valid = (x > 0).all() and np.allclose(x.sum(axis=-1), 1)
            if not is_valid:
                raise InputError(f"`{argument}` is not inside the support of {site.name!r}.")
        return thetas

    def generate_initial_points(
        self, init_values: Mapping[str, Any], rng: np.random.Generator
    ) -> np.ndarray:
        """Return candidates (count, D), which are random in the sites without `init_values`."""
        layout = self.model.layout
        thetas = np.array(list(layout.generate_initial_points(rng)))
        if not init_values:
            return thetas
        values = {name: np.array([x] * len(thetas), float) for name, x in init_values.items()}
        jitter = rng.uniform(-_INITIAL_JITTER, _INITIAL_JITTER, thetas.shape) * ~layout.simplex_mask
        return self.convert_values(values, thetas, "init_values") + jitter

    def build_result(
        self, posterior: Posterior, requested: set[str], rng: np.random.Generator
    ) -> tuple[xr.DataTree, list[Diagnostic]]:
        """Return the result for ArviZ, and its failed convergence checks."""
        builder = GroupBuilder(
            self.function, self.model, self.likelihood, self.data, self.coords, self.dims
        )
        groups = builder.build_groups(posterior, requested, rng)
        if self.model.is_mixture:
            groups["mixture"] = builder.build_mixture_group(posterior.thetas)
        monitored = select_monitored_draws(self.model.layout, groups["posterior"])
        diagnostics = check_convergence(monitored, posterior.statistics["diverging"])
        groups["posterior"].attrs = saved_posterior.build_attributes(
            self.data.preprocessor, to_messages(diagnostics), is_custom_model=True
        ) | {"standard_errors_in_V": int(self.constants.standard_errors_in_V)}
        return xr.DataTree.from_dict(groups), diagnostics

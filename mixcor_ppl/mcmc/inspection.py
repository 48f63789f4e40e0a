"""Builds a `BoundModel`, and reads its data, from one trace of a NumPyro model."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ..data.arrays import is_frame
from ..data.placeholders import compute_median_standard_errors
from ..data.preprocessor import Preprocessor
from ..data.standardized import StandardizedData
from ..exceptions import InputError
from ..likelihood.linalg import Array
from .bound_model import BoundModel, ModelOutputs, SiteParameters
from .distribution import DICT_ORDER_IS_INTACT, EVENT_RANKS, MixtureNoise
from .jax_runtime import is_traced, make_array_views
from .labels import Dimensions, find_table_labels, read_dims
from .sites import (
    WRAPPER_TYPES,
    ModelFunction,
    SiteLayout,
    Trace,
    is_latent,
    is_plain_mixture,
    unwrap_distribution,
)
from .traced_function import trace_function


class ModelConstants(NamedTuple):
    """The properties of a model that do not depend on theta."""

    tables: dict[str, np.ndarray]  # (rows, R) for each observed site, NaN where missing or masked
    dims: Dimensions  # of each latent and deterministic site
    component_names: tuple[str, ...] | None = None
    Shat: np.ndarray | None = None  # (1 or n, R), if they are constant
    alpha: float = 0.0
    U: np.ndarray | None = None  # (K, R, R), if they are constant and shared by all rows
    standard_errors_in_V: bool = False  # `Shat` depends on theta, and is folded into V and U

    @property
    def values(self) -> np.ndarray:
        """All observed rows (n, R). An entry without a finite standard error is missing."""
        values = np.concatenate([*self.tables.values()])
        return values if self.Shat is None else np.where(np.isfinite(self.Shat), values, np.nan)


def bind_arguments(model: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> ModelFunction:
    """Return the model as a function without arguments."""
    args, kwargs = make_array_views((args, kwargs))

    def run_model() -> None:
        with DICT_ORDER_IS_INTACT.set(True):
            model(*args, **kwargs)

    return run_model


def bind_model(
    function: ModelFunction, fold_constants: bool = True
) -> tuple[BoundModel, ModelConstants]:
    """Trace the model. Later changes to the arrays that it reads do not affect the result.

    With `fold_constants`, whatever the model computes from its data alone stays concrete. That
    compiles each such operation separately.
    """
    layout, constants = SiteLayout.from_model(function), []
    if fold_constants:
        function = jax.ensure_compile_time_eval()(function)

    def compute_outputs(theta: Array, log_weights: Array) -> ModelOutputs:
        log_density, trace = layout.compute_log_density(function, theta, log_weights)
        latent = {name: site for name, site in trace.items() if is_latent(site)}
        recorded = latent | {name: x for name, x in trace.items() if x["type"] == "deterministic"}
        values = {name: jnp.asarray(site["value"]) for name, site in recorded.items()}
        log_priors = {name: _compute_site_density(site) for name, site in latent.items()}
        return ModelOutputs(values, log_priors, log_density, *read_table(trace, list(recorded)))

    @jax.ensure_compile_time_eval()
    def read_table(trace: Trace, recorded: list[str]) -> tuple[SiteParameters | None, Array]:
        observed = [trace[name] for name in layout.observed_names]
        tables = {site["name"]: _read_values(site) for site in observed}
        dims = {name: read_dims(name, trace, observed) for name in recorded}
        if not is_plain_mixture(observed[0]):
            constants.append(ModelConstants(tables, dims))
            densities = observed[0]["fn"].log_prob(observed[0]["value"])
            return None, densities.reshape(len(densities), -1).sum(axis=1)
        mixture = get_table_distribution(trace, layout)
        parameters = _read_parameters(mixture)
        constants.append(_add_constants(ModelConstants(tables, dims), mixture, parameters.Ulist))
        return SiteParameters(*(jnp.asarray(x, float) for x in parameters)), None

    theta = np.zeros(layout.size)
    return BoundModel(trace_function(compute_outputs, theta, theta), layout), constants[0]


def get_table_distribution(trace: Trace, layout: SiteLayout) -> Any:
    """Return the distribution of all observed rows, without plates and masks."""
    mixtures = [unwrap_distribution(trace[name]["fn"]) for name in layout.observed_names]
    if len(mixtures) == 1:
        return mixtures[0]
    properties = [(*x.Ulist.shape[-3:-1], x.alpha) for x in mixtures]
    if len(set(properties)) > 1:
        raise InputError(
            f"The observed sites {layout.observed_names} must have the same number of components, "
            f"number of conditions and `alpha`; got {properties}. Add components of weight 0, or "
            "columns of NaN."
        )
    row_counts = [len(trace[name]["value"]) for name in layout.observed_names]
    parameters = {}
    for name, rank in EVENT_RANKS.items():
        arrays = [getattr(mixture, name) for mixture in mixtures]
        if name == "Shat" and any(x is not None for x in arrays):
            ones = np.ones(mixtures[0].event_shape)
            arrays = [ones if x is None else x * ones[(None,) * (x.ndim - 1)] for x in arrays]
        parameters[name] = _concatenate_rows(arrays, row_counts, rank)
    merged = MixtureNoise(**parameters, alpha=mixtures[0].alpha, validate_args=False)
    merged.component_names = mixtures[0].component_names
    return merged


def _concatenate_rows(arrays: list[Array], row_counts: list[int], rank: int) -> Array:
    """Return one parameter of several sites, with a row axis unless they all share it."""
    first = arrays[0]
    is_equal = (
        x is first or (not is_traced(x, first) and np.array_equal(x, first)) for x in arrays
    )
    if all(is_equal) and np.ndim(first) <= rank:
        return first
    if all(x.ndim == rank for x in arrays):  # `evaluate_rows` then computes only selected rows
        return jnp.stack(arrays)[np.repeat(np.arange(len(arrays)), row_counts)]
    shapes = [(row_count, *first.shape[-rank:]) for row_count in row_counts]
    return jnp.concatenate([*map(jnp.broadcast_to, arrays, shapes, strict=True)])


def _compute_site_density(site: dict[str, Any]) -> Array:
    return site["fn"].log_prob(site["value"]) * (1.0 if site["scale"] is None else site["scale"])


def _read_values(site: dict[str, Any]) -> np.ndarray:
    """Return a copy of the observed table, with NaN where it is masked."""
    name, values = site["name"], site["value"]
    if is_traced(values):
        raise InputError(
            f"The observed value of {name!r} depends on a latent site. Observe the data "
            "themselves, and put the parameter into their distribution."
        )
    values = np.array(
        values.to_numpy(float, na_value=np.nan) if is_frame(values) else values, float
    )
    distribution = site["fn"]
    while isinstance(distribution, WRAPPER_TYPES):
        if isinstance(distribution, dist.MaskedDistribution):
            values[~np.broadcast_to(_compute_mask(distribution, name), values.shape)] = np.nan
        distribution = distribution.base_dist
    if np.isnan(values).all():
        raise InputError(f"Every entry of {name!r} is missing or masked out.")
    return values


def _compute_mask(distribution: dist.MaskedDistribution, name: str) -> np.ndarray:
    """Return the mask, with an axis of length 1 for each event dimension.

    NumPyro does not expose it, so it is applied to a distribution whose log density is 1.
    """
    zeros, probe = np.zeros(distribution.shape()), copy(distribution)
    probe.base_dist = dist.Delta(zeros, np.ones(distribution.batch_shape), distribution.event_dim)
    mask = probe.log_prob(zeros) != 0
    if is_traced(mask):
        raise InputError(
            f"The mask of {name!r} depends on a latent site. Compute it from the data, so that "
            "the same entries are observed in every draw."
        )
    return np.reshape(mask, distribution.batch_shape + (1,) * distribution.event_dim)


def _read_parameters(mixture: MixtureNoise) -> SiteParameters:
    """Return the parameters without row axes of length 1, with a traced `Shat` folded in."""

    def get_parameter(name: str) -> Array:
        array = getattr(mixture, name)
        return array[0] if array.ndim > EVENT_RANKS[name] and len(array) == 1 else array

    V, pi, U = map(get_parameter, SiteParameters._fields)
    if is_traced(mixture.Shat):
        Shat = get_parameter("Shat")
        products = Shat[..., :, None] * Shat[..., None, :]
        V = jnp.multiply(*jnp.broadcast_arrays(V, products))
        if mixture.alpha:
            U = jnp.multiply(*jnp.broadcast_arrays(U, products[..., None, :, :] ** mixture.alpha))
    return SiteParameters(V, pi, U)


def _add_constants(constants: ModelConstants, mixture: MixtureNoise, U: Array) -> ModelConstants:
    constants = constants._replace(
        component_names=mixture.component_names,
        U=np.array(U, float) if U.ndim == 3 and not is_traced(U) else None,
        standard_errors_in_V=is_traced(mixture.Shat),
    )
    if mixture.Shat is None or is_traced(mixture.Shat):
        return constants
    Shat = np.array(mixture.Shat, float) * np.ones((1, *mixture.event_shape))
    if ((Shat == 0) & ~np.isnan(constants.values)).any():
        raise InputError("`Shat` is 0 in an observed entry. Use NaN to make the entry missing.")
    return constants._replace(Shat=Shat, alpha=mixture.alpha)


def standardize_table(constants: ModelConstants, arguments: list[Any]) -> StandardizedData:
    """Divide by the standard errors, and take labels from data frames among the `arguments`.

    `standardize_inputs` does not apply here. It treats placeholders as missing and rejects
    implausible z-scores, whereas the sampler must use exactly the density of the model.
    """
    values, (conditions, index) = constants.values, find_table_labels(constants.tables, arguments)
    R = values.shape[1]
    Shat = np.ones((1, R)) if constants.Shat is None else constants.Shat
    Shat = np.where(np.isfinite(Shat) & (Shat > 0), Shat, np.nan)
    medians = np.nan_to_num(compute_median_standard_errors(values, Shat), nan=1.0)
    Shat = np.where(np.isnan(Shat), medians, Shat)
    preprocessor = Preprocessor(
        conditions=conditions,
        alpha=constants.alpha,
        has_standard_errors=constants.Shat is not None,
        has_df=False,
        median_standard_errors=medians,
        placeholder_thresholds=np.full(R, np.inf),
    )
    return StandardizedData(values / Shat, Shat, preprocessor, index)

"""Builds the groups of a result for ArviZ. Variables by draw and row are lazy."""

from functools import partial
from math import ceil
from typing import NamedTuple

import jax
import numpy as np
import xarray as xr
from numpyro import handlers

from ..data.standardized import StandardizedData
from ..data.validation import check_boolean
from ..likelihood.draws import draw_rows
from ..likelihood.linalg import Array
from ..results.saved_posterior import (
    MIXTURE_DIMS,
    Coordinates,
    build_constant_groups,
    build_draw_dataset,
    build_parameter_group,
    select_evenly,
)
from .bound_model import BoundModel, compute_first_row_parameters, compute_site_outputs
from .inspection import get_table_distribution
from .jax_runtime import jit_in_float64, map_over_draws
from .labels import Dimensions
from .lazy_arrays import build_lazy_array, build_lazy_tables
from .sampler.likelihood import BatchedLikelihood
from .sampler.run import Posterior
from .sites import ModelFunction, Values, get_trace
from .traced_function import call_traced, map_traced, trace_function

_PREDICTIVE_DRAWS = 100  # of each chain
_MIXTURE_DRAWS = 100  # of all chains together; the number that `shrink` uses by default


def select_groups(log_likelihood: bool, log_prior: bool, predictive: bool) -> set[str]:
    """Return the names of the arguments that are True, and raise unless all are booleans."""
    flags = {"log_likelihood": log_likelihood, "log_prior": log_prior, "predictive": predictive}
    return {name for name, flag in flags.items() if check_boolean(flag, name)}


class GroupBuilder(NamedTuple):
    """What the groups of a result are computed from, apart from the draws."""

    function: ModelFunction
    model: BoundModel
    likelihood: BatchedLikelihood | None
    data: StandardizedData  # including the unusable rows, as `coords` does
    coords: Coordinates
    dims: Dimensions
    is_standard_model: bool = False  # whose parameters are reported in the format of `sample`

    @property
    def usable_coords(self) -> Coordinates:
        return {**self.coords, "row": np.asarray(self.coords["row"])[self.data.usable_mask]}

    def build_groups(
        self, posterior: Posterior, requested: set[str], rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        """Return the groups that all results have in common. `requested` adds optional ones."""
        data, name = self.data.drop_unusable_rows(), self.model.layout.observed_name
        thetas, log_weights, statistics, summary = posterior
        sites = compute_site_outputs(self.model, (thetas, log_weights))
        groups = {
            "posterior": self._build_parameters(thetas, sites.values),
            **build_constant_groups(data, self.usable_coords, name, "predictive" in requested),
            "sample_stats": build_draw_dataset({key: ((), x) for key, x in statistics.items()}, {}),
        }
        if summary:
            groups["sample_stats"].attrs = {"rows_in_sampler": len(data.z), **summary}
        if "log_prior" in requested:
            groups["log_prior"] = self._build_site_group(sites.log_priors)
        if "log_likelihood" in requested:
            groups["log_likelihood"] = self._build_log_likelihood(thetas)
        if "predictive" in requested:
            indices = select_evenly(thetas.shape[1], _PREDICTIVE_DRAWS)
            seeds = rng.integers(2**31, size=(len(thetas), len(indices), 1))
            prior_thetas = map_traced(trace_function(self._draw_prior, seeds[0, 0]), (seeds,))
            sites = compute_site_outputs(self.model, (prior_thetas, prior_thetas))
            groups["prior"] = self._build_parameters(prior_thetas, sites.values)
            groups["prior_predictive"] = self._build_predictive(prior_thetas, data, rng)
            tables = self._build_predictive(thetas[:, indices], data, rng)
            groups["posterior_predictive"] = tables.assign_coords(draw=indices)
        return groups

    def build_mixture_group(self, thetas: np.ndarray) -> xr.Dataset:
        """Return the site's parameters in some of the draws (chain, draw, D), for `shrink`."""
        indices = select_evenly(thetas.shape[1], ceil(_MIXTURE_DRAWS / len(thetas)))
        model, thetas, variables = self.model, thetas[:, indices], {}

        def compute_rows(name: str, chain: int, draw: int, rows: np.ndarray) -> np.ndarray:
            return _compute_parameter(model, thetas[chain, draw], rows, name)

        for name, values in compute_first_row_parameters(model, thetas)._asdict().items():
            dims = MIXTURE_DIMS[name]
            if values is not None and values.ndim > 2 + len(dims):  # it differs by row
                shape = (*thetas.shape[:2], len(self.data.z), *values.shape[3:])
                tables = build_lazy_tables(shape, partial(compute_rows, name), f"the rows' {name}")
                variables[name] = ("row", *dims), tables
            elif values is not None:
                variables[name] = dims, values
        group = build_draw_dataset(variables, {**self.coords, "draw": indices})
        return group if model.U is None else group.assign(Ulist=(MIXTURE_DIMS["Ulist"], model.U))

    def _build_parameters(self, thetas: np.ndarray, values: Values) -> xr.Dataset:
        if not self.is_standard_model:
            return self._build_site_group(values)
        noise, pi, _ = compute_first_row_parameters(self.model, thetas)
        return build_parameter_group(noise, pi, self.coords)

    def _build_site_group(self, values: Values) -> xr.Dataset:
        variables = {name: (self.dims[name][: x.ndim - 2], x) for name, x in values.items()}
        return build_draw_dataset(variables, self.coords)

    def _draw_prior(self, seed: Array) -> Array:
        seeded = handlers.seed(self.function, jax.random.key(seed[0]))
        return self.model.layout.to_theta(get_trace(seeded))

    def _draw_table(self, theta: Array, seed: Array) -> Array:
        layout = self.model.layout
        trace = layout.trace_model(self.function, theta)
        distribution = get_table_distribution(trace, layout)
        batch_shape = self.data.z.shape[: 2 - distribution.event_dim]
        return distribution.expand(batch_shape).sample(jax.random.key(seed))

    def _build_log_likelihood(self, thetas: np.ndarray) -> xr.Dataset:
        site_rows = np.flatnonzero(self.data.usable_mask)

        def compute(chains: np.ndarray, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
            selected = np.concatenate(thetas[np.ix_(chains, draws)])
            if self.likelihood is None:
                return _compute_site_log_prob(self.model, selected, site_rows[rows])
            return self.likelihood.compute_pointwise(selected, rows)

        values = build_lazy_array(
            (*thetas.shape[:2], len(site_rows)), compute, "the log-likelihood"
        )
        variables = {self.model.layout.observed_name: (("row",), values)}
        return build_draw_dataset(variables, self.usable_coords)

    def _build_predictive(
        self, thetas: np.ndarray, data: StandardizedData, rng: np.random.Generator
    ) -> xr.Dataset:
        """Return a table for each theta (chain, draw, D), with the missing values of `data`."""
        model, seeds = self.model, rng.integers(2**31, size=thetas.shape[:2])
        # With shared parameters, NumPy needs no array of rows x components, and handles LD scores.
        is_shared = model.is_mixture and model.parameter_shapes.is_shared
        if is_shared:
            V, pi, U = compute_first_row_parameters(model, thetas)
        else:
            draw_site = trace_function(self._draw_table, thetas[0, 0], seeds[0, 0])

        def draw_table(chain: int, draw: int, rows: np.ndarray) -> np.ndarray:
            index = chain, draw
            if is_shared:
                rng = np.random.default_rng(seeds[index])
                components = model.U if U is None else U[index]
                effects, noise, _ = draw_rows(rng, V[index], components, pi[index], len(data.z))
                table = (effects * data.z_per_component + noise) * data.standard_errors
            else:
                table = call_traced(draw_site, thetas[index], seeds[index])[self.data.usable_mask]
            return np.where(np.isnan(data.z), np.nan, table)[rows]

        tables = build_lazy_tables(
            (*seeds.shape, *data.z.shape), draw_table, "the predictive tables"
        )
        variables = {model.layout.observed_name: (("row", "condition"), tables)}
        return build_draw_dataset(variables, self.usable_coords)


def serialize_netcdf(idata: xr.DataTree) -> bytes:
    """Return a file's content. It is built in memory, since HDF5 crashes if a write fails."""
    return bytes(idata.to_netcdf(engine="h5netcdf"))


@partial(jit_in_float64, static_argnums=3)
def _compute_parameter(model: BoundModel, theta: Array, rows: Array, name: str) -> Array:
    return getattr(model.compute_parameters(theta, rows), name)


@map_over_draws
def _compute_site_log_prob(model: BoundModel, theta: Array, rows: Array) -> Array:
    return model.compute_output("row_log_densities", theta, theta)[rows]

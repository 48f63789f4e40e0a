"""`SiteLayout`: a NumPyro model as a function of the vector theta."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers, infer, validation_enabled
from numpyro.distributions import constraints
from numpyro.infer.util import constrain_fn, potential_energy
from numpyro.primitives import Messenger
from scipy.special import softmax

from ..exceptions import InputError
from ..likelihood.linalg import Array
from .distribution import MixtureNoise
from .jax_runtime import HANDLER_LOCK, compute_shapes

type ModelFunction = Callable[[], object]
type Values = dict[str, Array]  # by site name
type Trace = dict[str, dict[str, Any]]

# The radii of successive initial points. The first is near the origin but not on it, where a
# symmetric model has no gradient. The last is that of NumPyro's `init_to_uniform`.
INITIAL_RADII = np.linspace(0.1, 2.0, 40)
# These wrap a distribution for plates, masks and `to_event`.
WRAPPER_TYPES = dist.ExpandedDistribution, dist.MaskedDistribution, dist.Independent


class LatentSite(NamedTuple):
    name: str
    shape: tuple[int, ...]  # of its segment of theta
    is_simplex: bool


@jax.tree_util.register_static
@dataclass(frozen=True)
class SiteLayout:
    """A model's latent sites in the order of theta, and its observed tables."""

    sites: tuple[LatentSite, ...]
    observed_names: tuple[str, ...]

    @classmethod
    def from_model(cls, model: ModelFunction) -> SiteLayout:
        """Trace the model without computing anything, and check that NUTS can sample it."""

        def build_layout() -> SiteLayout:
            seeded = handlers.seed(model, 0)
            trace = get_trace(handlers.substitute(seeded, substitute_fn=infer.init_to_feasible))
            observed_names = _find_observed_tables(trace)
            return cls(_list_latent_sites(trace), observed_names)

        return compute_shapes(build_layout)

    @property
    def observed_name(self) -> str:
        """The name of the table that has the rows of all observed sites."""
        return "+".join(self.observed_names)

    @property
    def size(self) -> int:
        return sum(prod(site.shape) for site in self.sites)

    @property
    def monitored_sites(self) -> list[LatentSite]:
        """The sites that diagnostics apply to. Weights count only if there are no other sites.

        Among a hundred negligible weights, one would fail any check by chance.
        """
        return [site for site in self.sites if not site.is_simplex] or list(self.sites)

    @property
    def monitored_mask(self) -> np.ndarray:
        return self.repeat_by_site([site in self.monitored_sites for site in self.sites])

    @property
    def simplex_mask(self) -> np.ndarray:
        return self.repeat_by_site([site.is_simplex for site in self.sites])

    def repeat_by_site(self, values: list[Any]) -> np.ndarray:
        """Expand one value per site to one per entry of theta."""
        return np.repeat(values, [prod(site.shape) for site in self.sites])

    def split(self, theta: Array) -> dict[LatentSite, Array]:
        """Return each site's segment of theta (..., D), in the site's shape."""
        segments, start = {}, 0
        for site in self.sites:
            stop = start + prod(site.shape)
            segments[site] = theta[..., start:stop].reshape((*theta.shape[:-1], *site.shape))
            start = stop
        return segments

    def generate_initial_points(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield random values of theta, at increasing distances from the origin."""
        for radius in INITIAL_RADII:
            segments = self.split(rng.uniform(-radius, radius, self.size)).items()
            values = [softmax(x, axis=-1) if site.is_simplex else x for site, x in segments]
            yield np.concatenate(values, axis=None)

    def to_theta(self, trace: Trace) -> Array:
        """Return theta for the values of the latent sites in a trace."""
        segments = []
        for name, _, is_simplex in self.sites:
            value, support = trace[name]["value"], trace[name]["fn"].support
            segments.append(jnp.ravel(value if is_simplex else dist.biject_to(support).inv(value)))
        return jnp.concatenate(segments)

    def trace_model(
        self, model: ModelFunction, theta: Array, values: Values | None = None
    ) -> Trace:
        """Run the model at theta, except for the sites with `values`, and return its trace."""
        values = values or {}
        weights, unconstrained = self._split_by_support(theta)
        unconstrained = {name: x for name, x in unconstrained.items() if name not in values}
        tracer = handlers.trace(handlers.substitute(model, weights | values))
        with HANDLER_LOCK, validation_enabled(False):
            constrain_fn(tracer, (), {}, unconstrained)
        return tracer.trace

    def compute_log_density(
        self, model: ModelFunction, theta: Array, log_weights: Array
    ) -> tuple[Array, Trace]:
        """Return the log density at theta without the mixture tables' terms, and the trace.

        `log_weights` (D,) has the logarithms of the simplex entries of theta.
        """
        weights, unconstrained = self._split_by_support(theta)
        log_weights, _ = self._split_by_support(log_weights)
        tracer = handlers.trace(handlers.substitute(model, weights))
        override = _DensityOverride(tracer, log_weights, self.observed_names)
        with HANDLER_LOCK, validation_enabled(False):
            log_density = -potential_energy(override, (), {}, unconstrained)
        for name, distribution in override.excluded_distributions.items():
            tracer.trace[name]["fn"] = distribution
        return log_density, tracer.trace

    def _split_by_support(self, theta: Array) -> tuple[Values, Values]:
        segments = self.split(theta).items()
        return (
            {site.name: x for site, x in segments if site.is_simplex},
            {site.name: x for site, x in segments if not site.is_simplex},
        )


def get_trace(model: ModelFunction) -> Trace:
    with HANDLER_LOCK:
        return handlers.trace(model).get_trace()


def is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def is_plain_mixture(site: dict[str, Any]) -> bool:
    """Return whether a site has MixtureNoise's density, which a subclass or `scale` may change."""
    log_prob = type(unwrap_distribution(site["fn"])).log_prob
    return log_prob is MixtureNoise.log_prob and site["scale"] is None


def unwrap_distribution(distribution: dist.Distribution) -> Any:
    """Return the distribution under any plates, masks and `to_event`."""
    while isinstance(distribution, WRAPPER_TYPES):
        distribution = distribution.base_dist
    return distribution


def _list_latent_sites(trace: Trace) -> tuple[LatentSite, ...]:
    sites = []
    for site in filter(is_latent, trace.values()):
        support, shape = site["fn"].support, jnp.shape(site["value"])
        if support.is_discrete:
            raise InputError(
                f"The latent site {site['name']!r} is discrete, and NUTS needs continuous ones. "
                "Marginalize it, as MixtureNoise does with a row's component."
            )
        is_simplex = getattr(support, "base_constraint", support) == constraints.simplex
        if not is_simplex:
            shape = dist.biject_to(support).inverse_shape(shape)
        sites.append(LatentSite(site["name"], tuple(shape), is_simplex))
    if not sites:
        raise InputError("`model` has no latent site, so there is nothing to sample.")
    return tuple(sites)


def _find_observed_tables(trace: Trace) -> tuple[str, ...]:
    observed_names = [name for name, site in trace.items() if site.get("is_observed")]
    names = tuple(name for name in observed_names if np.ndim(trace[name]["value"]) == 2)
    if not names or (len(names) > 1 and not all(is_plain_mixture(trace[x]) for x in names)):
        raise InputError(
            "`model` must have one observed site of rows by conditions, or several that are each "
            f"a MixtureNoise; got the observed sites {observed_names}. Pass the data as its "
            "arguments."
        )
    for name in names:
        distribution, shape = trace[name]["fn"], np.shape(trace[name]["value"])
        density_shape = np.broadcast_shapes(
            distribution.batch_shape, shape[: 2 - distribution.event_dim]
        )
        if density_shape not in (shape[:1], shape):
            raise InputError(
                f"The site {name!r} must give each row its own density; got log_prob of shape "
                f"{density_shape}. Put the rows in a numpyro.plate, not in the event."
            )
    return names


class _DensityOverride(Messenger):
    """Masks the mixture tables, and computes Dirichlet densities from the log weights.

    Under a small concentration, the weights themselves underflow.
    """

    def __init__(
        self, model: ModelFunction, log_weights: Values, table_names: tuple[str, ...]
    ) -> None:
        super().__init__(model)
        self.log_weights = log_weights
        self.table_names = table_names
        self.excluded_distributions: dict[str, dist.Distribution] = {}

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample":
            return
        base = (
            msg["fn"].base_dist if isinstance(msg["fn"], dist.ExpandedDistribution) else msg["fn"]
        )
        if msg["name"] in self.table_names and is_plain_mixture(msg):
            self.excluded_distributions[msg["name"]] = msg["fn"]
            msg["fn"] = msg["fn"].mask(False)
        elif msg["name"] in self.log_weights and isinstance(base, dist.Dirichlet):
            log_weights, gammaln = self.log_weights[msg["name"]], jax.scipy.special.gammaln
            concentration = jnp.broadcast_to(base.concentration, log_weights.shape)
            terms = (concentration - 1) * log_weights - gammaln(concentration)
            log_density = terms.sum(axis=-1) + gammaln(concentration.sum(axis=-1))
            msg["fn"] = dist.Delta(msg["value"], log_density, event_dim=1)

"""`BoundModel`: a NumPyro model with its arguments, in the form that the sampler evaluates."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..likelihood.blocks import Block, SharedBlock
from ..likelihood.components import ComponentArrays, ComponentSet
from ..likelihood.linalg import Array
from ..likelihood.weighted_dataset import WeightedDataset
from .distribution import EVENT_RANKS
from .jax_kernels import build_kernel
from .jax_runtime import map_over_draws
from .sites import SiteLayout, Values
from .traced_function import TracedFunction

# Performance only. With a factorization for each row, rank-one updates are faster beyond this.
_MAX_DENSE_CONDITIONS = 3


class SiteParameters(NamedTuple):
    """The parameters of a MixtureNoise site. One that varies by row has a leading row axis."""

    V: Array  # (R, R)
    pi: Array  # (K,)
    Ulist: Array = None  # (K, R, R)

    @property
    def has_shared_weights(self) -> bool:
        return self.pi.ndim == 1

    @property
    def has_shared_covariances(self) -> bool:
        return self.V.ndim == 2 and self.Ulist.ndim == 3

    @property
    def is_shared(self) -> bool:
        return self.has_shared_weights and self.has_shared_covariances


class ModelOutputs(NamedTuple):
    """All that is read from a model at one theta."""

    values: Values  # of the latent and deterministic sites
    log_priors: Values  # of the latent sites, in their own coordinates
    log_density: Array  # of theta, without the terms of a MixtureNoise table
    parameters: SiteParameters | None = None  # if the table's distribution is a MixtureNoise
    row_log_densities: Array = None  # otherwise


class BoundModel(NamedTuple):
    """A model, with direct access to the parameters of its observed table.

    It is a pytree, so models that differ only in their numbers share their compiled code.
    """

    function: TracedFunction  # from theta and its log weights to `ModelOutputs`
    layout: SiteLayout
    # These three are set if the components depend on neither theta nor the row.
    U: Array = None  # (K, R, R)
    components: ComponentArrays | None = None
    component_order: Array = None  # (K,): the indices in U of `components`

    @property
    def is_mixture(self) -> bool:
        return self.parameter_shapes is not None

    @property
    def parameter_shapes(self) -> SiteParameters:
        return self.function.shapes.parameters

    def with_fixed_components(self, U: np.ndarray, dataset: WeightedDataset) -> BoundModel:
        """Return the model with U (K, R, R) in the form that is fastest on `dataset`."""
        if self.parameter_shapes.V.ndim == 2 and dataset.has_shared_noise:
            component_set = dataset.build_component_set(U)
        else:
            is_dense = dataset.R <= _MAX_DENSE_CONDITIONS and dataset.prefers_dense_components(U)
            component_set = ComponentSet(U, use_rank_one=not is_dense)
        components, order = component_set.select(np.arange(len(U)))
        return self._replace(U=U, components=components, component_order=order)

    def compute_output(self, name: str, theta: Array, log_weights: Array) -> Any:
        """Compute one field of `ModelOutputs`. Only prior densities read `log_weights`."""
        return self.function.select(lambda outputs: getattr(outputs, name))(theta, log_weights)

    def compute_parameters(self, theta: Array, rows: Array) -> SiteParameters:
        """Return the parameters of these rows. Fixed components are None."""
        names = SiteParameters._fields[: 3 if self.U is None else 2]
        function = self.function.select(lambda outputs: outputs.parameters[: len(names)])
        shapes = zip(names, function.shapes, strict=True)
        axes = [0 if shape.ndim > EVENT_RANKS[name] else None for name, shape in shapes]
        return SiteParameters(*function(theta, theta, axes=axes, rows=rows))

    def compute_mixture_terms(
        self, parameters: SiteParameters, block: Block
    ) -> tuple[Array, Array]:
        """Return the block's log densities (K, n) and pi (K, 1 or n), in `component_order`."""
        components, pi = self.components, jnp.atleast_2d(parameters.pi).T
        if components is None:
            components = ComponentArrays(jnp.moveaxis(parameters.Ulist, -3, -1))
        else:
            pi = pi[self.component_order]
        return _compute_log_densities(block, parameters.V, components), pi


@map_over_draws
def compute_first_row_parameters(model: BoundModel, theta: Array) -> SiteParameters:
    """Return the parameters of the first row in each draw. Fixed components are None."""
    return model.compute_parameters(theta, np.arange(1))


@map_over_draws
def compute_site_outputs(model: BoundModel, point: tuple[Array, Array]) -> ModelOutputs:
    """Return the outputs that have no rows, in each draw of theta and its log weights."""
    return ModelOutputs(*model.function.select(lambda outputs: outputs[:3])(*point))


def _compute_log_densities(block: Block, V: Array, components: ComponentArrays) -> Array:
    """Return the log densities (K, n). V and `components.dense` may have a leading row axis."""
    if components.dense.ndim == 3:
        kernel = build_kernel(V, block.z_per_effect, block.observed_mask, components)
        return kernel.compute_log_densities(block)
    z_per_effect = jnp.broadcast_to(block.z_per_effect, block.z.shape)
    observed_mask = jnp.broadcast_to(block.observed_mask, block.z.shape)
    V = jnp.broadcast_to(V, (block.size, *V.shape[-2:]))
    single_rows = SharedBlock(
        block.z.T[..., None], z_per_effect.T[..., None], observed_mask.T[..., None]
    )
    return jax.vmap(_compute_log_densities)(single_rows, V, components)[..., 0].T

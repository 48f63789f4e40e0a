"""`MixtureNoise`: the likelihood as a NumPyro distribution."""

from collections import OrderedDict
from collections.abc import Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from ..data.arrays import is_frame
from ..data.matrices import Covariances, stack_covariances
from ..exceptions import InputError
from ..likelihood.blocks import SharedBlock
from ..likelihood.components import ComponentArrays
from ..likelihood.draws import compute_square_roots
from ..likelihood.linalg import Array
from ..shrinkage.effects import Effects
from ..shrinkage.given_parameters import compute_effects
from .jax_kernels import build_kernel
from .jax_runtime import is_traced, make_array_views

# The number of trailing dimensions that each parameter has for a single row.
EVENT_RANKS = {"V": 2, "pi": 1, "Ulist": 3, "Shat": 1}

_RIDGE_PER_CONDITION = 1  # in units of the machine epsilon, relative to a component's diagonal

# True while a model runs whose arguments JAX does not trace, so that no dict has been reordered.
DICT_ORDER_IS_INTACT = ContextVar("dict_order_is_intact", default=False)


def _flatten_covariances(matrices: Covariances) -> tuple[list[Any], Any]:
    return list(matrices.values()), (tuple(matrices), matrices.conditions, matrices.alpha)


def _unflatten_covariances(metadata: Any, values: Any) -> Covariances:
    names, conditions, alpha = metadata
    return Covariances(zip(names, values, strict=True), conditions, alpha)


# JAX sorts a plain dict's keys, which would permute the components relative to pi.
jax.tree_util.register_pytree_node(Covariances, _flatten_covariances, _unflatten_covariances)


class MixtureNoise(Distribution):
    """A row of effects from a mixture of zero-mean normals, plus correlated noise.

    The density is ``sum_k pi[k] N(0, Ulist[k] + V)``. A NaN in a value is a missing entry, and is
    marginalized exactly. The leading dimensions of all arrays broadcast.

    Parameters
    ----------
    V : (..., R, R)
        The covariance of the noise on the z scale, usually a correlation matrix.
    pi : (..., K)
    Ulist : (..., K, R, R), or a dict or list of R x R matrices
    Shat : (..., R), optional
        Standard errors, if the values are effects. NaN or infinity makes an entry missing.
    alpha : float, optional
        The components describe ``effect / Shat**alpha``. The default is the `alpha` that `Ulist`
        records, as ``fit.Ulist`` does, and otherwise 0.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "V": constraints.positive_definite,
        "pi": constraints.simplex,
    }
    support = constraints.real_vector
    pytree_data_fields = ("V", "pi", "Ulist", "Shat")
    pytree_aux_fields = ("alpha", "component_names")

    def __init__(
        self,
        V: Any,
        pi: Any,
        Ulist: Any,
        Shat: Any = None,
        alpha: float | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self.V = _to_array(V)
        self.pi = _to_array(pi)
        self.Ulist = _to_array(stack_components(Ulist))
        self.component_names = tuple(map(str, Ulist)) if isinstance(Ulist, Mapping) else None
        self.Shat = None if Shat is None else _validate_standard_errors(Shat)
        self.alpha = resolve_alpha(alpha, Ulist)
        if not 0 <= self.alpha <= 1:
            raise InputError(f"`alpha` must be in [0, 1]; got {alpha!r}.")
        self._check_shapes()
        batch_shape = jnp.broadcast_shapes(*self._get_batch_shapes())
        super().__init__(batch_shape, self.V.shape[-1:], validate_args=validate_args)

    def _check_shapes(self) -> None:
        K, R = self.pi.shape[-1:], self.V.shape[-1:]
        if not (K and R) or self.V.shape[-2:] != R + R or self.Ulist.shape[-3:] != K + R + R:
            raise InputError(
                "`V`, `pi` and `Ulist` must have shapes (..., R, R), (..., K) and (..., K, R, R); "
                f"got {self.V.shape}, {self.pi.shape} and {self.Ulist.shape}."
            )
        if self.Shat is not None and self.Shat.shape[-1:] not in (R, (1,)):
            raise InputError(f"`Shat` must have shape (..., {R[0]}); got {self.Shat.shape}.")

    @property
    def _standard_errors(self) -> Array:
        return np.ones(1, np.float32) if self.Shat is None else self.Shat

    def _get_arrays(self) -> tuple[Array, ...]:
        return self.V, self.pi, self.Ulist, self._standard_errors

    def _get_batch_shapes(self) -> list[tuple[int, ...]]:
        ranks = EVENT_RANKS.values()
        return [x.shape[:-rank] for x, rank in zip(self._get_arrays(), ranks, strict=True)]

    def _validate_sample(self, value: Any) -> Any:
        value = _to_array(value)
        return super()._validate_sample(jnp.where(jnp.isnan(value), 0, value))

    @validate_sample
    def log_prob(self, value: Any) -> Array:
        value = _to_array(value)
        if value.shape[-1:] != self.event_shape:
            raise InputError(
                f"Each row must have {self.event_shape[0]} values; got shape {value.shape}."
            )
        if not is_traced(value, self.Shat):
            is_complete = np.isfinite(value).all() and np.isfinite(self._standard_errors).all()
            return self.compute_log_prob(value, bool(is_complete))
        return jax.lax.cond(
            jnp.isfinite(value).all() & jnp.isfinite(self._standard_errors).all(),
            lambda: self.compute_log_prob(value, is_complete=True),
            lambda: self.compute_log_prob(value, is_complete=False),
        )

    def compute_log_prob(self, value: Array, is_complete: bool) -> Array:
        """Compute `log_prob`. If no entry is missing, rows can share their factorizations."""
        dtype = jnp.result_type(*self._get_arrays(), value, float)
        arrays = [jnp.asarray(x, dtype) for x in (*self._get_arrays(), value)]
        log_density = partial(_compute_log_density, alpha=self.alpha, is_complete=is_complete)
        shape = jnp.broadcast_shapes(self.batch_shape, value.shape[:-1])
        if self.V.shape[:-2] in ((), shape) and self.Ulist.ndim == 3:
            return log_density(*arrays)
        batch_ranks = [*map(len, self._get_batch_shapes()), value.ndim - 1]
        aligned = [
            x[(None,) * (max(batch_ranks) - rank)]
            for x, rank in zip(arrays, batch_ranks, strict=True)
        ]
        return jnp.vectorize(log_density, signature="(r,r),(k),(k,r,r),(s),(r)->()")(*aligned)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        shape = (*sample_shape, *self.batch_shape)
        dtype = jnp.result_type(*self._get_arrays(), float)
        arrays = (
            jnp.asarray(x, dtype)[(None,) * (len(shape) + rank - x.ndim)]
            for x, rank in zip(self._get_arrays(), EVENT_RANKS.values(), strict=True)
        )
        return _draw_rows(key, *arrays, alpha=self.alpha, shape=shape)

    def posterior(self, value: Any, *, covariance: bool = False) -> Effects:
        """Compute the posterior of the effects in these rows, given V, pi and the components.

        It runs in NumPy in double precision, so it cannot be called under `jit`. V is used as it
        is, even if it is underdispersed.

        Parameters
        ----------
        value : (..., R)
            It broadcasts with the distribution's batch. A data frame gives labelled tables.
        covariance : bool
            As for `shrink`.
        """
        arrays = self.V, self.pi, self.Ulist, self.Shat
        if is_traced(value, *arrays):
            raise InputError(
                "posterior needs known arrays, and JAX is tracing these. Call it outside jit, "
                "with draws of V and pi, or pass the result of sample_model to shrink."
            )
        value = value if is_frame(value) else np.asarray(value, float)
        return compute_effects(value, *arrays, self.alpha, self.batch_shape, covariance)

    @property
    def mean(self) -> Array:
        return jnp.zeros(self.shape(), jnp.result_type(self.V, float))

    @property
    def variance(self) -> Array:
        broadcast = partial(jnp.broadcast_to, shape=self.shape())
        effects = broadcast(jnp.einsum("...k,...kaa->...a", self.pi, self.Ulist))
        noise = broadcast(jnp.diagonal(self.V, axis1=-2, axis2=-1))
        standard_errors = broadcast(self._standard_errors)
        return effects * standard_errors ** (2 * self.alpha) + noise * standard_errors**2


def mix_components(log_densities: Array, pi: Array) -> tuple[Array, Array]:
    """Return each row's mixture log density (n,), and its gradient in pi (K, n).

    `log_densities` (K, n) are those under each component, and `pi` is (K, 1 or n).
    """
    # The weights stay outside the logarithm, which keeps the gradient correct at a weight of 0.
    offset = jax.lax.stop_gradient((log_densities + jnp.log(pi)).max(axis=0))
    # The cap prevents 0 * infinity, where a component without weight is by far the most likely.
    log_ratios = log_densities - offset[None]
    cap = 0.99 * float(np.log(jnp.finfo(log_ratios.dtype).max))
    densities = jnp.exp(jnp.where(log_ratios > cap, cap, log_ratios))
    if pi.shape[1] == 1:  # XLA's matrix product is faster than its reduction
        mixture = jnp.matmul(pi[:, 0], densities, precision="highest")
    else:
        mixture = (pi * densities).sum(axis=0)
    return offset + jnp.log(mixture), densities / mixture[None]


def resolve_alpha(alpha: float | None, Ulist: Any) -> float:
    """Return `alpha` if it is given, or else the one that `Ulist` records, or else 0."""
    return float((getattr(Ulist, "alpha", None) or 0) if alpha is None else alpha)


def stack_components(Ulist: Any) -> Array:
    """Return the components as one array. A dict or list of concrete matrices is validated."""
    if isinstance(Ulist, Mapping):
        _check_dict_order(Ulist)
        matrices = list(Ulist.values())
    elif isinstance(Ulist, list | tuple):
        matrices = list(Ulist)
    else:
        return Ulist
    if is_traced(matrices):
        return jnp.stack([jnp.asarray(U) for U in matrices], axis=-3)
    is_float32 = all(getattr(U, "dtype", None) == np.float32 for U in matrices)
    return stack_covariances(Ulist)[1].astype(np.float32 if is_float32 else float)


def _check_dict_order(Ulist: Mapping[Any, Any]) -> None:
    """Raise if JAX may have sorted the keys. Traced entries in any other order are intact."""
    if isinstance(Ulist, Covariances | OrderedDict) or DICT_ORDER_IS_INTACT.get():
        return
    keys = [key for key, matrix in Ulist.items() if is_traced(matrix)]
    try:
        is_sorted = keys == sorted(keys)
    except TypeError:  # JAX cannot have sorted them either
        return
    if len(keys) > 1 and is_sorted:
        raise InputError(
            f"`Ulist` is a plain dict of traced matrices with sorted keys ({keys[0]!r}, "
            f"{keys[1]!r}, ...). JAX sorts the keys of a dict passed to jit, as with "
            "jit_model_args=True, so the components may no longer be in the order of pi. Pass "
            "collections.OrderedDict(Ulist) or list(Ulist.values()), converted outside jit."
        )


def _to_array(values: Any) -> Array:
    """Convert to an array. Concrete input becomes NumPy, so that it can be inspected under jit."""
    if isinstance(values, jax.Array):
        return values
    return jnp.asarray(values) if is_traced(values) else make_array_views(np.asarray(values))


def _validate_standard_errors(Shat: Any) -> Array:
    Shat = _to_array(Shat)
    # Zero is allowed, since tables often have it beside a missing effect.
    if not is_traced(Shat) and (np.asarray(Shat) < 0).any():
        raise InputError(f"`Shat` must be positive; got {np.nanmin(np.asarray(Shat)):g}.")
    return Shat if Shat.ndim else Shat[None]


# Without these two uses of jit, NumPyro's initialization compiles each operation by itself.
@partial(jax.jit, static_argnames=("alpha", "shape"))
def _draw_rows(
    key: Array, V: Array, pi: Array, U: Array, Shat: Array, alpha: float, shape: tuple[int, ...]
) -> Array:
    """Draw rows (*shape, R). Each array has as many leading dimensions as `shape`."""
    component_key, normal_key = jax.random.split(key)
    components = jax.random.categorical(component_key, jnp.log(pi), shape=shape)
    roots = jnp.take_along_axis(compute_square_roots(U), components[..., None, None, None], -3)
    normals = jax.random.normal(normal_key, (2, *shape, V.shape[-1], 1), V.dtype)
    effects = (roots[..., 0, :, :] @ normals[0])[..., 0]
    noise = (jnp.linalg.cholesky(V) @ normals[1])[..., 0]
    return jnp.where(jnp.isfinite(Shat), effects * Shat**alpha + noise * Shat, jnp.nan)


@partial(jax.jit, static_argnames=("alpha", "is_complete"))
def _compute_log_density(
    V: Array, pi: Array, U: Array, Shat: Array, value: Array, alpha: float, is_complete: bool
) -> Array:
    """Compute the log density for one U (K, R, R), and either one V or a V for each row."""
    R = V.shape[-1]
    shape = jnp.broadcast_shapes(V.shape[:-2], pi.shape[:-1], Shat.shape[:-1], value.shape[:-1])

    def move_rows_last(array: Array, size: int) -> Array:
        """Return (size, n), or (size, 1) for an array that all rows share."""
        batch_shape = shape if array.ndim > 1 else ()
        return jnp.broadcast_to(array, (*batch_shape, size)).reshape(-1, size).T

    value = move_rows_last(jnp.broadcast_to(value, (*shape, R)), R)
    Shat = move_rows_last(Shat, R)
    observed_mask = jnp.ones((R, 1), V.dtype)
    if not is_complete:
        is_observed = ~jnp.isnan(value) & jnp.isfinite(Shat)
        value = jnp.where(is_observed, value, 0)
        Shat = jnp.where(is_observed, Shat, 1)
        observed_mask = is_observed.astype(V.dtype)
    z_per_effect = observed_mask if alpha == 1 else observed_mask * Shat ** (alpha - 1)
    observed_mask = jnp.broadcast_to(observed_mask, z_per_effect.shape)
    # Rounding can make a large singular component plus V indefinite, unless its diagonal grows.
    ridge = _RIDGE_PER_CONDITION * R * jnp.finfo(U.dtype).eps * np.eye(R, dtype=U.dtype)
    components = ComponentArrays(jnp.moveaxis(U + U * ridge[None], 0, 2))
    kernel = build_kernel(V, z_per_effect, observed_mask, components)
    block = SharedBlock(value / Shat, z_per_effect, observed_mask)  # the kernel reads only z
    weights = move_rows_last(pi, len(U))
    log_densities, _ = mix_components(kernel.compute_log_densities(block), weights)
    return (log_densities - jnp.log(Shat).sum(axis=0)).reshape(shape)

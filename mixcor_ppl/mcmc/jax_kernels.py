"""The kernels' factorizations, in forms that XLA compiles and differentiates quickly."""

from functools import reduce
from itertools import batched
from operator import mul
from typing import Any

import jax
import jax.numpy as jnp

from ..likelihood.components import ComponentArrays
from ..likelihood.kernels import Kernel, PerRowKernel, SharedKernel
from ..likelihood.linalg import Array

_MAX_UNROLLED_CONDITIONS = 6  # Performance only. The compiled code grows as R^3.


def build_kernel(
    noise: Array, z_per_effect: Array, observed_mask: Array, components: ComponentArrays
) -> Kernel:
    """Return the kernel for the noise (R, R) or (n, R, R), and the two arrays (R, 1 or n)."""
    noise = jnp.moveaxis(noise.reshape(-1, *noise.shape[-2:]), 0, 2)
    row_count = max(noise.shape[2], z_per_effect.shape[1])
    z_per_effect = jnp.broadcast_to(z_per_effect, (len(noise), row_count))
    kernel_type = _SweepKernel if row_count == 1 else _UnrolledKernel
    return kernel_type(noise, z_per_effect, observed_mask, components)


class _SweepKernel(SharedKernel):
    """A `SharedKernel` whose compiled code does not grow with the number of conditions."""

    def _invert_covariances(self, covariances: Array) -> tuple[Array, Array]:
        precisions, log_det = _invert_by_sweeps(covariances)
        return precisions, self._log_constant - 0.5 * log_det


@jax.custom_jvp
def _invert_by_sweeps(A: Array) -> tuple[Array, Array]:
    """Return the inverses and log determinants of matrices (R, R, K, m), by the sweep operator."""

    def sweep(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        A, log_det = state
        is_pivot, pivot = (jnp.arange(len(A)) == j)[:, None, None], A[j, j]
        column = jnp.where(is_pivot, -1, A[j])
        A = jnp.where(is_pivot[None] | is_pivot[:, None], 0, A)
        return A - column[None] * (column / pivot[None])[:, None], log_det + jnp.log(pivot)

    A, log_det = jax.lax.fori_loop(0, len(A), sweep, (A, jnp.zeros_like(A[0, 0])))
    return -A, log_det


@_invert_by_sweeps.defjvp
def _differentiate_inverse(primals: tuple, tangents: tuple) -> tuple:
    (P, log_det), (dA,) = _invert_by_sweeps(*primals), tangents
    dP = -jnp.einsum("ab...,bc...,cd...->ad...", P, dA, P)
    return (P, log_det), (dP, (P * dA).sum(axis=(0, 1)))


class _UnrolledKernel(PerRowKernel):
    """A `PerRowKernel` that eliminates entry by entry, if all components are dense.

    The gradient of a factorization that writes into an array is several times as slow.
    """

    def compute_log_densities(self, block: Any) -> Array:
        if self.rank_one is not None or self.R > _MAX_UNROLLED_CONDITIONS:
            return super().compute_log_densities(block)
        U, factors = self.components.dense, self.z_per_effect
        entries = {  # of the lower triangle, each (G, n)
            (a, b): U[a, b][:, None] * (factors[a] * factors[b])[None] + self.covariance[a, b][None]
            for a in range(self.R)
            for b in range(a + 1)
        }
        residuals, distance = list(block.z[:, None]), 0.0
        for j in range(self.R):
            distance += residuals[j] ** 2 / entries[j, j]
            for a in range(j + 1, self.R):
                multiplier = entries[a, j] / entries[j, j]
                residuals[a] = residuals[a] - multiplier * residuals[j]
                for b in range(j + 1, a + 1):
                    entries[a, b] = entries[a, b] - multiplier * entries[b, j]
        # Logarithms dominate the cost. A product of two pivots is safe even in single precision.
        pivots = (entries[j, j] for j in range(self.R))
        log_det = sum(jnp.log(reduce(mul, pair)) for pair in batched(pivots, 2, strict=False))
        return self._log_constant - 0.5 * (distance + log_det)

"""LD-weighted components: effects whose probability, not size, grows with the LD score.

A variant in strong LD is correlated with more causal variants. If these are many, its signal is
their sum, whose variance grows with the score; that is an ordinary component. If they are few, it
is correlated with one or none, and the probability of one grows with the score. In both cases the
mean square of z is linear in the score, which identifies the noise.
"""

from collections.abc import Callable
from operator import add
from typing import Any, NamedTuple

import numpy as np

from .blocks import Block
from .components import ComponentArrays, ComponentCounts, ComponentSet

# Beyond this log-likelihood ratio, the smaller term of a sum is lost to rounding.
_MAX_LOG_RATIO = 40.0


class LDComponentArrays(NamedTuple):
    """The input of `LDWeightedKernel`."""

    ordinary: ComponentArrays
    ld_weighted: ComponentArrays  # followed by the null
    max_relative_ld: float  # the relative score at which an LD-weighted effect has probability 1

    @property
    def counts(self) -> ComponentCounts:
        return ComponentCounts(
            *map(add, self.ordinary.counts, self.ld_weighted.counts, strict=True)
        )


class LDComponentSet(ComponentSet):
    """The components of `base`, followed by an LD-weighted copy of those at `parent_indices`.

    The copy of component k has the density p N(0, U_k + N) + (1 - p) N(0, N), where p is the
    row's relative LD score over `max_relative_ld`.
    """

    def __init__(
        self, base: ComponentSet, parent_indices: np.ndarray, max_relative_ld: float
    ) -> None:
        self.base = base
        self.parent_indices = parent_indices
        self.max_relative_ld = max_relative_ld
        self.U = np.concatenate([base.U, base.U[parent_indices]])
        self.direction_ids = np.append(base.direction_ids, base.direction_ids[parent_indices])
        copies_and_null = np.concatenate([base.U[parent_indices], np.zeros_like(base.U[:1])])
        self._copies = ComponentSet(copies_and_null, base.use_rank_one)

    def to_base_weights(self, pi: np.ndarray) -> np.ndarray:
        """Return the weights of the base components in a row with the mean LD score."""
        base_pi, copy_pi = np.split(pi.copy(), [len(self.base)])
        null_index = np.einsum("kaa->k", self.base.U).argmin()
        base_pi[self.parent_indices] += copy_pi / self.max_relative_ld
        base_pi[null_index] += copy_pi.sum() * (1 - 1 / self.max_relative_ld)
        return base_pi

    def select(self, indices: np.ndarray) -> tuple[LDComponentArrays, np.ndarray]:  # type: ignore[override]
        K, null_index = len(self.base), len(self.parent_indices)
        ordinary, ordinary_order = self.base.select(indices[indices < K])
        copies, copy_order = self._copies.select(np.append(indices[indices >= K] - K, null_index))
        arrays = LDComponentArrays(ordinary, copies, self.max_relative_ld)
        return arrays, np.concatenate([ordinary_order, copy_order[:-1] + K])


class LDWeightedKernel:
    """The densities of ordinary and LD-weighted components, at the LD scores of a block.

    `build_kernel(block, noise, components)` makes the kernel of each of the two kinds.
    """

    def __init__(
        self,
        block: Block,
        noise: np.ndarray,
        components: LDComponentArrays,
        build_kernel: Callable[..., Any],
    ) -> None:
        self._effect_probability = block.relative_ld / components.max_relative_ld
        counts = components.ordinary.counts
        self._ordinary_count = counts.dense + counts.rank_one
        self._ordinary = build_kernel(block, noise, components.ordinary)
        unscaled = block._replace(z_per_effect=block.z_per_effect / np.sqrt(block.relative_ld))
        self._ld_weighted = build_kernel(unscaled, noise, components.ld_weighted)

    def compute_log_densities(self, block: Block) -> np.ndarray:
        """Return the log density of each row under each component: (K, n)."""
        log_densities, effect_terms = self._compute_effect_terms(block)
        effect_terms += 1 - self._effect_probability
        log_densities += np.log(effect_terms, out=effect_terms)
        if not self._ordinary_count:
            return log_densities
        return np.concatenate([self._ordinary.compute_log_densities(block), log_densities])

    def compute_gradient(self, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        """Return the gradient (R, R) in the noise covariance."""
        parts = self._split_responsibilities(block, responsibilities)
        return np.sum([kernel.compute_gradient(block, part) for kernel, part in parts], axis=0)

    def compute_row_scores(self, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        """Return each row's term of the gradient: (n, R, R)."""
        parts = self._split_responsibilities(block, responsibilities)
        return np.sum([kernel.compute_row_scores(block, part) for kernel, part in parts], axis=0)

    def _split_responsibilities(
        self, block: Block, responsibilities: np.ndarray
    ) -> list[tuple[Any, np.ndarray]]:
        """Return each kernel with its responsibilities; a copy's divide into effect and null."""
        _, effect_terms = self._compute_effect_terms(block)
        null_term = 1 - self._effect_probability
        ordinary, copies = np.split(responsibilities, [self._ordinary_count])
        copies = copies / (effect_terms + null_term)
        ld_weighted = np.vstack([copies * effect_terms, copies.sum(axis=0) * null_term])
        parts = (self._ordinary, ordinary), (self._ld_weighted, ld_weighted)
        return [(kernel, part) for kernel, part in parts if len(part)]

    def _compute_effect_terms(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return a reference log density, and p times each copy's effect density relative to it.

        The reference is the null's density, unless the ratio to that would overflow.
        """
        log_densities = self._ld_weighted.compute_log_densities(block)
        effects, null = log_densities[:-1], log_densities[-1]
        ratios = np.exp((effects - null).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO))
        return np.maximum(effects - _MAX_LOG_RATIO, null), self._effect_probability * ratios

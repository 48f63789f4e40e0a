"""Blocks of rows on the z scale, with shared or with per-row noise.

A block carries each row's weight and its index in the table, so no reordering or subsampling can
separate a row from them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .components import ComponentArrays
from .kernels import PerRowKernel, SharedKernel
from .linalg import Array, compute_outer_products

Index = slice | np.ndarray


class SharedBlock(NamedTuple):
    """Rows with the same standard errors and the same missing values.

    A block of bins has the mean `products` of each bin's rows, and no `z` or `row_indices`.
    """

    z: Array  # (R, n), 0 where missing
    z_per_effect: Array  # (R, 1), 0 where missing
    observed_mask: Array  # (R, 1): 1.0 or 0.0
    weights: Array = None  # (n,), or None for unit weights
    row_indices: Array = None  # (n,): each row's index in the table
    relative_ld: Array = None  # (1,): the LD score over its mean; its root is in `z_per_effect`
    products: Array = None  # (T + 1, n): the cached `compute_outer_products`, or None

    @property
    def size(self) -> int:
        return (self.products if self.z is None else self.z).shape[1]

    def take(self, rows: Index) -> SharedBlock:
        """Return the block of these rows, which are counted within this block."""
        return self._replace(
            z=_take_rows(self.z, rows),
            weights=_take_rows(self.weights, rows),
            row_indices=_take_rows(self.row_indices, rows),
            products=_take_rows(self.products, rows),
        )

    def get_products(self) -> Array:
        """Return the entries of z z' and a constant, (T + 1, n), from the cache if it is set."""
        return compute_outer_products(self.z) if self.products is None else self.products

    def with_products(self) -> SharedBlock:
        """Return the block with its products cached."""
        return self._replace(products=self.get_products())

    def build_kernel(self, noise: Array, components: ComponentArrays) -> SharedKernel:
        """Factorize the rows' covariance under each component, for `noise` (R, R)."""
        return SharedKernel(noise[:, :, None], self.z_per_effect, self.observed_mask, components)


class ContrastNoise(NamedTuple):
    """The factors of each row's noise L S V S L', which is expanded for one batch at a time."""

    L: np.ndarray  # (C, R): the contrasts
    V: np.ndarray  # (R, R)
    standard_errors: np.ndarray  # S: (R, n), 0 where missing
    imputation_errors: np.ndarray  # (R, n): the independent error of an imputed value, else 0
    contrast_errors: np.ndarray  # (C, n): the standard errors of the contrasts

    def take(self, rows: Index) -> ContrastNoise:
        """Return the factors of these rows."""
        return self._replace(
            standard_errors=self.standard_errors[:, rows],
            imputation_errors=self.imputation_errors[:, rows],
            contrast_errors=self.contrast_errors[:, rows],
        )

    def compute_correlations(self) -> np.ndarray:
        """Return the correlation matrix of each row's contrasts: (C, C, n)."""
        C, R = self.L.shape
        covariance = self.V[:, :, None] * self.standard_errors[:, None] * self.standard_errors
        covariance[np.arange(R), np.arange(R)] += self.imputation_errors**2
        left_product = (self.L @ covariance.reshape(R, -1)).reshape(C, R, -1)
        return self.L @ left_product / (self.contrast_errors[:, None] * self.contrast_errors)


class PerRowBlock(NamedTuple):
    """Rows that differ in their standard errors, missing values or noise correlation."""

    z: Array  # (R, n), 0 where missing
    z_per_effect: Array  # (R, n), 0 where missing
    observed_mask: Array  # (R, n): 1.0 or 0.0
    weights: Array = None  # this and the next are as on `SharedBlock`
    row_indices: Array = None
    relative_ld: Array = None  # (n,)
    contrast_noise: ContrastNoise | None = None  # if set, it replaces the `noise` argument

    @property
    def size(self) -> int:
        return self.z.shape[1]

    def take(self, rows: Index) -> PerRowBlock:
        """Return the block of these rows, which are counted within this block."""
        return PerRowBlock(
            _take_rows(self.z, rows),
            _take_rows(self.z_per_effect, rows),
            _take_rows(self.observed_mask, rows),
            _take_rows(self.weights, rows),
            _take_rows(self.row_indices, rows),
            _take_rows(self.relative_ld, rows),
            None if self.contrast_noise is None else self.contrast_noise.take(rows),
        )

    def differs_only_in_missing_values(self) -> bool:
        """Return whether the rows would share their noise if they were complete."""
        complete_row = self.z_per_effect.max(axis=1, keepdims=True)
        has_equal_errors = (self.z_per_effect == complete_row * self.observed_mask).all()
        return self.contrast_noise is None and bool(has_equal_errors)

    def with_products(self) -> PerRowBlock:
        """Return the block unchanged, since its kernel does not use z z'."""
        return self

    def get_kernel_arguments(self, noise: Array) -> tuple[Array, Array, Array]:
        """Return the first three arguments of a `PerRowKernel`, for `noise` (R, R)."""
        observed_mask = self.observed_mask
        if isinstance(observed_mask, np.ndarray) and observed_mask.all():
            observed_mask = observed_mask[:, :1]  # the noise alone is then factorized only once
        if self.contrast_noise is None:
            return noise[:, :, None], self.z_per_effect, observed_mask
        return self.contrast_noise.compute_correlations(), self.z_per_effect, observed_mask

    def build_kernel(self, noise: Array, components: ComponentArrays) -> PerRowKernel:
        """Prepare each row's covariance under each component, for `noise` (R, R)."""
        return PerRowKernel(*self.get_kernel_arguments(noise), components)


Block = SharedBlock | PerRowBlock


def _take_rows(values: Array, rows: Index) -> Array:
    """Select along the last axis. Unlike indexing by an array, `take` keeps it contiguous."""
    if values is None:
        return None
    return values[..., rows] if isinstance(rows, slice) else values.take(rows, axis=-1)


def split_block(block: Block, size: int) -> Iterator[Block]:
    """Yield views of `size` consecutive rows; the last one may be shorter."""
    if size >= block.size:
        yield block
        return
    for start in range(0, block.size, size):
        yield block.take(slice(start, start + size))


def concatenate_blocks(blocks: list[Block]) -> PerRowBlock:
    """Return the rows of all the blocks as one. They must be neither bins nor contrasts."""

    def concatenate_field(name: str) -> np.ndarray | None:
        fields = [getattr(block, name) for block in blocks]
        if fields[0] is None:
            return None
        parts = [
            np.broadcast_to(field, (*field.shape[:-1], block.size))
            for field, block in zip(fields, blocks, strict=True)
        ]
        return np.concatenate(parts, axis=-1)

    return PerRowBlock(*map(concatenate_field, PerRowBlock._fields[:-1]))  # type: ignore[arg-type]


def pad_block(block: Block, size: int) -> Block:
    """Repeat the last row with weight 0 up to `size` rows, since JAX compiles once per shape."""
    rows = np.arange(size)
    padded = block.take(np.minimum(rows, block.size - 1))
    weights = 1.0 if padded.weights is None else padded.weights
    return padded._replace(weights=weights * (rows < block.size))

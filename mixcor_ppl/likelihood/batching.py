"""Splits a dataset into batches that fit the CPU cache, and selects the kernel of each."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .accuracy import EXACT, select_accuracy
from .blocks import Block, Index, SharedBlock, split_block
from .components import ComponentArrays, ComponentCounts
from .ld_weighting import LDComponentArrays, LDWeightedKernel
from .linalg import MAX_BATCH_ENTRIES, is_nearly_singular
from .missing_values import MAX_SCHUR_VARIANCE, MissingPatternKernel, SchurComplementKernel
from .stacked_kernel import StackedKernel
from .weighted_dataset import MAX_DENSE_CONDITIONS, WeightedDataset

# Performance only.
BATCH_ENTRIES = 1 << 17  # the target size of a batch's matrix of likelihoods
_PER_ROW_BATCH_ENTRIES = 6 * BATCH_ENTRIES  # the same for the matrices of a per-row batch
_MIN_BATCH_ROWS = 256
_MIN_BATCH_MATRICES = 2400  # element-wise operations on small matrices need long stacks


class Batch(NamedTuple):
    """Consecutive rows of one stratum."""

    block: Block
    span: slice  # the rows' positions in dataset order
    build_kernel: Callable[[], Any]  # called by the worker thread, so few kernels exist at a time

    @property
    def rows(self) -> Index:
        """The rows' indices in the table; a slice if they are consecutive, since that is faster."""
        indices = self.block.row_indices
        if (np.diff(indices) == 1).all():
            return slice(int(indices[0]), int(indices[-1]) + 1)
        return indices


def build_batches(
    dataset: WeightedDataset,
    noise: np.ndarray,
    components: ComponentArrays,
    extra_entries: int = 0,
    for_fitting: bool = False,
    is_exact: bool = True,
) -> list[Batch]:
    """Return the batches for one evaluation of the likelihood.

    Parameters
    ----------
    noise : (R, R)
    extra_entries : int
        The number of values per row that the caller will compute, which shortens the batches.
    for_fitting : bool
        Only `compute_log_densities` and `compute_gradient` will be called, so the kernels of
        `missing_values` may be used.
    is_exact : bool
        If False, per-row factorizations may have the reduced accuracy of `select_accuracy`.
    """
    batches, start = [], 0
    for stratum_index, stratum in enumerate(dataset.strata):
        uses_missing_value_kernels = (
            for_fitting and dataset.differs_only_in_missing_values[stratum_index]
        )
        factory: Callable[..., Any] = partial(
            _build_kernel,
            uses_missing_value_kernels=uses_missing_value_kernels,
            is_exact=is_exact,
            total_weight=dataset.total_weight,
        )
        if isinstance(components, LDComponentArrays):
            factory = partial(LDWeightedKernel, build_kernel=factory)
        if isinstance(stratum, SharedBlock):
            factory = partial(_return_kernel, factory(stratum, noise, components))
        matrix_order = _get_matrix_order(stratum, uses_missing_value_kernels)
        size = _choose_batch_size(stratum, components.counts, matrix_order, extra_entries)
        for block in split_block(stratum, size):
            span = slice(start, start + block.size)
            batches.append(Batch(block, span, partial(factory, block, noise, components)))
            start = span.stop
    return batches


def _build_kernel(
    block: Block,
    noise: np.ndarray,
    components: ComponentArrays,
    *,
    uses_missing_value_kernels: bool,
    is_exact: bool,
    total_weight: float,
) -> Any:
    """Return the fastest kernel for a block of a dataset with this `total_weight`."""
    if isinstance(block, SharedBlock):
        return block.build_kernel(noise, components)
    R = len(noise)
    if uses_missing_value_kernels and R <= MAX_DENSE_CONDITIONS and components.directions is None:
        return MissingPatternKernel(block, noise, components)
    accuracy = EXACT
    if not is_exact and block.contrast_noise is None:
        accuracy = select_accuracy(
            block.z, block.z_per_effect, noise, components.dense, total_weight
        )
    is_mostly_observed = uses_missing_value_kernels and block.observed_mask.mean() > 0.5
    if is_mostly_observed and R > MAX_DENSE_CONDITIONS and not is_nearly_singular(noise):
        max_variance = components.compute_max_variance(block.z_per_effect.max(axis=1))
        if max_variance < MAX_SCHUR_VARIANCE:
            return SchurComplementKernel(block, noise, components, accuracy)
    return StackedKernel(*block.get_kernel_arguments(noise), components, accuracy)


def _return_kernel(kernel: Any, *_: object) -> Any:
    """Act as the kernel factory of a stratum whose batches all share one kernel."""
    return kernel


def _get_matrix_order(stratum: Block, uses_missing_value_kernels: bool) -> int:
    """Return the usual order of the matrices that a per-row kernel factorizes for each row."""
    R = len(stratum.observed_mask)
    if not uses_missing_value_kernels:
        return R
    mean_missing_count = R - int(stratum.observed_mask.sum() / stratum.size)
    return max(1, min(mean_missing_count, R // 2)) if R > MAX_DENSE_CONDITIONS else 1


def _choose_batch_size(
    stratum: Block, counts: ComponentCounts, matrix_order: int, extra_entries: int
) -> int:
    """Return a number of rows that divides the stratum into nearly equal batches."""
    row_entries = counts.rank_one + extra_entries + len(stratum.observed_mask)
    if isinstance(stratum, SharedBlock):
        target = max(_MIN_BATCH_ROWS, BATCH_ENTRIES // (row_entries + counts.dense))
    else:
        matrix_count = counts.dense + 1
        row_entries += matrix_count * matrix_order**2 + counts.directions * matrix_order
        max_rows = MAX_BATCH_ENTRIES // row_entries
        target = max(
            _PER_ROW_BATCH_ENTRIES // row_entries,
            min(_MIN_BATCH_MATRICES // matrix_count, max_rows),
            min(_MIN_BATCH_ROWS, max_rows // 4),
            2,
        )
    batch_count = max(1, round(stratum.size / target))
    return -(-stratum.size // batch_count)

"""Responsibilities: the posterior probability of each component in each row."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..runtime.parallel import parallel_map
from .batching import Batch, build_batches
from .blocks import Block, Index
from .components import ComponentSet
from .weighted_dataset import WeightedDataset

# A relative log density is raised to this, so that its exponential is not subnormal. Arithmetic on
# subnormal numbers is ten times slower, and a density of 0 could make a row impossible.
LOG_FLOOR = -690.0


def exponentiate_relative(log_values: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Return exp(log_values - maximum) for values (K, n), in place, and the maxima (n,)."""
    maxima = log_values.max(axis=0)
    log_values -= maxima[None]
    log_values.clip(floor, 0, out=log_values)  # three times as fast as np.maximum with a scalar
    return np.exp(log_values, out=log_values), maxima


def compute_responsibilities(
    log_joint: np.ndarray, floor: float = LOG_FLOOR
) -> tuple[np.ndarray, np.ndarray]:
    """Normalize log(pi_k) + log density (K, n) over the components, in place.

    Returns the responsibilities (K, n) and the log density of the mixture (n,).
    """
    responsibilities, maxima = exponentiate_relative(log_joint, floor)
    totals = responsibilities.sum(axis=0)
    responsibilities /= totals
    return responsibilities, maxima + np.log(totals)


def map_responsibilities[Result](
    dataset: WeightedDataset,
    component_set: ComponentSet,
    noise: np.ndarray,
    pi: np.ndarray,
    function: Callable[[Any, Block, np.ndarray, np.ndarray], Result],
    extra_entries: int = 0,
    is_exact: bool = True,
) -> Iterator[tuple[Index, Result]]:
    """Yield each batch's row indices and `function(kernel, block, responsibilities, log_density)`.

    The responsibilities are those of the components with positive weight in `pi` (K,), in the
    order of `component_set.select`. The last two arguments are as for `build_batches`.
    """
    components, order = component_set.select(np.flatnonzero(pi))
    log_pi = np.log(pi[order])[:, None]

    def process_batch(batch: Batch) -> tuple[Index, Result]:
        kernel = batch.build_kernel()
        log_joint = kernel.compute_log_densities(batch.block)
        log_joint += log_pi
        return batch.rows, function(kernel, batch.block, *compute_responsibilities(log_joint))

    batches = build_batches(dataset, noise, components, extra_entries, is_exact=is_exact)
    return parallel_map(process_batch, batches)


def compute_squared_distances(dataset: WeightedDataset, noise: np.ndarray) -> np.ndarray:
    """Return each row's squared Mahalanobis distance under its noise, in table order: (n,)."""
    null, _ = ComponentSet(np.zeros((1, *noise.shape))).select(np.arange(1))
    distances = np.empty(dataset.size)
    for batch in build_batches(dataset, noise, null):
        solved, _ = batch.build_kernel().project(batch.block.z)
        distances[batch.rows] = (solved * batch.block.z).sum(axis=0)
    return distances

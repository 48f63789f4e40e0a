"""Small weighted datasets that approximate a large one: subsamples and bins.

They are deterministic, and do not depend on the order of the rows.
"""

from typing import Any

import numpy as np

from ..runtime.parallel import parallel_map
from .batching import BATCH_ENTRIES
from .blocks import SharedBlock, split_block
from .linalg import get_scales, to_correlation
from .weighted_dataset import WeightedDataset

# The polar bins' rings are evenly spaced within this radius in noise SDs, and geometrically beyond.
_NOISE_RADIUS = 3.0
# Rings per sector and unit of arcsinh(radius / _NOISE_RADIUS). This makes the bins nearly square.
_RINGS_PER_SECTOR = 0.6
# The largest priority of a row, where a null row has about 2. Without a limit, rows with large
# effects could take the whole subsample, and leave too few null rows to estimate the noise.
_MAX_LENGTH_PRIORITY = 60.0


def subsample(
    dataset: WeightedDataset, size: int, priority: np.ndarray, order: np.ndarray
) -> WeightedDataset:
    """Return `size` rows, each weighted by the inverse of its inclusion probability.

    Parameters
    ----------
    size : int
        Less than the size of the dataset.
    priority : (n,)
        In dataset order. The inclusion probability is proportional to priority times weight.
    order : (n,)
        A permutation of the positions in dataset order, by which the sample is stratified.
    """
    weights = np.ones(dataset.size) if dataset.weights is None else dataset.weights
    probabilities = _compute_inclusion_probabilities(priority * weights, size)
    # Systematic sampling: the rows at which the cumulative probability passes k + 1/2.
    positions = np.sort(order[np.cumsum(probabilities[order]).searchsorted(np.arange(size) + 0.5)])
    return dataset.take(positions, weights[positions] / probabilities[positions])


def _compute_inclusion_probabilities(priority: np.ndarray, size: int) -> np.ndarray:
    """Return min(c * priority, 1), with the constant c that makes the sum equal to `size`."""
    largest = -np.sort(np.partition(-priority, size)[:size])
    remaining_priority = priority.sum() - (np.cumsum(largest) - largest)
    factors = (size - np.arange(size)) / remaining_priority  # c if the k largest are capped at 1
    return np.minimum(priority * factors[np.argmax(factors * largest <= 1)], 1)


def subsample_by_length(dataset: WeightedDataset, sizes: list[int]) -> list[WeightedDataset]:
    """Return nested subsamples of these increasing sizes, which favour the rows of large norm."""
    if not sizes:
        return []
    z = np.concatenate([stratum.z for stratum in dataset.strata], axis=1)
    observed_counts = np.concatenate(
        [np.broadcast_to(block.observed_mask.sum(axis=0), block.size) for block in dataset.strata]
    )
    mean_squares = np.einsum("an,an->n", z, z) / np.maximum(observed_counts, 1)
    priority = np.minimum(1 + mean_squares, _MAX_LENGTH_PRIORITY)
    largest = subsample(dataset, sizes[-1], priority, order_by_length(z.T, mean_squares))
    return [*subsample_by_length(largest, sizes[:-1]), largest]


def order_by_length(z: np.ndarray, squared_lengths: np.ndarray) -> np.ndarray:
    """Return the permutation that sorts rows z (n, R) by length, and ties by their values."""
    # Rounded tables have many ties. Irrational coefficients give distinct rows distinct keys.
    tie_breaker = np.where(np.isnan(z), np.e, z) @ np.sqrt(np.arange(z.shape[1]) + np.pi)
    return np.argsort(squared_lengths + 1e-9 * tie_breaker)


def bin_polar(dataset: WeightedDataset, noise: np.ndarray, sector_count: int) -> WeightedDataset:
    """Bin rows of two conditions with shared noise by angle and radius, after whitening.

    A bin keeps the mean z z' of its rows, which is sufficient for each component's density.
    `dataset` may itself consist of finer bins. `sector_count` must be even.
    """
    rho = to_correlation(noise)[0, 1]
    # Whitening by sum and difference makes the bins symmetric under swapping or negating columns.
    rotation = np.array([[1, 1], [1, -1]]) / np.sqrt([[2 + 2 * rho], [2 - 2 * rho]])
    whitening = rotation / get_scales(noise)

    # The map from (z_1^2, z_1 z_2, z_2^2) to the whitened x^2 + y^2, x^2 - y^2 and 2 x y.
    (a, b), (c, d) = whitening
    xx, yy = np.array([a * a, 2 * a * b, b * b]), np.array([c * c, 2 * c * d, d * d])
    to_polar = np.array([xx + yy, xx - yy, [2 * a * c, 2 * (a * d + b * c), 2 * b * d]])

    def sum_bins(block: Any) -> np.ndarray:
        """Return each bin's weighted sums of the three products and of 1: (4, bins)."""
        products = block.get_products()
        squared_radius, cosine, sine = to_polar @ products[:3]
        radius = np.arcsinh(np.sqrt(np.abs(squared_radius)) / _NOISE_RADIUS)
        ring = (radius * (_RINGS_PER_SECTOR * sector_count)).astype(np.intp)
        sector = np.rint(np.arctan2(sine, cosine) * (sector_count / (2 * np.pi))).astype(np.intp)
        bins = ring * sector_count + sector + sector_count * (sector < 0)
        weighted = products if block.weights is None else products * block.weights
        return np.array([np.bincount(bins, values) for values in weighted])

    def average_bins(stratum: Any) -> SharedBlock:
        parts = list(parallel_map(sum_bins, list(split_block(stratum, BATCH_ENTRIES))))
        sums = np.zeros((4, max(part.shape[1] for part in parts)))
        for part in parts:
            sums[:, : part.shape[1]] += part
        sums = sums[:, sums[-1] > 0]
        return stratum._replace(
            z=None, weights=sums[-1], row_indices=None, products=sums / sums[-1]
        )

    return WeightedDataset([average_bins(stratum) for stratum in dataset.strata])

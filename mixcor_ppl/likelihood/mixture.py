"""`MixtureLikelihood`: the log-likelihood of a dataset, and its derivatives, at one noise."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from ..runtime.parallel import parallel_map
from .batching import Batch, build_batches
from .blocks import Index
from .components import ComponentSet
from .responsibilities import exponentiate_relative
from .weighted_dataset import WeightedDataset

# Memory and performance only. Likelihoods are cached up to this many entries (512 MiB), and are
# otherwise recomputed in each pass.
_MAX_CACHE_ENTRIES = 1 << 26

# Like LOG_FLOOR, but it also keeps the product of two likelihoods from being subnormal.
_LOG_FLOOR_FOR_PRODUCTS = -300.0


def count_cacheable_components(dataset: WeightedDataset) -> int:
    """Return the number of components whose likelihoods can be cached for this dataset."""
    return _MAX_CACHE_ENTRIES // dataset.size


def sum_tuples(tuples: Iterable[tuple]) -> tuple:
    """Return the element-wise sum of tuples of equal length."""
    return reduce(lambda sums, terms: tuple(map(add, sums, terms, strict=True)), tuples)


class WeightDerivatives(NamedTuple):
    """A function of the weights pi, with its derivatives."""

    value: float
    gradient: np.ndarray  # (K,)
    # Returns the negative Hessian of the log-likelihood in the weights at the given indices.
    compute_information: Callable[[np.ndarray], np.ndarray]


class MatrixLikelihood:
    """The log-likelihood of mixture weights, given each component's log densities.

    Parameters
    ----------
    log_densities : (K, n)
        Is overwritten by `L`: the likelihoods, each divided by its row's largest.
    row_weights : (n,), or None for unit weights
    """

    R = 1  # the dimension that the weight solver's step sizes assume

    def __init__(self, log_densities: np.ndarray, row_weights: np.ndarray | None) -> None:
        log_densities = log_densities.astype(float, copy=False)
        self.L, maxima = exponentiate_relative(log_densities, _LOG_FLOOR_FOR_PRODUCTS)
        self._weights = np.ones(len(maxima)) if row_weights is None else row_weights
        self._log_offset = maxima @ self._weights

    @property
    def total_weight(self) -> float:
        return float(self._weights.sum())

    def evaluate(self, pi: np.ndarray) -> WeightDerivatives:
        """Return the log-likelihood at pi (K,), and its derivatives in pi."""
        densities = pi @ self.L

        def compute_information(indices: Index) -> np.ndarray:
            scores = self.L[indices] * (np.sqrt(self._weights) / densities)
            return scores @ scores.T

        value = self._log_offset + np.log(densities) @ self._weights
        return WeightDerivatives(value, self.L @ (self._weights / densities), compute_information)

    def compute_responsibilities(self, pi: np.ndarray, indices: Index = slice(None)) -> np.ndarray:
        """Return the responsibilities (len(indices), n) times the row weights."""
        responsibilities = self.L[indices] * pi[indices, None]
        responsibilities *= self._weights / (pi @ self.L)
        return responsibilities


class MixtureLikelihood:
    """The log-likelihood of a dataset under some of the components, at a fixed noise covariance.

    Parameters
    ----------
    indices : (K,)
        The components to include. Every `pi` argument has one weight for each, in the order of
        the attribute `component_indices`.
    noise : (R, R)
    for_weight_solver : bool
        Prepare for many calls of `evaluate` with the information matrix, by caching the
        likelihoods if they fit in memory.
    is_exact : bool
        As for `build_batches`.
    """

    def __init__(
        self,
        dataset: WeightedDataset,
        component_set: ComponentSet,
        indices: np.ndarray,
        noise: np.ndarray,
        for_weight_solver: bool = False,
        is_exact: bool = True,
    ) -> None:
        self.R, self.total_weight = dataset.R, dataset.total_weight
        self._needs_information = for_weight_solver

        def build_batches_for(selected: np.ndarray) -> tuple[list[Batch], np.ndarray]:
            components, order = component_set.select(selected)
            return build_batches(
                dataset, noise, components, for_fitting=True, is_exact=is_exact
            ), order

        self._build_batches = build_batches_for
        self._batches, self.component_indices = build_batches_for(indices)
        self._cache = None
        if for_weight_solver and len(indices) <= count_cacheable_components(dataset):
            self._cache = list(parallel_map(_compute_matrix, self._batches))

    def evaluate(self, pi: np.ndarray) -> WeightDerivatives:
        """Return the log-likelihood at pi, and its derivatives in pi."""
        if self._cache is None:
            return self._evaluate_streaming(pi)
        terms = [matrix.evaluate(pi) for matrix in self._cache]  # too short to gain from threads
        if len(terms) == 1:
            return terms[0]

        def compute_information(indices: np.ndarray) -> np.ndarray:
            return reduce(add, (term.compute_information(indices) for term in terms))

        value, gradient = sum_tuples(term[:2] for term in terms)
        return WeightDerivatives(value, gradient, compute_information)

    def compute_gradients(self, pi: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the log-likelihood, and its gradients in pi and in the noise, in one pass."""

        def compute_terms(batch: Batch) -> tuple:
            kernel, block = batch.build_kernel(), batch.block.with_products()
            matrix = MatrixLikelihood(kernel.compute_log_densities(block), block.weights)
            responsibilities = matrix.compute_responsibilities(pi)
            return *matrix.evaluate(pi)[:2], kernel.compute_gradient(block, responsibilities)

        return sum_tuples(parallel_map(compute_terms, self._batches))

    def compute_noise_gradient(self, pi: np.ndarray) -> np.ndarray:
        """Return the gradient (R, R) of the log-likelihood in the noise covariance."""
        if self._cache is None:
            return self.compute_gradients(pi)[2]
        batches, support = self._batches, np.arange(len(pi))
        if len(batches) > 1:  # new kernels then cost less than the components without weight
            support = np.flatnonzero(pi)
            batches, _ = self._build_batches(self.component_indices[support])
        parts = [matrix.compute_responsibilities(pi, support) for matrix in self._cache]
        responsibilities = np.concatenate(parts, axis=1)

        def compute_term(batch: Batch) -> np.ndarray:
            kernel = batch.build_kernel()
            return kernel.compute_gradient(batch.block, responsibilities[:, batch.span])

        return reduce(add, parallel_map(compute_term, batches))

    def _evaluate_streaming(self, pi: np.ndarray) -> WeightDerivatives:
        def compute_terms(batch: Batch) -> tuple:
            value, gradient, compute_information = _compute_matrix(batch).evaluate(pi)
            # All entries now cost less than recomputing the likelihoods later for some of them.
            information = compute_information(np.arange(len(pi))) if self._needs_information else 0
            return value, gradient, information

        value, gradient, information = sum_tuples(parallel_map(compute_terms, self._batches))
        return WeightDerivatives(value, gradient, lambda at: information[np.ix_(at, at)])


def _compute_matrix(batch: Batch) -> MatrixLikelihood:
    log_densities = batch.build_kernel().compute_log_densities(batch.block)
    return MatrixLikelihood(log_densities, batch.block.weights)

"""`BatchedLikelihood`: a mixture model's log-likelihood and its derivatives, batch by batch."""

from collections.abc import Callable, Iterator
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...data.standardized import StandardizedData
from ...likelihood.blocks import Block, SharedBlock, pad_block, split_block
from ...likelihood.linalg import Array
from ...likelihood.mixture import sum_tuples
from ...likelihood.weighted_dataset import WeightedDataset
from ...runtime.parallel import parallel_map
from ..bound_model import BoundModel, compute_first_row_parameters
from ..distribution import EVENT_RANKS, mix_components
from ..jax_runtime import jit_in_float64, map_over_draws

# Performance only.
_BATCH_ENTRIES = 1 << 18  # the target size of a batch's working arrays
_MIN_BATCH_ROWS = 64
_PADDING_ROWS = 64  # a surrogate's size is a multiple of this, so similar tables share their code

DIFFERENCE_STEP = 1e-6  # of forward differences of gradients; well above their rounding error


class PaddedBatch(NamedTuple):
    """Weighted rows or bins, padded with weight 0, since JAX compiles once per shape."""

    block: Block  # its `row_indices` are -1 for padding and for bins
    site_rows: Array  # (n,): the rows' indices in the model's observed site

    def write_rows(self, output: np.ndarray, values: np.ndarray) -> None:
        """Copy `values` (..., n) to their rows of `output` (..., all rows), without the padding."""
        row_mask = self.block.row_indices >= 0
        output[..., self.block.row_indices[row_mask]] = values[..., row_mask]


class Expansion(NamedTuple):
    """The log-likelihood at one point, with derivatives in the variables of `BatchedLikelihood`."""

    value: float
    gradient: np.ndarray  # (F,)
    hessian: np.ndarray | None  # (F, F)
    row_statistics: np.ndarray  # (3, n): leverage on pi, most probable component, log density


def round_up_rows(row_count: int) -> int:
    return ceil(row_count / _PADDING_ROWS) * _PADDING_ROWS


@map_over_draws
def _compute_log_densities(model: BoundModel, theta: Array, batch: PaddedBatch) -> Array:
    parameters = model.compute_parameters(theta, batch.site_rows)
    return mix_components(*model.compute_mixture_terms(parameters, batch.block))[0]


@map_over_draws
def _hash_row_parameters(model: BoundModel, theta: Array, rows: Array) -> Array:
    """Return a number for each row that changes if any of its per-row parameters does."""
    total = jnp.zeros(len(rows))
    for name, values in model.compute_parameters(theta, rows)._asdict().items():
        if values is not None and values.ndim > EVENT_RANKS[name]:
            entries = values.reshape(len(rows), -1)
            total += (entries * np.sqrt(np.pi + np.arange(entries.shape[1]))[None]).sum(axis=1)
    return total


@jit_in_float64
def _differentiate_batch(
    model: BoundModel, theta: Array, shared_weights: Array, batch: PaddedBatch
) -> tuple[Array, tuple[Array, Array, Array]]:
    """Return the gradient in theta, with any `shared_weights` held fixed.

    Also return the rows' log densities (n,), their gradients in pi (K, n), and pi (K, 1 or n).
    """

    def compute_total(theta: Array) -> tuple[Array, tuple[Array, Array, Array]]:
        parameters = model.compute_parameters(theta, batch.site_rows)
        if len(shared_weights):
            parameters = parameters._replace(pi=shared_weights)
        component_densities, pi = model.compute_mixture_terms(parameters, batch.block)
        log_densities, scores = mix_components(component_densities, pi)
        return log_densities @ batch.block.weights, (log_densities, scores, pi)

    return jax.grad(compute_total, has_aux=True)(theta)


class BatchedLikelihood(NamedTuple):
    """The tempered log-likelihood of `dataset`: all rows of `data`, or a weighted substitute.

    Derivatives are in F variables. These are the `active` entries of theta, followed by pi if all
    rows share it, since the derivatives in pi have a closed form.
    """

    model: BoundModel
    data: StandardizedData  # without unusable rows
    site_rows: np.ndarray  # (n,): the indices of `data` in the model's observed site
    dataset: WeightedDataset
    design_effect: float  # the log-likelihood is divided by this
    active: np.ndarray
    row_groups: np.ndarray  # (n,): equal for rows whose parameters depend on the same entries
    capacity: int = 0  # of a surrogate; it keeps the shapes independent of the data's values

    @classmethod
    def from_data(
        cls, model: BoundModel, data: StandardizedData, U: Array, design_effect: float = 1.0
    ) -> BatchedLikelihood:
        """Return the exact likelihood of `data`, which has a row for each row of the observed site.

        U (K, R, R) is None unless the components depend on neither theta nor the row.
        """
        site_rows, data = np.flatnonzero(data.usable_mask), data.drop_unusable_rows()
        if U is not None:
            model = model.with_fixed_components(U, data.weighted_dataset)
        active, row_groups = np.arange(model.layout.size), np.zeros(len(site_rows), int)
        return cls(model, data, site_rows, data.weighted_dataset, design_effect, active, row_groups)

    def with_dependencies(self, theta: np.ndarray, gradient: np.ndarray) -> BatchedLikelihood:
        """Set `active` and `row_groups`, from the gradient of `expand` at a generic theta."""
        likelihood = self._replace(active=np.flatnonzero(gradient[: len(theta)]))
        if self.model.parameter_shapes.is_shared:
            return likelihood
        thetas = np.vstack([theta, likelihood.perturb_active(theta)[0]])
        entry_keys = np.random.default_rng(0).integers(2**40, size=len(likelihood.active))

        def compute_row_keys(batch: PaddedBatch) -> np.ndarray:
            hashes = _hash_row_parameters(self.model, thetas, batch.site_rows)
            return entry_keys @ (hashes[1:] != hashes[0])

        row_keys = self._fill_rows(np.zeros(len(self.site_rows), int), compute_row_keys)
        return likelihood._replace(row_groups=np.unique(row_keys, return_inverse=True)[1])

    def perturb_active(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a point (A, D) and a step (A, 1) for the forward difference in each entry."""
        steps = DIFFERENCE_STEP * np.hypot(1, theta[self.active, None])
        return theta + steps * (self.active[:, None] == np.arange(len(theta))), steps

    def expand(self, theta: np.ndarray, with_hessian: bool = False) -> Expansion:
        """Compute the log-likelihood and its derivatives at theta, in one pass.

        The Hessian is by differences in the active entries, and in closed form in a shared pi.
        """
        model, row_statistics = self.model, np.zeros((3, len(self.data.z)))
        shared_weights = np.empty(0)
        if model.parameter_shapes.has_shared_weights:
            shared_weights = compute_first_row_parameters(model, theta).pi
        order = np.arange(len(shared_weights))  # from kernel order to that of the shared weights
        if len(order) and model.components is not None:
            order = np.argsort(model.component_order)
        perturbed_thetas, steps = self.perturb_active(theta)

        def differentiate(theta: np.ndarray, batch: PaddedBatch) -> tuple:
            gradient, (log_densities, scores, pi) = _differentiate_batch(
                model, theta, shared_weights, batch
            )
            weight_gradient = (scores @ batch.block.weights)[order]
            return np.append(gradient[self.active], weight_gradient), log_densities, scores, pi

        def compute_terms(batch: PaddedBatch) -> tuple:
            gradient, log_densities, scores, pi = differentiate(theta, batch)
            responsibilities, weights = scores * pi, batch.block.weights
            leverage = (responsibilities**2 / (1 + self.dataset.total_weight * pi)).sum(axis=0)
            statistics = np.array([leverage, responsibilities.argmax(axis=0), log_densities])
            batch.write_rows(row_statistics, statistics)
            if not with_hessian:
                return log_densities @ weights, gradient, 0
            A, scores = len(self.active), scores[order]
            hessian = np.empty((len(gradient), len(gradient)))
            for row, (point, step) in enumerate(zip(perturbed_thetas, steps, strict=True)):
                hessian[row] = (differentiate(point, batch)[0] - gradient) / step
            hessian[A:] = np.hstack([hessian[:A, A:].T, -(scores * weights) @ scores.T])
            return log_densities @ weights, gradient, (hessian + hessian.T) / 2

        value, gradient, hessian = sum_tuples(self._map_batches(compute_terms))
        return Expansion(value, gradient, hessian if with_hessian else None, row_statistics)

    def compute_totals(self, thetas: np.ndarray) -> np.ndarray:
        """Return the log-likelihood of each theta (draws, D), on the z scale."""

        def compute_term(batch: PaddedBatch) -> np.ndarray:
            return _compute_log_densities(self.model, thetas, batch) @ batch.block.weights

        return np.sum(list(self._map_batches(compute_term)), axis=0)

    def compute_pointwise(self, thetas: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return untempered log-likelihoods (draws, rows), in the units of the effects."""
        data = self.data.take(rows)
        subset = self._replace(
            data=data, site_rows=self.site_rows[rows], dataset=data.weighted_dataset
        )
        compute = partial(_compute_log_densities, self.model, thetas)
        table = subset._fill_rows(np.empty((len(thetas), len(rows))), compute)
        table -= np.where(np.isnan(data.z), 0, np.log(data.standard_errors)).sum(axis=1)
        return table

    def pad_strata(self) -> tuple[PaddedBatch, ...]:
        """Return each stratum as one batch. The largest has at least `capacity` rows."""
        sizes = [stratum.size for stratum in self.dataset.strata]
        sizes[np.argmax(sizes)] = max(*sizes, self.capacity)
        return tuple(
            map(self._pad_batch, self.dataset.strata, map(round_up_rows, sizes), strict=True)
        )

    def _fill_rows(
        self, output: np.ndarray, compute: Callable[[PaddedBatch], np.ndarray]
    ) -> np.ndarray:
        """Write each batch's result (..., its rows) into `output` (..., n), and return that."""
        list(self._map_batches(lambda batch: batch.write_rows(output, compute(batch))))
        return output

    def _map_batches(self, function: Callable[[PaddedBatch], Any]) -> Iterator[Any]:
        """Apply `function` to each batch. Batches are padded on demand, to bound the memory."""
        tasks = []
        for stratum in self.dataset.strata:
            size = self._choose_batch_size(stratum)
            tasks += [(block, size) for block in split_block(stratum, size)]
        yield function(self._pad_batch(*tasks[0]))  # alone, so that only one thread compiles
        yield from parallel_map(lambda task: function(self._pad_batch(*task)), tasks[1:])

    def _choose_batch_size(self, stratum: Block) -> int:
        """Return a power of two, so that similar tables share their compiled code."""
        shapes, components = self.model.parameter_shapes, self.model.components
        R, K = self.data.R, shapes.pi.shape[-1]
        row_entries = K + R * R
        if not (shapes.has_shared_covariances and isinstance(stratum, SharedBlock)):
            row_entries += (K if components is None else components.counts.dense) * R * R // 2
        size = min(max(_BATCH_ENTRIES // row_entries, _MIN_BATCH_ROWS), 2 * len(self.data.z))
        return 1 << (size.bit_length() - 1)

    def _pad_batch(self, block: Block, size: int) -> PaddedBatch:
        row_count = block.size
        block = pad_block(block, size).with_products()
        if block.z is None:  # bins get the pytree structure of rows, and so share their code
            block = block._replace(z=np.zeros((self.data.R, size)), row_indices=np.zeros(size, int))
            row_count = 0
        site_rows = self.site_rows[block.row_indices]
        block = block._replace(
            weights=block.weights / self.design_effect,
            row_indices=np.where(np.arange(size) < row_count, block.row_indices, -1).astype(int),
            relative_ld=None,  # the rows' `z_per_effect` already includes the LD factor
        )
        return PaddedBatch(block, site_rows)

"""The posterior of the effects in a batch of rows: a mixture with one normal per component."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from ..data.matrices import is_null
from ..likelihood.blocks import Block, Index, SharedBlock, split_block
from ..likelihood.components import ComponentArrays, ComponentSet
from ..likelihood.kernels import Kernel, PerRowKernel
from ..likelihood.responsibilities import compute_responsibilities
from ..likelihood.weighted_dataset import WeightedDataset
from ..runtime.parallel import parallel_map

_RIDGE = 1e-10  # Rounding only. Relative to each variance of a component, to make it invertible.

# Performance only. A batch makes far more NumPy calls here than in a fit, so it is longer.
_BATCH_ENTRIES = 1 << 20
_MAX_BATCH_VALUES = 1 << 15  # of the table: an eighth of a chunk, so that threads share one
_MIN_SHARED_BATCH_ROWS = 256  # to amortize the factorizations that the rows share


@dataclass
class BatchPosterior:
    """The posterior of n rows under G dense components, and then M of rank one.

    The last component is the null. In shapes, m is 1 if the rows share the value, and otherwise n.
    Under a component of rank one, the effects are a direction times a normal coefficient.
    """

    kernel: Kernel
    z: np.ndarray  # (R, n)
    rows: Index  # the rows' indices in the data
    component_indices: np.ndarray  # (G + M,): each component's index in the `ComponentSet`
    responsibilities: np.ndarray  # (G + M, n)
    log_responsibilities: np.ndarray  # (G + M, n): accurate where those underflow
    log_densities: np.ndarray  # (2, n): under the null, and under the mixture of the others

    def __post_init__(self) -> None:
        components, rank_one = self.kernel.components, self.kernel.rank_one
        assert rank_one is not None
        self.U = components.dense  # (R, R, G)
        self.R, _, self.G = self.U.shape
        self.prior_variances = np.einsum("aak->ak", self.U)  # (R, G)
        self.directions = components.directions[rank_one.direction_indices].T  # (R, M)
        self.noise_solved, projections = self.kernel.project(self.z)  # the noise precision times z
        self.projections = projections[rank_one.direction_indices]  # (M, n)
        self.coefficient_variances = rank_one.variance  # (M, m)
        self.coefficient_means = rank_one.variance * self.projections  # (M, n)

    @cached_property
    def best_components(self) -> np.ndarray:
        """The most probable component of each row: (n,)."""
        return self.log_responsibilities.argmax(axis=0)

    @cached_property
    def precisions(self) -> np.ndarray:
        """The inverse covariance of z under each dense component: (R, R, G, m)."""
        return self.kernel.compute_precisions()

    @cached_property
    def dense_solved(self) -> np.ndarray:
        """`precisions` times z: (R, G, n)."""
        return self.kernel.apply(self.precisions, self.z)

    @cached_property
    def regression_matrices(self) -> np.ndarray:
        """U D P, which maps z to a dense component's posterior mean: (R, R, G, m).

        D is the diagonal matrix of `z_per_effect`, and P the precision of z.
        """
        R, G = self.R, self.G
        DP = self.precisions * self.kernel.z_per_effect[:, None, None]
        products = np.moveaxis(self.U, 2, 0) @ np.moveaxis(DP, 2, 0).reshape(G, R, -1)
        return np.moveaxis(products.reshape(G, R, R, -1), 0, 2)

    @cached_property
    def prior_precisions(self) -> np.ndarray:
        """The inverses (G, R, R) of the dense components; huge where one has no variance."""
        variances = self.prior_variances.T
        ridges = _RIDGE * np.where(variances > 0, variances, variances.max(axis=1, keepdims=True))
        return np.linalg.inv(self.U.transpose(2, 0, 1) + ridges[:, None] * np.eye(self.R))

    @cached_property
    def noise_root(self) -> np.ndarray:
        """The Cholesky factor of the noise covariance: (R, R, m)."""
        return np.linalg.cholesky(self.kernel.covariance.transpose(2, 0, 1)).transpose(1, 2, 0)

    @cached_property
    def means(self) -> np.ndarray:
        """The posterior means under the dense components: (R, G, n)."""
        return self.kernel.apply(self.regression_matrices, self.z)

    def compute_variances(self) -> np.ndarray:
        """Return the diagonals of `compute_covariances`, without computing the rest: (R, G, m)."""
        return self._condition_prior(self.prior_variances, "ab", "a")

    def compute_covariances(self) -> np.ndarray:
        """Return the posterior covariances under the dense components: (R, R, G, m)."""
        return self._condition_prior(self.U, "cb", "ca")

    def _condition_prior(self, prior: np.ndarray, operand: str, output: str) -> np.ndarray:
        """Return the posterior counterpart of `prior`; the strings are `einsum` subscripts.

        The covariance is U - U D P D U, which loses digits if the prior variance exceeds that of
        the noise N. It also equals U D P N / D, which does in the other case. Each condition uses
        the accurate form.
        """
        gain, z_per_effect = self.regression_matrices, self.kernel.z_per_effect
        exceeds_noise = z_per_effect**2 * self.prior_variances.max(axis=1)[:, None] > 1
        from_noise = np.einsum(f"{operand}km,abm->{output}km", gain, self.kernel.covariance)
        from_noise /= np.where(exceeds_noise, z_per_effect, 1)[:, None]
        if exceeds_noise.all():
            return from_noise
        explained = np.einsum(f"{operand}km,abk,bm->{output}km", gain, self.U, z_per_effect)
        return np.where(exceeds_noise[:, None], from_noise, prior[..., None] - explained)


def map_batch_posteriors[Result](
    dataset: WeightedDataset,
    component_set: ComponentSet,
    noise: np.ndarray,
    pi: np.ndarray,
    null_log_ratios: np.ndarray | None,
    function: Callable[[BatchPosterior], Result],
    entries_per_component: int = 0,
) -> Iterator[Result]:
    """Yield `function(posterior)` for each batch of the dataset, under one draw of the parameters.

    Parameters
    ----------
    component_set
        The K components and an additional null, which takes the weight of any null among them.
    noise : (R, R) or (n, R, R)
    pi : (K,) or (n, K)
    null_log_ratios : (n,), optional
        Added to the log density under the null.
    entries_per_component
        The additional values that `function` holds per row and component, which shorten a batch.
    """
    group_weights, effect_weights = _split_weights(pi, is_null(component_set.U[:-1]))
    used = np.flatnonzero(np.append(effect_weights.any(axis=1), True))
    components, component_indices = component_set.select(used)
    with np.errstate(divide="ignore"):
        log_group_weights = np.log(group_weights)
        log_effect_weights = np.log(effect_weights)
    log_effect_weights = log_effect_weights[component_indices[:-1]]
    group_indices = np.append(np.ones(len(used) - 1, int), 0)  # in `group_weights`

    def process_block(block: Block) -> Result:
        rows: Index = block.row_indices
        if (np.diff(block.row_indices) == 1).all():  # a slice is faster
            rows = slice(block.row_indices[0], block.row_indices[-1] + 1)
        if noise.ndim == 2:
            kernel: Kernel = block.build_kernel(noise, components)
        else:
            row_noise = np.moveaxis(noise, 0, 2)[:, :, rows]
            kernel = PerRowKernel(row_noise, block.z_per_effect, block.observed_mask, components)

        # `values` is updated in place, from log densities to responsibilities. The Bayes factor
        # needs the density given an effect, so those components are normalized first.
        values = kernel.compute_log_densities(block)
        if null_log_ratios is not None:
            values[-1] += null_log_ratios[rows]
        values[:-1] += select_rows(log_effect_weights, rows)
        log_joint = values + select_rows(log_group_weights, rows)[group_indices]
        _, effect_log_density = compute_responsibilities(values[:-1])
        log_densities = np.array([values[-1], effect_log_density])
        log_groups = log_densities + select_rows(log_group_weights, rows)
        (null_probability, effect_probability), log_density = compute_responsibilities(
            log_groups, -np.inf
        )
        values[:-1] *= effect_probability
        values[-1] = null_probability
        log_joint -= log_density
        return function(
            BatchPosterior(
                kernel, block.z, rows, component_indices, values, log_joint, log_densities
            )
        )

    blocks: list[Block] = []
    for stratum in dataset.strata:
        blocks += split_block(
            stratum, _choose_row_count(stratum, components, entries_per_component)
        )
    return parallel_map(process_block, blocks)


def _choose_row_count(
    stratum: Block, components: ComponentArrays, entries_per_component: int
) -> int:
    """Return a number of rows that divides the stratum into nearly equal batches."""
    (R, _, G), M = components.dense.shape, len(components.scales)
    row_entries = (G + M) * (1 + entries_per_component) + G * R
    min_rows = _MIN_SHARED_BATCH_ROWS
    if not isinstance(stratum, SharedBlock):
        row_entries += (G + 1) * R * R + len(components.directions) * R
        min_rows = 2
    max_rows = max(min(_BATCH_ENTRIES // row_entries, _MAX_BATCH_VALUES // R), min_rows)
    return ceil(stratum.size / ceil(stratum.size / max_rows))


def _split_weights(pi: np.ndarray, null_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights (2, m) of the null and of any effect, and those (K, m) given an effect."""
    weights = np.atleast_2d(pi).T
    effect_weights = weights * ~null_mask[:, None]
    group_weights = np.array([weights[null_mask].sum(axis=0), effect_weights.sum(axis=0)])
    # If the null has all the weight, the other components count equally, as in mashr.
    equal_weights = ~null_mask | null_mask.all()
    effect_weights = np.where(group_weights[1] > 0, effect_weights, equal_weights[:, None])
    return group_weights, effect_weights / effect_weights.sum(axis=0)


def select_rows(values: np.ndarray, rows: Index) -> np.ndarray:
    """Index the last axis of `values`, unless it has a single entry that all rows share."""
    return values if values.shape[-1] == 1 else values[..., rows]

"""The surrogate likelihood, whose cost does not grow with the rows, and the bound on its error.

A few weighted rows or bins replace all rows. The difference from the exact log-likelihood is
expanded to second order around the posterior's centre, and added as a control variate. The
remaining error is of third order.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...likelihood.blocks import concatenate_blocks
from ...likelihood.linalg import Array
from ...likelihood.subsampling import bin_polar, subsample
from ...likelihood.weighted_dataset import WeightedDataset
from ..bound_model import BoundModel, compute_first_row_parameters
from ..distribution import mix_components
from ..jax_runtime import DRAWS_PER_CALL
from .correction import Correction
from .likelihood import BatchedLikelihood, Expansion, PaddedBatch, round_up_rows

# The largest shift of a posterior mean that a surrogate may cause, in posterior SDs. It reduces
# the coverage of a 95% interval by about 0.1 percentage points.
MAX_SHIFT = 0.1
# The draws that `estimate_shift_bound` may evaluate, each of which costs a pass over all rows.
_MAX_CHECKED_DRAWS = 300
# The errors' SD times this is a bound. The SD of ten normal values is below half of the true SD
# with a probability of about 0.02.
_SD_SAFETY_FACTOR = 2
# From this many draws, the shift itself is estimated, with a margin of this many standard errors.
_MIN_DRAWS_FOR_ESTIMATE = 40
_MARGIN_STANDARD_ERRORS = 1.5

# Performance only, since a surrogate that is too coarse fails its check and is refined.
_BASE_ROWS = 150  # with the next, the size of the first surrogate, apart from its groups' rows
_ROWS_PER_CONDITION = 40
_REFINEMENT_FACTOR = 3  # so that all discarded runs together cost half of the last one
_MIN_REDUCTION = 2  # a surrogate must divide the number of rows by this
_MAX_BINNED_STRATA = 3  # each is compiled separately; missing values in two conditions give three
_LEVERAGE_WEIGHT = 2  # of leverage in the inclusion probability, relative to a uniform term
_MIN_GROUP_ROWS = 48  # of the rows that depend on the same entries of theta; fewer are all included


class Surrogate(NamedTuple):
    """The rows that NUTS evaluates. It is empty if the model's log prior includes them."""

    batches: tuple[PaddedBatch, ...] = ()
    correction: Correction | None = None  # None if the batches hold all rows

    def evaluate(self, model: BoundModel, theta: Array) -> Array:
        """Return the log-likelihood."""
        total = 0.0
        for batch in self.batches:
            parameters = model.compute_parameters(theta, batch.site_rows)
            terms = model.compute_mixture_terms(parameters, batch.block)
            total += mix_components(*terms)[0] @ batch.block.weights
        if self.correction is not None:
            total += self.correction.evaluate(parameters)
        return total


def is_reducible(exact: BatchedLikelihood, refinements: int = 0) -> bool:
    """Return whether there are enough rows to justify a surrogate."""
    return exact.dataset.size >= _MIN_REDUCTION * _get_surrogate_size(exact, refinements)


def reduce_rows(
    exact: BatchedLikelihood, theta: np.ndarray, expansion: Expansion, refinements: int
) -> BatchedLikelihood:
    """Return the likelihood of bins or of a subsample, which grows with `refinements`."""
    dataset, size = exact.dataset, _get_surrogate_size(exact, refinements)
    exact = exact._replace(capacity=size)
    if _supports_bins(exact):
        noise = compute_first_row_parameters(exact.model, theta).V
        return exact._replace(dataset=_build_bins(dataset, noise, size))
    # Leverage selects the rows of rare components, and the uniform term bounds each row's weight.
    leverage, components, log_densities = expansion.row_statistics[:, dataset.row_indices]
    priority = 1 + _LEVERAGE_WEIGHT * leverage / leverage.mean()
    # Each group has its minimum, since no other rows determine its parameters.
    groups = exact.row_groups[dataset.row_indices]
    group_minimum = np.minimum(_MIN_GROUP_ROWS / np.bincount(groups), 1)
    priority *= (size - group_minimum[groups].sum()) / priority.sum()
    priority += group_minimum[groups]
    order = np.lexsort((log_densities, components, groups))
    return exact._replace(dataset=_merge_strata(subsample(dataset, size, priority, order)))


def build_surrogate(reduced: BatchedLikelihood, theta: np.ndarray, exact: Expansion) -> Surrogate:
    """Return the `reduced` rows, corrected to have the derivatives of `exact` at theta."""
    expansion = reduced.expand(theta, with_hessian=exact.hessian is not None)
    batches = reduced.pad_strata()
    correction = Correction.from_expansions(reduced, theta, batches[-1].site_rows, exact, expansion)
    return Surrogate(batches, correction)


def build_exact_surrogate(exact: BatchedLikelihood) -> Surrogate:
    """Return all rows, which need no correction."""
    return Surrogate(exact._replace(dataset=_merge_strata(exact.dataset)).pad_strata())


def estimate_shift_bound(
    compute_errors: Callable[[np.ndarray], np.ndarray], draws: np.ndarray
) -> float:
    """Bound the shift of any column's mean that the exact rows would cause, in posterior SDs.

    `compute_errors` returns the exact minus the surrogate log density at indices of `draws`.
    Reweighting by exp(error) shifts a mean by its covariance with the error, to first order. That
    is at most the error's SD, so a few draws suffice if the SD is small.
    """
    indices = np.resize(np.random.default_rng(0).permutation(len(draws)), _MAX_CHECKED_DRAWS)
    sd = draws.std(axis=0) + np.finfo(float).tiny
    standardized = (draws[indices] - draws.mean(axis=0)) / sd
    errors = np.empty(0)
    for batch in indices.reshape(-1, DRAWS_PER_CALL):
        errors = np.append(errors, compute_errors(batch))
        if not np.isfinite(errors).all():
            return np.inf
        bound = _SD_SAFETY_FACTOR * errors.std()
        if bound < MAX_SHIFT:
            break
        if len(errors) >= _MIN_DRAWS_FOR_ESTIMATE:
            products = standardized[: len(errors)] * (errors - errors.mean())[:, None]
            shifts = np.abs(products.mean(axis=0))
            margins = _MARGIN_STANDARD_ERRORS * products.std(axis=0) / np.sqrt(len(errors))
            bound = (shifts + margins).max()
            if bound < MAX_SHIFT or (shifts - margins).max() > MAX_SHIFT:
                break
    return float(bound)


def _get_surrogate_size(exact: BatchedLikelihood, refinements: int) -> int:
    size = _BASE_ROWS + _ROWS_PER_CONDITION * exact.data.R
    size += int(np.minimum(np.bincount(exact.row_groups), _MIN_GROUP_ROWS).sum())
    return round_up_rows(size) * _REFINEMENT_FACTOR**refinements


def _build_bins(dataset: WeightedDataset, noise: np.ndarray, size: int) -> WeightedDataset:
    """Return fine polar bins, of which each stratum has at most `size`."""
    sector_count = 2 * int(np.sqrt(size))  # more than can fit, for all but degenerate tables
    while True:
        bins = bin_polar(dataset, noise, sector_count)
        ratio = size / max(stratum.size for stratum in bins.strata)
        if ratio >= 1 or sector_count == 2:
            return bins
        sector_count = max(2 * int(sector_count * np.sqrt(ratio) / 2), 2)


def _supports_bins(exact: BatchedLikelihood) -> bool:
    dataset, components = exact.dataset, exact.model.components
    is_dense = components is None or components.directions is None  # bins have no z to project
    has_equal_rows = exact.model.parameter_shapes.is_shared and dataset.has_shared_noise
    has_few_strata = len(dataset.strata) <= _MAX_BINNED_STRATA
    return dataset.R == 2 and is_dense and has_equal_rows and has_few_strata


def _merge_strata(dataset: WeightedDataset) -> WeightedDataset:
    """Return one stratum, which compiles much faster than one per pattern of missing values."""
    if len(dataset.strata) == 1:
        return dataset
    return WeightedDataset([concatenate_blocks(dataset.strata)])

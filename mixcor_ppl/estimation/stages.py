"""The stages of an optimization: small approximations of the data first, and the data last."""

from itertools import pairwise

import numpy as np

from ..data.standardized import StandardizedData
from ..likelihood.mixture import count_cacheable_components
from ..likelihood.standard_error_bins import bin_standard_errors
from ..likelihood.subsampling import bin_polar, subsample_by_length
from ..likelihood.weighted_dataset import WeightedDataset
from .problem import Problem, Stage
from .weights import ROUNDING_PER_ROW

# A predicted improvement is only an estimate, so the optimizer works to a tolerance that is this
# many times finer than the requested one.
TOLERANCE_MARGIN = 100
# The tolerance of an approximate fit, which then ends well within a standard error of its maximum.
APPROXIMATE_TOLERANCE = 0.5
_APPROXIMATE_MAX_ITER = 50
# A subsample of this size represents a larger table: it has all the rows of large norm, so it
# selects the same components, and it estimates a noise SD with a standard error of 0.0025.
MIN_REPRESENTATIVE_ROWS = 80_000
# Two conditions are binned in this many sectors times the fourth root of the row count. The bias of
# the noise is then a constant, small fraction of its standard error: usually under a tenth.
SECTOR_FACTOR = 6

# Performance only: these shape the approximations, whose error is within the tolerance.
_FIRST_STAGE_ROWS = 800
_FIRST_STAGE_ROWS_PER_CONDITION = 80
_FIRST_STAGE_SECTORS = 16
_SUBSAMPLE_GROWTH = 5
_MIN_REDUCTION = 3  # an approximation that is less than this many times smaller is skipped
_MAX_CHEAP_CONDITIONS = 3  # up to here, per-row standard errors need no approximation
_MIN_ENTRIES_FOR_ERROR_BINS = 200_000  # rows times R^2
_MIN_SEPARATE_STRATUM_ROWS = 600  # smaller strata are merged
_MIN_SEPARATE_DENSE_STRATUM_ROWS = 4000  # the same for missing values, if all components are dense
_COARSE_TOLERANCE = 0.02  # per correlation, in units of a subsample's own log-likelihood


def build_datasets(
    data: StandardizedData, problem: Problem, noise: np.ndarray, keeps_exact_rows: bool = False
) -> list[WeightedDataset]:
    """Return approximations of the data from coarse to fine. The last represents every row.

    Parameters
    ----------
    noise : (R, R)
        An estimate of the noise covariance, which shapes the bins.
    keeps_exact_rows : bool
        If False, the last dataset may have binned rows or binned standard errors.
    """
    dataset, preprocessor = data.weighted_dataset, data.preprocessor
    prefers_dense = dataset.prefers_dense_components(problem.component_set.U)
    can_bin = data.R == 2 and dataset.has_shared_noise and preprocessor.design is None
    if can_bin and prefers_dense and dataset.size > _FIRST_STAGE_ROWS * len(dataset.strata):
        return _bin_two_conditions(dataset, noise, keeps_exact_rows)
    sizes = _get_subsample_sizes(dataset)
    if len(data.z_per_effect) > 1:
        return _approximate_standard_errors(data, sizes, noise, keeps_exact_rows)
    datasets = [*subsample_by_length(dataset, sizes), dataset]
    if preprocessor.design is not None:
        return datasets
    is_dense = prefers_dense and preprocessor.ld_bins is None
    min_rows = _MIN_SEPARATE_DENSE_STRATUM_ROWS if is_dense else _MIN_SEPARATE_STRATUM_ROWS
    return [dataset.merge_small_strata(min_rows) for dataset in datasets]


def _bin_two_conditions(
    dataset: WeightedDataset, noise: np.ndarray, keeps_exact_rows: bool
) -> list[WeightedDataset]:
    sector_count = 2 * round(SECTOR_FACTOR * dataset.total_weight**0.25 / 2)
    datasets = [bin_polar(dataset, noise, sector_count)]
    if datasets[0].size > _MIN_REDUCTION * _FIRST_STAGE_ROWS:
        datasets.insert(0, bin_polar(datasets[0], noise, _FIRST_STAGE_SECTORS))
    return [*datasets, dataset] if keeps_exact_rows else datasets


def _get_subsample_sizes(dataset: WeightedDataset) -> list[int]:
    """Return growing sizes, up to the representative one if the dataset is far larger than that."""
    representative_size = _get_representative_size(dataset)
    has_representative = _MIN_REDUCTION * representative_size < dataset.size
    limit = (representative_size if has_representative else dataset.size) / _MIN_REDUCTION
    size, sizes = max(_FIRST_STAGE_ROWS, _FIRST_STAGE_ROWS_PER_CONDITION * dataset.R), []
    while size < limit:
        sizes.append(size)
        size *= _SUBSAMPLE_GROWTH
    return [*sizes, representative_size] if has_representative else sizes


def _get_representative_size(dataset: WeightedDataset) -> int:
    """Rows in LD are redundant, so half as many as their total weight represent them too."""
    return int(min(MIN_REPRESENTATIVE_ROWS, dataset.total_weight / 2))


def is_representative(dataset: WeightedDataset) -> bool:
    """Return whether an approximate dataset selects the components and scales that all rows do."""
    # The total weight of a subsample differs a little from that of its table.
    return dataset.is_binned or dataset.size >= 0.9 * _get_representative_size(dataset)


def _approximate_standard_errors(
    data: StandardizedData, sizes: list[int], noise: np.ndarray, keeps_exact_rows: bool
) -> list[WeightedDataset]:
    """Return the datasets of rows with their own standard errors, which are slow to evaluate.

    The small subsamples take the median standard errors. A representative one takes binned standard
    errors where the data allow that, and otherwise the exact ones.
    """
    exact, preprocessor = data.weighted_dataset, data.preprocessor
    coarse = exact if data.R <= _MAX_CHEAP_CONDITIONS else data.stratify_at_median_errors()
    binned = None
    can_bin = preprocessor.design is None and preprocessor.ld_bins is None
    if can_bin and exact.size * data.R**2 > _MIN_ENTRIES_FOR_ERROR_BINS:
        binned = bin_standard_errors(
            data.z, data.z_per_effect, preprocessor.z_per_effect, noise, data.weights
        )

    small_sizes = [size for size in sizes if size < _get_representative_size(exact)]
    large_sizes = sizes[len(small_sizes) :]
    datasets = subsample_by_length(coarse, small_sizes)
    datasets += subsample_by_length(binned or exact, large_sizes)
    if binned is not None:
        return [*datasets, binned, exact] if keeps_exact_rows else [*datasets, binned]
    if coarse is not exact and not large_sizes:
        datasets.append(coarse)
    return [*datasets, exact]


def plan_stages(
    datasets: list[WeightedDataset],
    problem: Problem,
    tolerance: float,
    max_iter: int,
    is_exact: bool = False,
) -> list[Stage]:
    """Return a stage for each dataset. The last is maximized to `tolerance` per correlation."""
    stages = []
    for previous, dataset in pairwise([datasets[0], *datasets]):
        is_last = dataset is datasets[-1]
        weight_tolerance = tolerance / TOLERANCE_MARGIN
        if not is_last:
            weight_per_row = 1 if dataset.is_binned else dataset.total_weight / dataset.size
            weight_tolerance = _COARSE_TOLERANCE * weight_per_row
        pair_count = dataset.R * (dataset.R - 1) / 2
        stage_tolerance = max(
            weight_tolerance * pair_count, ROUNDING_PER_ROW * dataset.total_weight
        )
        # A representative subsample has already tried all components, so the next stage keeps its
        # active set. A dataset of about the same size instead has the same rows, more exactly.
        is_far_larger = dataset.size > 2 * previous.size
        inherits = is_far_larger and not dataset.is_binned and is_representative(previous)
        # Trying all components at the start of a stage needs their likelihoods to fit in memory.
        is_cacheable = len(problem.allowed) <= count_cacheable_components(dataset)
        needs_final_check = is_last and (is_exact or not (is_cacheable or inherits))
        stages.append(
            Stage(
                dataset,
                stage_tolerance,
                weight_tolerance,
                max_iter,
                is_exact,
                inherits_active_set=inherits,
                checks_all_components=dataset is datasets[0] or needs_final_check,
                surrogate=previous if inherits and not is_exact else None,
            )
        )
    return stages


def plan_approximate_stages(datasets: list[WeightedDataset], problem: Problem) -> list[Stage]:
    """Return stages that end well within a standard error of the maximum, at the least cost."""
    datasets = [dataset for dataset in datasets if dataset.is_binned] or datasets
    first, *later = plan_stages(datasets, problem, APPROXIMATE_TOLERANCE, _APPROXIMATE_MAX_ITER)
    return [first, *(stage._replace(checks_all_components=False) for stage in later)]


def get_remaining_stages(stages: list[Stage], dataset: WeightedDataset | None) -> list[Stage]:
    """Return the stages that continue a fit which ended on `dataset`: at least the last one."""
    index = [stage.dataset for stage in stages].index(dataset)  # type: ignore[arg-type]
    return stages[index + 1 :] or stages[-1:]

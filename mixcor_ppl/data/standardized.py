"""`StandardizedData`: a validated table on the z scale, which the package computes with."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..exceptions import InputError
from ..likelihood.blocks import ContrastNoise
from ..likelihood.linalg import MAX_BATCH_ENTRIES
from ..likelihood.subsampling import order_by_length
from ..likelihood.weighted_dataset import WeightedDataset
from .arrays import Rows, collapse_equal_rows, take_broadcast_rows, take_rows
from .labels import LabelledArray, check_not_transposed, format_column, format_pair
from .ld_scores import compute_row_weights
from .preprocessor import Preprocessor

# Beyond this |z|, a row fits no low-rank pattern under the median standard errors unless it is
# rescaled, and would lead the optimizer to a singular V.
_MIN_CLEAR_EFFECT_Z = 5.0


@dataclass(frozen=True, eq=False)
class StandardizedData:
    """n rows by R conditions or contrasts, in the user's order."""

    z: np.ndarray  # (n, R), NaN where missing
    standard_errors: np.ndarray  # (1 or n, R); NaN only in a missing entry of unknown scale
    preprocessor: Preprocessor
    index: Any = None  # the user's pandas Index
    groups: np.ndarray | None = None  # (n,): integers from 0
    ld_scores: np.ndarray | None = None  # (n,), NaN for none; used if the preprocessor has bins
    n_placeholders: int = 0
    # For the choice of the default alpha. `Inputs.fit_transform` sets them.
    min_df: float = np.inf  # the smallest of the columns' median df; NaN with p-values
    has_explicit_alpha: bool = False
    # With t statistics only.
    z_per_t: np.ndarray | None = None  # (n, R)
    row_df: np.ndarray | None = None  # (n,): each row's smallest df
    importance_weights: np.ndarray | None = None  # (n,): see `reweight_t_statistics`
    # With a design only. Patterns are learned from `z`, but the likelihood reads `reduced_z`.
    reduced_z: np.ndarray | None = None  # (n, R): NaN where the other entries determine it
    reduced_standard_errors: np.ndarray | None = None  # (1 or n, R): with the imputation errors
    scaling_errors: np.ndarray | None = None  # (1 or n, R): what is raised to the power alpha
    contrast_noise: ContrastNoise | None = None  # if the noise correlation differs by row

    @property
    def R(self) -> int:
        return self.z.shape[1]

    @property
    def table(self) -> LabelledArray:
        """The z-scores with their labels."""
        return LabelledArray(self.z, self.preprocessor.conditions, self.index)

    @property
    def has_per_row_standard_errors(self) -> bool:
        return len(self.standard_errors) > 1

    @property
    def reported_standard_errors(self) -> np.ndarray:
        """The standard errors before the adjustment for df, which makes them depend on t."""
        if self.z_per_t is None or not self.preprocessor.has_standard_errors:
            return self.standard_errors
        return self.standard_errors * self.z_per_t

    @property
    def likelihood_z(self) -> np.ndarray:
        """The z-scores that the likelihood reads."""
        return self.z if self.reduced_z is None else self.reduced_z

    @cached_property
    def mean_compression(self) -> np.ndarray:
        """The mean fraction (R,) by which the conversion from t narrows the noise around a value.

        That is 1 - dz/dt, and dz/dt is about (z / t)^3. The likelihood assumes no compression.
        """
        if self.z_per_t is None:
            return np.zeros(self.R)
        return 1 - np.mean(self.z_per_t**3, axis=0, where=~np.isnan(self.z))

    @cached_property
    def is_complete(self) -> bool:
        return not np.isnan(self.z).any()

    @cached_property
    def nonempty_mask(self) -> np.ndarray:
        """Whether each row has an observed entry."""
        # A product is several times faster than `any` along a short axis.
        return ~np.isnan(self.z) @ np.ones(self.R, np.float32) > 0

    @cached_property
    def usable_mask(self) -> np.ndarray:
        """Whether each row can be fitted: it is not empty, and has an LD score if one is needed."""
        if self.preprocessor.ld_bins is None or self.ld_scores is None:
            return self.nonempty_mask
        return self.nonempty_mask & ~np.isnan(self.ld_scores)

    @cached_property
    def pairwise_counts(self) -> np.ndarray:
        """The number of rows that observe each pair of conditions: (R, R)."""
        if self.is_complete:
            return np.full((self.R, self.R), float(len(self.z)))
        batches = np.array_split(self.z, 1 + self.z.size // MAX_BATCH_ENTRIES)
        observed_masks = ((~np.isnan(batch)).astype(np.float32) for batch in batches)
        return np.sum([mask.T @ mask for mask in observed_masks], axis=0, dtype=float)

    @cached_property
    def ld_bin_indices(self) -> np.ndarray:
        assert self.preprocessor.ld_bins is not None and self.ld_scores is not None
        return self.preprocessor.ld_bins.find_bins(self.ld_scores)

    @cached_property
    def relative_ld(self) -> np.ndarray:
        """The factor on each row's components: (1 or n,)."""
        ld_bins = self.preprocessor.ld_bins
        return np.ones(1) if ld_bins is None else ld_bins.multipliers[self.ld_bin_indices]

    @cached_property
    def weights(self) -> np.ndarray | None:
        """The rows' weights (n,) in the likelihood; None if they are all 1."""
        if self.preprocessor.ld_bins is None:
            return self.importance_weights
        return compute_row_weights(self.relative_ld)

    @cached_property
    def z_per_effect(self) -> np.ndarray:
        """z units per unit of the effects that the components describe: (1 or n, R)."""
        if self.scaling_errors is not None:
            return collapse_equal_rows(self.effect_scale / self.standard_errors)
        alpha = self.preprocessor.alpha
        return np.ones((1, self.R)) if alpha == 1 else self.standard_errors ** (alpha - 1)

    @property
    def z_per_component(self) -> np.ndarray:
        """`z_per_effect` times the square root of `relative_ld`: (1 or n, R)."""
        return self.z_per_effect * np.sqrt(self.relative_ld)[:, None]

    @property
    def effect_scale(self) -> np.ndarray:
        """The factor from the components' effects to the user's units: (1 or n, R)."""
        alpha = self.preprocessor.alpha
        if self.scaling_errors is not None:
            return self.scaling_errors**alpha
        is_scaled = alpha > 0 and self.preprocessor.has_standard_errors
        scale = self.standard_errors**alpha if is_scaled else np.ones((1, self.R))
        return scale * np.sqrt(self.relative_ld)[:, None]

    @cached_property
    def log_jacobian(self) -> float:
        """The log-likelihood of the effects minus that of the z-scores."""
        if self.reduced_standard_errors is not None:
            observed_mask = ~np.isnan(self.likelihood_z)
            return -float((np.log(self.reduced_standard_errors) * observed_mask).sum())
        log_errors = np.log(self.standard_errors)
        if self.weights is not None:
            return -float(self.weights @ (log_errors * ~np.isnan(self.z)).sum(axis=1))
        if self.has_per_row_standard_errors:
            return -float(log_errors.sum(where=~np.isnan(self.z)))
        return -float(log_errors[0] @ np.diag(self.pairwise_counts))

    @cached_property
    def weighted_dataset(self) -> WeightedDataset:
        return self.stratify(self.z_per_effect)

    def stratify(self, z_per_effect: np.ndarray, cache_products: bool = True) -> WeightedDataset:
        """Return the rows for the likelihood. A design ignores `z_per_effect` (1 or n, R)."""
        z, ld_bins = self.likelihood_z, self.preprocessor.ld_bins
        if self.reduced_standard_errors is not None:
            z_per_effect = collapse_equal_rows(self.effect_scale / self.reduced_standard_errors)
        if self.contrast_noise is not None:
            return WeightedDataset.from_contrasts(z, z_per_effect, self.contrast_noise)
        if ld_bins is None or self.weights is None:
            return WeightedDataset.from_arrays(z, z_per_effect, cache_products, self.weights)
        return WeightedDataset.from_ld_bins(
            z, z_per_effect, self.ld_bin_indices, ld_bins.multipliers, cache_products, self.weights
        )

    def stratify_at_median_errors(self) -> WeightedDataset:
        """Return an approximate dataset whose rows share the median standard errors.

        A row with a clear effect keeps the direction of its effects, and any other that of its z.
        """
        design, median_z_per_effect = self.preprocessor.design, self.preprocessor.z_per_effect[None]
        if design is not None:
            redundant_mask = design.find_redundant_entries(1.0 * np.isnan(self.z))
            z = np.where(redundant_mask, np.nan, self.z)
            return WeightedDataset.from_arrays(z, median_z_per_effect)
        z = self.z.copy()
        clear_mask = (np.abs(z) > _MIN_CLEAR_EFFECT_Z).any(axis=1)
        log_ratios = np.log(self.z_per_effect[clear_mask] / median_z_per_effect)
        row_means = log_ratios.mean(axis=1, keepdims=True, where=~np.isnan(z[clear_mask]))
        z[clear_mask] /= np.exp(log_ratios - row_means)
        return replace(self, z=z).stratify(median_z_per_effect)

    def take(self, rows: Rows) -> StandardizedData:
        """Return the rows that a slice, a mask or indices select."""
        changes = {name: take_rows(getattr(self, name), rows) for name in _PER_ROW_FIELDS}
        for name in "standard_errors", "reduced_standard_errors", "scaling_errors":
            changes[name] = take_broadcast_rows(getattr(self, name), rows)
        if self.contrast_noise is not None:
            changes["contrast_noise"] = self.contrast_noise.take(rows)
        return replace(self, **changes)

    def drop_unusable_rows(self) -> StandardizedData:
        """Return the rows in `usable_mask`."""
        return self if self.usable_mask.all() else self.take(np.flatnonzero(self.usable_mask))

    def subsample(self, size: int) -> StandardizedData:
        """Return a systematic sample of at most `size` rows in order of their norm, unlabelled.

        Neither the rows nor their order depend on the order of the table.
        """
        squares = np.fmax(self.z * self.z, 0)  # 0 where missing
        sort_keys = self.z
        if self.preprocessor.ld_bins is not None:
            sort_keys = np.column_stack([self.z, self.relative_ld])
        order = order_by_length(sort_keys, squares @ np.ones(self.R))
        n, size = len(order), min(size, len(order))
        rows = order[(np.arange(1, 2 * size, 2) * n - 1) // (2 * size)]  # the strata's midpoints
        return replace(self, index=None, groups=None).take(rows)


_PER_ROW_FIELDS = (
    "z",
    "index",
    "groups",
    "ld_scores",
    "z_per_t",
    "row_df",
    "importance_weights",
    "reduced_z",
)


def check_columns_observed(data: StandardizedData) -> None:
    """Raise InputError if a column has no observed entry."""
    counts = np.diag(data.pairwise_counts)
    if not counts.all():
        column = format_column(data.preprocessor.conditions, int(counts.argmin()))
        raise InputError(
            f"Column {column} of `Z` is empty: every entry is missing, or a placeholder with an "
            "effect of exactly 0. Drop it."
        )


def check_estimable(data: StandardizedData, require_pairs: bool = True) -> None:
    """Raise InputError if no fit is possible. With `require_pairs`, every pair needs rows."""
    if len(data.z) > 1:
        check_not_transposed(data.z.shape, "Z")
    if data.preprocessor.ld_bins is not None:
        data = data.drop_unusable_rows()
    check_columns_observed(data)
    if require_pairs and not data.pairwise_counts.all():
        pair = format_pair(data.preprocessor.conditions, -data.pairwise_counts)
        raise InputError(
            f"Columns {pair} of `Z` are never observed in the same row, so their "
            "correlation cannot be estimated. Drop one, or pass `V`."
        )

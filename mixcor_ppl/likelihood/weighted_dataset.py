"""`WeightedDataset`: the rows that a likelihood is evaluated on, grouped by their noise."""

from functools import cached_property

import numpy as np

from .blocks import Block, ContrastNoise, PerRowBlock, SharedBlock, concatenate_blocks
from .components import ComponentSet
from .linalg import MAX_BATCH_ENTRIES

# Performance only.
MIN_STRATUM_ROWS = 200  # rarer patterns of missing values go to one per-row stratum
MAX_DENSE_CONDITIONS = 6  # up to here, one product with z z' is faster than rank-one updates

# Adding a dense component with a larger variance in z units would round away half of the noise's
# digits. Rank-one updates do not have that loss.
_MAX_DENSE_VARIANCE = 1e8


class WeightedDataset:
    """Rows with their z-scores, `z_per_effect`, weights and indices in the table.

    The rows are stored in strata: one `SharedBlock` for each common pattern of missing values or
    bin of LD scores, and a `PerRowBlock` for the rest. "Dataset order" is the order of the strata's
    rows, which differs from that of the table; `row_indices` maps one to the other.
    """

    def __init__(self, strata: list[Block]) -> None:
        self.strata = strata
        self.R = strata[0].observed_mask.shape[0]
        self.size = sum(stratum.size for stratum in strata)
        self.weights = None  # (n,) in dataset order, or None for unit weights
        if strata[0].weights is not None:
            self.weights = np.concatenate([stratum.weights for stratum in strata])
        self.total_weight = float(self.size if self.weights is None else self.weights.sum())
        self.per_row_count = sum(block.size for block in strata if isinstance(block, PerRowBlock))

    @classmethod
    def from_arrays(
        cls,
        z: np.ndarray,
        z_per_effect: np.ndarray,
        cache_products: bool = True,
        weights: np.ndarray | None = None,
        row_indices: np.ndarray | None = None,
    ) -> WeightedDataset:
        """Stratify a table by its patterns of missing values.

        Parameters
        ----------
        z : (n, R)
            NaN where missing.
        z_per_effect : (1 or n, R)
        cache_products : bool
            Compute z z' once, if the table is small, for use in many likelihood evaluations.
        weights : (n,), optional
        row_indices : (n,), optional
            The rows' indices in a larger table; 0 to n - 1 by default.
        """
        if row_indices is None:
            row_indices = np.arange(len(z), dtype=np.int32)
        cache_products = cache_products and _has_few_products(z)

        def build_stratum(block_type: type[Block], rows: slice | np.ndarray) -> Block:
            values = np.array(z[rows].T, order="C")
            factors = z_per_effect if len(z_per_effect) == 1 else z_per_effect[rows]
            missing_mask = np.isnan(values[:, :1] if block_type is SharedBlock else values)
            if missing_mask.any():
                values[np.isnan(values)] = 0.0
            observed_mask = 1.0 - missing_mask
            block = block_type(
                values,
                np.multiply(factors.T, observed_mask, order="C"),
                observed_mask,
                None if weights is None else weights[rows],
                row_indices[rows],
            )
            return block.with_products() if cache_products else block

        missing_mask, is_per_row = np.isnan(z), len(z_per_effect) > 1
        if not missing_mask.any():
            return cls([build_stratum(PerRowBlock if is_per_row else SharedBlock, slice(None))])
        if is_per_row:  # the rows of a batch then need matrices of about the same order
            order = np.argsort(missing_mask @ np.ones(z.shape[1], np.uint16), kind="stable")
            return cls([build_stratum(PerRowBlock, order)])
        common_groups, rare_rows = _group_by_missing_pattern(missing_mask)
        strata = [build_stratum(SharedBlock, rows) for rows in common_groups]
        if len(rare_rows):
            strata.append(build_stratum(PerRowBlock, rare_rows))
        return cls(strata)

    @classmethod
    def from_contrasts(
        cls, z: np.ndarray, z_per_effect: np.ndarray, contrast_noise: ContrastNoise
    ) -> WeightedDataset:
        """Build one per-row stratum of contrasts, whose noise correlation differs by row."""
        observed_mask = 1.0 - np.isnan(z.T)
        block = PerRowBlock(
            np.array(np.nan_to_num(z.T), order="C"),
            np.array(z_per_effect.T * observed_mask, order="C"),
            observed_mask,
            row_indices=np.arange(len(z), dtype=np.int32),
            contrast_noise=contrast_noise,
        )
        return cls([block])

    @classmethod
    def from_ld_bins(
        cls,
        z: np.ndarray,
        z_per_effect: np.ndarray,
        bin_indices: np.ndarray,
        relative_ld: np.ndarray,
        cache_products: bool,
        weights: np.ndarray,
    ) -> WeightedDataset:
        """Stratify by LD bin too. Row i's components are scaled by relative_ld[bin_indices[i]]."""
        cache_products = cache_products and _has_few_products(z)
        strata: list[Block] = []
        for bin_index in np.flatnonzero(np.bincount(bin_indices)):
            rows = np.flatnonzero(bin_indices == bin_index)
            score = relative_ld[bin_index]
            scaled = (z_per_effect if len(z_per_effect) == 1 else z_per_effect[rows]) * score**0.5
            part = cls.from_arrays(z[rows], scaled, cache_products, weights[rows], rows)
            for stratum in part.strata:
                shape = stratum.observed_mask.shape[1]
                strata.append(stratum._replace(relative_ld=np.broadcast_to(score, shape)))
        return cls(strata)

    @property
    def row_indices(self) -> np.ndarray:
        """Each row's index in the table, in dataset order: (n,). Bins have none."""
        return np.concatenate([stratum.row_indices for stratum in self.strata])

    @property
    def is_binned(self) -> bool:
        """Whether the entries are bins of rows, which have products but no z."""
        return self.strata[0].z is None

    @property
    def has_shared_noise(self) -> bool:
        """Whether every stratum is a `SharedBlock`."""
        return self.per_row_count == 0

    @cached_property
    def pairwise_weight(self) -> float:
        """The weight of the rows that observe both conditions of an entry of V, on average."""
        total = 0.0
        for block in self.strata:
            fractions = np.broadcast_to(block.observed_mask.mean(axis=0) ** 2, block.size)
            total += fractions.sum() if block.weights is None else fractions @ block.weights
        return float(total)

    @cached_property
    def differs_only_in_missing_values(self) -> list[bool]:
        """For each stratum, whether it is per-row only because of its missing values."""
        return [
            isinstance(stratum, PerRowBlock) and stratum.differs_only_in_missing_values()
            for stratum in self.strata
        ]

    @cached_property
    def has_few_factorizations(self) -> bool:
        """Whether a fit factorizes once per stratum or pattern of missing values, not per row."""
        has_few_patterns = self.R <= MAX_DENSE_CONDITIONS
        return all(
            isinstance(stratum, SharedBlock) or (has_few_patterns and only_missing)
            for stratum, only_missing in zip(
                self.strata, self.differs_only_in_missing_values, strict=True
            )
        )

    def prefers_dense_components(self, U: np.ndarray) -> bool:
        """Return whether treating all of U (K, R, R) as dense is both fastest and accurate."""
        if self.R > MAX_DENSE_CONDITIONS or not self.has_few_factorizations:
            return False
        z_per_effect = np.max([block.z_per_effect.max(axis=1) for block in self.strata], axis=0)
        return bool((np.einsum("kaa->ka", U) * z_per_effect**2).max() < _MAX_DENSE_VARIANCE)

    def build_component_set(self, U: np.ndarray, for_fitting: bool = False) -> ComponentSet:
        """Return U (K, R, R) in the form that is fastest on these rows.

        `for_fitting` is as for `build_batches`.
        """
        is_dense = (self.has_shared_noise or for_fitting) and self.prefers_dense_components(U)
        return ComponentSet(U, use_rank_one=not (self.is_binned or is_dense))

    def take(self, positions: np.ndarray, weights: np.ndarray | None = None) -> WeightedDataset:
        """Return the rows at increasing `positions` in dataset order, with any new `weights`."""
        if len(positions) == self.size and weights is None:
            return self
        strata, start = [], 0
        for stratum in self.strata:
            selection = slice(*np.searchsorted(positions, [start, start + stratum.size]))
            if selection.stop > selection.start:
                block = stratum.take(positions[selection] - start)
                if weights is not None:
                    block = block._replace(weights=weights[selection])
                strata.append(block)
            start += stratum.size
        return WeightedDataset(strata)

    def merge_small_strata(self, min_rows: float) -> WeightedDataset:
        """Return the dataset with all strata of fewer than `min_rows` rows in one per-row block."""
        small = [stratum for stratum in self.strata if stratum.size < min_rows]
        if len(small) < 2:
            return self
        small.sort(key=lambda stratum: -stratum.observed_mask.mean())
        large = [stratum for stratum in self.strata if stratum.size >= min_rows]
        return WeightedDataset([*large, concatenate_blocks(small)])


def _has_few_products(z: np.ndarray) -> bool:
    n, R = z.shape
    return n * R * (R + 1) // 2 <= MAX_BATCH_ENTRIES


def _group_by_missing_pattern(missing_mask: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the rows of each common pattern, and all other rows by missing count and pattern."""
    R = missing_mask.shape[1]
    if R <= 16:
        pattern_ids = missing_mask @ (1 << np.arange(R)).astype(np.uint16)
    else:
        packed = np.ascontiguousarray(np.packbits(missing_mask, axis=1))
        pattern_ids = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)[1]
    counts = np.bincount(pattern_ids)
    is_common = counts >= (MIN_STRATUM_ROWS if R > 2 else 1)  # two conditions have three patterns
    order, ends = np.argsort(pattern_ids, kind="stable"), np.cumsum(counts)
    groups = [order[ends[i] - counts[i] : ends[i]] for i in np.flatnonzero(is_common)]
    rare = np.flatnonzero(~is_common[pattern_ids])
    return groups, rare[np.lexsort([pattern_ids[rare], missing_mask[rare].sum(axis=1)])]

"""`Effects`, the result of `shrink`, and its summaries of significance and sharing."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ..data.arrays import is_dask, is_frame, materialize
from ..data.labels import label_matrix, label_table, resolve_column_indices
from ..data.validation import check_boolean, check_nonnegative
from ..exceptions import InputError

DEFAULT_THRESHOLD = 0.05  # the lfsr below which an effect is significant, as in mashr
TABLES = ("mean", "sd", "lfsr", "lfdr")
_SHARING_BATCH_ENTRIES = 1 << 17  # Performance only. The effects that are compared at a time.


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """The posterior of each effect, in tables of the same kind and with the same labels as Z.

    Attributes
    ----------
    mean, sd : n x R
        On the scale of Z.
    lfsr : n x R
        The local false sign rate: the probability that the effect is zero or has its less
        probable sign.
    lfdr : n x R
        The probability that the effect is exactly zero.
    log10_bf : n
        The Bayes factor of any effect in the row against none.
    covariance : n x R x R, or None
        With `covariance=True`. With labels, it is an xarray DataArray.
    pattern_weights : n x patterns, or None
        With `pattern_weights=True`, each row's posterior probability of each pattern of the fit.
        It is a data frame even if Z is an array in memory, since the patterns have names.
    """

    mean: Any
    sd: Any
    lfsr: Any
    lfdr: Any
    log10_bf: Any
    covariance: Any = None
    pattern_weights: Any = None

    @cached_property
    def svalue(self) -> Any:
        """The mean lfsr of all entries that are at least as significant as each (Stephens, 2017).

        It is the expected false sign rate of a list that ends at the entry. It depends on the
        whole table, so lazy results are computed.
        """
        lfsr = materialize(self.lfsr)
        svalues = compute_svalues(np.asarray(lfsr))
        return label_table(svalues, tuple(lfsr), lfsr.index) if is_frame(lfsr) else svalues

    def compute(self) -> Effects:
        """Evaluate lazy results in one pass, and return tables in memory."""
        if not is_dask(self.mean):
            return self
        import dask

        return Effects(*dask.compute(*(getattr(self, field.name) for field in fields(self))))

    def significant(
        self,
        threshold: float | None = None,
        *,
        fsr: float | None = None,
        conditions: Any = None,
        ranked: bool = False,
    ) -> Any:
        """Return the rows with an lfsr below `threshold`, or with an s-value of at most `fsr`.

        They are labels if Z had an index, and otherwise positions. Lazy results are computed.

        Parameters
        ----------
        threshold : float, optional
            The default is 0.05.
        fsr : float, optional
            In place of `threshold`: the false sign rate of the entries that are called.
        conditions : label or position, or a list of them, optional
            Consider only these. `fsr` then applies to their entries alone.
        ranked : bool
            Sort by the smallest lfsr, as mashr does, instead of keeping the table's order.
        """
        ranked, lfsr = check_boolean(ranked, "ranked"), self._select_lfsr(conditions)
        if fsr is None:
            threshold = _check_rate(DEFAULT_THRESHOLD if threshold is None else threshold)
        elif threshold is None:
            fsr, lfsr = _check_rate(fsr, "fsr"), materialize(lfsr)
            values = np.asarray(lfsr)
            threshold = values[compute_svalues(values) > fsr].min(initial=np.inf)
        else:
            raise InputError("Give `threshold` (an lfsr) or `fsr` (an s-value), but not both.")
        min_lfsr = lfsr.min(axis=1)
        if hasattr(min_lfsr, "index"):
            selected = materialize(min_lfsr[min_lfsr < threshold])
            return (selected.sort_values(kind="stable") if ranked else selected).index
        min_lfsr = materialize(min_lfsr)
        rows = np.flatnonzero(min_lfsr < threshold)
        return rows[np.argsort(min_lfsr[rows], kind="stable")] if ranked else rows

    def n_significant(self, threshold: float = DEFAULT_THRESHOLD, *, conditions: Any = None) -> Any:
        """Count each row's conditions, or those of `conditions`, with an lfsr below `threshold`."""
        return (self._select_lfsr(conditions) < _check_rate(threshold)).sum(axis=1)

    def sharing(
        self,
        factor: float = 0.5,
        threshold: float = DEFAULT_THRESHOLD,
        *,
        draws: Any = None,
        signed: bool = True,
    ) -> Any:
        """Compute, for each pair of conditions, the fraction of rows with similar effects in both.

        Only the rows that are significant in at least one condition of the pair are counted.

        Parameters
        ----------
        factor : float
            Effects are similar if their ratio lies between `factor` and its inverse. 0 requires
            only the same sign.
        threshold : float
            The lfsr below which an effect is significant.
        draws : the result of `draw_effects` for the same rows, optional
            Compare these instead of the posterior means, which allows for their uncertainty.
            An effect of exactly zero is similar to no other.
        signed : bool
            False compares only the magnitudes.

        Returns
        -------
        R x R table
            NaN for a pair with no significant row. Lazy results are computed.
        """
        if check_nonnegative(factor, "factor") >= 1:
            raise InputError(f"`factor` must be in [0, 1); got {factor!r}.")
        options = factor, _check_rate(threshold), check_boolean(signed, "signed")
        if draws is not None:
            lfsr = materialize(self.lfsr)
            _check_draws(draws, lfsr)
            counts = count_shared_effects(draws, lfsr, *options)
        elif is_dask(self.mean):
            import dask

            partitions = zip(_list_partitions(self.mean), _list_partitions(self.lfsr), strict=True)
            tasks = [dask.delayed(count_shared_effects)(*tables, *options) for tables in partitions]
            counts = np.sum(dask.compute(*tasks), axis=0)
        else:
            counts = count_shared_effects(self.mean, self.lfsr, *options)
        labels = tuple(self.mean.columns) if hasattr(self.mean, "columns") else None
        return label_matrix(compute_sharing_fractions(counts), labels)

    def _select_lfsr(self, conditions: Any) -> Any:
        if conditions is None:
            return self.lfsr
        labels = getattr(self.lfsr, "columns", None)
        indices = resolve_column_indices(conditions, labels, self._column_count, "conditions")
        return self.lfsr[:, indices] if labels is None else self.lfsr[list(labels[indices])]

    @property
    def _column_count(self) -> int:
        return len(self.lfsr.columns) if hasattr(self.lfsr, "columns") else self.lfsr.shape[1]

    def __repr__(self) -> str:
        if is_dask(self.mean):
            return f"Effects in {self._column_count} conditions, not yet computed"
        return (
            f"Effects of {len(self.mean):,} rows x {self._column_count} conditions, "
            f"{len(self.significant()):,} rows with an lfsr below {DEFAULT_THRESHOLD}"
        )


def compute_svalues(lfsr: np.ndarray) -> np.ndarray:
    """Return, for each entry, the mean of the entries of `lfsr` that are no larger."""
    distinct, indices, counts = np.unique(lfsr, return_inverse=True, return_counts=True)
    return (np.cumsum(distinct * counts) / np.cumsum(counts))[indices]


def _check_rate(rate: Any, name: str = "threshold") -> float:
    if check_nonnegative(rate, name) > 1:
        raise InputError(f"`{name}` must be a rate in [0, 1], such as 0.05; got {rate!r}.")
    return float(rate)


def _check_draws(draws: Any, lfsr: Any) -> None:
    """Reject draws whose rows or conditions differ from those of `lfsr`."""
    is_aligned = np.shape(draws)[1:] == lfsr.shape
    if is_aligned and hasattr(draws, "indexes") and hasattr(lfsr, "axes"):
        axes = zip(("row", "condition"), lfsr.axes, strict=True)
        is_aligned = all(list(draws.indexes.get(dim, axis)) == list(axis) for dim, axis in axes)
    if not is_aligned:
        raise InputError(
            f"`draws` must have these {len(lfsr):,} rows and {lfsr.shape[1]} conditions, in their "
            f"order; got the shape {np.shape(draws)}. Give draw_effects the same data."
        )


def _list_partitions(table: Any) -> list[Any]:
    # Unoptimized graphs keep their common tasks, so each partition is shrunk only once.
    partitions = table.to_delayed(optimize_graph=False)
    return partitions if isinstance(partitions, list) else list(partitions.ravel())


def compute_sharing_fractions(counts: np.ndarray) -> np.ndarray:
    """Return the fractions (R, R) from a sum of results of `count_shared_effects`."""
    similar_counts, significant_counts = counts
    return similar_counts / np.where(significant_counts > 0, significant_counts, np.nan)


def count_shared_effects(
    effects: Any, lfsr: Any, factor: float, threshold: float, signed: bool = True
) -> np.ndarray:
    """Return each pair's counts (2, R, R) of rows with similar effects, and of significant rows.

    `effects` are means (n, R), or draws (size, n, R) that each count as 1 / size of a row.
    """
    significant_mask = np.asarray(lfsr) < threshold
    draws = np.asarray(effects) if np.ndim(effects) == 3 else np.asarray(effects)[None]
    size, _, R = draws.shape
    significant_rows = np.flatnonzero(significant_mask.any(axis=1))
    counts = np.zeros((2, R, R))
    step = max(1, _SHARING_BATCH_ENTRIES // (R * size))
    for start in range(0, len(significant_rows), step):
        rows = significant_rows[start : start + step]
        values = np.array(draws[:, rows].T, order="C")  # (R, rows, size)
        magnitudes = np.abs(values)
        lower_limits = factor * magnitudes
        signs = (values > 0) | (not signed)
        is_significant = significant_mask[rows].T
        for a in range(R):  # condition a against itself and all later ones
            is_similar = (magnitudes[a:] > lower_limits[a]) & (magnitudes[a] > lower_limits[a:])
            is_similar &= signs[a:] == signs[a]
            is_counted = is_significant[a:] | is_significant[a]
            counts[0, a, a:] += (is_similar.sum(axis=2) * is_counted).sum(axis=1) / size
            counts[1, a, a:] += is_counted.sum(axis=1)
    return counts + np.triu(counts, 1).swapaxes(1, 2)

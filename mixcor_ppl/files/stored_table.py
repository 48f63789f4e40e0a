"""The rows of a `Table` as Arrow columns, in memory and in scratch files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from ..data.table import Table
from ..exceptions import InputError
from .scratch import Progress, read_scratch, rebatch


def build_rows(ids: pa.Array, columns: Sequence[ArrayLike] | np.ndarray) -> pa.Table:
    """Return rows as they are stored: ids or row numbers, R effects, and any R standard errors."""
    return pa.table([ids, *columns], names=["id", *map(str, range(len(columns)))])


def to_table(rows: pa.Table, conditions: list[str], notes: list[str]) -> Table:
    """Convert the result of `build_rows`, with any further columns as `variants`, to a `Table`."""
    index = pd.Index(rows[0].to_pandas(), name="row" if pa.types.is_integer(rows[0].type) else "id")
    count = sum(map(str.isdigit, rows.column_names))
    columns, annotations = rows.columns[1 : count + 1], rows.select(rows.column_names[count + 1 :])

    def build_frame(columns: Sequence[pa.ChunkedArray]) -> pd.DataFrame:
        values = np.stack([column.to_numpy() for column in columns]).T
        return pd.DataFrame(values, index, conditions, copy=False)

    R, variants = len(conditions), None
    if annotations.num_columns:
        variants = annotations.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        variants.index = index
    Shat = build_frame(columns[R:]) if count > R else None
    return Table(build_frame(columns[:R]), Shat, notes=list(notes), variants=variants)


@dataclass(frozen=True)
class StoredTable:
    """A `Table` of `rows` rows in scratch files."""

    paths: list[Path]
    rows: int
    conditions: list[str]
    dropped: dict[str, int]
    notes: list[str]
    df: pd.Series | None = None

    def _to_table(self, rows: pa.Table) -> Table:
        table = to_table(rows, self.conditions, self.notes)
        return replace(table, dropped=dict(self.dropped), df=self.df)

    def blocks(self, rows: int = 50_000, progress: Progress | None = None) -> Iterator[Table]:
        """Yield the table in blocks of `rows` rows."""
        if rows < 1:
            raise InputError(f"`rows` must be at least 1; got {rows}.")
        rows_read = 0
        for block in rebatch(read_scratch(*self.paths), rows):
            yield self._to_table(block)
            rows_read += len(block)
            if progress is not None:
                progress(rows_read / self.rows)

    def read(self, positions: ArrayLike | None = None) -> Table:
        """Return the entire table, or its rows at the ascending `positions`."""
        batches = read_scratch(*self.paths)
        if positions is not None:
            indices = np.asarray(positions, np.int64)
            if (np.diff(indices, prepend=0, append=self.rows - 1) < 0).any():
                raise InputError(f"`positions` must ascend, from 0 to at most {self.rows - 1:,}.")
            batches = _take_rows(batches, indices)
        return self._to_table(pa.concat_tables(batches))


def _take_rows(batches: Iterable[pa.Table], indices: np.ndarray) -> Iterator[pa.Table]:
    offset = 0
    for batch in batches:
        start, stop = np.searchsorted(indices, [offset, offset + len(batch)])
        yield batch.take(indices[start:stop] - offset)
        offset += len(batch)

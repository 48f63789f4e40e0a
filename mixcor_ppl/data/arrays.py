"""Extraction of values from NumPy arrays, masked arrays, lists, pandas, Polars and Dask."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

type Rows = slice | np.ndarray


@dataclass(frozen=True)
class LazyArray:
    """A table of numbers that converts only the rows that are indexed."""

    read_rows: Callable[[Rows], np.ndarray]
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Rows) -> np.ndarray:
        return self.read_rows(rows)


def to_array(values: np.ndarray | LazyArray) -> np.ndarray:
    """Return all rows as an array."""
    return values[:] if isinstance(values, LazyArray) else values


def take_rows(values: Any, rows: Rows) -> Any:
    """Return `values[rows]`, or None for None."""
    if isinstance(values, np.ndarray) and isinstance(rows, np.ndarray) and rows.dtype != bool:
        return values.take(rows, axis=0)  # several times faster for short rows
    return None if values is None else values[rows]


def take_broadcast_rows(values: Any, rows: Rows) -> Any:
    """Return rows of an optional table (1 or n, R), in which a single row applies to all."""
    return take_rows(values, slice(None) if values is None or len(values) == 1 else rows)


def collapse_equal_rows(values: np.ndarray) -> np.ndarray:
    """Return the first row alone, (1, R), if all rows are equal up to rounding."""
    return values[:1] if np.allclose(values, values[:1], rtol=1e-13, atol=0) else values


def is_frame(table: Any) -> bool:
    """Return whether `table` is a pandas or Polars data frame."""
    return hasattr(type(table), "columns") and hasattr(table, "to_numpy")


def is_pandas(table: Any) -> bool:
    """Return whether `table` is a pandas frame or Series, without importing pandas."""
    return hasattr(table, "iloc")


def is_dask(table: Any) -> bool:
    """Return whether `table` is a Dask frame or array."""
    return hasattr(type(table), "to_delayed")


def materialize(table: Any) -> Any:
    """Evaluate a Dask table or a Polars query; direct conversion would lose its labels."""
    if is_dask(table):
        return table.compute()
    return table.collect() if type(table).__name__ == "LazyFrame" else table


def extract_values(table: Any) -> np.ndarray | LazyArray:
    """Return the entries without a copy if their dtype is numeric, and otherwise as objects."""
    if is_frame(table) and is_pandas(table):
        if all(dtype.kind in "fiu" for dtype in table.dtypes):
            return LazyArray(lambda x: table.iloc[x].to_numpy(float, na_value=np.nan), table.shape)
        return table.astype(object).to_numpy(na_value=np.nan, copy=True)
    if is_frame(table):
        if all(dtype.is_numeric() for dtype in table.dtypes):
            return LazyArray(lambda rows: np.asarray(table[rows].to_numpy(), float), table.shape)
        # to_numpy would convert a boolean column to numbers.
        return np.array([column.to_list() for column in table], dtype=object).T
    if isinstance(table, list | tuple) and table and np.ma.isMaskedArray(table[0]):
        table = np.ma.array(table)
    if np.ma.isMaskedArray(table):
        if table.dtype.kind in "fiu" and table.ndim:
            return LazyArray(lambda rows: table[rows].astype(float).filled(np.nan), table.shape)
        return np.ma.filled(table.astype(object), np.nan)
    values = np.asarray(table)
    # One string in a list makes NumPy convert the numbers to strings too.
    return np.asarray(table, dtype=object) if values.dtype.kind in "US" else values

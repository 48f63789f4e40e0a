"""`LabelledArray`, and the matching, formatting and reattaching of row and column labels."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import combinations
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..exceptions import InputError
from .arrays import LazyArray, extract_values, is_frame, is_pandas, materialize, to_array
from .limits import MAX_CONDITIONS
from .validation import format_name

type Labels = tuple[Hashable, ...] | None

_MAX_LISTED_LABELS = 12  # Display only.
_MAX_LISTED_COLUMNS = 5  # Display only.


class LabelledArray(NamedTuple):
    """Numbers, NaN where missing. `values` may be the user's array, so never write to it."""

    values: Any  # an array, or a LazyArray
    columns: Labels = None
    index: Any = None  # the user's pandas Index, or None

    def format_row(self, row: int) -> str:
        """Return a row's label, or its index without labels, for a message."""
        label = row if self.index is None else next(iter(self.index[row : row + 1]))
        return f"row {label!r}"

    def format_location(self, row: int, column: int) -> str:
        """Return an entry's row and column, for a message."""
        return f"{self.format_row(row)}, column {format_column(self.columns, column)}"

    def format_first(self, mask: np.ndarray, values: np.ndarray | None = None) -> str:
        """Return the value and location of the first entry in `mask` (n, R), for a message.

        `values` (1 or n, R) replaces the array's values.
        """
        row, column = divmod(int(mask.argmax()), mask.shape[1])
        values = np.broadcast_to(self.values if values is None else values, mask.shape)
        return f"{values[row, column]:g} at {self.format_location(row, column)}"


def to_numeric(table: Any, name: str) -> LabelledArray:
    """Separate a scalar, a vector or a table from its labels. Numeric values are not copied."""
    subject = format_name(name)
    if isinstance(table, str | bytes) or hasattr(table, "__fspath__"):
        raise InputError(
            f"{subject} must be numeric; got {table!r}. To read a file, use read_table."
        )
    table = materialize(table)
    columns = index = None
    if is_frame(table):
        columns, index = tuple(table.columns), getattr(table, "index", None)
        if repeated := [text for text, count in Counter(map(str, columns)).items() if count > 1]:
            raise InputError(f"{subject} has two columns named {repeated[0]!r}. Rename one.")
    try:
        values = extract_values(table)
    except ValueError as error:
        message = f"{subject} has rows of different lengths. Use NaN for a missing value."
        raise InputError(message) from error
    if not isinstance(values, LazyArray) and values.dtype.kind not in "fiu":
        values = _convert_objects(LabelledArray(values, columns, index), subject)
    return LabelledArray(values, columns, index)


def _convert_objects(table: LabelledArray, subject: str) -> np.ndarray:
    """Return the entries as floats, if each is a real number or a missing value."""
    values = np.full(table.values.shape, np.nan)
    other_types = str | bytes | bool | np.bool_ | complex | np.datetime64 | np.timedelta64
    for index, entry in np.ndenumerate(table.values):
        is_scalar = hasattr(entry, "__float__") and np.ndim(entry) == 0
        if is_scalar and not isinstance(entry, other_types):
            values[index] = entry
        elif entry is not None and type(entry).__name__ != "NAType":  # pandas' missing value
            location = f" at {table.format_location(*index)}" if len(index) == 2 else ""
            raise InputError(
                f"{subject} must hold real numbers; got {entry!r}{location}. Move text such as "
                "ids to the index, and use NaN for a missing value."
            )
    return values


def to_float_array(table: Any, name: str) -> LabelledArray:
    """Convert a scalar, a vector or a table to float64, and separate its labels."""
    values, columns, index = to_numeric(table, name)
    return LabelledArray(to_array(values).astype(float, copy=False), columns, index)


def check_not_transposed(shape: Sequence[int], name: str) -> None:
    """Raise InputError if a table has fewer rows than columns."""
    if shape[0] < shape[1]:
        raise InputError(
            f"{format_name(name)} has {shape[0]:,} rows and {shape[1]:,} columns, so it looks "
            f"transposed. Rows are tests and columns are conditions (at most {MAX_CONDITIONS}): "
            "transpose it."
        )


def match_labels(
    labels: Sequence[Hashable], expected: Sequence[Hashable], name: str, reference_name: str
) -> list[int]:
    """Return the index in `labels` of each of `expected`, which must be a permutation of them.

    Labels are compared as strings, which is how files store them.
    """
    subject, reference = format_name(name), format_name(reference_name)
    indices = {str(label): j for j, label in enumerate(labels)}
    expected_names = [str(label) for label in expected]
    if absent := [label for label in expected_names if label not in indices]:
        raise InputError(
            f"{subject} has no column {absent[0]!r}, which {reference} has. Its columns are "
            f"{format_labels(labels)}. Give both the same labels."
        )
    if extra := [label for label in indices if label not in expected_names]:
        raise InputError(f"{subject} has a column {extra[0]!r}, which {reference} lacks. Drop it.")
    return [indices[label] for label in expected_names]


def match_rows(index: Any, expected: Any, name: str, reference_name: str = "Z") -> np.ndarray:
    """Return the row of a pandas `index` that has each label of the Index `expected`."""
    subject, reference = format_name(name), format_name(reference_name)
    if not index.is_unique:
        raise InputError(
            f"The rows of {subject} are not those of {reference} in order, and the label "
            f"{index[index.duplicated()].tolist()[0]!r} is repeated, so they cannot be matched. "
            "Give both the same order."
        )
    order = index.get_indexer(expected)
    if (order < 0).any():
        raise InputError(
            f"{subject} has no row {expected[order < 0].tolist()[0]!r}, which {reference} has. "
            "Give both the same labels, or pass arrays to match the rows in order."
        )
    return order


def align_series(series: Any, like: LabelledArray, name: str) -> Any:
    """Return a pandas Series in the row order of `like`, if that has an index."""
    if like.index is None or series.index.equals(like.index):
        return series
    return series.iloc[match_rows(series.index, like.index, name)]


def resolve_row_indices(rows: Any, like: LabelledArray, name: str) -> np.ndarray:
    """Return the rows of `like` that indices, a mask or a pandas Index of labels select."""
    n = len(like.values)
    if like.index is not None and hasattr(rows, "get_indexer"):
        rows = match_rows(like.index, rows, "Z", name)
    elif is_pandas(rows) and rows.to_numpy().dtype == bool:
        rows = align_series(rows, like, name)
    rows = np.atleast_1d(rows)
    indices = np.flatnonzero(rows) if rows.dtype == bool and rows.shape == (n,) else rows
    is_index_vector = indices.ndim == 1 and indices.size > 0 and indices.dtype.kind in "iu"
    if not is_index_vector or indices.min() < 0 or indices.max() >= n:
        raise InputError(
            f"{format_name(name)} must select at least one row, by indices from 0 to {n - 1}, a "
            f"mask of length {n} or an Index of labels; got {np.array2string(rows, threshold=6)}."
        )
    return indices


def resolve_column_indices(selection: Any, columns: Any, R: int, name: str) -> list[int]:
    """Return the distinct columns that labels or indices select. A label takes precedence."""
    labels = [] if columns is None else list(columns)
    is_tuple_label = type(selection) is tuple and selection in labels
    if is_tuple_label or np.ndim(selection) == 0:
        selection = [selection]
    indices = []
    for key in selection:
        if key in labels:
            indices.append(labels.index(key))
        elif isinstance(key, Integral) and 0 <= int(key) < R:
            indices.append(int(key))
        else:
            choices = f"labels ({format_labels(labels)}) or " if labels else ""
            raise InputError(f"`{name}` takes {choices}indices from 0 to {R - 1}; got {key!r}.")
    if not indices:
        raise InputError(f"`{name}` is empty. Give at least one condition, or omit it.")
    return list(dict.fromkeys(indices))


def format_labels(labels: Sequence[Hashable]) -> str:
    """Return the first labels, for a message."""
    ellipsis = ", ..." if len(labels) > _MAX_LISTED_LABELS else ""
    return ", ".join(map(repr, labels[:_MAX_LISTED_LABELS])) + ellipsis


def format_column(columns: Labels, j: int) -> str:
    """Return the label of column `j`, or its index without labels, for a message."""
    return repr(int(j) if columns is None else columns[j])


def format_pair(columns: Labels, scores: np.ndarray) -> str:
    """Return the pair of columns with the largest of `scores` (R, R), such as "'a' and 'b'"."""
    pair = divmod(int(scores.argmax()), len(scores))
    return " and ".join(format_column(columns, j) for j in pair)


def format_columns(columns: Labels, mask: np.ndarray) -> str:
    """Return the columns in `mask` (R,) for a message, such as "columns 'a', 'b'"."""
    names = [format_column(columns, j) for j in np.flatnonzero(mask).tolist()]
    text = ", ".join(names[:_MAX_LISTED_COLUMNS])
    if len(names) > _MAX_LISTED_COLUMNS:
        text += f" and {len(names) - _MAX_LISTED_COLUMNS} more"
    return f"column {text}" if len(names) == 1 else f"columns {text}"


def get_condition_names(columns: Labels, R: int) -> list[str]:
    """Return the labels as strings. Without labels the conditions count from 1, as in mashr."""
    return [str(label) for label in columns or range(1, R + 1)]


def get_pair_names(columns: Labels, R: int) -> list[str]:
    """Return "a:b" for each pair of conditions, in the order of the upper triangle."""
    return [f"{a}:{b}" for a, b in combinations(get_condition_names(columns, R), 2)]


def label_table(values: np.ndarray, columns: Labels, index: Any = None) -> Any:
    """Return a DataFrame if there are column labels, and otherwise the array."""
    if columns is None:
        return values
    import pandas as pd

    return pd.DataFrame(values, index=index, columns=pd.Index(list(columns)), copy=False)


def label_matrix(values: np.ndarray, labels: Labels) -> Any:
    """Return a DataFrame with `labels` on both axes, or the array without labels."""
    table = label_table(values, labels)
    return table if labels is None else table.set_axis(table.columns)


def label_vector(values: np.ndarray, index: Any, labelled: bool) -> Any:
    """Return a Series if `labelled`, and otherwise the array."""
    if not labelled:
        return values
    import pandas as pd

    return pd.Series(values, index=index)


def label_array(values: np.ndarray, dims: dict[str, Any], labelled: bool) -> Any:
    """Return a DataArray if `labelled`. `dims` maps each dimension to its labels or None."""
    if not labelled:
        return values
    import pandas as pd
    import xarray as xr

    coords = {
        dim: pd.Index(labels, tupleize_cols=False).to_flat_index().rename(dim)
        for dim, labels in dims.items()
        if labels is not None
    }
    return xr.DataArray(values, coords, list(dims))

"""Conversion of a file's fields to text, ids and numbers, a column at a time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...exceptions import InputError

MISSING_VALUES = (
    *("", ".", "NA", "na", "#NA", "<NA>", "N/A", "n/a", "#N/A"),
    *("NaN", "nan", "NAN", "-nan", "-NaN", "NULL", "null", "None"),
)
_MISSING_ARRAY = pa.array(MISSING_VALUES)
# Text that a spreadsheet would evaluate, which excludes signed numbers. Text files escape it with
# an apostrophe. The pattern includes leading apostrophes, so that escaping is reversible.
FORMULA = r"('*(?:[=@]|[+-].*[^0-9.]))"
_FLOAT = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)$"


@dataclass(frozen=True)
class FieldBatch:
    """Consecutive rows of one file, before conversion."""

    path: Path
    table: pa.Table
    row_numbers: np.ndarray  # from 1, for the row below the header
    decimal_mark: str
    escapes_formulas: bool

    def __len__(self) -> int:
        return len(self.row_numbers)

    def filter(self, mask: np.ndarray) -> FieldBatch:
        """Return the rows where `mask` is true."""
        if mask.all():
            return self
        return replace(self, table=self.table.filter(mask), row_numbers=self.row_numbers[mask])

    def drop_blank_rows(self, keys: Sequence[str], problem: str, remedy: str) -> FieldBatch:
        """Drop the rows in which all `keys` are empty. A value in such a row is an error."""
        has_key = np.any([pc.not_equal(self.get_text(name), "").to_numpy() for name in keys], 0)
        if has_key.all():
            return self
        blank = self.filter(~has_key)
        for name in self.table.column_names:
            if len(row_numbers := blank.row_numbers[blank.has_value(name)]):
                raise InputError(
                    f"{self.path}, row {row_numbers[0]}: {problem}, but there is a value in column "
                    f"{name!r}. {remedy}"
                )
        return self.filter(has_key)

    def get_untrimmed_text(self, name: str) -> pa.ChunkedArray:
        """Return a column as text, with the empty string for null."""
        column = self.table[name]
        if pa.types.is_floating(column.type):
            # R stores ids and positions as doubles, which Arrow would format as 1.2e+10.
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.int64())
        try:
            column = column.cast(pa.string())
        except pa.ArrowNotImplementedError, pa.ArrowInvalid:
            column = pa.chunked_array([map(str, column.to_pylist())], pa.string())
        return column.fill_null("")

    def get_text(self, name: str) -> pa.ChunkedArray:
        """Return a column as text, without surrounding whitespace."""
        return pc.utf8_trim_whitespace(self.get_untrimmed_text(name))

    def has_value(self, name: str) -> np.ndarray:
        """Return the mask of a column's fields that are not missing."""
        return ~pc.is_in(self.get_text(name), _MISSING_ARRAY).to_numpy()

    def get_ids(self, names: Sequence[str]) -> pa.Array:
        """Return the id of each row: the columns `names`, joined by colons."""
        columns = [self.get_text(name) for name in names]
        ids = columns[0] if len(columns) == 1 else pc.binary_join_element_wise(*columns, ":")
        if self.escapes_formulas and pc.any(pc.starts_with(ids, "'")).as_py():
            ids = pc.replace_substring_regex(ids, f"^'{FORMULA}", r"\1")
        return ids.combine_chunks()

    def parse_numbers(
        self, name: str, ids: pa.Array | None = None, strict: bool = True
    ) -> np.ndarray:
        """Return a column as floats, with NaN for missing values.

        An invalid field is an error that quotes its entry of `ids`, or NaN if not `strict`.
        """
        column = self.table[name]
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return column.cast(pa.float64(), safe=False).to_numpy()
        # Most columns need no normalization, which would double the time.
        if pa.types.is_string(column.type) and self.decimal_mark == ".":
            with suppress(pa.ArrowInvalid):
                return _cast_to_floats(column)
            with suppress(pa.ArrowInvalid):
                return _cast_to_floats(_mask_missing(column))

        fields = self.get_text(name)
        text = pc.replace_substring(_mask_missing(fields), "\N{MINUS SIGN}", "-")
        if self.decimal_mark == ",":
            # A point may then be a thousands separator, so it must not parse.
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        with suppress(pa.ArrowInvalid):
            return _cast_to_floats(text)

        is_number = pc.match_substring_regex(text, _FLOAT)
        if not strict:
            return _cast_to_floats(pc.if_else(is_number, text, None))
        index = pc.index(is_number, False).as_py()
        label = "" if ids is None else f" (id {ids[index].as_py()!r})"
        raise InputError(
            f"{self.path}, row {self.row_numbers[index]}{label}, column {name!r}: "
            f"{fields[index].as_py()!r} is not a number. Write numbers like "
            f"-1234{self.decimal_mark}5, and NA or nothing for a missing value. If this column is "
            "not a condition, name the conditions with `columns`."
        )


def _mask_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(text, _MISSING_ARRAY), None, text)


def _cast_to_floats(text: pa.ChunkedArray) -> np.ndarray:
    # Performance only: fail on a prefix if possible. Arrow builds an error for every invalid field.
    text[:32].cast(pa.float64())
    return text.cast(pa.float64()).to_numpy()


def check_last_id(path: Path, last_id: str | None) -> None:
    """Raise InputError if a table has no last row, or if that row is a spreadsheet's summary."""
    if last_id is None:
        raise InputError(f"{path} has only empty rows. Check the step that wrote it.")
    if last_id.lower() in ("total", "totals", "grand total", "average"):
        raise InputError(f"{path}: the last row, {last_id!r}, is a summary. Delete it.")

"""One interface to a table in any file format."""

import re
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...exceptions import InputError
from ...runtime.atomic import PathLike
from ..access import resolve_input_file
from ..column_names import format_list, normalize_column_name
from ..excel import read_sheet
from ..rds import read_rds_table
from .fields import MISSING_VALUES, FieldBatch
from .layout import Layout, Reader, format_placeholder_name
from .parquet import open_parquet
from .parts import concatenate_parts, list_parts
from .text import TextFile
from .vcf import list_traits, open_vcf

_SAMPLE_ROWS = 1000  # the first rows, which determine the role of each column
MIN_SAMPLE_VALUES = 30  # fewer values than this do not show what a column holds
ROW_NUMBER = "(row number)"  # the column in which a `Reader` of selected rows gives their numbers
_BINARY_SUFFIXES = (".parquet", ".pq", ".xlsx", ".xlsm", ".rds")
_UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".zip", ".rda", ".rdata", ".feather", ".npy", ".json")
# A column of these, such as (0.5), 1 234,5 or "-", must fail to parse and not pass for text.
_NUMBER_LIKE = re.compile(r"[^\w]*\d[\d\s.,']*[^\w]*|[-+]?inf", re.IGNORECASE)
_PLACEHOLDERS = frozenset(("-", "--", "?", "missing"))


class TableSource:
    """A table's column names, a sample of its rows, and a stream of all its rows.

    Parameters
    ----------
    sheet, trait_index
        The table to read from a workbook and from a GWAS-VCF file.
    require_numbers
        False for a text table that may have no numbers, which otherwise locate the header.
    parts
        The files of the table, if not those that `list_parts` finds for `path`.

    Attributes
    ----------
    names, notes, index, traits
        As in `Layout`.
    placeholder_names : set of str
        The names that stand for empty header fields.
    fraction_read : float
        The progress of `read_batches`.
    """

    def __init__(
        self,
        path: PathLike,
        sheet: str | None = None,
        trait_index: int = 0,
        require_numbers: bool = True,
        parts: Sequence[Path] = (),
    ) -> None:
        self.path, self.parts = Path(path).expanduser(), list(parts) or list_parts(path)
        opened = {p: _open_file(p, sheet, trait_index, require_numbers) for p in self.parts}
        layout, self._read = concatenate_parts(opened) if len(opened) > 1 else opened[self.parts[0]]
        self.names, self.notes = layout.names, layout.notes
        self.index, self.traits = layout.index, layout.traits
        self.placeholder_names = set(map(format_placeholder_name, range(len(self.names))))
        self.fraction_read = 0.0
        self._decimal_mark = layout.decimal_mark

    def with_rows(self, names: list[str], read: Reader) -> TableSource:
        """Return this table with the columns `names`, and the rows that `read` yields."""
        source = copy(self)
        source.names, source._read, source.notes = names, read, []
        source.index = [name for name in self.index if name in names]
        for cached_name in ("sample", "fields", "numbers"):
            vars(source).pop(cached_name, None)
        return source

    def read_batches(self, columns: Sequence[str]) -> Iterator[FieldBatch]:
        """Yield the fields of `columns`, in non-empty batches of the format's size."""
        rows_read, self.fraction_read = 0, 0.0
        for table, fraction in self._read(list(dict.fromkeys(columns)), None):
            self.fraction_read = fraction
            if len(table):
                yield self._build_batch(table, rows_read + 1 + np.arange(len(table)))
            rows_read += len(table)

    def _build_batch(self, table: pa.Table, row_numbers: np.ndarray) -> FieldBatch:
        if ROW_NUMBER in table.column_names:
            table, row_numbers = table.drop_columns(ROW_NUMBER), table[ROW_NUMBER].to_numpy()
        is_text_file = self.parts[0].suffix.lower() not in _BINARY_SUFFIXES
        return FieldBatch(self.path, table, row_numbers, self._decimal_mark, is_text_file)

    def check_orientation(self) -> None:
        """Raise InputError for a table of very many columns and few rows, before any slow step."""
        if len(self.names) > _SAMPLE_ROWS > len(self.sample):
            raise InputError(
                f"{self.path} has {len(self.sample):,} rows and {len(self.names):,} columns, so it "
                "looks transposed. Rows are tests and columns are conditions: transpose it, or "
                "select conditions with `columns`."
            )

    def estimate_row_count(self) -> int:
        """Extrapolate the number of rows from the first batch."""
        for table, fraction in self._read(self.names[-1:], None):
            return round(len(table) / fraction)
        return 0

    def match_column(self, name: str) -> str | None:
        """Return the column `name`, ignoring case and punctuation if that gives one match."""
        if name in self.names:
            return name
        key = normalize_column_name(name)
        matches = [column for column in self.names if normalize_column_name(column) == key]
        return matches[0] if len(matches) == 1 else None

    def require_columns(self, names: Sequence[str], parameter: str) -> list[str]:
        """Return the columns that match `names`, which the user gave as `parameter`."""
        columns = []
        for name in names:
            column = self.match_column(name)
            if column is None:
                raise InputError(
                    f"{self.path} has no column {name!r}, which `{parameter}` names. "
                    f"It has: {format_list(self.names, 60)}."
                )
            columns.append(column)
        return columns

    @cached_property
    def sample(self) -> FieldBatch:
        """The first rows, and any that `extend_sample` has added."""
        for table, _ in self._read(self.names, _SAMPLE_ROWS):
            if len(table):
                table = table.slice(0, _SAMPLE_ROWS)
                return self._build_batch(table, 1 + np.arange(len(table)))
        raise InputError(f"{self.path} has a header but no rows. Check the step that wrote it.")

    @cached_property
    def fields(self) -> dict[str, list[str]]:
        """The non-missing fields of each column of `sample`."""
        missing = set(MISSING_VALUES)
        return {
            name: [text for text in self.sample.get_text(name).to_pylist() if text not in missing]
            for name in self.names
        }

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        """The finite numbers in each column of `sample`."""
        columns = {name: self.sample.parse_numbers(name, strict=False) for name in self.names}
        return {name: values[np.isfinite(values)] for name, values in columns.items()}

    def extend_sample(self, names: Collection[str]) -> None:
        """Add later rows to the sample until each of the columns `names` has enough values."""
        sparse_names = {name for name in names if len(self.fields[name]) < MIN_SAMPLE_VALUES}
        if not sparse_names:
            return
        tables, row_numbers = [self.sample.table.select(self.names)], self.sample.row_numbers
        for batch in self.read_batches(self.names):
            mask = np.zeros(len(batch), bool)
            for name in list(sparse_names):
                indices = np.flatnonzero(batch.has_value(name))[:_SAMPLE_ROWS]
                mask[indices] = True
                if len(indices) >= MIN_SAMPLE_VALUES:
                    sparse_names.remove(name)
            new_rows = batch.filter(mask & ~np.isin(batch.row_numbers, row_numbers))
            tables.append(new_rows.table.select(self.names))
            row_numbers = np.append(row_numbers, new_rows.row_numbers)
            if not sparse_names:
                break
        table = pa.concat_tables(tables, promote_options="permissive")
        self.sample = self._build_batch(table, row_numbers)
        for cached_name in ("fields", "numbers"):
            vars(self).pop(cached_name, None)

    def read_spread_rows(self, names: Sequence[str]) -> FieldBatch:
        """Return evenly spaced rows of the first batch in which a row has values in all `names`."""
        for batch in self.read_batches(names) if names else ():
            if np.all([batch.has_value(name) for name in names], axis=0).any():
                indices = np.flatnonzero(batch.has_value(names[0]))
                step = len(indices) // _SAMPLE_ROWS + 1
                return batch.filter(np.isin(np.arange(len(batch)), indices[::step]))
        return self.sample

    def list_named_columns(self) -> list[str]:
        """Return the columns that have a name or a sampled value."""
        unnamed = {"", *self.placeholder_names}
        return [name for name in self.names if name not in unnamed or self.fields[name]]

    def has_fractions(self, name: str) -> bool:
        """Return whether a column's sample has a number that is not an integer."""
        return bool((self.numbers[name] % 1).any())

    def has_negatives(self, name: str) -> bool:
        """Return whether a column's sample has a negative number."""
        return bool((self.numbers[name] < 0).any())

    def is_text(self, name: str) -> bool:
        """Return whether a column holds labels, and not numbers with a few invalid fields."""
        fields = self.fields[name]
        if self.has_fractions(name) or _PLACEHOLDERS.issuperset(fields):
            return False
        return 2 * sum(_NUMBER_LIKE.fullmatch(text) is not None for text in fields) < len(fields)

    def is_row_counter(self, name: str) -> bool:
        """Return whether a column's sample counts up from 0 or 1."""
        numbers = self.numbers[name]
        if not 0 < len(numbers) == len(self.fields[name]):
            return False
        return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def matches_majority(pattern: str, fields: Collection[str]) -> bool:
    """Return whether more than half of `fields` start with a match of `pattern`."""
    return 2 * sum(map(bool, map(re.compile(pattern).match, fields))) > len(fields)


def _open_file(
    path: Path, sheet: str | None, trait_index: int, require_numbers: bool
) -> tuple[Layout, Reader]:
    """Open a file in the format that its suffix gives."""
    suffix = resolve_input_file(path).suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"{path}: {suffix} files are not read. Save the table as text (.csv, .tsv, .gz), "
            ".parquet, .xlsx or .rds."
        )
    if suffix not in _BINARY_SUFFIXES:
        text = TextFile(path, require_numbers)
        if list_traits(text.layout.names):
            return open_vcf(text, trait_index)
        return text.layout, text.read
    if suffix in (".parquet", ".pq"):
        return open_parquet(path)
    layout, table = read_rds_table(path) if suffix == ".rds" else read_sheet(path, sheet)
    return layout, lambda columns, _: iter([(table.select(columns), 1.0)])

"""Wide tables: one column per condition, with optional standard errors."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.table import Table
from ..exceptions import InputError
from .column_names import format_list
from .columns.conditions import WideColumns, detect_wide_columns, match_shat_columns
from .readers.fields import check_last_id
from .readers.source import TableSource
from .scratch import Progress, append_scratch, rebatch
from .stored_table import StoredTable, build_rows, to_table

_STORED_BLOCK_ENTRIES = 1 << 19  # Performance only.
_VARIANT_COLUMNS = ("effect_allele", "other_allele", "chromosome", "position", "alias")


class _RowOrderError(InputError):
    """The effects and the standard errors do not have the same rows in the same order."""


class WideTable:
    """A wide table and its optional table of standard errors. Arguments are as for `read_table`."""

    def __init__(
        self,
        source: TableSource,
        shat: TableSource | None,
        id: Sequence[str] | None,
        columns: Sequence[str] | None,
    ) -> None:
        self.source, self.shat = source, shat
        self.columns = detect_wide_columns(source, id, columns)
        quantity = "effects" if shat or self.columns.standard_errors else "z-scores"
        self.notes = _describe_columns(source, self.columns, quantity)
        if shat is not None:
            self.shat_columns = match_shat_columns(source, self.columns, shat)
            self.notes += _describe_columns(shat, self.shat_columns, "standard errors")
            self.can_compare_ids = bool(self.columns.ids and self.shat_columns.ids)

    def read(self) -> Table:
        """Read all rows, matching standard errors by id."""
        return to_table(self._read_all(), self.columns.conditions, self.notes)

    def read_blocks(self, row_count: int, progress: Progress | None) -> Iterator[Table]:
        """Read `row_count` rows at a time. Standard errors must be in the same order."""
        for rows in self._read_in_order(row_count):
            yield to_table(rows, self.columns.conditions, self.notes)
            if progress is not None:
                progress(self.source.fraction_read)

    def store(self, directory: Path, progress: Progress) -> StoredTable:
        """Copy the table to a scratch file in `directory`."""

        def write(path: Path, tables: Iterable[pa.Table]) -> StoredTable:
            row_count = 0
            for table in tables:
                append_scratch(path, table)
                row_count += len(table)
                progress(self.source.fraction_read)
            return StoredTable([path], row_count, self.columns.conditions, {}, self.notes)

        block_rows = _STORED_BLOCK_ENTRIES // len(self.columns.conditions) + 1
        try:
            return write(directory / "in-order", self._read_in_order(block_rows))
        except _RowOrderError:
            return write(directory / "matched", [self._read_all()])

    def _read_all(self) -> pa.Table:
        effects = pa.concat_tables(_read_rows(self.source, self.columns))
        if self.shat is None:
            return effects
        standard_errors = pa.concat_tables(_read_rows(self.shat, self.shat_columns))
        if self.can_compare_ids and not effects["id"].equals(standard_errors["id"]):
            indices = self._match_ids(effects["id"], standard_errors["id"], self.shat.path)
            standard_errors = standard_errors.take(indices)
        elif len(effects) != len(standard_errors):
            raise InputError(
                f"{self.source.path} has {len(effects):,} rows and {self.shat.path} (`shat`) has "
                f"{len(standard_errors):,}. Give both the same rows, or both a column of ids."
            )
        return _append_columns(effects, standard_errors)

    def _match_ids(
        self, ids: pa.ChunkedArray, shat_ids: pa.ChunkedArray, shat_path: Path
    ) -> pa.ChunkedArray:
        """Return the index in `shat_ids` of each of `ids`."""
        for path, labels in ((self.source.path, ids), (shat_path, shat_ids)):
            is_repeated = pc.index_in(labels, labels).to_numpy() != np.arange(len(labels))
            if is_repeated.any():
                raise InputError(
                    f"{path}: the id {labels[is_repeated.argmax()].as_py()!r} is repeated, so "
                    "effects and standard errors cannot be matched. Put both tables in the same "
                    "order, or name columns that are unique together with `id`."
                )
        indices = pc.index_in(ids, shat_ids)
        if indices.null_count:
            raise InputError(
                f"{shat_path} (`shat`) lacks {indices.null_count:,} of the {len(ids):,} ids in "
                f"{self.source.path}, such as {ids.filter(indices.is_null())[0].as_py()!r}. "
                "Give both the same rows."
            )
        self.notes.append(f"{shat_path}: {len(ids):,} of {len(shat_ids):,} rows matched by id")
        return indices

    def _read_in_order(self, row_count: int) -> Iterator[pa.Table]:
        blocks = rebatch(_read_rows(self.source, self.columns), row_count)
        if self.shat is None:
            yield from blocks
            return
        shat_blocks = rebatch(_read_rows(self.shat, self.shat_columns), row_count)
        files = f"{self.source.path} and {self.shat.path} (`shat`)"
        remedy = "Tables read in blocks need the same rows in the same order: sort both by id."
        pairs = zip_longest(blocks, shat_blocks, fillvalue=pa.table({}))
        for block_index, (effects, standard_errors) in enumerate(pairs):
            common_count = min(len(effects), len(standard_errors))
            if self.can_compare_ids and common_count:
                ids, shat_ids = effects["id"][:common_count], standard_errors["id"][:common_count]
                index = pc.index(pc.equal(ids, shat_ids), False).as_py()
                if index >= 0:
                    raise _RowOrderError(
                        f"{files} are not in the same order: row "
                        f"{block_index * row_count + index + 1} is {ids[index].as_py()!r} in one "
                        f"and {shat_ids[index].as_py()!r} in the other. {remedy}"
                    )
            if len(effects) != len(standard_errors):
                raise _RowOrderError(f"{files} differ in their number of rows. {remedy}")
            yield _append_columns(effects, standard_errors)


def _append_columns(effects: pa.Table, standard_errors: pa.Table) -> pa.Table:
    R = sum(map(str.isdigit, effects.column_names))
    for j in range(R):
        effects = effects.add_column(1 + R + j, str(R + j), standard_errors[str(j)])
    return effects


def _describe_columns(source: TableSource, columns: WideColumns, quantity: str) -> list[str]:
    """Return the notes that say which columns are used, with `quantity` naming their values."""
    ids = f"id from {format_list(columns.ids)}" if columns.ids else "no ids, so rows go by position"
    note = f"{source.path}: {ids}; {quantity} from {format_list(columns.effects)}"
    if columns.standard_errors:
        note += f"; standard errors from {format_list(columns.standard_errors)}"
    omitted = {*columns.ids, *columns.effects, *columns.standard_errors, *source.placeholder_names}
    if unused := [name for name in source.names if name not in omitted]:
        note += f"; not used: {format_list(unused)}"
    return [*source.notes, note]


def _read_rows(source: TableSource, columns: WideColumns) -> Iterator[pa.Table]:
    """Yield the rows of one file, in the form of `build_rows`."""
    value_names, last_id = columns.effects + columns.standard_errors, None
    # The signs of a table that names its effect alleles mean nothing without them.
    matches = {key: source.match_column(key) for key in _VARIANT_COLUMNS}
    names = {key: name for key, name in matches.items() if name and name not in value_names}
    names = names if "effect_allele" in names else {}
    for batch in source.read_batches([*columns.ids, *value_names, *names.values()]):
        ids = None
        if columns.ids:  # otherwise only its position identifies a row, so blank rows must stay
            remedy = "Give it an id, delete it, or name another id column with `id`."
            batch = batch.drop_blank_rows(columns.ids, "the row has no id", remedy)
            ids = batch.get_ids(columns.ids).cast(pa.large_string())
        if len(batch):
            labels = pa.array(batch.row_numbers) if ids is None else ids
            last_id = str(labels[-1].as_py())
            rows = build_rows(labels, [batch.parse_numbers(name, ids) for name in value_names])
            for key, name in names.items():
                text = pc.if_else(batch.has_value(name), batch.get_text(name), None)
                rows = rows.append_column(key, text)
            yield rows
    check_last_id(source.path, last_id)

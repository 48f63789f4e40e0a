"""Long tables, which have a row for each test in each condition."""

import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ..data.limits import MAX_CONDITIONS
from ..exceptions import InputError
from . import column_names as known
from .column_names import find_column, format_list, is_known_as
from .readers.source import ROW_NUMBER, TableSource
from .scratch import Partitions, read_scratch, rebatch
from .statistics.detection import is_result_file

_BATCH_ROWS = 32_768  # Performance only.


def find_condition_column(source: TableSource, has_named_columns: bool) -> str | None:
    """Return the column that names each row's condition, if it has several values."""
    name = find_column(source.names, known.CONDITION)
    if name is None or source.has_negatives(name):
        return None
    has_z = find_column(source.names, ["z", "zscore"]) is not None
    if not (has_named_columns or has_z or is_result_file(source)):
        return None
    # The table may be sorted by condition, so the sample cannot show that there is only one.
    first = source.sample.get_text(name)[0]
    for batch in source.read_batches([name]):
        if (batch.has_value(name) & pc.not_equal(batch.get_text(name), first).to_numpy()).any():
            return name
    return None


def split_conditions(
    source: TableSource, column: str, selected: Sequence[str] | None, directory: Path
) -> dict[str, TableSource]:
    """Copy the rows of each condition, or of those `selected`, to a scratch file in `directory`."""
    # Row names must be unique, so they differ between the conditions.
    has_ids = find_column(source.names, known.FEATURE + known.VARIANT_COLUMNS + known.GENERIC_ID)
    names = [n for n in source.names if not (has_ids and is_known_as(n, known.ROW_NAMES))]
    names.remove(column)
    partitions = Partitions(directory / "condition")
    conditions = {_compose(name): name for name in selected or ()}  # each has its first spelling
    for batch in source.read_batches([column, *names]):
        remedy = "Give each row its condition."
        batch = batch.drop_blank_rows([column], f"the column {column!r} is empty", remedy)
        encoded = batch.get_ids([column]).dictionary_encode()
        labels = encoded.dictionary.to_pylist()
        for label in () if selected else labels:
            conditions.setdefault(_compose(label), label)
        _check_conditions(source.path, column, conditions.values())
        keys = pa.array(map(_compose, labels), pa.string())
        indices = pc.index_in(keys, pa.array(conditions.keys(), pa.string())).take(encoded.indices)
        rows = batch.table.select(names).append_column(ROW_NUMBER, [batch.row_numbers])
        partitions.add(indices.drop_null().to_numpy(), rows.filter(indices.is_valid()))
    absent = [name for j, name in enumerate(conditions.values()) if not partitions.row_counts[j]]
    if absent:
        raise InputError(f"{source.path} has no row with {format_list(absent)} in {column!r}.")
    return {
        condition: source.with_rows(names, partial(_read, partitions, index))
        for index, condition in enumerate(conditions.values())
    }


def _compose(text: str) -> str:
    """Return a key that is equal for composed and decomposed accents."""
    return unicodedata.normalize("NFC", text)


def _check_conditions(path: Path, column: str, conditions: Collection[str]) -> None:
    if len(conditions) > MAX_CONDITIONS:
        raise InputError(
            f"{path}: column {column!r} has over {MAX_CONDITIONS} conditions. Name the right "
            "column with `condition`, or select conditions with `columns`."
        )
    spellings = dict[str, str]()
    for condition in conditions:
        key = unicodedata.normalize("NFKC", condition).casefold().rstrip(".")
        if spellings.setdefault(key, condition) != condition:
            raise InputError(
                f"{path}: column {column!r} has both {spellings[key]!r} and {condition!r}. "
                "Spell each condition in one way."
            )


def _read(
    partitions: Partitions, index: int, columns: Sequence[str], row_count: int | None
) -> Iterator[tuple[pa.Table, float]]:
    """Read one partition as a `layout.Reader`."""
    rows_read = 0
    for table in rebatch(read_scratch(partitions.get_path(index)), row_count or _BATCH_ROWS):
        rows_read += len(table)
        yield table.select([*columns, ROW_NUMBER]), rows_read / partitions.row_counts[index]

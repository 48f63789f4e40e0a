"""The groups of dependent rows, from --group-by or --groups."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..exceptions import InputError
from ..files.column_names import VARIANT_COLUMNS, format_list, normalize_column_name
from ..files.readers.source import TableSource
from ..files.scratch import rebatch
from .options import ModelOptions


def validate_group_options(options: ModelOptions) -> None:
    """Raise InputError for conflicting options, or for a table without the expected header."""
    if options.groups is not None and options.group_by is not None:
        raise InputError("Give --groups or --group-by, not both.")
    if options.group_by == "":
        raise InputError("--group-by needs a separator, such as ':'.")
    if options.groups is not None:
        _find_group_columns(TableSource(options.groups, require_numbers=False))


def read_groups(index: pd.Index, options: ModelOptions) -> pd.Series:
    """Return the group of each id in `index`."""
    ids = pa.table({"id": index})["id"].cast(pa.large_string())
    if options.groups is not None:
        groups = _look_up_groups(ids, options.groups)
        problem = f"no group in {options.groups}. --groups"
    else:
        fields = pc.split_pattern(ids, options.group_by, max_splits=1)
        has_separator = pc.equal(pc.list_value_length(fields), 2)
        groups = pc.if_else(has_separator, pc.list_element(fields, 0), None)
        problem = f"no {options.group_by!r}. --group-by"
    if groups.null_count:
        example = ids.filter(groups.is_null())[0].as_py()
        raise InputError(
            f"{groups.null_count:,} of the {len(ids):,} ids, such as {example!r}, have {problem} "
            "needs a group for each row."
        )
    return groups.to_pandas()


def _find_group_columns(source: TableSource) -> list[str]:
    """Return the names of the id column and of the group column."""
    names = source.list_named_columns()
    if len(names) > 2 and not names[0]:  # row names from R or pandas
        names = names[1:]
    if len(names) != 2:
        raise InputError(
            f"{source.path} (--groups) must have two columns, the id and then the group, under a "
            f"header. It has: {format_list(names)}."
        )
    first_is_id, second_is_id = (normalize_column_name(name) in VARIANT_COLUMNS for name in names)
    return names[::-1] if second_is_id and not first_is_id else names


def _look_up_groups(ids: pa.ChunkedArray, path: Path) -> pa.ChunkedArray:
    """Return the group of each id, or null. Memory is proportional to `ids`, not to the file."""
    source = TableSource(path, require_numbers=False)
    id_column, group_column = _find_group_columns(source)

    def read_pairs() -> Iterator[pa.Table]:
        for batch in source.read_batches([id_column, group_column]):
            batch = batch.filter(batch.has_value(group_column))
            batch_ids = batch.get_ids([id_column]).cast(ids.type)
            yield pa.table({"id": batch_ids, "group": batch.get_text(group_column)})

    # Each filter hashes all of `ids`, so it is given as many rows.
    matches = [t.filter(pc.is_in(t["id"], ids)) for t in rebatch(read_pairs(), len(ids))]
    if not matches:
        return pa.chunked_array([pa.nulls(len(ids))])
    table = pa.concat_tables(matches)
    first_groups = table["group"].take(pc.index_in(table["id"], table["id"]))
    conflicts = table.filter(pc.not_equal(first_groups, table["group"]))
    if len(conflicts):
        raise InputError(
            f"{path} (--groups) puts {conflicts['id'][0].as_py()!r} in two groups. Give each id "
            "once, in the first column, and its group in the second."
        )
    return table["group"].take(pc.index_in(ids, table["id"]))

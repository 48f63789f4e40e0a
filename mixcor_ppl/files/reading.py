"""The entry points: read a table into memory, into scratch files, or as a stream of blocks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..data.table import Table
from ..exceptions import InputError
from ..runtime.atomic import PathLike
from .columns.options import ALL_FILES, open_conditions
from .join.pipeline import ResultJoin
from .long import find_condition_column
from .readers.source import TableSource
from .scratch import Progress, create_scratch_directory
from .statistics.detection import is_result_file
from .stored_table import StoredTable
from .wide import WideTable

COLUMN_ROLES = ("effect", "se", "z", "p", "effect_allele", "other_allele")

type Names = str | Sequence[str] | None
type IdOption = Names | Mapping[Any, Names]
type ColumnOption = str | Mapping[Any, str] | None


def read_table(
    *paths: PathLike,
    shat: PathLike | None = None,
    id: IdOption = None,
    columns: Names = None,
    effect: ColumnOption = None,
    se: ColumnOption = None,
    z: ColumnOption = None,
    p: ColumnOption = None,
    effect_allele: ColumnOption = None,
    other_allele: ColumnOption = None,
    names: Names = None,
    sheet: str | None = None,
    condition: str | None = None,
) -> Table:
    """Read one wide table, one long table, or one result file per condition.

    Parameters
    ----------
    *paths : str or path
        Text (CSV, TSV, spaces, GWAS-VCF; optionally compressed), Parquet, xlsx or rds. One file is
        a wide table, with a column per condition, unless its columns are those of a known tool.
        Several files are one condition each, and are joined on id. A directory or a glob pattern
        is one table, and so are files whose names differ only in a chromosome, such as ``chr7``.
    shat : str or path, optional
        A wide table of standard errors, matched to the effects by column name and id.
    id : str, list of str or dict, optional
        The columns that identify a row, which are joined by colons. For result files, a dict
        gives them per file, as below.
    columns : list of str, optional
        The conditions to read from a wide or a long table, in this order.
    effect, se, z, p, effect_allele, other_allele : str or dict, optional
        Columns of result files whose names are not recognized. A name applies to the files that
        have it. A dict maps conditions or file names to columns, with ``"*"`` for the other files.
    names : list of str, optional
        The condition of each result file. By default, the distinctive part of its file name.
        Files with the same name are parts of one condition.
    sheet : str, optional
        The worksheet to read, if a workbook has several tables.
    condition : str, optional
        The column of a long table that has each row's condition, if its name is not recognized.

    Returns
    -------
    Table
        Its `notes` say which columns were used.

    Raises
    ------
    ValueError
        If a file is damaged or ambiguous. The message gives the location and the remedy.
    """
    options = dict(zip(COLUMN_ROLES, (effect, se, z, p, effect_allele, other_allele), strict=True))
    table = _open_files(paths, shat, id, columns, names, sheet, condition, options)
    if isinstance(table, WideTable):
        return table.read()
    with create_scratch_directory() as directory:
        return table.store(directory, lambda _: None).read()


@contextmanager
def open_table(
    *paths: PathLike,
    shat: PathLike | None = None,
    id: IdOption = None,
    columns: Names = None,
    names: Names = None,
    sheet: str | None = None,
    condition: str | None = None,
    progress: Progress | None = None,
    **options: ColumnOption,
) -> Iterator[StoredTable]:
    """Read files of any size into a scratch directory, which is removed when the block ends.

    Parameters
    ----------
    *paths, shat, id, columns, names, sheet, condition, **options
        As for `read_table`.
    progress : callable, optional
        Called with the fraction of the input that has been read, from 0 to 1.

    Yields
    ------
    StoredTable
        It has the number of `rows`, the `conditions`, `dropped` and `notes`. ``blocks(rows)``
        yields the rows as tables, and ``read(positions)`` returns some or all of them as one.
    """
    if unknown := sorted(options.keys() - set(COLUMN_ROLES)):
        raise TypeError(f"open_table() got an unexpected keyword argument {unknown[0]!r}")
    table = _open_files(paths, shat, id, columns, names, sheet, condition, options)
    with create_scratch_directory() as directory:
        yield table.store(directory, progress or (lambda _: None))


def read_blocks(
    path: PathLike,
    shat: PathLike | None = None,
    id: Names = None,
    columns: Names = None,
    rows: int = 50_000,
    *,
    sheet: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Table]:
    """Read a wide table of any length, a block of rows at a time.

    Memory is bounded for text and Parquet; xlsx and rds files are loaded entirely. The header is
    checked immediately, and the rows as the blocks are read.

    Parameters
    ----------
    path, shat, id, columns, sheet
        As for `read_table`, but `shat` must have the same rows in the same order.
    rows : int
        The number of rows in each block but the last.
    progress : callable, optional
        Called after each block has been used, with the fraction of the file read, from 0 to 1.

    Returns
    -------
    iterator of Table
    """
    if rows < 1:
        raise InputError(f"`rows` must be at least 1; got {rows}.")
    source = TableSource(path, sheet)
    if not columns and is_result_file(source):
        raise InputError(
            f"{path} is the result file of one condition. Give the files of all conditions "
            "together or, if it is a wide table, name its conditions with `columns`."
        )
    return _open_wide_table(source, shat, id, columns, sheet).read_blocks(rows, progress)


def _open_files(
    paths: Sequence[PathLike],
    shat: PathLike | None,
    id: IdOption,
    columns: Names,
    names: Names,
    sheet: str | None,
    condition: str | None,
    options: Mapping[str, ColumnOption],
) -> WideTable | ResultJoin:
    """Decide whether `paths` are a wide table, a long table or result files."""
    if not paths or any(isinstance(path, list | tuple) for path in paths):
        raise InputError("Give one or more files, each as its own argument: read_table(*files).")
    sources, names = open_conditions(paths, _to_list(names), sheet)
    if columns is None:
        sources[0].check_orientation()
    ids = _to_columns_by_file(id)
    roles = {role: _to_columns_by_file(v) for role, v in options.items() if v is not None}

    if condition is not None:
        if len(sources) > 1 or shat is not None:
            raise InputError("`condition` is for one long table. Give only that, without `shat`.")
        (condition,) = sources[0].require_columns([condition], "condition")
    elif len(sources) == 1 and shat is None and names is None:
        is_wide = bool(columns) and None not in map(
            sources[0].match_column, _to_list(columns) or ()
        )
        condition = None if is_wide else find_condition_column(sources[0], bool(roles))
        if condition in ids.get(ALL_FILES, ()):
            condition = None
    if condition is not None:
        return ResultJoin(sources, {"id": ids, **roles}, _to_list(columns), condition)

    if len(sources) > 1 or roles or (not columns and is_result_file(sources[0])):
        if shat is not None or columns is not None:
            raise InputError(
                f"`shat` and `columns` are for one wide table, but {paths[0]} is read as the "
                "result file of one condition. Use `effect`, `se` and `names` with such files."
            )
        return ResultJoin(sources, {"id": ids, **roles}, names)

    if names is not None:
        raise InputError(
            f"{paths[0]} is a wide table, whose header names the conditions. Omit `names`, and "
            "select conditions with `columns`."
        )
    if ids.keys() - {ALL_FILES}:
        raise InputError(f"{paths[0]} is a wide table, so `id` takes columns and no file name.")
    return _open_wide_table(sources[0], shat, ids.get(ALL_FILES), columns, sheet)


def _open_wide_table(
    source: TableSource, shat: PathLike | None, id: Names, columns: Names, sheet: str | None
) -> WideTable:
    shat_source = None if shat is None else TableSource(shat, sheet)
    return WideTable(source, shat_source, _to_list(id), _to_list(columns))


def _to_columns_by_file(option: IdOption) -> dict[Any, list[str]]:
    by_file = option if isinstance(option, Mapping) else {ALL_FILES: option}
    return {file: names for file, value in by_file.items() if (names := _to_list(value))}


def _to_list(names: Names) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else [str(name) for name in names]

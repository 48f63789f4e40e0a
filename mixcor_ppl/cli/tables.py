"""Reading summary statistics as the reader options specify."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mixcor_ppl as mc

from ..data.dataset import collect_inputs
from ..data.inputs import Inputs
from ..data.ld_scores import index_by_id
from ..exceptions import InputError
from ..files import Table, open_table
from ..files.columns.options import ALL_FILES
from ..files.ld_scores import list_ld_score_files
from ..files.readers.parts import list_parts
from ..files.reading import COLUMN_ROLES
from ..files.stored_table import StoredTable
from .messages import print_message, show_progress_bar
from .options import ReaderOptions, split_list


def list_table_paths(files: list[Path], reader: ReaderOptions) -> list[Any]:
    """Return the paths of the summary statistics and the LD scores."""
    score_files = [] if reader.ld_scores is None else list_ld_score_files(reader.ld_scores)
    paths = filter(None, [*files, reader.shat, reader.pval])
    return [*(part for path in paths for part in list_parts(path)), *score_files]


@contextmanager
def open_input(files: list[Path], reader: ReaderOptions) -> Iterator[StoredTable]:
    """Read the files into a scratch directory, and print which columns were used."""
    arguments = _build_reader_arguments(reader)
    with ExitStack() as stack:
        with show_progress_bar("read") as progress:
            stored = stack.enter_context(open_table(*files, progress=progress, **arguments))
        notes = stored.notes
        if reader.pval is not None:  # which was read as `Shat`
            notes = [note.replace("; standard errors from", "; p-values from") for note in notes]
        for note in notes:
            print_message(note)
        if len(stored.conditions) < 2:
            raise InputError(
                f"{files[0]} gives one condition, and a correlation needs two. Give a result file "
                "for each condition, or a wide table with a column for each (--columns)."
            )
        yield replace(stored, notes=notes)


def convert_p_values(table: Table, reader: ReaderOptions) -> Table:
    """Replace the p-values of --pval, which were read as `Shat`, by the implied standard errors."""
    if reader.pval is None:
        return table
    standard_errors = collect_inputs(table.Bhat).with_p_values(table.Shat).Shat
    return replace(table, Shat=pd.DataFrame(standard_errors, table.Bhat.index, table.Bhat.columns))


def build_inputs(table: Table, reader: ReaderOptions) -> Inputs:
    """Combine a table with --df, or record that its standard errors came from p-values."""
    inputs = collect_inputs(table, df=_parse_df(split_list(reader.df), table.Bhat.shape[1]))
    return inputs._replace(pval=True) if reader.pval else inputs


def read_ld_scores(reader: ReaderOptions) -> pd.Series | None:
    """Return the scores of --ld-scores by id, or None."""
    return None if reader.ld_scores is None else index_by_id(mc.read_ld_scores(reader.ld_scores))


def match_ld_scores(table: Table, ld_scores: pd.Series) -> np.ndarray:
    """Return the LD score of each row of `table`, or NaN."""
    scores = ld_scores.reindex(table.Bhat.index.astype(str)).to_numpy()
    if table.variants is None or "alias" not in table.variants:
        return scores
    return np.where(np.isnan(scores), ld_scores.reindex(table.variants["alias"]), scores)


def has_per_file_ids(id_values: list[str] | None) -> bool:
    """Return whether any value of --id has the form FILE=LIST."""
    return any("=" in value for value in id_values or ())


def _build_reader_arguments(reader: ReaderOptions) -> dict[str, Any]:
    """Return the keyword arguments of `open_table` for the options that are set."""
    if reader.pval is not None and (reader.shat is not None or reader.df):
        raise InputError("--pval replaces both --shat and --df. Give --pval or those, not both.")
    ids_by_file = defaultdict[str, list[str]](list)
    for file, columns in map(_split_file_prefix, reader.id or ()):
        ids_by_file[file] += split_list([columns])
    arguments: dict[str, Any] = {
        "shat": reader.shat or reader.pval,  # see convert_p_values
        "id": ids_by_file if has_per_file_ids(reader.id) else split_list(reader.id),
        "columns": split_list(reader.columns),
        "names": split_list(reader.names),
        "sheet": reader.sheet,
        "condition": reader.condition,
    }
    for role in COLUMN_ROLES:
        arguments[role] = dict(map(_split_file_prefix, getattr(reader, role) or ()))
    return {name: value for name, value in arguments.items() if value}


def _split_file_prefix(value: str) -> tuple[str, str]:
    """Parse FILE=COL, or COL, which applies to all files."""
    file, separator, column = value.partition("=")
    return (file, column) if separator else (ALL_FILES, value)


def _parse_df(items: list[str], R: int) -> float | list[float] | None:
    if not items:
        return None
    values = pd.to_numeric(pd.Series(items), errors="coerce").astype(float)
    if len(values) not in (1, R) or not (values > 0).all():
        raise InputError(
            f"--df takes one positive number, or one for each of the {R} conditions; "
            f"got {','.join(items)!r}."
        )
    return values.item() if len(values) == 1 else values.tolist()

"""The reader options that a fit or a posterior stores, so that `shrink` reads files identically."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..files.columns.options import match_file_names, open_conditions
from ..files.reading import COLUMN_ROLES
from ..results.fit import Fit
from ..results.parameters import MixtureParameters
from .options import ReaderOptions, quote_list, split_list
from .tables import has_per_file_ids

_COLUMN_OPTIONS = (*COLUMN_ROLES, "id")


def key_by_condition(
    reader: ReaderOptions, files: list[Path], conditions: list[str]
) -> ReaderOptions:
    """Rewrite each FILE=COL as CONDITION=COL, which also applies to files with other names."""
    if len(files) != len(conditions):
        return reader

    def replace_file(value: str) -> str:
        file, separator, column = value.partition("=")
        indices = match_file_names(file, files) if separator and file not in conditions else []
        return f"{conditions[indices[0]]}={column}" if len(indices) == 1 else value

    columns: dict[str, Any] = {
        name: [replace_file(value) for value in getattr(reader, name) or ()]
        for name in _COLUMN_OPTIONS
    }
    return replace(reader, **columns)


def store_reader_options(
    result: Any, files: list[Path], reader: ReaderOptions, conditions: list[str]
) -> Any:
    """Return the fit or posterior `result` with the column options and each file's condition."""
    reader = key_by_condition(reader, files, conditions)
    options = {name: tuple(getattr(reader, name) or ()) for name in _COLUMN_OPTIONS}
    options["condition"] = (reader.condition,) if reader.condition else ()
    names = split_list(reader.names) or conditions
    if len(files) == len(names):
        options["files"] = tuple(path.name for path in files)
        options["names"] = tuple(names)
    options = {name: values for name, values in options.items() if values}
    if isinstance(result, Fit):
        return replace(result, reader_options=tuple(options.items()))
    result.posterior.attrs["reading"] = json.dumps(options)
    return result


def restore_reader_options(
    parameters: MixtureParameters, files: list[Path], reader: ReaderOptions
) -> ReaderOptions:
    """Complete the options of the command line with those stored in `parameters`."""
    stored = {name: list(values) for name, values in parameters.reader_options}
    (source, *others), _ = open_conditions(files, split_list(reader.names) or None, reader.sheet)
    restored: dict[str, Any] = {}
    if not reader.id and "id" in stored:
        is_per_file = bool(others) and has_per_file_ids(stored["id"])
        if is_per_file or set(split_list(stored["id"])) <= set(source.names):
            restored["id"] = stored["id"]
    for role in stored.keys() & COLUMN_ROLES:
        values = [v for v in stored[role] if others or v.split("=", 1)[-1] in source.names]
        restored[role] = [*values, *(getattr(reader, role) or ())]  # later values override
    # Files are matched by name: matching by position could swap two conditions undetected.
    condition_by_file = dict(zip(stored.get("files", ()), stored.get("names", ()), strict=True))
    has_same_files = sorted(path.name for path in files) == sorted(condition_by_file)
    if others and has_same_files and not reader.names:
        restored["names"] = quote_list(condition_by_file[path.name] for path in files)
    elif not others and not source.traits:
        conditions = parameters.preprocessor.original.conditions or ()
        restored["columns"] = reader.columns or quote_list(conditions)
        columns = filter(source.match_column, stored.get("condition", ()))
        restored["condition"] = reader.condition or next(columns, None)
    return replace(reader, **restored)

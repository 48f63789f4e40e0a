"""A table that is stored in several files: a directory, a glob pattern or a list."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from ...exceptions import InputError
from ...runtime.atomic import PathLike
from ..column_names import format_list
from .layout import Layout, Reader

_INDEX_SUFFIXES = (".tbi", ".csi", ".log", ".md5")  # files that accompany results


def list_parts(path: PathLike) -> list[Path]:
    """Return the file `path`, the files in that directory, or those that match that pattern."""
    expanded = Path(path).expanduser()
    if expanded.is_dir():
        files = [file for file in expanded.rglob("*") if file.is_file()]
    else:
        files = [] if expanded.exists() else list(map(Path, glob.glob(str(expanded))))
    # Spark and Dask write metadata to files such as _SUCCESS and .part-0.crc.
    files = [f for f in files if f.name[0] not in "._" and f.suffix not in _INDEX_SUFFIXES]
    return sorted(files) or [expanded]


def concatenate_parts(parts: dict[Path, tuple[Layout, Reader]]) -> tuple[Layout, Reader]:
    """Open files as one table. A directory named like ``chrom=1`` adds a column to its files."""
    constants = {
        path: dict(unquote(name).split("=", 1) for name in path.parent.parts if "=" in name)
        for path in parts
    }
    (first_path, (first, _)), *_ = parts.items()
    added = [key for key in constants[first_path] if key not in first.names]
    added = [key for key in added if len({c.get(key) for c in constants.values()}) > 1]
    for path, (layout, _) in parts.items():
        if set(layout.names) != set(first.names):
            raise InputError(
                f"{first_path} and {path} are read as parts of one table, but their columns differ "
                f"in {format_list(sorted(set(layout.names) ^ set(first.names)))}. Give the parts "
                "as a pattern such as 'height_chr*.txt', or give the files different `names`."
            )

    def read(columns: Sequence[str], row_count: int | None) -> Iterator[tuple[pa.Table, float]]:
        stored = [name for name in columns if name not in added] or first.names[:1]
        for index, (path, (_, read_part)) in enumerate(parts.items()):
            for table, fraction in read_part(stored, row_count):
                for key in added:
                    column = pa.repeat(constants[path].get(key), len(table))
                    table = table.append_column(key, column)
                yield table.select(columns), (index + fraction) / len(parts)

    notes = [*first.notes, f"{first_path} and {len(parts) - 1} more files are read as one table"]
    return replace(first, names=[*first.names, *added], notes=notes), read

"""Errors that precede parsing: missing files, damaged files and missing packages."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from ..exceptions import InputError
from ..runtime.atomic import PathLike


def resolve_input_file(path: PathLike) -> Path:
    """Return `path` with ``~`` expanded, after checking that it is a non-empty regular file."""
    file = Path(path).expanduser()
    if not file.exists():
        raise InputError(f"{path}: there is no such file. Check the name and the directory.")
    if not file.is_file():
        raise InputError(
            f"{path} is an empty directory or a pipe. Give the name of a regular file."
        )
    if not file.stat().st_size:
        raise InputError(f"{path} is empty. Check the step that wrote it.")
    return file


@contextmanager
def translate_read_errors(path: Path, format_name: str) -> Iterator[None]:
    """Convert any exception that a library raises for an unreadable file to InputError."""
    try:
        yield
    except MemoryError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not text in one encoding (UTF-8, UTF-16 or Windows-1252). Save it as "
            "UTF-8; if it is compressed or not text, give it its usual suffix (.gz, .zst, "
            ".parquet, .xlsx, .rds)."
        ) from error
    except PermissionError as error:
        raise InputError(f"{path}: no permission to read it, or it is open elsewhere.") from error
    except Exception as error:  # zip, gzip, XML, Arrow and rdata share no narrower class
        raise InputError(
            f"{path} cannot be read as {format_name} ({error}). It is damaged, truncated or has "
            "the wrong suffix: save or copy it again."
        ) from error


def import_optional(package: str, extra: str, path: PathLike) -> Any:
    """Import the optional `package` that the format of `path` needs, and that `extra` installs."""
    try:
        return import_module(package)
    except ImportError as error:
        raise InputError(
            f"{path}: this format needs the package {package}. "
            f"Install it with: pip install 'mixcor-ppl[{extra}]'"
        ) from error

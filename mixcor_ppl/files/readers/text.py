"""Delimited text, which Arrow parses in chunks."""

import csv
import io
import lzma
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from ...exceptions import InputError
from ..access import translate_read_errors
from .layout import LAYOUT_LINES, detect_label_layout, detect_text_layout

CHUNK_CHARACTERS = 1 << 22  # characters parsed at a time. Performance only.
_MAX_QUOTED_LINES = 100  # bounds the search for a closing quote, which may not exist
_ENCODING_SAMPLE_MIB = 128  # searched for a non-ASCII byte; more than a spreadsheet saves
_MAX_EMPTY_ROWS = 2_000_000  # searched for numbers; more than HapMap 3 has variants
_FRACTION = re.compile(r"\d[.,]\d")
_ARROW_CODECS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


class TextFile:
    """A delimited text file, possibly compressed, whose fields are read as strings."""

    def __init__(self, path: Path, require_numbers: bool) -> None:
        self.path = path
        with translate_read_errors(path, "text"):
            self.encoding = self._detect_encoding()
            lines = self._read_first_lines(require_numbers)
        detect = detect_text_layout if require_numbers else detect_label_layout
        self.separator, self.layout = detect(path, lines)
        header = lines[self.layout.data_start - 1] if self.layout.data_start else ""
        # Concatenated files repeat their header. One without letters could be a row of data.
        self._header = header.rstrip("\n") if any(map(str.isalpha, header)) else None

    def read(
        self, columns: Sequence[str], row_count: int | None
    ) -> Iterator[tuple[pa.Table, float]]:
        """Read the file as a `layout.Reader`."""
        line_number = self.layout.data_start + 1
        for chunk, fraction_read in self._read_chunks(row_count):
            if self._header is not None and self._header in chunk:
                chunk = re.sub(f"(?m)^\ufeff?{re.escape(self._header)}$", "", chunk)
            yield self._parse_chunk(chunk, line_number, columns), fraction_read
            line_number += chunk.count("\n")

    def _decompress(self, file: IO[bytes]) -> Any:
        suffix = self.path.suffix.lower()
        if suffix in _ARROW_CODECS:
            return pa.CompressedInputStream(file, _ARROW_CODECS[suffix])
        return lzma.open(file) if suffix == ".xz" else file

    def _detect_encoding(self) -> str:
        """Return the encoding of the first mebibyte that is not ASCII."""
        with self.path.open("rb") as file, self._decompress(file) as stream:
            # Programs that compress their output write UTF-8, so a longer search is not needed.
            for _ in range(_ENCODING_SAMPLE_MIB if stream is file else 1):
                sample = stream.read(1 << 20)
                if not sample.isascii():
                    from bs4.dammit import UnicodeDammit

                    lines = sample.rpartition(b"\n")[0] if stream.read(1) else sample
                    decoded = UnicodeDammit(lines, user_encodings=["utf-8", "windows-1252"])
                    return decoded.original_encoding or "utf-8"
        return "utf-8"

    def _read_first_lines(self, require_numbers: bool) -> list[str]:
        """Return the lines that determine the layout, with any VCF metadata lines blanked."""
        with self.path.open("rb") as file, self._decode(file) as stream:
            numbered = dropwhile(lambda item: item[1].startswith("##"), enumerate(stream))
            lines = dict(islice(numbered, LAYOUT_LINES))
            if require_numbers and not any(map(_FRACTION.search, lines.values())):
                # The first rows may have only ids, as those of LDSC's --merge-alleles do.
                later = (
                    item for item in islice(numbered, _MAX_EMPTY_ROWS) if _FRACTION.search(item[1])
                )
                lines.update(islice(later, LAYOUT_LINES))
        return ["\n"] * min(lines, default=0) + [line.lstrip("\ufeff") for line in lines.values()]

    def _decode(self, file: IO[bytes]) -> IO[str]:
        return io.TextIOWrapper(self._decompress(file), self.encoding)

    def _read_chunks(self, line_count: int | None) -> Iterator[tuple[str, float]]:
        """Yield the text of complete rows, with the fraction of the file read so far."""
        with (
            translate_read_errors(self.path, "text"),
            self.path.open("rb") as file,
            self._decode(file) as stream,
        ):
            for _ in range(self.layout.data_start):
                stream.readline()
            while chunk := _read_complete_rows(stream, line_count):
                yield chunk, file.tell() / self.path.stat().st_size

    def _parse_chunk(self, chunk: str, line_number: int, columns: Sequence[str]) -> pa.Table:
        """Parse the rows that start at `line_number`."""
        invalid_rows = []

        def handle_row(row: InvalidRow) -> str:
            if not row.text.strip(self.separator + " \t") or row.text.startswith("#"):
                return "skip"
            invalid_rows.append(row)
            return "error"

        data = pa.py_buffer(chunk.encode() + b"\n")
        names, types = self.layout.names, dict.fromkeys(columns, pa.string())
        options = (
            ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            ParseOptions(
                delimiter=self.separator, newlines_in_values=True, invalid_row_handler=handle_row
            ),
            ConvertOptions(include_columns=columns, column_types=types),
        )
        try:
            table = read_csv(data, *options)
        except pa.ArrowInvalid as error:
            if not invalid_rows:
                raise InputError(f"{self.path}, after line {line_number}: {error}") from error
            if self.separator == " " and (unpadded := _remove_padding(chunk)) != chunk:
                return self._parse_chunk(unpadded, line_number, columns)
            row = invalid_rows[0]
            offset = f"\n{chunk}\n".find("\n" + row.text.rstrip("\n") + "\n")
            line_number += chunk.count("\n", 0, max(offset, 0))
            raise InputError(
                f"{self.path}, line {line_number}: {row.actual_columns} fields where the table has "
                f"{row.expected_columns}: {row.text[:80]!r}. The row is truncated, or has an extra "
                "separator or quote. Correct or delete it, and write NA for a missing value."
            ) from None
        if '"' in chunk and len(table) <= chunk.count("\n", 0, -1):
            self._check_quotes_closed(chunk, line_number)
        return table

    def _check_quotes_closed(self, chunk: str, line_number: int) -> None:
        """Raise InputError if a quoted field spans complete rows, which Arrow does not report."""
        reader = csv.reader(io.StringIO(chunk), delimiter=self.separator)
        separator_count, offset = len(self.layout.names) - 1, 0
        with suppress(csv.Error):  # a field above the csv module's size limit has an unclosed quote
            for row in reader:
                multiline_fields = (text for text in row if "\n" in text[:-1])
                if any(text.count(self.separator) >= separator_count for text in multiline_fields):
                    break
                offset = reader.line_num
            else:
                return
        raise InputError(
            f"{self.path}, line {line_number + offset}: a quote is opened and not closed, so the "
            "rows below it would be lost. Close or delete the quote."
        )


def _read_complete_rows(stream: IO[str], line_count: int | None) -> str:
    """Read `line_count` lines or else CHUNK_CHARACTERS, and continue to the end of the row."""
    if line_count is None:
        chunk = stream.read(CHUNK_CHARACTERS) + stream.readline()
    else:
        chunk = "".join(islice(stream, line_count))
    lines = [chunk]
    if '"' in chunk and chunk.count('"') % 2:
        for line in islice(stream, _MAX_QUOTED_LINES):
            lines.append(line)
            if line.count('"') % 2:
                break
    return "".join(lines)


def _remove_padding(chunk: str) -> str:
    """Remove the spaces that align columns, as PLINK 1.9 and R's print write them."""
    segments = chunk.split('"')
    segments[::2] = [re.sub("  +", " ", unquoted) for unquoted in segments[::2]]
    return '"'.join(segments).replace("\n ", "\n").replace(" \n", "\n").strip(" ")

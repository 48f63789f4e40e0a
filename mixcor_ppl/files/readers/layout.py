"""Detection of a table's separator, header and decimal mark from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import pyarrow as pa

from ...exceptions import InputError
from ..column_names import LABELS, is_known_as, normalize_column_name
from .fields import FORMULA, MISSING_VALUES

type Row = list[str]
# Yields the given columns of consecutive rows, with the fraction of the file read so far. The
# second argument is a suggested number of rows, or None for the format's own batch size.
type Reader = Callable[[Sequence[str], int | None], Iterator[tuple[pa.Table, float]]]

LAYOUT_LINES = 500  # searched for the header; far more than any title has
_SEPARATOR_LINES = 20  # the last of those, which are data and so show the separator
# Performance only: the parts of very long lines that are searched.
_LAYOUT_CHARACTERS, _MIN_LAYOUT_LINES, _SEPARATOR_CHARACTERS = 500_000, 5, 10_000
_SEPARATORS = "\t;,| "
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Layout:
    """The structure of a table in a file."""

    names: list[str]  # the empty name stands for row names
    data_start: int = 0  # the number of lines above the data
    decimal_mark: str = "."
    notes: list[str] = field(default_factory=list)  # assumptions to report to the user
    index: list[str] = field(default_factory=list)  # the columns that the file marks as its ids
    traits: list[str] = field(default_factory=list)  # of a GWAS-VCF file


class _HeaderScore(NamedTuple):
    """The evidence that a line is the header, strongest first, so that scores can be compared."""

    has_id_name: bool
    has_only_text: bool
    is_uncommented: bool


def detect_text_layout(path: Path, lines: Sequence[str]) -> tuple[str, Layout]:
    """Return the separator and the layout of a text table that has numbers."""
    lengths = accumulate(map(len, lines))
    lines = lines[: max(sum(length < _LAYOUT_CHARACTERS for length in lengths), _MIN_LAYOUT_LINES)]
    data_lines = [line[:_SEPARATOR_CHARACTERS] for line in _get_data_lines(lines)]

    # The best separator delimits the most numbers. Ids may contain any of the others.
    def score_separator(separator: str) -> tuple[bool, int, int]:
        rows = [row for row in _split_lines(data_lines, separator) if len(row) > 1]
        values = [text for row in rows for text in row if _is_value(text)]
        has_tab_in_every_line = separator == "\t" and len(rows) == len(data_lines)
        return has_tab_in_every_line, sum(map(_is_fraction, values)), len(values)

    separator = max(_SEPARATORS, key=score_separator)
    if not any(score_separator(separator)):
        separator = ","
    rows = _split_lines(lines, separator)
    # R quotes names and not numbers, which distinguishes a header of doses from data.
    is_quoted = [
        line.count('"') >= 2 * len(row) for line, row in zip(lines, rows, strict=True) if row
    ]
    return separator, detect_layout(path, rows, separator, is_quoted[:2] == [True, False])


def detect_label_layout(path: Path, lines: Sequence[str]) -> tuple[str, Layout]:
    """Return the separator and the layout of a text table that may have no numbers.

    The header is the first line that is as wide as the rows.
    """
    data_lines = _get_data_lines(lines)
    lower_half = data_lines[len(data_lines) // 2 :]
    separator = next((s for s in _SEPARATORS if all(s in line for line in lower_half)), ",")
    rows = _split_lines(lines, separator)
    indices = [i for i, row in enumerate(rows) if any(row) and not row[0].startswith(("# ", "##"))]
    if len(indices) < 2:
        raise InputError(f"{path} has no rows below a header. Check the step that wrote it.")
    width = mode(len(rows[i]) for i in indices[1:])
    header_index = next(
        (i for i in indices if any(rows[i][1:]) and len(rows[i]) >= width - 1), indices[0]
    )
    header, *data = rows[header_index:]
    names = _parse_header(path, header, max(width, len(header)))
    decimal_mark = _detect_decimal_mark(path, data, separator) if separator == ";" else "."
    return separator, Layout(names, header_index + 1, decimal_mark)


def detect_layout(
    path: Path, rows: Sequence[Row], separator: str = "", has_quoted_header: bool = False
) -> Layout:
    """Find the header of a table of numbers, among titles and comments.

    `separator` is empty for a worksheet. `has_quoted_header` says that the first line is fully
    quoted and the second is not.
    """
    nonblank = {i: row for i, row in enumerate(rows) if any(row)}
    numeric = {
        i: row for i, row in nonblank.items() if not _is_comment(row) and any(map(_is_value, row))
    }
    if not numeric:
        raise InputError(
            f"{path} has no rows of numbers near its top. Expected a header and then rows of "
            "numbers, separated by commas, tabs, semicolons or spaces."
        )
    width = mode(map(len, numeric.values()))
    numeric = {i: row for i, row in numeric.items() if len(row) == width}

    header_index = _find_header(path, nonblank, numeric, width)
    first_index = min(nonblank)
    if header_index is None and has_quoted_header and width - len(rows[first_index]) in (0, 1):
        header_index = first_index
    if header_index is None:
        decimal_mark = _detect_decimal_mark(path, list(numeric.values()), separator)
        return _build_headerless_layout(path, rows, min(numeric), decimal_mark)

    header = rows[header_index]
    data = [row for i, row in numeric.items() if i > header_index]
    decimal_mark = _detect_decimal_mark(path, data, separator)
    words = " ".join(header).split()
    if len(header) < width == len(words) and is_known_as(words[0], LABELS) and data:
        # A space may replace a separator, unless the data have row names and then the ids.
        has_unique_names = len({row[0] for row in data}) == len(data)
        if not has_unique_names or any(_is_fraction(row[1]) for row in data):
            header = words
    if len(header) < width and not any(row[-1] for row in data):
        # The header omits either the name of the first column or the trailing separator.
        starts_with_id_name = not header[0] or is_known_as(header[0], LABELS)
        if not starts_with_id_name and not _is_fraction(rows[max(numeric)][0]):
            raise InputError(
                f"{path}: the rows end in a separator and the header does not, so it is unclear "
                "which name belongs to which column. Call the column of ids id in the header."
            )
        header = [*header, ""]
    layout = Layout(_parse_header(path, header, width), header_index + 1, decimal_mark)
    if header_index > first_index:
        layout.notes.append(
            f"{path}: the header is on line {header_index + 1}; lines above it are skipped"
        )
    return layout


def _find_header(
    path: Path, nonblank: dict[int, Row], numeric: dict[int, Row], width: int
) -> int | None:
    """Return the index of the last line with the best score, if any line can be the header."""
    # Integers also occur in titles and as names of time points, but fractions rarely do.
    last_index = next((i for i in numeric if any(map(_is_fraction, numeric[i]))), max(numeric))
    field_count = max(map(_count_fields, numeric.values()))
    scores = {
        i: score
        for i, row in nonblank.items()
        if i <= last_index and (score := _score_header(row, width, field_count))
    }
    if not scores:
        return None
    index = max(scores, key=lambda i: (scores[i], i))
    best, above = scores[index], scores.get(index - 1)
    if above is None or (best.has_id_name and best.has_only_text):
        return index
    # The best line may be the first row of data, below a header with a lower score.
    is_plausible = above == best or (above.has_only_text and above.is_uncommented)
    if is_plausible and _count_fields(nonblank[index - 1]) >= _count_fields(nonblank[index]):
        raise InputError(
            f"{path}: lines {index} and {index + 1} could both be the header. Keep one line of "
            "column names above the numbers, or begin the other with #."
        )
    return index


def _score_header(row: Row, width: int, field_count: int) -> _HeaderScore | None:
    """Return None if `row` cannot be the header of `width` columns, `field_count` with values."""
    is_comment = _is_comment(row)
    is_prose = row[0] == "#" or row[0].startswith(("# ", "##"))
    if row[0] == "#" and len(row) > width:
        row = row[1:]
    names = [name for name in row if name]
    # R's write.table omits the name of the first column, and write.csv leaves it empty.
    min_width = width if is_comment else width - 1
    is_title = len(names) == 1 < field_count and not row[-1]
    if len(row) < min_width or any(row[width:]) or len(names) < max(field_count - 1, 1) or is_title:
        return None

    has_only_text = all(normalize_column_name(name) and not _is_value(name) for name in names)
    id_candidates = names if has_only_text else names[:1]
    has_id_name = not is_prose and any(is_known_as(name, LABELS) for name in id_candidates)
    score = _HeaderScore(has_id_name, has_only_text, not is_comment)
    if has_id_name or has_only_text:
        return score
    if any(map(_is_fraction, names)):
        return None
    # A line with integers needs other evidence.
    is_numbered = names in ([str(start + j) for j in range(len(names))] for start in (0, 1))
    has_later_text = any(name[0].isalpha() and not _is_value(name) for name in names[1:])
    has_row_names = not row[0] or len(row) < width
    return score if is_numbered or has_later_text or has_row_names else None


def _parse_header(path: Path, header: Row, width: int) -> list[str]:
    """Return `width` unique column names."""
    if header[0] == "#" and len(header) > width:
        header = header[1:]
    elif header[0].startswith("#"):
        header = [header[0].lstrip("# "), *header[1:]]
    names = [""] * (width - len(header)) + header[:width]
    names = [re.sub(f"^'{FORMULA}", r"\1", name) for name in names]
    # Only the first column can hold row names.
    names[1:] = [name or format_placeholder_name(j) for j, name in enumerate(names[1:], 1)]
    check_unique_names(path, names)
    return names


def format_placeholder_name(index: int) -> str:
    """Return the name of the column at `index` if its header field is empty."""
    return f"(column {index + 1})"


def check_unique_names(path: Path, names: Sequence[str]) -> None:
    """Raise InputError if two columns have the same name."""
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{path}: {count} columns are named {name!r}. Rename all but one.")


def _build_headerless_layout(
    path: Path, rows: Sequence[Row], data_start: int, decimal_mark: str
) -> Layout:
    """Accept a matrix of numbers, as numpy.savetxt writes it. Any other table needs a header."""
    row, line_number = rows[data_start], data_start + 1
    above = [other for other in rows[:data_start] if any(other) and not _is_comment(other)]
    if above:
        raise InputError(
            f"{path}: no line above line {line_number} names its {len(row)} columns (the nearest "
            f"has {_count_fields(above[-1])} names). Give each column one name, with the same "
            "separator as the rows; numbers with commas in them need quotes in a CSV file."
        )
    if not row[0] or not all(map(_is_value, filter(None, row))) or not any(map(_is_fraction, row)):
        raise InputError(
            f"{path}: line {line_number} could be a header or data. Start the file with a line of "
            "column names, in which the column of ids is called id."
        )
    names = [f"condition_{j + 1}" for j in range(len(row))]
    note = f"{path}: no header; line {line_number} is read as data"
    return Layout(names, data_start, decimal_mark, [note])


def _detect_decimal_mark(path: Path, rows: list[Row], separator: str) -> str:
    numbers = [text for row in rows for text in row if _NUMBER.fullmatch(text)]
    with_comma = [text for text in numbers if "," in text]
    if len(with_comma) <= sum("." in text for text in numbers):
        return "."
    if separator != ";" and all(map(_THOUSANDS.fullmatch, with_comma)):
        raise InputError(
            f"{path}: in {with_comma[0]!r} the comma may mark decimals or thousands. Save the "
            "file with decimal points and no thousands separators."
        )
    return ","


def _get_data_lines(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if line.strip() and not line.startswith("#")][-_SEPARATOR_LINES:]


def _split_lines(lines: Sequence[str], separator: str) -> list[Row]:
    """Split each line into trimmed fields. Consecutive spaces count as one."""
    rows = []
    for line in lines:
        line = line.strip() if separator == " " else line.rstrip("\n")
        try:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:  # a field exceeds the csv module's limit, so the separator is wrong
            fields = [line]
        rows.append([text.strip() for text in fields])
    return rows


def _count_fields(row: Row) -> int:
    return sum(map(bool, row))


def _is_value(text: str) -> bool:
    return bool(text) and (text in MISSING_VALUES or _NUMBER.fullmatch(text) is not None)


def _is_fraction(text: str) -> bool:
    """Return whether `text` is a number with a sign, a decimal mark or an exponent."""
    return _NUMBER.fullmatch(text) is not None and not text.isdigit()


def _is_comment(row: Row) -> bool:
    return row[0].startswith("#") and row[0] not in MISSING_VALUES

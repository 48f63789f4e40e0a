"""The condition name of each result file, and the user's column options that apply to it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...exceptions import InputError
from ...runtime.atomic import PathLike
from ..column_names import FIRST_ALLELE, format_list, is_known_as
from ..readers.parts import list_parts
from ..readers.source import TableSource

ALL_FILES = "*"
# Column names by parameter, and then by condition, file name or `ALL_FILES`.
type ColumnOptions = Mapping[str, Mapping[Any, list[str]]]

_SUFFIXES = re.compile(
    r"(\.(b?gz|bz2|xz|zst|csv|tsv|txt|parquet|pq|xlsx|rds|sumstats|regenie|vcf"
    r"|glm|q?assoc|linear|logistic|hybrid|firth))+$",
    re.IGNORECASE,
)
_CHROMOSOME_IN_NAME = re.compile(r"(?i)[._-]?(?<![a-z])chr(om)?[._-]?([\d*?]+|X|Y|MT?)(?![a-z\d])")


def open_conditions(
    paths: Sequence[PathLike], names: list[str] | None, sheet: str | None
) -> tuple[list[TableSource], list[str] | None]:
    """Open one table for each condition, and return them with the user's distinct `names`.

    Paths are of one condition if their `names` are equal or, without any, if they differ only in a
    chromosome.
    """
    parts = list(map(list_parts, paths))
    files = Counter(file.resolve() for group in parts for file in group)
    if repeated := [file for file, count in files.items() if count > 1]:
        raise InputError(f"{repeated[0]} is given twice. Give each condition's file once.")
    keys = [_CHROMOSOME_IN_NAME.sub("", str(path)) for path in paths]
    if names is not None and len(names) == len(paths):
        keys, names = names, list(dict.fromkeys(names))
    sources = []
    for key in dict.fromkeys(keys):
        indices = [j for j, other in enumerate(keys) if other == key]
        group = [file for j in indices for file in parts[j]]
        sources.append(TableSource(paths[indices[0]], sheet, parts=group))
    return sources, names


def assign_options(
    sources: Sequence[TableSource], conditions: Sequence[str], options: ColumnOptions
) -> list[dict[str, list[str]]]:
    """Return, for each file, the columns that the user gave for each parameter."""
    assigned: list[dict[str, list[str]]] = [{} for _ in sources]
    for parameter, by_file in options.items():
        if names := by_file.get(ALL_FILES):
            # Tools name their columns differently, so the option need only fit one file.
            indices = [j for j, s in enumerate(sources) if None not in map(s.match_column, names)]
            for j in indices or [0]:
                assigned[j][parameter] = sources[j].require_columns(names, parameter)

    # A pair of alleles applies only as a pair: regenie's ALLELE1 is not SAIGE's Allele1.
    partial = [c for c in assigned if not {"effect_allele", "other_allele"} <= c.keys()]
    if len(partial) < len(assigned):
        for columns in partial:
            columns.pop("other_allele", None)
            if any(is_known_as(name, FIRST_ALLELE) for name in columns.get("effect_allele", [])):
                del columns["effect_allele"]

    for parameter, by_file in options.items():
        for file, names in by_file.items():
            if file != ALL_FILES:
                for j in _find_files(file, sources, conditions, parameter):
                    assigned[j][parameter] = sources[j].require_columns(names, parameter)
    return assigned


def _find_files(
    file: Any, sources: Sequence[TableSource], conditions: Sequence[str], parameter: str
) -> list[int]:
    if file in conditions:
        return [conditions.index(file)]
    if indices := match_file_names(str(file), [source.path for source in sources]):
        return indices
    raise InputError(
        f"`{parameter}` is given for {str(file)!r}, which is neither a condition "
        f"({format_list(conditions)}) nor one of the files."
    )


def match_file_names(file: str, paths: Sequence[Path]) -> list[int]:
    """Return the indices of the paths that have the name `file`, or resolve to the same file."""
    target = Path(file).expanduser().resolve()
    return [j for j, p in enumerate(paths) if file == p.name or target == p.expanduser().resolve()]


def name_conditions(sources: Sequence[TableSource], names: list[str] | None) -> list[str]:
    """Return the user's `names`, or else each trait or the distinctive part of each file name."""
    paths = [
        Path(_CHROMOSOME_IN_NAME.sub("", str(source.path))) if source.parts[1:] else source.path
        for source in sources
    ]
    count = sum(len(source.traits) or 1 for source in sources)
    if names is not None:
        if not len(set(names)) == len(names) == count:
            raise InputError(
                f"`names` needs {count} different names, one for each file; got "
                f"{format_list(names)}."
            )
        return names
    for labels in (
        [_SUFFIXES.sub("", path.name) for path in paths],
        [path.name for path in paths],
        [path.absolute().parent.name for path in paths],
    ):
        names = []
        for source, label in zip(sources, _remove_common_affixes(labels), strict=True):
            names += source.traits if len(source.traits) > 1 else [label]
        if len(set(names)) == count:
            return names
    raise InputError("The file names do not distinguish the conditions. Give `names`.")


def _remove_common_affixes(labels: list[str]) -> list[str]:
    """Remove the leading and trailing words that all labels have, if valid names remain."""
    tokens = [re.split(r"([._-])", label) for label in labels]
    start, end = _count_common(tokens), _count_common([words[::-1] for words in tokens])
    names = ["".join(words[start : len(words) - end]).strip("._-") for words in tokens]
    are_valid = len(set(names)) == len(names) and all(name[:1].isalpha() for name in names)
    return names if are_valid else labels


def _count_common(tokens: list[list[str]]) -> int:
    """Return the length of the longest common prefix."""
    are_equal = [len(set(words)) == 1 for words in zip(*tokens, strict=False)]
    return [*are_equal, False].index(False)

"""Detection of the conditions among the columns of a wide table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...exceptions import InputError
from .. import column_names as known
from ..column_names import format_list, is_known_as
from ..readers.source import MIN_SAMPLE_VALUES, TableSource
from .ids import detect_id_columns, is_annotation

_EFFECT_AFFIXES = "beta|bhat|effect|slope|logfc|log2foldchange|b"
_STANDARD_ERROR_AFFIXES = "slope_se|se|shat|stderr|lfcse"
_MAX_INTEGER_EFFECT = 40  # a larger integer is more likely an id or a count than a z-score
_MIN_UNSIGNED_INTEGERS = 20  # in a table of integers, this many without a sign are not effects


@dataclass(frozen=True)
class WideColumns:
    """The columns of a wide table. `standard_errors` is empty unless they are in that table."""

    ids: list[str]
    conditions: list[str]
    effects: list[str]
    standard_errors: list[str]


def detect_wide_columns(
    source: TableSource, id: Sequence[str] | None, columns: Sequence[str] | None
) -> WideColumns:
    """Assign roles to the columns of a wide table. `id` and `columns` are the user's options."""
    if columns is not None:
        return _select_conditions(source, id, columns)
    source.extend_sample(set(source.names) - source.placeholder_names)
    ids = detect_id_columns(source) if id is None else source.require_columns(id, "id")
    numeric = [
        name
        for name in source.list_named_columns()
        if name not in ids and not is_annotation(source, name) and not source.is_text(name)
    ]
    if not numeric:
        raise InputError(
            f"{source.path}: none of the columns ({format_list(source.names)}) holds effects or "
            "z-scores. Name the conditions with `columns`."
        )
    effects, standard_errors = _find_paired_columns(numeric)
    if effects.keys().isdisjoint(standard_errors):
        _check_unambiguous(source, numeric)
        return WideColumns(ids, numeric, numeric, [])
    _check_no_unpaired(source, sorted(effects.keys() ^ standard_errors.keys()))
    return WideColumns(
        ids, list(effects), list(effects.values()), [standard_errors[name] for name in effects]
    )


def _select_conditions(
    source: TableSource, id: Sequence[str] | None, columns: Sequence[str]
) -> WideColumns:
    """Use the user's conditions. One with standard errors may be named liver or liver_beta."""
    effects, standard_errors = _find_paired_columns(source.names)
    effects = {condition: effects[condition] for condition in effects.keys() & standard_errors}
    selected = source.require_columns([effects.get(name, name) for name in columns], "columns")
    ids = detect_id_columns(source, selected) if id is None else source.require_columns(id, "id")
    if not selected or len(set(selected) - set(ids)) < len(selected):
        raise InputError(
            f"{source.path}: `columns` must name each condition once, and no id column; got "
            f"{format_list(selected) or 'no columns'}."
        )
    condition_by_column = {name: condition for condition, name in effects.items()}
    if condition_by_column.keys().isdisjoint(selected):
        return WideColumns(ids, selected, selected, [])
    _check_no_unpaired(source, [name for name in selected if name not in condition_by_column])
    conditions = [condition_by_column[name] for name in selected]
    return WideColumns(ids, conditions, selected, [standard_errors[name] for name in conditions])


def match_shat_columns(source: TableSource, columns: WideColumns, shat: TableSource) -> WideColumns:
    """Find the conditions of `source` in `shat` by name, since its values may all be 1."""
    if columns.standard_errors or shat.parts[0].samefile(source.parts[0]):
        raise InputError(
            "`shat` must be a second table, for effects that come without standard errors; "
            f"{source.path} is that same file or has its own."
        )
    matches = [name for name in map(shat.match_column, columns.conditions) if name is not None]
    if len(set(matches)) < len(columns.conditions):
        missing = [name for name in columns.conditions if name not in shat.names]
        raise InputError(
            f"{shat.path} (`shat`) has no column for {format_list(missing)}. It has: "
            f"{format_list(shat.names)}. Give the conditions the same names in both tables."
        )
    has_same_ids = columns.ids and set(columns.ids) <= set(shat.names) - {""}
    ids = columns.ids if has_same_ids else detect_id_columns(shat, matches)
    return WideColumns(ids, columns.conditions, matches, [])


def count_paired_conditions(names: Sequence[str]) -> int:
    """Count the conditions that have both a column of effects and one of standard errors."""
    effects, standard_errors = _find_paired_columns(names)
    return len(effects.keys() & standard_errors.keys())


def _find_paired_columns(names: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the columns named like liver_beta and those named like liver_se, by condition."""

    def find_matches(pattern: str) -> dict[str, str]:
        matches = map(re.compile(pattern, re.IGNORECASE).fullmatch, names)
        return {match[1]: match[0] for match in matches if match}

    # A table uses suffixes or prefixes throughout, since B_cell_beta fits both.
    candidates = []
    for template in ("(.+?)[._ ](?:{})", "(?:{})[._ ](.+)"):
        standard_errors = find_matches(template.format(_STANDARD_ERROR_AFFIXES))
        effects = {name: name for name in names if name in standard_errors}
        effects |= find_matches(template.format(_EFFECT_AFFIXES))
        effects = {c: name for c, name in effects.items() if name not in standard_errors.values()}
        candidates.append((effects, standard_errors))
    return max(candidates, key=lambda pair: len(pair[0].keys() & pair[1].keys()))


def _check_no_unpaired(source: TableSource, unpaired: Sequence[str]) -> None:
    if unpaired:
        raise InputError(
            f"{source.path} has both effects and standard errors, but only one of the two for "
            f"{format_list(unpaired)}. Add or delete a column."
        )


def _check_unambiguous(source: TableSource, names: Sequence[str]) -> None:
    """Raise InputError if one of the numeric columns `names` may be an annotation."""
    table_has_fractions = any(map(source.has_fractions, names))
    table_has_negatives = any(map(source.has_negatives, names))
    remedy = "name the conditions with `columns`."
    for name in names:
        if not name or name in source.placeholder_names:
            raise InputError(
                f"{source.path}: column {source.names.index(name) + 1} has numbers but no name. "
                f"Name it in the header, or {remedy}"
            )
        if not source.numbers[name].any():
            continue
        if not source.has_fractions(name) and _is_id_or_count(source, name, table_has_fractions):
            raise InputError(
                f"{source.path}: column {name!r} holds only integers, as ids, positions and "
                f"counts do. If it is the id, name it with `id`; otherwise {remedy}"
            )
        has_enough_values = np.count_nonzero(source.numbers[name]) >= MIN_SAMPLE_VALUES
        is_position = is_known_as(name, known.POSITION + known.MAP_POSITION)
        lacks_negatives = table_has_negatives and not source.has_negatives(name)
        if lacks_negatives and (has_enough_values or is_position):
            raise InputError(
                f"{source.path}: column {name!r} is never negative in its first rows, like "
                "positions, p-values and standard errors. Whether it is a condition or not, "
                f"{remedy}"
            )


def _is_id_or_count(source: TableSource, name: str, table_has_fractions: bool) -> bool:
    """Return whether a column of integers is too large or too regular to hold effects."""
    numbers = source.numbers[name]
    min_count = 2 if table_has_fractions else _MIN_UNSIGNED_INTEGERS
    is_unsigned = len(numbers) >= min_count and not source.has_negatives(name)
    is_zero_padded = any(re.fullmatch(r"0\d+", text) for text in source.fields[name])
    is_counter = len(numbers) > 2 and source.is_row_counter(name)
    is_large = bool(np.abs(numbers).max() > _MAX_INTEGER_EFFECT)
    return is_unsigned or is_zero_padded or is_counter or is_large

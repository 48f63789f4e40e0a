"""Detection of the columns from which a result file's z-scores can be derived."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ...data.p_values import find_max_z
from ...data.z_scores import compute_positive_median
from ...exceptions import InputError
from .. import column_names as known
from ..column_names import find_column, format_list, is_known_as, normalize_column_name
from ..columns.conditions import count_paired_conditions
from ..columns.conventions import get_column_key, is_saige, select_usable_columns
from ..columns.ids import is_annotation
from ..readers.fields import MISSING_VALUES, FieldBatch
from ..readers.source import MIN_SAMPLE_VALUES, TableSource
from .cross_check import cross_check
from .derivations import P_ROLES, SIGNS, STANDARD_ERROR_ROLES, Derivation
from .estimator import Estimator

_EFFECT_NAMES = (*known.EFFECT, *known.RATIO, "b")  # b is last, since limma's B is a log odds
_MAX_INVALID_P = 0.05  # a column with a larger fraction above 1 does not hold p-values
_LIMIT = (
    r"(?:beta|or|hr)?(?:ci|conf)?(\d\d)?(?:ci)?(?:{})(?:ci|limit|bound)?(\d\d)?"
    r"(?:ci|or|beta|effect)?"
)
# The lookaheads exclude names that are too short to be specific, such as L and UB.
_LOWER_LIMIT = re.compile("(?=..)" + _LIMIT.format("l|low|lower|lb") + "|ci0?25")
_UPPER_LIMIT = re.compile("(?=...)" + _LIMIT.format("u|r|up|upper|high|ub") + "|ci975")
# The roles that each derivation needs, and its description. The most direct one is first.
_DERIVATIONS = {
    ("effect", "se"): "effect from {effect}; standard error from {se}",
    ("effect", "variance"): "effect from {effect}; standard error from the square root of {se}",
    ("effect", "ratio_se"): "effect from {effect}; standard error from {se} over the ratio",
    ("effect", "lower", "upper"): "effect from {effect}; standard error from {lower}, {upper}",
    ("effect", "z"): "effect from {effect}; standard error from {effect} / {z}",
    ("effect", "abs_z"): "effect from {effect}; standard error from |{effect}| / {abs_z}",
    ("z",): "z-score from {z}",
    ("sign", "abs_z"): "z-score from {abs_z} and {sign}",
    ("score", "score_variance"): "z-score from {score} over the square root of {score_variance}",
    ("effect", "log10_p"): "z-score from {log10_p} and the sign of {effect}",
    ("effect", "p"): "z-score from {p} and the sign of {effect}",
    ("sign", "log10_p"): "z-score from {log10_p} and {sign}",
    ("sign", "p"): "z-score from {p} and {sign}",
}
# The roles that can give the statistic, and those that can give the p-value.
_REFERENCES = ((("z",), ("abs_z",), ("score", "score_variance")), (("log10_p",), ("p",)))


def is_result_file(source: TableSource) -> bool:
    """Return whether a single file is a tool's output for one condition, and not a wide table."""
    if source.traits:
        return True
    if count_paired_conditions(source.names) > 1:
        return False
    columns = _find_roles(source, select_usable_columns(source, {}))
    # Conditions may be called B (boron), Se (selenium), HR (heart rate) or T.
    has_specific_effect = "effect" in columns and not is_known_as(columns["effect"], ("b", "hr"))
    has_specific_z = "z" in columns and not is_known_as(columns["z"], ("t",))
    if {"effect", "se"} <= columns.keys():
        return has_specific_effect or not source.has_negatives(columns["se"])
    has_log_effect = "log" in normalize_column_name(columns.get("effect", ""))
    if (has_log_effect and "z" in columns) or ("sign" in columns and columns.keys() & {"p", "z"}):
        return True
    if {"effect", "lower", "upper"} <= columns.keys():
        is_ratio = _list_ratio_hypotheses(source.sample, columns["effect"])[0]
        derivations = _list_derivations(source.sample, columns, is_ratio)
        return any("lower" in derivation.columns for derivation in derivations)
    return sum([has_specific_effect, has_specific_z, _has_test_annotation(source)]) >= 2


def _has_test_annotation(source: TableSource) -> bool:
    """Return whether a table has p-values, sample sizes or effect alleles."""
    allele = find_column(source.names, known.EFFECT_ALLELE + known.ALT)
    if allele is not None and not source.has_fractions(allele):
        return True
    keys = (*known.P_VALUE, *known.ADJUSTED_P, "n")
    return any(is_known_as(name, keys) and is_annotation(source, name) for name in source.names)


def detect_estimator(source: TableSource, given: Mapping[str, str]) -> Estimator:
    """Choose how to derive a file's z-scores. `given` has the user's columns by role."""
    columns = _assign_roles(source, given)
    # Rows of a sorted file are atypical, so more are read than the sample has.
    batch = source.read_spread_rows([*columns.values()])
    has_other_statistic = False
    if "z" in columns and _is_unsigned(batch, columns):
        if not is_known_as(columns["z"], ("stat", "statistic")):
            columns["abs_z"] = columns.pop("z")
        elif columns.keys() & (P_ROLES | STANDARD_ERROR_ROLES) and "z" not in given:
            has_other_statistic = bool(columns.pop("z"))

    if "z" in columns and "se" not in columns:  # limits from a t distribution would mislead
        columns.pop("lower", None)
    derivations = [
        derivation
        for is_ratio in _list_ratio_hypotheses(batch, columns.get("effect"))
        for derivation in _list_derivations(batch, columns, is_ratio)
    ]
    if not derivations:
        problem = "has no known effects"
        if "effect" in columns:
            problem = f"has effects ({columns['effect']}) but no standard errors"
        raise InputError(
            f"{source.path} {problem} among {format_list(source.names)}. Name the columns with "
            "`effect` and `se` or `p`, or with `z`. If it has one column per condition, give it "
            "alone, with `columns`, and its standard errors with `shat`."
        )
    for name in (given[role] for role in ("se", "z", "p") if role in given):
        derivations = [d for d in derivations if name in d.columns.values()] or derivations
    p_values = batch.parse_numbers(columns["p"], strict=False) if "p" in columns else np.zeros(1)
    if np.mean(p_values > 1) > _MAX_INVALID_P:
        del columns["p"]
    references = [
        Derivation({role: columns[role] for role in roles})
        for alternatives in _REFERENCES
        for roles in [roles for roles in alternatives if columns.keys() >= set(roles)][:1]
    ]
    is_given = bool(given.keys() & {"se", "z"})
    estimator = cross_check(batch, derivations, references, is_given, has_other_statistic)
    if "z" in given and not given.keys() & {"effect", "se"}:
        estimator = replace(estimator, has_standard_errors=False)
    if source.match_column("svalue") and source.match_column("lfcSE") and not references:
        raise InputError(
            f"{source.path} holds DESeq2's shrunken effects, whose lfcSE is a posterior sd, and no "
            "p-values. Save the table of results(), not of lfcShrink()."
        )
    return _complete_estimator(source, batch, columns, estimator)


def _assign_roles(source: TableSource, given: Mapping[str, str]) -> dict[str, str]:
    """Return the user's columns and the detected ones by role, without the empty ones."""
    usable = select_usable_columns(source, given)
    available = {key: name for key, name in usable.items() if name not in given.values()}
    named = {role: given[role] for role in ("effect", "se", "z") if role in given}
    if "p" in given:
        key = normalize_column_name(given["p"])
        named["log10_p" if "log" in key or key in known.LOG10_P else "p"] = given["p"]
        available = {k: n for k, n in available.items() if k not in known.P_VALUE + known.LOG10_P}
    columns = _find_roles(source, available) | named
    if not any(source.fields[columns[role]] for role in columns.keys() & {"effect", "z", "sign"}):
        names = [usable[key] for key in _EFFECT_NAMES + known.STATISTIC if key in usable]
        source.extend_sample([*names, *named.values()])
        columns = _find_roles(source, available) | named
    if "se" in columns and not source.fields[columns["se"]]:
        source.extend_sample([columns["se"]])
    return {role: name for role, name in columns.items() if source.fields[name]}


def _is_unsigned(batch: FieldBatch, columns: Mapping[str, str]) -> bool:
    """Return whether the effects or the directions have negative values, but not the statistic."""
    role = "effect" if "effect" in columns else "sign"
    if role not in columns or (batch.parse_numbers(columns["z"], strict=False) < 0).any():
        return False
    ratio_roles = ("effect",) if _list_ratio_hypotheses(batch, columns.get("effect"))[0] else ()
    signs = Derivation({role: columns[role], "z": columns["z"]}, "", ratio_roles).read(batch)
    return bool((signs.effects < 0).any())


def _list_ratio_hypotheses(batch: FieldBatch, name: str | None) -> list[bool]:
    """Return whether the column of effects may hold ratios and may not, the more probable first."""
    if name is None or "log" in get_column_key(name):
        return [False]
    if get_column_key(name) in known.RATIO:
        return [True]
    values = batch.parse_numbers(name, strict=False)
    values = values[~np.isnan(values)]
    if not len(values) or (values < 0).any():
        return [False]
    lower_quartile, upper_quartile = np.quantile(values, [0.25, 0.75])
    is_ratio = bool(len(values) >= MIN_SAMPLE_VALUES and lower_quartile <= 1 <= upper_quartile)
    return [is_ratio, not is_ratio]


def _complete_estimator(
    source: TableSource, batch: FieldBatch, columns: Mapping[str, str], estimator: Estimator
) -> Estimator:
    """Add the marks of failed tests, and the values that replace a 0 or an infinity."""
    failure_patterns = {
        name: pattern
        for key, pattern in known.FAILURE_PATTERNS.items()
        if (name := find_column(source.names, [key]))
    }
    effects, standard_errors, abs_z, _ = estimator.derivation.read(batch)
    p_name = columns.get("log10_p", columns.get("p"))
    # A column that is mostly empty holds the p-values of selected rows.
    if p_name and 2 * batch.has_value(p_name).sum() > np.count_nonzero(~np.isnan(effects)):
        failure_patterns[p_name] = f"^({'|'.join(map(re.escape, MISSING_VALUES))})$"
    if "p" in columns:
        max_z = find_max_z(batch.parse_numbers(columns["p"], strict=False))
        estimator = replace(estimator, max_z=max_z)
    with np.errstate(all="ignore"):
        scales = np.where(np.isnan(standard_errors), np.abs(effects) / abs_z, standard_errors)
    median = compute_positive_median(scales)
    return replace(estimator, failure_patterns=failure_patterns, median_standard_error=median)


def _find_roles(source: TableSource, available: Mapping[str, str]) -> dict[str, str]:
    """Return a column for each role that the file has, from the `available` columns by key."""

    def find_numeric(keys: Iterable[str]) -> str | None:
        names = [available[k] for k in keys if k in available and not source.is_text(available[k])]
        return min(names, key=lambda name: not source.fields[name], default=None)  # non-empty first

    def has_signs(name: str) -> bool:
        # METAL's Direction has a sign for each study, and none for their combination.
        fields = {text.lower() for text in source.fields[name]}
        return bool(fields) and fields <= {*SIGNS, "?"}

    score_keys = ["tstat"] if is_saige(source.names) else []  # SAIGE's Tstat is not standardized
    directions = [available[key] for key in known.DIRECTION if key in available]
    columns = {
        "effect": find_numeric(_EFFECT_NAMES),
        "se": find_numeric(known.STANDARD_ERROR),
        "z": find_numeric(key for key in known.STATISTIC if key not in score_keys),
        "score": find_numeric(score_keys),
        "score_variance": find_numeric(["var", "vart"] if score_keys else []),
        "lower": find_numeric(filter(_LOWER_LIMIT.fullmatch, available)),
        "upper": find_numeric(filter(_UPPER_LIMIT.fullmatch, available)),
        "p": find_numeric(known.P_VALUE),
        "log10_p": find_numeric(known.LOG10_P),
        "sign": next(filter(has_signs, directions), None),
    }
    return {role: name for role, name in columns.items() if name is not None}


def _list_derivations(
    batch: FieldBatch, columns: Mapping[str, str], is_ratio: bool
) -> list[Derivation]:
    """List the derivations that `columns` allow, the most direct first."""
    if "se" in columns:  # the column may not hold what its name says
        columns = {**columns, "variance": columns["se"]}
        columns |= {"ratio_se": columns["se"]} if is_ratio else {}
    labels = {**columns, "effect": f"log({columns['effect']})"} if is_ratio else columns
    derivations = []
    for roles, description in _DERIVATIONS.items():
        if not columns.keys() >= set(roles):
            continue
        derivation = Derivation(
            columns={role: columns[role] for role in roles},
            description=description.format_map(labels),
            ratio_roles=("effect",) if is_ratio and "effect" in roles else (),
        )
        derivations.append(_infer_limits(batch, derivation) if "lower" in roles else derivation)
    return [derivation for derivation in derivations if derivation is not None]


def _infer_limits(batch: FieldBatch, derivation: Derivation) -> Derivation | None:
    """Set the level and the scale of confidence limits. Return None if they exclude the effects."""
    if percent := re.search(r"[89]\d", derivation.columns["lower"]):
        derivation = replace(derivation, confidence_level=int(percent[0]) / 100)
    names = derivation.columns.values()
    effects, lower, upper = (batch.parse_numbers(name, strict=False) for name in names)
    row_count = np.count_nonzero(~np.isnan(effects + lower + upper))

    def are_mostly_inside(values: np.ndarray) -> bool:
        is_inside = (np.minimum(lower, upper) <= values) & (values <= np.maximum(lower, upper))
        return bool(2 * is_inside.sum() > row_count)

    if are_mostly_inside(effects):
        ratio_roles = tuple(derivation.columns) if derivation.ratio_roles else ()
        return replace(derivation, ratio_roles=ratio_roles)
    with np.errstate(over="ignore"):
        if are_mostly_inside(np.exp(effects)):
            return replace(derivation, ratio_roles=("lower", "upper"))
    return None

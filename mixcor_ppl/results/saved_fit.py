"""The JSON format of a `Fit`, which docs/api.md describes."""

import json
import os
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.design import Design
from ..data.ld_scores import LDBins
from ..data.limits import check_component_count, check_condition_count
from ..data.matrices import is_null, stack_covariances
from ..data.preprocessor import Preprocessor
from ..exceptions import InputError, from_messages, to_messages
from ..runtime.atomic import atomic_path
from .marginal_priors import VARIANT_COUNT, MarginalPriors
from .starts import Start, classify_starts

FORMAT = "mixcor_ppl.fit"
VERSION = 3


class _Array(NamedTuple):
    """A finite array. Dimensions with the same letter have the same size throughout an object."""

    dimensions: str
    minimum: float = -np.inf
    maximum: float = np.inf


type Schema = dict[str, tuple[str, Any]]

# For each key, the field that it stores and its rule: a type, a set of values or an `_Array`.
_STANDARD_ERROR_SCHEMA: Schema = {
    "typical_error": ("median_standard_errors", _Array("R", 1e-300)),
    "placeholder_error": ("placeholder_thresholds", _Array("R", 1e-300)),
}
_MODEL_SCHEMA: Schema = {  # fields of `Fit` and of its `Preprocessor`
    "conditions": ("conditions", list),
    "noise": ("noise", _Array("RR")),
    "rescale": ("rescale", {"auto", True, False}),
    "rescaled": ("rescaled", _Array("R")),
    "V_fixed": ("V_fixed", bool),
    "V_range": ("V_bounds", _Array("2RR", -1, 1)),
    "alpha": ("alpha", _Array("", 0, 1)),
    "has_errors": ("has_standard_errors", bool),
    "has_df": ("has_df", bool),
    **_STANDARD_ERROR_SCHEMA,
    "df": ("df", list),
    "design": ("design", dict),
    "denominator_correlation": ("denominator_correlation", _Array("RR", 0, 1)),
    "default_components": ("default_components", bool),
    "reading": ("reader_options", dict),
}
_COUNTS = ("n_rows", "n_empty", "n_unscored", "n_missing", "n_placeholders")
_ESTIMATE_SCHEMA: Schema = {
    "loglik": ("loglik", _Array("")),
    "objective": ("objective", _Array("")),
    "trace": ("trace", _Array("T")),
    "converged": ("converged", bool),
    "status": ("status", {"global", "local", "unchecked"}),
    "starts": ("runs", list),
    "doubts": ("diagnostics", dict),
    **{name: (name, int) for name in _COUNTS},
    "pi": ("weights", _Array("K", 0)),
    "prior": ("concentration", _Array("K", 1)),
    "components": ("components", list),
}
_DESIGN_SCHEMA: Schema = {
    "conditions": ("conditions", list),
    "contrasts": ("contrasts", _Array("CR")),
    "V": ("V", _Array("RR")),
    "span": ("span", _Array("CS")),
    **_STANDARD_ERROR_SCHEMA,
}
_MARGINAL_SCHEMA: Schema = {
    "variant_weights": ("variant_weights", _Array("QKJ", 0)),
    "separate_sds": ("separate_sds", _Array("T", 0)),
    "separate_weights": ("separate_weights", _Array("RT", 0)),
    "separate_df": ("separate_df", _Array("", 1)),
}
_LD_SCHEMA: Schema = {
    "ld_mean": ("mean", _Array("")),
    "ld_edges": ("edges", _Array("E")),
    "ld_bins": ("relative", _Array("B")),
}
_NULLABLE_KEYS = {
    "conditions",
    "V_range",
    "df",
    "design",
    "contrasts",
    "denominator_correlation",
    "variant_weights",
    "separate_df",
}
# The values of keys that a file may lack, and of those that version 1 does not have.
_DEFAULTS: dict[str, Any] = {
    "df": None,
    "design": None,
    "default_components": False,
    "reading": {},
    "marginal_priors": None,
    "denominator_correlation": None,
}
_VERSION_1_VALUES = {"rescale": "auto", "status": "unchecked", "ld_mean": None, "n_unscored": 0}


def write_fit(fit: Any, path: str | os.PathLike[str]) -> None:
    """Write a `Fit` atomically."""
    df, design, bins = fit.preprocessor.df, fit.preprocessor.design, fit.preprocessor.ld_bins
    content = {
        "format": FORMAT,
        "version": VERSION,
        **_encode_fields(vars(fit) | fit.preprocessor._asdict(), _MODEL_SCHEMA),
        **(_encode_fields(bins._asdict(), _LD_SCHEMA) if bins else {"ld_mean": None}),
        **_encode_fields(vars(fit), _ESTIMATE_SCHEMA),
        # These replace the values of the fields that have no JSON type.
        "df": None if df is None else [value if value < np.inf else None for value in df.tolist()],
        "design": design and _encode_fields(design._asdict(), _DESIGN_SCHEMA),
        "marginal_priors": fit.get_marginal_priors and _encode_marginal_priors(fit),
        "reading": dict(fit.reader_options),
        "starts": [run._asdict() for run in fit.runs],
        "doubts": to_messages(fit.diagnostics),
        "components": list(map(_encode_component, fit.components, fit.matrices, strict=True)),
    }
    text = json.dumps(content, allow_nan=False, separators=(",", ":"), default=np.ndarray.tolist)
    with atomic_path(path) as temporary_path:
        temporary_path.write_text(text + "\n", encoding="utf-8")


def _encode_fields(fields: dict[str, Any], schema: Schema) -> dict[str, Any]:
    content = {key: fields[field] for key, (field, _) in schema.items()}
    if content.get("conditions") is not None:
        content["conditions"] = _encode_label(content["conditions"])
    return content


def _encode_marginal_priors(fit: Any) -> dict[str, Any]:
    content = _encode_fields(vars(fit.get_marginal_priors()), _MARGINAL_SCHEMA)
    if (weights := content["variant_weights"]) is not None:
        content["variant_weights"] = weights[:, _find_variant_components(fit.weights, fit.matrices)]
    return content


def _find_variant_components(pi: np.ndarray, U: np.ndarray) -> np.ndarray:
    """Return the mask (K,) of the components whose variants can have weight, and are stored."""
    return (pi > 0) | is_null(U)


def _encode_label(label: Hashable) -> Any:
    """Keep finite numbers, strings and tuples of them; convert any other label to a string."""
    if isinstance(label, tuple):
        return [_encode_label(item) for item in label]
    value = label.item() if isinstance(label, np.generic) else label
    is_native = isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value))
    return value if is_native else str(label)


def _encode_component(name: str, U: np.ndarray) -> dict[str, Any]:
    """Store only the nonzero rows and columns, since most components are singletons."""
    support = np.flatnonzero(U.any(axis=0))
    return {"name": name, "on": support, "matrix": U[np.ix_(support, support)]}


def read_fit_fields(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the arguments of `Fit` from a file of any version, after checking every entry."""
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged or is no saved fit: not valid JSON ({error})."
        ) from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f'{path} is no saved fit: it lacks "format": "{FORMAT}".')
    version = content.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} has format version {version}, which is newer than the version {VERSION} "
            "that this release reads. Upgrade mixcor-ppl."
        )
    try:
        return _decode_fit(_DEFAULTS | content | (_VERSION_1_VALUES if version == 1 else {}))
    except KeyError as error:
        raise InputError(f"{path} is damaged: it lacks {error}. Fit and save again.") from None
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {error}. Fit and save again.") from None


def _check_entry(key: str, is_valid: Any) -> None:
    if not is_valid:
        raise ValueError(f"{key!r} is not valid")


def _decode_fields(content: dict[str, Any], schema: Schema, **sizes: int) -> dict[str, Any]:
    """Return the fields in `content`, if it follows `schema`. `sizes` has any known dimensions."""
    fields = {}
    sizes["2"] = 2
    for key, (field, rule) in schema.items():
        value = fields[field] = content[key]
        if value is None and key in _NULLABLE_KEYS:
            continue
        if isinstance(rule, _Array):
            array = np.array(value)
            _check_entry(key, array.ndim == len(rule.dimensions) and array.dtype.kind in "fib")
            expected_shape = tuple(map(sizes.setdefault, rule.dimensions, array.shape, strict=True))
            in_range = np.isfinite(array) & (rule.minimum <= array) & (array <= rule.maximum)
            _check_entry(key, array.shape == expected_shape and in_range.all())
            fields[field] = array.astype(float) if array.ndim else float(array)
        elif isinstance(rule, set):
            _check_entry(key, isinstance(value, str | bool) and value in rule)
        else:
            _check_entry(key, type(value) is rule and (rule is not int or value >= 0))
    if fields.get("conditions") is not None:
        labels = fields["conditions"] = _decode_label(fields["conditions"])
        _check_entry("conditions", len(set(labels)) == len(labels) == sizes["R"])
    return fields


def _decode_fit(content: dict[str, Any]) -> dict[str, Any]:
    _check_entry("version", type(content["version"]) is int and content["version"] >= 1)
    fields = _decode_fields(content, _MODEL_SCHEMA | _ESTIMATE_SCHEMA)
    noise, pi = fields["noise"], fields["weights"]
    _check_entry("trace", len(fields["trace"]))
    _check_entry("pi", abs(pi.sum() - 1) < 1e-9)
    names, U = _decode_components(fields["components"], len(pi), len(noise))
    runs = tuple(Start(*(float(run[key]) for key in Start._fields)) for run in fields["runs"])
    _check_entry("starts", runs and np.isfinite(runs).all())
    if content["version"] == 1:
        fields["status"] = classify_starts(runs, fields["converged"])

    design = ld_bins = None
    if fields["design"] is None:
        is_definite = (noise == noise.T).all() and np.linalg.eigvalsh(noise)[0] > 0
        _check_entry("noise", len(noise) >= 2 and is_definite)
    else:
        design = _decode_design(fields["design"], len(noise))
        _check_entry("noise", np.allclose(noise, design.noise))
    if content["ld_mean"] is not None:
        ld_bins = LDBins(**_decode_fields(content, _LD_SCHEMA))
        _check_entry("ld_bins", ld_bins.is_valid())
    df = fields["df"]
    if df is not None:
        df = np.array([np.inf if value is None else value for value in df], dtype=float)
        _check_entry("df", df.shape == (len(design.V if design else noise),) and (df > 0).all())
    fields |= {"design": design, "ld_bins": ld_bins, "df": df}
    preprocessor = Preprocessor(**{field: fields.pop(field) for field in Preprocessor._fields})

    priors = content["marginal_priors"]
    return fields | {
        "get_marginal_priors": priors and _decode_marginal_priors(priors, pi, U).get,
        "preprocessor": preprocessor,
        "components": names,
        "matrices": U,
        "rescaled": fields["rescaled"].astype(bool),
        "runs": runs,
        "diagnostics": from_messages(fields["diagnostics"]),
        "reader_options": decode_reader_options(fields["reader_options"]),
    }


def _decode_marginal_priors(
    content: dict[str, Any], pi: np.ndarray, U: np.ndarray
) -> MarginalPriors:
    R, mask = U.shape[1], _find_variant_components(pi, U)
    sizes = {"R": R, "Q": R + 2, "K": int(mask.sum()), "J": VARIANT_COUNT}
    fields = _decode_fields(content, _MARGINAL_SCHEMA, **sizes)
    if (stored := fields["variant_weights"]) is not None:
        fields["variant_weights"] = np.zeros((R + 2, len(pi), VARIANT_COUNT))
        fields["variant_weights"][:, mask] = stored
    priors = MarginalPriors(**fields)
    _check_entry("marginal_priors", priors.is_valid())
    return priors


def decode_reader_options(options: dict[str, Any]) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """Convert a JSON object of lists to the form of `Fit.reader_options`."""
    return tuple((name, tuple(map(str, values))) for name, values in options.items())


def _decode_components(components: list[Any], K: int, R: int) -> tuple[tuple[str, ...], np.ndarray]:
    check_condition_count(R, "it")
    check_component_count(K, R)
    names = tuple(str(component["name"]) for component in components)
    _check_entry("components", len(set(names)) == len(names) == K)
    U = np.zeros((K, R, R))
    for matrix, component in zip(U, components, strict=True):
        support = np.array(component["on"], dtype=int)
        _check_entry("components", (np.diff(support, prepend=-1) > 0).all())
        matrix[np.ix_(support, support)] = np.reshape(component["matrix"], (len(support),) * 2)
    stack_covariances(U, name="components")
    return names, U


def _decode_design(content: dict[str, Any], contrast_count: int) -> Design:
    design = Design(**_decode_fields(content, _DESIGN_SCHEMA, C=contrast_count))
    span = design.span
    _check_entry("contrasts", design.contrasts is not None or len(design.V) == contrast_count)
    _check_entry("span", span.size and np.allclose(span.T @ span, np.eye(span.shape[1])))
    stack_covariances(design.V, name="V")
    return design


def _decode_label(stored: Any) -> Any:
    return tuple(map(_decode_label, stored)) if isinstance(stored, list) else stored

"""Reads the `MixtureParameters` of a posterior, and rejects missing or impossible values."""

import json
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from ..data.labels import get_pair_names
from ..data.ld_scores import LDBins
from ..data.matrices import stack_covariances
from ..data.preprocessor import Preprocessor
from ..exceptions import InputError, from_messages
from .marginal_priors import VARIANT_COUNT, MarginalPriors
from .mixture_checks import find_invalid_parameter, validate_parameter
from .parameters import ComponentOrigin, MixtureParameters, PerRowDraws
from .saved_fit import decode_reader_options
from .saved_posterior import (
    DRAW_DIMS,
    FORMAT_VERSION,
    MARGINAL_PRIOR_DIMS,
    MIXTURE_DIMS,
    select_evenly,
)

_DRAWS_PER_CHECK = 64  # Performance only. The draws of V that are built and checked at a time.

# The requirement on a stored variable or attribute, in words and as a test.
_FLAG = "0 or 1", lambda x: (x == 0) | (x == 1)
_FRACTION = "in [0, 1]", lambda x: (x >= 0) & (x <= 1)
_POSITIVE = "positive", lambda x: x > 0
_REQUIREMENTS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "format_version": ("1, 2 or 3", lambda x: np.isin(x, range(1, FORMAT_VERSION + 1))),
    "alpha": _FRACTION,
    "denominator_correlation": _FRACTION,
    "n_rows": ("at least 1", lambda x: x >= 1),
    "labelled": _FLAG,
    "has_errors": _FLAG,
    "has_df": _FLAG,
    "has_ld_scores": _FLAG,
    "default_components": _FLAG,
    "learned_components": _FLAG,
    "standard_errors_in_V": _FLAG,
    "rho": ("in (-1, 1)", lambda x: np.abs(x) < 1),
    # These limits keep products of variances finite.
    "scale": ("in (1e-50, 1e50)", lambda x: (x > 1e-50) & (x < 1e50)),
    "typical_error": ("positive and finite", lambda x: (x > 0) & (x < np.inf)),
    "placeholder_error": _POSITIVE,
    "df": _POSITIVE,
    "ld_relative": _POSITIVE,
    **dict.fromkeys(
        MARGINAL_PRIOR_DIMS, ("finite and at least 0", lambda x: (x >= 0) & (x < np.inf))
    ),
    "separate_df": ("finite and at least 1", lambda x: (x >= 1) & (x < np.inf)),
}


def read_parameters(idata: Any, max_draws: int) -> MixtureParameters:
    """Return at most `max_draws` evenly spaced draws of a result of `sample` or `sample_model`."""
    _check_format(idata)
    posterior = idata.posterior
    is_custom_model = hasattr(idata, "mixture")
    if posterior.attrs.get("own_model") and not is_custom_model:
        raise InputError(
            "This needs the result of sample, or that of sample_model for a model whose observed "
            "site is a MixtureNoise without a mask or a scale."
        )
    read_mixture = _read_custom_mixture if is_custom_model else _read_standard_mixture
    return MixtureParameters(
        preprocessor=_read_preprocessor(posterior, idata.constant_data),
        row_count=_read_row_count(idata),
        V_fixed=bool(posterior.attrs.get("V_fixed")),
        diagnostics=from_messages(_read_json(posterior, "doubts", str)),
        reader_options=decode_reader_options(_read_json(posterior, "reading", list)),
        **read_mixture(idata, max_draws),
    )


def _check_format(idata: Any) -> None:
    attributes = getattr(getattr(idata, "posterior", None), "attrs", {})
    if "format_version" not in attributes or not hasattr(idata, "constant_data"):
        raise InputError(
            "`fit` must be a Fit from map_fit or load, or the complete result of sample or "
            f"sample_model; got a {type(idata).__name__}. The order is shrink(fit, Z)."
        )
    version = attributes["format_version"]
    if isinstance(version, Real) and float(version) > FORMAT_VERSION:
        raise InputError(
            f"The posterior has format version {version:g}, which is newer than the "
            f"version {FORMAT_VERSION} that this release reads. Upgrade mixcor-ppl."
        )
    _read_number(idata.posterior, "format_version")


def _read_standard_mixture(idata: Any, max_draws: int) -> dict[str, Any]:
    """Return the fields of a result of `sample`. Every draw is checked, selected or not."""
    posterior, constants = idata.posterior, idata.constant_data
    U = _read_array(constants, "Ulist", *MIXTURE_DIMS["Ulist"])
    conditions, names = _get_labels(constants, "condition"), _get_labels(constants, "component")
    _check_labels(constants, "other_condition", conditions)
    pi = validate_parameter("pi", _read_draws(posterior, "pi", "component"), "The posterior's ")
    _check_labels(posterior, "component", names)
    rho = _read_correlations(posterior, conditions)
    selection = select_evenly(len(pi), max_draws)

    scales = np.ones((len(selection), len(conditions)))
    if "scale" in posterior or "rescaled" in posterior.coords:
        draws = _read_draws(posterior, "scale", "rescaled")
        rescaled = _get_labels(posterior, "rescaled")
        if len(set(rescaled) & set(conditions)) < len(rescaled):
            raise _build_error(f"has a scale for {rescaled}, but the conditions {conditions}")
        scales[:, list(map(conditions.index, rescaled))] = draws[selection]
    V = _build_correlation_matrices(rho[selection], len(conditions))
    has_priors = posterior.attrs["format_version"] == 3
    return {
        "noise": V * scales[:, :, None] * scales[:, None],
        "pi": pi[selection],
        "U": stack_covariances(U, name="The posterior's Ulist")[1][None],
        "origin": _read_origin(posterior),
        "get_marginal_priors": _read_marginal_priors(constants).get if has_priors else None,
        "component_names": tuple(names),
    }


def _read_correlations(posterior: xr.Dataset, conditions: list[str]) -> np.ndarray:
    """Return the draws of rho (D, pairs), each of which gives a positive definite V."""
    R = len(conditions)
    if R == 2:
        return _read_draws(posterior, "rho")
    rho = _read_draws(posterior, "rho", "pair")
    _check_labels(posterior, "pair", get_pair_names(tuple(conditions), R))
    for start in range(0, len(rho), _DRAWS_PER_CHECK):
        V = _build_correlation_matrices(rho[start : start + _DRAWS_PER_CHECK], R)
        if violation := find_invalid_parameter("V", V):
            (offset,), reason = violation
            raise _build_error(f"has an invalid rho in draw {start + offset}: V {reason}")
    return rho


def _build_correlation_matrices(rho: np.ndarray, R: int) -> np.ndarray:
    V, (first, second) = np.ones((len(rho), R, R)), np.triu_indices(R, 1)
    V[:, first, second] = V[:, second, first] = rho
    return V


def _read_marginal_priors(constants: xr.Dataset) -> MarginalPriors:
    def read(name: str) -> np.ndarray:
        return _read_array(constants, name, *MARGINAL_PRIOR_DIMS[name]).copy()

    priors = MarginalPriors(
        variant_weights=read("variant_weights") if "variant_weights" in constants else None,
        separate_sds=read("separate_sds"),
        separate_weights=read("separate_weights"),
        separate_df=float(read("separate_df")) if "separate_df" in constants else None,
    )
    expected_sizes = {"quantity": constants.sizes["condition"] + 2, "variant": VARIANT_COUNT}
    has_expected_sizes = all(constants.sizes.get(dim, n) == n for dim, n in expected_sizes.items())
    if not (has_expected_sizes and priors.is_valid()):
        raise _build_error("has variant_weights or separate_weights that are not mixtures")
    return priors


def _read_origin(posterior: xr.Dataset) -> ComponentOrigin:
    is_default = _read_flag(posterior, "default_components")
    if is_default is None and _read_flag(posterior, "learned_components"):
        is_default = True
    # Only under the screened prior can the default components be other than learned.
    if is_default is None and posterior.attrs.get("prior", "screened") == "screened":
        return ComponentOrigin.UNRECORDED
    return ComponentOrigin.DEFAULT if is_default else ComponentOrigin.USER


def _read_custom_mixture(idata: Any, max_draws: int) -> dict[str, Any]:
    """Return the fields of a result of `sample_model`. The selected draws are checked."""
    mixture = xr.Dataset(dict(idata.mixture.data_vars))
    draw_dims = [dim for dim in DRAW_DIMS if dim in mixture.dims]
    positions = list(np.ndindex(*(mixture.sizes[dim] for dim in draw_dims)))
    if not positions:
        raise _build_error("has no draws in its mixture group")
    selection = select_evenly(len(positions), max_draws)
    draws = [dict(zip(draw_dims, positions[index], strict=True)) for index in selection]
    noise, pi, U = (_read_custom_parameter(mixture, name, draws) for name in MIXTURE_DIMS)
    names = [f"U{k + 1}" for k in range(mixture.sizes["component"])]
    if "component" in mixture.coords:
        names = _get_labels(mixture, "component")

    standard_errors_in_V = _read_flag(idata.posterior, "standard_errors_in_V")
    observed = None
    if "row" in mixture.dims or (standard_errors_in_V is None and hasattr(idata, "observed_data")):
        (observed,) = (table.to_numpy() for table in idata.observed_data.data_vars.values())
    return {
        "noise": noise,
        "pi": pi,
        "U": U,
        "origin": ComponentOrigin.CUSTOM_MODEL,
        "component_names": tuple(names),
        "standard_errors_in_V": standard_errors_in_V,
        "observed": observed,
    }


def _read_custom_parameter(
    mixture: xr.Dataset, name: str, draws: list[dict[str, int]]
) -> np.ndarray | PerRowDraws:
    """Return a parameter at these positions along chain and draw; lazily if it differs by row."""
    dims = MIXTURE_DIMS[name]
    if name not in mixture or set(mixture[name].dims) - {*DRAW_DIMS, "row"} != set(dims):
        raise _build_error(f"lacks {name} along {dims} in its mixture group")
    variable = mixture[name].variable
    draw_count = len(draws) if set(variable.dims) & set(DRAW_DIMS) else 1

    def read_draw(draw: int, rows: slice = slice(None)) -> np.ndarray:
        values = variable.isel({**draws[draw], "row": rows}, missing_dims="ignore").compute()
        return validate_parameter(name, values.transpose(..., *dims).data, "The posterior's ")

    if "row" in variable.dims:
        return PerRowDraws((draw_count, *(mixture.sizes[dim] for dim in ("row", *dims))), read_draw)
    return np.array([read_draw(draw) for draw in range(draw_count)])


def _read_preprocessor(posterior: xr.Dataset, constants: xr.Dataset) -> Preprocessor:
    median_standard_errors = _read_array(constants, "typical_error", "condition")
    conditions = tuple(_get_labels(constants, "condition"))
    if len(set(conditions)) < max(len(conditions), 2):
        raise _build_error(f"must have two or more different conditions; got {conditions}")
    has_ld_scores = posterior.attrs["format_version"] == 2 and not posterior.attrs.get("own_model")
    if posterior.attrs["format_version"] == 3:
        has_ld_scores = bool(_read_number(posterior, "has_ld_scores"))
    return Preprocessor(
        alpha=_read_number(posterior, "alpha"),
        conditions=conditions if _read_number(posterior, "labelled") else None,
        has_standard_errors=bool(_read_number(posterior, "has_errors")),
        has_df=bool(_read_number(posterior, "has_df")),
        median_standard_errors=median_standard_errors,
        placeholder_thresholds=_read_array(constants, "placeholder_error", "condition"),
        ld_bins=_read_ld_bins(constants) if has_ld_scores else None,
        df=_read_optional(constants, "df", "condition"),
        denominator_correlation=_read_optional(
            constants, "denominator_correlation", *MIXTURE_DIMS["V"]
        ),
    )


def _read_ld_bins(constants: xr.Dataset) -> LDBins:
    lower_edges, scores, relative_scores = (
        _read_array(constants, name, "ld_bin") for name in ("ld_from", "ld_score", "ld_relative")
    )
    bins = LDBins(lower_edges[1:], relative_scores, float(scores[0] / relative_scores[0]))
    if not bins.is_valid():
        raise _build_error("has bins of LD scores that are not positive and increasing")
    return bins


def _read_row_count(idata: Any) -> float:
    if "n_rows" in idata.posterior.attrs:
        return _read_number(idata.posterior, "n_rows")
    return getattr(getattr(idata, "observed_data", None), "sizes", {}).get("row", np.inf)


def _read_json(posterior: xr.Dataset, name: str, value_type: type) -> dict[str, Any]:
    """Return an optional attribute that holds a JSON object with values of `value_type`."""
    text = posterior.attrs.get(name, "{}")
    try:
        content = json.loads(text)
    except TypeError, ValueError, RecursionError:
        content = None
    if not isinstance(content, dict) or {*map(type, content.values())} - {value_type}:
        requirement = f"a JSON object of {value_type.__name__} values"
        raise _build_error(f"has {name} = {text!r:.60}, which must be {requirement}")
    return content


def _read_flag(posterior: xr.Dataset, name: str) -> bool | None:
    return bool(_read_number(posterior, name)) if name in posterior.attrs else None


def _read_number(posterior: xr.Dataset, name: str) -> float:
    if name not in posterior.attrs:
        raise _build_error(f"lacks {name}")
    value = posterior.attrs[name]
    if not isinstance(value, Real):
        raise _build_error(f"has {name} = {value!r}, which is not a number")
    return float(_validate_range(name, np.array(float(value))))


def _read_draws(posterior: xr.Dataset, name: str, *dims: str) -> np.ndarray:
    """Return a variable with a row for each draw, with the chains concatenated."""
    draw_dims = [dim for dim in DRAW_DIMS if dim in posterior.dims]  # indexing may have dropped one
    values = _read_array(posterior, name, *draw_dims, *dims)
    return values.reshape(-1, values.shape[-1] if dims else 1)


def _read_optional(group: xr.Dataset, name: str, *dims: str) -> np.ndarray | None:
    return _read_array(group, name, *dims) if name in group else None


def _read_array(group: xr.Dataset, name: str, *dims: str) -> np.ndarray:
    """Return a numeric variable that has exactly the dimensions `dims`, in their order."""
    if name not in group:
        raise _build_error(f"lacks {name}")
    variable = group[name]
    if set(variable.dims) != set(dims) or not variable.size or variable.dtype.kind not in "fiu":
        raise _build_error(
            f"must have numbers along {dims} in {name}; got the shape {dict(variable.sizes)} and "
            f"the type {variable.dtype}"
        )
    return _validate_range(name, np.asarray(variable.transpose(*dims).values, float))


def _validate_range(name: str, values: np.ndarray) -> np.ndarray:
    if name in _REQUIREMENTS:
        requirement, is_valid = _REQUIREMENTS[name]
        invalid_values = values[~is_valid(values)]
        if invalid_values.size:
            raise _build_error(f"has {name} = {invalid_values[0]:g}, which must be {requirement}")
    return values


def _get_labels(group: xr.Dataset, dim: str) -> list[str]:
    return [str(label) for label in group[dim].values]


def _check_labels(group: xr.Dataset, dim: str, expected: list[str]) -> None:
    labels = _get_labels(group, dim)
    if labels != expected:
        raise _build_error(
            f"has {len(labels)} labels along {dim!r}, which must be the {len(expected)} that its "
            "conditions and Ulist imply, in their order"
        )


def _build_error(problem: str) -> InputError:
    return InputError(f"The posterior {problem}. Pass the complete, unchanged result of sample.")

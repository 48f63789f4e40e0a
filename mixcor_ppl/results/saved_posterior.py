"""Builds the xarray groups of a posterior, in the format that docs/api.md describes."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from .. import __version__
from ..data.labels import get_condition_names, get_pair_names
from ..data.matrices import get_pattern_name
from ..data.preprocessor import Preprocessor
from ..data.standardized import StandardizedData
from ..likelihood.linalg import get_scales
from .marginal_priors import MarginalPriors

# A posterior is written as the earliest version that holds it: 3 with marginal priors, 2 with LD
# scores or of a custom model, and otherwise 1.
FORMAT_VERSION = 3
# The dimensions of a custom model's parameters, after any of chain, draw and row.
MIXTURE_DIMS = {
    "V": ("condition", "other_condition"),
    "pi": ("component",),
    "Ulist": ("component", "condition", "other_condition"),
}
MARGINAL_PRIOR_DIMS = {
    "variant_weights": ("quantity", "component", "variant"),
    "separate_sds": ("separate_size",),
    "separate_weights": ("condition", "separate_size"),
    "separate_df": (),
}
DRAW_DIMS = ("chain", "draw")
_UNIT_SCALE_TOLERANCE = 1e-12  # the rounding error of a noise scale that was fixed at 1

Coordinates = Mapping[str, list[str] | np.ndarray]  # the labels along each dimension
Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]  # each variable's dimensions and values


def build_coordinates(data: StandardizedData, components: Sequence[str] | None) -> Coordinates:
    """Return the labels of the conditions, their pairs, all rows, and any components."""
    conditions = get_condition_names(data.preprocessor.conditions, data.R)
    coords: dict[str, list[str] | np.ndarray] = {
        "condition": conditions,
        "other_condition": conditions,
        "pair": get_pair_names(data.preprocessor.conditions, data.R),
        "row": get_row_labels(np.ones(len(data.z), bool), data.index),
    }
    return coords if components is None else coords | {"component": list(components)}


def get_row_labels(row_mask: np.ndarray, index: pd.Index | None) -> np.ndarray:
    """Return the selected rows' positions, or their labels as numbers or strings for netCDF."""
    if index is None:
        return np.flatnonzero(row_mask)
    labels = np.asarray(index.to_flat_index()[row_mask])
    return labels if labels.dtype.kind in "iuf" else np.array(list(map(str, labels)), object)


def build_draw_dataset(
    variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]], coords: Coordinates
) -> xr.Dataset:
    """Return a dataset of arrays that have the dimensions chain and draw before those listed."""
    dataset = xr.Dataset(
        {name: (DRAW_DIMS + dims, values) for name, (dims, values) in variables.items()}
    )
    draw_coords = {dim: np.arange(dataset.sizes[dim]) for dim in DRAW_DIMS}
    return _assign_labels(dataset, {**draw_coords, **coords})


def build_parameter_group(noise: np.ndarray, pi: np.ndarray, coords: Coordinates) -> xr.Dataset:
    """Return rho, the weights and any scales, from noise (chain, draw, R, R) and pi."""
    scales = get_scales(noise)
    first, second = np.triu_indices(noise.shape[-1], 1)
    rho = noise[..., first, second] / (scales[..., first] * scales[..., second])
    patterns = list(map(get_pattern_name, coords["component"]))
    distinct_patterns = list(dict.fromkeys(patterns))
    variables: Variables = {
        "rho": ((), rho[..., 0]) if len(first) == 1 else (("pair",), rho),
        "pi": (("component",), np.array(pi)),
        "pi_by_pattern": (("pattern",), pi @ np.equal.outer(patterns, distinct_patterns)),
    }
    rescaled = np.flatnonzero(np.abs(scales - 1).max(axis=(0, 1)) > _UNIT_SCALE_TOLERANCE)
    if len(rescaled):
        variables["scale"] = ("rescaled",), scales[..., rescaled]
    labels = {"pattern": distinct_patterns, "rescaled": [coords["condition"][j] for j in rescaled]}
    return build_draw_dataset(variables, {**coords, **labels})


def build_attributes(
    preprocessor: Preprocessor, messages: dict[str, str], is_custom_model: bool = False
) -> dict[str, str | float]:
    """Return the attributes of the posterior group. netCDF can store only strings and numbers."""
    return {
        "inference_library": "mixcor_ppl",
        "inference_library_version": __version__,
        "format_version": 2 if is_custom_model or preprocessor.ld_bins is not None else 1,
        "own_model": int(is_custom_model),
        "alpha": preprocessor.alpha,
        "labelled": int(preprocessor.conditions is not None),
        "has_errors": int(preprocessor.has_standard_errors),
        "has_df": int(preprocessor.has_df),
        "doubts": json.dumps(messages),
    }


def build_component_group(U: np.ndarray, prior: np.ndarray, coords: Coordinates) -> xr.Dataset:
    """Return the components (K, R, R) and their concentrations (K,), for `constant_data`."""
    variables = {"Ulist": (MIXTURE_DIMS["Ulist"], U), "concentration": (("component",), prior)}
    return _assign_labels(xr.Dataset(variables), coords)


def add_marginal_priors(groups: dict[str, xr.Dataset], priors: MarginalPriors) -> None:
    """Store the priors in `constant_data`, and declare the version that has them."""
    constants = groups["constant_data"]
    for name, values in vars(priors).items():
        if values is not None:
            constants[name] = MARGINAL_PRIOR_DIMS[name], np.array(values)
    has_ld_scores = int("ld_from" in constants)
    groups["posterior"].attrs |= {"format_version": FORMAT_VERSION, "has_ld_scores": has_ld_scores}


def build_constant_groups(
    data: StandardizedData, coords: Coordinates, name: str, with_standard_errors: bool
) -> dict[str, xr.Dataset]:
    """Return `observed_data`, with the table as `name`, and the preprocessor as `constant_data`.

    `data` has no empty rows. `with_standard_errors` also stores its standard errors.
    """
    preprocessor, bins = data.preprocessor, data.preprocessor.ld_bins
    constants: Variables = {
        "typical_error": (("condition",), preprocessor.median_standard_errors),
        "placeholder_error": (("condition",), preprocessor.placeholder_thresholds),
    }
    if with_standard_errors and preprocessor.has_standard_errors:
        Shat = np.broadcast_to(data.standard_errors, data.z.shape)
        constants["Shat"] = ("row", "condition"), Shat
    if preprocessor.df is not None:
        constants["df"] = ("condition",), preprocessor.df
    if (correlation := preprocessor.denominator_correlation) is not None:
        constants["denominator_correlation"] = MIXTURE_DIMS["V"], correlation
    if bins is not None:
        constants["ld_from"] = ("ld_bin",), np.append(1.0, bins.edges)
        constants["ld_score"] = ("ld_bin",), bins.relative * bins.mean
        constants["ld_relative"] = ("ld_bin",), bins.relative
    observed = {name: (("row", "condition"), data.z * data.standard_errors)}
    return {
        "observed_data": _assign_labels(xr.Dataset(observed), coords),
        "constant_data": _assign_labels(xr.Dataset(constants), coords),
    }


def _assign_labels(dataset: xr.Dataset, coords: Coordinates) -> xr.Dataset:
    return dataset.assign_coords({dim: coords[dim] for dim in coords if dim in dataset.dims})


def select_evenly(total: int, count: int) -> np.ndarray:
    """Return at most `count` evenly spaced indices below `total`, from the first to the last."""
    return np.linspace(0, total - 1, min(total, count)).round().astype(int)

"""The names of a custom model's dimensions, and the labels along them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import is_frame
from ..data.labels import Labels, to_float_array
from ..exceptions import InputError
from ..results.saved_posterior import DRAW_DIMS, Coordinates
from .sites import Trace, is_latent, unwrap_distribution

type Dimensions = dict[str, tuple[str, ...]]  # the names of each site's axes


def read_dims(name: str, trace: Trace, observed: list[dict[str, Any]]) -> tuple[str, ...]:
    """Name a site's axes after its plates, its `event_dims`, and the components or pairs."""
    site = trace[name]
    shape, plates = np.shape(site["value"]), site["cond_indep_stack"]
    dims = [f"{name}_dim_{axis}" for axis in range(len(shape))]
    if is_latent(site):
        batch_rank = len(shape) - site["fn"].event_dim
    else:
        batch_rank = max((-plate.dim for plate in plates), default=0)
    for plate in plates:
        if shape[batch_rank + plate.dim :][:1] == (plate.size,):
            dims[batch_rank + plate.dim] = plate.name
    event_dims = list(site.get("infer", {}).get("event_dims", ()))
    if any(site["value"] is getattr(unwrap_distribution(x["fn"]), "pi", None) for x in observed):
        event_dims = event_dims or ["component"]
    elif name == "rho" and "V_cholesky" in trace:  # as `uniform_correlation` defines them
        R = np.shape(observed[0]["value"])[1]
        event_dims = event_dims or ["pair"] * (shape[-1:] == (R * (R - 1) // 2,))
    return (*dims[: len(dims) - len(event_dims)], *event_dims)


def find_table_labels(tables: dict[str, np.ndarray], arguments: list[Any]) -> tuple[Labels, Any]:
    """Return the conditions and row labels, from a frame of each observed table's shape."""
    labels = {}
    for name, table in tables.items():
        frames = [x for x in arguments if is_frame(x) and x.shape == table.shape]
        # A frame with the table's values precedes others, such as that of another site.
        frames.sort(key=lambda x: not (np.asarray(x[:100], object) == table[:100]).any())
        labels[name] = to_float_array(frames[0] if frames else table, name)
    _, conditions, index = next(iter(labels.values()))
    if len(labels) > 1:
        index = pd.Index(
            f"{name}:{row}"
            for name, (table, _, rows) in labels.items()
            for row in (range(len(table)) if rows is None else rows)
        )
    return conditions, index


def merge_labels(
    shapes: dict[str, tuple[int, ...]],
    default_dims: Dimensions,
    default_coords: Coordinates,
    dims: Mapping[str, Sequence[str]],
    coords: Mapping[str, Any],
) -> tuple[Dimensions, Coordinates]:
    """Override the defaults by the user's `dims` and `coords`, which must fit the sites' `shapes`.

    A default name is dropped if the result uses it for an axis of another length.
    """
    sizes = {dim: len(labels) for dim, labels in default_coords.items()}
    merged_dims = {
        name: tuple(
            dim if sizes.get(dim, size) == size and dim not in DRAW_DIMS else f"{name}_dim_{axis}"
            for axis, (dim, size) in enumerate(zip(names, shapes[name], strict=True))
        )
        for name, names in default_dims.items()
    } | {name: tuple(names) for name, names in dims.items()}
    for name, names in merged_dims.items():
        if name not in shapes or len(names) != len(shapes[name]):
            raise InputError(
                f"`dims` must name each axis of a site; got {list(names)} for {name!r}, and the "
                f"sites have the shapes {shapes}."
            )
        for dim, size in zip(names, shapes[name], strict=True):
            if sizes.setdefault(dim, size) != size:
                raise InputError(
                    f"The dimension {dim!r} has the length {sizes[dim]}, but {size} in the site "
                    f"{name!r}. Give that axis another name with `dims`."
                )
    for dim, labels in coords.items():
        if len(labels) != sizes.get(dim):
            raise InputError(
                f"`coords` has {len(labels)} labels for {dim!r}, but the dimensions and their "
                f"lengths are {sizes}."
            )
    return merged_dims, {**default_coords, **{dim: list(x) for dim, x in coords.items()}}

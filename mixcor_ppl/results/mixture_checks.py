"""Checks that the V, pi and Ulist of a model or a posterior define a distribution."""

from typing import Any

import numpy as np

from ..data.matrices import find_invalid_covariance
from ..exceptions import InputError

# The relative error that single precision, or a file with six digits, may leave in a result.
ROUNDING_TOLERANCE = 1e-5


def find_invalid_parameter(name: str, values: np.ndarray) -> tuple[tuple[int, ...], str] | None:
    """Return the index of an invalid value of "V", "pi" or "Ulist" and the reason, or None.

    `values` may have any leading dimensions. The index is along those; for "Ulist" it ends with
    the component.
    """
    if name != "pi":
        return find_invalid_covariance(values, ROUNDING_TOLERANCE, definite=name == "V")
    minima, sums = values.min(axis=-1), values.sum(axis=-1)
    for requirement, statistics, valid_mask in (
        ("have no negative or NaN weight; got", minima, minima >= 0),
        ("sum to 1; got a sum of", sums, np.abs(sums - 1) <= ROUNDING_TOLERANCE),
    ):
        if not valid_mask.all():
            index = tuple(map(int, np.unravel_index(valid_mask.argmin(), valid_mask.shape)))
            return index, f"must {requirement} {statistics[index]:.6g}"
    return None


def validate_parameter(name: str, values: Any, prefix: str = "") -> np.ndarray:
    """Return `values` in double precision, or raise an error that starts with `prefix`."""
    values = np.asarray(values, float)
    if violation := find_invalid_parameter(name, values):
        raise InputError(f"{prefix}{name} {violation[1]}.")
    return values

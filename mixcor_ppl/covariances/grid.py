"""The grid of effect sizes and the expansion of patterns over it, as in mashr."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from ..data.dataset import standardize_inputs
from ..data.labels import to_float_array
from ..data.limits import MAX_COMPONENTS, check_component_count
from ..data.matrices import Covariances, stack_covariances
from ..data.standardized import StandardizedData
from ..exceptions import InputError
from .patterns import normalize_patterns

_MIN_GRID_RATIO = 0.1  # as in mashr: the grid's lower limit over the smallest standard error
_NULL_GRID_RANGE = 8  # as in mashr: upper over lower limit, if no |z| exceeds 1


def autoselect_grid(
    Z: Any, *, Shat: Any = None, df: Any = None, alpha: float | None = None, mult: float = 2**0.5
) -> np.ndarray:
    """Return effect SDs from a tenth of the smallest standard error to twice the largest effect.

    Parameters
    ----------
    Z, Shat, df, alpha
        As for `map_fit`.
    mult : float
        The ratio of consecutive values.
    """
    if not isinstance(mult, Real) or not 1 < float(mult) < np.inf:
        raise InputError(f"`mult` must be a finite number above 1; got {mult!r}.")
    data = standardize_inputs(Z, Shat, df, alpha)
    if not data.usable_mask.any():
        raise InputError("`Z` must have an observed value; all of its entries are missing.")
    observed_mask = ~np.isnan(data.z)
    z_per_effect = np.broadcast_to(data.z_per_effect, data.z.shape)
    lower = _MIN_GRID_RATIO / z_per_effect.max(where=observed_mask, initial=0)
    upper = compute_grid_limit(data, data.z_per_effect) or _NULL_GRID_RANGE * lower
    step_count = max(0, int(np.ceil(np.log2(upper / lower) / np.log2(mult))))
    if step_count > MAX_COMPONENTS:
        raise InputError(
            f"`mult` = {mult!r} gives {step_count:,} grid values, and the limit is "
            f"{MAX_COMPONENTS:,}. Increase `mult`."
        )
    return upper * mult ** np.arange(-step_count, 1.0)


def compute_grid_limit(data: StandardizedData, z_per_effect: np.ndarray) -> float:
    """Return 2 max(sqrt(z^2 - 1) / `z_per_effect`), or 0 if no |z| exceeds 1."""
    squares = data.z * data.z
    if len(z_per_effect) == 1:  # reducing each column first saves two passes over the table
        squares = np.array([[np.fmax.reduce(column) for column in squares.T]])
    return 2 * float(np.sqrt(np.nanmax((squares - 1) / z_per_effect**2, initial=0)))


def expand_cov(
    patterns: Any,
    grid: Sequence[float] | np.ndarray,
    *,
    usepointmass: bool = True,
    normalize: bool = True,
) -> Covariances:
    """Scale every pattern by every grid value, which gives the components of the mixture.

    Parameters
    ----------
    patterns : dict, list or array of R x R matrices
    grid : vector
        Standard deviations: value number g and pattern P give ``grid[g-1]**2 * P``, named "P.g".
    usepointmass : bool
        Put the zero matrix, named "null", first.
    normalize : bool
        Divide each pattern by its largest diagonal entry first.
    """
    names, P, conditions = stack_covariances(patterns, name="patterns")
    scales = np.atleast_1d(to_float_array(grid, "grid").values)
    if scales.ndim != 1 or not scales.size or not (np.isfinite(scales) & (scales > 0)).all():
        raise InputError(f"`grid` must be a vector of positive standard deviations; got {grid!r}.")
    names, U = expand_patterns(names, normalize_patterns(P) if normalize else P, scales)
    start = 0 if usepointmass else 1
    return Covariances(zip(names[start:], U[start:], strict=True), conditions)


def expand_patterns(
    names: list[str], P: np.ndarray, grid: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Return the names and matrices of the null, then of all of P (J, R, R) at each grid value."""
    component_count, R = 1 + len(grid) * len(P), P.shape[1]
    check_component_count(component_count, R)
    U = np.zeros((component_count, R, R))
    variances, output = grid.reshape(-1, 1, 1, 1) ** 2, U[1:].reshape(len(grid), *P.shape)
    np.multiply(variances, P, out=output)
    return ["null", *(f"{name}.{g + 1}" for g in range(len(grid)) for name in names)], U

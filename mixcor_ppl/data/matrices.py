"""Validation of covariance matrices, and of the Dirichlet prior on their weights."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..exceptions import InputError
from ..likelihood.linalg import MAX_BATCH_ENTRIES
from .arrays import is_frame
from .labels import Labels, label_matrix, match_labels, to_float_array
from .limits import check_component_count, check_condition_count
from .validation import format_name

NULL_CONCENTRATION = 10.0  # the null's Dirichlet parameter under "nullbiased", as in mashr
MIN_INVERTIBLE_EIGENVALUE = 1e-10  # a V with a smaller one cannot be inverted accurately
_INPUT_ROUNDING = 1e-6  # relative error of a matrix in single precision or with six digits
_DOUBLE_ROUNDING = 1e-13  # relative error of an eigenvalue in double precision
# A noise variance beyond this factor of 1 is in the units of the effects, or includes them.
_MAX_NOISE_VARIANCE = 5


class Covariances(dict[str, Any]):
    """A dict of R x R matrices that stores their condition labels and converts to an array.

    `alpha`, if it is known, says that the matrices describe ``effect / Shat**alpha``.
    """

    def __init__(
        self, matrices: Any = (), conditions: Labels = None, alpha: float | None = None
    ) -> None:
        super().__init__(matrices)
        self.conditions = conditions
        self.alpha = alpha

    def __or__(self, other: Any) -> Covariances:  # type: ignore[override]
        merged = self.copy()
        merged.update(other)
        return merged

    def __ror__(self, other: Any) -> Covariances:  # type: ignore[override]
        return Covariances({**other, **self}, self.conditions, self.alpha)

    def __ior__(self, other: Any) -> Covariances:  # type: ignore[override]
        self.update(other)
        return self

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(list(self.values()), dtype=dtype)

    def copy(self) -> Covariances:
        return Covariances(self, self.conditions, self.alpha)

    def update(self, other: Any = (), /, **matrices: Any) -> None:
        """Add matrices, matching their conditions to these by label."""
        other_conditions, other_alpha = None, None
        if isinstance(other, Covariances):
            other_conditions, other_alpha = other.conditions, other.alpha
        if None not in (self.alpha, other_alpha) and self.alpha != other_alpha:
            raise InputError(
                f"The two lists have alpha = {self.alpha:g} and alpha = {other_alpha:g}, so their "
                "matrices are in different units. Make both with the same `alpha`."
            )
        if other_conditions is not None and self.conditions is not None:
            order = match_labels(other_conditions, self.conditions, "The second list", "the first")
            other = {
                name: U.iloc[order, order] if is_frame(U) else np.asarray(U)[np.ix_(order, order)]
                for name, U in other.items()
            }
        self.conditions = self.conditions or other_conditions
        self.alpha = other_alpha if self.alpha is None else self.alpha
        super().update(other, **matrices)

    def to_frames(self) -> Covariances:
        """Return a copy whose matrices are data frames, if the conditions have labels."""
        frames = {name: label_matrix(np.asarray(U), self.conditions) for name, U in self.items()}
        return Covariances(frames, self.conditions, self.alpha)


def find_invalid_covariance(
    matrices: np.ndarray, tolerance: float, definite: bool = False
) -> tuple[tuple[int, ...], str] | None:
    """Return the index of a matrix (..., R, R) that is no covariance and the reason, or None.

    The reason completes a sentence that starts with the matrix's name. An asymmetry or a negative
    eigenvalue may reach `tolerance` times the largest entry. `definite` excludes singular matrices.
    """
    magnitudes = np.abs(matrices).max(axis=(-2, -1))
    if not np.isfinite(magnitudes).all():
        index = np.argwhere(~np.isfinite(magnitudes))[0].tolist()
        return tuple(index), "must be finite; got a missing or infinite entry"
    limits = tolerance * magnitudes[..., None, None] + np.finfo(float).tiny
    asymmetric_mask = np.abs(matrices - matrices.mT) > limits
    if asymmetric_mask.any():
        *index, a, b = np.argwhere(asymmetric_mask)[0].tolist()
        upper, lower = matrices[*index, a, b], matrices[*index, b, a]
        entries = f"[{a}, {b}] = {upper:g}, [{b}, {a}] = {lower:g}"
        return tuple(index), f"must be symmetric; got {entries}"
    shifted = matrices if definite else matrices + limits * np.eye(matrices.shape[-1])
    with suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(shifted)  # several times faster than the eigenvalues
        return None
    smallest = np.linalg.eigvalsh(shifted)[..., 0]
    index = np.argwhere(smallest == smallest.min())[0].tolist()
    kind = "definite" if definite else "semidefinite"
    eigenvalue = np.linalg.eigvalsh(matrices[*index])[0]
    return tuple(index), f"must be positive {kind}; got the eigenvalue {eigenvalue:.3g}"


def _validate_and_repair(U: np.ndarray, names: list[str]) -> None:
    """Check that U (K, R, R) holds covariances up to rounding, and remove the rounding in place."""
    needs_repair = find_invalid_covariance(U, _DOUBLE_ROUNDING) is not None
    if needs_repair and (failure := find_invalid_covariance(U, _INPUT_ROUNDING * U.shape[1])):
        (k,), reason = failure
        raise InputError(f"{format_name(names[k])} {reason}.")
    U[...] = (U + U.mT) / 2
    if needs_repair:
        eigenvalues, vectors = np.linalg.eigh(U)
        indefinite_mask = eigenvalues[:, 0] < -_DOUBLE_ROUNDING * np.abs(U).max(axis=(1, 2))
        projected = (vectors * np.maximum(eigenvalues, 0)[:, None]) @ vectors.mT
        U[indefinite_mask] = ((projected + projected.mT) / 2)[indefinite_mask]


def stack_covariances(
    Ulist: Any, R: int | None = None, conditions: Labels = None, name: str = "Ulist"
) -> tuple[list[str], np.ndarray, Labels]:
    """Validate a dict, a list or an array of matrices, and put their conditions in one order.

    Return the matrices' names, a new array (K, R, R) and the conditions. `R` and `conditions`
    default to those of the matrices.
    """
    keys, matrices = _list_matrices(Ulist, name)
    if R is None:
        R = max(len(np.atleast_1d(matrices[0])), 1)
        check_condition_count(R, name)
    check_component_count(len(matrices), R)
    stored_conditions = Ulist.conditions if isinstance(Ulist, Covariances) else None
    frame_conditions = (tuple(matrix.columns) for matrix in matrices if is_frame(matrix))
    conditions = conditions or stored_conditions or next(frame_conditions, None)
    subscripts = keys if isinstance(Ulist, Mapping) else range(len(keys))
    names = [f"{name}[{subscript!r}]" for subscript in subscripts]

    U = np.empty((len(matrices), R, R))
    for k, matrix in enumerate(matrices):
        U[k] = _align_matrix(matrix, R, stored_conditions or conditions, names[k])
    if stored_conditions and conditions and stored_conditions != conditions:
        order = match_labels(stored_conditions, conditions, name, "Z")
        U = U[:, order][:, :, order]
    batch_size = max(1, MAX_BATCH_ENTRIES // (R * R))
    for start in range(0, len(U), batch_size):
        batch = slice(start, start + batch_size)
        _validate_and_repair(U[batch], names[batch])
    return keys, U, conditions


def _list_matrices(Ulist: Any, name: str) -> tuple[list[str], list[Any]]:
    """Return the names and the matrices of a collection. The default names are U1, U2, ..."""
    name = format_name(name)
    if isinstance(Ulist, Mapping):
        matrices = list(Ulist.values())
    elif is_frame(Ulist) or getattr(Ulist, "ndim", None) == 2:
        matrices = [Ulist]
    elif isinstance(Ulist, list | tuple):
        matrices = list(Ulist)
    elif hasattr(Ulist, "__getitem__") and np.ndim(Ulist):
        matrices = list(np.asarray(Ulist))
    else:
        raise InputError(f"{name} must be a dict, a list or an array of matrices; got {Ulist!r}.")
    if not matrices:
        raise InputError(f"{name} is empty. Pass at least two matrices.")
    if not isinstance(Ulist, Mapping):
        return [f"U{k + 1}" for k in range(len(matrices))], matrices
    keys = [str(key) for key in Ulist]
    if len(set(keys)) < len(keys):
        raise InputError(f"{name} has two keys with the same text, such as 1 and '1'. Rename one.")
    return keys, matrices


def _align_matrix(matrix: Any, R: int, conditions: Labels, name: str) -> np.ndarray:
    """Return a matrix as floats (R, R), in the order of `conditions` if both have labels."""
    if type(matrix) is np.ndarray and matrix.shape == (R, R) and matrix.dtype == float:
        return matrix
    values, columns, index = to_float_array(matrix, name)
    if values.shape != (R, R):
        raise InputError(
            f"{format_name(name)} has shape {values.shape}, but must be {R} x {R} for {R} "
            "conditions. Check that `Z` is not transposed."
        )
    if columns is None or conditions is None:
        return values
    row_order = column_order = match_labels(columns, conditions, name, "Z")
    if index is not None and set(index) == set(columns):
        row_order = match_labels(index, conditions, name, "Z")
    return values[np.ix_(row_order, column_order)]


def validate_components(
    Ulist: Any, R: int | None, conditions: Labels
) -> tuple[list[str], np.ndarray]:
    """Return the names and the matrices (K, R, R) of a mixture's components."""
    keys, U, _ = stack_covariances(Ulist, R, conditions)
    if len(U) < 2:
        raise InputError(
            "`Ulist` has only one matrix, and a mixture needs at least two. Build the components "
            "with expand_cov(patterns, grid)."
        )
    return keys, U


def validate_correlation_matrix(
    V: Any,
    R: int,
    conditions: Labels,
    name: str = "V",
    allow_scales: bool = False,
    allow_singular: bool = False,
) -> np.ndarray:
    """Return V as a positive definite correlation matrix (R, R). A scalar sets every correlation.

    `allow_scales` allows noise variances on the diagonal, such as LD score intercepts.
    `allow_singular` allows a semidefinite matrix.
    """
    subject = format_name(name)
    if not is_frame(V) and (rho := to_float_array(V, name).values).ndim == 0:
        min_rho = -1 / (R - 1)
        if not min_rho < rho < 1:
            raise InputError(
                f"{subject} must be in ({min_rho:g}, 1) for {R} conditions; got {rho:g}."
            )
        return np.where(np.eye(R, dtype=bool), 1.0, rho)

    matrix = _align_matrix(V, R, conditions, name).copy()
    _validate_and_repair(matrix[None], [name])
    variances = np.where(np.abs(matrix.diagonal() - 1) <= _INPUT_ROUNDING, 1.0, matrix.diagonal())
    valid_mask, expected = variances == 1, "a correlation matrix"
    if allow_scales:
        valid_mask = (variances > 1 / _MAX_NOISE_VARIANCE) & (variances < _MAX_NOISE_VARIANCE)
        expected += f", or have noise variances in (1/{_MAX_NOISE_VARIANCE}, {_MAX_NOISE_VARIANCE})"
    if not valid_mask.all():
        raise InputError(
            f"{subject} must be {expected}; got {variances[valid_mask.argmin()]:g} on its "
            "diagonal. Scale it to a unit diagonal."
        )
    np.fill_diagonal(matrix, variances)
    min_eigenvalue = np.linalg.eigvalsh(matrix)[0]
    if not allow_singular and min_eigenvalue < MIN_INVERTIBLE_EIGENVALUE:
        raise InputError(
            f"{subject} is singular, not positive definite (smallest eigenvalue "
            f"{min_eigenvalue:.2g}). Drop a condition that is a combination of the others."
        )
    return matrix


def compute_max_variances(U: np.ndarray, z_per_effect: np.ndarray) -> np.ndarray:
    """Return each component's largest variance over the conditions, in z units: (K,)."""
    return (np.einsum("kaa->ka", U) * z_per_effect**2).max(axis=1)


def get_pattern_name(component: str) -> str:
    """Return a component's name without its grid index: "identity" for "identity.3"."""
    pattern, _, grid_index = component.rpartition(".")
    return pattern if pattern and grid_index.isdigit() else component


def is_null(U: np.ndarray) -> np.ndarray:
    """Return whether each component of U (K, R, R) is the zero matrix."""
    return ~np.einsum("kaa->ka", U).any(axis=1)


def find_null_index(U: np.ndarray, prior_name: str) -> int:
    """Return the index of the zero matrix. `prior_name` names the prior that requires it."""
    null_mask = is_null(U)
    if not null_mask.any():
        raise InputError(
            f"{prior_name} favours the all-zero matrix, and `Ulist` has none. If these are "
            'unexpanded patterns, pass expand_cov(patterns, grid); otherwise set `prior="uniform"`.'
        )
    return int(null_mask.argmax())


def order_by_component(values: Any, keys: list[str], name: str) -> np.ndarray:
    """Return a vector unchanged, and a dict or a Series by component in the order of `keys`."""
    by_key = {str(key): value for key, value in values.items()} if hasattr(values, "items") else {}
    if isinstance(values, Mapping) or set(by_key) == set(keys):
        if absent := [key for key in keys if key not in by_key]:
            raise InputError(f"`{name}` has no value for {absent[0]!r}. Give each component one.")
        values = [by_key.pop(key) for key in keys]
        values += by_key.values()  # unknown keys, so that the caller's check of the length fails
    return to_float_array(values, name).values


def resolve_concentration(prior: Any, keys: list[str], U: np.ndarray) -> np.ndarray:
    """Return the Dirichlet parameters (K,) of a `prior` argument."""
    if isinstance(prior, str):
        if prior not in ("nullbiased", "uniform"):
            raise InputError(f'`prior` must be "nullbiased", "uniform" or a vector; got {prior!r}.')
        concentration = np.ones(len(U))
        if prior == "nullbiased":
            concentration[find_null_index(U, '`prior="nullbiased"`')] = NULL_CONCENTRATION
        return concentration
    concentration = order_by_component(prior, keys, "prior")
    if concentration.shape != (len(U),):
        raise InputError(
            f"`prior` must have one value for each of the {len(U)} components; "
            f"got shape {concentration.shape}."
        )
    valid_mask = np.isfinite(concentration) & (concentration > 0)
    if not valid_mask.all():
        k = int(valid_mask.argmin())
        raise InputError(
            f"`prior` must be positive and finite; got prior[{k}] = {concentration[k]:g}."
        )
    return concentration.copy()

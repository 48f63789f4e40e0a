"""Linear algebra on stacks of small matrices (R, R, ...), for NumPy and JAX arrays."""

from collections.abc import Callable
from functools import cache
from math import prod
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # a NumPy or JAX array

# Below this eigenvalue of V, some combination of the columns has under 7% of a column's noise SD.
NEAR_SINGULAR_EIGENVALUE = 0.005

# Performance only: the size of a temporary array (32 MiB) at which a loop splits its rows.
MAX_BATCH_ENTRIES = 1 << 22
# Performance only. LAPACK processes one matrix per call, which is faster than element-wise
# operations only for large matrices, or for short stacks of medium ones.
_MIN_LARGE_COLUMN_BYTES = 160
_MIN_MEDIUM_ORDER = 7
_SHORT_STACK_PER_ORDER = 8


def get_namespace(*arrays: Array) -> ModuleType:
    """Return `jax.numpy` if any of the arrays is a JAX array, and otherwise `numpy`."""
    for array in arrays:
        if array is not None and not isinstance(array, np.ndarray):
            return array.__array_namespace__()
    return np


def invert_cholesky_factors(A: Array) -> Array:
    """Return W (R, R, ...), the inverse of each Cholesky factor of A, so that inv(A) = W'W."""
    xp, R = get_namespace(A), A.shape[0]
    if not _prefers_lapack(A):
        return _invert_cholesky_recursively(A, xp)
    W = xp.moveaxis(A, (0, 1), (-2, -1))
    if xp is not np:
        return xp.moveaxis(xp.linalg.inv(xp.linalg.cholesky(W)), (-2, -1), (0, 1))
    from scipy.linalg.lapack import dpotrf, dtrtri  # NumPy has no triangular inverse

    W = np.array(W, dtype=float, order="C")
    for matrix in W.reshape(-1, R, R).swapaxes(1, 2):  # Fortran order, so LAPACK works in place
        _, status = dpotrf(matrix, overwrite_a=True)
        if status:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        dtrtri(matrix, overwrite_c=True)
    return np.moveaxis(W, (-2, -1), (0, 1))


def _prefers_lapack(A: Array) -> bool:
    R, matrix_count = A.shape[0], prod(A.shape[2:])
    is_short_stack = matrix_count < _SHORT_STACK_PER_ORDER * R
    is_large = R * A.dtype.itemsize >= _MIN_LARGE_COLUMN_BYTES
    return is_large or (R >= _MIN_MEDIUM_ORDER and is_short_stack)


def _invert_cholesky_recursively(A: Array, xp: ModuleType) -> Array:
    """Invert the factors of the leading block and of its Schur complement, and combine them."""
    if A.shape[0] == 1:
        return 1 / xp.sqrt(A)
    half = A.shape[0] // 2
    top_left = _invert_cholesky_recursively(A[:half, :half], xp)
    off_diagonal = xp.einsum("ac...,bc...->ab...", A[half:, :half], top_left)
    schur = A[half:, half:] - xp.einsum("ac...,bc...->ab...", off_diagonal, off_diagonal)
    bottom_right = _invert_cholesky_recursively(schur, xp)
    bottom_left = multiply_stacks(bottom_right, multiply_stacks(off_diagonal, -top_left))
    top_right = xp.zeros((half, *bottom_right.shape[1:]), dtype=A.dtype)
    top = xp.concatenate([top_left, top_right], axis=1)
    return xp.concatenate([top, xp.concatenate([bottom_left, bottom_right], axis=1)])


def compute_distance_and_log_det(
    get_column: Callable[[int], Array], z: Array
) -> tuple[Array, Array]:
    """Return z' inv(A) z and log det A, by a Cholesky factorization with z as an extra row of A.

    Parameters
    ----------
    get_column : callable
        Returns column j of A from the diagonal down, (R - j, ...), so A is never stored.
    z : (R, ...)
    """
    R, column = len(z), get_column(0)
    xp = get_namespace(column, z)
    L = xp.empty((R, R + 1, *column.shape[1:]), dtype=column.dtype)
    distance = log_det = 0.0
    for j in range(R):
        residual = z[j]
        if j > 0:
            update = xp.einsum("ca...,c...->a...", L[:j, j:], L[:j, j])
            column = get_column(j)
            column -= update[:-1]
            residual = residual - update[-1]
        pivot = column[0]
        distance += residual * residual / pivot
        log_det += xp.log(pivot)
        if j < R - 1:
            inverse_sd = 1 / xp.sqrt(pivot)
            L = _set_entries(L, (j, slice(j + 1, R)), column[1:] * inverse_sd[None])
            L = _set_entries(L, (j, R), residual * inverse_sd)
    return distance, log_det


def _set_entries(array: Array, index: Any, values: Array) -> Array:
    """Assign in place for NumPy and functionally for JAX, and return the array."""
    if not isinstance(array, np.ndarray):
        return array.at[index].set(values)
    array[index] = values
    return array


def multiply_stacks(A: Array, B: Array) -> Array:
    """Return the matrix product of each pair of matrices in two stacks (R, R, ...)."""
    xp = get_namespace(A, B)
    if _prefers_lapack(A):
        A, B = (xp.asarray(xp.moveaxis(M, (0, 1), (-2, -1)), copy=True) for M in (A, B))
        return xp.moveaxis(A @ B, (-2, -1), (0, 1))
    return xp.einsum("ac...,cb...->ab...", A, B)


def compute_gram(W: Array) -> Array:
    """Return W'W for each matrix in a stack (R, R, ...)."""
    return multiply_stacks(W.swapaxes(0, 1), W)


def concatenate_products(factors: list[tuple[Array, Array]]) -> Array:
    """Return the matrix products A @ B of all pairs, concatenated along the first axis."""
    xp = get_namespace(*(matrix for pair in factors for matrix in pair))
    if xp is not np:
        return xp.concatenate([A @ B for A, B in factors])
    result = np.empty((sum(len(A) for A, _ in factors), factors[0][1].shape[1]))
    start = 0
    for A, B in factors:
        np.matmul(A, B, out=result[start : start + len(A)])
        start += len(A)
    return result


@cache
def get_triangle_indices(R: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row and column indices (T,) of the upper triangle, and its inverse map (R, R)."""
    # JAX caches the conversion of an array at the precision then in force; int32 suits both.
    first, second = np.array(np.triu_indices(R), dtype=np.int32)
    packed_index = np.zeros((R, R), dtype=np.int32)
    packed_index[first, second] = packed_index[second, first] = np.arange(len(first))
    return first, second, packed_index


def compute_outer_products(z: Array) -> Array:
    """Return the upper triangle of z z' for z (R, n), followed by a constant 1: (T + 1, n)."""
    xp = get_namespace(z)
    R, n = z.shape
    products = _set_entries(xp.empty((R * (R + 1) // 2 + 1, n), dtype=z.dtype), -1, 1)
    start = 0
    for j in range(R):
        entries = slice(start, start + R - j)
        if xp is np:
            np.multiply(z[j], z[j:], out=products[entries])
        else:
            products = _set_entries(products, entries, z[j : j + 1] * z[j:])
        start = entries.stop
    return products


def get_scales(covariance: np.ndarray) -> np.ndarray:
    """Return the standard deviations (..., R) of covariance matrices (..., R, R)."""
    return np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))


def to_correlation(covariance: np.ndarray) -> np.ndarray:
    """Return the correlation matrix of a covariance matrix, with a diagonal of exactly 1."""
    sd = get_scales(covariance)
    V = (covariance + covariance.T) / (2 * np.outer(sd, sd))
    np.fill_diagonal(V, 1.0)
    return V


def to_covariance(V: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the covariance matrix with correlation matrix V and standard deviations `scales`."""
    return V * np.outer(scales, scales)


def replace_rho(noise: np.ndarray, rho: float) -> np.ndarray:
    """Return a 2 x 2 covariance matrix with the variances of `noise` and correlation `rho`."""
    covariance = rho * np.sqrt(noise[0, 0] * noise[1, 1])
    return np.array([[noise[0, 0], covariance], [covariance, noise[1, 1]]])


def is_nearly_singular(covariance: np.ndarray) -> bool:
    """Return whether the correlation matrix has an eigenvalue below NEAR_SINGULAR_EIGENVALUE."""
    return bool(np.linalg.eigvalsh(to_correlation(covariance))[0] < NEAR_SINGULAR_EIGENVALUE)


def floor_eigenvalues(V: np.ndarray, floor: float) -> np.ndarray:
    """Raise the eigenvalues of V to `floor`, and rescale the result to a correlation matrix."""
    values, vectors = np.linalg.eigh(V)
    return to_correlation(V + (vectors * np.maximum(floor - values, 0)) @ vectors.T)

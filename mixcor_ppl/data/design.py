"""`Design`: noise that follows from contrasts of the conditions, or from a singular V.

The effects are then C combinations L b of the R conditions, with the noise L S V S L'. They may
satisfy linear relations, as the differences from a mean do, and so lie in a subspace of rank r.
"""

from typing import NamedTuple

import numpy as np

from ..likelihood.linalg import MAX_BATCH_ENTRIES, get_scales, to_correlation, to_covariance
from .labels import Labels

# A V with an eigenvalue below this is singular to the five or six digits that are printed.
SINGULAR_EIGENVALUE = 1e-5
# Relations are estimated from rounded data, so a coefficient or singular value below this is 0.
ZERO_TOLERANCE = 1e-4


class Design(NamedTuple):
    """The fitted map from the R original conditions to the C columns of a fit."""

    contrasts: np.ndarray | None  # (C, R), or None for the conditions themselves
    V: np.ndarray  # (R, R), with any noise variances on its diagonal
    span: np.ndarray  # (C, r): an orthonormal basis of the possible effects
    # As on `Preprocessor`, for the original conditions.
    conditions: Labels
    median_standard_errors: np.ndarray
    placeholder_thresholds: np.ndarray

    @property
    def L(self) -> np.ndarray:
        """The contrasts, or the identity: (C, R)."""
        return np.eye(len(self.V)) if self.contrasts is None else self.contrasts

    @property
    def is_singular(self) -> bool:
        """Whether the effects satisfy a linear relation."""
        return self.span.shape[1] < len(self.span)

    @property
    def covariance(self) -> np.ndarray:
        """L S V S L' at the median standard errors: (C, C)."""
        return self.L @ to_covariance(self.V, self.median_standard_errors) @ self.L.T

    @property
    def noise(self) -> np.ndarray:
        """`covariance` on the z scale."""
        return to_correlation(self.covariance)

    @property
    def relations(self) -> np.ndarray:
        """Orthonormal rows W (C - r, C), with W z = 0 at the median standard errors."""
        return find_orthogonal_complement(self.span / get_scales(self.covariance)[:, None]).T

    @property
    def invertible_noise(self) -> np.ndarray:
        """`noise` with unit variance added along the relations."""
        return self.noise + self.relations.T @ self.relations

    def find_redundant_entries(self, priority: np.ndarray) -> np.ndarray:
        """Return a mask (n, C) of C - r entries in each row that its other entries determine.

        Entries with a higher `priority` (n, C) are chosen first.
        """
        redundant_mask, relations = np.zeros(priority.shape, bool), self.relations
        if len(relations):
            batch_size = max(1, MAX_BATCH_ENTRIES // relations.size)
            for start in range(0, len(priority), batch_size):
                batch = slice(start, start + batch_size)
                pivots = _select_pivots(relations, priority[batch])
                np.put_along_axis(redundant_mask[batch], pivots, True, axis=1)
        return redundant_mask


def _select_pivots(relations: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """Return the pivots (n, C - r) of a QR decomposition of `relations`, pivoted by priority."""
    residuals = np.tile(relations, (len(priority), 1, 1))
    rows, pivots = np.arange(len(priority)), []
    for _ in relations:
        norms = np.sqrt(np.einsum("nqa,nqa->na", residuals, residuals))
        pivot = np.where(norms > ZERO_TOLERANCE, priority, -np.inf).argmax(axis=1)
        direction = residuals[rows, :, pivot] / norms[rows, pivot, None]
        residuals -= direction[:, :, None] * np.einsum("nq,nqa->na", direction, residuals)[:, None]
        pivots.append(pivot)
    return np.column_stack(pivots)


def find_orthonormal_basis(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the column space. The rows may be in any units."""
    row_norms = np.linalg.norm(columns, axis=1, keepdims=True)
    normalized = columns / np.where(row_norms, row_norms, 1)
    vectors, singular_values, _ = np.linalg.svd(normalized, full_matrices=False)
    return np.linalg.qr(row_norms * vectors[:, singular_values > ZERO_TOLERANCE]).Q


def find_orthogonal_complement(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the complement of linearly independent columns."""
    return np.linalg.qr(columns, mode="complete").Q[:, columns.shape[1] :]


def is_singular(V: np.ndarray) -> bool:
    """Return whether V is singular up to the rounding of printed values."""
    return bool(np.linalg.eigvalsh(V)[0] < SINGULAR_EIGENVALUE)

"""`Accuracy`: how closely a kernel computes the factorizations that each row needs for itself."""

from typing import NamedTuple

import numpy as np

# In single precision, each variance is inflated by (R + this) rounding units, so that rounding
# cannot make a matrix of low rank indefinite. That is at least three times the errors that occur.
_RIDGE_UNITS = 16
# Single precision is used if that ridge adds at most this many standard errors to the noise
# variance in any direction, even if every row belongs to a dense component of low rank.
MAX_NOISE_INFLATION = 0.1
MIN_RESPONSIBILITY = 1e-4  # omitting smaller terms from a gradient moves V by less than this
_MAX_SINGLE_FACTOR = 1e15  # the product of two such numbers does not overflow


class Accuracy(NamedTuple):
    """The floating-point type of the factorizations, and the terms that a gradient omits."""

    dtype: type = np.float64
    ridge: float = 0.0  # the relative inflation of each variance
    min_responsibility: float = 0.0

    def select_terms(self, responsibilities: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Return which `responsibilities` (K, n), which include the row `weights`, are needed."""
        return responsibilities > self.min_responsibility * (1 if weights is None else weights)


EXACT = Accuracy()


def select_accuracy(
    z: np.ndarray, z_per_effect: np.ndarray, noise: np.ndarray, U: np.ndarray, row_count: float
) -> Accuracy:
    """Return the cheapest precision whose errors are negligible in a fit of `row_count` rows.

    `z` and `z_per_effect` (R, n) are a batch of them, and `U` (R, R, G) holds the dense components.
    Each row is rounded independently, so the errors of the log-likelihood do not accumulate.
    """
    ridge = (len(z) + _RIDGE_UNITS) * float(np.finfo(np.float32).eps)
    standard_error = np.linalg.eigvalsh(noise)[0] * np.sqrt(2 / row_count)
    is_accurate = ridge * np.mean(z * z) < MAX_NOISE_INFLATION * standard_error
    is_in_range = max(U.max(initial=0), z_per_effect.max() ** 2) < _MAX_SINGLE_FACTOR
    if is_accurate and is_in_range:
        return Accuracy(np.float32, ridge, MIN_RESPONSIBILITY)
    return Accuracy(min_responsibility=MIN_RESPONSIBILITY)

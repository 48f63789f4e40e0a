"""The rows that patterns are learned from, and the selection of the strong ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, chdtri

from ..data.standardized import StandardizedData
from ..data.subsets import compute_bh_threshold
from ..likelihood.weighted_dataset import WeightedDataset

_STRONG_ROW_FDR = 0.05  # of the test for any effect
_MULTIPLE_CONDITION_LEVEL = 0.01  # of the test for effects beyond a row's strongest condition
_MAX_STRONG_ROWS = 2000  # bounds the cost; more rows would change the patterns little
# Rows are winsorized by squared Mahalanobis distance, so that outliers cannot determine a pattern.
_WINSORIZING_QUANTILE = 0.995  # for moments of all rows
_MAX_STRONG_DISTANCE_RATIO = 2.0  # for strong rows, relative to their median


@dataclass(frozen=True)
class StrongRows:
    """Winsorized rows with significant effects in more than one condition."""

    z: np.ndarray  # (n, R), NaN where missing
    z_per_effect: np.ndarray  # (1 or n, R), relative to a row with the median standard errors
    noise: np.ndarray  # (R, R)

    @cached_property
    def dataset(self) -> WeightedDataset:
        return WeightedDataset.from_arrays(self.z, self.z_per_effect)

    @cached_property
    def effects(self) -> np.ndarray:
        """The estimates in median standard errors, 0 where missing: (n, R)."""
        return np.nan_to_num(self.z) / self.z_per_effect

    def take(self, mask: np.ndarray) -> StrongRows:
        z_per_effect = self.z_per_effect if len(self.z_per_effect) == 1 else self.z_per_effect[mask]
        return StrongRows(self.z[mask], z_per_effect, self.noise)


class LearningSample:
    """A subsample of the data, with an initial estimate of the noise covariance (R, R).

    The rows must be in the order of `StandardizedData.subsample`, so that taking every k-th one
    does not depend on the order of the table. Missing values count as 0 in distances and moments.
    """

    def __init__(self, data: StandardizedData, noise: np.ndarray) -> None:
        design = data.preprocessor.design
        self.data = data
        self.noise = noise if design is None else design.invertible_noise
        self._z = data.z if data.is_complete else np.nan_to_num(data.z)
        self._precision = np.linalg.inv(self.noise)
        self._squared_distances = np.einsum("na,na->n", self._z @ self._precision, self._z)

    @cached_property
    def winsorized_z(self) -> np.ndarray:
        """The z-scores with the longest rows scaled down: (n, R)."""
        limit = max(np.quantile(self._squared_distances, _WINSORIZING_QUANTILE), 1)
        return _winsorize(self._z, self._squared_distances, limit)

    @cached_property
    def covariance(self) -> np.ndarray:
        """The second moment of `winsorized_z`: (R, R)."""
        return self.winsorized_z.T @ self.winsorized_z / len(self._z)

    @cached_property
    def effect_signs(self) -> np.ndarray:
        """The signs (R,) of the leading eigenvector of the correlation in excess of the noise."""
        sd = np.sqrt(np.maximum(self.covariance.diagonal(), self.noise.diagonal()))
        excess = (self.covariance - self.noise) / np.outer(sd, sd)
        np.fill_diagonal(excess, 0)
        return np.where(np.linalg.eigh(excess)[1][:, -1] < 0, -1.0, 1.0)

    @cached_property
    def _observed_counts(self) -> np.ndarray:
        return np.count_nonzero(~np.isnan(self.data.z), axis=1)

    @cached_property
    def _significant_rows(self) -> np.ndarray:
        """The rows that Benjamini-Hochberg selects by the chi-squared test of no effect."""
        distances, df = self._squared_distances, self._observed_counts
        critical_values = chdtri(np.arange(self.data.R + 1), _STRONG_ROW_FDR)
        rows = np.flatnonzero((df > 1) & (distances > critical_values[df]))  # others cannot pass
        p_values = chdtrc(df[rows], distances[rows])
        return rows[p_values <= compute_bh_threshold(p_values, len(df), _STRONG_ROW_FDR)]

    def select_significant_effects(self) -> np.ndarray:
        """Return the estimates (n, R) of significant rows, as in `StrongRows.effects`."""
        rows = self._significant_rows
        data = self.data.take(rows[:: 1 + len(rows) // _MAX_STRONG_ROWS])
        return np.nan_to_num(data.z / data.z_per_effect) * data.preprocessor.z_per_effect

    def select_strong_rows(self, min_rows: int) -> StrongRows | None:
        """Return the strong rows, or None if there are fewer than `min_rows`."""
        distances, df, rows = self._squared_distances, self._observed_counts, self._significant_rows

        # A row that an effect in one condition explains is left to the singletons.
        explained = (self._z[rows] @ self._precision) ** 2 / self._precision.diagonal()
        residuals = np.maximum(distances[rows] - explained.max(axis=1), 0)
        rows = rows[chdtrc(df[rows] - 1, residuals) < _MULTIPLE_CONDITION_LEVEL]

        rows = rows[:: 1 + len(rows) // _MAX_STRONG_ROWS]
        if len(rows) < min_rows:
            return None
        data = self.data.take(rows)
        limit = _MAX_STRONG_DISTANCE_RATIO * np.median(distances[rows])
        z = _winsorize(data.z, distances[rows], limit)
        return StrongRows(z, data.z_per_effect / data.preprocessor.z_per_effect, self.noise)


def _winsorize(z: np.ndarray, squared_distances: np.ndarray, limit: float) -> np.ndarray:
    ratios = (squared_distances / limit).clip(min=1)
    factors = np.sqrt(ratios)
    return z / factors[:, None]

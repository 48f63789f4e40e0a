"""Effects and standard errors that agree, row by row, with a file's statistics and p-values."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.p_values import UNDERFLOW_Z, convert_t_to_z, convert_z_to_t
from ...data.z_scores import MAX_ABS_Z, is_underflow
from ..readers.fields import FieldBatch
from .derivations import P_ROLES, Derivation

# Two z-scores agree within this fraction, or within this difference below 1. It allows for effects
# and standard errors of three digits, and changes a p-value near 0.05 by a tenth.
Z_TOLERANCE = 0.02
_FLOOR_Z = 37.0  # p = 1e-300, near which tools stop computing p-values
_MAX_UNSIGNED_Z = 1.0  # without a sign, a z-score of at most the noise SD is replaced by 0


class Estimates(NamedTuple):
    """The estimates in a batch. Z-scores are effects with standard errors of 1."""

    effects: np.ndarray
    standard_errors: np.ndarray
    invalid_masks: dict[str, np.ndarray]  # the rows to drop, by reason
    failed_count: int  # rows that are missing because the tool does not report a test
    corrected_count: int  # rows whose z-score comes from a check


@dataclass(frozen=True)
class Estimator:
    """A file's derivation, and the other columns that each of its rows is checked against."""

    derivation: Derivation
    has_standard_errors: bool
    checks: tuple[Derivation, ...] = ()  # a later one overrides an earlier one
    df: float = np.inf  # under which the derivation gives the p-values
    median_standard_error: float = 1.0
    max_z: float = UNDERFLOW_Z  # that of the smallest p-value that the file could print
    failure_patterns: dict[str, str] = field(default_factory=dict)  # by column

    @property
    def names(self) -> list[str]:
        derivations = (self.derivation, *self.checks)
        return [*(name for d in derivations for name in d.columns.values()), *self.failure_patterns]

    @np.errstate(all="ignore")
    def read(self, batch: FieldBatch, ids: pa.Array) -> Estimates:
        """Compute the estimates of a batch, whose rows have these `ids`."""
        effects, standard_errors, derived_z, invalid = self.derivation.read(batch, ids, strict=True)
        is_failed = np.zeros(len(batch), bool)
        for name, pattern in self.failure_patterns.items():
            is_failed |= pc.match_substring_regex(batch.get_text(name), pattern).to_numpy()
        failed_count = int((is_failed & ~np.isnan(effects) & (effects != 0)).sum())
        effects = np.where(is_failed, np.nan, effects)

        is_degenerate = (standard_errors == 0) & ~is_underflow(effects, self.median_standard_error)
        z = np.where(is_degenerate, np.nan, derived_z)
        for check in self.checks:
            z = _apply_check(check, batch, z, self.df if check.has_role(P_ROLES) else np.inf)
        max_t = min(float(convert_z_to_t(np.array([self.max_z]), self.df)[0]), MAX_ABS_Z)
        z = np.where(np.isinf(z), max_t, z)
        is_corrected = (z != derived_z) & ~np.isnan(z + effects) & ((z != 0) | (effects != 0))

        # A tool that prints -0.0000 keeps the sign of an effect that is rounded to 0.
        has_sign = (effects != 0) | np.signbit(effects[effects == 0]).any()
        signs = np.where(np.isnan(effects), np.nan, np.copysign(has_sign, effects))
        for signed in (d for d in (self.derivation, *self.checks) if "z" in d.columns):
            statistics = batch.parse_numbers(signed.columns["z"], strict=False)
            invalid["statistic and effect of opposite sign"] = effects * statistics < 0
            signs = np.where((effects == 0) & ~np.isnan(statistics), np.sign(statistics), signs)
        invalid["effect of 0, without a sign"] = (signs == 0) & (z > _MAX_UNSIGNED_Z)
        z *= signs
        if not self.has_standard_errors:
            return Estimates(z, np.ones(len(z)), invalid, failed_count, int(is_corrected.sum()))

        invalid["infinite value"] = np.isinf(effects) | np.isinf(standard_errors)
        is_zero = (standard_errors == 0) & ~(np.abs(z) > 0)
        invalid["standard error of 0 or less"] = (is_zero | (standard_errors < 0)) & ~is_failed
        # The standard error is adjusted to give z. Only if it cannot be, the effect is.
        is_adjusted = is_corrected | (np.isnan(standard_errors) & ~np.isnan(z))
        needs_effect = is_adjusted & ((effects == 0) != (z == 0))
        reported = np.where(standard_errors > 0, standard_errors, self.median_standard_error)
        standard_errors = np.select(
            [needs_effect, is_adjusted], [reported, effects / z], standard_errors
        )
        effects = np.where(needs_effect, z * reported, effects)
        return Estimates(effects, standard_errors, invalid, failed_count, int(is_corrected.sum()))


def compute_discrepancies(
    check: Derivation, batch: FieldBatch, abs_z: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    """Return how far `abs_z` is from the `expected` values of `check`, relative to at least 1.

    A distance above `Z_TOLERANCE` is reduced by what the rounding of the check explains.
    """
    scales = np.maximum(expected, 1)
    distances = np.abs(abs_z - expected) / scales
    mask = distances > Z_TOLERANCE
    if mask.any():
        rows = batch.filter(mask)
        lower, upper = np.sort([check.read(rows, shift=shift).abs_z for shift in (-1, 1)], axis=0)
        distances[mask] = np.abs(abs_z[mask] - abs_z[mask].clip(lower, upper)) / scales[mask]
    return distances


def _apply_check(check: Derivation, batch: FieldBatch, abs_t: np.ndarray, df: float) -> np.ndarray:
    """Replace the statistics `abs_t` by those of `check` where they differ or are not finite."""
    expected, abs_z = check.read(batch).abs_z, convert_t_to_z(abs_t, df)
    is_replaced = compute_discrepancies(check, batch, abs_z, expected) > Z_TOLERANCE
    # A tool that truncates its p-values repeats the smallest, which is then only a bound on z.
    is_largest = expected == np.fmax.reduce(expected, initial=0)
    is_bound = (expected >= _FLOOR_Z) | (is_largest & (is_largest.sum() > 1))
    is_replaced &= ~(is_bound & (abs_z > expected))
    is_replaced |= ~np.isfinite(abs_t) & ~np.isnan(expected)
    corrected = abs_t.copy()
    corrected[is_replaced] = convert_z_to_t(expected[is_replaced], df)
    return np.where(is_replaced & np.isfinite(expected), corrected.clip(max=MAX_ABS_Z), corrected)

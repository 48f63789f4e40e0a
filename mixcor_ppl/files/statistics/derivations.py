"""The ways in which a set of columns determines a z-score."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.p_values import convert_log_p_to_z
from ..readers.fields import FieldBatch

SIGNS = {"+": 1.0, "up": 1.0, "1": 1.0, "+1": 1.0, "-": -1.0, "down": -1.0, "-1": -1.0, "0": 0.0}
P_ROLES = frozenset(("p", "log10_p"))
STATISTIC_ROLES = frozenset(("z", "abs_z", "score"))
STANDARD_ERROR_ROLES = frozenset(("se", "variance", "ratio_se", "lower"))
_MAX_ROUNDING_ERROR = 0.05  # no tool rounds to integers, so a p-value of 1 is at least 0.95


class DerivedValues(NamedTuple):
    """What a derivation gives for n rows. NaN is unknown."""

    effects: np.ndarray  # or any values with their signs
    standard_errors: np.ndarray
    abs_z: np.ndarray
    invalid_masks: dict[str, np.ndarray]  # by reason


@dataclass(frozen=True)
class Derivation:
    """A minimal set of columns that determines a z-score, or its absolute value."""

    columns: dict[str, str]  # by role
    description: str = ""
    ratio_roles: tuple[str, ...] = ()  # the roles whose values are converted to logarithms
    confidence_level: float = 0.95  # of the limits `lower` and `upper`
    is_one_sided: bool = False  # whether the column `p` has the probability of one tail

    def has_role(self, roles: frozenset[str]) -> bool:
        """Return whether a column has one of `roles`."""
        return not roles.isdisjoint(self.columns)

    @np.errstate(all="ignore")
    def read(
        self, batch: FieldBatch, ids: pa.Array | None = None, strict: bool = False, shift: int = 0
    ) -> DerivedValues:
        """Compute the values of a batch. `ids` and `strict` are as for `parse_numbers`.

        A `shift` of -1 or 1 moves each number to that end of its rounding interval.
        """
        values = {
            role: _parse_signs(batch, name)
            if role == "sign"
            else batch.parse_numbers(name, ids, strict)
            for role, name in self.columns.items()
        }
        if shift:
            values = {role: v + shift * _compute_rounding_errors(v) for role, v in values.items()}
        invalid = {}
        if self.ratio_roles:
            ratios = np.array([values[role] for role in self.ratio_roles])
            invalid["ratio that is not positive"] = (ratios <= 0).any(axis=0)
            values.update(zip(self.ratio_roles, np.log(ratios), strict=True))

        standard_errors = np.full(len(batch), np.nan)
        signed = (values[role] for role in ("effect", "sign", "z", "score") if role in values)
        effects = next(signed, standard_errors)
        if self.has_role(STANDARD_ERROR_ROLES):
            standard_errors = self._compute_standard_errors(values)
            z = effects / standard_errors
        elif "score" in values:
            z = values["score"] / np.sqrt(values["score_variance"])
        elif self.has_role(STATISTIC_ROLES):
            z = values.get("z", values.get("abs_z"))
        else:
            log_p = self._compute_log_p(batch, values)
            is_valid = (log_p <= 0) | bool(shift)
            invalid["p-value outside 0 to 1"] = ~is_valid & ~np.isnan(values.get("p", log_p))
            z = np.where(is_valid, convert_log_p_to_z(np.minimum(log_p, 0), 1), np.nan)
        return DerivedValues(effects, standard_errors, np.abs(z), invalid)

    def _compute_standard_errors(self, values: dict[str, np.ndarray]) -> np.ndarray:
        if "variance" in values:
            return np.sign(values["variance"]) * np.sqrt(np.abs(values["variance"]))
        if "ratio_se" in values:  # the delta method
            return values["ratio_se"] / np.exp(values["effect"])
        if "lower" in values:
            quantile = NormalDist().inv_cdf((1 + self.confidence_level) / 2)
            return np.abs(values["upper"] - values["lower"]) / (2 * quantile)
        return values["se"]

    def _compute_log_p(self, batch: FieldBatch, values: dict[str, np.ndarray]) -> np.ndarray:
        if "log10_p" in values:
            return -np.abs(values["log10_p"]) * np.log(10)
        if self.is_one_sided:
            return np.log(2 * np.minimum(values["p"], 1 - values["p"]))
        log_p = np.log(values["p"])
        # Text can hold p-values that underflow a double, such as 1e-400.
        indices = np.flatnonzero((values["p"] >= 0) & (values["p"] < np.finfo(float).tiny))
        fields = batch.get_text(self.columns["p"]).take(indices).to_pylist()
        for index, text in zip(indices, fields, strict=True):
            mantissa, _, exponent = text.lower().replace(",", ".").partition("e")
            log_p[index] = np.log(float(mantissa)) + float(exponent or 0) * np.log(10)
        return log_p


def _compute_rounding_errors(values: np.ndarray) -> np.ndarray:
    """Return half a unit of each value's last digit, or 0 if it has over 3 significant digits."""
    errors = np.zeros(len(values))
    leading_units = 10 ** np.floor(np.log10(np.abs(values)))
    for units in (leading_units / 100, leading_units / 10, leading_units):
        is_multiple = np.isclose(values / units, np.round(values / units), rtol=1e-7)
        errors[is_multiple] = units[is_multiple] / 2
    return np.minimum(errors, _MAX_ROUNDING_ERROR)


def _parse_signs(batch: FieldBatch, name: str) -> np.ndarray:
    indices = pc.index_in(pc.ascii_lower(batch.get_text(name)), pa.array(SIGNS))
    return pa.array(SIGNS.values()).take(indices).to_numpy()

"""Selection of the derivation that agrees with the test that the tool itself made.

A file states each test up to three times: as an effect and its standard error, as a statistic, and
as a p-value. The last of these that it has is the reference, and the others must reproduce it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...data.p_values import convert_t_to_z
from ...exceptions import InputError
from ..readers.fields import FieldBatch
from .derivations import P_ROLES, STANDARD_ERROR_ROLES, STATISTIC_ROLES, Derivation
from .estimator import Z_TOLERANCE, Estimator, compute_discrepancies

_MAX_DF = 10_000  # with more, t is within `Z_TOLERANCE` of z up to 28
# Finite df must divide this quantile of the errors by this factor. They do not if the cause of the
# errors is rounding or genomic control, which do not affect the tails as df do.
_TAIL_QUANTILE = 0.9
_MIN_DF_GAIN = 2
_MIN_RANK_CORRELATION = 0.5  # of two statistics that test the same effect
_MIN_MEDIAN_Z = 0.5  # the median |z| of noise is 0.67
_THRESHOLD_MARGIN = 0.1  # the fraction of rows, or of z, that the tests for a threshold allow for


@np.errstate(all="ignore")
def cross_check(
    batch: FieldBatch,
    derivations: Sequence[Derivation],
    references: Sequence[Derivation],
    is_given: bool,
    has_other_statistic: bool,
) -> Estimator:
    """Select among `derivations`, which are in order of preference, on the rows of `batch`.

    Parameters
    ----------
    references
        The statistic and then the p-value, as far as the file has them.
    is_given
        Whether the user named the standard errors or the statistic, which are then never replaced.
    has_other_statistic
        Whether the file has a statistic without a sign, such as that of a test of several effects.
    """
    first = derivations[0]
    if not references or first.has_role(P_ROLES):
        return _build_estimator(first)
    reference, name = references[-1], next(iter(references[-1].columns.values()))
    expected = reference.read(batch).abs_z
    effects, _, abs_z, _ = first.read(batch)
    has_standard_errors = first.has_role(STANDARD_ERROR_ROLES)

    def list_checks(derivation: Derivation) -> tuple[Derivation, ...]:
        others = [r for r in references if r.columns.keys() - derivation.columns.keys()]
        z = derivation.read(batch).abs_z
        return tuple(r for r in others if r is reference or _fit_df(r, batch, z) is not None)

    def find_agreeing(roles: frozenset[str]) -> Estimator | None:
        for derivation in (d for d in derivations if d.has_role(roles)):
            if (df := _fit_df(reference, batch, derivation.read(batch).abs_z)) is not None:
                is_replacement = has_standard_errors and derivation.has_role(STATISTIC_ROLES)
                return _build_estimator(derivation, list_checks(derivation), df, is_replacement)
        return None

    def keep_first(reason: str, df: float = np.inf) -> Estimator:
        checks = tuple(check for check in list_checks(first) if check is not reference)
        description = f"{first.description}; {name} is not used, since it {reason}"
        return _build_estimator(replace(first, description=description), checks, df)

    def explain(estimator: Estimator) -> Estimator:
        if estimator.derivation is first:
            return estimator
        names = " and ".join(first.columns.values())
        text = f"{estimator.derivation.description}, since {names} as written do not give {name}"
        return replace(estimator, derivation=replace(estimator.derivation, description=text))

    if estimator := find_agreeing(STANDARD_ERROR_ROLES):
        return explain(estimator)
    if "p" in reference.columns and _fit_df(reference, batch, abs_z) is None:
        one_sided_df = _fit_df(replace(reference, is_one_sided=True), batch, abs_z, _TAIL_QUANTILE)
        if one_sided_df is not None:
            return keep_first("is one-sided", one_sided_df)
    is_finite = np.isfinite(abs_z + expected)
    effects, abs_z, expected = effects[is_finite], abs_z[is_finite], expected[is_finite]
    if has_standard_errors and (has_other_statistic or _tests_threshold(effects, abs_z, expected)):
        return keep_first("tests another hypothesis")
    # A statistic that tests a threshold is 0 for all effects below it.
    zero_count = 0 if has_standard_errors or is_given else np.count_nonzero(effects[abs_z == 0])
    correlation = pd.Series(abs_z).rank().corr(pd.Series(expected).rank(), min_periods=2)
    is_related = not correlation < _MIN_RANK_CORRELATION
    # Without p-values, the statistic is its own reference.
    can_confirm = reference.has_role(P_ROLES) or is_related
    has_few_zeros = zero_count <= _THRESHOLD_MARGIN * len(abs_z)
    if can_confirm and has_few_zeros and (estimator := find_agreeing(STATISTIC_ROLES)):
        return explain(estimator)
    if is_given:
        return keep_first("disagrees with the named columns")
    from_p = next((d for d in derivations if d.has_role(P_ROLES)), None)
    if from_p and is_related and not zero_count:
        return explain(_build_estimator(from_p))
    names = ", ".join(dict.fromkeys([*first.columns.values(), name]))
    raise InputError(
        f"{batch.path}: the columns {names} do not describe one test of a zero effect, so it is "
        "unclear which to use. If they test a fold-change threshold (treat, lfcThreshold), run the "
        "tool without it. Otherwise name the right ones with `effect` and `se`, `z` or `p`."
    )


def _build_estimator(
    derivation: Derivation,
    checks: tuple[Derivation, ...] = (),
    df: float = np.inf,
    discard_effects: bool = False,
) -> Estimator:
    has_scale = derivation.has_role(STANDARD_ERROR_ROLES | STATISTIC_ROLES)
    has_effects = "effect" in derivation.columns and has_scale and not discard_effects
    return Estimator(derivation, has_effects, checks, df)


def _fit_df(
    reference: Derivation, batch: FieldBatch, abs_t: np.ndarray, fraction: float = 0.5
) -> float | None:
    """Return the df under which a `fraction` of `abs_t` agrees with `reference`, or None."""
    expected = reference.read(batch).abs_z
    mask = np.isfinite(expected) & ~np.isnan(abs_t)
    if not mask.any():
        return np.inf
    batch, abs_t, expected = batch.filter(mask), abs_t[mask], expected[mask]

    def compute_error(df: float, quantile: float = _TAIL_QUANTILE) -> float:
        errors = compute_discrepancies(reference, batch, convert_t_to_z(abs_t, df), expected)
        return float(np.quantile(errors, quantile, method="lower"))

    def compute_bias(log_df: float) -> float:
        return float(np.median(convert_t_to_z(abs_t, math.exp(log_df)) - expected))

    df, max_log_df = np.inf, math.log(_MAX_DF)
    if reference.has_role(P_ROLES) and compute_bias(max_log_df) > 0 > compute_bias(0):
        from scipy.optimize import brentq  # a slow import, which most files do not need

        root = math.exp(brentq(compute_bias, 0, max_log_df, xtol=1e-6))
        if _MIN_DF_GAIN * compute_error(root) < compute_error(np.inf):
            df = float(f"{root:.4g}")
    return df if compute_error(df, fraction) <= Z_TOLERANCE else None


def _tests_threshold(effects: np.ndarray, abs_z: np.ndarray, expected: np.ndarray) -> bool:
    """Return whether the z-scores `expected` are those of a stricter test than that of `abs_z`.

    They then fall short in nearly all rows: most for small effects, or so far as to be below noise.
    """
    is_nonzero = abs_z > 0
    ratios: np.ndarray = expected[is_nonzero] / abs_z[is_nonzero]
    sizes: np.ndarray = np.abs(effects[is_nonzero])
    if not len(ratios) or np.mean(ratios > 1) > _THRESHOLD_MARGIN:
        return False
    is_small = sizes < np.median(sizes)
    small_mean = ratios[is_small].sum() / max(is_small.sum(), 1)
    is_size_dependent = small_mean <= (1 - _THRESHOLD_MARGIN) * ratios[~is_small].mean()
    return bool(is_size_dependent or np.median(expected) < _MIN_MEDIAN_Z)

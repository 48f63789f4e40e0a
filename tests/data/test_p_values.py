"""Effects with p-values instead of standard errors."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import add_labels, count_calls, fit_quietly, simulate_study, stack_effects
from scipy import stats

import mixcor_ppl as mc


@given(st.floats(0.01, 320))
def test_z_is_accurate_in_the_extreme_tail(negative_log10_p):
    p = 10.0**-negative_log10_p
    z = mc.Data([[-0.3, 2.0]], pval=[[p, 0.5]]).z[0, 0]
    assert float(mpmath.erfc(-z / mpmath.sqrt(2)) / mpmath.mpf(p)) == pytest.approx(1, rel=1e-9)


def test_p_values_give_the_same_effects_as_standard_errors():
    study = simulate_study(300, R=3, errors=True)
    B, S = add_labels(study.Z), add_labels(study.Shat)
    p_values = add_labels(2 * stats.norm.sf(abs(B / S))).iloc[::-1, ::-1]
    actual, expected = (
        stack_effects(mc.shrink(fit_quietly(data), data))
        for data in (mc.Data(B, pval=p_values), mc.Data(B, S))
    )
    assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("effect", "p", "is_missing"),
    [(0, 0.5, True), (2, 1, True), (1, np.nan, True), (1, 0.5, False)],
)
def test_entry_that_implies_no_standard_error_is_missing(effect, p, is_missing):
    z = mc.Data([[effect, 1.0], [1, 1]], pval=[[p, 0.5], [0.5, 0.5]]).z
    assert np.isnan(z).tolist() == [[is_missing, False], [False, False]]


def test_strongest_hits_get_the_smallest_p_value():
    expected = float(mpmath.findroot(lambda z: mpmath.log(mpmath.erfc(z / 2**0.5) * 2**1074), 38))
    for data in (
        mc.Data([[-9.0, 1], [1, 1]], pval=[[0, 0.5], [0.5, 0.5]]),
        mc.Data([[-5.1, 1], [1, 1]], [[0, 1], [1, 1]]),
        mc.Data([[-np.inf, 1], [1, 1]]),
        mc.Data([[-np.inf, 1], [1, 1]], df=8),
    ):
        assert data.z[0, 0] == pytest.approx(-expected, abs=1e-4)
    with pytest.raises(ValueError, match="`Shat` must be positive; got 0"):
        mc.Data([[-4.9, 1], [1, 1]], [[0, 1], [1, 1]])
    with pytest.raises(ValueError, match="must be finite; got -inf at row 0"):
        mc.Data([[-np.inf, 1], [1, 1]], 0.5)


def test_null_t_tests_with_few_samples_give_no_calls():
    rng = np.random.default_rng(0)
    B, S = rng.standard_normal((10_000, 3)), np.sqrt(rng.chisquare(6, (10_000, 3)) / 6)
    data = mc.Data(B, pval=2 * stats.t.sf(abs(B / S), 6))
    fit = mc.map_fit(data)
    assert fit.alpha == 1
    assert count_calls(fit, data, np.zeros(B.shape)) == (0, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pval": [[0.5, -9]]}, "`pval` .* got -9 at row 0, column 1"),
        ({"pval": [[7.3, 0.1]]}, "not their logarithms"),
        ({"pval": 0.5, "Shat": 1}, "`pval` replaces `Shat` and `df`"),
        ({"pval": 0.5, "df": 9}, "`pval` replaces `Shat` and `df`"),
    ],
)
def test_invalid_p_values_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        mc.Data([[1.0, 2.0]], **arguments)

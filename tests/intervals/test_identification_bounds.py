"""Intervals include the identification bounds when every row may have a weak effect."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import draw_equicorrelated, fit_quietly, make_rng, simulate_sparse

import mixcor_ppl as mc
from benchmarks.studies import TRIALS

RHO, ROW_COUNT = 0.2, 20_000


def simulate_polygenic(effect_variances, genetic_correlation):
    """Return z-scores with noise correlation `RHO` and a normal effect in every row."""
    rng = make_rng()
    noise = draw_equicorrelated(rng, ROW_COUNT, 2, RHO)
    effects = draw_equicorrelated(rng, ROW_COUNT, 2, genetic_correlation)
    return noise + effects * np.sqrt(effect_variances)


def allows_for_weak_effects(intervals):
    return "effects" in intervals.attrs["allows_for"]


@pytest.mark.parametrize("genetic_correlation", [-1, 0.6, 1])
@pytest.mark.parametrize("effect_variances", [[0.3, 0.3], [0.1, 0.4]])
def test_polygenic_signal_gives_the_identification_bounds(effect_variances, genetic_correlation):
    Z = simulate_polygenic(effect_variances, genetic_correlation)
    intervals = mc.confint(mc.map_fit(Z), Z)
    _, lower, upper = intervals.iloc[0]
    max_effect_covariance = np.sqrt(np.prod(effect_variances))
    total_covariance = RHO + genetic_correlation * max_effect_covariance
    assert lower < RHO < upper
    assert lower == pytest.approx(total_covariance - max_effect_covariance, abs=0.07)
    assert upper == pytest.approx(total_covariance + max_effect_covariance, abs=0.07)
    assert allows_for_weak_effects(intervals)


@pytest.mark.parametrize("seed", range(3))
def test_weak_effects_that_overdisperse_only_one_column_are_allowed_for(seed):
    rng = make_rng(seed)
    B = rng.normal(0, 0.9, (ROW_COUNT, 1)) * [1, 0.25] * (rng.random((ROW_COUNT, 1)) < 0.5)
    Z = B + rng.normal(size=B.shape)
    _, lower, upper = mc.confint(fit_quietly(Z), Z, level=0.99).iloc[0]
    assert -0.15 < lower < 0 < upper < 0.35


def test_details_show_each_part_and_the_scales():
    Z = 1.2 * draw_equicorrelated(make_rng(), ROW_COUNT, 2, RHO)
    fit = mc.map_fit(Z)
    table = mc.confint(fit, Z, details=True)
    assert list(table.index) == ["1:2", "scale[1]", "scale[2]"]
    assert table.iloc[:1, :3].equals(mc.confint(fit, Z))
    assert table.lower.equals(table.filter(like="_lower").min(axis=1))
    assert table.upper.equals(table.filter(like="_upper").max(axis=1))
    # The standard errors of a normal sample's correlation and SDs.
    expected = np.array([1 - RHO**2, 1.2 / 2**0.5, 1.2 / 2**0.5]) / np.sqrt(ROW_COUNT)
    assert_allclose(table.wald_upper - table.wald_lower, 3.92 * expected, rtol=0.3)
    assert table.identification_lower.iloc[1:].tolist() == [1, 1]
    assert list(mc.confint(mc.map_fit(Z, V=RHO), Z, details=True).index) == list(table.index[1:])


def test_rescale_true_treats_the_empirical_null_as_noise():
    Z = simulate_polygenic([0.3, 0.3], RHO)
    intervals = mc.confint(mc.map_fit(Z, rescale=True), Z)
    _, lower, upper = intervals.iloc[0]
    assert lower < RHO < upper
    assert upper - lower == pytest.approx(3.92 * (1 - RHO**2) / np.sqrt(ROW_COUNT), rel=0.3)
    assert not allows_for_weak_effects(intervals)


def test_sparse_signal_gives_no_identification_bounds():
    Z = simulate_sparse(10_000)
    intervals = mc.confint(mc.map_fit(Z), Z)
    _, lower, upper = intervals.iloc[0]
    assert 0.45 < lower < 0.5 < upper < 0.55
    assert not allows_for_weak_effects(intervals)


def test_empirical_null_of_small_weight_does_not_remove_the_bounds():
    """With this seed, a narrower empirical null that holds few of the rows fits best."""
    study = TRIALS["gwas-polygenic"](make_rng([281524, 5, *b"gwas-polygenic"]))
    with pytest.warns(mc.MixcorWarning):
        fit = mc.map_fit(study.Z)
    assert list(fit.doubts) == ["polygenic"]
    _, lower, upper = mc.confint(fit, study.Z).iloc[0]
    assert lower < study.rho < upper

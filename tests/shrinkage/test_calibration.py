"""Under the default components, the lfsr means what it says, and no row is impossible."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from oracle import make_rng, simulate_sparse, stack_effects
from scipy import stats

import mixcor_ppl as mc
from benchmarks import studies
from benchmarks.scoring import score_lists
from benchmarks.trials import score_benjamini_hochberg


def simulate_subsets(R=8, present=0.5, rho=0.2, is_shared=True, n=3000):
    study = studies.simulate_random_support(make_rng(), R, present, 3, rho, is_shared)
    return studies.Study(study.Z[:n], rho, study.B[:n])


def assert_calibrated(effects, B, z):
    observed_mask = ~np.isnan(z)
    mean, lfsr = (np.asarray(table)[observed_mask] for table in (effects.mean, effects.lfsr))
    by_lfsr, by_svalue = score_lists(mean, lfsr, B[observed_mask])
    assert by_lfsr.wrong < 0.03 * (by_lfsr.right + by_lfsr.wrong)
    assert by_svalue.wrong < 0.1 * (by_svalue.right + by_svalue.wrong)
    assert by_svalue.right > score_benjamini_hochberg(z[observed_mask], B[observed_mask]).right


@pytest.fixture(scope="module")
def study():
    return simulate_subsets(R=6, is_shared=False)


@pytest.fixture(scope="module")
def fit(study):
    return mc.map_fit(study.Z)


@pytest.mark.parametrize(
    "options",
    [{"is_shared": False, "present": 0.25}, {"R": 12}, {"R": 12, "present": 0.7}, {"rho": 0.8}],
    ids=["independent", "half", "most", "high correlation"],
)
def test_effects_in_a_random_subset_of_the_conditions(options):
    study = simulate_subsets(**options)
    assert_calibrated(mc.shrink(mc.map_fit(study.Z), study.Z), study.B, study.Z)


def test_with_standard_errors_and_missing_values(study):
    study = studies.add_standard_errors(make_rng(1), lambda _: study)
    data = mc.Data(study.Z, study.Shat)
    assert_calibrated(mc.shrink(mc.map_fit(data), data), study.B, np.asarray(data.z))


def test_with_contrasts(study):
    B = np.column_stack([0 * study.B[:, 0], study.B]) * 2**0.5
    levels = 5 + B + make_rng(1).normal(size=B.shape)
    data = mc.Data(levels, np.ones(7), contrasts=0)
    z = (levels[:, 1:] - levels[:, :1]) / 2**0.5
    assert_calibrated(mc.shrink(mc.map_fit(data), data), study.B, z)


def test_with_ld_scores(study):
    scores = make_rng(1).uniform(10, 100, len(study.Z))
    B = study.B * np.sqrt(scores / scores.mean())[:, None]
    data = mc.Data(B + study.Z - study.B, ld_scores=scores)
    assert_calibrated(mc.shrink(mc.map_fit(data), data), B, np.asarray(data.z))


def test_differences_that_are_zero_are_seldom_called():
    study, A = simulate_subsets(present=0.7), np.eye(8)[:4] - np.eye(8)[4:]
    effects = mc.shrink(mc.map_fit(study.Z), study.Z, combinations=A)
    by_lfsr, by_svalue = score_lists(effects.mean, effects.lfsr, study.B @ A.T)
    z = study.Z @ A.T / np.sqrt(2 - 2 * study.rho)
    assert by_svalue.right > score_benjamini_hochberg(z.ravel(), (study.B @ A.T).ravel()).right
    assert by_lfsr.wrong < 0.04 * by_lfsr.right


def test_lfdr_estimates_the_fraction_of_zeros_among_rows_with_effects(study, fit):
    rows = np.abs(study.Z).max(axis=1) > 4
    lfdr = mc.shrink(fit, study.Z[rows]).lfdr
    assert lfdr.mean() == pytest.approx((study.B[rows] == 0).mean(), abs=0.06)


def test_a_row_does_not_depend_on_the_other_rows(study, fit):
    expected = stack_effects(mc.shrink(fit, study.Z))[:, 5:25]
    assert_allclose(stack_effects(mc.shrink(fit, study.Z[5:25])), expected, atol=1e-12)


def test_a_combination_of_one_condition_is_that_condition(study, fit):
    expected = stack_effects(mc.shrink(fit, study.Z[:200]))[:, :, 2]
    effects = mc.shrink(fit, study.Z[:200], combinations=[[0, 0, -3, 0, 0, 0]])
    assert_allclose(stack_effects(effects)[:, :, 0], expected * [[-3], [3], [1], [1]], atol=1e-8)


@pytest.mark.parametrize("combinations", [None, [[1, -1, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0]]])
@pytest.mark.parametrize("has_missing_values", [False, True])
def test_draws_have_the_reported_moments(study, fit, combinations, has_missing_values):
    Z = np.vstack([study.Z[np.argsort(-np.abs(study.Z).sum(axis=1))[:480:40]], 20 * np.eye(6)[0]])
    if has_missing_values:
        Z[1::2, 1] = np.nan
    effects = mc.shrink(fit, Z, combinations=combinations)
    draws = mc.draw_effects(fit, Z, size=10_000, combinations=combinations)
    for values, expected in (draws, effects.mean), ((draws - effects.mean) ** 2, effects.sd**2):
        standard_errors = stats.sem(values) + 1e-3  # rarer values than one in 10,000 are not drawn
        assert_allclose((values.mean(axis=0) - expected) / standard_errors, 0, atol=4)
    assert_allclose((draws == 0).mean(axis=0), effects.lfdr, atol=0.02)


def test_covariances_are_valid_and_have_the_reported_variances(study, fit):
    effects = mc.shrink(fit, study.Z[:300], covariance=True)
    assert_allclose(np.einsum("naa->na", effects.covariance), effects.sd**2)
    assert np.linalg.eigvalsh(effects.covariance).min() > -1e-10


@pytest.fixture(scope="module", params=[3, 40])
def equal_effects_fit(request):
    rng = make_rng()
    B = rng.normal(0, 3, (2000, 1)) * (rng.random((2000, 1)) < 0.1)
    return mc.map_fit(B + studies.draw_noise(rng, 2000, request.param, 0.7), V=0.7, rescale=False)


@pytest.mark.parametrize("row", [[40, 20, 0], [40, -9, 0], [3000, 1500, 0], [12, 0, 0]])
def test_huge_effects_of_a_new_shape_are_reported(equal_effects_fit, row):
    fit = equal_effects_fit
    z = np.pad(np.array([row], float), [(0, 0), (0, len(fit.V) - 3)])
    effects = mc.shrink(fit, z)
    assert_allclose(effects.mean, z, rtol=0.02, atol=1.5)
    assert_equal(effects.lfsr < 0.05, z != 0)


class TestSeparate:
    def test_a_condition_ignores_the_others(self, study, fit):
        Z = study.Z[:200].copy()
        expected = stack_effects(mc.shrink(fit, Z, separate=True))[:, :, 0]
        Z[:, 1:] = Z[::-1, 1:]
        assert_equal(stack_effects(mc.shrink(fit, Z, separate=True))[:, :, 0], expected)

    def test_lfdr_is_near_that_under_the_true_prior(self, study, fit):
        z = np.linspace(-6, 6, 25)
        null, effect = 0.9 * stats.norm.pdf(z), 0.1 * stats.norm.pdf(z, scale=10**0.5)
        effects = mc.shrink(fit, np.tile(z, (6, 1)).T, separate=True)
        assert_allclose(effects.lfdr.mean(axis=1), null / (null + effect), atol=0.06)
        assert_allclose(effects.mean.mean(axis=1), 0.9 * z * effect / (null + effect), atol=0.15)

    def test_draws_have_the_reported_moments(self, study, fit):
        Z = pd.DataFrame(study.Z[:30])
        Z.iloc[0, 0] = np.nan
        effects = mc.shrink(fit, Z, separate=True)
        draws = mc.draw_effects(fit, Z, size=10_000, separate=True)
        assert_allclose(draws.mean("draw"), effects.mean, atol=0.06)
        assert_allclose((draws == 0).mean("draw"), effects.lfdr, atol=0.02)

    def test_own_components_are_rejected(self, published):
        Z, _, Ulist = published
        with pytest.raises(ValueError, match=r"`separate=True` needs a fit without `Ulist`"):
            mc.shrink(mc.map_fit(Z, Ulist, V=0.5), Z, separate=True)


def test_pickled_fit_holds_weights_and_no_rows():
    Z = simulate_sparse()
    fit = mc.map_fit(Z)
    stored = pickle.dumps(fit)
    assert Z[0, 0].tobytes() not in stored
    assert_equal(mc.shrink(pickle.loads(stored), Z).lfsr, mc.shrink(fit, Z).lfsr)

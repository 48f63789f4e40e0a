"""Overdispersed or underdispersed noise biases neither V nor the discoveries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import (
    compute_rmse,
    count_calls,
    draw_equicorrelated,
    fit_quietly,
    make_mashr_components,
    make_rng,
)

import mixcor_ppl as mc
from benchmarks.studies import draw_sparse_effects

RHO = 0.5
COLUMN_SCALES = {
    "underdispersed": [0.9] * 4,
    "overdispersed": [1.2] * 4,
    "one_overdispersed": [1.2, 1, 1, 1],
    "mixed": [0.8, 1, 1.1, 1.3],
}
ROW_SCALE_SAMPLERS = {
    "uniform": lambda rng, n: rng.uniform(0.4, 1, (n, 1)),
    "two_point": lambda rng, n: rng.choice([0.5, 1], (n, 1)),
}


def simulate_scaled_noise(n, R, *, scale=1.0, effect_fraction=0.0, effect_sd=3, seed=0):
    """Return z-scores whose noise has standard deviation `scale`, and their true effects."""
    rng = make_rng(seed)
    B = draw_sparse_effects(rng, n, R, effect_fraction, effect_sd)
    return B + draw_equicorrelated(rng, n, R, RHO) * scale, B


def simulate_centered_rows(R, seed):
    """Return z-scores less their row means, standardized to unit noise variance."""
    Z, _ = simulate_scaled_noise(1000, R, effect_fraction=0.1, seed=seed)
    return (Z - Z.mean(axis=1, keepdims=True)) / np.sqrt((1 - RHO) * (1 - 1 / R))


@pytest.mark.parametrize("case", COLUMN_SCALES)
def test_recovers_column_scales(case):
    scale = np.array(COLUMN_SCALES[case])
    Z, B = simulate_scaled_noise(8000, 4, scale=scale, effect_fraction=0.1)
    fit = mc.map_fit(Z)
    assert_allclose(fit.scale, scale, atol=0.04)
    assert (fit.scale[scale == 1] == 1).all()
    assert compute_rmse(fit, RHO) < 0.02

    true_count, false_count = count_calls(fit, Z, B)
    assert true_count > 0.15 * np.count_nonzero(B)
    assert false_count < 0.05 * true_count

    intervals = mc.confint(fit, Z, level=0.999)
    assert ((intervals.lower < RHO) & (intervals.upper > RHO)).all()


@pytest.mark.parametrize(("R", "scale"), [(2, 1.2), (5, 1.1), (2, 1.5)])
def test_overdispersed_noise_gives_no_discoveries(R, scale):
    Z, B = simulate_scaled_noise(10_000, R, scale=scale)
    fit = mc.map_fit(Z)
    assert_allclose(fit.scale, scale, atol=0.04)
    _, false_count = count_calls(fit, Z, B)
    assert false_count <= 5


def test_given_correlation_gets_the_test_of_the_scales():
    Z, B = simulate_scaled_noise(4000, 3, scale=1.25)
    fit = mc.map_fit(Z, V=RHO)
    assert_allclose(fit.scale, 1.25, atol=0.06)
    assert_allclose(fit.rho, RHO)
    assert count_calls(fit, Z, B)[1] <= 5


def test_given_covariance_fit_or_components_hold_the_scales():
    Z, _ = simulate_scaled_noise(2000, 2, scale=1.25)
    assert_allclose(fit_quietly(Z, V=[[1.21, 0.5], [0.5, 1]]).scale, [1.1, 1])
    unit_fit = fit_quietly(Z, make_mashr_components(Z), V=RHO)
    assert unit_fit.scale.tolist() == fit_quietly(Z, V=unit_fit).scale.tolist() == [1, 1]


@pytest.mark.parametrize(("scale", "keyword"), [(1.2, "overdispersed"), (0.8, "underdispersed")])
def test_summary_reports_estimated_scales_and_how_to_fix_them(scale, keyword):
    fit = mc.map_fit(simulate_scaled_noise(10_000, 2, scale=scale)[0])
    summary = " ".join(repr(fit).split())
    assert f"{fit.scale[0]:.2f}" in summary
    assert keyword in summary
    assert "rescale=False" in summary


def test_summary_of_fixed_scales_reports_how_to_estimate_them():
    fit = mc.map_fit(simulate_scaled_noise(10_000, 2, scale=1.2)[0], rescale=False)
    assert "fixed at 1" in repr(fit)
    assert "rescale=True" in repr(fit)


@pytest.mark.parametrize("seed", range(4))
def test_weak_effects_in_most_rows_are_not_attributed_to_noise(seed):
    Z, B = simulate_scaled_noise(4000, 2, effect_fraction=0.75, effect_sd=1, seed=seed)
    fit = mc.map_fit(Z)
    assert fit.scale.tolist() == [1, 1]
    true_components = [np.zeros((2, 2)), np.ones((2, 2)), np.diag([1.0, 0]), np.diag([0, 1.0])]
    oracle_count, _ = count_calls(mc.map_fit(Z, true_components, V=RHO), Z, B)
    true_count, _ = count_calls(fit, Z, B)
    assert true_count >= 0.5 * oracle_count > 5


@pytest.mark.parametrize("components", ["default", "canonical"])
@pytest.mark.parametrize("distribution", ROW_SCALE_SAMPLERS)
@pytest.mark.parametrize("R", [2, 6])
def test_unequally_conservative_tests_give_no_discoveries(R, distribution, components):
    rng = make_rng(R)
    Z = draw_equicorrelated(rng, 5000, R, 0.2) * ROW_SCALE_SAMPLERS[distribution](rng, 5000)
    if components == "default":
        fit = mc.map_fit(Z)
        assert compute_rmse(fit, 0.2) < 0.05
    else:
        fit = fit_quietly(Z, make_mashr_components(Z))
    assert (fit.scale < 0.8).all()
    _, false_count = count_calls(fit, Z, np.zeros_like(Z))
    assert false_count <= 5


def test_strong_effects_are_discovered_among_conservative_tests():
    rng = make_rng()
    B = draw_sparse_effects(rng, 5000, 3, 0.1, 4)
    Z = B + draw_equicorrelated(rng, 5000, 3, 0.2) * ROW_SCALE_SAMPLERS["uniform"](rng, 5000)
    true_count, false_count = count_calls(mc.map_fit(Z), Z, B)
    assert true_count > np.count_nonzero(np.abs(B) > 4)
    assert false_count < 0.02 * true_count


def test_threefold_overdispersion_is_reported_as_dense_signal():
    fit = fit_quietly(simulate_scaled_noise(4000, 2, scale=3)[0])
    assert "dense" in fit.doubts
    assert fit.scale.tolist() == [1, 1]


def test_scale_within_one_percent_of_one_is_not_estimated():
    Z = 0.993 * draw_equicorrelated(make_rng(), 400_000, 2, 0.3)
    assert mc.map_fit(Z).scale.tolist() == [1, 1]


@pytest.mark.parametrize("R", [2, 4])
def test_z_scores_rounded_to_integers(R):
    Z, B = simulate_scaled_noise(6000, R, effect_fraction=0.1)
    Z = Z.round()
    fit = mc.map_fit(Z)
    # Rounding adds 1/12 to each variance (Sheppard's correction).
    assert compute_rmse(fit, RHO / (1 + 1 / 12)) < 0.05
    assert_allclose(fit.scale, 1, atol=0.08)
    true_count, false_count = count_calls(fit, Z, B)
    assert false_count < 0.05 * true_count
    assert_allclose(mc.map_fit(Z.astype(int)).noise, fit.noise)


@pytest.mark.parametrize("R", [2, 3, 6])
def test_centered_rows_are_reported_as_singular(R):
    Z = simulate_centered_rows(R, seed=0)
    fit = fit_quietly(Z, max_iter=20)
    assert "singular" in fit.doubts
    assert np.isfinite(mc.confint(fit, Z).to_numpy()).all()
    assert np.isfinite(mc.shrink(fit, Z).lfsr).all()


@pytest.mark.parametrize("R", [3, 6])
def test_centered_rows_converge_near_their_correlation(R):
    """The floor on the eigenvalues biases an exactly singular V, more so with few columns."""
    fit = fit_quietly(simulate_centered_rows(R, seed=1), max_iter=100)
    assert fit.converged
    assert compute_rmse(fit, -1 / (R - 1)) < 0.3 / R


def test_overdispersed_noise_under_the_uniform_prior_gives_few_discoveries_or_a_diagnostic():
    Z, B = simulate_scaled_noise(3000, 2, scale=1.3, seed=1)
    fit = fit_quietly(Z, prior="uniform")
    assert fit.doubts or count_calls(fit, Z, B)[1] <= 50


@pytest.mark.parametrize(("R", "seed"), [(8, 0), (16, 3), (16, 4)])
def test_slight_overdispersion_in_many_conditions_is_not_attributed_to_effects(R, seed):
    Z, _ = simulate_scaled_noise(5000, R, scale=1.1, seed=[seed, R])
    assert mc.map_fit(Z).scale.mean() == pytest.approx(1.1, abs=0.02)

"""LD scores separate correlated noise from polygenic signal."""

import json
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from gwas_oracle import RHO, simulate_gwas
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_equal
from oracle import compute_mean_width, fit_quietly, make_components, make_rng, stack_effects
from scipy import special

import mixcor_ppl as mc
from benchmarks import studies

Z, SCORES = simulate_gwas()
DATA = mc.Data(Z, ld_scores=SCORES)
TRUE_V = oracle.make_2x2_correlation(RHO)
SMALL_Z, SMALL_SCORES = Z[:2000], SCORES[:2000]  # for tests of how the scores are read


@pytest.fixture(scope="module")
def fit():
    return mc.map_fit(DATA)


@pytest.fixture(scope="module")
def intervals(fit):
    return mc.confint(fit, DATA)


@pytest.fixture(scope="module")
def fit_without_scores():
    with pytest.warns(mc.MixcorWarning, match="ld_scores"):
        return mc.map_fit(Z)


def test_scores_remove_the_bias_from_polygenic_signal(fit, intervals, fit_without_scores):
    _, lower, upper = intervals.iloc[0]
    assert lower < RHO < upper < lower + 0.12  # a width of 0.09 at known intercepts
    assert_allclose(fit.scale, 1, atol=0.03)
    assert "polygenic" in fit_without_scores.doubts
    assert fit_without_scores.rho > upper


def test_ld_without_signal_is_not_reported_as_polygenic():
    z, _ = simulate_gwas(slope=0)
    assert not mc.map_fit(z).doubts


def test_intervals_have_nominal_coverage_and_near_optimal_width():
    deviations = []
    for seed in range(30):
        z, scores = simulate_gwas(seed, blocks=1500)
        data = mc.Data(z, ld_scores=scores)
        table = mc.confint(fit_quietly(data), data, details=True)
        deviations.append(table.iloc[:, :3].sub([RHO, 1, 1], axis=0))
    estimates, lower, upper = np.transpose(deviations)  # by rho and the two scales, and by seed
    rmse = np.sqrt(np.mean(estimates**2, axis=1))
    is_covered = (lower < 0) & (upper > 0)
    assert min(is_covered[0].mean(), is_covered[1:].mean()) >= 0.9
    assert (np.mean(upper - lower, axis=1) < 1.4 * 3.92 * rmse).all()


def test_shuffled_rows_give_the_same_fit_and_still_allow_for_ld(fit, intervals):
    shuffled_data = DATA.take(make_rng().permutation(len(Z)))
    shuffled_fit = mc.map_fit(shuffled_data)
    assert shuffled_fit.rho == pytest.approx(fit.rho, abs=1e-6)
    shuffled_intervals = mc.confint(shuffled_fit, shuffled_data)
    assert "scores" in shuffled_intervals.attrs["allows_for"]
    expected_width = compute_mean_width(intervals)
    assert compute_mean_width(shuffled_intervals) == pytest.approx(expected_width, rel=0.25)


@pytest.mark.parametrize("intercept", [0.75, 1.3])
def test_intercepts_are_estimated_and_printed(intercept):
    z, scores = simulate_gwas(variance=intercept, blocks=40_000)
    fit = mc.map_fit(mc.Data(z, ld_scores=scores))
    assert_allclose(fit.noise, intercept * TRUE_V, atol=0.06)
    assert "intercepts" in repr(fit)
    assert f"{fit.noise[0, 0]:.3f}" in repr(fit)


def test_a_slight_intercept_is_estimated_with_an_interval():
    z, scores = simulate_gwas(variance=1.03)
    data = mc.Data(z, ld_scores=scores)
    fit = mc.map_fit(data)
    rows = mc.confint(fit, data, details=True).loc[["scale[a]", "scale[b]"]]
    assert (rows.estimate == fit.scale.to_numpy()).all()
    assert ((rows.lower**2 < 1.03) & (rows.upper**2 > 1.03) & (rows.upper - rows.lower < 0.1)).all()
    assert mc.map_fit(data, rescale=False).scale.tolist() == [1, 1]


def test_strong_sparse_signal_is_not_mistaken_for_deflation():
    study = studies.simulate_gwas(make_rng(1), RHO, chi2=3, causal=0.003, rg=0.6)
    data = mc.Data(study.Z, ld_scores=study.ld_scores)
    assert mc.map_fit(data).scale.min() > 0.985


def test_effect_probability_proportional_to_the_score_causes_no_bias():
    rng, n = make_rng(), 400_000
    scores = rng.geometric(0.1, n).clip(max=40)
    has_effect = rng.random((n, 1)) < scores[:, None] / 60
    z = rng.multivariate_normal([0, 0], TRUE_V, n)
    z += has_effect * rng.normal(0, 2.5, (n, 1)) * [1, -1]
    fit = mc.map_fit(mc.Data(z, ld_scores=scores), rescale=True)
    assert_allclose(fit.noise, TRUE_V, atol=0.012)


@pytest.mark.parametrize(("alpha", "expected_alpha"), [(None, 1), (0, 0)])
def test_three_traits_with_missing_values_and_standard_errors(alpha, expected_alpha):
    z, scores = simulate_gwas(R=3, blocks=4000)
    rng = make_rng()
    Shat = rng.uniform(0.009, 0.011, z.shape)
    Bhat = (z * Shat).mask(rng.random(z.shape) < 0.1)
    data = mc.Data(Bhat, Shat, alpha=alpha, ld_scores=scores)
    fit = mc.map_fit(data)
    intervals = mc.confint(fit, data, level=0.99)
    assert fit.alpha == expected_alpha
    assert ((intervals.lower < RHO) & (intervals.upper > RHO)).all()
    optimal_width = 2 * special.ndtri(0.995) * 0.027  # the estimates' RMSE over 40 seeds
    assert compute_mean_width(intervals) < 1.3 * optimal_width


def test_loglik_and_effects_match_the_oracle_with_scaled_components():
    distinct_scores = [1.0, 4.0, 16.0]  # each has its own bin, so binning is exact
    z, scores = Z.to_numpy()[:300], np.resize(distinct_scores, 300)
    data, Ulist = mc.Data(z, ld_scores=scores), make_components(2)
    fit = fit_quietly(data, Ulist, V=RHO, prior=np.full(6, 2))
    effects = stack_effects(mc.shrink(fit, data))

    row_weights = 1 / scores / np.mean(1 / scores)
    expected_loglik = 0
    for score in distinct_scores:
        mask, scaled_Ulist = scores == score, Ulist * score / scores.mean()
        log_densities = oracle.compute_log_densities(z[mask], scaled_Ulist, fit.noise)
        expected_loglik += row_weights[mask] @ special.logsumexp(log_densities, b=fit.pi, axis=1)
        Shat = np.ones_like(z[mask])
        expected = oracle.compute_posterior(z[mask], scaled_Ulist, fit.noise, fit.pi, Shat)
        assert_allclose(effects[:, mask], expected, atol=1e-9)
    assert fit.loglik == pytest.approx(expected_loglik, abs=1e-3)


def test_variants_without_a_score_are_excluded_from_the_fit_and_shrunk_at_the_mean_score():
    data = mc.Data(Z, ld_scores=SCORES[500:].sample(frac=1, random_state=0))
    fit = mc.map_fit(data)
    assert (fit.n_rows, fit.n_unscored, fit.n_empty) == (len(Z) - 500, 500, 0)
    assert fit.rho == pytest.approx(mc.map_fit(DATA.take(np.arange(500, len(Z)))).rho)
    assert "500 (no LD score)" in " ".join(repr(fit).split())
    assert compute_mean_width(mc.confint(fit, data)) < 0.1

    pi = fit.pi.to_numpy()
    Ulist = np.asarray(fit.Ulist)[pi > 0]
    z = Z.to_numpy()[:5]
    expected = oracle.compute_posterior(z, Ulist, fit.noise, pi[pi > 0], np.ones_like(z))
    without_variants = replace(fit, get_marginal_priors=None)
    assert_allclose(stack_effects(mc.shrink(without_variants, data))[:, :5], expected, atol=1e-9)


def test_scores_below_one_are_clipped_to_one():
    low_scores = SMALL_SCORES.mask(SMALL_SCORES == 1, np.resize([0.4, -0.2, 0], len(SMALL_Z)))
    expected = fit_quietly(mc.Data(SMALL_Z, ld_scores=SMALL_SCORES))
    assert fit_quietly(mc.Data(SMALL_Z, ld_scores=low_scores)).rho == expected.rho


def test_duplicate_id_has_no_score_unless_its_scores_are_equal():
    scores = pd.concat([SMALL_SCORES, SMALL_SCORES[:3] + np.array([0, 1, 1])])
    assert fit_quietly(mc.Data(SMALL_Z, ld_scores=scores)).n_unscored == 2


# Scores, and a pattern for the parameter or the values that the error message names.
INVALID_SCORES = {
    "no_matching_id": (SCORES.add_prefix("1:"), r"\b0 of .*'rs0'.*'1:rs0'"),
    "few_matching_ids": (pd.concat([SCORES[:100], SCORES[100:].add_prefix("1:")]), r"\b100 of"),
    "wrong_length": (SCORES.to_numpy()[1:], "ld_scores.*shape"),
    "infinite": (np.full(len(Z), np.inf), r"ld_scores.*(inf.*\b0\b|\b0\b.*inf)"),
    "all_missing": (np.full(len(Z), np.nan), r"\b0 rows"),
    "constant": (SCORES * 0 + 7, "ld_scores.*vary"),
    "path": ("eur_w_ld_chr", "read_ld_scores"),
}


@pytest.mark.parametrize("case", INVALID_SCORES)
def test_invalid_scores_are_rejected(case):
    scores, pattern = INVALID_SCORES[case]
    with pytest.raises(ValueError, match=pattern):
        mc.map_fit(mc.Data(Z, ld_scores=scores))


@pytest.mark.parametrize("function", [mc.shrink, mc.confint])
def test_fit_with_scores_rejects_data_without_scores(fit, function):
    with pytest.raises(ValueError, match="LD scores"):
        function(fit, Z)


@given(seed=st.integers(0, 1000), log_sd=st.floats(0.2, 3))
def test_saved_bins_are_ordered_and_preserve_the_mean_score(tmp_path_factory, seed, log_sd):
    scores = np.maximum(make_rng(seed).lognormal(2, log_sd, 500).round(), 1)
    path = tmp_path_factory.mktemp("bins") / "fit.json"
    data = mc.Data(Z[:500], ld_scores=scores)
    fit_quietly(data, [np.zeros((2, 2)), np.eye(2)], V=RHO).save(path)
    mc.load(path)  # validates the bins

    saved = json.loads(path.read_text())
    assert (np.diff(saved["ld_edges"]) > 0).all()
    bin_indices = np.searchsorted(saved["ld_edges"], scores, side="right")
    assert np.take(saved["ld_bins"], bin_indices).mean() == pytest.approx(1)
    assert saved["ld_mean"] == pytest.approx(scores.mean())


def test_saved_fit_round_trips(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    loaded = mc.load(tmp_path / "fit.json")
    for field in fields(fit):
        actual, expected = getattr(loaded, field.name), getattr(fit, field.name)
        if callable(expected):
            actual, expected = vars(actual()), vars(expected())
        assert_equal(actual, expected, field.name)


def test_stored_version_2_file_is_usable(tmp_path):
    fit = mc.load(Path(__file__).parents[1] / "reference" / "fit_v2.json")
    assert fit.rho == pytest.approx(RHO, abs=0.04)
    assert compute_mean_width(mc.confint(fit, DATA)) < 0.1  # also verifies the log-likelihood
    fit.save(tmp_path / "fit.json")
    saved = json.loads((tmp_path / "fit.json").read_text())
    assert saved["ld_mean"] == pytest.approx(SCORES.mean())


@pytest.mark.filterwarnings("ignore::mixcor_ppl.MixcorWarning")
@pytest.mark.usefixtures("skip_nuts")
def test_posterior_agrees_with_the_interval_and_the_effects_of_the_fit(fit, intervals):
    idata = mc.sample(DATA, chains=1, draws=20, log_likelihood=True)
    assert idata.posterior["rho"].median() == pytest.approx(intervals.iloc[0, 0], abs=0.02)
    draw, constants = idata.posterior.isel(chain=0, draw=0), idata.constant_data
    scales = draw["scale"].values
    noise = oracle.make_2x2_correlation(draw["rho"].item()) * np.outer(scales, scales)
    rows = [SCORES.argmin(), SCORES.argmax()]  # in the first and the last bin
    expected = [
        oracle.compute_loglik(
            Z.values[[row]], factor * constants["Ulist"].values, noise, draw["pi"]
        )
        for row, factor in zip(rows, constants["ld_relative"].values[[0, -1]], strict=True)
    ]
    assert_allclose(idata.log_likelihood["Z"][0, 0, rows], expected)
    subset = DATA.take(np.arange(2000))
    assert np.isfinite(mc.shrink(idata, subset, draws=2).mean).all(axis=None)
    # Each result estimates its own variant weights, so the components alone are compared.
    idata.posterior.attrs["format_version"] = 2
    expected = mc.shrink(replace(fit, get_marginal_priors=None), subset).mean
    assert_allclose(mc.shrink(idata, subset, draws=20).mean, expected, atol=0.35)
    with pytest.raises(ValueError, match="LD scores"):
        mc.shrink(idata, Z)


def test_intercept_matrix_as_V_sets_the_scales():
    intercepts = pd.DataFrame([[1.21, 0.22], [0.22, 1.0]], ["b", "a"], ["b", "a"])
    fit = mc.map_fit(DATA, V=intercepts)
    assert_allclose([*fit.scale, fit.rho], [1, 1.1, 0.2])


def test_plot_shows_the_mean_products_and_the_regression_line(fit, fit_without_scores):
    ax = mc.plots.ld_scores(fit, DATA, ax=Figure().subplots())
    first_point = ax.collections[0].get_offsets()[0]
    assert_allclose(first_point, [1, (Z.a * Z.b)[SCORES == 1].mean()])
    (x_start, x_end), (y_start, y_end) = ax.lines[0].get_data()
    assert (x_start, y_start) == (0, fit.noise[0, 1])
    assert (y_end - y_start) / x_end == pytest.approx(0.1 * 0.8, abs=0.015)  # slope times rg
    with pytest.raises(ValueError, match="LD scores"):
        mc.plots.ld_scores(fit_without_scores, Z)


def test_a_given_V_is_kept_when_the_scales_are_estimated():
    V = oracle.make_2x2_correlation(RHO + 0.2)
    assert_allclose(fit_quietly(DATA, V=V, rescale=True).V, V, atol=1e-12)

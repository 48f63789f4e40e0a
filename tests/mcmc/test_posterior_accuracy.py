"""`sample` draws from the correct posterior."""

import json

import arviz as az
import numpy as np
import oracle
import pytest
from mcmc_oracle import (
    THREE,
    TWO,
    assert_posterior,
    build_correlation_grid,
    build_midpoints,
    call_quietly,
    integrate_posterior,
    make_small_table,
    record_compilations,
    sample_briefly,
)
from numpy.testing import assert_allclose
from scipy import linalg

import mixcor_ppl as mc
from mixcor_ppl.mcmc.sampler import run

RHO_GRID = build_midpoints(40, 0.2, 0.8)[:, None]


@pytest.fixture(scope="module")
def large_table():
    """Return enough rows for a surrogate likelihood, and their exact posterior moments."""
    Z = mc.simulate(3000, 0.5, Ulist=TWO, pi=[4, 1], seed=2).Z
    return Z, integrate_posterior(Z, TWO, [1, 1], RHO_GRID, 150)


@pytest.mark.parametrize(
    ("prior", "values"), [("uniform", [1, 1, 1]), ("nullbiased", [10, 1, 1]), ([2, 6, 3],) * 2]
)
def test_two_conditions(prior, values):
    Z = make_small_table()
    idata = call_quietly(mc.sample, Z, THREE, prior=prior)
    assert_posterior(
        idata.posterior, integrate_posterior(Z, THREE, values, build_correlation_grid(2, 100), 40)
    )
    assert idata.constant_data["concentration"].values.tolist() == values


def test_three_conditions_under_the_uniform_prior_on_correlations():
    Ulist = {"null": np.zeros((3, 3)), "apart": 9 * np.eye(3)}
    Z = mc.simulate(12, 0.3, Ulist=Ulist, pi=[4, 1], seed=3).Z
    idata = call_quietly(mc.sample, Z, Ulist, prior=[3, 1], rescale=False)
    assert_posterior(
        idata.posterior, integrate_posterior(Z, Ulist, [3, 1], build_correlation_grid(3, 24), 30)
    )
    assert list(idata.posterior["pair"].values) == ["1:2", "1:3", "2:3"]


@pytest.mark.long_run
def test_unequal_standard_errors_and_missing_values():
    S = np.random.default_rng(4).uniform(0.5, 2, (1500, 2))
    B = mc.simulate(1500, 0.5, Ulist=TWO, pi=[4, 1], Shat=S, missing=0.1, seed=4).Z
    idata = mc.sample(B, TWO, Shat=S, prior="uniform", chains=2, tune=200)
    assert_posterior(
        idata.posterior, integrate_posterior(B, TWO, [1, 1], RHO_GRID, 100, S), tolerance_factor=1.5
    )


def test_surrogate_likelihood_is_checked_and_accurate(large_table):
    Z, moments = large_table
    idata = mc.sample(Z, TWO, prior="uniform", chains=2, tune=200)
    assert idata.sample_stats.attrs["rows_in_sampler"] < len(Z) / 2
    assert 0 < idata.sample_stats.attrs["approximation_shift"] < 0.1
    assert_posterior(idata.posterior, moments)
    other = mc.simulate(3000, -0.2, Ulist=TWO, pi=[1, 1], seed=9).Z  # which fills other bins
    with record_compilations() as compilations:
        sample_briefly(other, TWO, rescale=False)
    assert compilations == []


def test_exact_uses_all_rows(monkeypatch):
    """The small table counts as reducible here, since its code is already compiled."""
    monkeypatch.setattr(run, "is_reducible", lambda *_: True)
    monkeypatch.setattr(run, "reduce_rows", lambda *_: pytest.fail("A surrogate was built."))
    idata = sample_briefly(make_small_table(), exact=True)
    assert idata.sample_stats.attrs["rows_in_sampler"] == 40
    with pytest.raises(pytest.fail.Exception):
        sample_briefly(make_small_table())


def test_tempering_by_groups_cancels_repeated_rows(large_table):
    Z, moments = large_table
    repeated, groups = np.repeat(Z, 10, axis=0), np.repeat(np.arange(len(Z)), 10)
    idata = call_quietly(
        mc.sample, repeated, TWO, prior="uniform", groups=groups, rescale=False, chains=2, tune=200
    )
    assert idata.posterior.attrs["design_effect"] == pytest.approx(10, rel=0.15)
    assert_posterior(idata.posterior, moments, tolerance_factor=1.5)


def test_a_rescaled_column(large_table):
    Z = large_table[0] * [1, 0.5]
    Ulist = {"null": TWO["null"], "apart": np.diag([9, 9 / 4])}
    idata = call_quietly(
        mc.sample, Z, Ulist, prior="uniform", chains=2, predictive=True, draws=300, tune=100
    )
    posterior = idata.posterior
    assert list(posterior["rescaled"].values) == ["2"]
    assert float(posterior["scale"].mean()) == pytest.approx(0.5, abs=0.025)
    assert float(posterior["rho"].mean()) == pytest.approx(large_table[1]["rho"][0][0], abs=0.02)
    tables = idata.posterior_predictive["Z"].values
    assert tables.std(axis=(0, 1, 2)) == pytest.approx(Z.std(axis=0), rel=0.08)
    rho, pi, scale = (posterior[name].values[0, 0] for name in ("rho", "pi", "scale"))
    # In each direction, shrinkage uses the larger of the estimated and the unit noise variance.
    estimated_noise = oracle.make_2x2_correlation(rho) * np.outer([1, *scale], [1, *scale])
    ratios, axes = linalg.eigh(oracle.make_2x2_correlation(rho), estimated_noise)
    noise = np.linalg.inv((axes / np.maximum(ratios, 1)) @ axes.T)
    expected = oracle.compute_posterior(Z[:20], list(Ulist.values()), noise, pi, np.ones((20, 2)))
    assert oracle.stack_effects(mc.shrink(idata, Z[:20], draws=1)) == pytest.approx(expected)


def test_a_fixed_V_samples_only_the_weights():
    Z = make_small_table()
    idata = call_quietly(mc.sample, Z, THREE, V=0.3, prior=[2, 6, 3])
    moments = integrate_posterior(Z, THREE, [2, 6, 3], np.array([[0.3]]), 40)
    assert_posterior(idata.posterior, {"pi": moments["pi"]})
    assert idata.posterior["rho"].values == pytest.approx(0.3)
    assert "confint" not in idata.constant_data


@pytest.fixture(scope="module")
def default_result(published):
    return mc.sample(published[0], chains=2)


@pytest.mark.long_run
def test_defaults_converge_on_the_published_data(default_result):
    rho = default_result.posterior["rho"]
    assert json.loads(default_result.posterior.attrs["doubts"]) == {}
    assert az.rhat(default_result, var_names=["rho"])["rho"] <= 1.01
    assert az.ess(default_result, var_names=["rho"])["rho"] >= 400
    assert abs(rho.mean() - 0.5) < 3.5 * rho.std()


@pytest.mark.long_run
def test_the_published_prior_gives_the_published_posterior(published):
    Z, _, Ulist = published
    idata = call_quietly(mc.sample, Z, Ulist, prior="nullbiased", chains=1, tune=100, draws=300)
    assert idata.posterior["rho"].mean() == pytest.approx(0.472, abs=0.005)
    assert idata.posterior["rho"].std() == pytest.approx(0.0225, rel=0.15)


@pytest.mark.long_run
def test_t_statistics_with_a_pooled_variance_do_not_bias_rho():
    """Without weights on the rows, the posterior mean is above 0.6."""
    rng = np.random.default_rng(0)
    t = rng.multivariate_normal([0, 0], oracle.make_2x2_correlation(0.5), 4000)
    t /= np.sqrt(rng.chisquare(4, (4000, 1)) / 4)
    idata = call_quietly(mc.sample, t, df=4, chains=1, tune=100, draws=100)
    assert float(idata.posterior["rho"].mean()) == pytest.approx(0.5, abs=0.05)


@pytest.mark.long_run
def test_result_stores_the_interval_of_confint_and_why_it_is_wider(published, default_result):
    Z, posterior = published[0], default_result.posterior
    table = mc.confint(mc.map_fit(Z), Z)
    assert_allclose(default_result.constant_data["confint"], table.iloc[0, 1:], atol=0.005)
    assert "effects in every row" in posterior.attrs["leaves_out"]
    names = [f"equal_effects.{k}" for k in range(1, 9)]
    expected = posterior["pi"].sel(component=names).sum("component")
    assert_allclose(posterior["pi_by_pattern"].sel(pattern="equal_effects"), expected)


def test_a_much_wider_interval_of_confint_is_logged(published, skip_nuts, caplog):
    idata = call_quietly(mc.sample, published[0], draws=4)
    assert caplog.messages == [idata.posterior.attrs["leaves_out"]]
    assert caplog.records[0].levelname == "WARNING"  # which Python prints by default

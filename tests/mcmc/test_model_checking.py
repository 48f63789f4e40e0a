"""LOO, the predictive check, plots of a posterior, and ArviZ's functions."""

import warnings

import arviz as az
import matplotlib
import numpy as np
import oracle
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from mcmc_oracle import THREE, TWO, make_small_table, sample_briefly
from numpy.testing import assert_allclose
from scipy import stats

import mixcor_ppl as mc

Z = make_small_table()


@pytest.fixture(scope="module")
def idata():
    return sample_briefly(Z, draws=400, tune=100, log_likelihood=True, predictive=True)


def test_lazy_groups_ignore_later_changes_to_the_table(idata):
    table = Z.to_numpy(copy=True)
    second = sample_briefly(table, draws=400, tune=100, log_likelihood=True)
    table *= 2
    assert_allclose(second.log_likelihood["Z"][0, 0], idata.log_likelihood["Z"][0, 0])


def test_loo_warns_once_about_an_influential_row():
    with_outlier = Z.clip(-1, 1)
    with_outlier.iloc[0] = 9.0, -9.0
    idata = sample_briefly(
        with_outlier, prior=[1, 0.02, 1], draws=400, tune=100, log_likelihood=True
    )
    with pytest.warns(mc.MixcorWarning, match="in 1 of 40 rows") as records:
        assert mc.loo(idata)["warning"]
    assert len(records) == 1


@pytest.mark.parametrize("check", [mc.loo, mc.predictive_check])
def test_error_for_a_missing_group_names_its_option(check):
    with pytest.raises(ValueError, match=r"(log_likelihood|predictive)=True"):
        check(sample_briefly(Z))


def test_observed_statistics_match_their_definitions(idata):
    table, z = mc.predictive_check(idata, group="prior")["observed"], Z.to_numpy()
    assert table["share of |z| > 3", "blood"] == np.mean(np.abs(z[:, 1]) > 3)
    centre = (np.abs(z) < 2).all(axis=1)
    for region, rows in (("centre", z[centre]), ("tails", z[~centre].clip(-10, 10))):
        expected = rows[:, 0] @ rows[:, 1] / np.linalg.norm(rows, axis=0).prod()
        assert table[f"correlation in the {region}", "liver:blood"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("true_U", "misfit"),
    [
        (TWO["apart"], set()),
        (THREE["shared"], {"correlation in the tails"}),
        (5 * TWO["apart"], {"share of |z| > 5"}),
    ],
)
def test_predictive_check_detects_misfit(true_U, misfit):
    S = np.full((3000, 2), 2.0)
    B = mc.simulate(3000, 0.5, Ulist=[0 * true_U, true_U], pi=[4, 1], seed=2).Z * S
    idata = sample_briefly(
        B, TWO, Shat=2.0, alpha=1, rescale=False, predictive=True, draws=100, tune=100
    )
    table = mc.predictive_check(idata)
    flagged = set(table[table["p"] < 0.011].index.get_level_values("statistic"))
    assert flagged >= misfit and bool(flagged) == bool(misfit)


def test_by_detects_correlations_that_differ_between_groups():
    B = np.concatenate(
        [mc.simulate(1500, rho, Ulist=TWO, pi=[4, 1], seed=3).Z for rho in (0.3, 0.6)]
    )
    idata = sample_briefly(B, TWO, rescale=False, predictive=True, draws=100, tune=100)
    key = "correlation in the centre", "1:2"
    assert mc.predictive_check(idata).loc[key, "p"] > 0.05
    table = mc.predictive_check(idata, by=np.repeat(["low", "high"], 1500))
    assert table.loc[("low", *key), "observed"] < table.loc[("low", *key), "lower"]
    assert table.loc[("high", *key), "observed"] > table.loc[("high", *key), "upper"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "both"}, "`group` must"),
        ({"by": [1, 2]}, "each of the 40"),
        ({"level": 95}, "level"),
    ],
)
def test_invalid_arguments_raise(idata, options, message):
    with pytest.raises(ValueError, match=message):
        mc.predictive_check(idata, **options)


def test_plots_accept_a_posterior(idata):
    rho, plots = idata.posterior["rho"].values, mc.plots
    figure = plots.overview(idata, Z, level=0.8, figure=Figure())
    titles = {ax.get_title(): ax for ax in figure.axes}
    assert f"z-scores, rho {rho.mean():.3f}" in titles
    assert_allclose([line.get_ydata() for line in titles["Chains"].lines], rho)
    legend = [text.get_text() for text in titles["Posterior"].get_legend().texts]
    assert legend[0] == "80% interval {:.3f} to {:.3f}".format(*np.quantile(rho, [0.1, 0.9]))
    assert_allclose(titles["Posterior"].lines[0].get_xdata(), idata.constant_data["confint"])
    widths = [bar.get_width() for bar in titles["Weights by pattern"].patches]
    means = idata.posterior["pi_by_pattern"].mean(("chain", "draw")).values
    assert_allclose(widths, sorted(means, reverse=True))
    (segment,) = plots.intervals(idata, ax=Figure().subplots()).collections[0].get_segments()
    assert_allclose(segment[:, 0], np.quantile(rho, [0.025, 0.975]))
    assert len(plots.patterns(idata, figure=Figure()).axes) == 2


def test_weights_are_plotted_with_their_intervals(idata):
    ax = mc.plots.weights(idata, top=1, level=0.8, ax=Figure().subplots())
    null = idata.posterior["pi"].sel(component="null").values
    limits = np.array(ax.collections[0].get_segments())[..., 0]
    assert_allclose(limits, [np.quantile(x, [0.1, 0.9]) for x in (null, 1 - null)])


def test_a_chain_can_be_selected_in_every_group(idata):
    for group in idata.sel(chain=[1]).children.values():
        assert group.sizes.get("chain", 1) == 1
    assert mc.predictive_check(idata.sel(chain=[1]), group="prior")["p"].notna().any()


def test_power_scaling_detects_a_strong_prior():
    sensitivities = []
    for prior in ([1, 1, 1], [2, 30, 2]):
        result = sample_briefly(Z, prior=prior, draws=400, tune=100, log_likelihood=True)
        pi = result.posterior["pi"].values
        expected = stats.dirichlet.logpdf(pi.reshape(-1, 3).T, prior)
        assert_allclose(result.log_prior["pi"].values.ravel(), expected)
        with warnings.catch_warnings(action="ignore"):  # a flat prior has constant weights
            summary = az.psense_summary(result, var_names=["rho", "pi_by_pattern"])
        sensitivities.append(summary.loc["pi_by_pattern[null]", "prior"])
    assert sensitivities[0] < 0.05 < sensitivities[1]
    assert "log_prior" not in sample_briefly(Z, log_prior=False)


def test_predictive_plot_is_in_units_of_the_interval(idata):
    table = mc.predictive_check(idata)[:2] * 0 + np.array([[6, 0, 2, 4, 0], [1, 0, 2, 4, 0]])
    ax = mc.plots.predictive(table, ax=Figure().subplots())
    assert_allclose(ax.collections[0].get_offsets()[:, 0], [2, -0.5])


def test_arviz_functions_accept_the_result(idata):
    with matplotlib.rc_context({"backend": "Agg"}), warnings.catch_warnings(action="ignore"):
        for call in (az.summary, az.rhat, az.ess, az.mcse, az.hdi, az.plot_trace, az.plot_forest):
            assert call(idata, var_names=["rho", "pi_by_pattern"]) is not None
        assert az.plot_energy(idata) is not None and az.bfmi(idata) is not None
        assert az.plot_ppc_dist(idata) is not None
        pyplot.close("all")


def test_predictive_table_does_not_depend_on_the_selection(idata):
    tables = idata.posterior_predictive["Z"]
    subset = tables.isel(chain=1, draw=[7, 2], row=slice(3, 9), condition=1).values
    assert_allclose(subset, tables.copy().values[1, [7, 2], 3:9, 1])
    assert oracle.add_labels(tables[0, 0].values).std().min() > 0.5

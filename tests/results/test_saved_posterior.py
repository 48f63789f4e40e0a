"""The groups that `sample` writes: their use in LOO and predictive checks, netCDF and `shrink`."""

import arviz as az
import numpy as np
import oracle
import pandas as pd
import pytest
import xarray as xr
from mcmc_oracle import THREE, call_quietly, replace_nuts, sample_briefly
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from shrinkage_support import load_posterior

import mixcor_ppl as mc

U = np.array(list(THREE.values()))
S = np.random.default_rng(0).uniform(0.5, 2, (30, 2))
B = oracle.add_labels(mc.simulate(30, Ulist=THREE, pi=[6, 2, 2], Shat=S, seed=0).Z)
B.iloc[3, 0] = B.iloc[8, 1] = B.iloc[5] = np.nan
NONEMPTY_MASK = np.arange(30) != 5
# The same table, with labels that netCDF cannot store as they are.
RELABELLED = B.set_axis(pd.MultiIndex.from_product([["é", "b/c"], range(15)]))
RELABELLED = RELABELLED.set_axis([2020, 2021], axis=1)


@pytest.fixture(scope="module")
def idata():
    with replace_nuts():
        return sample_briefly(B, Shat=S, log_likelihood=True, predictive=True, draws=120)


@pytest.fixture
def relabelled_idata(skip_nuts):
    return sample_briefly(RELABELLED, Shat=S, alpha=1, log_likelihood=True, draws=4)


def list_draws(idata):
    """Return (V, pi) for each draw, one chain after another."""
    rho, pi = idata.posterior["rho"].values.ravel(), idata.posterior["pi"].values
    return list(zip(map(oracle.make_2x2_correlation, rho), pi.reshape(len(rho), -1), strict=True))


def write_and_read(idata, directory):
    idata.to_netcdf(str(directory / "posterior.nc"))
    with az.from_netcdf(directory / "posterior.nc") as tree:
        return tree.load()


@pytest.mark.parametrize(("fixture_name", "alpha"), [("idata", 0), ("relabelled_idata", 1)])
def test_pointwise_log_likelihood(request, fixture_name, alpha):
    idata = request.getfixturevalue(fixture_name).isel(draw=slice(4))
    pointwise = idata.log_likelihood["Z"].values.reshape(8, -1)
    for values, (V, pi) in zip(pointwise, list_draws(idata), strict=True):
        log_densities = oracle.compute_log_densities(B.values, U, V, S, alpha)
        expected = special.logsumexp(log_densities, axis=1, b=pi)
        assert_allclose(values, expected[NONEMPTY_MASK], rtol=1e-10)


def test_empty_rows_are_left_out(idata):
    for group in ("log_likelihood", "prior_predictive", "posterior_predictive"):
        assert list(idata[group]["row"].values) == list(B.index[NONEMPTY_MASK])
    assert idata.posterior.attrs["n_rows"] == 29
    assert idata.posterior.attrs["default_components"] == 0


def test_loo_prefers_the_generating_components():
    Z = oracle.add_labels(mc.simulate(40, 0.2, Ulist=THREE, pi=[6, 0, 4], seed=1).Z)
    Z.iloc[7] = np.nan
    options = {"log_likelihood": True, "draws": 400, "tune": 200}
    posteriors = {
        "true": sample_briefly(Z, THREE, **options),
        "misspecified": sample_briefly(Z, THREE | {"shared": 4 * np.eye(2)}, **options),
        "custom": call_quietly(mc.sample_model, mc.model, Z, THREE, "uniform", draws=800, chains=1),
    }
    comparison = az.compare(posteriors)
    elpd = comparison["elpd" if "elpd" in comparison else "elpd_loo"]
    assert elpd["true"] > elpd["misspecified"] + 2 * comparison["dse"]["misspecified"]
    assert elpd["true"] == pytest.approx(elpd["custom"], abs=1.1)
    pointwise = posteriors["true"].log_likelihood["Z"].values.reshape(800, -1)
    unsmoothed_elpd = (np.log(800) - special.logsumexp(-pointwise, axis=0)).sum()
    assert elpd["true"] == pytest.approx(unsmoothed_elpd, abs=0.6)
    for dim in ("row", "condition"):
        expected = posteriors["true"].observed_data[dim]
        assert_array_equal(posteriors["custom"].observed_data[dim], expected)


def test_prior_group_follows_the_prior(idata):
    assert stats.kstest(idata.prior["rho"].values.ravel(), "uniform", (-1, 2)).pvalue > 0.001
    assert stats.kstest(idata.prior["pi"].values[0, :, 0], "beta", (1, 2)).pvalue > 0.001


@pytest.mark.parametrize("group", ["prior", "posterior"])
def test_predictive_tables_follow_their_draws(idata, group):
    replicates = idata[f"{group}_predictive"]["Z"]
    pi = idata[group]["pi"].sel(draw=replicates["draw"].values).values
    variances = np.einsum("cdk,kaa->cda", pi, U)[:, :, None] + S[NONEMPTY_MASK] ** 2
    values = replicates.values
    assert (np.isnan(values) == B[NONEMPTY_MASK].isna().values).all()
    assert np.nanmean(values**2 / variances) == pytest.approx(1, abs=0.1)


def test_netcdf_round_trip(idata, tmp_path):
    stored = write_and_read(idata, tmp_path)
    for group in ("posterior", "sample_stats", "constant_data", "log_likelihood", "prior"):
        for name in idata[group].data_vars:
            xr.testing.assert_equal(stored[group][name], idata[group][name])
        assert stored[group].attrs == idata[group].attrs
    expected = mc.shrink(idata, B, Shat=S).lfsr
    pd.testing.assert_frame_equal(mc.shrink(stored, B, Shat=S).lfsr, expected)


def test_labels_that_were_stored_as_strings_still_match(relabelled_idata, tmp_path):
    stored = write_and_read(relabelled_idata, tmp_path)
    effects = mc.shrink(stored, RELABELLED[[2021, 2020]], Shat=S[:, ::-1])
    expected = mc.shrink(relabelled_idata, RELABELLED, Shat=S).mean
    pd.testing.assert_frame_equal(effects.mean[[2020, 2021]], expected)


@pytest.mark.parametrize("is_stored", [False, True])
def test_shrink_averages_over_the_draws(request, is_stored):
    if is_stored:
        idata = load_posterior("posterior_v1")
    else:
        idata = request.getfixturevalue("idata").isel(draw=slice(4))
    by_draw = [oracle.compute_posterior(B.values, U, V, pi, S) for V, pi in list_draws(idata)]
    mean, sd, _, lfdr = np.stack(by_draw, axis=1)
    effects = mc.shrink(idata, B[["blood", "liver"]], Shat=S[:, ::-1])
    assert_allclose(effects.mean[B.columns], mean.mean(axis=0), atol=1e-10)
    assert_allclose(effects.sd[B.columns] ** 2, (sd**2).mean(axis=0) + mean.var(axis=0), atol=1e-10)
    assert_allclose(effects.lfdr[B.columns], lfdr.mean(axis=0), atol=1e-10)
    assert (effects.lfsr >= effects.lfdr).all(axis=None)


@pytest.mark.parametrize("selection", [{"chain": [1]}, {"chain": 1}, {"chain": 1, "draw": 0}])
def test_shrink_accepts_one_chain_or_one_draw(selection):
    idata = load_posterior("posterior_v1")
    V, pi = list_draws(idata.isel(chain=1))[0]
    effects = mc.shrink(idata.isel(selection), B, Shat=S, draws=1)
    expected = oracle.compute_posterior(B.values, U, V, pi, S)
    assert_allclose(oracle.stack_effects(effects), expected, atol=1e-10)


def test_shrink_rejects_a_subset_of_the_components():
    idata = load_posterior("posterior_v1")
    with pytest.raises(ValueError, match="sum to 1"):
        mc.shrink(idata.isel(component=[0, 1]), B, Shat=S)

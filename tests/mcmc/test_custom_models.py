"""`sample_model` gives the correct posterior, log-likelihood, predictions and effects."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import oracle
import pytest
import xarray as xr
from matplotlib.figure import Figure
from mcmc_oracle import (
    THREE,
    TWO,
    assert_posterior,
    build_midpoints,
    call_quietly,
    make_small_table,
)
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import special, stats

import mixcor_ppl as mc

U, N = np.array(list(TWO.values())), 3000
X = 3 + 2 * np.random.default_rng(0).standard_normal(N)
STANDARDIZED_X = (X - X.mean()) / X.std()


def build_correlations(rho):
    return jnp.moveaxis(jnp.array([[1 + 0 * rho, rho], [rho, 1 + 0 * rho]]), -1, 0)


def define_covariate_model(Z, x):
    """The model standardizes x itself, so subsetting its arguments would change the density."""
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.ones(2)))
    slope = numpyro.sample("slope", dist.Uniform(0.0, 1.0))
    x = jnp.asarray(x)
    V = build_correlations(jnp.tanh(slope * (x - x.mean()) / x.std()))
    with numpyro.plate("rows", len(Z)):
        numpyro.sample("z", mc.MixtureNoise(V, pi, TWO), obs=Z)


@pytest.fixture(scope="module")
def covariate_result():
    rng, rho = np.random.default_rng(1), np.tanh(0.5 * STANDARDIZED_X)
    first, second = rng.standard_normal((2, N))
    Z = np.column_stack([first, rho * first + np.sqrt(1 - rho**2) * second])
    Z += 3 * rng.standard_normal((N, 2)) * (rng.random((N, 1)) < 0.2)
    Z[7], Z[9, 0] = np.nan, np.nan
    Z = oracle.add_labels(Z)
    return Z, mc.sample_model(define_covariate_model, Z, X, tune=200, predictive=True)


def compute_densities(Z, slope):
    """Return each component's density of each row (2, n), with missing values marginalized."""
    a, b = Z.to_numpy().T
    v, c = np.array([[1.0], [10.0]]), np.tanh(slope * STANDARDIZED_X)
    bivariate = np.exp(-(v * (a * a + b * b) - 2 * c * a * b) / (2 * (v * v - c * c)))
    univariate = np.exp(-b * b / (2 * v)) / np.sqrt(2 * np.pi * v)
    return np.where(np.isnan(a), univariate, bivariate / (2 * np.pi * np.sqrt(v * v - c * c)))


def test_covariate_model_matches_quadrature(covariate_result):
    Z, idata = covariate_result
    slopes, nulls = build_midpoints(40, 0.35, 0.65), build_midpoints(40, 0.72, 0.88)
    pis = np.column_stack([nulls, 1 - nulls])
    logs = np.array(
        [np.nansum(np.log(pis @ compute_densities(Z, slope)), axis=1) for slope in slopes]
    )
    mass, moments = special.softmax(logs), {}
    for name, values, probabilities in (
        ("slope", slopes[:, None], mass.sum(1)),
        ("pi", pis, mass.sum(0)),
    ):
        moments[name] = (
            probabilities @ values,
            np.sqrt(probabilities @ (values - probabilities @ values) ** 2),
        )
    assert_posterior(idata.posterior, moments)
    assert idata.sample_stats.attrs["rows_in_sampler"] < N / 2
    assert 0 < idata.sample_stats.attrs["approximation_shift"] < 0.1


def test_log_likelihood_is_exact_for_any_selection(covariate_result):
    Z, idata = covariate_result
    draw = idata.posterior.isel(chain=1, draw=5)
    expected = np.log(draw["pi"].values @ compute_densities(Z, float(draw["slope"])))
    actual = idata.log_likelihood["z"].isel(chain=1, draw=5)
    assert_allclose(actual, np.delete(expected, 7))
    assert_allclose(actual.sel(row=["gene2000", "gene9"]), expected[[2000, 9]])


def test_effects_use_the_noise_of_each_row(covariate_result, tmp_path):
    Z, idata = covariate_result
    rows, summaries = [0, 7, 9, 2999], []
    for chain, draw in ((0, 0), (1, 999)):
        sites = idata.posterior.isel(chain=chain, draw=draw)
        rho, pi = np.tanh(float(sites["slope"]) * STANDARDIZED_X), sites["pi"].values
        by_row = [
            oracle.compute_posterior(
                Z.values[[i]], U, oracle.make_2x2_correlation(rho[i]), pi, np.ones((1, 2))
            )
            for i in rows
        ]
        summaries.append(np.concatenate(by_row, axis=1))
    effects = mc.shrink(idata, Z[["blood", "liver"]], draws=2)
    assert_allclose(effects.mean[Z.columns].iloc[rows], np.mean(summaries, axis=0)[0], atol=1e-10)
    assert_allclose(effects.lfdr[Z.columns].iloc[rows], np.mean(summaries, axis=0)[3], atol=1e-10)
    draws = mc.draw_effects(idata, Z, size=4)
    assert np.corrcoef(draws.mean("draw")[:, 0], effects.mean["liver"])[0, 1] > 0.8

    idata.isel(draw=[0, -1]).to_netcdf(tmp_path / "custom.nc", engine="h5netcdf")
    with xr.open_datatree(tmp_path / "custom.nc", engine="h5netcdf") as saved:
        assert_allclose(mc.shrink(saved, Z, draws=2).mean, effects.mean[Z.columns])
    for other in (Z[:100], Z[::-1]):
        with pytest.raises(ValueError, match="table"):
            mc.shrink(idata, other)


def test_forest_plot_uses_the_noise_of_its_row(covariate_result):
    Z, idata = covariate_result
    single_draw = idata.isel(draw=[0])
    ax = mc.plots.forest(single_draw, Z, "gene20", ax=Figure().subplots())
    assert_allclose(
        ax.containers[1][0].get_xdata().astype(float), mc.shrink(single_draw, Z).mean.iloc[20]
    )


def test_one_chain_can_be_selected(covariate_result):
    Z, idata = covariate_result
    selected = idata.sel(chain=1)
    assert all("chain" not in group.dims for group in selected.children.values())
    expected = mc.shrink(idata.sel(chain=[1]), Z, draws=2).mean
    assert_allclose(mc.shrink(selected, Z, draws=2).mean, expected)


def test_pickling_stores_lazy_values(covariate_result):
    subset = covariate_result[1].posterior_predictive.isel(draw=[3])
    xr.testing.assert_equal(pickle.loads(pickle.dumps(subset))["z"], subset["z"])


def test_predictive_tables_follow_the_covariate(covariate_result):
    idata = covariate_result[1]
    high = np.delete(STANDARDIZED_X, 7) > 0
    table = mc.predictive_check(idata.isel(chain=[0]), by=high)
    centre = table.xs("correlation in the centre", level="statistic")
    assert centre["median"].iloc[0] < -0.2 < 0.2 < centre["median"].iloc[1]
    assert centre["p"].min() > 0.02
    assert np.isnan(idata.prior_predictive["z"].sel(row="gene9", draw=0)[0, 0])
    assert 0.4 < float(idata.prior["slope"].mean()) < 0.6


SMALL = make_small_table().to_numpy()


def test_shared_parameters_shrink_any_rows():
    idata = call_quietly(mc.sample_model, mc.model, SMALL, THREE, "uniform", draws=4, tune=10)
    draw, new_rows = idata.posterior.isel(chain=0, draw=0), 2 * SMALL[:5]
    V, pi = oracle.make_2x2_correlation(float(draw["rho"])), draw["pi"].values
    expected = oracle.compute_posterior(new_rows, list(THREE.values()), V, pi, np.ones((5, 2)))
    assert_allclose(oracle.stack_effects(mc.shrink(idata, new_rows, draws=1)), expected, atol=1e-10)


def define_normal_model(Z, event_rank=0):
    """Define a conjugate model that does not use MixtureNoise."""
    mean = numpyro.sample("mean", dist.Normal(0.0, 1.0))
    numpyro.sample("z", dist.Normal(mean, 1.0).expand(Z.shape).to_event(event_rank), obs=Z)


def test_conjugate_model_with_a_density_for_each_entry():
    in_float32 = jax.jit(lambda x: log_density(define_normal_model, (SMALL,), {}, {"mean": x})[0])
    assert in_float32(0.0).dtype == np.float32  # JAX has now cached the table in this precision
    idata = mc.sample_model(define_normal_model, Z=SMALL, draws=2000)
    mean = idata.posterior["mean"].values
    assert mean.dtype == np.float64 and not jax.config.jax_enable_x64
    assert mean.mean() == pytest.approx(SMALL.sum() / 81, abs=0.015)
    assert mean.std() == pytest.approx(1 / 9, rel=0.1)
    logs = stats.norm.logpdf(SMALL, mean[..., None, None]).sum(axis=-1)
    assert_allclose(idata.log_likelihood["z"], logs)
    assert_allclose(idata.sample_stats["lp"], logs.sum(axis=-1) + stats.norm.logpdf(mean))
    assert not np.isin(mean[0], mean[1]).any()
    with pytest.raises(ValueError, match="MixtureNoise"):
        mc.shrink(idata, SMALL)


def define_discrete_model():
    numpyro.sample("k", dist.Bernoulli(0.5))
    define_normal_model(SMALL)


def define_mixture_model(Z, Shat=None):
    noise = mc.MixtureNoise(mc.uniform_correlation(2), [0.8, 0.2], U, Shat)
    numpyro.sample("Z", noise, obs=Z)


@pytest.mark.parametrize(
    ("model", "args", "options", "message"),
    [
        (SMALL, (), {}, "NumPyro model"),
        (mc.model, (None, THREE), {}, "one observed site"),
        (lambda: numpyro.sample("z", dist.Normal(), obs=SMALL), (), {}, "no latent"),
        (define_discrete_model, (), {}, "discrete"),
        (define_normal_model, (SMALL, 2), {}, "each row"),
        (define_normal_model, (1e200 * SMALL,), {"draws": 4, "tune": 0}, "not finite"),
        (define_normal_model, (SMALL,), {"draws": 10**9}, "GiB"),
        (define_normal_model, (SMALL,), {"chains": 0}, "chains"),
        (define_normal_model, (SMALL,), {"seed": -1}, "seed"),
        (define_mixture_model, (SMALL, [1.0, 0.0]), {}, "`Shat` is 0"),
        (define_mixture_model, (np.array([*SMALL, [np.inf, 1]]),), {}, "row 40 is infinite"),
    ],
)
def test_invalid_models_raise(model, args, options, message):
    with pytest.raises(ValueError, match=message):
        mc.sample_model(model, *args, **options)

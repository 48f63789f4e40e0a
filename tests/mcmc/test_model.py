"""`model` under NumPyro's own tools."""

from collections import OrderedDict
from functools import partial

import jax
import numpy as np
import oracle
import pytest
from matplotlib.figure import Figure
from mcmc_oracle import (
    SCREENED_CONCENTRATION,
    SCREENED_U,
    THREE,
    TWO,
    assert_posterior,
    build_correlation_grid,
    integrate_posterior,
    make_small_table,
)
from numpy.testing import assert_allclose
from numpyro import handlers, infer, optim
from numpyro.infer.autoguide import AutoDelta, AutoNormal
from numpyro.infer.util import log_density
from scipy import special, stats

import mixcor_ppl as mc

Z = make_small_table(200)
Z.iloc[::7, 0] = Z.iloc[::9, 1] = np.nan
KEY = jax.random.key(0)
POINT = {"rho": 0.3, "pi": np.array([0.5, 0.2, 0.3])}


def compute_log_joint(sites, *args, **options):
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"):
        return float(jax.jit(lambda x: log_density(mc.model, args, options, x)[0])(sites))


@pytest.fixture(scope="module")
def exact_moments():
    return integrate_posterior(Z, THREE, [10, 1, 1], build_correlation_grid(2, 60), 40)


@pytest.mark.parametrize(("R", "volume"), [(2, 2), (3, np.pi**2 / 2)])
def test_map_fit_maximizes_the_density(R, volume):
    """The constants are the Dirichlet's, and the volume of the set of correlation matrices."""
    B, _, S, *_ = oracle.simulate_study(200, R, errors=True, missing=0.1)
    U = np.array([*oracle.make_components(R), 1e4 * np.eye(R)])
    options = {"Shat": S, "df": 30, "alpha": 0.5}
    fit = oracle.fit_quietly(B, U, rescale=False, **options)
    cholesky = np.linalg.cholesky(fit.V)
    sites = {"pi": fit.pi} | ({"rho": fit.rho} if R == 2 else {"V_cholesky": cholesky})
    jacobian = np.log(cholesky.diagonal()) @ np.arange(R - 1, -1, -1)
    constant = special.gammaln(16) - special.gammaln(10) - np.log(volume)
    assert fit.pi[-1] == 0
    assert compute_log_joint(sites, B, U, "nullbiased", **options) - jacobian == pytest.approx(
        fit.objective + constant
    )


@pytest.mark.parametrize(
    ("prior", "values"),
    [("nullbiased", [10, 1, 1]), ({"shared": 3, "null": 2, "apart": 1}, [2, 1, 3])],
)
def test_traced_data_and_components(prior, values):
    U = np.array(list(THREE.values()))
    expected = oracle.compute_loglik(
        Z.values, U, oracle.make_2x2_correlation(0.3), POINT["pi"]
    ) - np.log(2)
    expected += stats.dirichlet.logpdf(POINT["pi"], values)
    joint = jax.jit(lambda *args: log_density(mc.model, (*args, prior), {}, POINT)[0])
    assert joint(Z.values, OrderedDict(THREE)) == pytest.approx(expected, rel=1e-5)


def test_a_traced_prior_leaves_columns_matched_by_name():
    Ulist, swapped = mc.expand_cov(mc.cov_canonical(Z), [2]), Z[["blood", "liver"]]
    sites = POINT | {"pi": np.arange(1, 9) / 36}
    joint = jax.jit(lambda prior: log_density(mc.model, (swapped, Ulist, prior), {}, sites)[0])
    expected = oracle.compute_loglik(
        Z.values, Ulist, oracle.make_2x2_correlation(0.3), sites["pi"]
    ) + np.log(5040 / 2)
    assert joint(np.ones(8)) == pytest.approx(expected, rel=1e-5)


def test_double_precision_after_single():
    B, U, pi = make_small_table().to_numpy(), np.array(list(THREE.values())), POINT["pi"]
    total = jax.jit(lambda V: mc.MixtureNoise(V, pi, U).log_prob(B).sum())
    expected = oracle.compute_loglik(B, U, np.eye(2), pi)
    assert total(np.eye(2)) == pytest.approx(expected, rel=1e-5)
    with jax.enable_x64(True):
        assert float(total(np.eye(2))) == pytest.approx(expected, rel=1e-12)


@pytest.fixture(scope="module")
def stock_run():
    """Run NUTS on traced arguments. The components are in `cov_fixed`'s type, and not sorted."""
    kernel = infer.NUTS(partial(mc.model, prior="nullbiased"))
    options = {"num_warmup": 300, "num_samples": 2000, "progress_bar": False}
    mcmc = infer.MCMC(kernel, jit_model_args=True, **options)
    mcmc.run(KEY, Z.to_numpy(), type(mc.cov_fixed(2))(THREE), extra_fields=["num_steps"])
    return mcmc


def test_stock_nuts_matches_quadrature_with_missing_values(stock_run, exact_moments):
    assert_posterior(stock_run.get_samples(), exact_moments)


def test_a_stock_run_reaches_shrink_loo_and_the_plots(stock_run):
    idata, draws = mc.from_numpyro(stock_run, Z, THREE), stock_run.get_samples()
    assert_allclose(idata.posterior["rho"][0], draws["rho"])
    assert_allclose(idata.posterior["pi"].sel(component="shared")[0], draws["pi"][:, 2], rtol=1e-6)
    assert_allclose(idata.sample_stats["n_steps"][0], stock_run.get_extra_fields()["num_steps"])

    V, pi = oracle.make_2x2_correlation(float(draws["rho"][0])), np.array(draws["pi"][0], float)
    U = np.array(list(THREE.values()))
    expected = oracle.compute_posterior(Z.values, U, V, pi, np.ones(Z.shape))
    assert_allclose(mc.shrink(idata, Z, draws=1).mean, expected[0], atol=1e-5)
    loglik = oracle.compute_loglik(Z.values, U, V, pi)
    assert float(idata.log_likelihood["Z"][0, 0].sum()) == pytest.approx(loglik)
    assert mc.loo(idata.sel(draw=slice(400)))["elpd"] == pytest.approx(loglik, abs=8)
    titles = [ax.get_title() for ax in mc.plots.overview(idata, Z, figure=Figure()).axes]
    assert {"Posterior", "Chains", "Weights by pattern"} <= set(titles)
    assert len(mc.plots.patterns(idata, figure=Figure()).axes) == 2


def test_from_numpyro_rejects_other_arguments_and_a_missing_run(stock_run):
    with pytest.raises(ValueError, match=r"`mcmc` has the shape \(3,\) for 'pi'"):
        mc.from_numpyro(stock_run, Z, TWO)
    with pytest.raises(ValueError, match="has run"):
        mc.from_numpyro(infer.MCMC(infer.NUTS(mc.model), num_warmup=1, num_samples=1), Z, THREE)


def test_auto_delta_gives_the_map_fit():
    guide = AutoDelta(mc.model, init_loc_fn=infer.init_to_feasible)
    svi = infer.SVI(mc.model, guide, optim.Adam(lambda i: 0.1 / (1 + i / 50)), infer.Trace_ELBO())
    run = jax.jit(lambda: svi.run(KEY, 500, Z, THREE, "nullbiased", progress_bar=False).params)
    estimate, fit = guide.median(run()), oracle.fit_quietly(Z, THREE, rescale=False)
    assert_allclose([estimate["rho"], *estimate["pi"]], [fit.rho, *fit.pi], atol=1e-3)


def test_svi_matches_quadrature_with_missing_values(exact_moments):
    guide = AutoNormal(mc.model)
    svi = infer.SVI(mc.model, guide, optim.Adam(lambda i: 0.1 / (1 + i / 50)), infer.Trace_ELBO())

    def fit_and_draw():
        params = svi.run(KEY, 1500, Z, THREE, "nullbiased", progress_bar=False).params
        return guide.sample_posterior(KEY, params, sample_shape=(2000,))

    assert_posterior(jax.jit(fit_and_draw)(), exact_moments, tolerance_factor=3)


@pytest.mark.parametrize("R", [2, 3])
def test_prior_predictive(R):
    Ulist = [np.zeros((R, R)), 11 * np.eye(R)]
    predictive = infer.Predictive(mc.model, num_samples=2000)
    draws = jax.jit(
        lambda: predictive(KEY, Ulist=Ulist, prior="nullbiased", Shat=np.ones((1, R)), n=20)
    )()
    assert draws["Z"].shape == (2000, 20, R)
    assert draws["Z"].var() == pytest.approx(1 + 11 / 11, rel=0.06)
    rho = np.reshape(draws["rho"], (2000, -1))[:, -1]
    assert stats.kstest(rho, "beta", (R / 2, R / 2, -1, 2)).pvalue > 0.001


def test_posterior_predictive():
    samples = {"rho": np.array([-0.6, 0.8]), "pi": np.array([[1.0, 0, 0], [0, 0, 1]])}
    predictive = infer.Predictive(mc.model, samples)
    draws = jax.jit(lambda: predictive(KEY, Ulist=THREE, Shat=np.full((20_000, 2), 2.0)))()["Z"]
    assert_allclose(np.cov(draws[0].T), 4 * oracle.make_2x2_correlation(-0.6), rtol=0.05)
    assert_allclose(np.cov(draws[1].T), 4 * oracle.make_2x2_correlation(0.8) + 9, rtol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Ulist": None}, "needs `Ulist`"),
        ({"Ulist": mc.cov_canonical(2)}, "expand_cov"),
        ({"Z": np.ones((9, 3))}, "3 conditions"),
        ({"Z": Z * np.inf, "Shat": 1}, "must be finite"),
        ({"prior": "flat"}, "`prior` must be"),
        ({"rescaled": (2,)}, "rescaled"),
        ({"rescaled": (0, 0)}, "rescaled"),
        ({"Z": None, "n": 0}, "`n` must be"),
        ({"Z": None, "n": 3, "Shat": np.ones((4, 2))}, "`Shat` has 4 rows"),
        ({"Z": None, "df": 5}, "`df` needs"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(lambda: handlers.seed(mc.model, 0)(**({"Z": Z, "Ulist": THREE} | options)))


@pytest.mark.parametrize(
    ("B", "prior", "message"),
    [(Z.values, "flat", "`prior` must be"), (np.ones(2), "uniform", "rows")],
)
def test_invalid_traced_arguments_raise(B, prior, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(
            lambda *args: handlers.seed(mc.model, 0)(*args, prior), B, OrderedDict(THREE)
        )


def test_components_provide_their_alpha():
    Ulist = type(mc.cov_fixed(2))(THREE, None, 0.5)
    expected = compute_log_joint(POINT, Z, THREE, Shat=2, alpha=0.5)
    assert compute_log_joint(POINT, Z, Ulist, Shat=2) == pytest.approx(expected)


def test_data_object_is_accepted():
    assert compute_log_joint(POINT, mc.Data(Z, 2), THREE) == compute_log_joint(
        POINT, Z, THREE, Shat=2
    )


@pytest.mark.parametrize("is_traced", [False, True])
def test_default_prior_is_the_screened_prior(is_traced):
    values, pi = oracle.simulate_sparse(50), np.arange(1, 9) / 36
    screened_U = SCREENED_U * (np.arange(8) > 1)[:, None, None]
    expected = oracle.compute_loglik(values, screened_U, oracle.make_2x2_correlation(0.3), pi)
    expected += stats.dirichlet.logpdf(pi, SCREENED_CONCENTRATION) - np.log(2)

    def compute_joint(Ulist=4 * SCREENED_U):
        sites = {"rho": 0.3, "pi": pi}
        return log_density(mc.model, (2 * values, Ulist), {"Shat": 2.0}, sites)[0]

    actual = jax.jit(compute_joint)(*[4 * SCREENED_U] * is_traced) + values.size * np.log(2)
    assert actual == pytest.approx(expected, rel=1e-5)


def test_noise_scales_screen_out_effects_of_under_one_standard_error():
    def get_variances(**options):
        model = handlers.substitute(
            mc.model, {"pi": np.ones(8) / 8, "rho": 0.0, "scale": np.ones(1)}
        )
        site = handlers.trace(model).get_trace(Z, SCREENED_U, **options)["Z"]
        return site["fn"].base_dist.Ulist[:, 0, 0]

    assert get_variances()[[2, 5]].tolist() == [1, 0.75**2]
    assert get_variances(rescaled=(0,))[[2, 5]].tolist() == [1, 0]


def test_fixed_components_follow_the_labels_and_the_standard_errors():
    Ulist = mc.cov_fixed(oracle.add_labels(oracle.simulate_sparse(100)), Shat=[2, 20])
    assert Ulist.conditions == ("liver", "blood")
    assert_allclose(Ulist["blood.2"], np.diag([0, 400]))
    assert_allclose(Ulist["equal_effects.2"], np.full((2, 2), 4))
    assert_allclose(Ulist["equal_effects_mirrored_z.2"], [[4, -40], [-40, 400]])
    assert_allclose(Ulist["partial_effects.5"], 36 * oracle.make_2x2_correlation(0.6))
    assert "partial_effects.2" not in Ulist

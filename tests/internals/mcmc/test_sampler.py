"""The steps of the sampler: NUTS, the metric, the transform and the surrogate likelihood."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import oracle
import pytest
from mcmc_oracle import (
    GROUP_TABLES,
    TWO,
    assert_posterior,
    build_midpoints,
    integrate_posterior,
    stack_groups,
)
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import mixcor_ppl as mc
from mixcor_ppl.data.dataset import standardize_inputs
from mixcor_ppl.mcmc.bound_model import SiteParameters, compute_first_row_parameters
from mixcor_ppl.mcmc.custom_models import _CustomModel
from mixcor_ppl.mcmc.inspection import bind_model
from mixcor_ppl.mcmc.jax_runtime import jit_in_float64, map_over_draws
from mixcor_ppl.mcmc.sampler import initialization, metric, run
from mixcor_ppl.mcmc.sampler.correction import Correction
from mixcor_ppl.mcmc.sampler.initialization import find_center
from mixcor_ppl.mcmc.sampler.likelihood import BatchedLikelihood
from mixcor_ppl.mcmc.sampler.metric import (
    build_laplace_target,
    build_unwhitened_target,
    estimate_covariance_root,
)
from mixcor_ppl.mcmc.sampler.nuts import Chains, Draws, advance_chains
from mixcor_ppl.mcmc.sampler.surrogate import (
    MAX_SHIFT,
    Surrogate,
    build_exact_surrogate,
    build_surrogate,
    estimate_shift_bound,
    reduce_rows,
)
from mixcor_ppl.mcmc.sampler.transform import SimplexTransform
from mixcor_ppl.mcmc.sites import LatentSite, SiteLayout
from mixcor_ppl.mcmc.specification import build_standard_function, compute_theta
from models import rho_partially_pooled

U = np.array(list(TWO.values()))
Z = mc.simulate(3000, 0.5, Ulist=TWO, pi=[4, 1], seed=2).Z
NO_COLUMNS = np.empty(0, int)


def define_normal(sd):
    numpyro.sample("x", dist.Normal(0, sd).to_event(1))
    numpyro.sample("table", dist.Uniform(), obs=np.full((1, 2), 0.5))  # with a density of 1


def build_normal_target(*sd):
    """Return independent normals. All such targets of one dimension share their compiled code."""
    model, _ = bind_model(lambda: define_normal(np.array(sd, float)))
    return build_unwhitened_target(model, Surrogate(), np.zeros(len(sd)))


def make_chains(step_size, D=2):
    rng = np.random.default_rng(0)
    return Chains(rng.uniform(-1, 1, (2, D)), step_size, rng)


def ignore_progress(_):
    pass


def build_likelihood(Z, U, V, pi, Shat=None):
    """Return the standard model's exact likelihood under a uniform prior, and theta at (V, pi)."""
    data = standardize_inputs(Z, Shat)
    model, _ = bind_model(build_standard_function(U, np.ones(len(U)), NO_COLUMNS, None), False)
    exact = BatchedLikelihood.from_data(model, data, U)
    exact = exact._replace(active=np.flatnonzero(~model.layout.simplex_mask))
    return exact, compute_theta(model.layout, V, np.array(pi), NO_COLUMNS)


def build_whitened_target(exact, theta):
    """Return the target on the first surrogate, and the function that recentres the surrogate."""
    reduced = reduce_rows(exact, theta, exact.expand(theta), 0)

    def recenter(center):
        return build_surrogate(reduced, center, exact.expand(center, with_hessian=True))

    return build_laplace_target(exact.model, recenter(theta), theta), recenter


def build_bivariate_likelihood(rho=0.5, pi=(0.8, 0.2)):
    return build_likelihood(Z, U, oracle.make_2x2_correlation(rho), pi)


def test_statistics_belong_to_their_draws():
    sd, chains = np.array([1.0, 2.0]), make_chains(0.5)
    chains = chains._replace(positions=chains.positions + 30)
    final, draws = advance_chains(build_normal_target(*sd), chains, 70)
    assert_allclose(draws.lp, stats.norm.logpdf(draws.position, scale=sd).sum(axis=2))
    assert_allclose(draws.gradient, -draws.position / sd**2)
    assert (draws.tree_depth == np.floor(np.log2(draws.n_steps)) + 1).all()
    assert_allclose(draws.step_size, 0.5)
    assert final.step_size == 0.5
    assert (final.positions == draws.position[:, -1]).all()
    # The first energy is the initial potential energy, plus a small kinetic energy.
    assert_allclose(draws.energy[:, 0], 0.5 * ((chains.positions / sd) ** 2).sum(axis=1), rtol=0.1)


@pytest.mark.parametrize("initial_step_size", [0.01, 10.0])
def test_step_size_adapts(initial_step_size):
    target = build_normal_target(1, 1)
    chains, _ = advance_chains(target, make_chains(initial_step_size), 300, adapt=True)
    assert 0.8 < advance_chains(target, chains, 300)[1].acceptance_rate.mean() < 0.97


def test_max_tree_depth_limits_the_steps():
    chains = make_chains(0.001)._replace(max_tree_depth=2)
    assert advance_chains(build_normal_target(1, 1), chains, 20)[1].n_steps.max() == 3


def test_divergent_draws_are_repeated_with_a_smaller_step():
    """The leapfrog integrator on a normal is unstable from a step of two standard deviations."""
    target, chains = build_normal_target(1, 0.1), make_chains(0.3)
    chains = chains._replace(positions=chains.positions * [1, 0.1])
    draws, summary = run.draw_retained_samples(target, chains, 200, ignore_progress)
    assert summary["discarded_divergences"] > 0 and not draws.diverging.any()


@pytest.mark.parametrize(("autocorrelation", "thinning"), [(0.0, 1), (0.75, 3), (0.98, 4)])
def test_slow_chains_are_thinned_without_hiding_divergences(monkeypatch, autocorrelation, thinning):
    """An AR(1) process has the autocorrelation time (1 + r) / (1 - r): here 1, 7 and 99."""
    rng, counts = np.random.default_rng(0), []

    def simulate_autoregression(target, chains, draw_count, report_progress=None):
        x = rng.standard_normal((8, draw_count, 2))
        for i in range(1, draw_count):
            x[:, i] += autocorrelation * x[:, i - 1]
        indices = np.tile(sum(counts) + np.arange(draw_count), (8, 1))
        counts.append(draw_count)
        return chains, Draws(x, x, *[indices] * 5, indices == 6000, indices)

    monkeypatch.setattr(run, "advance_chains", simulate_autoregression)
    target = build_normal_target(1, 1)
    draws, summary = run.draw_retained_samples(target, make_chains(1.0), 5000, ignore_progress)
    assert summary["thinning"] == thinning
    assert draws.position.shape == (8, 5000, 2) and (np.diff(draws.lp) == thinning).all()
    assert draws.diverging.sum() == (8 if thinning > 1 else 0)


def test_gradients_improve_the_covariance_estimate_from_few_draws():
    rng, sd = np.random.default_rng(0), np.geomspace(0.5, 2, 20)
    draws = rng.standard_normal((60, 20)) * sd
    root = estimate_covariance_root(draws, -draws / sd**2) / sd[:, None]
    assert np.linalg.cond(root @ root.T) < 2 < 5 < np.linalg.cond(np.cov((draws / sd).T))


def test_fewer_draws_than_dimensions_preserve_a_correct_metric():
    draws = np.random.default_rng(0).standard_normal((10, 40))
    root = estimate_covariance_root(draws, -draws)
    assert_allclose(root @ root.T, np.eye(40), atol=1e-10)


def test_high_dimensions_get_a_diagonal_metric_and_all_rows(monkeypatch):
    for module in (initialization, metric, run):
        monkeypatch.setattr(module, "MAX_DENSE_DIMENSION", 3)
    sd = np.array([0.1, 1, 10])

    def model(Z):
        numpyro.sample("free", dist.Normal(0, sd).to_event(1))
        numpyro.sample("Z", mc.MixtureNoise(mc.uniform_correlation(2), [1, 0], U), obs=Z)

    idata = mc.sample_model(model, mc.simulate(1000, 0.5, pi=[1, 0, 0, 0], seed=0).Z, tune=300)
    assert idata.sample_stats.attrs["rows_in_sampler"] == 1000
    assert_posterior(idata.posterior, {"free": (0 * sd, sd)})
    assert float(idata.posterior["rho"].mean()) == pytest.approx(0.5, abs=0.06)


def test_center_is_found_from_a_distant_point():
    exact, theta = build_bivariate_likelihood(-0.7, (0.01, 0.99))
    V, pi, _ = compute_first_row_parameters(exact.model, find_center(exact.model, theta, exact))
    fit = oracle.fit_quietly(Z, U, prior="uniform", rescale=False)
    assert_allclose([V[0, 1], *pi], [fit.rho, *fit.pi], atol=0.01)


def test_center_of_a_funnel_is_in_its_typical_set():
    """The marginal of the log scale is standard normal, and its joint mode is at -10."""

    def define_funnel():
        scale = jnp.exp(numpyro.sample("log_scale", dist.Normal()))
        define_normal(scale * np.ones(10))

    model, _ = bind_model(define_funnel)
    assert abs(find_center(model, np.full(11, 0.1), Surrogate())[0]) < 1


def test_laplace_metric_whitens_and_the_warm_up_corrects_a_poor_one():
    def assert_whitened(target, chains):
        positions = advance_chains(target, chains, 500)[1].position.reshape(-1, 3)
        sd = np.sqrt(np.linalg.eigvalsh(np.cov(positions.T)))
        assert sd[0] > 0.5 and sd[-1] < 2

    target, recenter = build_whitened_target(*build_bivariate_likelihood())
    assert_whitened(target, make_chains(0.3, 3))
    distorted = target._replace(axes=target.axes * [0.1, 1, 1])
    assert_whitened(*run.warm_up(distorted, make_chains(0.3, 3), 300, recenter, ignore_progress))


def test_warm_up_moves_the_correction_to_the_posterior_mean():
    exact, theta = build_bivariate_likelihood()
    target, recenter = build_whitened_target(exact, theta)
    target = target._replace(surrogate=recenter(theta - [0, 0, 0.37]))  # at rho = 0.35
    target, _ = run.warm_up(target, make_chains(0.3, 3), 200, recenter, ignore_progress)
    expected = oracle.fit_quietly(Z, U, prior="uniform", rescale=False).rho
    assert target.surrogate.correction.center[0] == pytest.approx(expected, abs=0.01)


def test_a_biased_surrogate_is_refined(monkeypatch):
    warm_up, sizes = run.warm_up, []

    def reuse_first_size(exact, theta, expansion, refinements):
        """A larger surrogate would have to be compiled."""
        sizes.append(reduce_rows(exact, theta, expansion, refinements).dataset.size)
        return reduce_rows(exact, theta, expansion, 0)

    def bias_first_run(*args):
        """Shift rho by about half a posterior SD."""
        target, chains = warm_up(*args)
        batches, correction = target.surrogate
        gradient = correction.gradient + 27.0 * (len(sizes) == 1) * np.eye(3)[0]
        surrogate = Surrogate(batches, correction._replace(gradient=gradient))
        return target._replace(surrogate=surrogate), chains

    monkeypatch.setattr(run, "reduce_rows", reuse_first_size)
    monkeypatch.setattr(run, "warm_up", bias_first_run)
    idata = mc.sample(Z, TWO, prior="uniform", chains=2, tune=200)
    assert len(sizes) == 2 and sizes[1] > sizes[0]
    assert idata.sample_stats.attrs["refinements"] == 1
    rho_grid = build_midpoints(40, 0.2, 0.8)[:, None]
    assert_posterior(idata.posterior, integrate_posterior(Z, TWO, [1, 1], rho_grid, 150))


def test_a_ridge_in_the_weights_stays_straight():
    """With two equal components, the data determine only the sum of their weights."""
    V = oracle.make_2x2_correlation(0.5)
    exact, theta = build_likelihood(Z[:60], U[[0, 1, 1]], V, [0.8, 0.1, 0.1])
    all_rows = build_exact_surrogate(exact._replace(design_effect=1 / 500))  # as 30,000 rows
    target = build_laplace_target(exact.model, all_rows, theta)
    shifted = target.transform.apply(target.origin * [1, 0.5, 1.5, 1]).theta
    assert_allclose(shifted[1:3], [0.05, 0.15], rtol=0.02)


def test_a_small_concentration_keeps_its_distribution_within_a_short_range():
    """Without tail compression, a third of Gamma(0.05) lies below x = -20."""
    prior, grid = np.array([0.05, 2.0]), np.linspace(-20, 50, 701)
    x = np.stack(np.meshgrid(grid, grid, indexing="ij"), axis=-1)
    layout = SiteLayout((LatentSite("pi", (2,), True),), ())
    pi, log_pi, log_jacobian = SimplexTransform(layout, np.zeros(2)).apply(x)
    density = np.exp(log_pi @ (prior - 1) + log_jacobian)
    mass = integrate.trapezoid(integrate.trapezoid(density, grid), grid)
    assert mass == pytest.approx(special.beta(*prior) * special.gamma(12), rel=0.01)
    mean = np.average(pi[..., 0], weights=density)
    assert mean == pytest.approx(stats.beta.mean(*prior), rel=0.01)


@pytest.fixture(scope="module")
def trivariate():
    """Return three conditions with missing values, and twenty rows of a rare component."""
    V, U = oracle.draw_correlation(3), np.array([np.zeros((3, 3)), 900 * np.eye(3)])
    Z = np.random.default_rng(0).multivariate_normal(np.zeros(3), V, 4000)
    Z[:20, 2] += 30
    Z[::3, 0] = Z[::4, 1] = np.nan
    exact, theta = build_likelihood(Z, U, V, [0.99, 0.01])
    expansion = exact.expand(theta, with_hessian=True)
    return exact, theta, expansion, reduce_rows(exact, theta, expansion, 0)


def test_subsample_is_one_stratum_that_includes_a_rare_component(trivariate):
    exact, _, _, reduced = trivariate
    (block,) = reduced.dataset.strata
    assert len(exact.dataset.strata) == 4
    assert block.size == 320 and (block.z[2] > 20).sum() == 20
    assert block.weights.sum() == pytest.approx(4000, rel=0.01)


def test_subsample_includes_small_groups_whole(trivariate):
    exact, theta, expansion, _ = trivariate
    groups = np.digitize(np.arange(4000), [3000, 3002, 3040])  # of 3000, 2, 38 and 960 rows
    reduced = reduce_rows(exact._replace(row_groups=groups), theta, expansion, 0).dataset
    is_small = np.isin(groups[reduced.row_indices], [1, 2])
    assert is_small.sum() == 40 and (reduced.weights[is_small] == 1).all()


def test_corrected_error_is_of_third_order(trivariate):
    exact, theta, expansion, reduced = trivariate
    surrogate = build_surrogate(reduced, theta, expansion)
    thetas = theta + np.outer([0, 0.01, 0.02], [-0.02, 0.02, 1, -1, 1])
    noise, pi, _ = compute_first_row_parameters(exact.model, thetas)
    Z, U = exact.data.z, exact.model.U
    expected = [oracle.compute_loglik(Z, U, *draw) for draw in zip(noise, pi, strict=True)]
    assert_allclose(exact.compute_totals(thetas), expected)
    evaluate = map_over_draws(lambda model, theta: surrogate.evaluate(model, theta))
    errors = expected - evaluate(exact.model, thetas)
    assert (errors[2] - errors[0]) / (errors[1] - errors[0]) == pytest.approx(8, rel=0.1)


def test_derivatives_in_the_weights_are_in_the_order_of_the_components():
    """With five conditions and unequal standard errors, the kernel moves those of rank one last."""
    U, V, pi = oracle.make_components(5), oracle.draw_correlation(5), np.arange(1, 7) / 21
    B, _, S, *_ = oracle.simulate_study(50, 5, errors=True)
    exact, theta = build_likelihood(B, U, V, pi, S)
    assert exact.model.component_order.tolist() != sorted(exact.model.component_order)
    expansion = exact.expand(theta, with_hessian=True)
    densities = np.exp(oracle.compute_log_densities(B, U, V, S, 0))
    scores = densities / (densities @ pi)[:, None]
    assert expansion.value - np.log(S).sum() == pytest.approx(np.log(densities @ pi).sum())
    assert_allclose(expansion.gradient[-6:], scores.sum(axis=0))
    assert_allclose(expansion.hessian[-6:, -6:], -scores.T @ scores)


def test_error_in_a_hierarchical_model_is_of_third_order_in_rho_at_any_tau():
    Z, group = stack_groups()
    exact = _CustomModel(rho_partially_pooled.model, (Z, TWO, group), {}).likelihood
    x = np.linspace(0.2, 0.7, 7) + np.outer([0, 0.01, 0.02], [1, -1, 1, -1, 1, -1, 1])
    thetas = np.array(  # pi, mu, log tau and e, at equal correlations for each tau
        [[[0.9, 0.1, 0.4, np.log(tau), *(y - 0.4) / tau] for y in x] for tau in (0.25, 0.05, 1)]
    )
    center = thetas[0, 0]
    exact = exact.with_dependencies(center, exact.expand(center).gradient)
    expansion = exact.expand(center, with_hessian=True)
    reduced = reduce_rows(exact, center, expansion, 0)
    assert exact.row_groups.max() == 6 and reduced.dataset.size < len(Z) / 4

    surrogate = build_surrogate(reduced, center, expansion)
    evaluate = map_over_draws(lambda model, theta: surrogate.evaluate(model, theta))
    expected = [
        sum(
            oracle.compute_loglik(table, U, oracle.make_2x2_correlation(rho), [0.9, 0.1])
            for table, rho in zip(GROUP_TABLES, correlations, strict=True)
        )
        for correlations in np.tanh(x)
    ]
    errors = expected - evaluate(exact.model, thetas)
    errors -= errors[0, 0]
    assert_allclose(errors[:, 2] / errors[:, 1], 8, rtol=0.1)


def test_correction_saturates_far_from_its_center():
    zeros, bounds = np.zeros(3), np.array([2, np.inf, np.inf])
    evaluate = jit_in_float64(lambda f, x, pi: f.evaluate(SiteParameters(x * np.eye(2), pi)))
    quadratic = Correction(np.arange(1), bounds, zeros, zeros, 1e4 * np.eye(3))
    assert evaluate(quadratic, 0.01, np.zeros(2)) == pytest.approx(0.5, rel=1e-3)
    assert evaluate(quadratic, 1e3, np.ones(2)) < 200
    linear = Correction(np.arange(1), bounds, zeros, np.ones(3), np.zeros((3, 3)))
    assert evaluate(linear, 1e3, np.zeros(2)) == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize(
    ("coefficients", "low", "high"),
    [((0.5, 0), 0.35, 0.75), ((0, 0.4), 0, 0.1), ((0.01, 0), 0.01, 0.04)],
)
def test_shift_bound_counts_only_monitored_parameters(coefficients, low, high):
    """An error of b times a standard normal variable shifts its mean by b, and no other mean."""
    draws = np.random.default_rng(0).standard_normal((1000, 2))
    bound = estimate_shift_bound(
        lambda indices: draws[indices] @ coefficients, 5 + 0.01 * draws[:, :1]
    )
    assert low < bound < high


def test_a_non_finite_error_fails_the_shift_check():
    assert estimate_shift_bound(lambda indices: indices * np.nan, np.eye(50)) > MAX_SHIFT

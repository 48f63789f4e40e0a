"""`sample_model` samples the density that the model defines, or raises."""

from itertools import count

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from mcmc_oracle import THREE, call_quietly
from numpy.testing import assert_allclose, assert_array_equal
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import stats

import mixcor_ppl as mc

SHORT_RUN = {"draws": 20, "tune": 20, "chains": 1, "progress": False}
Z = np.random.default_rng(0).standard_normal((30, 2))
U = np.array([np.zeros((2, 2)), 4 * np.eye(2)])
IS_ROW_7 = np.arange(30) == 7


def build_correlation(rho, R=2):
    return jnp.where(np.eye(R, dtype=bool), 1.0, jnp.asarray(rho)[..., None, None])


def assert_lp_matches_numpyro(idata, model):
    """The model's one latent site, `a`, is unconstrained, so lp has no Jacobian term."""
    with jax.enable_x64(True):
        compute_density = jax.jit(lambda a: log_density(model, (), {}, {"a": a})[0])
        expected = [float(compute_density(a)) for a in idata.posterior["a"].values[0]]
    assert_allclose(idata.sample_stats["lp"][0], expected, rtol=1e-9)


INCOMPLETE = np.random.default_rng(1).standard_normal((40, 3))
INCOMPLETE[:3] = INCOMPLETE[3:8, 0] = INCOMPLETE[10:14, 2] = np.nan


def define_scatter_model(prior_mean=0.0):
    """The weight is valid for a[0] <= 8, which includes the initial points."""
    a = numpyro.sample("a", dist.Normal(prior_mean).expand([3]).to_event(1))
    rho, pi = 0.9 * jax.nn.sigmoid(a), 1 - jax.nn.sigmoid(20 * (a[:1] - 9)) / 100
    V = build_correlation(rho[np.arange(40) // 20].at[np.array([25])].set(rho[2]), 3)
    numpyro.sample("Z", mc.MixtureNoise(V, pi, np.zeros((1, 3, 3))), obs=INCOMPLETE)


def test_rows_keep_their_parameters_under_scatters_and_rare_missing_patterns():
    idata = call_quietly(mc.sample_model, define_scatter_model, **SHORT_RUN)
    assert_lp_matches_numpyro(idata, define_scatter_model)
    assert idata.posterior.attrs["standard_errors_in_V"] == 0


def test_invalid_parameters_in_a_posterior_draw_raise():
    with pytest.raises(ValueError, match="posterior draw: pi must sum"):
        call_quietly(mc.sample_model, define_scatter_model, 20.0, **SHORT_RUN)


def test_a_density_that_differs_between_traces_raises():
    call_counter = count()

    def model():
        x = np.random.default_rng(next(call_counter)).standard_normal(30)
        V = build_correlation(jnp.tanh(numpyro.sample("a", dist.Normal()) * x))
        numpyro.sample("Z", mc.MixtureNoise(V, [0.5, 0.5], U), obs=Z)

    with pytest.raises(RuntimeError, match="but NumPyro's is"):
        call_quietly(mc.sample_model, model, **SHORT_RUN)


INVALID_PARAMETERS = {
    "pi must sum to 1": lambda p: {"pi": jnp.array([1.0, p])},
    "pi must have no negative": lambda p: {"pi": jnp.array([1 + p / 100, -p / 100])},
    "sum to 1.* in row 7": lambda p: {"pi": jnp.array([p, 1 - p]) * (1 + IS_ROW_7[:, None])},
    "V must be symmetric": lambda p: {"V": jnp.linalg.cholesky(build_correlation(p))},
    "V must be positive definite.* in row 7": lambda p: {"V": build_correlation(p + IS_ROW_7)},
    r"Ulist\[1\] must be positive semidefinite": lambda p: {"Ulist": -p * U / 10},
    r"Ulist\[0\] must be symmetric": lambda _: {"Ulist": U + np.tri(2)},
    "Shat must be positive": lambda p: {"Shat": -p * np.ones(2)},
}


@pytest.mark.parametrize("message", INVALID_PARAMETERS)
def test_invalid_parameters_raise(message):
    def model():
        overrides = INVALID_PARAMETERS[message](numpyro.sample("p", dist.Beta(50.0, 2.0)))
        parameters = {"V": np.eye(2), "pi": [0.5, 0.5], "Ulist": U} | overrides
        numpyro.sample("Z", mc.MixtureNoise(**parameters), obs=Z)

    with pytest.raises(ValueError, match=message):
        call_quietly(mc.sample_model, model, **SHORT_RUN)


def test_traced_covariances_keep_their_order():
    Ulist = mc.cov_fixed(2)
    pi = np.random.default_rng(0).dirichlet(np.ones(len(Ulist)))
    V = np.array([[1, 0.3], [0.3, 1]])
    densities = [stats.multivariate_normal.pdf(Z, cov=V + U_k) for U_k in Ulist.values()]
    expected = np.log(pi @ densities).sum()
    model, distribution = mc.model, mc.MixtureNoise
    likelihood = jax.jit(lambda Ulist: distribution(V, pi, Ulist).log_prob(Z).sum())
    assert likelihood(Ulist) == pytest.approx(expected, rel=1e-5)
    sites = {"rho": 0.3, "pi": pi}
    joint = jax.jit(lambda Ulist: log_density(model, (Z, Ulist, "nullbiased"), {}, sites)[0])
    log_prior = stats.dirichlet.logpdf(pi, [10] + [1] * (len(pi) - 1)) - np.log(2)
    assert joint(Ulist) == pytest.approx(expected + log_prior, rel=1e-4)


def define_fixed_weights_model(Z, Ulist):
    noise = mc.MixtureNoise(mc.uniform_correlation(2), [0.8, 0.1, 0.1], Ulist)
    numpyro.sample("Z", noise, obs=Z)


@pytest.mark.parametrize("model", [mc.model, define_fixed_weights_model])
def test_a_traced_plain_dict_raises(model):
    with pytest.raises(ValueError, match="JAX sorts the keys"):
        jax.jit(handlers.seed(model, 0))(Z, THREE)


ROW_MASK = np.arange(30) % 5 > 0
ENTRY_MASK = ROW_MASK[:, None] & (np.arange(60).reshape(30, 2) != 3)


@pytest.mark.usefixtures("skip_nuts")
def test_masked_entries_are_omitted():
    def model():
        scale = numpyro.sample("scale", dist.LogNormal())
        numpyro.sample("Z", dist.Normal(0.0, scale).mask(ENTRY_MASK), obs=Z)

    with pytest.warns(mc.MixcorWarning) as records:
        idata = mc.sample_model(model, predictive=True, **SHORT_RUN)
    assert any("ESS" in str(x.message) and x.filename == __file__ for x in records)
    (actual,) = idata.log_likelihood.data_vars.values()
    assert_array_equal(actual["row"], np.flatnonzero(ROW_MASK))
    logs = stats.norm.logpdf(Z, scale=idata.posterior["scale"].values[..., None, None])
    assert_allclose(actual, (logs * ENTRY_MASK).sum(axis=-1)[..., ROW_MASK])
    assert call_quietly(mc.loo, idata).n_data_points == ROW_MASK.sum()
    fractions = mc.predictive_check(idata)["observed"].iloc[:2]
    assert_allclose(fractions, ((np.abs(Z) > 2) & ENTRY_MASK).sum(axis=0) / ENTRY_MASK.sum(axis=0))

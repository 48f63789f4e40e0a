"""Two studies that share their weights; and labels, initial values and compilation."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import oracle
import pandas as pd
import pytest
from mcmc_oracle import (
    SHORT_RUN,
    TWO,
    assert_posterior,
    build_midpoints,
    call_quietly,
    compute_grid_loglik,
    record_compilations,
)
from numpy.testing import assert_allclose
from scipy import special, stats

import mixcor_ppl as mc

U = np.array(list(TWO.values()))
FIRST, SECOND = (
    oracle.add_labels(mc.simulate(30, rho, Ulist=TWO, pi=[3, 1], seed=seed).Z)
    for seed, rho in enumerate([0.7, -0.4])
)


def define_studies(first, second, square=0.0):
    """The site `root` has two modes, at plus and minus the root of `square`."""
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.ones(2)))
    root = numpyro.sample("root", dist.Normal())
    numpyro.factor("square", -square * (root**2 - square) ** 2)
    with numpyro.plate("study", 2):
        V = mc.uniform_correlation(2)
    numpyro.sample("first", mc.MixtureNoise(V[0], pi, TWO), obs=first)
    numpyro.sample("second", mc.MixtureNoise(V[1], pi, TWO), obs=second)


def sample_studies(first=FIRST, second=SECOND, **options):
    return call_quietly(mc.sample_model, define_studies, first, second, **SHORT_RUN | options)


@pytest.fixture(scope="module")
def idata():
    return sample_studies(draws=1000, tune=200)


def test_posterior_matches_quadrature(idata):
    rho, nulls = build_midpoints(100, -1), build_midpoints(100)
    pi, matrices = np.column_stack([nulls, 1 - nulls]), [*map(oracle.make_2x2_correlation, rho)]
    logs = np.array(
        [[compute_grid_loglik(Z.values, U, V, pi) for V in matrices] for Z in (FIRST, SECOND)]
    )
    pi_mass = special.softmax(special.logsumexp(logs, axis=1).sum(axis=0))
    rho_mass = special.softmax(logs, axis=1) @ pi_mass
    moments = {
        name: (mass @ x, np.sqrt(mass @ x**2 - (mass @ x) ** 2))
        for name, mass, x in (("rho", rho_mass, rho), ("pi", pi_mass, pi))
    }
    assert_posterior(idata.posterior, moments)


def test_rows_are_concatenated_and_keep_their_site(idata):
    draw = idata.posterior.isel(chain=0, draw=0)
    V, pi = oracle.make_2x2_correlation(draw["rho"].values[1]), draw["pi"].values
    actual = idata.log_likelihood["first+second"].sel(chain=0, draw=0, row="second:gene3")
    assert float(actual) == pytest.approx(oracle.compute_loglik(SECOND.values[[3]], U, V, pi))
    effects = mc.shrink(idata, pd.concat([FIRST, SECOND]), draws=1)
    expected = oracle.compute_posterior(SECOND.values, U, V, pi, np.ones((30, 2)))
    assert_allclose(effects.mean[30:], expected[0], atol=1e-10)


def test_log_prior_has_each_latent_site(idata):
    assert set(idata.log_prior.data_vars) == {"pi", "root", "rho"}
    assert_allclose(idata.log_prior["root"], stats.norm.logpdf(idata.posterior["root"]))
    assert_allclose(idata.log_prior["rho"], -np.log(2))


def test_a_second_call_compiles_nothing_and_reads_its_own_data(idata):
    with record_compilations() as compilations:
        swapped = sample_studies(SECOND, FIRST, square=1.0)
    assert compilations == []
    before, after = (x.posterior["rho"].mean(("chain", "draw")).values for x in (idata, swapped))
    assert_allclose(after, before[::-1], atol=0.1)


@pytest.mark.parametrize("sign", [-1, 1])
def test_init_values_select_the_mode(sign):
    posterior = sample_studies(square=9.0, init_values={"root": 2.0 * sign}).posterior
    assert_allclose(posterior["root"], 3 * sign, atol=0.3)


def test_coords_and_dims_replace_the_defaults(idata):
    assert idata.posterior["rho"].dims == ("chain", "draw", "study")
    result = sample_studies(dims={"rho": ["cohort"]}, coords={"cohort": ["uk", "fi"]})
    assert list(result.posterior["rho"]["cohort"].values) == ["uk", "fi"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init_values": {"tau": 1.0}}, "`init_values` has the shape .* for 'tau'"),
        ({"init_values": {"rho": [0.5, 1.5]}}, "support of 'rho'"),
        ({"init_values": {"pi": [0.5, 0.9]}}, "support of 'pi'"),
        ({"dims": {"rho": ["a", "b"]}}, "each axis"),
        ({"coords": {"study": ["uk"]}}, "1 labels for 'study'"),
        ({"second": FIRST.values * [1, np.inf]}, "infinite"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(ValueError, match=message):
        sample_studies(**options)


def test_sites_of_different_shapes_raise():
    def model():
        for R in (2, 3):
            V = numpyro.sample(f"variance{R}", dist.LogNormal()) * np.eye(R)
            noise = mc.MixtureNoise(V, [1.0], np.zeros((1, R, R)))
            numpyro.sample(f"Z{R}", noise, obs=np.ones((5, R)))

    with pytest.raises(ValueError, match="same number of components, number of conditions"):
        mc.sample_model(model)

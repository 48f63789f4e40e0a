"""`shrink` rejects rows and standard errors that a custom model's parameters do not apply to."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import oracle
import pytest
from mcmc_oracle import call_quietly
from numpy.testing import assert_allclose
from shrinkage_support import load_posterior

import mixcor_ppl as mc

U = np.array([np.zeros((2, 2)), np.full((2, 2), 9.0)])
PI = np.array([0.8, 0.2])


def model_with_latent_standard_errors(B, S):
    inflation = numpyro.sample("inflation", dist.LogNormal(0, 0.2))
    with numpyro.plate("row", len(B)):
        numpyro.sample("B", mc.MixtureNoise(jnp.eye(2), PI, U, Shat=inflation * S), obs=B)


@pytest.mark.usefixtures("skip_nuts")
def test_latent_standard_errors_are_applied_exactly_once():
    S = np.random.default_rng(0).uniform(0.5, 2, (20, 2))
    B = mc.simulate(20, 0, Ulist=U, pi=PI, Shat=S, seed=0).Z
    options = {"draws": 4, "tune": 20, "chains": 1, "log_likelihood": False}
    idata = call_quietly(mc.sample_model, model_with_latent_standard_errors, B, S, **options)
    for function in (mc.shrink, mc.draw_effects):
        with pytest.raises(ValueError, match=r"Shat depends on a latent site, so.*twice"):
            function(idata, B, Shat=S)

    inflation = idata.posterior["inflation"].values[0, 0]
    expected = oracle.compute_posterior(B, U, np.eye(2), PI, inflation * S)
    assert_allclose(oracle.stack_effects(mc.shrink(idata, B, draws=1)), expected, atol=1e-9)


@pytest.fixture
def idata():
    """A posterior of z-scores with a V for each row, which does not record standard_errors_in_V."""
    return load_posterior("posterior_v2_groups")


@pytest.mark.parametrize("function", [mc.shrink, mc.draw_effects])
@pytest.mark.parametrize("attributes", [{}, {"standard_errors_in_V": 1}])
def test_stored_posterior_rejects_standard_errors_for_its_table(idata, function, attributes):
    idata.posterior.attrs.update(attributes)
    Z = idata.observed_data["Z"].to_numpy()
    with pytest.raises(ValueError, match=r"depends on a latent site.*twice"):
        function(idata, Z, Shat=np.full(Z.shape, 0.5))


def test_per_row_parameters_apply_only_to_the_sampled_table(idata):
    Z = idata.observed_data["Z"].to_numpy()
    with_empty_row = np.insert(Z, 0, np.nan, axis=0)  # which shifts rows against their parameters
    for table in (Z[:-1], Z[::-1], with_empty_row):
        with pytest.raises(ValueError, match="whole table"):
            mc.shrink(idata, table)


def test_shared_parameters_of_z_scores_apply_to_effects_with_standard_errors(idata):
    idata["mixture"] = idata["mixture"].to_dataset().isel(row=0, drop=True)
    Z = idata.observed_data["Z"].to_numpy()
    assert_allclose(mc.shrink(idata, Z / 4, Shat=0.25).mean, mc.shrink(idata, Z).mean / 4)
    with pytest.raises(ValueError, match="too small for the fit"):
        mc.shrink(idata, np.random.default_rng(0).normal(0, 0.01, (200, 2)), draws=1)
    idata.posterior.attrs["standard_errors_in_V"] = 1
    with pytest.raises(ValueError, match="twice"):
        mc.shrink(idata, Z[:3] / 4, Shat=0.25)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda group: group.drop_vars("pi"), "lacks pi"),
        (lambda group: group.isel(draw=[]), "no draws"),
        (lambda group: group.assign(pi=2 * group["pi"]), "pi must sum to 1"),
        (lambda group: group.assign(V=-group["V"]), "V must be positive definite"),
    ],
)
def test_damaged_mixture_group_is_rejected(idata, change, message):
    idata["mixture"] = change(idata["mixture"].to_dataset())
    with pytest.raises(ValueError, match=message):
        mc.shrink(idata, idata.observed_data["Z"].to_numpy())

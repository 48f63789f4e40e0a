"""A bound custom model evaluates the same density as the model itself."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import oracle
import pytest
from mcmc_oracle import TWO, make_small_table
from numpy.testing import assert_allclose, assert_array_equal
from numpyro import handlers
from scipy import special

import mixcor_ppl as mc
from mixcor_ppl.mcmc.custom_models import _CustomModel
from mixcor_ppl.mcmc.distribution import EVENT_RANKS
from mixcor_ppl.mcmc.inspection import bind_model
from mixcor_ppl.mcmc.jax_runtime import jit_in_float64
from mixcor_ppl.mcmc.sampler.initialization import find_finite_point

U = np.array(list(TWO.values()))


def build_correlations(rho):
    return jnp.where(np.eye(2, dtype=bool), 1.0, rho[:, None, None])


def build_likelihood(model):
    return _CustomModel(model, (), {}).likelihood


SMALL, STANDARD_ERRORS = (
    make_small_table(60).to_numpy(),
    np.random.default_rng(0).uniform(0.5, 2, (60, 2)),
)
GROUP, SCORE = np.arange(60) % 3, np.linspace(0.5, 2, 60)
# For a parameter a of shape (3,): the distribution's arguments.
SITE_ARGUMENTS = {
    "group": lambda a: {"V": build_correlations(jnp.tanh(a))[GROUP]},
    "softplus": lambda a: {"V": build_correlations(0.1 * jax.nn.softplus(a[0] * SCORE))},
    "softmax": lambda a: {"pi": jax.nn.softmax(a[None, :2] * SCORE[:, None])},
    "mixed rows": lambda a: {"V": build_correlations(0.01 * jnp.cumsum(jnp.tanh(a[0] * SCORE)))},
    "shared weights": lambda a: {
        "pi": jax.nn.softmax(a[:2]),
        "V": build_correlations(jnp.tanh(a))[0],
    },
    "scaled components": lambda a: {"Ulist": jnp.exp(a[0]) * U},
    "components by row": lambda a: {"Ulist": jnp.exp(a[0] * SCORE)[:, None, None, None] * U[None]},
    "inflated errors": lambda a: {"Shat": jnp.exp(a[0]) * STANDARD_ERRORS, "alpha": 0.5},
    "known errors": lambda a: {"Shat": STANDARD_ERRORS, "V": build_correlations(jnp.tanh(a))[:1]},
}


@pytest.mark.parametrize("kind", SITE_ARGUMENTS)
def test_any_parameter_may_depend_on_the_sites_and_the_rows(kind):
    defaults = {"V": np.eye(2), "pi": np.array([0.7, 0.3]), "Ulist": U}

    def model():
        a = numpyro.sample("a", dist.Normal().expand([3]).to_event(1))
        with numpyro.plate("rows", 60):
            numpyro.sample("Z", mc.MixtureNoise(**defaults | SITE_ARGUMENTS[kind](a)), obs=SMALL)

    likelihood, a, rows = build_likelihood(model), np.array([0.3, -0.4, 0.5]), np.array([50, 3])
    with jax.enable_x64(True):
        equations = jax.make_jaxpr(likelihood.model.compute_parameters)(a, rows).eqns
    shapes = [x.aval.shape for equation in equations for x in equation.outvars]
    assert any(60 in shape for shape in shapes) == (kind == "mixed rows")
    arguments = defaults | {"Shat": np.ones(2)} | jit_in_float64(SITE_ARGUMENTS[kind])(a)
    for row, actual in zip(rows, likelihood.compute_pointwise(a[None], rows)[0], strict=True):
        V, pi, components, Shat = (
            x[row % len(x)] if (x := arguments[name]).ndim > rank else x
            for name, rank in EVENT_RANKS.items()
        )
        alpha = arguments.get("alpha", 0)
        expected = oracle.compute_loglik(SMALL[[row]], components, V, pi, Shat, alpha)
        assert actual == pytest.approx(expected)


def test_latent_standard_errors_are_recorded_and_a_dict_keeps_its_order():
    def model():
        scale = jnp.exp(numpyro.sample("a", dist.Normal()))
        components = {"null": scale * U[0], "signal": scale * U[1]}
        noise = mc.MixtureNoise(np.eye(2), [0.8, 0.2], components, scale * np.ones(2), 0.5)
        numpyro.sample("Z", noise, obs=SMALL)

    custom = _CustomModel(model, (), {})
    assert custom.constants.standard_errors_in_V
    expected = oracle.compute_loglik(SMALL, 2 * U, np.eye(2), [0.8, 0.2], np.full(2, 2.0), 0.5)
    assert custom.likelihood.compute_totals(np.log([[2.0]])) == pytest.approx(expected)


def test_sites_may_differ_in_components_standard_errors_and_masks():
    def model():
        V = build_correlations(jnp.tanh(numpyro.sample("a", dist.Normal()) * SCORE[:30]))
        numpyro.sample("first", mc.MixtureNoise(V[0], [0.7, 0.3], U).mask(ROW_MASK), obs=SMALL[:30])
        noise = mc.MixtureNoise(V, [0.5, 0.5], 2 * U, STANDARD_ERRORS[:30])
        numpyro.sample("second", noise, obs=SMALL[30:])

    V = [oracle.make_2x2_correlation(np.tanh(0.3 * x)) for x in SCORE]
    expected = [
        oracle.compute_loglik(SMALL[[1]], U, V[0], [0.7, 0.3]),
        oracle.compute_loglik(SMALL[[59]], 2 * U, V[29], [0.5, 0.5], STANDARD_ERRORS[29]),
    ]
    rows = np.array([0, 53])  # without the six masked rows
    assert_allclose(build_likelihood(model).compute_pointwise(np.array([[0.3]]), rows)[0], expected)


def test_a_plate_cannot_take_the_name_of_another_axis():
    def model():
        with numpyro.plate("pair", 3), numpyro.plate("draw", 2), numpyro.plate("batch", 4):
            numpyro.sample("a", dist.Normal())
        numpyro.sample("Z", dist.Normal(), obs=SMALL)

    assert _CustomModel(model, (), {}).dims == {"a": ("batch", "a_dim_1", "a_dim_2")}


def test_hessian_is_correct_if_one_site_moves_both_noise_and_weights():
    def model():
        a = numpyro.sample("a", dist.Normal())
        V, pi = build_correlations(jnp.tanh(a)[None])[0], jax.nn.softmax(jnp.array([a, 0]))
        numpyro.sample("Z", mc.MixtureNoise(V, pi, U), obs=SMALL)

    def compute_loglik(features):
        V = oracle.make_2x2_correlation(np.tanh(features[0]))
        return oracle.compute_loglik(SMALL, U, V, features[1:])

    def compute_difference(u, v):
        signs = [(s, t) for s in (1, -1) for t in (1, -1)]
        return sum(s * t * compute_loglik(center + s * u + t * v) for s, t in signs)

    expansion = build_likelihood(model).expand(np.array([0.4]), with_hessian=True)
    center = np.array([0.4, special.expit(0.4), special.expit(-0.4)])
    steps = 1e-4 * np.eye(3)
    expected = np.array([[compute_difference(u, v) for u in steps] for v in steps]) / 4e-8
    assert_allclose(expansion.hessian, expected, rtol=1e-3)


def test_initial_points_reach_a_region_of_finite_density():
    def model():
        variance = numpyro.sample("variance", dist.Normal(1.5, 0.2))
        V = jnp.array([[variance, 0.8], [0.8, 1]])  # positive definite from 0.64
        numpyro.sample("Z", mc.MixtureNoise(V, [0.8, 0.2], U), obs=SMALL)

    likelihood = build_likelihood(model)
    points = list(likelihood.model.layout.generate_initial_points(np.random.default_rng(0)))
    theta, _ = find_finite_point(points, likelihood.expand)
    assert points[0][0] < 0.64 < theta[0]


Z = SMALL[:30]
ROW_MASK = np.arange(30) % 5 > 0
ENTRY_MASK = ROW_MASK[:, None] & (np.arange(60).reshape(30, 2) != 3)


def observe_with_handler(scale):
    with numpyro.plate("rows", 30), handlers.mask(mask=ROW_MASK):
        numpyro.sample("Z", mc.MixtureNoise(scale**2 * np.eye(2), [1.0, 0.0], U), obs=Z)


def observe_with_entry_mask(scale):
    numpyro.sample("Z", dist.Normal(0.0, scale).mask(ENTRY_MASK).to_event(1), obs=Z)


def observe_with_obs_mask(scale):
    numpyro.sample("Z", dist.Normal(0.0, scale), obs=Z, obs_mask=ENTRY_MASK)


@pytest.mark.parametrize(
    ("observe", "mask"),
    [
        (observe_with_handler, np.column_stack([ROW_MASK, ROW_MASK])),
        (observe_with_entry_mask, ENTRY_MASK),
        (observe_with_obs_mask, ENTRY_MASK),
    ],
)
def test_masked_entries_become_missing(observe, mask):
    _, constants = bind_model(lambda: observe(numpyro.sample("s", dist.LogNormal())))
    assert_array_equal(constants.values, np.where(mask, Z, np.nan))


def test_a_mask_that_depends_on_a_latent_site_raises():
    def model():
        mask = numpyro.sample("limit", dist.Normal()) < Z
        numpyro.sample("Z", dist.Normal().mask(mask), obs=Z)

    with pytest.raises(ValueError, match="mask of 'Z' depends on a latent site"):
        bind_model(model)

"""The densities of the example models in models/."""

import jax
import numpy as np
import oracle
import pytest
from mcmc_oracle import THREE, make_small_table
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import special, stats

from models import (
    documented_mixture,
    independent_noise,
    no_signal,
    rho_by_covariate,
    rho_by_group,
    rho_partially_pooled,
    weights_by_covariate,
)

Z = make_small_table()
U, PI = np.array(list(THREE.values())), np.array([0.5, 0.2, 0.3])
LOG_DIRICHLET, LOG_UNIFORM = stats.dirichlet.logpdf(PI, [10, 1, 1]), -np.log(2)
INCOMPLETE = Z.mask(np.eye(*Z.shape, dtype=bool))


def compute_loglik(rho, pi=PI, rows=slice(None)):
    return oracle.compute_loglik(INCOMPLETE.values[rows], U, oracle.make_2x2_correlation(rho), pi)


X = np.linspace(-1, 1, 40)
LINE = {"intercept": np.array([0.2]), "slope": np.array([-0.7])}


@pytest.mark.parametrize(
    ("module", "args", "sites", "expected"),
    [
        (independent_noise, (THREE,), {}, compute_loglik(0) + LOG_DIRICHLET),
        (no_signal, (), {"rho": 0.3}, compute_loglik(0.3, [1, 0, 0]) + LOG_UNIFORM),
        (
            documented_mixture,
            (THREE,),
            {"rho": 0.3},
            compute_loglik(0.3) + LOG_DIRICHLET + LOG_UNIFORM,
        ),
        (
            rho_by_group,
            (THREE, ["trans"] * 10 + ["cis"] * 30),
            {"rho": np.array([0.3, -0.5])},
            compute_loglik(-0.5, PI, slice(10))
            + compute_loglik(0.3, PI, slice(10, None))
            + LOG_DIRICHLET
            + 2 * LOG_UNIFORM,
        ),
        (
            rho_by_covariate,
            (THREE, X),
            LINE,
            sum(compute_loglik(np.tanh(0.2 - 0.7 * x), PI, [i]) for i, x in enumerate(X))
            + LOG_DIRICHLET
            + stats.norm.logpdf([0.2, -0.7]).sum(),
        ),
        (
            weights_by_covariate,
            (THREE, X),
            {"rho": 0.3, "kinds": np.array([0.4, 0.6]), "intercept": 0.2, "slope": -0.7},
            sum(
                compute_loglik(0.3, [1 - p, 0.4 * p, 0.6 * p], [i])
                for i, p in enumerate(special.expit(0.2 - 0.7 * X))
            )
            + stats.norm.logpdf([0.2, -0.7], scale=[2, 1]).sum()
            + LOG_UNIFORM,
        ),
    ],
)
def test_model_has_the_expected_density(module, args, sites, expected):
    joint = jax.jit(lambda sites: log_density(module.model, (INCOMPLETE, *args), {}, sites)[0])
    with jax.numpy_rank_promotion("raise"):
        assert joint({"pi": PI} | sites) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("module", "extra"),
    [
        (independent_noise, ()),
        (documented_mixture, ()),
        (rho_by_group, (X > 0,)),
        (rho_partially_pooled, (X > 0,)),
        (rho_by_covariate, (X,)),
        (weights_by_covariate, (X,)),
        (no_signal, None),
    ],
)
def test_model_accepts_four_conditions(module, extra):
    args = () if extra is None else (oracle.make_components(4), *extra)

    def compute_densities():
        site = handlers.trace(handlers.seed(module.model, 0)).get_trace(np.ones((40, 4)), *args)[
            "Z"
        ]
        return site["fn"].log_prob(site["value"])

    assert jax.eval_shape(compute_densities).shape == (40,)

"""Selected rows of a jaxpr equal the same rows of its full evaluation by JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mixcor_ppl as mc
from mixcor_ppl.mcmc.inspection import bind_model
from mixcor_ppl.mcmc.row_slicing import evaluate_rows
from models import rho_by_covariate, rho_by_group, weights_by_covariate

X = np.random.default_rng(0).standard_normal((6, 6)).astype(np.float32)  # both axes have length n
ROWS = np.array([4, 1, 1, 5])


def apply_operations(a):
    x = a * X
    return [
        x.T,
        x @ x.T,
        jnp.einsum("ab,ba->ab", x, x),
        x.sum(axis=0) + x.max(axis=1),
        jnp.cumsum(x, axis=0) + jnp.cumsum(x, axis=1),
        x.reshape(3, 12).reshape(6, 2, 3),
        jnp.stack([x, 2 * x], axis=0)[1] + jnp.stack([x, 2 * x], axis=1)[:, 1],
        jnp.concatenate([x[3:], x[:3]]) + x[::-1],
        jnp.pad(x[:-1], ((1, 0), (0, 0))),
        x.at[2].set(a) + x.at[:, 2].add(x[0]) + x.at[np.array([1, 3]), 0].set(a),
        x[np.array([5, 0, 0, 2, 3, 1])] + x[:, np.array([5, 0, 0, 2, 3, 1])],
        jax.nn.softplus(x - x.mean(axis=0)[None]),
        jax.nn.relu(x)[::-1] + jnp.sort(x, axis=0),
        jax.lax.scan(lambda total, row: (total + row, total), x[0], x)[1],
    ]


def test_selected_rows_match_the_full_evaluation():
    traced = jax.make_jaxpr(apply_operations)(0.7)
    axes = [0] * len(traced.out_avals)
    actual = jax.jit(lambda a: evaluate_rows(traced.jaxpr, traced.consts, [a], axes, ROWS))(0.7)
    for selected, expected in zip(actual, jax.jit(apply_operations)(0.7), strict=True):
        assert_allclose(selected, np.asarray(expected)[ROWS], atol=1e-5)


@pytest.mark.parametrize("module", [rho_by_covariate, rho_by_group, weights_by_covariate])
def test_example_models_compute_only_the_selected_rows(module):
    args = np.ones((77, 2)), mc.cov_fixed(2), np.arange(77) % 4
    model, _ = bind_model(lambda: module.model(*args))
    with jax.enable_x64(True):
        equations = jax.make_jaxpr(model.compute_parameters)(np.zeros(model.layout.size), ROWS).eqns
    assert not any(77 in x.aval.shape for equation in equations for x in equation.outvars)

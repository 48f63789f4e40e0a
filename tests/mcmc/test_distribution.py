"""MixtureNoise as a NumPyro distribution."""

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from mixcor_ppl import MixtureNoise
from mixcor_ppl.data.matrices import Covariances

U, V = oracle.make_components(3), oracle.draw_correlation(3)
PI = np.array([0.4, 0.1, 0.2, 0.0, 0.2, 0.1])
COMPLETE, _, S, *_ = oracle.simulate_study(6, 3, errors=True)
INCOMPLETE = np.where(np.tri(6, 3, -3), np.nan, COMPLETE)


@pytest.fixture(autouse=True)
def use_strict_settings():
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"):
        yield


def compute_reference(B, V=V, pi=PI, U=U, S=1.0, alpha=0):
    return special.logsumexp(
        oracle.compute_log_densities(np.atleast_2d(B), U, V, S, alpha), 1, b=pi
    )


def compute_with_constants(B, *args, **options):
    """Evaluate under jit with concrete arguments, as in a model with fixed data."""
    return jax.jit(lambda: MixtureNoise(*args, **options).log_prob(B))()


@jax.jit
def compute_with_tracers(B, V, pi, U, S=None):
    return MixtureNoise(V, pi, U, S).log_prob(B)


@pytest.mark.parametrize(
    ("B", "Shat", "alpha"),
    [
        (COMPLETE, None, 0),
        (INCOMPLETE, None, 0),
        (COMPLETE, S, 0.5),
        (INCOMPLETE, S, 1),
        (INCOMPLETE, S[0], 0),
    ],
)
def test_log_prob(B, Shat, alpha):
    expected = compute_reference(B, S=1.0 if Shat is None else Shat, alpha=alpha)
    assert_allclose(compute_with_constants(B, V, PI, U, Shat, alpha), expected, atol=1e-11)


def test_components_provide_their_alpha():
    Ulist = Covariances(enumerate(U), alpha=1)  # as in `fit.Ulist`
    expected = compute_reference(COMPLETE, S=S, alpha=1)
    assert_allclose(compute_with_constants(COMPLETE, V, PI, Ulist, S), expected)
    assert MixtureNoise(V, PI, Ulist, S, alpha=0).alpha == 0


def test_traced_missing_entries_come_from_values_or_standard_errors():
    expected, missing_mask = compute_reference(INCOMPLETE, S=S), np.isnan(INCOMPLETE)
    assert_allclose(compute_with_tracers(COMPLETE, V, PI, U, S), compute_reference(COMPLETE, S=S))
    assert_allclose(
        compute_with_tracers(INCOMPLETE, V, PI, U, np.where(missing_mask, 0, S)),
        expected,
        atol=1e-11,
    )
    for marker in (np.nan, np.inf):
        assert_allclose(
            compute_with_tracers(COMPLETE, V, PI, U, np.where(missing_mask, marker, S)),
            expected,
            atol=1e-11,
        )


def test_a_V_for_each_row():
    Vs = np.array([oracle.make_2x2_correlation(x) for x in np.linspace(-0.9, 0.9, 6)])
    B, U2 = INCOMPLETE[:, :2], U[:, :2, :2]
    expected = [compute_reference(b, v, PI, U2)[0] for b, v in zip(B, Vs, strict=True)]
    assert_allclose(compute_with_constants(B, Vs, PI, U2), expected, atol=1e-11)


@jax.jit
def differentiate_in_V(B, V, U):
    return jax.value_and_grad(
        lambda V: MixtureNoise(V, [0.5, 0.5], U).compute_log_prob(B, True).sum()
    )(V)


@pytest.mark.parametrize("V_shape", [(3, 3), (6, 3, 3)])
@given(st.floats(1e2, 1e7), st.integers(0, 1000))
def test_float32_stays_finite_for_large_singular_components(V_shape, effect_sd, seed):
    rng = np.random.default_rng(seed)
    loadings = effect_sd * rng.standard_normal((3, 1 + seed % 2))
    B = COMPLETE + rng.standard_normal((6, loadings.shape[1])) @ loadings.T
    arrays = B, np.broadcast_to(V, V_shape), [0 * V, loadings @ loadings.T]
    with jax.enable_x64(False):
        value, gradient = differentiate_in_V(*map(np.float32, arrays))
    assert np.isfinite(value) and np.isfinite(gradient).all()


def test_far_tails():
    near_singular = np.where(np.eye(3), 1, 0.999)
    assert_allclose(
        compute_with_tracers(300 * COMPLETE, near_singular, PI, U, S),
        compute_reference(300 * COMPLETE, near_singular, S=S),
    )


def test_eager_evaluation_accepts_a_frame_a_dict_and_lists():
    Ulist = {"null": [[0, 0], [0, 0]], "apart": [[4, 0], [0, 4]]}
    noise = MixtureNoise([[1, 0], [0, 1]], [0.5, 0.5], Ulist, 2, validate_args=True)
    expected = compute_reference(
        INCOMPLETE[:, :2], np.eye(2), [0.5, 0.5], np.array([*Ulist.values()]), 2.0
    )
    assert_allclose(noise.log_prob(oracle.add_labels(INCOMPLETE[:, :2])), expected, atol=1e-11)


def test_batches_broadcast():
    Vs, pis = np.array([V, np.eye(3)])[:, None, None], np.array([PI, PI[::-1], np.roll(PI, 1)])
    Us = np.array([U, 2 * U])[:, None, None]
    noise = MixtureNoise(Vs, pis[:, None], Us, S)
    assert (noise.batch_shape, noise.event_shape) == ((2, 3, 6), (3,))
    expected = [
        [compute_reference(INCOMPLETE, Vs[i, 0, 0], pi, Us[i, 0, 0], S) for pi in pis]
        for i in range(2)
    ]
    assert_allclose(
        compute_with_constants(INCOMPLETE, Vs, pis[:, None], Us, S), expected, atol=1e-11
    )
    assert_allclose(
        compute_with_constants(COMPLETE[0], V, pis, U),
        [compute_reference(COMPLETE[0], pi=pi)[0] for pi in pis],
    )
    draws = jax.eval_shape(lambda: noise.sample(jax.random.key(0), (5,)))
    assert draws.shape[1:] == noise.mean.shape == noise.variance.shape == (2, 3, 6, 3)


def test_distribution_is_a_pytree():
    noise = MixtureNoise(V, PI, U, S, 0.5)
    leaves, structure = jax.tree.flatten(noise)
    restored = jax.tree.unflatten(structure, leaves)
    assert (restored.alpha, restored.batch_shape, len(leaves)) == (0.5, (6,), 4)
    logs = jax.jit(lambda mixture: mixture.log_prob(COMPLETE))(restored)
    assert_allclose(logs, compute_reference(COMPLETE, S=S, alpha=0.5))


@pytest.mark.parametrize("mapped", [False, True])
def test_gradients(mapped):
    def compute_total(V, pi, U):
        if mapped:
            return jax.vmap(lambda b, s: compute_with_tracers(b, V, pi, U, s))(INCOMPLETE, S).sum()
        return MixtureNoise(V, pi, U, S).log_prob(INCOMPLETE).sum()

    point = {"V": V, "pi": PI, "U": U}
    value, gradients = jax.jit(jax.value_and_grad(compute_total, (0, 1, 2)))(V, PI, U)
    assert_allclose(value, compute_reference(INCOMPLETE, S=S).sum())
    rng = np.random.default_rng(0)
    for (name, x), gradient in zip(point.items(), gradients, strict=True):
        steps = np.eye(6) if name == "pi" else rng.standard_normal((3, *x.shape))
        for step in steps if name == "pi" else steps + steps.swapaxes(-1, -2):
            up, down = (
                compute_reference(INCOMPLETE, S=S, **{name: x + h * step}).sum()
                for h in (1e-6, -1e-6)
            )
            assert_allclose((gradient * step).sum(), (up - down) / 2e-6, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("x64", [False, True])
def test_float32_inputs_give_float32_results(x64):
    B, *args = (np.float32(x) for x in (INCOMPLETE, V, PI, U))
    with jax.enable_x64(x64):
        logs = compute_with_constants(B, *args[:2], list(args[2]))
        draws = jax.eval_shape(MixtureNoise(*args).sample, jax.random.key(0))
    assert logs.dtype == draws.dtype == jnp.float32
    assert_allclose(logs, compute_reference(INCOMPLETE), atol=1e-4)


@pytest.mark.parametrize("alpha", [0, 1])
def test_moments_of_draws(alpha):
    standard_errors = np.array([[0.5, 1, 2], [1, np.nan, 1]])
    noise, scale = (
        MixtureNoise(V, PI, U, standard_errors, alpha),
        np.outer(standard_errors[0], standard_errors[0]),
    )
    draws = np.asarray(jax.jit(lambda: noise.sample(jax.random.key(0), (40_000,)))())
    covariances = U * scale**alpha + V * scale
    total = np.einsum("k,kab->ab", PI, covariances)
    sd = np.sqrt(total.diagonal())
    assert_allclose(draws[:, 0].mean(axis=0) / sd, noise.mean[0], atol=0.02)
    assert_allclose((np.cov(draws[:, 0].T) - total) / np.outer(sd, sd), 0, atol=0.05)
    assert_allclose((draws[:, 0, 0] ** 4).mean(), 3 * PI @ covariances[:, 0, 0] ** 2, rtol=0.15)
    assert_allclose(noise.variance[0], sd**2)
    assert (np.isnan(draws) == np.isnan(standard_errors)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"V": np.eye(2)}, "shapes"),
        ({"V": 0.5}, "shapes"),
        ({"pi": PI[:3]}, "shapes"),
        ({"Ulist": U[0]}, "shapes"),
        ({"Ulist": [*U[:5], -np.eye(3)]}, r"Ulist\[5\]"),
        ({"Shat": np.ones(2)}, "Shat"),
        ({"Shat": -S}, "`Shat` must be positive"),
        ({"alpha": 2}, "alpha"),
        ({"pi": np.array([PI, PI]), "Shat": S}, "broadcast"),
        ({"pi": 2 * PI, "validate_args": True}, "pi"),
        ({"V": -V, "validate_args": True}, "V"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(ValueError, match=message):
        MixtureNoise(**({"V": V, "pi": PI, "Ulist": U} | options))


def test_rows_of_the_wrong_length_raise():
    with pytest.raises(ValueError, match="3 values"):
        MixtureNoise(V, PI, U).log_prob(COMPLETE.T)

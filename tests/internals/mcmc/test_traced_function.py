"""Traced functions share compiled code exactly if they have the same operations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mixcor_ppl.mcmc.jax_runtime import jit_in_float64
from mixcor_ppl.mcmc.sampler.splitmix import SPLITMIX64
from mixcor_ppl.mcmc.traced_function import call_traced, trace_function

X = np.array([0.5, 2.0])


def get_structure(function):
    return jax.tree.structure(trace_function(function, X))


@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6))
def test_numbers_change_the_result_but_not_the_structure(scalar, entry):
    array = np.array([entry, 1.0])
    traced = trace_function(lambda x: x * scalar + array, X)
    array[1] = np.nan  # the function has its own copy
    assert_allclose(call_traced(traced, X), X * scalar + [entry, 1], atol=1e-9)
    assert jax.tree.structure(traced) == get_structure(lambda x: x * 3.0 + np.ones(2))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (jnp.sin, jnp.cos),
        (lambda x: x[0], lambda x: x[1]),
        (lambda x: x * x, lambda x: x * jax.lax.stop_gradient(x)),
        (lambda x: {"a": x}, lambda x: {"b": x}),
        (lambda x: jax.jit(lambda y: y + 1.0)(x), lambda x: jax.jit(lambda y: y + (1 + 1e-12))(x)),
    ],
)
def test_other_operations_change_the_structure(first, second):
    assert get_structure(first) != get_structure(second)


def test_a_nested_array_is_never_taken_from_an_earlier_function():
    for array in np.eye(2):
        traced = trace_function(lambda x, array=array: jax.jit(lambda y: y + array)(x), X)
        assert_allclose(call_traced(traced, X), X + array)


def test_splitmix_gives_the_reference_sequence():
    """These are the first outputs of the published algorithm for the seed 0."""
    draw_bits = jit_in_float64(lambda: jax.random.bits(jax.random.key(0, impl=SPLITMIX64), (3,)))
    assert draw_bits().tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]

"""SplitMix64 as a JAX random number generator.

NUTS uses its key in many places. With JAX's default generator, those are a third of the compiled
code. See Steele, Lea and Flood (2014), "Fast splittable pseudorandom number generators".
"""

from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl

from ...likelihood.linalg import Array

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_MIXING_STEPS = (30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB))


def _generate(key: Array, indices: Array) -> Array:
    """Return the 64-bit outputs at `indices` of the sequence whose seed is `key` (2,)."""
    x = jax.lax.bitcast_convert_type(key, jnp.uint64) + (jnp.uint64(indices) + 1) * _INCREMENT
    for shift, multiplier in _MIXING_STEPS:
        x = (x ^ (x >> shift)) * multiplier
    return x ^ (x >> 31)


def _generate_array(key: Array, shape: tuple[int, ...]) -> Array:
    return _generate(key, jnp.arange(prod(shape)).reshape(shape))


def _to_key(seed: Array) -> Array:
    return jax.lax.bitcast_convert_type(jnp.uint64(seed), jnp.uint32)


SPLITMIX64 = define_prng_impl(
    key_shape=(2,),
    seed=_to_key,
    split=lambda key, shape: _to_key(_generate_array(key, shape)),
    # The complement keeps these keys apart from those of `split`.
    fold_in=lambda key, index: _to_key(_generate(key, ~jnp.uint64(index) - 1)),
    random_bits=lambda key, width, shape: _generate_array(key, shape).astype(f"uint{width}"),
    name="splitmix64",
)

"""Runs JAX code in double precision, safely with respect to threads, signals and forks."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from math import ceil, prod
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from ..runtime.forks import check_not_forked

# NumPyro keeps its effect handlers on one global stack, so only one thread may run a model.
HANDLER_LOCK = threading.RLock()

DRAWS_PER_CALL = 10  # Performance only. With a fixed number, `map_over_draws` compiles once.


def run_in_float64[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Decorate a function to run in double precision, outside the main thread.

    Only the main thread receives signals. If one interrupts a compilation, the compiler keeps
    running, and the process crashes on exit.
    """

    @wraps(function)
    def run_in_worker(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        check_not_forked()
        device = jax.config.values["jax_default_device"]

        def call_function() -> Result:
            with jax.enable_x64(True), jax.default_device(device):
                return function(*args, **kwargs)

        if threading.current_thread() is not threading.main_thread():
            return call_function()
        pool = ThreadPoolExecutor(1)
        try:
            return pool.submit(call_function).result()
        finally:
            pool.shutdown(wait=False)  # the interpreter joins the thread on exit

    return run_in_worker


def jit_in_float64(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function in double precision. The result returns NumPy arrays."""
    jitted = jax.jit(function, **options)
    return run_in_float64(lambda *args: jax.device_get(jitted(*args)))


def map_over_draws(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function(model, draw, *args)` in double precision, for any number of draws.

    The result takes a pytree of draws (..., any length), and returns NumPy arrays with the same
    leading dimensions.
    """

    @jax.jit
    @wraps(function)
    def map_batch(model: Any, draws: Any, *args: Any) -> Any:
        return jax.lax.map(lambda draw: function(model, draw, *args), draws)

    @run_in_float64
    def map_draws(model: Any, draws: Any, *args: Any) -> Any:
        shape = jax.tree.leaves(draws)[0].shape[:-1]
        draw_count = prod(shape)
        draws = jax.tree.map(lambda x: x.reshape(draw_count, x.shape[-1]), draws)
        indices = np.resize(range(draw_count), (ceil(draw_count / DRAWS_PER_CALL), DRAWS_PER_CALL))
        batches = (jax.tree.map(itemgetter(batch), draws) for batch in indices)
        model, args = jax.device_put((model, args))

        def concatenate_batches(*arrays: jax.Array) -> np.ndarray:
            return np.concatenate(arrays)[:draw_count].reshape((*shape, *arrays[0].shape[1:]))

        return jax.tree.map(concatenate_batches, *[map_batch(model, x, *args) for x in batches])

    return map_draws


compute_shapes = run_in_float64(jax.eval_shape)


def is_traced(*values: Any) -> bool:
    """Return whether any of these pytrees contains a JAX tracer."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def make_array_views(values: Any) -> Any:
    """Replace each NumPy array in nested dicts, lists and tuples by a new view of itself.

    JAX caches a conversion by the array's identity. An array that it has converted to single
    precision would otherwise break a later trace in double precision.
    """
    if type(values) is dict:
        return {key: make_array_views(value) for key, value in values.items()}
    if type(values) in (list, tuple):
        return type(values)(map(make_array_views, values))
    return values.view() if isinstance(values, np.ndarray) else values

"""Runs BlackJAX's NUTS kernel and dual averaging, in one thread per chain.

The target, the step size and the number of draws are arguments of the compiled code, so the
search for a centre, the warm-up, the retained draws and later calls with equal shapes all share one
compilation.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.step_size import dual_averaging_adaptation
from blackjax.mcmc.hmc import HMCState

from ...likelihood.linalg import Array
from ...runtime.parallel import count_cores
from ..jax_runtime import jit_in_float64, run_in_float64
from .splitmix import SPLITMIX64
from .target import Target

type ProgressCallback = Callable[[int], object]  # receives the number of newly completed draws

MAX_TREE_DEPTH = 10  # the default of NumPyro and BlackJAX
# Above the usual 0.8, since the curvature is higher near zero weights than in the typical set.
TARGET_ACCEPT = 0.9
_CHUNK_DRAWS = 50  # Performance only. Draws between returns to Python, for progress and Ctrl-C.

_start_adaptation = jit_in_float64(dual_averaging_adaptation(TARGET_ACCEPT)[0])


class Chains(NamedTuple):
    """The state of the chains between calls of `advance_chains`."""

    positions: np.ndarray  # (chain, D)
    step_size: float
    rng: np.random.Generator  # the source of their random keys
    target_accept: float = TARGET_ACCEPT
    max_tree_depth: int = MAX_TREE_DEPTH


class Draws(NamedTuple):
    """Arrays with leading dimensions (chain, draw). The statistics have ArviZ's names."""

    position: Array
    gradient: Array
    lp: Array
    energy: Array
    acceptance_rate: Array
    n_steps: Array
    tree_depth: Array
    diverging: Array
    step_size: Array


class _Request(NamedTuple):
    """The arguments of one call of `_run_chunk`, apart from the target and the state."""

    size: Array  # of draws or evaluations
    key: Array = np.zeros(2, np.uint32)
    target_accept: Array = np.float64(TARGET_ACCEPT)
    adapt: Array = np.False_
    evaluate: Array = np.False_


@run_in_float64
def evaluate_target(target: Target, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log density and its gradient at positions (count, D).

    The log density is -inf unless both are finite.
    """
    state = HMCState(positions[0], np.float64(0), positions[0])
    adaptation, chunks = _start_adaptation(np.float64(1)), []
    for start in range(0, len(positions), _CHUNK_DRAWS):
        batch = positions[start : start + _CHUNK_DRAWS]
        request = _Request(np.int64(len(batch)), evaluate=np.True_)
        padded = np.resize(batch, (_CHUNK_DRAWS, batch.shape[1]))
        *_, draws = _run_chunk(target, state, adaptation, request, padded, MAX_TREE_DEPTH)
        chunks.append([np.asarray(x)[: len(batch)] for x in (draws.lp, draws.gradient)])
    log_density, gradient = map(np.concatenate, zip(*chunks, strict=True))
    is_finite = np.isfinite(log_density) & np.isfinite(gradient).all(axis=1)
    return np.where(is_finite, log_density, -np.inf), gradient


def advance_chains(
    target: Target,
    chains: Chains,
    draw_count: int,
    report_progress: ProgressCallback = lambda _: None,
    adapt: bool = False,
) -> tuple[Chains, Draws]:
    """Take `draw_count` draws (at least one) in each chain, in parallel.

    With `adapt`, each chain tunes its step size by dual averaging, and the returned step size is
    the geometric mean of their results.
    """
    chain_count, chunk_count = len(chains.positions), ceil(draw_count / _CHUNK_DRAWS)
    keys = chains.rng.integers(2**32, size=(chain_count, chunk_count, 2), dtype=np.uint32)
    log_densities, gradients = evaluate_target(target, chains.positions)
    unused_positions = np.zeros((_CHUNK_DRAWS, chains.positions.shape[1]))
    initial_adaptation = _start_adaptation(np.float64(chains.step_size))
    cancelled = threading.Event()

    @run_in_float64
    def run_chain(chain: int) -> tuple[float, Draws]:
        state = HMCState(chains.positions[chain], log_densities[chain], gradients[chain])
        adaptation, chunks, device_target = initial_adaptation, [], jax.device_put(target)
        for start, key in zip(range(0, draw_count, _CHUNK_DRAWS), keys[chain], strict=True):
            if cancelled.is_set():
                raise InterruptedError
            size = min(_CHUNK_DRAWS, draw_count - start)
            request = _Request(
                np.int64(size), key, np.float64(chains.target_accept), np.bool_(adapt)
            )
            state, adaptation, chunk = _run_chunk(
                device_target, state, adaptation, request, unused_positions, chains.max_tree_depth
            )
            chunks.append([np.asarray(values)[:size] for values in chunk])
            report_progress(size)
        draws = Draws(*map(np.concatenate, zip(*chunks, strict=True)))
        return float(adaptation.log_step_size_avg), draws

    with ThreadPoolExecutor(min(count_cores(), chain_count)) as pool:
        try:
            results = list(pool.map(run_chain, range(chain_count)))
        finally:
            cancelled.set()
    log_step_sizes, draws = jax.tree.map(lambda *arrays: np.stack(arrays), *results)
    step_size = float(np.exp(log_step_sizes.mean())) if adapt else chains.step_size
    return chains._replace(positions=draws.position[:, -1], step_size=step_size), draws


@partial(jax.jit, static_argnums=5)
def _run_chunk(
    target: Target,
    state: HMCState,
    adaptation: Any,
    request: _Request,
    positions: Array,
    max_tree_depth: int,
) -> tuple[HMCState, Any, Draws]:
    """Take transitions, or evaluate the target at `positions`. The result has _CHUNK_DRAWS rows.

    An evaluation is a leapfrog step of size 0 from an infinite density, after which the trajectory
    ends as a divergence. A separate function would compile the gradient a second time.
    """
    kernel, unit_metric = blackjax.nuts.build_kernel(), jnp.ones_like(state.position)
    update_adaptation = dual_averaging_adaptation(request.target_accept)[1]
    keys = jax.random.split(jax.random.wrap_key_data(request.key, impl=SPLITMIX64), _CHUNK_DRAWS)

    def select(condition: Array, if_true: Any, if_false: Any) -> Any:
        return jax.tree.map(partial(jnp.where, condition), if_true, if_false)

    def take_transition(index: Array, carry: tuple) -> tuple:
        state, adaptation, draws = carry
        state = select(request.evaluate, HMCState(positions[index], jnp.inf, 0.0), state)
        step_size = jnp.where(request.evaluate, 0.0, jnp.exp(adaptation.log_step_size))
        state, info = kernel(
            keys[index], state, target.compute_log_density, step_size, unit_metric, max_tree_depth
        )
        left, right = info.trajectory_leftmost_state, info.trajectory_rightmost_state
        end = select(left.logdensity == jnp.inf, right, left)
        evaluated = HMCState(end.position, end.logdensity, end.logdensity_grad)
        state = select(request.evaluate, evaluated, state)
        updated = update_adaptation(adaptation, info.acceptance_rate)
        adaptation = select(request.adapt, updated, adaptation)
        draw = Draws(
            position=state.position,
            gradient=state.logdensity_grad,
            lp=state.logdensity,
            energy=info.energy,
            acceptance_rate=info.acceptance_rate,
            n_steps=info.num_integration_steps,
            tree_depth=info.num_trajectory_expansions,
            diverging=info.is_divergent,
            step_size=step_size,
        )
        return state, adaptation, jax.tree.map(lambda xs, x: xs.at[index].set(x), draws, draw)

    vectors = jnp.zeros((_CHUNK_DRAWS, len(state.position)))
    floats, integers, flags = (jnp.zeros(_CHUNK_DRAWS, dtype) for dtype in (float, int, bool))
    buffers = Draws(vectors, vectors, floats, floats, floats, integers, integers, flags, floats)
    return jax.lax.fori_loop(0, request.size, take_transition, (state, adaptation, buffers))

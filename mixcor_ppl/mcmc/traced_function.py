"""`TracedFunction`: a Python function as a pytree, so that equal computations compile once.

JAX caches compiled code by the identity of a function, and embeds the arrays that it closes over.
Here those arrays are the pytree's leaves, and the rest is compared by its operations.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal, Var

from ..likelihood.linalg import Array
from .jax_runtime import jit_in_float64, map_over_draws, run_in_float64
from .row_slicing import RowAxis, evaluate_rows


@dataclass(frozen=True)
class _Program:
    """The fields of a jaxpr that `evaluate_rows` reads, and the structure of its outputs."""

    constvars: list[Var] = field(compare=False)
    invars: list[Var] = field(compare=False)
    eqns: list[Any] = field(compare=False)
    outvars: list[Any] = field(compare=False)
    output_tree: Any
    text: str = ""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TracedFunction:
    """A function's operations, and its own copy of every number that it reads."""

    constants: list[Array]
    program: _Program = field(metadata={"static": True})

    def __call__(self, *args: Any, axes: list[RowAxis] | None = None, rows: Array = None) -> Any:
        """Evaluate the function. An output with an entry in `axes` has only `rows` along it."""
        axes = axes or [None] * len(self.program.outvars)
        outputs = evaluate_rows(self.program, self.constants, jax.tree.leaves(args), axes, rows)
        return self.program.output_tree.unflatten(map(jnp.asarray, outputs))

    @property
    def shapes(self) -> Any:
        return self.program.output_tree.unflatten(x.aval for x in self.program.outvars)

    def select(self, get_outputs: Callable[[Any], Any]) -> TracedFunction:
        """Return the function that computes only a part of the outputs, for use under jit."""
        selection = get_outputs(self.program.output_tree.unflatten(self.program.outvars))
        outvars, output_tree = jax.tree.flatten(selection)
        program = replace(self.program, outvars=outvars, output_tree=output_tree)
        return TracedFunction(self.constants, program)


@run_in_float64
def trace_function(function: Callable[..., Any], *args: Any) -> TracedFunction:
    """Run `function` once, on tracers like `args`."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    jaxpr = traced.jaxpr
    constvars, constants = list(jaxpr.constvars), [np.array(x) for x in traced.consts]

    def hoist_float(operand: Any) -> Any:
        aval = operand.aval
        if not (isinstance(operand, Literal) and aval.dtype.kind == "f"):
            return operand
        constvars.append(Var(aval))
        constants.append(np.array(operand.val, aval.dtype))
        return constvars[-1]

    equations = [x.replace(invars=[*map(hoist_float, x.invars)]) for x in jaxpr.eqns]
    outvars = [*map(hoist_float, jaxpr.outvars)]
    program = _Program(constvars, jaxpr.invars, equations, outvars, jax.tree.structure(shapes))

    # The jaxpr's text omits nested constants, and the lowered text omits derivative rules.
    def evaluate(constants: list[Array], args: Any) -> Any:
        return TracedFunction(constants, program)(*args)

    retraced = jax.jit(evaluate, keep_unused=True).trace(constants, args)
    text = f"{retraced.jaxpr}\n{retraced.lower().as_text()}"
    return TracedFunction(jax.device_put(constants), replace(program, text=text))


@jit_in_float64
def call_traced(function: TracedFunction, *args: Any) -> Any:
    return function(*args)


@map_over_draws
def map_traced(function: TracedFunction, args: tuple) -> Any:
    return function(*args)

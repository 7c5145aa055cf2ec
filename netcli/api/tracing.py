"""Calling a Python function on variables, to get the graph that it builds."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netcli.backends import variables_of
from netcli.graph import Array, Node, Program, ShapeError, as_node, float_default, variable
from netcli.graph.leaves import supported
from netcli.graph.loops import fresh_variable
from netcli.graph.trees import Structure, flatten, unflatten
from netcli.ops.random import random_stream

KEY = variable("key", (), np.int64)  # of a call's random draws

# The states that the function being traced has touched, each with its value so far.
_states: ContextVar["dict[State, Node] | None"] = ContextVar("states", default=None)


class State:
    """An array that lasts from call to call of a compiled function, such as a running mean.

    Inside the function, `get` and `set` take effect in the order in which they are written.
    Outside it, `value` is the NumPy array.
    """

    def __init__(self, value: ArrayLike) -> None:
        self.value: Array = as_arrays([value])[0].copy()
        self._variable = fresh_variable(self.value.shape, self.value.dtype)

    def get(self) -> Node:
        return self._current().setdefault(self, self._variable)

    def set(self, value: Node | ArrayLike) -> None:
        old = self._variable
        new = as_node(value, [old])
        if (new.shape, new.dtype) != (old.shape, old.dtype):
            raise ShapeError(f"a state of {old.dtype}{list(old.shape)} cannot be set to {new}")
        self._current()[self] = new

    def _current(self) -> "dict[State, Node]":
        if (states := _states.get()) is None:
            raise RuntimeError("`get` and `set` work under `jit`; outside it, use `value`")
        return states


@dataclass(frozen=True)
class Trace:
    inputs: list[Node]
    program: Program
    structure: Structure  # of the result
    states: dict[Node, State]  # by variable


def is_tracing() -> bool:
    return _states.get() is not None


def _float_for(leaves: Sequence[Any]) -> type:
    """Python's floats, and ops that make floats, follow any float64 argument."""
    return (
        np.float64 if any(getattr(x, "dtype", None) == np.float64 for x in leaves) else np.float32
    )


def as_arrays(leaves: Sequence[Any]) -> list[Array]:
    arrays = []
    for leaf in leaves:
        array = np.asarray(leaf, order="C")
        is_weak = array.dtype.kind == "f" and not hasattr(leaf, "dtype")
        arrays.append(array.astype(_float_for(leaves)) if is_weak else array)
        supported(array.dtype)
    return arrays


def trace(
    function: Callable[..., Any],
    structure: Structure,
    arrays: Sequence[Array],
    training: bool = True,
) -> Trace:
    """`structure` is that of the pair of positional and keyword arguments."""
    inputs = [variable(f"input {i}", x.shape, x.dtype) for i, x in enumerate(arrays, 1)]
    arguments, keywords = unflatten(structure, inputs)
    touched: dict[State, Node] = {}
    token = _states.set(touched)
    try:
        with float_default(_float_for(arrays)), random_stream(KEY, training):
            results, result_structure = flatten(function(*arguments, **keywords))
            outputs = [as_node(result) for result in results]
    finally:
        _states.reset(token)
    states = {state._variable: state for state in touched}
    program = Program(outputs, {x: touched[s] for x, s in states.items() if touched[s] is not x})
    if not set(variables_of(program)) <= {KEY, *inputs, *states}:
        raise RuntimeError(
            "a node from inside `scan`, or from another call, was used outside it; "
            "return it instead, and keep a state in the carry"
        )
    return Trace(inputs, program, result_structure, states)

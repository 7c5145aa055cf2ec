"""Trace a Python function: call it on variables and record the graph that it builds."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netcli import ops
from netcli.backends import variables_of
from netcli.graph import Array, Node, Program, Shape, ShapeError, as_node, float_default, variable
from netcli.graph.context import set_context
from netcli.graph.leaves import as_dtype
from netcli.graph.loops import fresh_variable
from netcli.graph.trees import Structure, flatten, paths, unflatten
from netcli.ops.loops import is_in_loop
from netcli.ops.streams import random_stream

RANDOM_KEY = variable("key", (), np.int64)  # seeds the random ops of one call

# The states that the function being traced has used, with their current values.
_states: ContextVar["dict[State, Node] | None"] = ContextVar("states", default=None)


class State:
    """An array that persists between calls of a compiled function, such as a running mean.

    Inside the function, `get` and `set` take effect in program order. Outside it, `value` is the
    NumPy array.
    """

    def __init__(self, value: ArrayLike) -> None:
        self._value = as_arrays([value])[0].copy()
        self._variable = fresh_variable(self._value.shape, self._value.dtype)

    @property
    def value(self) -> Array:
        return self._value

    @value.setter
    def value(self, value: ArrayLike) -> None:
        array = np.array(value, self._variable.dtype, order="C")
        self._require_shape(array.shape)
        self._value = array

    def get(self) -> Node:
        """Return the current value as a node."""
        return self._current().setdefault(self, self._variable)

    def set(self, value: Node | ArrayLike) -> None:
        """Set the value, cast to the state's dtype. An integer state rejects floats."""
        states, old = self._current(), self._variable
        new = as_node(value, [old])
        if is_in_loop.get():
            raise RuntimeError("a state cannot be set inside `scan`: keep its value in the carry")
        if not np.can_cast(new.dtype, old.dtype, "same_kind"):
            raise ShapeError(f"a state of {old.dtype} cannot be set to {new.dtype}")
        self._require_shape(new.shape)
        states[self] = ops.astype(new, old.dtype)

    def _require_shape(self, shape: Shape) -> None:
        if shape != self._variable.shape:
            raise ShapeError(f"a state of shape {self._variable.shape} cannot be set to {shape}")

    def _current(self) -> "dict[State, Node]":
        if (states := _states.get()) is None:
            raise RuntimeError("`get` and `set` work under `jit`; outside it, use `value`")
        return states


@dataclass(frozen=True)
class Trace:
    """A traced function: its input variables, its program and the states that it uses."""

    inputs: list[Node]
    program: Program
    structure: Structure  # of the result
    states: dict[Node, State]  # by variable

    def update_states(self, values: dict[Node, Array]) -> None:
        """Store these arrays in the states without copying. The caller must not keep them."""
        for x, state in self.states.items():
            state._value = values[x]


def is_tracing(leaves: Sequence[Any]) -> bool:
    """Return whether a call with these arguments is part of a larger graph."""
    return _states.get() is not None or any(isinstance(leaf, Node) for leaf in leaves)


def _default_float(leaves: Sequence[Any]) -> type:
    """Return float64 if any argument is float64, and otherwise float32.

    This is the dtype of Python floats, and of ops that create floats.
    """
    return (
        np.float64 if any(getattr(x, "dtype", None) == np.float64 for x in leaves) else np.float32
    )


def as_arrays(leaves: Sequence[Any]) -> list[Array]:
    arrays, weak_float = [], _default_float(leaves)
    for leaf in leaves:
        if (array := np.asarray(leaf, order="C")).dtype.kind not in "biuf":
            raise TypeError(f"a compiled function takes arrays and numbers, but got {leaf!r}")
        is_weak = array.dtype.kind == "f" and not hasattr(leaf, "dtype")
        arrays.append(array.astype(weak_float) if is_weak else array)
        as_dtype(array.dtype)
    return arrays


def trace(
    function: Callable[..., Any],
    structure: Structure,
    arrays: Sequence[Array],
    training: bool = True,
) -> Trace:
    """Trace `function`. `structure` describes the pair `(arguments, keywords)`."""
    (_, positional), (_, named) = structure[1]
    names = [f"arguments{path}" for path in paths(positional) + paths(named)]
    inputs = [variable(name, x.shape, x.dtype) for name, x in zip(names, arrays, strict=True)]
    arguments, keywords = unflatten(structure, inputs)
    touched: dict[State, Node] = {}
    with (
        set_context(_states, touched),
        float_default(_default_float(arrays)),
        random_stream(RANDOM_KEY, training),
    ):
        results, result_structure = flatten(function(*arguments, **keywords))
        outputs = [as_node(result) for result in results]
    states = {state._variable: state for state in touched}
    program = Program(outputs, {x: touched[s] for x, s in states.items() if touched[s] is not x})
    if not set(variables_of(program)) <= {RANDOM_KEY, *inputs, *states}:
        raise RuntimeError("a node from inside `scan`, or from another call, was used outside it")
    return Trace(inputs, program, result_structure, states)

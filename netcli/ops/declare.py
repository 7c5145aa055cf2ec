"""The three ways to declare an op: `elementwise`, `primitive` and `composite`.

A name that starts with an underscore is an internal op, left out of the registry.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args

import numpy as np

from netcli import ops
from netcli.graph import (
    DType,
    Node,
    Op,
    ShapeError,
    as_node,
    default_float,
    float_default,
    registry,
)
from netcli.graph.forms import Elementwise, Form
from netcli.graph.op import Pullback
from netcli.graph.samples import Sample

Result = TypeVar("Result")

# An array argument that stays whole: `take(x, 0)` must not turn its 0 into a float to suit `x`.
Exact = Annotated[Node, "exact"]


def register(op: Op[Result]) -> Op[Result]:
    if op.name in registry:
        raise ValueError(f"there is already an op called {op.name}")
    if not op.name.startswith("_"):
        registry[op.name] = op
    return op


def primitive(
    *,
    meaning: Callable[..., Any],
    form: Form,
    pullback: Pullback | None = None,
    samples: Sequence[Sample] = (),
) -> Callable[[Callable[..., Node]], Op[Node]]:
    """Declare an op by its shape rule, a function that checks the arguments and makes the node."""

    def declare(rule: Callable[..., Node]) -> Op[Node]:
        @functools.wraps(rule)
        def build(*arguments: Any, **keywords: Any) -> Node:
            bound = _bind(rule, arguments, keywords)
            return rule(*bound.args, **bound.kwargs)

        summary = inspect.getdoc(rule) or ""
        differentiable = pullback is not None
        return register(
            Op(rule.__name__, summary, build, meaning, form, pullback, differentiable, samples)
        )

    return declare


def composite(
    *,
    samples: Sequence[Sample] = (),
    pullback: Pullback | None = None,
    differentiable: bool = True,
    edges: Sequence[float] = (),
    whole: bool = True,
) -> Callable[[Callable[..., Result]], Op[Result]]:
    """Declare an op by its definition. It stays one node until the rewrite rules have seen it.

    Its derivative is that of the definition, unless a `pullback` is cheaper or more stable.
    A definition that draws random numbers must run only once, so it is not kept `whole`.
    """

    def declare(definition: Callable[..., Result]) -> Op[Result]:
        @functools.wraps(definition)
        def build(*arguments: Any, **keywords: Any) -> Any:
            bound = _bind(definition, arguments, keywords)
            result = definition(*bound.args, **bound.kwargs)
            # Several results are several nodes.
            return (
                _wrap(op, definition, bound, result)
                if whole and isinstance(result, Node)
                else result
            )

        name, summary = definition.__name__, inspect.getdoc(definition) or ""
        op = Op(name, summary, build, None, None, pullback, differentiable, samples, edges)
        return register(op)

    return declare


Operands = Literal["number", "float", "bool", "any"]


def elementwise(
    *,
    name: str,
    summary: str,
    meaning: Callable[..., Any],
    kernel: str,
    derivative: Callable[..., Any] | None = None,
    operands: Operands = "number",
    result: type | None = None,
    dear: bool = False,
    samples: Sequence[Sample] = (),
    edges: Sequence[float] = (),
) -> Op[Node]:
    """Declare an op on single elements, and get broadcasting, promotion and the chain rule.

    `kernel` names the operands, as in `{a} + {b}`. `derivative` takes them and the result, and
    gives a slope for each: a node, a number, None, or a bool node that selects the cotangent.
    """
    names = sorted({part.partition("}")[0] for part in kernel.split("{")[1:]})
    positional = inspect.Parameter.POSITIONAL_ONLY
    signature = inspect.Signature([inspect.Parameter(name, positional) for name in names])

    def build(*arguments: Any) -> Node:
        if len(arguments) != len(names):
            raise TypeError(f"{name} takes {signature}, but was given {len(arguments)} arguments")
        inputs = broadcast(name, promote(as_nodes(arguments), operands))
        dtype = np.dtype(result) if result else inputs[0].dtype
        return Node.of(op, inputs, inputs[0].shape, dtype)

    def pullback(cotangent: Node, result: Node, *inputs: Node) -> list[Node | None]:
        assert derivative
        slopes = derivative(*inputs, result)
        return [_chain(cotangent, slope) for slope in (slopes if len(names) > 1 else [slopes])]

    build.__signature__ = signature  # type: ignore[attr-defined]
    form = Elementwise(kernel.format(**{name: f"{{{i}}}" for i, name in enumerate(names)}), dear)
    differentiable = derivative is not None
    chain_rule = pullback if differentiable else None
    op = Op(name, summary, build, meaning, form, chain_rule, differentiable, samples, edges)
    return register(op)


def _chain(cotangent: Node, slope: Node | float | None) -> Node | None:
    if slope is None:
        return None
    if isinstance(slope, Node):
        return cotangent * slope if slope.is_float else ops.where(slope, cotangent, 0)
    return cotangent if slope == 1 else -cotangent if slope == -1 else cotangent * slope


def as_nodes(values: Sequence[Any]) -> list[Node]:
    """`values` as nodes, Python's numbers taking their dtype from the arrays among them."""
    typed = [as_node(x) for x in values if isinstance(x, Node | np.ndarray | np.generic)]
    return [as_node(value, typed) for value in values]


def promote(nodes: Sequence[Node], operands: Operands = "any") -> list[Node]:
    """`nodes` in one dtype. Unlike in NumPy, an integer never widens a float."""
    floats = [node.dtype for node in nodes if node.is_float]
    dtype: DType = np.result_type(*(floats or [node.dtype for node in nodes]))
    if operands == "bool":
        dtype = np.dtype(bool)
    elif operands == "float" and not floats:
        dtype = default_float()
    elif operands == "number" and dtype.itemsize == 1:
        dtype = np.dtype(np.int64)
    return [ops.astype(node, dtype) for node in nodes]


def broadcast(name: str, nodes: Sequence[Node]) -> list[Node]:
    """`nodes` in one shape, for the op called `name`."""
    shapes = [node.shape for node in nodes]
    if len(set(shapes)) == 1:
        return list(nodes)
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ShapeError(f"{name} cannot broadcast {' with '.join(map(str, shapes))}") from None
    return [ops.broadcast_to(node, shape) for node in nodes]


@functools.cache
def _parameters(function: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, str]]:
    """The signature, and which of its parameters take an array ("one", "exact") or "several"."""
    signature = inspect.signature(function, eval_str=True)
    kinds = {}
    for name, parameter in signature.parameters.items():
        annotation = parameter.annotation
        if Exact in (annotation, *get_args(annotation)):
            kinds[name] = "exact"
        elif annotation == Sequence[Node] or parameter.kind is parameter.VAR_POSITIONAL:
            kinds[name] = "several"
        elif Node in (annotation, *get_args(annotation)):
            kinds[name] = "one"
    return signature, kinds


def _bind(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> inspect.BoundArguments:
    """Match arguments to parameters, making a node of each one that is annotated as such."""
    signature, kinds = _parameters(function)
    try:
        bound = signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise TypeError(f"{function.__name__}: {error}") from None
    bound.apply_defaults()
    given = bound.arguments
    operands = [given[name] for name, kind in kinds.items() if kind == "one"]
    operands += [x for name, kind in kinds.items() if kind == "several" for x in given[name]]
    typed = [as_node(x) for x in operands if isinstance(x, Node | np.ndarray | np.generic)]
    for name, kind in kinds.items():
        if kind == "several":
            given[name] = tuple(as_node(x, typed) for x in given[name])
        elif given[name] is not None:
            given[name] = as_node(given[name], typed if kind == "one" else ())
    return bound


@dataclass(frozen=True)
class _Slot:
    """Stands for a composite's input among its arguments."""

    position: int


def _wrap(
    op: Op[Any], definition: Callable[..., Any], bound: inspect.BoundArguments, expansion: Node
) -> Node:
    """The one node that stands for a composite's `expansion`."""
    signature, kinds = _parameters(definition)
    inputs: list[Node] = []

    def hollow(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(hollow, value))
        if value is None:
            return None
        inputs.append(value)
        return _Slot(len(inputs) - 1)

    arguments = {name: hollow(x) if name in kinds else x for name, x in bound.arguments.items()}
    if any(expansion is x for x in inputs):
        return expansion
    dtype = default_float()

    def define(inputs: Sequence[Node]) -> Node:
        def fill(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(fill, value))
            return inputs[value.position] if isinstance(value, _Slot) else value

        call = inspect.BoundArguments(signature, {name: fill(x) for name, x in arguments.items()})
        with float_default(dtype):
            result: Node = definition(*call.args, **call.kwargs)
        return result

    attributes = {name: value for name, value in arguments.items() if name not in kinds}
    return Node.defined(op, inputs, attributes, define, expansion)

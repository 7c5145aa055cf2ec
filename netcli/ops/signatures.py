"""Binds an op's arguments to its signature. Parameters annotated as nodes take arrays."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from netcli.graph import DType, Node, Op, as_node, default_float, float_default
from netcli.graph.stability import is_stabilising, stabilising
from netcli.graph.trees import flatten
from netcli.ops.promotion import typed_nodes
from netcli.ops.streams import random_stream

# An array argument whose integers are not promoted: the 0 in `take(x, 0)` must not become a float.
Unpromoted = Annotated[Node, "exact"]


def takes_arrays(parameter: inspect.Parameter) -> bool:
    """Return whether `parameter` takes a sequence of arrays."""
    several = (Sequence[Node], list[Node], tuple[Node, ...])
    return parameter.annotation in several or parameter.kind is parameter.VAR_POSITIONAL


def takes_array(parameter: inspect.Parameter) -> bool:
    """Return whether `parameter` takes any arrays. Elementwise operands have no annotations."""
    annotation = parameter.annotation
    is_operand = annotation is parameter.empty and parameter.kind is parameter.POSITIONAL_ONLY
    members = (annotation, *get_args(annotation))
    members += tuple(inner for member in members for inner in get_args(member))
    return is_operand or takes_arrays(parameter) or Node in members


@functools.cache
def _parameters(function: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, str]]:
    """Return the signature, and each array parameter's kind: "one", "exact" or "several"."""
    signature = inspect.signature(function, eval_str=True)
    kinds = {}
    for name, parameter in signature.parameters.items():
        annotation = parameter.annotation
        if Unpromoted in (annotation, *get_args(annotation)):
            kinds[name] = "exact"
        elif takes_arrays(parameter):
            kinds[name] = "several"
        elif Node in (annotation, *get_args(annotation)):
            kinds[name] = "one"
    return signature, kinds


def _is_optional(parameter: inspect.Parameter) -> bool:
    return parameter.default is None or type(None) in get_args(parameter.annotation)


def is_ready(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> bool:
    """Return whether `bind` would change nothing: every argument is given, and arrays are nodes."""
    signature, kinds = _parameters(function)
    return (
        not keywords
        and len(arguments) == len(signature.parameters)
        and all(
            name not in kinds or (isinstance(x, Node) and kinds[name] != "several")
            for name, x in zip(signature.parameters, arguments, strict=True)
        )
    )


def bind(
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
    typed = typed_nodes(operands)
    for name, kind in kinds.items():
        if kind == "several":
            given[name] = tuple(as_node(x, typed) for x in given[name])
        elif given[name] is not None or not _is_optional(signature.parameters[name]):
            keeps_dtype = kind == "exact" and not as_node(given[name]).is_float
            given[name] = as_node(given[name], () if keeps_dtype else typed)
    return bound


@dataclass(frozen=True)
class Slot:
    """A placeholder among a composite's arguments for its input at `position`."""

    position: int


@dataclass(frozen=True)
class Definition:
    """A call of a composite, as a function of its inputs."""

    function: Callable[..., Any]
    arguments: dict[str, Any]
    float_dtype: DType
    is_stable: bool

    def __call__(self, inputs: Sequence[Node]) -> Node:
        call = fill_slots(self.function, self.arguments, inputs)
        with float_default(self.float_dtype), stabilising(self.is_stable), random_stream(None):
            result: Node = self.function(*call.args, **call.kwargs)
        return result


def fill_slots(
    function: Callable[..., Any], arguments: dict[str, Any], inputs: Sequence[Node]
) -> inspect.BoundArguments:
    """Bind `arguments` to `function`, with each `Slot` replaced by its input."""

    def filled(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(filled, value))
        return inputs[value.position] if isinstance(value, Slot) else value

    call = _parameters(function)[0].bind_partial()
    call.arguments.update({name: filled(value) for name, value in arguments.items()})
    return call


def nodes_are_annotated(function: Callable[..., Any], bound: inspect.BoundArguments) -> bool:
    """Return whether every node among the arguments is for a parameter annotated as one."""
    kinds = _parameters(function)[1]
    settings = [value for name, value in bound.arguments.items() if name not in kinds]
    return not any(isinstance(leaf, Node) for leaf in flatten(settings)[0])


def wrap_composite(
    op: Op[Any], function: Callable[..., Any], bound: inspect.BoundArguments, expansion: Node
) -> Node:
    """Return the single node that represents a call of a composite with this `expansion`."""
    kinds = _parameters(function)[1]
    inputs: list[Node] = []

    def to_slots(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(to_slots, value))
        if value is None:
            return None
        inputs.append(value)
        return Slot(len(inputs) - 1)

    arguments = {name: to_slots(x) if name in kinds else x for name, x in bound.arguments.items()}
    if op.differentiable and not op.pullback and any(expansion is x for x in inputs):
        return expansion
    attributes = {name: value for name, value in arguments.items() if name not in kinds}
    definition = Definition(function, arguments, default_float(), is_stabilising())
    return Node.defined(op, inputs, attributes, definition, expansion)

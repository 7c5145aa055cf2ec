"""Serialise graphs as JSON and arrays.

Decoding calls each op by name, so every shape rule validates the graph again.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from netcli.graph import (
    Array,
    Node,
    constant,
    float_default,
    registry,
    topological,
    uniform,
    variable,
)
from netcli.graph.leaves import as_dtype
from netcli.graph.loops import Body, fresh_variable
from netcli.graph.op import internal
from netcli.graph.stability import stabilising
from netcli.ops.conversion import opaque
from netcli.ops.signatures import Definition, Slot, fill_slots
from netcli.ops.windows import Slide

_DATACLASSES: dict[str, Any] = {"body": Body, "slide": Slide, "slot": Slot}


class UnknownOpError(LookupError):
    """A graph names an op that is not registered."""


class Encoder:
    """Serialises nodes in topological order, and refers to each by its index in `nodes`."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.arrays: dict[str, Array] = {}
        self._indices: dict[Node, int] = {}

    def encode(self, value: Any) -> Any:
        """Return `value` as JSON data, adding any nodes and arrays in it to this encoder."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        kind, content = self._encode_tagged(value)
        return {kind: content}

    def _encode_tagged(self, value: Any) -> tuple[str, Any]:
        match value:
            case float():
                return "float", repr(value)  # JSON has no NaN
            case Node():
                self.add([value])
                return "node", self._indices[value]
            case tuple() | list():
                return "tuple" if isinstance(value, tuple) else "list", [*map(self.encode, value)]
            case range() | slice():
                bounds = value.start, value.stop, value.step
                return type(value).__name__, [*map(self.encode, bounds)]
            case np.ndarray():
                self.arrays[name := f"array/{len(self.arrays)}"] = value
                return "array", name
            case np.dtype() | type() if np.dtype(value).kind != "O":
                return "dtype", "float" if value is float else np.dtype(value).name
            case Body() | Slide() | Slot():
                fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
                return type(value).__name__.lower(), [*map(self.encode, fields)]
        if value is Ellipsis:
            return "ellipsis", None
        raise TypeError(f"a graph cannot be saved with {value!r} as an op's argument")

    def add(self, nodes: Sequence[Node]) -> None:
        for node in topological(nodes, lambda x: () if x in self._indices else x.inputs):
            if node not in self._indices:
                entry = self._encode_node(node)  # may add a loop's body first
                self._indices[node] = len(self.nodes)
                self.nodes.append(entry)

    def _encode_node(self, node: Node) -> dict[str, Any]:
        entry: dict[str, Any] = {
            "op": node.op.name,
            "inputs": [self._indices[x] for x in node.inputs],
        }
        arguments = dict(node.attributes)
        if isinstance(node.define, Definition):
            arguments = node.define.arguments
            entry |= {"float": node.define.float_dtype.name, "stable": node.define.is_stable}
        elif node.op is opaque:
            arguments = {}  # a tag is only valid in the process that made it
        elif node.op in (variable, uniform):
            arguments.pop("name", None)
            arguments |= {"shape": node.shape, "dtype": node.dtype}
        return entry | {"arguments": {name: self.encode(x) for name, x in arguments.items()}}


class Decoder:
    """Rebuilds the nodes and values that an `Encoder` serialised."""

    def __init__(self, entries: Sequence[Any], arrays: dict[str, Array]) -> None:
        self._arrays = arrays
        self._nodes: list[Node] = []
        for entry in entries:
            node = self._decode_node(entry)
            if not isinstance(node, Node) or not all(type(n) is int and n >= 0 for n in node.shape):
                raise ValueError(f"node {len(self._nodes)} is not an array")
            self._nodes.append(node)

    def decode(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        match kind:
            case "float":
                return float(content)
            case "node":
                return self._nodes[content]
            case "array":
                return self._arrays[content]
            case "dtype":
                return float if content == "float" else as_dtype(content)
            case "ellipsis":
                return ...
        items = [self.decode(item) for item in content]
        if kind in ("tuple", "list"):
            return tuple(items) if kind == "tuple" else items
        if kind == "slide" and not all(type(item) is int for item in items):
            raise ValueError("a sliding window's parameters are not integers")
        return ({"range": range, "slice": slice} | _DATACLASSES)[kind](*items)

    def _decode_node(self, entry: dict[str, Any]) -> Any:
        name, inputs = entry["op"], [self._nodes[index] for index in entry["inputs"]]
        arguments = {key: self.decode(value) for key, value in entry["arguments"].items()}
        leaves = {"variable": fresh_variable, "uniform": uniform, "constant": constant}
        op: Any = leaves.get(name) or registry.get(name) or internal.get(name)
        if op is None:
            raise UnknownOpError(name)
        if "float" not in entry:
            return op(*inputs, **arguments)
        call = fill_slots(op.build, arguments, inputs)
        with float_default(as_dtype(entry["float"])), stabilising(bool(entry["stable"])):
            return op(*call.args, **call.kwargs)

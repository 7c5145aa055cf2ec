"""An ONNX graph as plain data: its nodes in order, and the arrays that they read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from netcli.errors import InputError, Problem
from netcli.graph import Array, DType, Node, made_by, topological, variable
from netcli.graph.forms import Part
from netcli.graph.loops import Body
from netcli.interchange.onnx_export.lowering import is_initialiser, is_lowered, lower
from netcli.interchange.onnx_export.operators import operator
from netcli.ops.gather_scatter import positions


class OnnxNode(NamedTuple):
    """One ONNX operator with its attributes. Inputs and outputs are value numbers."""

    operator: str
    inputs: list[int]
    outputs: list[int]
    settings: dict[str, Any]


class Block(NamedTuple):
    """The main graph, or the body of a `Scan`, which may also read values of the outer graph."""

    inputs: list[int]
    steps: list[OnnxNode]
    outputs: list[int]


@dataclass(frozen=True)
class OnnxGraph:
    """An ONNX graph and its initialisers. It does not need the `onnx` package."""

    block: Block
    arrays: dict[int, Array]
    types: list[tuple[DType, int]]  # each value's dtype and number of axes
    names: dict[int, str]  # of the arrays that were variables


def to_onnx_graph(
    inputs: Sequence[Node], outputs: Sequence[Node], arrays: Mapping[str, Array]
) -> OnnxGraph:
    """Lower a graph to ONNX operators. Variables other than `inputs` get values from `arrays`."""
    builder = _GraphBuilder(arrays)
    block = builder.block(inputs, outputs, {})
    if builder.unsupported:
        raise InputError(
            *(
                Problem(f"the op `{name}` cannot be exported", node.origin.place, help=_HINT)
                for name, node in builder.unsupported.items()
            )
        )
    return OnnxGraph(block, builder.arrays, builder.types, builder.names)


_HINT = "declare it as an `elementwise` op or as a `composite` of other ops"


@dataclass
class _GraphBuilder:
    given: Mapping[str, Array]
    arrays: dict[int, Array] = field(default_factory=dict)
    types: list[tuple[DType, int]] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    unsupported: dict[str, Node] = field(default_factory=dict)
    _lowered: dict[Node, Node | None] = field(default_factory=dict)

    def block(
        self, inputs: Sequence[Node], outputs: Sequence[Node], outer: Mapping[Node, int]
    ) -> Block:
        values = {x: self._new(x.dtype, x.ndim) for x in inputs} | dict(outer)
        steps: list[OnnxNode] = []
        wanted: dict[Node, set[int]] = defaultdict(set)
        for node in topological(outputs, self._sources):
            if isinstance(node.op.form, Part):
                wanted[node.inputs[0]].add(node.attributes["number"])
        loops = {loop: _Loop.prune(loop, parts) for loop, parts in wanted.items()}
        parts: dict[Node, dict[int, int]] = {}

        for node in topological(
            outputs, lambda x: loops[x].read if x in loops else self._sources(x)
        ):
            if node in values:
                continue
            if node in loops:
                steps.append(self._scan(loops[node], values))
                parts[node] = dict(zip(loops[node].parts, steps[-1].outputs, strict=True))
            elif isinstance(node.op.form, Part):
                values[node] = parts[node.inputs[0]][node.attributes["number"]]
            elif (simpler := self._lowered.get(node)) is not None:
                values[node] = values[simpler]
            else:
                values[node] = self._value(node, [values[x] for x in node.inputs], steps)
        # An output needs a name of its own, even if it is an input or another output.
        results = [self._new(x.dtype, x.ndim) for x in outputs]
        for x, result in zip(outputs, results, strict=True):
            steps.append(OnnxNode("Identity", [values[x]], [result], {}))
        return Block([values[x] for x in inputs], steps, results)

    def _sources(self, node: Node) -> Sequence[Node]:
        if node not in self._lowered and not is_lowered(node):
            with made_by(node.origin):
                self._lowered[node] = lower(node)
        return node.inputs if (simpler := self._lowered.get(node)) is None else [simpler]

    def _new(self, dtype: DType, ndim: int) -> int:
        self.types.append((dtype, ndim))
        return len(self.types) - 1

    def _value(self, node: Node, inputs: list[int], steps: list[OnnxNode]) -> int:
        value = self._new(node.dtype, node.ndim)
        if node.op is variable:
            self.names[value] = node.attributes["name"]
            self.arrays[value] = self.given[self.names[value]]
        elif is_initialiser(node):
            array = np.asarray(node.attributes["value"], node.dtype)
            self.arrays[value] = np.broadcast_to(array, node.shape)
        elif node.op is operator:
            name, settings = node.attributes["name"], node.attributes["settings"]
            steps.append(OnnxNode(name, inputs, [value], settings))
        else:
            self.unsupported.setdefault(node.op.name, node)
        return value

    def _scan(self, loop: "_Loop", values: Mapping[Node, int]) -> OnnxNode:
        body, own = loop.body, loop.carries | loop.slices
        shared = {inner: values[outer] for inner, outer in loop.shared.items()}
        results = [body.results[number] for number in loop.parts]
        settings = {
            "body": self.block(list(own), results, shared),
            "num_scan_inputs": len(loop.slices),
            "scan_input_directions": [int(body.reverse)] * len(loop.slices),
        }
        if stacked := len(results) - len(loop.carries):
            settings["scan_output_directions"] = [int(body.reverse)] * stacked
        outputs = [
            self._new(x.dtype, x.ndim + (at >= len(loop.carries))) for at, x in enumerate(results)
        ]
        return OnnxNode("Scan", [values[x] for x in own.values()], outputs, settings)


class _Loop(NamedTuple):
    """A loop pruned to what `parts` need. Each dict maps the body's variables to their inputs."""

    body: Body
    parts: list[int]
    carries: dict[Node, Node]
    slices: dict[Node, Node]
    shared: dict[Node, Node]

    @staticmethod
    def prune(loop: Node, wanted: set[int]) -> "_Loop":
        body: Body = loop.attributes["body"]
        parts, read = body.needed_for(wanted)
        inputs = {body.variables[number]: loop.inputs[number] for number in read}
        carries, slices, shared = (
            {x: inputs[x] for x in group if x in inputs}
            for group in (body.carries, body.slices, body.shared)
        )
        # `Scan` learns its length from what it slices.
        slices = slices or {variable("iteration", (), np.int64): positions(body.length)}
        return _Loop(body, parts, carries, slices, shared)

    @property
    def read(self) -> list[Node]:
        return [*self.carries.values(), *self.slices.values(), *self.shared.values()]

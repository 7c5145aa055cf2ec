"""Translates an ONNX graph to netcli nodes, one operator at a time."""

import functools
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from netcli.graph import Node, ShapeError
from netcli.graph.trees import flatten
from netcli.interchange.onnx_import.constants import fold_constant, static_value
from netcli.interchange.onnx_import.functions import Functions, standard_function
from netcli.interchange.onnx_import.layout import in_stored_layout
from netcli.interchange.onnx_import.mode import Mode
from netcli.interchange.onnx_import.operators import CONVERTERS
from netcli.interchange.onnx_import.protos import (
    MALFORMED,
    domain_of,
    operator_of,
    opsets_of,
    printable,
)
from netcli.interchange.onnx_import.registry import CallSite, Converter, Value

MAX_OPERATORS = 20_000  # after inlining functions and unrolling loops
VALUES_PER_OPERATOR = 10  # an operator with more inputs and outputs counts as several
MAX_NESTING = 30


class OperatorError(ShapeError):
    """An ONNX node could not be translated. `__cause__` is the original error."""


@dataclass(frozen=True)
class _Frame:
    values: ChainMap[str, Any]
    opsets: Mapping[str, int]
    mode: Mode
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)  # of a function's call
    depth: int = 0


def translate(model: onnx.ModelProto, given: Mapping[str, Node], mode: Mode) -> dict[str, Value]:
    """Return every value of the graph by name. `given` has inputs, and may replace initialisers."""
    frame = _Frame(ChainMap(dict(given)), opsets_of(model), mode)
    _Translation(Functions(model)).graph(model.graph, frame)
    return dict(frame.values)


@dataclass
class _Translation:
    functions: Functions
    operators: int = 0

    def graph(self, graph: GraphProto, frame: _Frame) -> list[Value]:
        for tensor in graph.initializer:
            if tensor.name not in frame.values.maps[0]:
                try:
                    frame.values[tensor.name] = frame.mode.constant(tensor)
                except MALFORMED as error:
                    raise OperatorError(
                        f"the tensor `{printable(tensor.name)}`: {error}"
                    ) from error
        return self._nodes(graph.node, [each.name for each in graph.output], frame)

    def _nodes(
        self, nodes: Iterable[NodeProto], results: Iterable[str], frame: _Frame
    ) -> list[Any]:
        self._count(frame)
        for node in nodes:
            inputs: list[Any] = []
            try:
                self._count(frame)
                inputs = [_value(name, frame) for name in node.input]
                outputs = self._outputs(node, inputs, frame)
                self._count(frame, len(flatten([inputs, outputs])[0]) // VALUES_PER_OPERATOR)
            except OperatorError:
                raise
            except MALFORMED as error:
                raise OperatorError(f"{_describe(node, inputs)}: {error}") from error
            pairs = zip(node.output, outputs, strict=False)
            frame.values.update({name: x for name, x in pairs if name and x is not None})
        return [_value(name, frame) for name in results]

    def _count(self, frame: _Frame, operators: int = 1) -> None:
        self.operators += operators
        if self.operators > MAX_OPERATORS:
            raise ShapeError(f"at most {MAX_OPERATORS:,} operators are allowed, once unrolled")
        if frame.depth > MAX_NESTING:
            raise ShapeError(f"functions and subgraphs nest at most {MAX_NESTING} deep")

    def _outputs(self, node: NodeProto, inputs: list[Any], frame: _Frame) -> Sequence[Any]:
        attributes = {
            each.name: frame.attributes[each.ref_attr_name] if each.ref_attr_name else each
            for each in node.attribute
            if not each.ref_attr_name or each.ref_attr_name in frame.attributes
        }
        if (function := self.functions.own(node)) is not None:
            return self._call(function, inputs, attributes, frame)
        if (converter := CONVERTERS.get(operator_of(node))) is None:
            function = standard_function(
                _resolve_node(node, attributes, inputs), frame.opsets, inputs
            )
            return self._call(function, inputs, attributes, frame, len(node.output))
        settings = {name: self._setting(each, frame) for name, each in attributes.items()}
        if unknown := settings.keys() - (converter.signature.parameters.keys() - {"site"}):
            raise ShapeError(f"netcli does not know its attribute `{printable(unknown.pop())}`")
        if "site" in converter.signature.parameters:
            settings["site"] = CallSite(frame.opsets[domain_of(node)], len(node.output), frame.mode)
        result = _run_converter(converter, inputs, settings)
        return [
            fold_constant(x, inputs) for x in (result if isinstance(result, tuple) else [result])
        ]

    def _call(
        self,
        function: FunctionProto,
        inputs: Sequence[Any],
        attributes: Mapping[str, AttributeProto],
        frame: _Frame,
        outputs: int | None = None,
    ) -> list[Any]:
        values = dict.fromkeys(function.output) | dict.fromkeys(function.input)
        values |= zip(function.input, inputs, strict=False)
        defaults = {each.name: each for each in function.attribute_proto}
        opsets = {**frame.opsets, **opsets_of(function)}
        inner = _Frame(
            ChainMap(values), opsets, frame.mode, {**defaults, **attributes}, frame.depth + 1
        )
        return self._nodes(function.node, function.output[:outputs], inner)

    def _setting(self, attribute: AttributeProto, frame: _Frame) -> Any:
        match value := onnx.helper.get_attribute_value(attribute):
            case bytes():
                return value.decode()
            case [bytes(), *_]:
                return [each.decode() for each in value]
            case onnx.TensorProto():
                return frame.mode.constant(value)
            case GraphProto():
                return functools.partial(self._subgraph, value, frame)
        return value

    def _subgraph(self, graph: GraphProto, frame: _Frame, *inputs: Value) -> list[Value]:
        """Translate a subgraph. It may run many times or never, so running statistics are fixed."""
        given = dict(zip((each.name for each in graph.input), inputs, strict=True))
        values, mode = frame.values.new_child(given), replace(frame.mode, live=frozenset())
        return self.graph(graph, replace(frame, values=values, mode=mode, depth=frame.depth + 1))


def _run_converter(converter: Converter, inputs: Sequence[Any], settings: Mapping[str, Any]) -> Any:
    inputs = [
        static_value(x).tolist() if number in converter.static_inputs and x is not None else x
        for number, x in enumerate(inputs)
    ]
    while inputs and inputs[-1] is None:
        inputs.pop()
    converter.signature.bind(*inputs, **settings)  # its error names no internal function
    build = functools.partial(converter.build, **settings)
    return in_stored_layout(build, inputs) if converter.is_pointwise else build(*inputs)


def _value(name: str, frame: _Frame) -> Any:
    if name and name not in frame.values:
        raise ShapeError(f"no earlier node produces `{printable(name)}`")
    return frame.values[name] if name else None


def _resolve_node(
    node: NodeProto, attributes: Mapping[str, AttributeProto], inputs: Sequence[Any]
) -> NodeProto:
    """Return a copy of `node` with the enclosing function's attributes and inputs resolved."""
    names = ["" if x is None else name for name, x in zip(node.input, inputs, strict=True)]
    plain = onnx.helper.make_node(node.op_type, names, node.output, domain=domain_of(node))
    for name, attribute in attributes.items():
        plain.attribute.append(attribute)
        plain.attribute[-1].name = name
    return plain


def _describe(node: NodeProto, inputs: Sequence[Any]) -> str:
    shapes = ", ".join(str(x.shape) for x in inputs[:4] if isinstance(x, Node))
    name = printable(node.name or "".join(map(str, node.output[:1])))
    return f"the {printable(operator_of(node))} `{name}`" + f", on {shapes}" * bool(shapes)

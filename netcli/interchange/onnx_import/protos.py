"""Helpers for reading ONNX's protocol buffers, in which every field is untrusted."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import onnx
from onnx import GraphProto, NodeProto, TensorProto

from netcli.graph import Array, ShapeError

MAX_NAME_LENGTH = 100
MAX_BYTES = 2**31  # protobuf's own limit; a larger model keeps its weights in other files
# The exceptions that a malformed file can cause in NumPy, onnx or an op.
MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RuntimeError)

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)


def printable(name: str | bytes) -> str:
    """Return `name` shortened and safe to print. Protobuf gives bytes for invalid UTF-8."""
    return "".join(c if c.isprintable() else "?" for c in str(name)[:MAX_NAME_LENGTH])


def is_float(code: int) -> bool:
    return code in _FLOATS


def type_name(code: int) -> str:
    known = code in TensorProto.DataType.values()
    return TensorProto.DataType.Name(code).lower() if known else f"number {code}"


def domain_of(holder: NodeProto | onnx.OperatorSetIdProto | onnx.FunctionProto) -> str:
    return "" if holder.domain == "ai.onnx" else holder.domain


def operator_of(node: NodeProto) -> str:
    return f"{domain}.{node.op_type}" if (domain := domain_of(node)) else node.op_type


def opsets_of(holder: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(each): each.version for each in holder.opset_import}


def array_of(tensor: TensorProto) -> Array:
    """Return a tensor's data. Refuse external data, which onnx would seek in the working folder."""
    if tensor.data_location == TensorProto.EXTERNAL:
        raise ShapeError(f"the data of `{printable(tensor.name)}` is in another file")
    return onnx.numpy_helper.to_array(tensor)


def subgraphs_of(node: NodeProto) -> list[GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Yield `nodes` and, recursively, the nodes of their subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs_of(node):
            yield from all_nodes(graph.node)


def tensors_in(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    for node in all_nodes(nodes):
        yield from (each.t for each in node.attribute if each.HasField("t"))
        yield from (tensor for graph in subgraphs_of(node) for tensor in graph.initializer)


def reads_of(node: NodeProto) -> set[str]:
    """Return the names that `node` reads, including outer values that its subgraphs capture."""
    inner = all_nodes([node])
    results = (x.name for each in all_nodes([node]) for g in subgraphs_of(each) for x in g.output)
    return {*(name for each in inner for name in each.input), *results} - {""}


def upstream(
    nodes: Sequence[NodeProto],
    names: Iterable[str],
    passes: Callable[[NodeProto], bool] = lambda node: True,
) -> set[str]:
    """Return `names` and their ancestors, following only nodes for which `passes` is true."""
    found = set(names)
    for node in reversed(nodes):
        if not found.isdisjoint(node.output) and passes(node):
            found |= reads_of(node)
    return found


def downstream(
    nodes: Sequence[NodeProto], names: Iterable[str], passes: Callable[[NodeProto], bool]
) -> set[str]:
    """Return `names` and their descendants, following only nodes for which `passes` is true."""
    found = set(names)
    for node in nodes:
        if not found.isdisjoint(reads_of(node)) and passes(node):
            found.update(filter(None, node.output))
    return found


def reads_values(node: NodeProto) -> bool:
    """Return whether `node` reads its input's elements, and not just its shape."""
    return node.op_type not in ("Shape", "Size")


def inputs_of(graph: GraphProto) -> list[onnx.ValueInfoProto]:
    """Return the graph's inputs, without the initialisers that old exporters list among them."""
    given = {tensor.name for tensor in graph.initializer}
    return [each for each in graph.input if each.name not in given]


def declared_shape(value: onnx.ValueInfoProto) -> list[int | None] | None:
    """Return the declared shape, with None for a dynamic axis, or None if none is declared."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    lengths = (each.dim_value for each in value.type.tensor_type.shape.dim)
    return [length if length > 0 else None for length in lengths]

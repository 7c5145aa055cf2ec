"""ONNX functions: operators that the file or the standard defines in terms of others."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import onnx
from onnx import FunctionProto, NodeProto

from netcli.graph import Node
from netcli.interchange.onnx_import.operators import CONVERTERS
from netcli.interchange.onnx_import.protos import all_nodes, domain_of, operator_of, opsets_of

# ONNX defines these by way of operators on bits or of quantised types.
_UNSUPPORTED_FUNCTIONS = ("DynamicQuantizeLinear", "Pack", "Unpack", "SequenceMap")


class Functions:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._own = {(domain_of(each), each.name, each.overload): each for each in model.functions}

    def own(self, node: NodeProto) -> FunctionProto | None:
        """Return the file's own function that `node` calls, or None."""
        return self._own.get((domain_of(node), node.op_type, node.overload))

    def unsupported(self, nodes: Iterable[NodeProto], opsets: Mapping[str, int]) -> list[str]:
        """Return the unsupported operators among `nodes`, their subgraphs and their functions."""
        missing, seen = set(), set()
        waiting = [(node, opsets) for node in all_nodes(nodes)]
        for node, versions in waiting:
            if (function := self.own(node)) is None:
                if operator_of(node) not in CONVERTERS and not _schema_of(node, versions):
                    missing.add(str(operator_of(node)))
            elif id(function) not in seen:
                seen.add(id(function))
                inner = {**versions, **opsets_of(function)}
                waiting += [(each, inner) for each in all_nodes(function.node)]
        return sorted(missing)


def _schema_of(node: NodeProto, opsets: Mapping[str, int]) -> onnx.defs.OpSchema | None:
    """Return the operator's schema if it has a function body that netcli can use, else None."""
    with suppress(onnx.defs.SchemaError, KeyError, TypeError):
        schema = onnx.defs.get_schema(node.op_type, opsets[domain_of(node)], domain_of(node))
        is_defined = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
        if is_defined and node.op_type not in _UNSUPPORTED_FUNCTIONS:
            return schema
    return None


def standard_function(
    node: NodeProto, opsets: Mapping[str, int], inputs: Sequence[Node | None]
) -> FunctionProto:
    """Return the standard's function body for `node`, given its attributes and input types."""
    if (schema := _schema_of(node, opsets)) is None:
        raise ValueError(f"netcli has no operator {operator_of(node)}")
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, dict(opsets)
    try:
        onnx.checker.check_node(node, context)  # onnx's function builders do not validate it
        if versions := schema.context_dependent_function_opset_versions:  # type: ignore[attr-defined]
            types = [_type_of(x).SerializeToString() for x in inputs]
            written = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                min(versions), node.SerializeToString(), types
            )
        else:
            written = schema.get_function_with_opset_version(min(schema.function_opset_versions))  # type: ignore[attr-defined]
    except (onnx.checker.ValidationError, RuntimeError) as error:
        raise ValueError(str(error).partition("\n")[0]) from None
    function: FunctionProto = FunctionProto.FromString(written)
    if not function.node:
        raise ValueError("ONNX does not define it for these inputs and attributes")
    defaults = (each.default_value for each in schema.attributes.values())
    function.attribute_proto.extend(each for each in defaults if each.type)
    return function


def _type_of(x: Node | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    code = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    return onnx.helper.make_tensor_type_proto(code, x.shape)

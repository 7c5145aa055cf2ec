"""Reads and validates an ONNX file, and prunes it to the part that a layer uses."""

import hashlib
from difflib import get_close_matches
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import GraphProto, ModelProto, TensorProto

from netcli.errors import Place, counted, input_error, listed, os_cause
from netcli.interchange.onnx_import.external_data import check_backed_by_data, external_data
from netcli.interchange.onnx_import.files import Imported
from netcli.interchange.onnx_import.functions import Functions
from netcli.interchange.onnx_import.protos import (
    MALFORMED,
    MAX_BYTES,
    inputs_of,
    is_float,
    opsets_of,
    printable,
    tensors_in,
    upstream,
)
from netcli.interchange.onnx_import.state import extract_tensors, separate_state, state_names
from netcli.interchange.onnx_import.translation import MAX_OPERATORS

GIT_LFS_POINTER = b"version https://git-lfs"


def read_onnx(path: Path, output: str | None, place: Place | None) -> Imported:
    try:
        return _read(path, output, place)
    except OSError as error:
        raise input_error(
            f"cannot read {error.filename or path}: {os_cause(error)}", place
        ) from None
    except MALFORMED as error:
        raise input_error(f"cannot import {path}: {error}", place) from None


def parse_model(data: bytes) -> ModelProto:
    if data.startswith(GIT_LFS_POINTER):
        raise ValueError("it is a Git LFS pointer, and not the model itself")
    try:
        model: ModelProto = ModelProto.FromString(data)
    except DecodeError:
        raise ValueError("it is cut short, damaged, or not an ONNX model") from None
    if not (model.graph.output and model.opset_import):
        raise ValueError("it has no outputs or no opset, so it is cut short or not an ONNX model")
    if len(model.graph.node) > MAX_OPERATORS:
        raise ValueError(f"it has more than {MAX_OPERATORS:,} operators")
    return model


def _read(path: Path, output: str | None, place: Place | None) -> Imported:
    if path.stat().st_size >= MAX_BYTES or not path.is_file():
        raise ValueError("an ONNX model is an ordinary file of less than 2 GB")
    digest, model = hashlib.sha256(data := path.read_bytes()), parse_model(data)
    tensors = extract_tensors(model.graph)
    names = state_names(tensors)  # before pruning, so that they do not depend on `output`
    structure = _prune(model, _choose_output(model.graph, output, path, place))
    _require_supported(structure, path, place)
    needed = upstream(structure.graph.node, [structure.graph.output[0].name])
    tensors = {name: tensor for name, tensor in tensors.items() if name in needed}
    bodies = [structure.graph.node, *(function.node for function in structure.functions)]
    every = [*tensors.values(), *(x for nodes in bodies for x in tensors_in(nodes))]
    check_backed_by_data(every, path)
    for tensor in every:
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor.raw_data = external_data(tensor, path)
            tensor.data_location = TensorProto.DEFAULT
            digest.update(tensor.raw_data)
    arrays = separate_state(structure, tensors, names)
    return Imported(structure.SerializeToString(), digest.hexdigest(), arrays)


def _choose_output(graph: GraphProto, output: str | None, path: Path, place: Place | None) -> str:
    if output is None:  # a classifier gives its label first
        codes = {each.name: each.type.tensor_type.elem_type for each in graph.output}
        floats = (name for name, code in codes.items() if not code or is_float(code))
        first: str = next(floats, graph.output[0].name)
        return first
    values = [name for node in graph.node for name in node.output if name]
    if output in values:
        return output
    if named := [node.output[0] for node in graph.node if node.name == output and node.output]:
        hint = f"that is a node, whose output is `{printable(named[0])}`"
    else:
        within = [name for name in values if output.lower() in str(name).lower()]
        near = dict.fromkeys([*within[-3:], *get_close_matches(output, map(str, values))])
        hint = f"did you mean {_quoted(list(near)[:5], 'or')}?"
        hint = hint if near else f"its last values are {_quoted(values[-6:], 'and')}"
    raise input_error(f"{path} has no value named `{printable(output)}`", place, help=hint)


def _quoted(names: list[str], conjunction: str) -> str:
    return listed((f"`{printable(name)}`" for name in names), conjunction)


def _prune(model: ModelProto, output: str) -> ModelProto:
    """Return a model with only the nodes that `output` needs, without exporters' metadata."""
    needed = upstream(model.graph.node, [output])
    cut = ModelProto(
        ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions
    )
    cut.graph.node.extend(node for node in model.graph.node if needed.intersection(node.output))
    cut.graph.input.extend(inputs_of(model.graph))
    cut.graph.output.append(onnx.ValueInfoProto(name=output))
    for node in cut.graph.node:
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    return cut


def _require_supported(model: ModelProto, path: Path, place: Place | None) -> None:
    functions, opsets = Functions(model), opsets_of(model)
    if not (missing := functions.unsupported(model.graph.node, opsets)):
        return
    made, hint = set[str](), "export the model without them"
    for node in model.graph.node:
        if functions.unsupported([node], opsets):
            if before := [name for name in node.input if name in made]:
                hint = f"cut the model before them, as with `output: {printable(before[0])}`"
            break
        made.update(node.output if node.op_type != "Constant" else ())
    names = listed(map(printable, missing), most=len(missing))
    message = f"{path} uses {counted(len(missing), 'operator')} that netcli does not support"
    raise input_error(f"{message}: {names}", place, help=hint)

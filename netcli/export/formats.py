"""The formats that a model can be exported to."""

import importlib.util
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from netcli import __version__
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Preprocessor
from netcli.errors import Place, input_error, quoted
from netcli.export.assembly import Export
from netcli.export.python_file import FIRST_WORDS, is_unedited, python_source
from netcli.export.verification import Runner, verify, verify_copied_encoders
from netcli.graph import Array
from netcli.interchange.onnx_export import runtime
from netcli.system.atomic import read_prefix
from netcli.system.extras import from_extra


@dataclass(frozen=True)
class File:
    content: bytes
    summary: dict[str, Any]
    warnings: list[str] = field(default_factory=list)


def to_onnx(trained: TrainedModel, outputs: Sequence[str]) -> File:
    with from_extra("onnx", "exporting to ONNX"):
        from netcli.interchange.onnx_export.writer import as_onnx

    export = Export(trained, outputs)
    inputs, results = (
        {name: port.shape for name, port in side.items()}
        for side in (export.example.inputs, export.example.outputs)
    )
    graph = export.whole_graph()
    metadata = export.description() | {"classes": _classes(trained.model.preprocessor)}
    content = as_onnx(graph, inputs, results, _as_texts(metadata)).SerializeToString()
    if importlib.util.find_spec("onnxruntime"):
        return _verified(export, content, "onnxruntime", _onnx_runtime(content, list(results)))

    def run(raw: dict[str, Array]) -> dict[str, Array]:
        found = runtime.run(graph.block, list(raw.values()), graph.arrays)
        return dict(zip(results, found, strict=True))

    return _verified(export, content, "numpy", run)


def to_python(trained: TrainedModel, outputs: Sequence[str]) -> File:
    source = python_source(export := Export(trained, outputs))
    script: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, "<export>", "exec"), script)  # netcli's own code, and any plugin's
    verify_copied_encoders(trained.model.preprocessor, script["_model"].preprocessor)
    return _verified(export, source.encode(), "numpy", script["predict"])


def to_safetensors(trained: TrainedModel, outputs: Sequence[str]) -> File:
    with from_extra("safetensors", "exporting to safetensors"):
        from safetensors.numpy import save

    if outputs:
        message = "--output does not apply: a .safetensors file holds only weights"
        raise input_error(message, help="leave it out, or export to .onnx or .py")
    checkpoint = trained.checkpoint
    weights = checkpoint.model_weights
    for name, array in weights.items():
        if array.dtype not in (np.float32, np.float64):
            message = f"this checkpoint is damaged: {quoted(name)} holds {array.dtype}"
            raise input_error(message, Place(str(trained.path)))
    arrays = {n.removeprefix("weights/"): x for n, x in checkpoint.arrays_like(weights).items()}
    metadata: dict[str, Any] = {
        "netcli_version": __version__,
        "spec": checkpoint.config.resolved(),
        "encoders": checkpoint.preprocessor.model_dump(mode="json"),
        "classes": _classes(checkpoint.preprocessor),
    }
    if networks := trained.model.networks:
        metadata["networks"] = {each.name: each.weight for each in networks}
    listed = [{"name": n, "type": x.dtype.name, "shape": list(x.shape)} for n, x in arrays.items()]
    return File(save(arrays, _as_texts(metadata)), {"weights": listed})


FORMATS: dict[str, Callable[[TrainedModel, Sequence[str]], File]] = {
    ".onnx": to_onnx,
    ".safetensors": to_safetensors,
    ".py": to_python,
}


def is_export(path: Path) -> bool:
    """Whether netcli wrote this file, in any format. An edited script is the user's."""
    start = read_prefix(path)
    if start.startswith(FIRST_WORDS.encode()):
        return is_unedited(path.read_text("utf-8", "replace"))
    if start[8:9] == b"{":  # safetensors: the length of a JSON header, and then that
        length = min(int.from_bytes(start[:8], "little"), path.stat().st_size)
        return b'"netcli_version"' in read_prefix(path, 8 + length)
    return start[2:].startswith(b"\x12\x06netcli")  # ONNX: `ir_version`, then `producer_name`


def _as_texts(metadata: dict[str, Any]) -> dict[str, str]:
    return {key: x if isinstance(x, str) else json.dumps(x) for key, x in metadata.items()}


def _classes(preprocessor: Preprocessor) -> Any:
    """Return a list for one target, and lists by name for several."""
    classes = {target.name: target.class_names or None for target in preprocessor.targets}
    return classes if len(classes) > 1 else next(iter(classes.values()), None)


def _onnx_runtime(content: bytes, outputs: list[str]) -> Runner:
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])

    return lambda raw: dict(zip(outputs, session.run(None, raw), strict=True))


def _verified(export: Export, content: bytes, runner: str, run: Runner) -> File:
    summary: dict[str, Any] = {
        "inputs": [port.summary(name) for name, port in export.example.inputs.items()],
        "outputs": [port.summary(name) for name, port in export.example.outputs.items()],
    }
    if verify(export, run):
        return File(content, summary | {"checked_with": runner})
    warning = "this model takes no made-up rows, so compare the export with `netcli predict`"
    return File(content, summary | {"checked_with": None}, [warning])

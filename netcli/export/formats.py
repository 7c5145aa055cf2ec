"""The bytes of each kind of file."""

import base64
import hashlib
import importlib.util
import inspect
import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from netcli import __version__
from netcli.checkpoints.trained import TrainedModel
from netcli.datasets import Encoding
from netcli.datasets.column import quoted
from netcli.datasets.numeric import GAP_MARKERS
from netcli.datasets.reading.layout import column_name
from netcli.errors import Place, input_error
from netcli.export import spellings
from netcli.export.assembly import Exported
from netcli.export.checking import Runner, is_confirmed
from netcli.export.standalone import cells, predicting, tables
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

    exported = Exported.of(trained, outputs)
    inputs, results = (
        {name: port.shape for name, port in side.items()}
        for side in (exported.example.inputs, exported.example.outputs)
    )
    described = exported.description() | {"classes": _classes(trained.model.encoding)}
    content = as_onnx(exported.listing, inputs, results, _as_texts(described)).SerializeToString()
    if not importlib.util.find_spec("onnxruntime"):
        return _checked(exported, content, "numpy", _by_numpy(exported))
    return _checked(exported, content, "onnxruntime", _by_onnx_runtime(content, list(inputs)))


def to_python(trained: TrainedModel, outputs: Sequence[str]) -> File:
    """The code never varies. What comes from the checkpoint is data, at its end."""
    exported = Exported.of(trained, outputs)
    model = exported.description() | _table(trained.model.encoding)
    arrays: dict[str, Any] = {str(value): x for value, x in exported.listing.arrays.items()}
    arrays["model"] = np.frombuffer(
        json.dumps(model | {"block": exported.listing.block}).encode(), np.uint8
    )
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    sources = (inspect.getsource(module) for module in (runtime, cells, tables, predicting))
    code = re.sub(r"(?m)^from netcli.*\n", "", "\n\n".join(sources))
    text = _SCRIPT.format(
        version=__version__,
        ports=_listed_ports(exported),
        code=code,
        packed=base64.encodebytes(packed.getvalue()).decode(),
    )
    text += _DIGEST_LINE + _digest(text)
    return _checked(exported, text.encode(), "numpy", _by_numpy(exported))


def to_safetensors(trained: TrainedModel, outputs: Sequence[str]) -> File:
    with from_extra("safetensors", "exporting to safetensors"):
        from safetensors.numpy import save

    if outputs:
        message = "--output does not apply: a .safetensors file holds only weights"
        raise input_error(message, help="leave it out, or export to .onnx or .py")
    checkpoint = trained.checkpoint
    weights = {name: x for name, x in checkpoint.arrays.items() if name.startswith("weights/")}
    for name, array in weights.items():
        if array.dtype not in (np.float32, np.float64):
            message = f"this checkpoint is damaged: {quoted(name)} holds {array.dtype}"
            raise input_error(message, Place(str(trained.path)))
    arrays = {n.removeprefix("weights/"): x for n, x in checkpoint.arrays_like(weights).items()}
    metadata = {
        "netcli_version": __version__,
        "spec": checkpoint.config.resolved(),
        "encoders": checkpoint.encoding.model_dump(mode="json"),
        "classes": _classes(checkpoint.encoding),
    }
    listed = [{"name": n, "type": x.dtype.name, "shape": list(x.shape)} for n, x in arrays.items()]
    return File(save(arrays, _as_texts(metadata)), {"weights": listed})


FORMATS: dict[str, Callable[[TrainedModel, Sequence[str]], File]] = {
    ".onnx": to_onnx,
    ".safetensors": to_safetensors,
    ".py": to_python,
}

_DIGEST_LINE = "\n# netcli replaces this file only while it is unedited: "
_SCRIPT = '''"""A trained model that needs only NumPy. Exported by netcli {version}.

Import it and call `predict`, or for a table run `python FILE.py DATA.csv`.
"""

{ports}

{code}

_PACKED = """
{packed}"""

_model = Model(_PACKED)
INPUTS, OUTPUTS, predict = _model.inputs, _model.outputs, _model.predict

if __name__ == "__main__":
    _model.main(sys.argv)
'''


def _digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:16] + "\n"


def is_export(path: Path) -> bool:
    """Whether netcli wrote this file, in any format. An edited script is the user's."""
    start = read_prefix(path)
    if start.startswith(_SCRIPT.partition("{")[0].encode()):
        code, _, digest = path.read_text("utf-8", "replace").partition(_DIGEST_LINE)
        return digest == _digest(code) if digest else code.endswith(_SCRIPT.rpartition("}")[2])
    if start[8:9] == b"{":  # safetensors: the length of a JSON header, and then that
        length = min(int.from_bytes(start[:8], "little"), path.stat().st_size)
        return b'"netcli_version"' in read_prefix(path, 8 + length)
    return start[2:].startswith(b"\x12\x06netcli")  # ONNX: `ir_version`, then `producer_name`


def _listed_ports(exported: Exported) -> str:
    """As comments. JSON leaves only printable ASCII, so no name can end its line."""
    sides = {"input": exported.example.inputs, "output": exported.example.outputs}
    return "\n".join(
        f"# {side} {json.dumps(name)}: {port.type} [{', '.join(map(str, port.shape))}]"
        for side, ports in sides.items()
        for name, port in ports.items()
    )


def _as_texts(metadata: dict[str, Any]) -> dict[str, str]:
    return {key: x if isinstance(x, str) else json.dumps(x) for key, x in metadata.items()}


def _classes(encoding: Encoding) -> Any:
    """A list for one target, and lists by name for several."""
    classes = {target.name: getattr(target, "classes", None) for target in encoding.targets}
    return classes if len(classes) > 1 else next(iter(classes.values()), None)


def _table(encoding: Encoding) -> dict[str, Any]:
    """How the training table was written, for reading another like it."""
    layout = encoding.layout
    written = {
        "missing": [marker.strip() for marker in encoding.missing],
        "gaps": sorted(GAP_MARKERS),
        "decimal": layout.decimal if layout else None,
    }
    if layout is None or encoding.window:
        return {"written": written, "table": None}
    names = [column_name(layout.header, position) for position in range(layout.width)]
    table = {
        "columns": names,
        "has_header": layout.header is not None,
        "ids": [names[position] for position in layout.ids],
        "targets": [names[position] for group in layout.targets.values() for position in group],
        "seen": spellings.seen_categories(encoding),
    }
    return {"written": written, "table": table}


def _by_numpy(exported: Exported) -> Runner:
    return lambda raw: runtime.run(exported.listing.block, raw, exported.listing.arrays)


def _by_onnx_runtime(content: bytes, names: list[str]) -> Runner:
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])

    def run(raw: list[Array]) -> list[Array]:
        return list(session.run(None, dict(zip(names, raw, strict=True))))

    return run


def _checked(exported: Exported, content: bytes, runner: str, run: Runner) -> File:
    summary: dict[str, Any] = {
        "inputs": [port.summary(name) for name, port in exported.example.inputs.items()],
        "outputs": [port.summary(name) for name, port in exported.example.outputs.items()],
    }
    if is_confirmed(exported, run):
        return File(content, summary | {"checked_with": runner})
    warning = "this model takes no made-up rows, so compare the export with `netcli predict`"
    return File(content, summary | {"checked_with": None}, [warning])

"""The text of an exported `.py`: netcli's own code, and then the model as data."""

import base64
import hashlib
import io
import json
from typing import Any

import numpy as np

from netcli import __version__
from netcli.data import Preprocessor
from netcli.encoders.stored import Stored
from netcli.errors import input_error
from netcli.export import stand_ins
from netcli.export.assembly import Export
from netcli.export.bundler import Bundle, Symbol
from netcli.export.script import CONTAINERS, Model
from netcli.inference.csv_output import format_many_numbers, format_numbers
from netcli.readers.delimited import block_splitter
from netcli.readers.joined import number_caster
from netcli.readers.text import detect_encoding
from netcli.system.extras import from_extra

STAND_INS = {
    Symbol("pydantic", "BaseModel"): stand_ins.PlainModel,
    Symbol.of(block_splitter): stand_ins.split_with_csv,
    Symbol.of(number_caster): stand_ins.keep_text,
    Symbol.of(detect_encoding): stand_ins.guess_encoding,
    Symbol.of(format_many_numbers): format_numbers,
    Symbol.of(from_extra): stand_ins.without_extras,
}

_DIGEST_LINE = "\n# netcli replaces this file only while it is unedited: "
_TEMPLATE = '''"""A trained model that needs only NumPy. Exported by netcli {version}.

Import it and call `predict`, or run `python FILE.py DATA.csv`.
"""

{ports}

{code}


_PACKED = """
{packed}"""

_model = {model}(_PACKED, [{classes}])
INPUTS, OUTPUTS, predict = _model.inputs, _model.outputs, _model.predict

if __name__ == "__main__":
    _model.main(sys.argv)
'''
FIRST_WORDS = _TEMPLATE.partition("{")[0]


def python_source(export: Export) -> str:
    """Return the script. Nothing from the checkpoint is code: it is all in `_PACKED`."""
    example, graph, classes = export.example, export.model_graph(), list[type]()
    model = export.description() | {
        "block": graph.block,
        "dtypes": [node.dtype.name for node in example.stored],
        "ports": example.ports,
        "names": example.model.names,
        "targets": [target.name for target in example.model.targets],
    }
    texts = {"model": model, "preprocessor": _to_json(export.trained.model.preprocessor, classes)}
    arrays: dict[str, Any] = {str(value): array for value, array in graph.arrays.items()}
    arrays |= {name: np.frombuffer(json.dumps(x).encode(), np.uint8) for name, x in texts.items()}
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    bundle = Bundle([Model, Preprocessor, *classes], STAND_INS, stand_ins.LazyModule)
    text = _TEMPLATE.format(
        version=__version__,
        ports=_port_comments(export),
        code=bundle.source(),
        packed=base64.encodebytes(packed.getvalue()).decode(),
        model=bundle.names[Symbol.of(Model)],
        classes=", ".join(bundle.names[Symbol.of(each)] for each in classes),
    )
    return text + _DIGEST_LINE + _digest(text)


def is_unedited(text: str) -> bool:
    code, _, digest = text.partition(_DIGEST_LINE)
    return digest == _digest(code)


def _digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:16] + "\n"


def _to_json(value: Any, classes: list[type]) -> Any:
    """Tag each container with its type's name, and each object with an index into `classes`."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Stored):
        classes += [type(value)] * (type(value) not in classes)
        fields = [
            (name, _to_json(getattr(value, name), classes)) for name in type(value).model_fields
        ]
        return {"type": classes.index(type(value)), "items": fields}
    if type(value) not in CONTAINERS.values():
        raise input_error(
            f"an exported script cannot hold a field of type {type(value).__name__}",
            help="store numbers, texts, and tuples, lists, sets or dicts of those",
        )
    items = value.items() if isinstance(value, dict) else value
    return {"type": type(value).__name__, "items": [_to_json(item, classes) for item in items]}


def _port_comments(export: Export) -> str:
    """List the inputs and outputs. JSON is printable ASCII, so no name can end its line."""
    sides = {"input": export.example.inputs, "output": export.example.outputs}
    return "\n".join(
        f"# {side} {json.dumps(name)}: {port.type} [{', '.join(map(str, port.shape))}]"
        for side, ports in sides.items()
        for name, port in ports.items()
    )

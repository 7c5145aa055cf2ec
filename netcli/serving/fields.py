"""The fields of an instance, which is one row of a request."""

import math
from typing import Any, Literal, NamedTuple

from netcli.data import Preprocessor
from netcli.data.sources.stored_selector import StoredSelector
from netcli.encoders import Encoder, ImageInput, TensorInput

MAX_EXAMPLES = 20
TEXT_FIELD = "text"  # of a language model

Schema = dict[str, Any]  # in JSON Schema


class InstanceField(NamedTuple):
    name: str
    schema: Schema
    kind: Literal["cell", "image", "array"] = "cell"
    is_required: bool = True
    tensor: TensorInput | None = None  # that an array is all of


def instance_fields(preprocessor: Preprocessor) -> list[InstanceField]:
    """Return the fields in the order of the training data's columns."""
    if preprocessor.text:
        use = "A message to reply to." if preprocessor.text.is_chat else "A text to continue."
        return [InstanceField(TEXT_FIELD, {"type": "string", "description": use})]
    needed, optional = StoredSelector(preprocessor, reads_targets=False).column_names()
    fields = {name: InstanceField(name, {"type": ["string", "number"]}) for name in needed}
    for name in optional:
        fields[name] = InstanceField(name, {"type": ["string", "number", "null"]}, "cell", False)
    for name, fitted in preprocessor.inputs.items():
        columns = preprocessor.columns_of(name) or [name]
        if isinstance(fitted, ImageInput):
            own = [InstanceField(columns[0], _IMAGE, "image")]
        elif not isinstance(fitted, TensorInput):
            schemas = [*map(_cell_schema, fitted.encoders)] or [{"type": ["string", "null"]}]
            own = [InstanceField(*pair) for pair in zip(columns, schemas, strict=True)]
        elif preprocessor.layout and len(columns) == math.prod(fitted.shape):
            own = [InstanceField(column, {"type": "number"}) for column in columns]
        else:
            whole = fitted if len(columns) == 1 else None
            own = [InstanceField(x, _array_schema(whole), "array", True, whole) for x in columns]
        fields |= {each.name: each for each in own}
    return list(fields.values())


_IMAGE = {
    "type": "object",
    "description": "The content of an image file.",
    "properties": {"b64": {"type": "string", "contentEncoding": "base64"}},
    "required": ["b64"],
}


def _cell_schema(encoder: Encoder) -> Schema:
    """Any cell may be given as the text that a file would hold."""
    types = {"number": ["number"], "boolean": ["boolean"]}.get(encoder.kind, [])
    labels = [label for label in encoder.value_labels if label][:MAX_EXAMPLES]
    types += ["number"] * (not types and (not labels or any(map(str.isdigit, labels))))
    schema: Schema = {"type": [*types, "string", "null"], "description": f"Of type {encoder.kind}."}
    return schema | ({"examples": labels} if labels else {})


def _array_schema(tensor: TensorInput | None) -> Schema:
    schema: Schema = {"type": "number"}
    for size in reversed(tensor.source_shape if tensor else ()):
        schema = {"type": "array", "items": schema, "minItems": size, "maxItems": size}
    return schema if tensor else {"type": ["array", "number"]}

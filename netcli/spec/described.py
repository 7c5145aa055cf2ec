"""The JSON schema of a type, as an editor's YAML would give its values, with what it means."""

from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema, to_jsonable_python

from netcli.documents.section import DEFINED
from netcli.nn.declare import Doc

Schema = dict[str, Any]

DEFINITIONS = "#/definitions/"
NULL: Schema = {"type": "null"}

# Around a validator, pydantic takes a list's length for that of a text.
_OF_LISTS = {"prefixItems": "items", "minLength": "minItems", "maxLength": "maxItems"}


def reference(name: str) -> Schema:
    return {"$ref": DEFINITIONS + name}


def either(*schemas: Schema) -> Schema:
    return {"anyOf": list(schemas)}


def closed(properties: dict[str, Schema], required: Iterable[str] = ()) -> Schema:
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": names} if (names := list(required)) else {})


def meaning(notes: Iterable[Any]) -> str:
    """What the `Doc`s and `Field`s among an annotation's notes say."""
    texts = (
        x.text if isinstance(x, Doc) else isinstance(x, FieldInfo) and x.description for x in notes
    )
    return " ".join(text for text in texts if text)


def annotations(description: str, default: Any = None) -> Schema:
    """A default that is empty, or is more than plain values, is for the description to tell."""
    values = default if isinstance(default, list | tuple) else [default]
    is_plain = values and all(isinstance(each, int | float | str) for each in values)
    found = {"description": description} if description else {}
    return found | ({"default": to_jsonable_python(default)} if is_plain else {})


class _AsWritten(GenerateJsonSchema):
    """YAML 1.1 and 1.2 disagree on whether `no` and `1e-3` are text. netcli takes either."""

    def bool_schema(self, schema: core_schema.BoolSchema) -> Schema:
        return {"type": ["boolean", "string"], "pattern": "^(yes|no|on|off)$"}

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        exponent = {"type": ["number", "string"], "pattern": "^[-+]?[0-9.]+[eE][-+]?[0-9]+$"}
        return super().float_schema(schema) | exponent

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        model, found = schema["cls"], super().model_schema(schema)
        for name, field in model.model_fields.items():
            default = field.get_default(call_default_factory=True)
            found["properties"][name] |= annotations(meaning([field, *field.metadata]), default)
        return found | {"title": getattr(model, "owner", model.__name__)}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}  # a plugin's own type, which only `netcli check` can judge

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        """The last step. Keys keep their order, and the result is put in the words of draft 7."""
        finished: Schema = _in_draft_7(value)
        return finished


def _in_draft_7(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_in_draft_7, value))
    if not isinstance(value, dict):
        return value
    renamed = _OF_LISTS if value.get("type") == "array" else {}
    found = {renamed.get(key, key): _in_draft_7(each) for key, each in value.items()}
    if isinstance(found.get(DEFINED), str):
        return reference(found.pop(DEFINED)) | found
    return found


def schema_of(annotation: Any, definitions: dict[str, Schema]) -> Schema:
    """The sections in it are added to `definitions`."""
    schema = TypeAdapter(annotation).json_schema(
        ref_template=DEFINITIONS + "{model}", schema_generator=_AsWritten
    )
    definitions |= schema.pop("$defs", {})
    return schema

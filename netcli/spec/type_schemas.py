"""Generates the JSON schema of a type, with descriptions, for editors that validate YAML."""

from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema, to_jsonable_python

from netcli.documents.section import REF_PLACEHOLDER
from netcli.nn.declare import Doc

Schema = dict[str, Any]

DEFINITIONS = "#/definitions/"
NULL: Schema = {"type": "null"}

# Draft 7's array keywords. Around a validator, pydantic emits string length limits for a list.
_ARRAY_KEYWORDS = {"prefixItems": "items", "minLength": "minItems", "maxLength": "maxItems"}


def reference(name: str) -> Schema:
    return {"$ref": DEFINITIONS + name}


def any_of(*schemas: Schema) -> Schema:
    return {"anyOf": list(schemas)}


def closed_object(properties: dict[str, Schema], required: Iterable[str] = ()) -> Schema:
    """Return the schema of an object that allows no other properties."""
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": names} if (names := list(required)) else {})


def description_of(metadata: Iterable[Any]) -> str:
    """Return the text of the `Doc`s and `Field` descriptions in an annotation's metadata."""
    texts = (
        x.text if isinstance(x, Doc) else isinstance(x, FieldInfo) and x.description
        for x in metadata
    )
    return " ".join(text for text in texts if text)


def annotations(description: str, default: Any = None) -> Schema:
    """Return a schema's `description` and `default` keywords.

    An empty or structured default is omitted, and left for the description to explain.
    """
    values = default if isinstance(default, list | tuple) else [default]
    is_plain = values and all(isinstance(each, int | float | str) for each in values)
    found = {"description": description} if description else {}
    return found | ({"default": to_jsonable_python(default)} if is_plain else {})


class _YamlSchemaGenerator(GenerateJsonSchema):
    """A schema generator that accepts `no` and `1e-3` as text too, as netcli does.

    YAML 1.1 and 1.2 disagree on whether those are text.
    """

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
            found["properties"][name] |= annotations(
                description_of([field, *field.metadata]), default
            )
        return found | {"title": getattr(model, "owner", model.__name__)}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}  # a plugin's own type, which only `netcli check` can validate

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        """Convert the schema to draft 7, keeping the key order. pydantic calls this last."""
        finished: Schema = _to_draft_7(value)
        return finished


def _to_draft_7(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_to_draft_7, value))
    if not isinstance(value, dict):
        return value
    renamed = _ARRAY_KEYWORDS if value.get("type") == "array" else {}
    found = {renamed.get(key, key): _to_draft_7(each) for key, each in value.items()}
    if isinstance(found.get(REF_PLACEHOLDER), str):
        return reference(found.pop(REF_PLACEHOLDER)) | found
    return found


def schema_of(annotation: Any, definitions: dict[str, Schema]) -> Schema:
    """Return the schema of a type, and add the sections that it uses to `definitions`."""
    schema = TypeAdapter(annotation).json_schema(
        ref_template=DEFINITIONS + "{model}", schema_generator=_YamlSchemaGenerator
    )
    definitions |= schema.pop("$defs", {})
    return schema

"""JSON schemas for layers, ops, losses and optimizers, generated from their signatures."""

import inspect
from collections.abc import Callable
from typing import Any

from netcli.graph import Op, registry
from netcli.nn import LAYERS
from netcli.nn.heads import Head
from netcli.nn.op_layers import inputs_and_arguments
from netcli.ops.signatures import takes_array
from netcli.spec.calls import Functions, parameters_of
from netcli.spec.type_schemas import (
    DEFINITIONS,
    NULL,
    Schema,
    annotations,
    any_of,
    closed_object,
    description_of,
    reference,
    schema_of,
)

FORMULA = reference("formula")
ITEM_KEYS = {
    "as": {"type": "string", "description": "Names the output and the weights."},
    "from": FORMULA | {"description": "Chooses the inputs: a name or a formula, or a list."},
    "repeat": {
        "type": "integer",
        "minimum": 1,
        "description": "Stacks copies, each with its own weights.",
    },
}
TEMPLATED = ("layers", "named_loss")  # the definitions that have a second form, for blocks
_PLACEHOLDER = {"type": "string", "pattern": r"\$[^0-9]"}


def call(functions: Functions, definitions: dict[str, Schema]) -> Schema:
    """Return the schema of a call to one of `functions`: a name, alone or with arguments."""
    by_name = {name: _arguments(each, definitions) for name, each in sorted(functions.items())}
    return any_of(
        *_bare(by_name), closed_object(by_name) | {"minProperties": 1, "maxProperties": 1}
    )


def items(definitions: dict[str, Schema]) -> dict[str, Schema]:
    """Return the definitions for a list of layers, and for a list of built-in layers only."""
    kinds = {name: _op_arguments(op, definitions) for name, op in sorted(registry.items())}
    kinds |= {name: _arguments(each, definitions) for name, each in sorted(LAYERS.items())}
    kinds["expr"] = FORMULA | {"description": "A formula, on whole arrays with the batch first."}
    kinds["residual"] = _residual(reference("layers"))
    kind, beside = reference("kind"), {"enum": list(ITEM_KEYS)}
    is_builtin = {"propertyNames": any_of(kind, beside)}
    # Block and network names are unknown here, so only an item with a built-in name is restricted.
    mapping = {"type": "object", "minProperties": 1, "properties": kinds | ITEM_KEYS}
    mapping |= {"if": {"not": {"propertyNames": {"not": kind}}}, "then": is_builtin}
    layers = {
        "type": "array",
        "minItems": 1,
        "items": any_of(*_bare(kinds), {"type": "string", "not": kind}, mapping),
    }
    builtins = reference("builtin_layers")
    inner = {"properties": {"residual": {"allOf": [builtins], "additionalProperties": builtins}}}
    return {
        "kind": {"enum": list(kinds)},
        "layers": layers,
        "builtin_layers": {
            "items": {"if": {"type": "string"}, "then": kind, "else": is_builtin | inner}
        },
    }


def _residual(layers: Schema) -> Schema:
    parts = {
        "body": layers | {"description": "The layers whose output is added to the input."},
        "projection": any_of(layers, NULL)
        | {"description": "Brings the input to the body's shape, if that differs."},
    }
    return any_of(layers, closed_object(parts, ["body"])) | {
        "description": "Adds its input to the output of its items."
    }


def _bare(by_name: dict[str, Schema]) -> list[Schema]:
    """Return a schema for each name that needs no arguments, with its description."""
    return [
        {"const": name, "description": schema["description"]}
        for name, schema in by_name.items()
        if NULL in schema.get("anyOf", ())
    ]


def _arguments(function: Callable[..., Any], definitions: dict[str, Schema]) -> Schema:
    parameters = parameters_of(function)
    by_name = {each.name: _argument(each, definitions) for each in parameters}
    if function is Head:
        by_name["loss"] |= any_of(reference("named_loss"), NULL)
    required = [each.name for each in parameters if each.default is each.empty]
    forms = [closed_object(by_name, required), *[NULL] * (not required)]
    if (
        parameters
        and parameters[0].kind is not parameters[0].KEYWORD_ONLY
        and {*required} <= {parameters[0].name}
    ):
        forms.append(_shorthand(by_name[parameters[0].name]))
    return any_of(*forms) | {"description": inspect.getdoc(function) or ""}


def _op_arguments(op: Op[Any], definitions: dict[str, Schema]) -> Schema:
    """Return the schema of an op's arguments.

    `from` may supply the leading arrays, so no argument is required, and the shorthand may be an
    array or the first setting.
    """
    parameters = inputs_and_arguments(op, 1)[1]
    by_name = {each.name: _argument(each, definitions) for each in parameters}
    setting = next((each.name for each in parameters if not takes_array(each)), None)
    firsts = dict.fromkeys(filter(None, [*list(by_name)[:1], setting]))
    forms = [closed_object(by_name), NULL, *(_shorthand(by_name[name]) for name in firsts)]
    return any_of(*forms) | {"description": op.summary}


def _shorthand(first: Schema) -> Schema:
    """Return the schema of a shorthand argument. A mapping always means named arguments."""
    return {"allOf": [first], "not": {"type": "object"}}


def _argument(parameter: inspect.Parameter, definitions: dict[str, Schema]) -> Schema:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    schema = any_of(FORMULA, NULL) if takes_array(parameter) else schema_of(annotation, definitions)
    return schema | annotations(
        description_of(getattr(annotation, "__metadata__", ())), parameter.default
    )


def with_placeholders(schema: Schema) -> Schema:
    """Return the variant of `schema` for use in a block, where `$name` may replace any value."""
    return any_of(_within(schema), _PLACEHOLDER) | annotations(schema.get("description", ""))


def _within(schema: Schema) -> Schema:
    changed = dict(schema)
    if (name := schema.get("$ref", "").removeprefix(DEFINITIONS)) in TEMPLATED:
        changed |= reference(f"block_{name}")
    for key, value in schema.items():
        match key, value:
            case "anyOf" | "allOf", _:
                changed[key] = list(map(_within, value))
            case "properties", _:
                changed[key] = {name: with_placeholders(each) for name, each in value.items()}
            case "items", list():
                changed[key] = list(map(with_placeholders, value))
            case "items" | "additionalProperties", dict():
                changed[key] = with_placeholders(value)
    return changed

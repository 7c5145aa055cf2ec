"""The JSON Schema of a config, in draft 7, which editors support best."""

import json

from netcli.encoders import ENCODERS
from netcli.metrics import METRICS
from netcli.nn import LOSSES, OPTIMIZERS, SCHEDULES
from netcli.spec.config import MAY_BE_EMPTY, Spec
from netcli.spec.images import AugmentSpec
from netcli.spec.ranges import MAX_CHOICES, Interval
from netcli.spec.signatures import TEMPLATED, call, items, with_placeholders
from netcli.spec.train import metric_examples
from netcli.spec.type_schemas import NULL, Schema, any_of, reference, schema_of

DIALECT = "http://json-schema.org/draft-07/schema#"  # an identifier, never fetched
TITLE = "netcli config"


def config_definitions() -> dict[str, Schema]:
    """Return the schema definitions, including those of loaded plugins.

    A section is keyed by its class name.
    """
    definitions: dict[str, Schema] = {}
    for section in (Spec, AugmentSpec, Interval):
        definitions[section.__name__] = schema_of(section, definitions)
    calls = {"optimizer": OPTIMIZERS, "schedule": SCHEDULES, "named_loss": LOSSES}
    definitions.update({name: call(functions, definitions) for name, functions in calls.items()})
    definitions.update(items(definitions))
    definitions |= {f"block_{name}": with_placeholders(definitions[name]) for name in TEMPLATED}
    column = _column(definitions)
    return definitions | {
        "column": column,
        "formula": {"type": ["string", "number", "boolean", "array"]},
        "loss": any_of(reference("named_loss"), reference("formula"), NULL),
        "augment": _augment(definitions["AugmentSpec"]),
        "metric": _metric(prefix=""),
        "monitor": _metric(prefix=r"(.*\.)?"),
        "ranges": _ranges(),
    }


def config_schema() -> Schema:
    definitions = config_definitions()
    schema = definitions.pop("Spec")
    keys = schema["properties"]
    for name in MAY_BE_EMPTY:
        keys[name] = any_of(keys[name], NULL) | {"description": keys[name]["description"]}
    del schema["title"]
    return (
        {"$schema": DIALECT, "title": TITLE}
        | schema
        | _layer_rules(keys)
        | {"definitions": definitions}
    )


def schema_text() -> str:
    return json.dumps(config_schema(), separators=(",", ":")) + "\n"


def _layer_rules(keys: dict[str, Schema]) -> Schema:
    """Move the layer schemas from `keys` into conditional rules, and return those.

    Which items are valid depends on the names of the config's own blocks and networks.
    """
    owners = ("blocks", "networks")
    layers = {name: keys[name] for name in ("model", *owners)}
    for name, schema in layers.items():
        keys[name] = {"type": "array" if name == "model" else ["object", "null"]}
        keys[name] |= {key: schema[key] for key in ("description", "default") if key in schema}
    hides_no_layer = {"propertyNames": {"not": reference("kind")}}
    return {
        "allOf": [
            {
                "if": {"properties": dict.fromkeys(owners, hides_no_layer)},
                "then": {"properties": layers},
            },
            {
                "if": {"properties": {name: {"maxProperties": 0} for name in owners}},
                "then": {"properties": {"model": reference("builtin_layers")}},
            },
        ]
    }


def _augment(section: Schema) -> Schema:
    section["properties"] = {
        name: any_of(schema, {"enum": [None, {}]}) | {"description": schema["description"]}
        for name, schema in section["properties"].items()
    }
    change = any_of({"enum": list(section["properties"])}, reference("AugmentSpec"))
    return any_of(change, {"type": "array", "items": change}, {"enum": [False, "no", "off"]})


def _column(definitions: dict[str, Schema]) -> Schema:
    """Return the schema of a column's type, and define each type's options."""
    types = {"enum": sorted(ENCODERS), "description": "What the column holds."}
    for name, each in sorted(ENCODERS.items()):
        options = schema_of(each.Options, definitions)
        options["properties"] = {"type": types | {"enum": [name]}, **options["properties"]}
        definitions[f"{name}_column"] = options | {
            "required": ["type", *options.get("required", ())]
        }
    return any_of(types, *(reference(f"{name}_column") for name in sorted(ENCODERS)))


def _metric(prefix: str) -> Schema:
    names = (name[:-1] + "[1-9][0-9]{0,8}" if x.takes_k else name for name, x in METRICS.items())
    pattern = f"^{prefix}({'|'.join(['loss', *names])})$"
    return any_of({"enum": metric_examples()}, {"type": "string", "pattern": pattern})


def _ranges() -> Schema:
    choices = {"type": "array", "minItems": 1, "maxItems": MAX_CHOICES}
    return {
        "type": ["object", "null"],
        "propertyNames": {"pattern": rf"^[\"']?({'|'.join(Spec.model_fields)})\b"},
        "additionalProperties": any_of(reference("Interval"), choices),
    }

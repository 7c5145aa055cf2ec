"""Generate the command and config reference pages from their declarations.

`python -m netcli.cli.pages docs` writes these and the other generated pages.
"""

import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from netcli.cli import main
from netcli.cli.reference import layers_page, ops_page
from netcli.errors import listed
from netcli.spec.ranges import spelling
from netcli.spec.schema import config_definitions
from netcli.spec.signatures import ITEM_KEYS
from netcli.spec.type_schemas import DEFINITIONS, Schema, reference

COMMANDS_PREFACE = """\
# Command reference

`make docs` writes this page from the commands' declarations, which `netcli COMMAND --help` also
prints. [Commands](commands.md) explains their results, and `netcli --version` gives the version.
"""
CONFIG_PREFACE = """\
# Config reference

`make docs` writes this page from the declarations that check a config, which
[`netcli schema`](setup.md#editors) also gives to editors. [Layers](layers.md) and [Ops](ops.md)
have the arguments of those. A list of one may mostly be written as its item alone.
"""

# The text that the tables show for the schema's definitions and types.
COLUMN_PATH = "data.columns.*"
TYPE_LABELS = {
    **dict.fromkeys(["layers", "block_layers"], "[layers](#an-item)"),
    **dict.fromkeys(["metric", "monitor"], "[metric](training.md#metrics)"),
    "optimizer": "[optimizer](layers.md#optimizers)",
    "schedule": "[schedule](layers.md#schedules)",
    "named_loss": "[loss](layers.md#losses)",
    "augment": "[augment](#augment), or a list of its keys",
    "formula": "[formula](model.md#formulas)",
    "string": "text",
    "integer": "whole number",
    "number": "number",
    "boolean": "true or false",
}
BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}
MAX_SHOWN_BOUND = 1_000_000  # a bound beyond this only guards against overflow


def _table(*rows: Sequence[str]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def commands_page() -> str:
    parts = [COMMANDS_PREFACE]
    for name, command in main.commands.items():
        context = click.Context(command)
        usage = " ".join(["netcli", name, *command.collect_usage_pieces(context)])
        example = (command.epilog or "").removeprefix("Example: ")
        options = (each for each in command.params if isinstance(each, click.Option))
        records = filter(None, (each.get_help_record(context) for each in options))
        parts += [
            f"## {name}\n\n`{usage}`\n\n{inspect.cleandoc(command.help or '')}\n",
            f"```sh\n{example}\n```\n",
            _table(["option", "meaning"], *([f"`{x}`", y.replace("<", r"\<")] for x, y in records)),
        ]
    return "\n".join(parts)


def config_page() -> str:
    definitions = config_definitions()
    by_title: dict[str, list[tuple[Schema, str]]] = defaultdict(list)
    for name, path in _sections(reference("Spec"), "", definitions):
        section = definitions[name]
        if path == COLUMN_PATH:  # its `type` is listed once, for all
            section["properties"].pop("type", None)
        if section["properties"]:
            by_title[section["title"]].append((section, path))
    parts = [CONFIG_PREFACE]
    for title, uses in by_title.items():
        sections, paths = zip(*uses, strict=True)
        where = listed(f"`{path}`" for path in dict.fromkeys(paths) if path not in ("", title))
        sentences = [where and f"At {where}.", *(each.get("description") for each in sections)]
        text = " ".join(dict.fromkeys(filter(None, sentences)))
        parts += filter(
            None, [f"## {title}\n", text and f"{text}\n", _key_table(sections[0], definitions)]
        )
    text = "In `model`, a block or a network. These may stand beside [its name](model.md).\n"
    return "\n".join(
        [*parts, "## an item\n", text, _key_table({"properties": ITEM_KEYS}, definitions)]
    )


def _ref_name(schema: Schema) -> str:
    return str(schema.get("$ref", "")).removeprefix(DEFINITIONS)


def _sections(
    schema: Schema, path: str, definitions: dict[str, Schema]
) -> Iterator[tuple[str, str]]:
    """Yield the name and dotted key of each config section in `schema`."""
    if name := _ref_name(schema):
        schema = {} if name.endswith("layers") else definitions[name]  # layers are recursive
        if "title" in schema:
            yield name, path
    inner = [(path, each) for each in schema.get("anyOf", ())]
    inner += [(f"{path}.{key}".lstrip("."), x) for key, x in schema.get("properties", {}).items()]
    inner += [(path, schema.get("items")), (f"{path}.*", schema.get("additionalProperties"))]
    for place, each in inner:
        if isinstance(each, dict):
            yield from _sections(each, place, definitions)


def _key_table(section: Schema, definitions: dict[str, Schema]) -> str:
    rows = []
    for key, schema in section["properties"].items():
        default = f"`{spelling(schema['default'])}`".lower() if "default" in schema else ""
        default = "required" if key in section.get("required", ()) else default
        rows.append(
            [
                f"`{key}`",
                _describe_type(schema, definitions),
                default,
                schema.get("description", ""),
            ]
        )
    return _table(["key", "takes", "default", "meaning"], *rows)


def _describe_type(schema: Schema, definitions: dict[str, Schema]) -> str:
    return ", ".join(dict.fromkeys(_type_alternatives(schema, definitions)))


def _type_alternatives(schema: Schema, definitions: dict[str, Schema]) -> Iterator[str]:
    """Yield a short description of each type that `schema` accepts."""
    kind, name = schema.get("type"), _ref_name(schema)
    kind = kind[0] if isinstance(kind, list) else kind  # the rest are alternative YAML forms
    if name == "column":
        types = ", ".join(f"`{each}`" for each in definitions[name]["anyOf"][0]["enum"])
        yield f"a type ({types}), or a map of `type` and its options"
    elif name in TYPE_LABELS:
        yield TYPE_LABELS[name]
    elif name and (title := definitions[name].get("title")):
        yield f"[{title}](#{title.replace(' ', '-')})"
    elif members := [definitions[name]] if name else schema.get("anyOf"):
        for member in members:
            yield from _type_alternatives(member, definitions)
    elif choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        yield from (f"`{each}`" for each in choices if isinstance(each, str))
    elif kind in ("array", "object"):
        inner = schema.get("items", schema.get("additionalProperties"))
        takes = _describe_type(inner, definitions) if isinstance(inner, dict) else ""
        takes = f"({takes})" if ", " in takes else takes
        yield {"array": "list", "object": "map"}[kind] + f" of {takes}" * bool(takes)
    elif kind in TYPE_LABELS:
        limits = {sign: schema[key] for key, sign in BOUNDS.items() if key in schema}
        shown = (f" {sign} {x:,.12g}" for sign, x in limits.items() if x <= MAX_SHOWN_BOUND)
        yield ("path" if schema.get("format") == "path" else TYPE_LABELS[kind]) + " and".join(shown)


PAGES = {
    "ops.md": ops_page,
    "layers.md": layers_page,
    "command-reference.md": commands_page,
    "config-reference.md": config_page,
}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(sys.argv[1], name).write_bytes(page().encode())

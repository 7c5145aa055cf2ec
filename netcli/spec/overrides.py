"""`--set train.epochs=3`: changes to a document from the command line."""

import copy
import re
from dataclasses import replace
from typing import Any

from netcli.documents.document import (
    MAX_DEPTH,
    SURROGATE,
    CommandLineText,
    Document,
    Location,
    parse_document,
)
from netcli.errors import InputError, Place, input_error
from netcli.graph import registry
from netcli.nn import LAYERS, LOSSES, OPTIMIZERS, SCHEDULES
from netcli.nn.op_layers import inputs_and_arguments
from netcli.spec.calls import long_form
from netcli.spec.located import Located
from netcli.spec.templates import defaults_of

_SEGMENT = r"""(?:"[^"]*"|'[^']*'|[^.="']+)"""
KEY = re.compile(rf"{_SEGMENT}(?:\.{_SEGMENT})*")
_ASSIGNMENT = re.compile(rf"({KEY.pattern})=(.*)", re.DOTALL)
_CALLS = {"optimizer": OPTIMIZERS, "schedule": SCHEDULES, "loss": LOSSES}
_EXCLUSIVE_KEYS = {("train", "epochs"): "steps", ("train", "steps"): "epochs"}


def apply_override(document: Document, assignment: str) -> None:
    whole = Place("--set", 1, 1, len(assignment), assignment)
    if not (parts := _ASSIGNMENT.fullmatch(assignment)):
        raise input_error("expected KEY=VALUE", whole, help="as in `--set train.epochs=3`")
    if SURROGATE.search(assignment):
        raise input_error(f"this is not UTF-8 text: {assignment!r}", Place("--set"))
    given = _parse_value(parts[2], replace(whole, column=parts.start(2) + 1, length=len(parts[2])))
    assign(document, parts[1], given, whole)


def assign(document: Document, dotted: str, given: Document, start: Place) -> Location:
    """Set the key `dotted`, written at `start`, to `given`, and return the key's location."""
    container: Any = {None: document.value}
    key: Any = None
    location: Location = ()
    for segment in re.finditer(_SEGMENT, dotted):
        place = replace(start, column=start.column + segment.start(), length=len(segment[0]))
        if len(location) >= MAX_DEPTH - max(map(len, given.value_places)):
            raise input_error(f"nested more than {MAX_DEPTH} deep", place)
        previous = container.get(key) if isinstance(container, dict) else container[key]
        container[key] = expanded = _expand(previous, location, document)
        if not location:
            document.value = expanded
        container, key = expanded, _key(expanded, segment[0].strip("\"'"), place)
        location = (*location, key)
        if isinstance(container, dict) and key not in container:
            document.key_places[location] = document.value_places[location] = place
    container[key] = given.value
    if location in _EXCLUSIVE_KEYS:
        container.pop(_EXCLUSIVE_KEYS[location], None)
    for places, new in (
        (document.key_places, given.key_places),
        (document.value_places, given.value_places),
    ):
        for stale in [old for old in places if old[: len(location)] == location != old]:
            del places[stale]
        places |= {(*location, *inner): place for inner, place in new.items()}
    document.problems += given.problems
    return location


def _parse_value(text: str, place: Place) -> Document:
    """Parse YAML, and give `place` as the position of all its keys, values and problems."""
    try:
        parsed = parse_document(text, place.file, CommandLineText)
    except InputError as error:
        raise InputError(*(replace(each, place=place) for each in error.problems)) from None
    return Document(
        parsed.value,
        dict.fromkeys(parsed.key_places, place),
        dict.fromkeys(parsed.value_places, place),
        [replace(each, place=place) for each in parsed.problems],
    )


def _expand(value: Any, location: Location, document: Document) -> dict[str, Any] | list[Any]:
    """Return a shallow copy of `value` that can be indexed, with any shorthand expanded."""
    match location:
        case ("data", "train" | "validation" | "test") | ("train", "init_from"):
            value = {"path": value} if isinstance(value, str) else value
        case ("model" | "blocks" | "networks", *_, int()) | (*_, "optimizer" | "schedule" | "loss"):
            value = {value: None} if isinstance(value, str) else value
        case ("model" | "blocks" | "networks", *_, int(), str(name)) if not isinstance(value, dict):
            value = _long_item(name, value, document)
        case (*_, str(key), str(name)) if name in _CALLS.get(key, ()):
            value = long_form(_CALLS[key][name], value)
    return copy.copy(value) if isinstance(value, dict | list) else {}


def _long_item(name: str, value: Any, document: Document) -> Any:
    if block := Located.of(document).get("blocks").entries.get(name):
        firsts = list(defaults_of(block))
    elif name in LAYERS:
        return long_form(LAYERS[name], value)
    elif name in registry:
        firsts = [each.name for each in inputs_and_arguments(registry[name], 1)[1]]
    else:
        return value
    return {firsts[0]: value} if firsts and value is not None else value


def _key(container: dict[str, Any] | list[Any], segment: str, place: Place) -> str | int:
    if segment == "<<":
        raise input_error("`<<` merges mappings in YAML, so it cannot be a key", place)
    if isinstance(container, dict):
        return segment
    if not re.fullmatch(r"-?[0-9]{1,9}", segment) or not -len(container) <= int(segment) < len(
        container
    ):
        raise input_error(
            f"a list of {len(container)} has no item `{segment}`",
            place,
            help="items are counted from 0, and -1 is the last",
        )
    return int(segment) % len(container)

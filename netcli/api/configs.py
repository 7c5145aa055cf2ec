"""Build configs and data sources from Python values."""

import functools
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from netcli.api.sources import attach_in_memory, split_in_memory
from netcli.data.kinds import Text
from netcli.documents.document import MAX_DEPTH, Document, as_yaml, parse_document, read_document
from netcli.errors import Place, input_error
from netcli.spec import Config
from netcli.spec.loading import config_from_document, source_from_document
from netcli.spec.overrides import apply_override
from netcli.spec.sources import InMemory, Source

SPLITS = ("train", "validation", "test")

PathLike = str | os.PathLike[str]


def build_config(
    config_or_path: PathLike | Mapping[str, object], overrides: Mapping[str, object]
) -> Config:
    """Return the config for a YAML file or a dict, with `overrides` applied.

    Paths in a dict or in `overrides` are relative to the working directory.
    """
    contents: dict[str, InMemory | None] = {}

    def strip_in_memory(key: str, value: object) -> object:
        """Return `value` without its in-memory data, which is reattached after validation."""
        section, _, split = key.partition(".")
        if key == "data" and isinstance(value, Mapping):
            contents.clear()
            return {name: strip_in_memory(f"data.{name}", each) for name, each in value.items()}
        if section == "data" and split in SPLITS:
            value, contents[split] = split_in_memory(value, f"{split} data")
        elif section == "data" and split.endswith(".path"):
            contents.pop(split.removesuffix(".path"), None)
        is_label = key == "data.positive" and isinstance(value, bool)
        return str(value) if is_label else value  # pandas spells it `True`, and YAML `true`

    if isinstance(config_or_path, Mapping):
        sections = {key: strip_in_memory(key, value) for key, value in config_or_path.items()}
        document, folder = _to_document(sections, "config"), Path()
    elif isinstance(config_or_path, str | os.PathLike):
        document, folder = read_document(Path(config_or_path)), Path(config_or_path).parent
    else:
        raise input_error(
            f"a config is a path or a dict, but this is {type(config_or_path).__name__}"
        )
    for key, value in overrides.items():
        _apply_python_override(document, key, strip_in_memory(key, value))
    config = config_from_document(document, folder)
    data = config.spec.data
    if any(contents.values()) and Text().accepts(data):
        raise input_error("a language model reads a text file, not arrays or a data frame")
    sources = {
        split: attach_in_memory(getattr(data, split), content)
        for split, content in contents.items()
    }
    spec = config.spec.model_copy(update={"data": data.model_copy(update=sources)})
    return replace(config, spec=spec)


def build_source(data: object) -> Source:
    """Return the validated source for a path, a dict, arrays or a data frame."""
    fields, content = split_in_memory(data, "data")
    if content and fields == {"path": "<data>"}:
        return attach_in_memory(_source_without_options(), content)
    return attach_in_memory(source_from_document(_to_document(fields, "data")), content)


@functools.cache
def _source_without_options() -> Source:
    """Parsing this each time would take longer than predicting a row."""
    return source_from_document(_to_document({"path": "<data>"}, "data"))


def _apply_python_override(document: Document, key: str, value: object) -> None:
    text = as_yaml(_to_builtin(value, key), is_flow=True).removesuffix("\n...\n")
    apply_override(document, f"{key}={text}")
    for places in (document.key_places, document.value_places):
        places |= {at: Place(key) for at, place in places.items() if place.file == "--set"}


def _to_document(value: object, name: str) -> Document:
    """Convert `value` to a document, with error locations such as `name.a.0`.

    The value makes a round trip through YAML, so that it means the same as it would in a file.
    """
    parsed = parse_document(as_yaml(_to_builtin(value, name)), name)
    places = {at: Place(".".join(map(str, (name, *at)))) for at in parsed.value_places}
    return Document(parsed.value, dict(places), places, parsed.problems)


def _to_builtin(value: object, at: str, depth: int = 0) -> object:
    """Convert `value` to built-in types that YAML can hold. `at` is its key, for errors."""
    if depth > MAX_DEPTH:
        raise input_error(f"nested more than {MAX_DEPTH} deep", Place(at))
    match value:
        case np.generic() | np.ndarray() if np.ndim(value) < 2:
            return _to_builtin(value.tolist(), at, depth + 1)
        case Mapping():
            return {str(key): _to_builtin(x, f"{at}.{key}", depth + 1) for key, x in value.items()}
        case list() | tuple() | range():
            return [_to_builtin(x, f"{at}.{index}", depth + 1) for index, x in enumerate(value)]
        case os.PathLike():
            return os.fsdecode(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    message = f"expected text, a number, a list or a dict, but this is {type(value).__name__}"
    raise input_error(message, Place(at))

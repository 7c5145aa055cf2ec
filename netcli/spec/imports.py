"""The `onnx` and `pretrained` layers of a model, and where their files are."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from netcli.documents.document import Document
from netcli.documents.section import FilePath
from netcli.errors import Place
from netcli.nn.onnx_layer import Onnx
from netcli.nn.pretrained_layer import Pretrained
from netcli.spec.items import Apply, Architecture, Block, Item, Residual
from netcli.spec.located import Located


class Import(NamedTuple):
    layer: Onnx
    path: Located
    place: Place | None


class PretrainedItem(NamedTuple):
    layer: Pretrained
    name: Located
    item: Item


def imports_of(architecture: Architecture) -> list[Import]:
    return [Import(x, path, item.place) for x, path, item in _with_files(architecture, Onnx)]


def pretrained_items(architecture: Architecture) -> list[PretrainedItem]:
    return [PretrainedItem(*each) for each in _with_files(architecture, Pretrained)]


def _with_files(architecture: Architecture, kind: type) -> Iterator[tuple[Any, Located, Item]]:
    def search(items: Sequence[Item]) -> Iterator[tuple[Any, Located, Item]]:
        for item in items:
            match item.action:
                case Apply(call, file=Located() as path) if call.function is kind:
                    yield call(), path, item
                case Block(inner):
                    yield from search(inner)
                case Residual(body, projection):
                    yield from search(body + projection)

    for items in (architecture.model, *architecture.networks.values()):
        yield from search(items)


def model_location(name: str, folder: Path) -> str:
    """Return the absolute path of a model's folder, or else `name`, which is for the hub."""
    path = folder / TypeAdapter(FilePath).validate_python(name)
    return path.resolve().as_posix() if os.path.isdir(path) else str(name)  # noqa: PTH112


def with_absolute_paths(document: Document, paths: Sequence[Located], folder: Path) -> Document:
    """Return the document with the `paths` joined to `folder`.

    Each path is replaced where it was written, which may be in a block's arguments.
    """
    texts = {(each.place, each.value) for each in paths}
    places = {place for place, _ in texts}

    def resolve(written: Located) -> Any:
        if isinstance(text := written.value, str) and written.place in places:
            is_path = (written.place, text) in texts or "$" in text
            return (
                (folder / TypeAdapter(FilePath).validate_python(text)).as_posix()
                if is_path
                else text
            )
        inner = {key: resolve(child) for key, child in written.children.items()}
        if isinstance(written.value, dict | list):
            return inner if isinstance(written.value, dict) else list(inner.values())
        return written.value

    return replace(document, value=resolve(Located.of(document)))

"""The `onnx` layers of a model, and where their files are."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from netcli.documents.document import Document
from netcli.documents.section import FilePath
from netcli.errors import Place
from netcli.nn.onnx_layer import Onnx
from netcli.spec.items import Apply, Architecture, Block, Item, Residual
from netcli.spec.located import Located


class Import(NamedTuple):
    layer: Onnx
    path: Located
    place: Place | None


def imports_of(architecture: Architecture) -> list[Import]:
    lists = [architecture.model, *architecture.networks.values()]
    return [each for items in lists for each in _imports_in(items)]


def _imports_in(items: Sequence[Item]) -> Iterator[Import]:
    for item in items:
        match item.action:
            case Apply(call, file=Located() as path):
                yield Import(call(), path, item.place)
            case Block(inner):
                yield from _imports_in(inner)
            case Residual(body, projection):
                yield from _imports_in(body + projection)


def with_absolute_paths(document: Document, imports: Sequence[Import], folder: Path) -> Document:
    """Return the document with the ONNX paths joined to `folder`.

    Each path is replaced where it was written, which may be in a block's arguments.
    """
    texts = {(each.path.place, each.path.value) for each in imports}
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

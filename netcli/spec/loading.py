"""From a file, a checkpoint or the command line to validated sections."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from netcli.errors import InputError, Place, input_error
from netcli.spec.config import Spec
from netcli.spec.data import Source, parse_source
from netcli.spec.document import Document, parse_document, read_document
from netcli.spec.overrides import apply_override
from netcli.spec.problems import problems_of

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class Config:
    """A spec, and the document that tells where each part of it was written."""

    spec: Spec
    document: Document

    def rooted_at(self, root: Path) -> "Config":
        data = self.spec.data.model_copy(update={"root": root.resolve()})
        return Config(self.spec.model_copy(update={"data": data}), self.document)

    def resolved(self) -> dict[str, Any]:
        """As plain values, with its defaults written out. It means the same from any folder."""
        return self.spec.model_dump(mode="json")


def load_config(path: Path, overrides: Sequence[str] = ()) -> Config:
    document = read_document(path)
    for assignment in overrides:
        apply_override(document, assignment)
    spec = _validated(Spec.model_validate, document)
    config = Config(spec, document).rooted_at(path.parent / spec.data.root)
    if re.search("[\ud800-\udfff]", root := str(config.spec.data.root)):  # undecodable bytes
        cure = "rename the folder: checkpoints record where the data is"
        raise input_error(f"the name of the folder {root!r} is not text", help=cure)
    return config


def restore_config(resolved: Any, file: Path) -> Config:
    """The inverse of `Config.resolved`, for a spec that was stored in `file`."""
    document = Document(resolved, value_places={(): Place(str(file))})
    return Config(_validated(Spec.model_validate, document), document)


def parse_source_argument(text: str) -> Source:
    """A data argument of the command line: a path, or any source as YAML."""
    is_yaml = text.lstrip().startswith("{")
    return _validated(parse_source, parse_document(text, "--data") if is_yaml else Document(text))


def _validated(validate: Callable[[Any], Parsed], document: Document) -> Parsed:
    problems = list(document.problems)
    try:
        parsed = validate(document.value)
    except ValidationError as error:
        problems += problems_of(error, document)
    if problems:
        problems.sort(key=lambda p: (p.place.line, p.place.column) if p.place else (0, 0))
        raise InputError(*problems)
    return parsed

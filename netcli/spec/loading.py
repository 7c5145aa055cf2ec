"""Loads and validates a config from a file, a checkpoint or the command line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from netcli.documents.document import (
    SURROGATE,
    Document,
    combined_error,
    parse_document,
    read_document,
)
from netcli.errors import Place, Problem, input_error
from netcli.interchange.onnx_import.files import OnnxFiles
from netcli.nn import LAYERS
from netcli.pretrained.published import PublishedModels
from netcli.spec.architecture import read_architecture
from netcli.spec.config import Spec
from netcli.spec.data import DataSpec
from netcli.spec.ensemble import member_document
from netcli.spec.imports import (
    Import,
    PretrainedItem,
    imports_of,
    model_location,
    pretrained_items,
    with_absolute_paths,
)
from netcli.spec.items import Apply, Architecture
from netcli.spec.located import Located
from netcli.spec.overrides import apply_override
from netcli.spec.problems import validation_problems
from netcli.spec.sources import Source, parse_source

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class Config:
    """A spec, its parsed model, and the document that holds their source positions."""

    spec: Spec
    architecture: Architecture
    document: Document
    onnx_files: OnnxFiles = field(default_factory=OnnxFiles)
    published: PublishedModels = field(default_factory=PublishedModels)

    @staticmethod
    def of(document: Document) -> "Config":
        architecture, problems = read_architecture(Located.of(document))
        config = Config(_validated(Spec.model_validate, document, problems), architecture, document)
        _ = config.members  # so that their errors show now
        return config

    @cached_property
    def members(self) -> "dict[str, Config]":
        """The config of each member of its ensemble, if it has one."""
        members = {}
        for name in self.spec.ensemble.members if self.spec.ensemble else ():
            own = Config.of(member_document(self.document, name))
            train = own.spec.train.model_copy(update={"init_from": self.spec.train.init_from})
            spec = own.spec.model_copy(update={"data": self.spec.data, "train": train})
            members[name] = replace(
                own, spec=spec, onnx_files=self.onnx_files, published=self.published
            )
        return members

    @property
    def imports(self) -> list[Import]:
        """Its `onnx` layers, and those of its members."""
        return [x for each in (self, *self.members.values()) for x in imports_of(each.architecture)]

    @property
    def pretrained(self) -> list[PretrainedItem]:
        """Its `pretrained` layers, and those of its members."""
        configs = self, *self.members.values()
        return [x for each in configs for x in pretrained_items(each.architecture)]

    @property
    def model_files(self) -> list[Path]:
        """The ONNX files and the folders of its layers, and any local `init_from` file."""
        start = self.spec.train.init_from
        files = [each.layer.path for each in self.imports]
        files += filter(Path.is_absolute, (Path(each.layer.name) for each in self.pretrained))
        return [*files, start.path] if start and isinstance(start.path, Path) else files

    def rooted_at(self, root: Path) -> "Config":
        return self.with_data(self.spec.data.model_copy(update={"root": root.resolve()}))

    def with_data(self, data: DataSpec) -> "Config":
        return replace(self, spec=self.spec.model_copy(update={"data": data}))

    def resolved(self) -> dict[str, Any]:
        """Return the config as plain values that mean the same in any working folder.

        Defaults are filled in, except those of nested layers.
        """
        resolved = self.spec.model_dump(mode="json", exclude=None if self.members else {"ensemble"})
        items = iter(self.architecture.model)
        for number, entry in enumerate(resolved["model"]):
            keys = entry if isinstance(entry, dict) else {}
            item, *_ = islice(items, keys.get("repeat", 1))
            if isinstance(item.action, Apply) and item.kind in LAYERS:
                arguments = to_jsonable_python(_with_slashes(item.action.call.arguments))
                written = {str(item.kind): arguments}  # plain text, even if from `--set`
                resolved["model"][number] = keys | written if arguments else entry
        return resolved


def _with_slashes(arguments: dict[str, Any]) -> dict[str, Any]:
    return {key: x.as_posix() if isinstance(x, Path) else x for key, x in arguments.items()}


def load_config(path: Path, overrides: Sequence[str] = ()) -> Config:
    return config_from_document(read_document(path), path.parent, overrides)


def config_from_document(document: Document, folder: Path, overrides: Sequence[str] = ()) -> Config:
    """Apply `--set` overrides to `document` and validate it. Paths are relative to `folder`."""
    for assignment in overrides:
        apply_override(document, assignment)
    config = Config.of(document)
    paths = [each.path for each in config.imports]
    paths += (
        x for layer, x, _ in config.pretrained if model_location(x.value, folder) != layer.name
    )
    if paths:
        config = Config.of(with_absolute_paths(document, paths, folder.resolve()))
    config = config.with_data(
        config.spec.data.with_tokenizers(partial(model_location, folder=folder))
    )
    config = config.rooted_at(folder / config.spec.data.root)
    if SURROGATE.search(root := str(config.spec.data.root)):
        hint = "rename the folder: checkpoints record where the data is"
        raise input_error(f"the name of the folder {root!r} is not text", help=hint)
    if (start := config.spec.train.init_from) and isinstance(start.path, Path):
        start = start.model_copy(update={"path": (folder / start.path).resolve()})
        train = config.spec.train.model_copy(update={"init_from": start})
        config = replace(config, spec=config.spec.model_copy(update={"train": train}))
    return config


def restore_config(resolved: Any, file: Path) -> Config:
    """Rebuild a config from the output of `Config.resolved` that was stored in `file`."""
    config = Config.of(Document(resolved, value_places={(): Place(str(file))}))
    return replace(
        config,
        onnx_files=OnnxFiles(is_from_checkpoint=True),
        published=PublishedModels(is_from_checkpoint=True),
    )


def parse_source_argument(text: str) -> Source:
    """Parse a data argument of the command line: a path, or any source as YAML."""
    is_yaml = text.lstrip().startswith("{")
    return source_from_document(parse_document(text, "DATA") if is_yaml else Document(text))


def source_from_document(document: Document) -> Source:
    return _validated(parse_source, document)


def _validated(
    validate: Callable[[Any], Parsed], document: Document, found: Sequence[Problem] = ()
) -> Parsed:
    problems = [*document.problems, *found]
    try:
        parsed = validate(document.value)
    except ValidationError as error:
        problems += validation_problems(error, document)
    if problems:
        problems.sort(key=lambda p: (p.place.line, p.place.column) if p.place else (0, 0))
        raise combined_error(problems)
    return parsed

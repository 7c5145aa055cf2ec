"""A published model's description: the JSON files in its folder. None of them is ever executed."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from netcli.errors import InputError, Place, input_error, listed, os_cause, quoted
from netcli.interchange.hub import HubModel
from netcli.pretrained.family import FAMILIES, Family

Parsed = TypeVar("Parsed", bound=BaseModel)

CONFIG, TOKENIZER, CHAT_TEMPLATE = "config.json", "tokenizer.json", "chat_template.jinja"
WEIGHTS_INDEX = "model.safetensors.index.json"
DESCRIPTIONS = (
    CONFIG,
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "modules.json",
    "sentence_bert_config.json",
    f"[0-9]_*/{CONFIG}",  # of a sentence-transformers module
)
MAX_FILE_BYTES = 2**27
FAMILY_NAMES = "BERT, DistilBERT, RoBERTa, GPT-2, Llama, ResNet, ViT and DINOv2"


@dataclass(frozen=True)
class Published:
    """`files` holds each of the `DESCRIPTIONS` that the model has, parsed. Checkpoints store it."""

    name: str
    files: Mapping[str, Any]
    place: Place | None = None  # where a config names it
    is_from_checkpoint: bool = False  # a checkpoint is untrusted, so its paths are never opened

    @staticmethod
    def read(name: str, place: Place | None = None) -> "Published":
        """Read a folder, or download all but the weights."""
        folder = _folder_of(name, place)
        if not (folder / CONFIG).is_file():
            hint = "name a model in the format of `transformers`, sentence-transformers or timm"
            raise input_error(f"{name} has no {CONFIG}", place, help=hint)
        paths = (path for pattern in DESCRIPTIONS for path in sorted(folder.glob(pattern)))
        published = Published(
            name, {x.relative_to(folder).as_posix(): read_json(x) for x in paths}, place
        )
        vars(published)["folder"] = folder
        return published

    @cached_property
    def folder(self) -> Path:
        assert not self.is_from_checkpoint
        return _folder_of(self.name, self.place)

    @property
    def short_name(self) -> str:
        """Its name with no owner, parent folder or revision."""
        return Path(self.name).name.partition("@")[0]

    def is_like(self, other: "Published") -> bool:
        """Whether they seem to be copies of one model. The weights are not compared."""
        return (self.short_name, self.files) == (other.short_name, other.files)

    def fetch(self, files: Iterable[str]) -> None:
        """Download more of its files, unless it is a folder."""
        if model := _hub_model(self.name, self.place):
            HubModel(model.repository, self.folder.name).fetch(list(files), self.place)

    @property
    def architecture(self) -> str:
        config = self.files.get(CONFIG)
        config = config if isinstance(config, dict) else {}
        return str(config.get("architecture") or config.get("model_type"))

    @cached_property
    def family(self) -> Family:
        if self.architecture not in FAMILIES:
            raise input_error(
                f"{self.name} has the architecture {quoted(self.architecture)}, which netcli lacks",
                self.place,
                help=f"it has {FAMILY_NAMES}; for any other, give an ONNX file to the `onnx` layer",
            )
        if "quantization_config" in self.files[CONFIG]:
            raise self.error("its weights are quantised", "name the model that it was made from")
        return self.parse(FAMILIES[self.architecture], CONFIG)

    def parse(self, model: type[Parsed], file: str) -> Parsed:
        """Return the settings in one of its files. An absent file has the defaults."""
        try:
            return model.model_validate(self.files.get(file, {}))
        except ValidationError as error:
            first = error.errors()[0]
            key = quoted(".".join(map(str, first["loc"])) or "its content")
            found = "missing" if first["type"] == "missing" else quoted(json.dumps(first["input"]))
            raise self.error(f"in its {file}, {key} is {found}", first["msg"].lower()) from None

    def error(self, cause: str, hint: str = "") -> InputError:
        return input_error(f"cannot use {self.name}: {cause}", self.place, help=hint)


@dataclass
class PublishedModels:
    """The models that a config names. Each is read once."""

    by_name: dict[str, Published] = field(default_factory=dict)
    is_from_checkpoint: bool = False

    def get(self, name: str, place: Place | None) -> Published:
        if name not in self.by_name:
            if self.is_from_checkpoint:
                known = listed(map(quoted, self.by_name)) or "no model"
                message = f"this checkpoint is damaged: it describes {known}, not {quoted(name)}"
                raise input_error(message, place)
            self.by_name[name] = Published.read(name, place)
        return self.by_name[name]


def read_text(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise input_error(f"{path} is not a file of at most {MAX_FILE_BYTES:,} bytes")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise input_error(f"cannot read {path}: {os_cause(error)}") from None
    except UnicodeError:
        raise input_error("this file is not in UTF-8", Place(str(path))) from None


def read_json(path: Path) -> Any:
    try:
        value = json.loads(read_text(path), parse_constant=lambda _: None)
        json.dumps(value, ensure_ascii=False).encode()  # a checkpoint cannot hold a lone surrogate
        return value
    except (ValueError, RecursionError) as error:
        place = Place(str(path), getattr(error, "lineno", 0), getattr(error, "colno", 0))
        cause = getattr(error, "msg", "")
        hint = "save or fetch it again"
        raise input_error("this file is not valid JSON", place, label=cause, help=hint) from None


def _folder_of(name: str, place: Place | None) -> Path:
    if not (model := _hub_model(name, place)):
        return Path(name)
    return model.fetch([*DESCRIPTIONS, TOKENIZER, CHAT_TEMPLATE, WEIGHTS_INDEX], place)


def _hub_model(name: str, place: Place | None) -> HubModel | None:
    """Return None for a folder, whose path a loaded config has made absolute."""
    if Path(name).is_absolute() and os.path.isdir(name):  # noqa: PTH112 (it never raises)
        return None
    if not (model := HubModel.parse(name)):
        hint = f"name a folder that holds {CONFIG}, or a model on the hub as OWNER/MODEL"
        raise input_error(f"there is no folder {quoted(name, most=300)}", place, help=hint)
    return model

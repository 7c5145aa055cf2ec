"""A published model's weights, read one at a time from its safetensors files."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from netcli.errors import Place, input_error, os_cause, quoted
from netcli.graph import Array, Shape
from netcli.pretrained.modules import FileWeight
from netcli.pretrained.published import WEIGHTS_INDEX, Published, read_json
from netcli.system.extras import from_extra

WEIGHTS = "model.safetensors"
FLOATS = ("F16", "BF16", "F32", "F64")

# A model with a task's head keeps the base model's weights under one of these.
_BASE_MODEL = re.compile(r"^(?:bert|roberta|distilbert|transformer|model|vit|dinov2|resnet)\.")
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}
_SHARD = re.compile(r"\w[\w.-]*\.safetensors", re.ASCII)


class _Index(BaseModel):
    model_config = ConfigDict(defer_build=True)

    weight_map: dict[str, str]


class _Entry(NamedTuple):
    path: Path
    name: str
    shape: Shape
    dtype: str


@dataclass(frozen=True)
class Weights:
    published: Published
    entries: Mapping[str, _Entry]  # by `_key`

    @staticmethod
    def of(published: Published) -> "Weights":
        """Download the files, and read their headers."""
        modules = module_folders(published.files)
        files = dict.fromkeys(_shards(published), "") | {f"{x}/{WEIGHTS}": f"{x}." for x in modules}
        published.fetch(files)
        entries = {}
        for file, prefix in files.items():
            if not (path := published.folder / file).is_file():
                hint = "pickled weights can run code; `save_pretrained` writes safetensors instead"
                raise published.error(f"it has no {file}", hint if file.endswith(WEIGHTS) else "")
            with _opened(path, published.place) as opened:
                for name in opened.keys():  # noqa: SIM118 (it is no mapping)
                    header = opened.get_slice(name)
                    shape, dtype = tuple(header.get_shape()), header.get_dtype()
                    entries[_key(prefix + name)] = _Entry(path, name, shape, dtype)
        return Weights(published, entries)

    def digest(self) -> str:
        digest = hashlib.sha256(ascii(self.published.files).encode())
        for path in sorted({entry.path for entry in self.entries.values()}):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def require(self, weight: FileWeight, shape: Shape) -> None:
        """Raise unless the files have `weight`, which has `shape` in netcli."""
        name, needed = quoted(weight.name, most=100), weight.file_shape(shape)
        if not (entry := self.entries.get(_key(weight.name))):
            raise self.published.error(f"its weights lack {name}")
        if entry.shape != needed:
            cause = f"its weight {name} has the shape {entry.shape}, but its config needs {needed}"
            raise self.published.error(cause)
        if entry.dtype not in FLOATS:
            raise self.published.error(f"its weight {name} holds {entry.dtype}, and not floats")

    def read(self, weight: FileWeight, dtype: np.dtype[Any]) -> Array:
        entry = self.entries[_key(weight.name)]
        with _opened(entry.path, self.published.place) as opened:
            array = np.asarray(opened.get_tensor(entry.name), dtype)
        if not np.isfinite(array).all():
            raise self.published.error(f"its weight {quoted(weight.name, most=100)} is not finite")
        return weight.from_file(array)


def module_folders(files: Iterable[str]) -> list[str]:
    """Return the folders of the sentence-transformers modules that have weights of their own."""
    return [name.rpartition("/")[0] for name in files if "_Dense/" in name]


def _shards(published: Published) -> list[str]:
    if not (path := published.folder / WEIGHTS_INDEX).exists():
        return [WEIGHTS]
    with_index = Published(published.name, {WEIGHTS_INDEX: read_json(path)}, published.place)
    files = sorted(set(with_index.parse(_Index, WEIGHTS_INDEX).weight_map.values()))
    for file in (file for file in files if not _SHARD.fullmatch(file)):
        raise published.error(f"its index names {quoted(file)}, which is no safetensors file in it")
    return files


def _key(name: str) -> str:
    """Return what the spellings of a weight's name have in common."""
    while (shorter := _BASE_MODEL.sub("", name)) != name:
        name = shorter
    module, _, own = name.rpartition(".")
    return f"{module}.{_OLD_NAMES.get(own, own)}"


@contextmanager
def _opened(path: Path, named_at: Place | None) -> Iterator[Any]:
    """The file is mapped, so closing it after each weight keeps its pages out of memory."""
    with from_extra("hub", "a pretrained model", named_at):
        import ml_dtypes  # noqa: F401 (it gives NumPy bfloat16)
        import safetensors
    try:
        with safetensors.safe_open(path, "numpy") as opened:  # type: ignore[no-untyped-call, unused-ignore]
            yield opened
    except OSError as error:
        raise input_error(f"cannot read {path}: {os_cause(error)}", named_at) from None
    except safetensors.SafetensorError as error:
        message, cause = f"{path} is not a valid safetensors file", str(error).rpartition(": ")[2]
        hint = "save or fetch it again; a clone of a repository needs Git LFS"
        raise input_error(message, named_at, label=cause[:200], help=hint) from None

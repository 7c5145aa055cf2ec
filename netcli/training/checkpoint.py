"""The npz checkpoint, which every later release must open. See `docs/checkpoints.md`."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, ValidationError

from netcli import __version__
from netcli.archives import Archive
from netcli.datasets import Encoding, upgraded_encoding
from netcli.durable import replacing
from netcli.errors import Place, input_error
from netcli.graph import Array
from netcli.spec import Config, restore_config

CHECKPOINT = Archive(
    "checkpoint",
    "meta",
    version=2,
    cure="give a run folder, or the best.npz or last.npz that `netcli train` wrote there",
)


class _Meta(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format_version: PositiveInt
    netcli_version: str
    spec: dict[str, Any]
    encoders: Encoding
    classes: tuple[str, ...] | None  # also in `encoders`; here for those who read the file by hand
    data_fingerprint: str
    root_from_here: str = ""  # `spec.data.root` again, for a project that has moved
    batch_size: PositiveInt
    step: NonNegativeInt
    epoch: NonNegativeInt


@dataclass(frozen=True)
class Checkpoint:
    arrays: dict[str, Array]  # `weights/<layer>/<name>` and `optimizer/<layer>/<name>/<state>`
    config: Config
    encoding: Encoding
    fingerprint: str
    batch_size: int
    step: int
    epoch: int

    def write(self, path: Path) -> None:
        targets = self.encoding.targets
        meta = _Meta(
            format_version=CHECKPOINT.version,
            netcli_version=__version__,
            spec=self.config.resolved(),
            encoders=self.encoding,
            classes=getattr(targets[0], "classes", None) if len(targets) == 1 else None,
            data_fingerprint=self.fingerprint,
            root_from_here=os.path.relpath(self.config.spec.data.root, path.parent.resolve()),
            batch_size=self.batch_size,
            step=self.step,
            epoch=self.epoch,
        )
        with replacing(path) as file:
            CHECKPOINT.write(file, meta.model_dump_json(), self.arrays)

    @staticmethod
    def read(path: Path) -> "Checkpoint":
        header, arrays = CHECKPOINT.read(path)
        if header["format_version"] == 1:
            with suppress(KeyError, TypeError, ValueError, AttributeError):  # reported just below
                header["encoders"] = upgraded_encoding(header["encoders"])
        try:
            meta = _Meta.model_validate(header)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            message = f"this checkpoint is damaged at meta.{field}"
            raise input_error(message, Place(str(path))) from None
        config = restore_config(meta.spec, path)
        if meta.root_from_here and not config.spec.data.root.exists():
            config = config.rooted_at(path.parent / meta.root_from_here)
        return Checkpoint(
            arrays,
            config,
            meta.encoders,
            meta.data_fingerprint,
            meta.batch_size,
            meta.step,
            meta.epoch,
        )

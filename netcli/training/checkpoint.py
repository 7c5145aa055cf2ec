"""The npz checkpoint, which every later release must open. See `docs/checkpoints.md`."""

import json
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, ValidationError

from netcli import __version__
from netcli.datasets import ClassTarget, Encoding
from netcli.errors import InputError, Place, input_error
from netcli.graph import Array
from netcli.spec import Config, restore_config

FORMAT_VERSION = 1


class _Meta(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format_version: PositiveInt
    netcli_version: str
    spec: dict[str, Any]
    encoders: Encoding
    classes: tuple[str, ...] | None  # also in `encoders`; here for those who read the file by hand
    data_fingerprint: str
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
        """Replace `path` all at once, so that a crash leaves the old file or the new."""
        target = self.encoding.target
        meta = _Meta(
            format_version=FORMAT_VERSION,
            netcli_version=__version__,
            spec=self.config.resolved(),
            encoders=self.encoding,
            classes=target.classes if isinstance(target, ClassTarget) else None,
            data_fingerprint=self.fingerprint,
            batch_size=self.batch_size,
            step=self.step,
            epoch=self.epoch,
        )
        partial = path.with_suffix(".partial")
        try:
            with partial.open("wb") as file:
                np.savez(file, allow_pickle=False, meta=meta.model_dump_json(), **self.arrays)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    @staticmethod
    def read(path: Path) -> "Checkpoint":
        arrays = _read_arrays(path)
        meta = _read_meta(arrays.pop("meta", None), path)
        return Checkpoint(
            arrays,
            restore_config(meta.spec, path),
            meta.encoders,
            meta.data_fingerprint,
            meta.batch_size,
            meta.step,
            meta.epoch,
        )


def _foreign(path: Path, reason: str) -> InputError:
    cure = "give a run folder, or the best.npz or last.npz that `netcli train` wrote there"
    return input_error(f"this is not a netcli checkpoint: {reason}", Place(str(path)), help=cure)


def _read_arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                raise _foreign(path, "it is not an npz file")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                return {name: np.asarray(archive[name]) for name in archive.files}
    except OSError as error:
        raise input_error(f"cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise input_error(
            f"this checkpoint is cut short or damaged: {error}", Place(str(path))
        ) from None
    except ValueError:
        raise _foreign(path, "it holds something other than plain arrays") from None


def _read_meta(array: Array | None, path: Path) -> _Meta:
    try:
        meta = json.loads(str(array))
        version = int(meta["format_version"])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise _foreign(path, "it has no `meta` with a format version") from None
    if version > FORMAT_VERSION:
        raise input_error(
            f"this checkpoint has format {version}, newer than this netcli's {FORMAT_VERSION}",
            Place(str(path)),
            help="upgrade netcli",
        )
    try:
        return _Meta.model_validate(meta)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise input_error(f"this checkpoint is damaged at meta.{field}", Place(str(path))) from None

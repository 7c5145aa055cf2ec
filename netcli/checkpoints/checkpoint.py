"""The npz checkpoint, which every later release must open. See `docs/checkpoints.md`."""

import os
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveInt, ValidationError

from netcli import __version__
from netcli.datasets import Encoding, contradictions, upgraded_encoding
from netcli.errors import Place, input_error
from netcli.graph import Array, Node
from netcli.interchange.onnx_import.files import Imported
from netcli.spec import Config, restore_config
from netcli.system.archives import Archive
from netcli.system.atomic import read_prefix
from netcli.system.ranks import SINGLE_PROCESS, Ranks

CHECKPOINT = Archive(
    "checkpoint",
    "meta",
    version=3,
    hint="give a run folder, or the best.npz or last.npz that `netcli train` wrote there",
)
PREVIOUS_BEST = "previous_best/"

Count = Annotated[int, Field(ge=0, lt=2**63)]


class PartialEpoch(BaseModel):
    """What the next row of `metrics.csv` needs of the steps that have been taken."""

    model_config = ConfigDict(defer_build=True, frozen=True)

    loss: FiniteFloat = 0.0  # summed over the `steps`
    steps: Count = 0
    rate: FiniteFloat = 0.0  # the schedule's latest factor


class _OnnxGraph(BaseModel):
    """Its structure is the array `onnx/<its position in the list>`."""

    model_config = ConfigDict(defer_build=True)

    path: str
    output: str | None
    digest: str


class _Progress(BaseModel):
    """Its arrays' names start with `PREVIOUS_BEST`."""

    model_config = ConfigDict(defer_build=True)

    step: Count
    epoch: Count
    underway: PartialEpoch


class _Meta(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format_version: PositiveInt
    netcli_version: str
    spec: dict[str, Any]
    encoders: Encoding
    classes: tuple[str, ...] | None  # also in `encoders`; here for those who read the file by hand
    data_fingerprint: str
    # `spec.data.root` again, for a project that has moved
    root_from_here: Annotated[str, Field(pattern=r"^[^\x00]*$")] = ""
    batch_size: PositiveInt
    step: Count
    epoch: Count
    underway: PartialEpoch = Field(default_factory=PartialEpoch)  # from format 3
    onnx: list[_OnnxGraph] = Field(default_factory=list)
    previous_best: _Progress | None = None


def is_checkpoint(path: Path) -> bool:
    """Whether a file of any name holds a checkpoint, of any format, whole or not."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (OSError, ValueError, zipfile.BadZipFile):  # one that is cut short still starts so
        return re.match(rb"(?s)PK.{28}meta\.npy", read_prefix(path)) is not None
    return f"{CHECKPOINT.header}.npy" in names and any(x.startswith("weights/") for x in names)


def _relative(path: Path, start: Path) -> str:
    """The way from `start` to `path`, or nothing if they are on two of Windows' drives."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return ""


@dataclass(frozen=True)
class Checkpoint:
    arrays: dict[str, Array]  # `weights/<layer>/<name>` and `optimizer/<layer>/<name>/<state>`
    config: Config
    encoding: Encoding
    fingerprint: str
    batch_size: int
    step: int
    epoch: int  # the last that was scored
    underway: PartialEpoch
    version: int = CHECKPOINT.version
    path: Path = Path()  # where it was read from
    # The data's folder as it was recorded, and as it is seen from `path`.
    data_roots: tuple[Path, ...] = ()
    # The best before this, if this is a best that the run's end cut short. A longer run needs it.
    previous_best: "Checkpoint | None" = None

    def arrays_like(self, templates: Mapping[str, Array | Node]) -> dict[str, Array]:
        """Each one checked, since kernels check no bounds."""
        place = Place(str(self.path))
        for name, template in templates.items():
            if (array := self.arrays.get(name)) is None:
                raise input_error(f"this checkpoint lacks {name}", place)
            if (array.shape, array.dtype) != (template.shape, template.dtype):
                expected = f"a {template.dtype} array of shape {template.shape}"
                damage = f"must be {expected}, but is {array.dtype} of shape {array.shape}"
                raise input_error(f"this checkpoint is damaged: {name} {damage}", place)
            if not np.isfinite(array).all():
                raise input_error(f"this checkpoint is damaged: {name} is not finite", place)
        return {name: np.require(self.arrays[name], requirements="C") for name in templates}

    def write(self, file: IO[bytes], folder: Path) -> None:
        targets, graphs = self.encoding.targets, self.config.onnx_files.by_cut
        meta = _Meta(
            format_version=CHECKPOINT.version,
            netcli_version=__version__,
            spec=self.config.resolved(),
            encoders=self.encoding,
            classes=getattr(targets[0], "classes", None) if len(targets) == 1 else None,
            data_fingerprint=self.fingerprint,
            root_from_here=_relative(self.config.spec.data.root, folder.resolve()),
            batch_size=self.batch_size,
            step=self.step,
            epoch=self.epoch,
            underway=self.underway,
            onnx=[
                _OnnxGraph(path=path.as_posix(), output=output, digest=graph.digest)
                for (path, output), graph in graphs.items()
            ],
        )
        structures = {
            f"onnx/{number}": np.frombuffer(graph.structure, np.uint8)
            for number, graph in enumerate(graphs.values())
        }
        arrays = self.arrays | structures
        if best := self.previous_best:
            meta.previous_best = _Progress(step=best.step, epoch=best.epoch, underway=best.underway)
            arrays |= {PREVIOUS_BEST + name: array for name, array in best.arrays.items()}
        empty_fields = {name for name in ("onnx", "previous_best") if not getattr(meta, name)}
        CHECKPOINT.write(file, meta.model_dump_json(exclude=empty_fields), arrays)

    @staticmethod
    def read(path: Path, ranks: Ranks = SINGLE_PROCESS) -> "Checkpoint":
        """The first rank's file, as another host may yet see an older one under that name."""
        header, arrays = ranks.run_and_broadcast(lambda: CHECKPOINT.read(path))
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
        damage = next(contradictions(meta.encoders, config.spec.data), None)
        if meta.batch_size > config.spec.train.batch_size:
            damage = "its batch_size is larger than its config's"
        for number, graph in enumerate(meta.onnx):
            if (structure := arrays.pop(f"onnx/{number}", None)) is None:
                damage = f"it lacks onnx/{number}"
            else:
                imported = Imported(structure.tobytes(), graph.digest)
                config.onnx_files.by_cut[Path(graph.path), graph.output] = imported
        if damage:
            raise input_error(f"this checkpoint is damaged: {damage}", Place(str(path)))
        roots = [config.spec.data.root]
        if meta.root_from_here:
            roots.append(from_here := path.parent / meta.root_from_here)
            config = config if config.spec.data.root.exists() else config.rooted_at(from_here)
        names = [name for name in arrays if name.startswith(PREVIOUS_BEST)]
        previous_arrays = {name.removeprefix(PREVIOUS_BEST): arrays.pop(name) for name in names}
        saved = Checkpoint(
            arrays,
            config,
            meta.encoders,
            meta.data_fingerprint,
            meta.batch_size,
            meta.step,
            meta.epoch,
            meta.underway,
            meta.format_version,
            path,
            tuple(roots),
        )
        if not meta.previous_best:
            return saved
        previous = replace(saved, arrays=previous_arrays, **dict(meta.previous_best))
        return replace(saved, previous_best=previous)

"""The npz checkpoint, which every later release must open. See `docs/checkpoints.md`."""

import os
import re
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveInt, ValidationError

from netcli import __version__
from netcli.checkpoints.ensemble import EnsembleRecord
from netcli.checkpoints.migrations import migrate
from netcli.data import Preprocessor
from netcli.data.consistency import contradictions
from netcli.data.split_record import SplitRecord
from netcli.data.training_source import Precedent
from netcli.encoders.stored import UnknownKindError
from netcli.errors import Place, input_error, quoted
from netcli.graph import Array, Node
from netcli.interchange.onnx_import.files import Imported
from netcli.metrics import find_metric
from netcli.model.calibration import CALIBRATION
from netcli.model.ensemble import IN_NETWORK, weights_path
from netcli.pretrained.published import Published
from netcli.spec import Config, restore_config
from netcli.system.archives import Archive
from netcli.system.atomic import read_prefix
from netcli.system.ranks import SINGLE_PROCESS, Ranks, Value
from netcli.system.streamed import ShardedArray, StreamedArray, fill_from_blocks

CHECKPOINT = Archive(
    "checkpoint",
    "meta",
    version=7,
    hint="give a run folder, or the best.npz or last.npz that `netcli train` wrote there",
)
PREVIOUS_BEST, SPLIT = "previous_best/", "split/"
BACKGROUND, CONFORMAL = "background/", "conformal/"  # the summaries of a finished run's rows

Count = Annotated[int, Field(ge=0, lt=2**63)]


class PartialEpoch(BaseModel):
    """The running totals of an unfinished epoch, needed for its row of `metrics.csv`."""

    model_config = ConfigDict(defer_build=True, frozen=True)

    loss: FiniteFloat = 0.0  # summed over `steps`
    steps: Count = 0
    rate: FiniteFloat = 0.0  # the schedule's latest learning rate multiplier


class _OnnxGraph(BaseModel):
    """An imported ONNX graph. Its structure is stored as the array `onnx/<list index>`."""

    model_config = ConfigDict(defer_build=True)

    path: str
    output: str | None
    digest: str


class _Progress(BaseModel):
    """The counters of the previous best checkpoint, whose arrays start with `PREVIOUS_BEST`."""

    model_config = ConfigDict(defer_build=True)

    step: Count
    epoch: Count
    underway: PartialEpoch


class _Meta(BaseModel):
    """The checkpoint's JSON header."""

    model_config = ConfigDict(defer_build=True)

    format_version: PositiveInt
    netcli_version: str
    spec: dict[str, Any]
    encoders: Preprocessor
    classes: tuple[str, ...] | None  # also in `encoders`; repeated for readers of the raw file
    data_fingerprint: str
    # `spec.data.root` relative to the checkpoint, in case the project has moved
    root_from_here: Annotated[str, Field(pattern=r"^[^\x00]*$")] = ""
    batch_size: PositiveInt
    step: Count
    epoch: Count
    underway: PartialEpoch = Field(default_factory=PartialEpoch)  # from format 3
    split: dict[str, bool | int | float | str] = Field(default_factory=dict)  # from format 4
    onnx: list[_OnnxGraph] = Field(default_factory=list)
    previous_best: _Progress | None = None
    ensemble: EnsembleRecord | None = None  # from format 5
    # The JSON files that describe each `pretrained` layer's model, by its name; from format 7.
    pretrained: dict[str, dict[str, Any]] = Field(default_factory=dict)


def is_checkpoint(path: Path) -> bool:
    """Return whether the file is a checkpoint, of any name or format, even if truncated."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (OSError, ValueError, zipfile.BadZipFile):  # truncated: check its first member
        return re.match(rb"(?s)PK.{28}meta\.npy", read_prefix(path)) is not None
    return f"{CHECKPOINT.header}.npy" in names and any(x.startswith("weights/") for x in names)


def _drop_absent_metrics(spec: dict[str, Any]) -> tuple[str, ...]:
    """Remove and return the metrics that no loaded plugin declares. Predicting needs none."""
    with suppress(KeyError, TypeError, AttributeError):  # validation reports the damage
        train = spec["train"]
        monitored = train["monitor"].rpartition(".")[2]
        names = dict.fromkeys([*train["metrics"], monitored])
        absent = tuple(x for x in names if x != "loss" and x.isidentifier() and not find_metric(x))
        train["metrics"] = [name for name in train["metrics"] if name not in absent]
        train["monitor"] = "loss" if monitored in absent else train["monitor"]
        return absent
    return ()


def _has_its_ensemble(meta: _Meta, config: Config) -> bool:
    if not (record := meta.ensemble):
        return not config.members
    tested = record.tested_encoders
    is_consistent = not (tested and any(contradictions(tested, config.spec.data)))
    return is_consistent and bool(record.networks) and [*record.members] == [*config.members]


def _pop_group(arrays: dict[str, Value], prefix: str) -> dict[str, Value]:
    names = [name for name in arrays if name.startswith(prefix)]
    return {name.removeprefix(prefix): arrays.pop(name) for name in names}


def _relative(path: Path, start: Path) -> str:
    """Return `path` relative to `start`, or "" if they are on different Windows drives."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return ""


@dataclass(frozen=True)
class Checkpoint:
    """A run's weights, optimizer state, config, fitted encoders and progress."""

    arrays: dict[str, Array]  # under `weights/`, `optimizer/` and `calibration/`, and summaries
    config: Config
    preprocessor: Preprocessor
    record: SplitRecord
    fingerprint: str
    batch_size: int
    step: int
    epoch: int  # the last epoch that was validated
    underway: PartialEpoch
    version: int = CHECKPOINT.version
    path: Path = Path()  # where it was read from
    # The data folder as recorded, and as resolved relative to `path`.
    data_roots: tuple[Path, ...] = ()
    # Set if this is the best and the run ended mid-epoch. An extended run falls back to it.
    previous_best: "Checkpoint | None" = None
    absent_metrics: tuple[str, ...] = ()  # of plugins that are not loaded; `config` lacks them
    ensemble: EnsembleRecord | None = None
    # Under MPI, more of its arrays: those that are sharded, or are still in rank 0's file.
    streamed: Mapping[str, StreamedArray] = field(default_factory=dict)
    ranks: Ranks = SINGLE_PROCESS  # that read it together

    @property
    def names(self) -> list[str]:
        return [*self.arrays, *self.streamed]

    @property
    def is_sharded(self) -> bool:
        """Whether all the ranks must write it together."""
        return any(isinstance(x, ShardedArray) for x in self.streamed.values())

    def with_arrays(self, arrays: Mapping[str, Array | StreamedArray]) -> "Checkpoint":
        whole = {name: x for name, x in arrays.items() if isinstance(x, np.ndarray)}
        streamed = {name: x for name, x in arrays.items() if isinstance(x, StreamedArray)}
        return replace(self, arrays=whole, streamed=streamed)

    def loaded(self) -> "Checkpoint":
        """Return the checkpoint with all its arrays on every rank."""
        return self.with_arrays(self.arrays | self.arrays_like(self.streamed, must_be_finite=False))

    @property
    def precedent(self) -> Precedent:
        """What loads the run's data again, whatever the defaults have become."""
        return Precedent(self.as_tested().preprocessor, self.record)

    @property
    def model_weights(self) -> dict[str, Array]:
        """The weights that predict. An ensemble also stores the folds that its refits replace."""
        weights = {name: x for name, x in self.arrays.items() if name.startswith("weights/")}
        if not self.ensemble:
            return weights
        paths = tuple(map(weights_path, self.ensemble.networks))
        # The weights of no network are those of the frozen backbones, which all share.
        return {x: weights[x] for x in weights if x.startswith(paths) or not IN_NETWORK.match(x)}

    @property
    def refitted_rows(self) -> int:
        """How many held-out rows the model learned from, after they had scored it."""
        return self.ensemble.refitted_rows if self.ensemble else 0

    def as_tested(self) -> "Checkpoint":
        """Return the model that the run's held-out rows can score, as it has not learned them."""
        if not (self.ensemble and self.refitted_rows):
            return self
        preprocessor = self.ensemble.tested_encoders or self.preprocessor
        return replace(self, preprocessor=preprocessor, ensemble=self.ensemble.as_tested())

    @property
    def calibration(self) -> dict[str, Array]:
        """The arrays that calibrate its probabilities, if any do."""
        return {name: x for name, x in self.arrays.items() if name.startswith(CALIBRATION)}

    @property
    def summaries(self) -> dict[str, Array]:
        """The arrays that explain and bound its predictions, if it has them."""
        return {n: x for n, x in self.arrays.items() if n.startswith((BACKGROUND, CONFORMAL))}

    @property
    def predates_summaries(self) -> bool:
        return self.version < 6

    def with_calibration(self, calibration: Mapping[str, Array]) -> "Checkpoint":
        """Return the checkpoint with this `calibration`, and without the old one's `summaries`."""
        replaced = self.calibration | self.summaries
        others = {name: x for name, x in self.arrays.items() if name not in replaced}
        return replace(self, arrays={**others, **calibration})

    def arrays_like(
        self, templates: Mapping[str, Array | Node | StreamedArray], must_be_finite: bool = True
    ) -> dict[str, Array]:
        """Return the arrays named in `templates`, or this rank's part of any that is sharded.

        Raise if one is missing or not finite. Shapes and dtypes must match the templates, since
        kernels do not check bounds.
        """
        arrays = {}
        for name, template in templates.items():
            blocks = self._blocks(name, template, must_be_finite)
            if isinstance(template, ShardedArray):
                arrays[name] = np.empty_like(template.local)
                fill_from_blocks(arrays[name], template.start, blocks)
            elif name in self.streamed:
                arrays[name] = np.empty(template.shape, template.dtype)
                fill_from_blocks(arrays[name], 0, blocks)
            else:
                arrays[name] = np.require(next(blocks), requirements="C")
        return arrays

    def copy_into(
        self, targets: Mapping[str, Array | ShardedArray], must_be_finite: bool = True
    ) -> None:
        """Like `arrays_like`, but overwrite the `targets`."""
        for name, target in targets.items():
            own = (target.local, target.start) if isinstance(target, ShardedArray) else (target, 0)
            fill_from_blocks(*own, self._blocks(name, target, must_be_finite))

    def _blocks(
        self, name: str, template: Array | Node | StreamedArray, must_be_finite: bool
    ) -> Iterator[Array]:
        place = Place(str(self.path))
        if (array := self.streamed.get(name, self.arrays.get(name))) is None:
            raise input_error(f"this checkpoint lacks {name}", place)
        if (array.shape, array.dtype) != (template.shape, template.dtype):
            expected = f"a {template.dtype} array of shape {template.shape}"
            damage = f"must be {expected}, but is {array.dtype} of shape {array.shape}"
            raise input_error(f"this checkpoint is damaged: {name} {damage}", place)
        for block in (
            [array] if isinstance(array, np.ndarray) else array.broadcast_blocks(self.ranks)
        ):
            if must_be_finite and not np.isfinite(block).all():
                raise input_error(f"this checkpoint is damaged: {name} is not finite", place)
            yield block

    def arrays_of(self, states: Iterable[Node]) -> dict[str, Array]:
        """Return `arrays_like` for these variables, by their names."""
        return self.arrays_like({state.attributes["name"]: state for state in states})

    def send_shards(self) -> None:
        """Do what the other ranks must while rank 0 writes the checkpoint."""
        for array in self.streamed.values():
            deque(array.blocks(), maxlen=0)

    def write(self, file: IO[bytes], folder: Path) -> None:
        targets, graphs = self.preprocessor.targets, self.config.onnx_files.by_cut
        record = self.record.to_arrays()
        meta = _Meta(
            format_version=CHECKPOINT.version,
            netcli_version=__version__,
            spec=self.config.resolved(),
            encoders=self.preprocessor,
            classes=(targets[0].class_names or None) if len(targets) == 1 else None,
            data_fingerprint=self.fingerprint,
            root_from_here=_relative(self.config.spec.data.root, folder.resolve()),
            batch_size=self.batch_size,
            step=self.step,
            epoch=self.epoch,
            underway=self.underway,
            split={name: array.item() for name, array in record.items() if not array.ndim},
            onnx=[
                _OnnxGraph(path=path.as_posix(), output=output, digest=graph.digest)
                for (path, output), graph in graphs.items()
            ],
            ensemble=self.ensemble,
            pretrained={name: dict(x.files) for name, x in self.config.published.by_name.items()},
        )
        structures = {
            f"onnx/{number}": np.frombuffer(graph.structure, np.uint8)
            for number, graph in enumerate(graphs.values())
        }
        arrays: dict[str, Array | StreamedArray] = {**self.arrays, **self.streamed, **structures}
        arrays |= {SPLIT + name: x for name, x in record.items() if x.ndim}
        if best := self.previous_best:
            meta.previous_best = _Progress(step=best.step, epoch=best.epoch, underway=best.underway)
            for group in (best.arrays, best.streamed):
                arrays |= {PREVIOUS_BEST + name: group[name] for name in group}
        empty_fields = {
            x for x in ("onnx", "previous_best", "ensemble", "pretrained") if not getattr(meta, x)
        }
        CHECKPOINT.write(file, meta.model_dump_json(exclude=empty_fields), arrays)

    @staticmethod
    def read(path: Path, ranks: Ranks = SINGLE_PROCESS) -> "Checkpoint":
        """Read and validate a checkpoint.

        Rank 0 reads for all ranks, since another host may still see an older file at `path`.
        It leaves the large weights and state there, until they are asked for.
        """
        lazy = ("weights/", "optimizer/", PREVIOUS_BEST) if ranks.count > 1 else ()
        header, arrays, stored = ranks.run_and_broadcast(lambda: CHECKPOINT.read_lazily(path, lazy))
        migrate(header)
        try:
            meta = _Meta.model_validate(header)
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(cause := first.get("ctx", {}).get("error"), UnknownKindError):
                message = f"this checkpoint is damaged, or needs the type {quoted(cause.kind)}"
                hint = "if a plugin adds that, name it with --plugin"
                raise input_error(message, Place(str(path)), help=hint) from None
            message = f"this checkpoint is damaged at meta.{'.'.join(map(str, first['loc']))}"
            raise input_error(message, Place(str(path))) from None
        absent_metrics = _drop_absent_metrics(meta.spec)
        config = restore_config(meta.spec, path)
        for name, files in meta.pretrained.items():
            config.published.by_name[name] = Published(name, files, Place(str(path)), True)
        damage = next(contradictions(meta.encoders, config.spec.data), None)
        if meta.batch_size > config.spec.train.batch_size:
            damage = "its batch_size is larger than its config's"
        if not _has_its_ensemble(meta, config):
            damage = "its ensemble is not that of its config"
        for number, graph in enumerate(meta.onnx):
            if (structure := arrays.pop(f"onnx/{number}", None)) is None:
                damage = f"it lacks onnx/{number}"
            else:
                imported = Imported(structure.tobytes(), graph.digest)
                config.onnx_files.by_cut[Path(graph.path), graph.output] = imported
        try:
            scalars = {name: np.asarray(value) for name, value in meta.split.items()}
            record = SplitRecord.from_arrays(scalars | _pop_group(arrays, SPLIT))
        except (ValueError, LookupError):
            damage = "the record of its split is incomplete"
        if damage:
            raise input_error(f"this checkpoint is damaged: {damage}", Place(str(path)))
        roots = [config.spec.data.root]
        if meta.root_from_here:
            roots.append(from_here := path.parent / meta.root_from_here)
            config = config if config.spec.data.root.exists() else config.rooted_at(from_here)
        previous_arrays = _pop_group(arrays, PREVIOUS_BEST) | _pop_group(stored, PREVIOUS_BEST)
        saved = Checkpoint(
            arrays,
            config,
            meta.encoders,
            record,
            meta.data_fingerprint,
            meta.batch_size,
            meta.step,
            meta.epoch,
            meta.underway,
            meta.format_version,
            path,
            tuple(roots),
            absent_metrics=absent_metrics,
            ensemble=meta.ensemble,
            streamed=stored,
            ranks=ranks,
        )
        if not meta.previous_best:
            return saved
        previous = replace(saved.with_arrays(previous_arrays), **dict(meta.previous_best))
        return replace(saved, previous_best=previous)

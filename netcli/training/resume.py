"""Checks that a config and its data match a saved run, so that it can be resumed."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.held_out import changed_source, has_other_source
from netcli.errors import InputError, Problem, input_error, listed, shell_quote
from netcli.pretrained.published import CONFIG, Published
from netcli.spec import Config
from netcli.spec.changes import differences, dotted, format_value
from netcli.spec.pretrained import with_pretrained_inputs
from netcli.spec.sources import Source
from netcli.system.isolation import with_polars
from netcli.system.ranks import Ranks
from netcli.training.project import Project, with_folders_resolved
from netcli.training.warm_start.weights import WarmStart

PATH_KEYS = ("path", "inputs", "targets")  # of a source
# A single network's run may be extended, or calibrated anew. An ensemble keeps no state for that.
EXTENSION_KEYS = [("train", key) for key in ("epochs", "steps", "early_stopping", "calibrate")]
# Keys with no effect on the steps, and paths, whose digests are compared.
CHANGEABLE_KEYS = [
    ("train", "init_from", "path"),
    ("generate",),
    ("data", "root"),
    *(("data", split, key) for split in ("train", "validation", "test") for key in PATH_KEYS),
]
MAX_REPORTED_CHANGES = 5


def resolved_like(config: Config, saved: Checkpoint) -> Config:
    """Settle again what the saved run did. Its own folder of images is not searched for splits."""
    for old, new in zip(saved.config.pretrained, config.pretrained, strict=False):
        files = saved.config.published.get(old.layer.name, None).files
        is_there = Path(new.layer.name).is_absolute() and Path(new.layer.name, CONFIG).is_file()
        if is_there and Published.read(new.layer.name, new.item.place).files != files:
            message = f"cannot resume: {new.layer.name} is not the model that the run began with"
            raise input_error(message, new.item.place, help="restore that one, or drop --resume")
        config.published.by_name[new.layer.name] = Published(new.layer.name, files, new.item.place)
    config = with_pretrained_inputs(config)
    if config.spec.data.train == saved.config.spec.data.train:
        return config
    return with_folders_resolved(config)[0]


def require_same_config(config: Config, saved: Checkpoint) -> None:
    """Raise if `config` differs from the checkpoint's in a key that may not change."""
    changeable = CHANGEABLE_KEYS if saved.ensemble else [*CHANGEABLE_KEYS, *EXTENSION_KEYS]
    problems = [
        Problem(
            f"cannot resume: `{dotted(location)}` was {format_value(old)}, "
            f"and is now {format_value(new)}",
            config.document.place(*location),
            help=f"change it back, or {_new_run_hint(saved)}",
        )
        for location, old, new in differences(*_comparable(saved.config, config))
        if not any(location[: len(key)] == key for key in changeable)
    ]
    if problems:
        raise InputError(*problems[:MAX_REPORTED_CHANGES])
    _match_onnx_files(config, saved)


def _comparable(*configs: Config) -> Iterator[Any]:
    """Yield the resolved configs with their models' paths masked: their content is stored."""
    paths = {each.layer.path for config in configs for each in config.imports}
    for items in zip(*(config.pretrained for config in configs), strict=False):
        names = {Path(each.layer.name) for each in items}
        if any(map(Path.is_absolute, names)) and len({each.name for each in names}) == 1:
            paths |= names  # a folder that has moved, or is gone

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [masked(item) for item in value]
        return "FILE" if isinstance(value, str) and Path(value) in paths else value

    return (masked(config.resolved()) for config in configs)


def _match_onnx_files(config: Config, saved: Checkpoint) -> None:
    """Raise if an ONNX file has changed. If one is missing, give `config` the saved graph."""
    pairs = zip(saved.config.imports, config.imports, strict=True)
    for old, (layer, _, place) in pairs:
        if not (trained := saved.config.onnx_files.known(old.layer)):
            continue
        if not os.path.exists(layer.path):  # noqa: PTH110 (it never raises)
            config.onnx_files.keep(layer, trained)
        elif config.onnx_files.imported(layer, place).digest != trained.digest:
            message = f"cannot resume: the model in {layer.path} has changed since the run began"
            raise input_error(message, place, help=f"restore the file, or {_new_run_hint(saved)}")


def load_resumed(config: Config, saved: Checkpoint, ranks: Ranks) -> Project:
    """Load a run with the encoders that it stored, so that no newer default changes it."""
    try:
        project = Project.load(config, saved.precedent, ranks)
    except InputError:  # perhaps only because the data are no longer what the encoders expect
        if with_polars(has_other_source, saved, config.spec.data, config.spec.seed):
            raise _changed_data_error("train", config, saved) from None
        raise
    # The published weights are not needed again, unless an ensemble starts another network.
    frozen = {x for each in project.parts.values() for x in each.training.forward.frozen_states}
    project.frozen.take_weights(saved.arrays_of(frozen))
    own = [] if project.members else project.training.forward.pretrained.values()
    start = saved.arrays_of(x for each in own for x in each.states if x not in frozen)
    return replace(project, warm_start=WarmStart(start)) if start else project


def require_same_data(project: Project, saved: Checkpoint) -> None:
    """Raise if the data differ from those that the checkpoint was trained on."""
    if name := changed_source(saved.fingerprint, project.dataset, project.config.spec.data):
        raise _changed_data_error(name, project.config, saved)


def _changed_data_error(name: str, config: Config, saved: Checkpoint) -> InputError:
    key = "train" if name == "images" else name
    what = "an image that is listed in" if name == "images" else f"the {name} data in"
    files = _file_names(getattr(config.spec.data, key))
    return input_error(
        f"cannot resume: {what} {files} has changed since the run began",
        config.document.place("data", key),
        help=f"restore the data, or {_new_run_hint(saved)}",
    )


def _file_names(source: Source) -> str:
    written = source.model_dump()
    return listed(Path(written[key]).name for key in PATH_KEYS if written.get(key)) or "its source"


def _new_run_hint(saved: Checkpoint) -> str:
    setting = shell_quote(f"train.init_from={saved.path}")
    return f"start a new run from these weights with `--set {setting}`"

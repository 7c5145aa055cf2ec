"""`init_from`: first weights that come from another run."""

from dataclasses import dataclass, field

import numpy as np

from netcli.datasets import Encoding, Target
from netcli.errors import InputError, Problem, listed
from netcli.graph import Array
from netcli.model import Layer, Training
from netcli.model.layer import selected
from netcli.training.checkpoint import Checkpoint
from netcli.training.run_folder import checkpoint_path


@dataclass(frozen=True)
class FirstWeights:
    arrays: dict[str, Array] = field(default_factory=dict)
    summary: str = ""
    warnings: list[str] = field(default_factory=list)


def first_weights(training: Training) -> FirstWeights:
    """Weights match by name. A head that does not match starts fresh, and nothing else may."""
    config, encoding = training.forward.config, training.forward.encoding
    if not (start := config.spec.train.init_from):
        return FirstWeights()
    place = config.document.place("train", "init_from")
    unwanted = {x for pattern in start.fresh for x in selected(pattern, training.layers, place)}
    old = Checkpoint.read(path := checkpoint_path(start.path))
    arrays: dict[str, Array] = {}
    fresh, problems = [], []
    for layer in training.layers:
        states = training.ledger.by_scope[f"weights/{layer.name}/"].values()
        shapes = {state.attributes["name"]: state.shape for state in states}
        mismatch = _mismatch(shapes, old.arrays)
        is_new_head = layer.kind == "head" and (mismatch or _has_moved(layer, training, old))
        if shapes and (is_new_head or not unwanted.isdisjoint(states)):
            fresh.append(layer.name)
        elif mismatch:
            cure = f"to start it anew, write `init_from: {{path: FILE, fresh: [{layer.name}]}}`"
            problems.append(Problem(f"{path} {mismatch}", layer.origin.place, help=cure))
        else:
            arrays |= {name: old.arrays[name].astype(config.spec.dtype) for name in shapes}
    if problems:
        raise InputError(*problems[:5])
    stored = {name.split("/")[1] for name in old.arrays if name.startswith("weights/")}
    warnings = []
    if unused := sorted(stored - {layer.name for layer in training.layers}):
        warnings.append(f"{path} has weights for {listed(unused, most=5)}, which this model lacks")
    if _meanings(old.encoding) != _meanings(encoding):
        warnings.append(f"{path} was trained on other columns, categories or tokens than these")
    anew = f"; starting anew: {listed(fresh, most=5)}" if fresh else ""
    return FirstWeights(arrays, f"weights from {path}{anew}", warnings)


def _mismatch(shapes: dict[str, tuple[int, ...]], arrays: dict[str, Array]) -> str:
    for name, shape in shapes.items():
        if name not in arrays:
            return f"has no {name}"
        if arrays[name].shape != shape:
            return f"has {name} in the shape {arrays[name].shape}, but this model needs {shape}"
        if arrays[name].dtype.kind != "f" or not np.isfinite(arrays[name]).all():
            return f"is damaged: {name} is not finite"
    return ""


def _has_moved(head: Layer, training: Training, old: Checkpoint) -> bool:
    """Whether its outputs, though as many as before, now stand for other classes."""
    before = list(map(_classes, old.encoding.targets))
    own = (each for each in training.forward.heads if each.origin.layer == head.name)
    return any(_classes(each.target) not in before for each in own)


def _classes(target: Target) -> tuple[str, ...]:
    return () if target.kind == "number" else target.classes


def _meanings(encoding: Encoding) -> list[tuple[str, ...]]:
    return [each.meanings for each in encoding.inputs.values()]

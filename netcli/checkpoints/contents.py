"""The contents of a checkpoint for `netcli inspect`, read without data or compilation."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from netcli.checkpoints.checkpoint import CHECKPOINT, Checkpoint
from netcli.checkpoints.members import MemberSummary, summarise_members, total_parameters
from netcli.checkpoints.trained import TrainedModel
from netcli.errors import InputError
from netcli.graph import Array
from netcli.model.diagram import Outline, outline_of


@dataclass(frozen=True)
class Contents:
    checkpoint: Checkpoint
    netcli_version: str
    outline: Outline  # of an ensemble's first network
    members: list[MemberSummary]

    def arrays(self, group: str) -> dict[str, Array]:
        """Return the arrays in `group`, which is `weights` or `optimizer`."""
        return {n: x for n, x in self.checkpoint.arrays.items() if n.startswith(f"{group}/")}

    def columns(self, name: str) -> list[str]:
        return self.checkpoint.preprocessor.columns_of(name)

    @property
    def warnings(self) -> list[str]:
        """Damaged weights. Other commands raise for these, but `inspect` must still work."""
        weights = (x for layer in self.outline.layers for x in layer.weights.values())
        try:
            self.checkpoint.arrays_like({x.attributes["name"]: x for x in weights})
        except InputError as error:
            return [problem.message for problem in error.problems]
        return []

    def as_fields(self) -> dict[str, Any]:
        saved = self.checkpoint
        return {
            "file": str(saved.path),
            "format_version": saved.version,
            "netcli_version": self.netcli_version,
            "epoch": saved.epoch,
            "step": saved.step,
            "parameters": total_parameters(self.members) or self.outline.parameters,
            **({"members": [*map(asdict, self.members)]} if self.members else {}),
            "inputs": [
                {"name": name, "shape": fitted.feature_shape, "columns": self.columns(name)}
                for name, fitted in saved.preprocessor.inputs.items()
            ],
            "targets": [
                {"name": each.name, "kind": each.kind, "classes": each.class_names or None}
                for each in saved.preprocessor.targets
            ],
            "arrays": [
                {"name": name, "shape": array.shape, "dtype": str(array.dtype)}
                for name, array in saved.arrays.items()
            ],
            "config": saved.config.resolved(),
        }


def read_contents(path: Path) -> Contents:
    trained = TrainedModel.read(path)  # validates the file, so `np.load` is safe below
    with np.load(trained.path, allow_pickle=False) as file:
        version = json.loads(str(file[CHECKPOINT.header]))["netcli_version"]
    outline = outline_of(trained.model, trained.batch_size)
    return Contents(trained.checkpoint, version, outline, summarise_members(trained))

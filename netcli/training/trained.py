"""A saved model, ready to run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netcli.backends import array_of, variables_of
from netcli.errors import Place, input_error
from netcli.graph import Array, Program
from netcli.model import Model
from netcli.training.checkpoint import Checkpoint
from netcli.training.run_folder import checkpoint_path


@dataclass(frozen=True)
class Trained:
    path: Path
    checkpoint: Checkpoint
    model: Model

    @staticmethod
    def read(path: Path) -> "Trained":
        checkpoint = Checkpoint.read(path := checkpoint_path(path))
        return Trained(path, checkpoint, Model(checkpoint.config, checkpoint.encoding))

    def weights_for(self, program: Program) -> dict[str, Array]:
        """Each one checked, since kernels check no bounds."""
        weights, place = {}, Place(str(self.path))
        for node in variables_of(program):
            if not (name := node.attributes["name"]).startswith("weights/"):
                continue
            try:
                weights[name] = array_of(node, self.checkpoint.arrays)
            except KeyError:
                raise input_error(f"this checkpoint lacks {name}", place) from None
            except ValueError as error:
                raise input_error(f"this checkpoint is damaged: {error}", place) from None
            if not np.isfinite(weights[name]).all():
                raise input_error(f"this checkpoint is damaged: {name} is not finite", place)
        return weights

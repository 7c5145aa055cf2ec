"""A saved model, ready to run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netcli.backends import array_of, variables_of
from netcli.datasets import contradictions
from netcli.errors import Place, input_error
from netcli.graph import Array, Program
from netcli.model import Model
from netcli.training.checkpoint import Checkpoint
from netcli.training.run_folder import checkpoint_path

MOST_BATCH_ROWS = 2**16
NOT_FINITE_CAUSES = "the input is far from the training data, or the checkpoint is damaged"


@dataclass(frozen=True)
class Trained:
    path: Path
    checkpoint: Checkpoint
    model: Model

    @staticmethod
    def read(path: Path) -> "Trained":
        checkpoint = Checkpoint.read(path := checkpoint_path(path))
        spec = checkpoint.config.spec
        fault = next(contradictions(checkpoint.encoding, spec.data), None)
        if checkpoint.batch_size > spec.train.batch_size:
            fault = "its batch_size is larger than its config's"
        if fault:
            raise input_error(f"this checkpoint is damaged: {fault}", Place(str(path)))
        return Trained(path, checkpoint, Model(checkpoint.config, checkpoint.encoding))

    @property
    def batch_size(self) -> int:
        """As trained, within a limit, since even one row is filled out to a whole batch."""
        return min(self.checkpoint.batch_size, MOST_BATCH_ROWS)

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

"""A saved model, ready to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from netcli.backends import variables_of
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.run_folder import checkpoint_path
from netcli.graph import Array, Program
from netcli.model import Model
from netcli.model.calibration import CALIBRATION
from netcli.model.pretrained_layer import Backbone
from netcli.spec.pretrained import without_adapters

MAX_BATCH_ROWS = 2**16
NOT_FINITE_CAUSES = "the input is far from the training data, or the checkpoint is damaged"


@dataclass(frozen=True)
class TrainedModel:
    """A checkpoint and the model rebuilt from it."""

    path: Path
    checkpoint: Checkpoint
    model: Model

    @staticmethod
    def read(path: Path) -> "TrainedModel":
        return TrainedModel.of(Checkpoint.read(checkpoint_path(path)))

    @staticmethod
    def of(checkpoint: Checkpoint) -> "TrainedModel":
        networks = checkpoint.ensemble.networks if checkpoint.ensemble else ()
        model = Model(checkpoint.config, checkpoint.preprocessor, networks=networks)
        return TrainedModel(
            checkpoint.path, checkpoint, model.calibrated() if checkpoint.calibration else model
        )

    def as_tested(self) -> "TrainedModel":
        """Return the model that the run's held-out rows can score, as it has not learned them."""
        return TrainedModel.of(self.checkpoint.as_tested())

    def merged(self) -> "TrainedModel":
        """Return the same model with each LoRA adapter added to its weight, and so gone."""
        saved = self.checkpoint
        if not any(each.layer.lora for each in saved.config.pretrained):
            return self
        config = without_adapters(saved.config)
        if any(x.layer.lora for x in config.pretrained):
            return self  # a member of an ensemble sets it by a dotted key
        arrays = dict(saved.arrays)
        for network in self.model.pretrained_networks():
            for weight, a, b, scale in network.modules.adapters.values():
                (name, base), (a_name, down), (b_name, up) = saved.arrays_of((weight, a, b)).items()
                del arrays[name], arrays[a_name], arrays[b_name]
                arrays[name] = base + scale * np.einsum("ir,ro->io", down, up)
        return TrainedModel.of(replace(saved, arrays=arrays, config=config))

    @property
    def batch_size(self) -> int:
        """The training batch size, capped because even one row is padded to a full batch."""
        return min(self.checkpoint.batch_size, MAX_BATCH_ROWS)

    def weights_for(self, program: Program, backbones: Sequence[Backbone] = ()) -> dict[str, Array]:
        """Return the validated weights and calibration that `program` and `backbones` read."""
        states = (state for each in backbones for state in each.network.states)
        return self.checkpoint.arrays_of(
            node
            for node in (*variables_of(program), *states)
            if node.attributes["name"].startswith(("weights/", CALIBRATION))
        )

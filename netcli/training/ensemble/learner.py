"""One of an ensemble's networks in training."""

import zlib
from dataclasses import replace

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.data import Split
from netcli.graph import Array
from netcli.model.ensemble import Network, weights_path
from netcli.ops.gather_scatter import IndexFault
from netcli.system.streamed import ShardedArray
from netcli.training.loop import steps_per_call
from netcli.training.project import Project
from netcli.training.trainer import Trainer

PROGRESS = ("progress/steps", "progress/loss", "progress/rate")


class Learner:
    """A network's trainer, and the weights that it keeps. Its seed comes from its name."""

    def __init__(self, network: Network, project: Project, rows: Split, backend: Backend) -> None:
        self.network, config = network, project.config
        seeds = np.random.SeedSequence([config.spec.seed, zlib.crc32(network.name.encode())])
        spec = config.spec.model_copy(update={"seed": int(seeds.generate_state(1)[0])})
        dataset = replace(project.dataset, train=rows)
        self.trainer = Trainer(
            replace(project, config=replace(config, spec=spec), dataset=dataset), backend
        )
        self.goal = 0  # the step to train up to
        self.steps_per_call = 1
        self.has_index_fault = False
        self.keep()

    @property
    def steps_left(self) -> int:
        return max(0, self.goal - self.trainer.steps_done)

    def advance(self) -> None:
        """Train towards the goal for about as long as a user can wait for Ctrl-C."""
        steps = min(self.steps_per_call, self.steps_left)
        try:
            self.steps_per_call = steps_per_call(steps, self.trainer.run_epochs(steps))
        except IndexFault:
            self.has_index_fault = True

    def keep(self) -> None:
        """Keep the present weights for the ensemble."""
        self.kept = {name: array.copy() for name, array in self.trainer.weights.items()}

    def to_arrays(self, with_state: bool) -> dict[str, Array | ShardedArray]:
        """Return the kept weights, and if asked all that training needs to go on."""
        arrays = {self._saved_name(name): array for name, array in self.kept.items()}
        return {**arrays, **(self._state if with_state else {})}

    def restore(self, saved: Checkpoint, with_state: bool) -> None:
        found = saved.arrays_like(self.to_arrays(with_state=False))
        self.kept = {name: found[self._saved_name(name)] for name in self.kept}
        if with_state:
            saved.copy_into(self._state, must_be_finite=False)

    def is_in(self, saved: Checkpoint) -> bool:
        return any(name.startswith(weights_path(self.network)) for name in saved.names)

    def _saved_name(self, name: str) -> str:
        return weights_path(self.network) + name.removeprefix("weights/")

    @property
    def _state(self) -> dict[str, Array | ShardedArray]:
        state = self.trainer.saved_state | {name: self.trainer.arrays[name] for name in PROGRESS}
        return {f"optimizer/{self.network.name}/{name}": array for name, array in state.items()}

"""An ensemble's networks in training, and the members that they belong to."""

import math
import zlib
from dataclasses import replace

import numpy as np

from netcli.backends import Arrays, Backend
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.ensemble import MemberRecord
from netcli.data import Split
from netcli.evaluation.calibration import prior_calibration
from netcli.evaluation.out_of_fold import Outputs
from netcli.graph import Array
from netcli.model.ensemble import Network, weights_path
from netcli.ops.gather_scatter import IndexFault
from netcli.training.loop import steps_per_call
from netcli.training.project import Project
from netcli.training.trainer import Trainer

CHECKS = 16
PROGRESS = ("progress/steps", "progress/loss", "progress/rate")


class Learner:
    """One network in training. Its seed comes from its name, so it needs no other to resume."""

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

    @property
    def weights(self) -> dict[str, Array]:
        return {name: x for name, x in self.trainer.state.items() if name.startswith("weights/")}

    def advance(self) -> None:
        """Train towards the goal for about as long as a user can wait for Ctrl-C."""
        steps = min(self.steps_per_call, self.steps_left)
        try:
            self.steps_per_call = steps_per_call(steps, self.trainer.run_epochs(steps))
        except IndexFault:
            self.has_index_fault = True

    def keep(self) -> None:
        """Keep the present weights for the ensemble."""
        self.kept = {name: array.copy() for name, array in self.weights.items()}

    def to_arrays(self, with_state: bool) -> dict[str, Array]:
        """Return the kept weights, and if asked all that training needs to go on."""
        arrays = {self._saved_name(name): array for name, array in self.kept.items()}
        return arrays | self._state if with_state else arrays

    def restore(self, saved: Checkpoint, with_state: bool) -> None:
        found = saved.arrays_like(self.to_arrays(with_state=False))
        self.kept = {name: found[self._saved_name(name)] for name in self.kept}
        if with_state:
            state = self._state
            for name, array in saved.arrays_like(state, must_be_finite=False).items():
                state[name][...] = array

    def is_in(self, saved: Checkpoint) -> bool:
        return any(name.startswith(weights_path(self.network)) for name in saved.arrays)

    def _saved_name(self, name: str) -> str:
        return weights_path(self.network) + name.removeprefix("weights/")

    @property
    def _state(self) -> dict[str, Array]:
        state = self.trainer.state | {name: self.trainer.arrays[name] for name in PROGRESS}
        return {f"optimizer/{self.network.name}/{name}": array for name, array in state.items()}


class Member:
    """A member's networks, which keep in step so that all its folds choose where it stops."""

    def __init__(
        self, name: str, project: Project, learners: list[Learner], judging: list[Split]
    ) -> None:
        self.name, self.project, self.learners, self._judging = name, project, learners, judging
        self.refits: list[Learner] = []
        self.record = MemberRecord()
        self.outputs: Outputs = {}  # for the judging rows, from the kept weights
        settings = project.config.spec.train
        self.steps = settings.total_steps(project.training.batching.steps_in_epoch)

    def update(self, **fields: object) -> None:
        self.record = self.record.model_copy(update=fields)

    def step_at(self, check: int) -> int:
        """Checks come further and further apart, as a model that overfits does so early."""
        return min(self.steps, max(check, math.ceil(self.steps * (check / CHECKS) ** 2)))

    def trains_after(self, check: int) -> bool:
        settings = self.project.config.spec.train
        patience = math.inf if settings.phases else settings.early_stopping or math.inf
        has_steps = self.step_at(check) < self.steps
        return has_steps and not self.record.has_diverged and check - self.record.check < patience

    def predict(self, weights: list[Arrays]) -> Outputs:
        """Return each fold's outputs for its own judging rows, given its weights."""
        scorer = self.learners[0].trainer.scorer
        predictions = scorer.scoring.objective.predictions
        identity = prior_calibration(predictions, {})
        batches = [
            found
            for own, rows in zip(weights, self._judging, strict=True)
            for found, _ in scorer.batches({**own, **identity}, rows)
        ]
        return {
            each.target.name: np.concatenate([found[each.output] for found in batches])
            for each in predictions
        }

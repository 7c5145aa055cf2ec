"""A member of an ensemble in training."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netcli.backends import Arrays, Backend
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.ensemble import MemberRecord
from netcli.data import Split
from netcli.evaluation.calibration import prior_calibration
from netcli.evaluation.monitor import Metrics, numbers_in
from netcli.evaluation.out_of_fold import Outputs, weighted_mean
from netcli.graph import Array
from netcli.model.ensemble import Network
from netcli.system.streamed import ShardedArray
from netcli.training.ensemble.learner import Learner
from netcli.training.ensemble.rows import EnsembleRows
from netcli.training.project import Project
from netcli.training.warm_start.weights import WarmStart

CHECKS = 16
REFIT_EPOCHS = 1.2  # for each of the best; an average overfits later than one network does


class Member:
    """A member's networks, which keep in step so that all its folds choose where it stops."""

    def __init__(self, name: str, project: Project, rows: EnsembleRows, backend: Backend) -> None:
        self.name, self.project, self._rows, self._backend = name, project, rows, backend
        self.settings = project.config.spec.train
        self.steps = self.settings.total_steps(project.training.batching.steps_in_epoch)
        self.learners = [self._learner(at, own) for at, own in enumerate(rows.training, 1)]
        self.refits: list[Learner] = []
        self.record = MemberRecord(is_left_out=project.warm_start.is_dropped)
        self.outputs: Outputs = {}  # for the judging rows, from the kept weights
        self._scorer = self.learners[0].trainer.scorer  # compiled here, as other threads predict

    def _learner(self, number: int, rows: Split) -> Learner:
        return Learner(Network(member=self.name, number=number), self.project, rows, self._backend)

    def update(self, **fields: object) -> None:
        self.record = self.record.model_copy(update=fields)

    def step_at(self, check: int) -> int:
        """Checks come further and further apart, as a model that overfits does so early."""
        return min(self.steps, max(check, math.ceil(self.steps * (check / CHECKS) ** 2)))

    def trains_after(self, check: int) -> bool:
        is_out = self.record.has_diverged or self.record.is_left_out
        has_steps = self.step_at(check) < self.steps and not is_out
        return has_steps and check - self.record.check < (self.settings.early_stopping or math.inf)

    def predict(self, weights: Sequence[Arrays] = (), splits: Sequence[Split] = ()) -> Outputs:
        """Return one fold's outputs after another: by default as it is now, on its judging rows."""
        predictions = self._scorer.scoring.objective.predictions
        identity, weights = prior_calibration(predictions, {}), weights or self._present_weights
        batches = [
            found
            for own, rows in zip(weights, splits or self._rows.judging, strict=True)
            for found, _ in self._scorer.batches({**own, **identity}, rows)
        ]
        return {
            each.target.name: np.concatenate([found[each.output] for found in batches])
            for each in predictions
        }

    @property
    def _present_weights(self) -> list[dict[str, Array]]:
        return [each.trainer.weights for each in self.learners]

    def end_check(self, check: int, outputs: Outputs, metrics: Metrics) -> None:
        """Keep the present weights if these are their best scores."""
        trainers, monitor = [each.trainer for each in self.learners], self.project.monitor
        steps = len(trainers) * (self.step_at(check) - self.step_at(check - 1))
        loss = sum(each.loss_total for each in trainers) / steps
        if not (math.isfinite(loss + metrics["loss"]) and all(x.is_finite() for x in trainers)):
            self.update(has_diverged=True)
            return
        value, best = numbers_in(metrics)[monitor.name], self.record.score
        for trainer in trainers:
            trainer.reset_loss()
            if (schedule := self.project.training.schedule) and schedule.on_epoch_end:
                schedule.on_epoch_end(trainer.arrays, monitor.signed(value))
        if best is None or self.settings.phases or monitor.signed(value) < monitor.signed(best):
            score = value if math.isfinite(value) else None
            self.update(check=check, step=self.step_at(check), score=score, train_loss=loss)
            self.outputs = outputs
            for learner in self.learners:
                learner.keep()

    def begin_refits(self, count: int, rows: Split, saved: Checkpoint | None) -> None:
        """Add networks that learn from `rows`, for about as many epochs as suited the folds."""
        folds = self._rows.training
        growth = REFIT_EPOCHS * len(rows) * len(folds) / sum(map(len, folds))
        for number in range(len(folds) + 1, len(folds) + count + 1):
            learner = self._learner(number, rows)
            learner.goal = min(self.steps, round(self.record.step * growth))
            if saved and learner.is_in(saved):
                learner.restore(saved, with_state=True)
            self.refits.append(learner)

    def end_refits(self) -> None:
        """Keep the refitted networks that have not diverged."""
        sound = [each for each in self.refits if each.trainer.is_finite()]
        self.update(
            has_diverged=self.record.has_diverged or sound != self.refits,
            refits=tuple(each.network.number for each in sound),
        )
        self.refits = sound
        for learner in self.refits:
            learner.keep()

    def to_arrays(self, with_state: bool) -> dict[str, Array | ShardedArray]:
        """Return its networks' kept weights, and if asked all that training needs to go on."""
        start = self.project.warm_start.arrays if with_state else {}  # for refits yet to begin
        arrays: dict[str, Array | ShardedArray] = {
            self._start_prefix + name: array for name, array in start.items()
        }
        for learner in (*self.learners, *self.refits):
            arrays |= learner.to_arrays(with_state)
        return arrays

    def restore(self, saved: Checkpoint, record: MemberRecord, with_state: bool) -> None:
        self.record = record
        if not (with_state or record.weight):  # it was dropped
            return
        for learner in self.learners:
            learner.restore(saved, with_state)
        if record.check:
            self.outputs = self.predict([each.kept for each in self.learners])
        named = {self._start_prefix + name: x for name, x in self.learners[0].kept.items()}
        found = saved.arrays_like({name: x for name, x in named.items() if name in saved.names})
        start = {name.removeprefix(self._start_prefix): x for name, x in found.items()}
        self.project = replace(self.project, warm_start=WarmStart(start))

    @property
    def _start_prefix(self) -> str:
        return f"optimizer/{self.name}/start/"


def out_of_fold(members: Sequence[Member]) -> Outputs:
    """Return the members' weighted outputs for the judging rows."""
    weights = {each.name: each.record.weight for each in members if each.record.weight}
    return weighted_mean({each.name: each.outputs for each in members}, weights)

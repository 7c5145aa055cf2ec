"""The training loop: epochs, validation, checkpoints and early stopping."""

import math
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from netcli.training.checkpoint import Checkpoint
from netcli.training.monitoring import Metrics, numbers_in
from netcli.training.run_folder import RunFolder
from netcli.training.saving import Saver
from netcli.training.scoring import Score
from netcli.training.trainer import Trainer

CALL_SECONDS = 0.05  # how long compiled code runs before Python sees progress and Ctrl-C


def paced(steps: int, seconds: float) -> int:
    """How many steps to give the next call, when the last one took `seconds` for `steps`."""
    return max(1, int(steps * CALL_SECONDS / seconds))


class Diverged(Exception):
    """Training produced a loss or a weight that is not finite."""


@dataclass(frozen=True)
class Progress:
    steps: int
    loss: float  # the mean over the steps since the last report


@dataclass(frozen=True)
class Epoch:
    number: int
    steps: int
    loss: float
    validation: Metrics
    seconds: float


class Loop:
    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self.trainer, self.folder = trainer, folder
        self.settings = trainer.project.config.spec.train
        self.steps = self.settings.total_steps(trainer.pacing.steps_in_epoch)
        self.epochs = math.ceil(self.steps / trainer.pacing.steps_in_epoch)
        self.best: Epoch | None = None
        self._steps_in_call = 1
        self._saver = Saver(folder)

    def run(self) -> Generator[Progress | Epoch, None, None]:
        try:
            yield from self._epochs()
        finally:
            try:
                self._saver.flush()
            finally:
                if not self.folder.has_checkpoint:
                    self.folder.discard()

    def _epochs(self) -> Iterator[Progress | Epoch]:
        trainer, patience = self.trainer, self.settings.early_stopping
        for number in range(1, self.epochs + 1):
            start, first = time.perf_counter(), trainer.steps_done
            trainer.start_epoch(number)
            yield from self._train_until(min(self.steps, number * trainer.pacing.steps_in_epoch))
            loss = trainer.loss_total / (trainer.steps_done - first)
            validation = self._validate()
            epoch = Epoch(number, trainer.steps_done, loss, validation, time.perf_counter() - start)
            self._review_rate(epoch)
            if self.best is None or self._beats(epoch, self.best):
                self.best = epoch
            self._save(epoch)
            yield epoch
            if patience and number - self.best.number >= patience:
                return

    def final_scores(self) -> dict[str, Score]:
        """Of the best checkpoint as it was saved, so that `eval` must agree."""
        if not (splits := self.trainer.project.held_out):
            return {}
        weights = Checkpoint.read(self.folder.best).arrays
        return {name: self.trainer.scorer.score(weights, split) for name, split in splits.items()}

    def _train_until(self, stop: int) -> Iterator[Progress]:
        trainer = self.trainer
        while steps := min(self._steps_in_call, stop - trainer.steps_done):
            before = trainer.loss_total
            seconds = trainer.run(steps)
            if not math.isfinite(trainer.loss_total):
                raise Diverged(f"the loss was no longer finite by step {trainer.steps_done:,}")
            self._steps_in_call = paced(steps, seconds)
            yield Progress(trainer.steps_done, (trainer.loss_total - before) / steps)

    def _validate(self) -> Metrics:
        trainer, split = self.trainer, self.trainer.project.dataset.validation
        for name, array in trainer.state.items():
            if not np.isfinite(array).all():
                raise Diverged(f"{name} was no longer finite after step {trainer.steps_done:,}")
        return trainer.scorer.measure(trainer.state, split) if split else {}

    def _review_rate(self, epoch: Epoch) -> None:
        """With no validation rows, a plateau is one of the training loss."""
        project = self.trainer.project
        if (schedule := project.training.schedule) and schedule.review:
            badness = project.monitor.badness(epoch.validation) if epoch.validation else epoch.loss
            schedule.review(self.trainer.arrays, badness)

    def _beats(self, epoch: Epoch, best: Epoch) -> bool:
        if not (project := self.trainer.project).has_a_best:
            return True
        new, old = (project.monitor.badness(each.validation) for each in (epoch, best))
        return math.isnan(old) or new < old

    def _save(self, epoch: Epoch) -> None:
        project = self.trainer.project
        checkpoint = Checkpoint(
            self.trainer.state,
            project.config,
            project.dataset.encoding,
            project.dataset.fingerprint,
            self.trainer.pacing.batch_size,
            epoch.steps,
            epoch.number,
        )
        row = {"epoch": epoch.number, "step": epoch.steps, "train_loss": epoch.loss}
        row |= {f"validation_{name}": x for name, x in numbers_in(epoch.validation).items()}
        if project.training.schedule:
            row["lr"] = self.trainer.rate
        self._saver.add(row, checkpoint, epoch is self.best, epoch.number == self.epochs)

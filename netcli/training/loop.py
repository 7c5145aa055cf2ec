"""The training loop: epochs, validation, checkpoints and early stopping."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from netcli.backends import Arrays
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.run_folder import RunFolder
from netcli.data import Split
from netcli.errors import counted, input_error
from netcli.evaluation.calibration import calibrate_on
from netcli.evaluation.monitor import Metrics, numbers_in
from netcli.evaluation.scoring import Score
from netcli.evaluation.summaries import background_arrays, network_conformal_arrays
from netcli.graph import Array
from netcli.ops.gather_scatter import IndexFault
from netcli.system.interrupts import uninterrupted
from netcli.training.diagnosis import diagnose_failure
from netcli.training.saver import Saver
from netcli.training.trainer import Trainer

CALL_SECONDS = 0.05  # how long compiled code runs before Python sees progress and Ctrl-C


def steps_per_call(steps: int, seconds: float) -> int:
    """Return the steps for a call of `CALL_SECONDS`, given that `steps` took `seconds`."""
    return max(1, int(steps * CALL_SECONDS / seconds))


@dataclass(frozen=True)
class Progress:
    steps: int
    loss: float  # the mean over the steps since the last report


@dataclass(frozen=True)
class Epoch:
    """A finished epoch. It is reported only after it is saved."""

    number: int
    steps: int
    loss: float
    validation: Metrics
    seconds: float

    @property
    def row(self) -> dict[str, float]:
        """Its row of `metrics.csv`."""
        scores = {f"validation_{name}": x for name, x in numbers_in(self.validation).items()}
        return {"epoch": self.number, "step": self.steps, "train_loss": self.loss, **scores}


@dataclass(frozen=True)
class Best:
    """The best epoch so far, and its monitored metric, signed so that lower is better."""

    number: int
    minimised_score: float


class Loop:
    """The training loop. Between steps, the trainer and the epoch count are a run's whole state."""

    unit = "epoch"

    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self.trainer, self.folder, self.project = trainer, folder, trainer.project
        self.settings = trainer.project.config.spec.train
        self.steps = self.settings.total_steps(trainer.batching.steps_in_epoch)
        self.epochs = math.ceil(self.steps / trainer.batching.steps_in_epoch)
        self.epochs_done = 0
        self.best: Best | None = None
        self.warnings: list[str] = []
        self._steps_per_call = 1
        self._saver = Saver(folder)
        self._unreported: list[Epoch] = []

    def resume(self, saved: Checkpoint) -> None:
        """Restore the run from `saved`. Raise if it is already past the configured length."""
        trainer, project = self.trainer, self.project
        if saved.step > self.steps:
            done = f"{counted(saved.step, 'step')} ({counted(saved.epoch, 'epoch')})"
            message = f"cannot resume: the run has taken {done}, and this asks for {self.steps:,}"
            place = project.config.document.place("train", self.limit)
            raise input_error(message, place, help=f"raise `train.{self.limit}`")
        before = saved.config.spec.train.total_steps(trainer.batching.steps_in_epoch)
        if self.settings.schedule and before != self.steps:
            self.warnings.append(
                f"the run was planned for {before:,} steps; if its schedule follows its length, "
                f"the learning rate jumps to its value in a run of {self.steps:,}"
            )
        trainer.restore(saved)
        complete_epochs = saved.step // trainer.batching.steps_in_epoch
        # A run that ended mid-epoch validated there. An extended run finishes that epoch first.
        self.epochs_done = (
            saved.epoch if saved.step == self.steps else min(saved.epoch, complete_epochs)
        )
        if best := self.folder.read_best():
            self._resume_best(best, saved.previous_best)
        elif saved.epoch:
            hint = "restore it, or copy last.npz to best.npz"
            raise input_error(f"cannot resume: {self.folder.best} is missing", help=hint)

    def _resume_best(self, saved: Checkpoint, previous: Checkpoint | None) -> None:
        """Restore the best epoch. A partial epoch is discarded if the extended run finishes it."""
        best, config = saved, self.project.config
        if saved.step % self.trainer.batching.steps_in_epoch and saved.step < self.steps:
            if saved.epoch == 1:
                return
            best = previous or saved
        # Validate again, so that the score is certain to belong to these weights.
        validation = self._validate(best.arrays_like(self.trainer.saved_weights))
        self.best = Best(best.epoch, self._minimised_score(validation))
        if best is not saved or best.config.resolved() != config.resolved():
            best = best.with_calibration(self.trainer.prior_calibration)
            self._saver.replace_best(replace(best, config=config))

    @property
    def steps_done(self) -> int:
        return self.trainer.steps_done

    @property
    def has_stopped_early(self) -> bool:
        patience = self.settings.early_stopping
        return bool(patience and self.best and self.epochs_done - self.best.number >= patience)

    @property
    def limit(self) -> str:
        """The key of `train` that ends the run."""
        if self.has_stopped_early:
            return "early_stopping"
        return "steps" if self.settings.steps else "epochs"

    @property
    def is_finished(self) -> bool:
        return self.epochs_done >= self.epochs or self.has_stopped_early

    def run(self) -> Generator[Progress | Epoch, None, None]:
        """Train, yielding progress and epochs. Valid progress is saved however the run ends."""
        if self.is_finished:
            self._finish_best()  # the run may have been killed first, or the key changed since
            return
        try:
            self.folder.begin(self.project.config, self.epochs_done)
            with self.trainer.ranks.defer_interrupts():
                has_failed = yield from self._run_epochs()
            yield from self._report_saved_epochs()
            if has_failed:
                raise diagnose_failure(
                    self.trainer, self.folder.read_latest(), self._steps_per_call
                )
            self.trainer.free_steps()  # which makes room to read the best checkpoint
            self._finish_best()
        finally:
            if not self.folder.latest:
                self.folder.discard()

    def _run_epochs(self) -> Generator[Progress | Epoch, None, bool]:
        """Run until the end or a failed step, and return whether a step failed."""
        first = self.trainer.steps_done
        try:
            while not self.is_finished:
                yield from self._run_epoch(self.epochs_done + 1)
        except (FloatingPointError, IndexFault):
            return True
        except (KeyboardInterrupt, GeneratorExit) as stop:
            with uninterrupted(), suppress(FloatingPointError):
                if self.trainer.steps_done > first and self.trainer.can_save_after(stop):
                    self._save_mid_epoch()
            raise
        finally:
            self._saver.flush()
        return False

    @property
    def prior_calibration(self) -> dict[str, Array]:
        return self.trainer.prior_calibration

    @property
    def calibration_rows(self) -> Split | None:
        """The rows that fit the calibration. They lack `data.weight`, so they would undo it."""
        project = self.project
        if not self.trainer.prior_calibration or project.config.spec.data.weight is not None:
            return None
        return project.dataset.stopping or None

    def _finish_best(self) -> None:
        """Give the best checkpoint the calibration that the config asks for, and its summaries."""
        trainer, config, dataset = self.trainer, self.project.config, self.project.dataset
        if not dataset.preprocessor.targets or dataset.preprocessor.text:
            return
        best = Checkpoint.read(self.folder.best, trainer.ranks)
        weights, calibration = best.arrays_like(trainer.saved_weights), trainer.prior_calibration
        if rows := self.calibration_rows:
            rows = trainer.scorer.with_features(weights, rows)
            calibration, dataset = (
                calibrate_on(trainer.scorer, weights, rows),
                replace(dataset, stopping=rows),
            )
        is_same = calibration.keys() == best.calibration.keys() and all(
            np.array_equal(array, best.arrays[name]) for name, array in calibration.items()
        )
        if is_same and (best.summaries or best.predates_summaries):
            return
        summaries = background_arrays(dataset, config.spec.seed)
        if dataset.stopping:
            summaries |= network_conformal_arrays(trainer.scorer, weights | calibration, dataset)
        with uninterrupted():
            if best.config.spec.train.calibrate != self.settings.calibrate:
                self.folder.begin(config, self.epochs_done)
            arrays = best.with_calibration(calibration).arrays | summaries
            self.folder.replace_best(replace(best, arrays=arrays, config=config))

    def final_scores(self) -> dict[str, Score]:
        """Score the held-out splits with the saved best checkpoint, so that `eval` agrees."""
        if not (splits := self.project.held_out):
            return {}
        best = Checkpoint.read(self.folder.best, self.trainer.ranks)
        weights = best.arrays | best.arrays_like(self.trainer.saved_weights)
        return {name: self.trainer.scorer.score(weights, split) for name, split in splits.items()}

    def _run_epoch(self, number: int) -> Iterator[Progress | Epoch]:
        trainer, start = self.trainer, time.perf_counter()
        end = number * trainer.batching.steps_in_epoch
        trainer.shuffle(number)
        while steps := min(self._steps_per_call, min(end, self.steps) - trainer.steps_done):
            yield self._train(steps)
            trainer.ranks.check_interrupts()
            self._saver.flush_if_due()
            if trainer.ranks.all_reduce_max(self._saver.is_stale):
                self._save_mid_epoch()
            yield from self._report_saved_epochs()
        self._require_finite()
        validation, seconds = self._validate(trainer.weights), time.perf_counter() - start
        epoch = Epoch(number, trainer.steps_done, trainer.mean_loss, validation, seconds)
        with uninterrupted():
            self._end_epoch(epoch, is_complete=epoch.steps == end)
        yield from self._report_saved_epochs()

    def _train(self, steps: int) -> Progress:
        trainer, before = self.trainer, self.trainer.loss_total
        with uninterrupted():
            seconds = trainer.run(steps)
        if not math.isfinite(trainer.loss_total):
            raise FloatingPointError
        self._steps_per_call = steps_per_call(steps, seconds)
        return Progress(trainer.steps_done, (trainer.loss_total - before) / steps)

    def _require_finite(self) -> None:
        if not self.trainer.is_finite():
            raise FloatingPointError

    def _validate(self, weights: Arrays) -> Metrics:
        split = self.project.dataset.stopping
        arrays = {**weights, **self.trainer.prior_calibration}
        return self.trainer.scorer.measure(arrays, split) if split else {}

    def _minimised_score(self, validation: Metrics) -> float:
        """Return the score to minimise, or NaN, which any epoch beats, if the last is the best."""
        project = self.project
        if not project.selects_best_epoch:
            return math.nan
        return project.monitor.minimised_score(validation)

    def _end_epoch(self, epoch: Epoch, is_complete: bool) -> None:
        """Update the schedule and the best epoch, and pass the checkpoint to the saver.

        A partial final epoch leaves the training state unchanged, so an extended run can finish it.
        """
        trainer, project, row = self.trainer, self.project, epoch.row
        if schedule := project.training.schedule:
            row["lr"] = trainer.rate
        if is_complete:
            trainer.reset_loss()
        if is_complete and schedule and schedule.on_epoch_end:
            # Without validation rows, the schedule follows the training loss.
            validation = epoch.validation
            score = project.monitor.minimised_score(validation) if validation else epoch.loss
            schedule.on_epoch_end(trainer.arrays, score)
        score, previous = self._minimised_score(epoch.validation), None
        best_score = self.best.minimised_score if self.best else math.nan
        if is_best := math.isnan(best_score) or score < best_score:
            if self.best and project.selects_best_epoch and not is_complete:
                self._save_mid_epoch()  # flushes the best so far to disk
                saved = self.folder.read_best()
                previous = saved and saved.with_calibration(trainer.prior_calibration)
            self.best = Best(epoch.number, score)
        self.epochs_done = epoch.number
        self._unreported.append(epoch)
        checkpoint = replace(trainer.checkpoint(epoch.number), previous_best=previous)
        self._saver.add(checkpoint, [row], is_best)

    def _save_mid_epoch(self) -> None:
        self._require_finite()
        self._saver.add(self.trainer.checkpoint(self.epochs_done))

    def _report_saved_epochs(self) -> Iterator[Epoch]:
        while self._unreported and not self._saver.has_pending:
            yield self._unreported.pop(0)

"""The training loop of an ensemble.

The members' folds train together, and are scored at a fixed number of checks. The members are then
weighted on their out-of-fold predictions, and those with any weight are refitted. Every choice
follows from the networks' weights, so a checkpoint at any moment resumes to the same result.
"""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.run_folder import Row, RunFolder
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Split
from netcli.data.memory import ENCODED_FRACTION, Allocator
from netcli.data.target_encoding import with_statistics_of
from netcli.errors import input_error
from netcli.evaluation.evaluate import scorer_for
from netcli.evaluation.monitor import Metrics
from netcli.evaluation.out_of_fold import Outputs, OutputScorer
from netcli.evaluation.scoring import Score
from netcli.graph import Array
from netcli.system.interrupts import uninterrupted
from netcli.system.streamed import ShardedArray
from netcli.training.diagnosis import diagnose_failure
from netcli.training.ensemble.learner import Learner
from netcli.training.ensemble.members import CHECKS, Member, out_of_fold
from netcli.training.ensemble.saving import checkpoint_of, final_record, record_so_far
from netcli.training.ensemble.summaries import summarise
from netcli.training.loop import Epoch, Progress
from netcli.training.memory import require_ensemble_memory
from netcli.training.project import Project
from netcli.training.saver import MAX_UNSAVED_SECONDS, WORK_TO_WRITE_RATIO

MIN_UNSAVED_SECONDS = 10.0

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class EnsembleLoop:
    """Like `Loop`, with a check in place of each epoch. Its steps are those of all networks."""

    unit, epochs = "check", CHECKS

    def __init__(self, project: Project, backend: Backend, folder: RunFolder) -> None:
        assert project.ensemble_rows and project.config.spec.ensemble
        self.project, self.folder, self._ranks = project, folder, project.model.ranks
        self.spec, self.rows = project.config.spec.ensemble, project.ensemble_rows
        start, programs = time.perf_counter(), [each.program for each in project.training_steps]
        require_ensemble_memory(project, backend)
        is_alone = self._ranks.count == 1  # ranks train each network together, in one order
        self._backend, self.workers = backend.divide(programs) if is_alone else (backend, 1)
        self.members = [Member(*each, self.rows, self._backend) for each in project.members.items()]
        self.compile_seconds = time.perf_counter() - start

        self.prior_calibration = self.members[0].learners[0].trainer.prior_calibration
        model = project.model.calibrated() if self.prior_calibration else project.model
        self._scorer = OutputScorer.of(model, self.rows.judged)
        self._calibration = self.prior_calibration
        self._summaries: dict[str, Array] = {}
        self._refitted = project.dataset.preprocessor  # with the statistics of the refit's rows
        self._leader: Metrics = {}  # the best that any member has scored
        self._leader_loss = math.nan  # its training loss then
        self._unsaved: list[Row] = []
        self._save_due = time.perf_counter() + MIN_UNSAVED_SECONDS
        self._saved: Checkpoint | None = None  # that the run resumed from
        self._map: Map = map
        self.record = record_so_far(project, self.members)
        self.epochs_done = 0
        self.warnings: list[str] = []

    @property
    def is_finished(self) -> bool:
        return self.record.is_finished

    @property
    def learners(self) -> list[Learner]:
        return [each for member in self.members for each in (*member.learners, *member.refits)]

    @property
    def steps_done(self) -> int:
        if self._saved and self.is_finished:
            return self._saved.step
        return sum(each.trainer.steps_done for each in self.learners)

    @property
    def steps(self) -> int:
        """The steps that the run will take, as far as is known yet."""
        left = sum(each.steps_left for member in self.members for each in member.refits)
        if active := self._active:
            left += sum(x.steps - y.trainer.steps_done for x in active for y in x.learners)
            left += self.spec.refit * sum(x.steps for x in self.members) // len(self.members)
        return self.steps_done + left

    @property
    def calibration_rows(self) -> Split | None:
        """The rows that fit the calibration. They lack `data.weight`, so they would undo it."""
        is_wanted = self.prior_calibration and self.project.config.spec.data.weight is None
        return self._scorer.split if is_wanted else None

    @property
    def _active(self) -> list[Member]:
        return (
            []
            if self.is_finished
            else [x for x in self.members if x.trains_after(self.epochs_done)]
        )

    def resume(self, saved: Checkpoint) -> None:
        assert saved.ensemble
        with_state = not saved.ensemble.is_finished
        if with_state and not any(name.startswith("optimizer/") for name in saved.names):
            if self.project.config.spec.train.init_from:
                hint = "restore it, or start the run again"
                raise input_error(f"cannot resume: {self.folder.last} is missing", help=hint)
            return  # last.npz is lost; the same steps lead to the same weights again
        self._saved, self.epochs_done, self.record = saved, saved.epoch, saved.ensemble
        self._calibration = saved.calibration
        for member in self.members:
            member.restore(saved, saved.ensemble.members[member.name], with_state)
            if member.outputs:
                self._note_leader(member, self._measure(member.outputs))

    def run(self) -> Generator[Progress | Epoch, None, None]:
        """Train, yielding progress and checks. Progress is saved if the run is interrupted."""
        if self.is_finished:
            return
        first = self.steps_done
        try:
            self.folder.begin(self.project.config, self.epochs_done)
            with self._ranks.defer_interrupts(), ThreadPoolExecutor(self.workers) as pool:
                self._map = pool.map if self.workers > 1 else map
                while active := self._active:
                    yield from self._run_check(active, self.epochs_done + 1)
                self._choose_weights()
                yield from self._refit()
                self._summaries = summarise(
                    self.project, self.members, self._scorer, self._calibration
                )
            with uninterrupted():
                self.record = final_record(self.project, self.members, self._refitted)
                self._save()
        except (KeyboardInterrupt, GeneratorExit) as stop:
            can_save = all(each.trainer.can_save_after(stop) for each in self.learners)
            if self.steps_done > first and not self.is_finished and can_save:
                self._save()
            raise
        finally:
            if not self.folder.latest:
                self.folder.discard()

    def _train(self, learners: Sequence[Learner]) -> Iterator[Progress]:
        """Bring each network to its goal. Nothing runs while this is suspended."""
        while learners := [each for each in learners if each.steps_left]:
            with uninterrupted():
                before = [(x.trainer.steps_done, x.trainer.loss_total) for x in learners]
                list(self._map(Learner.advance, learners))
            for each in (each for each in learners if each.has_index_fault):
                raise diagnose_failure(each.trainer, None, each.steps_per_call)
            after = [(x.trainer.steps_done, x.trainer.loss_total) for x in learners]
            steps, loss = np.subtract(after, before).sum(0)
            yield Progress(self.steps_done, loss / steps)
            self._ranks.check_interrupts()
            if self._ranks.all_reduce_max(time.perf_counter() >= self._save_due):
                self._save()

    def _run_check(self, members: list[Member], number: int) -> Iterator[Progress | Epoch]:
        start = time.perf_counter()
        for member in members:
            for learner in member.learners:
                learner.goal = member.step_at(number)
        yield from self._train([each for member in members for each in member.learners])
        with uninterrupted():
            outputs = list(self._map(Member.predict, members))
            for member, own in zip(members, outputs, strict=True):
                member.end_check(number, own, metrics := self._measure(own))
                if member.record.check == number:
                    self._note_leader(member, metrics)
            seconds = time.perf_counter() - start
            epoch = Epoch(number, self.steps_done, self._leader_loss, self._leader, seconds)
            self._unsaved.append(epoch.row)
            self.epochs_done = number
        if all(x.record.has_diverged or x.record.is_left_out for x in self.members):
            learner = min(members[0].learners, key=lambda each: each.trainer.is_finite())
            raise diagnose_failure(learner.trainer, None, learner.steps_per_call)
        yield epoch

    def _measure(self, outputs: Outputs) -> Metrics:
        return self._scorer.measure(outputs, self.prior_calibration)

    def _note_leader(self, member: Member, metrics: Metrics) -> None:
        score = self.project.monitor.minimised_score
        if not self._leader or not score(self._leader) <= score(metrics):
            self._leader, self._leader_loss = metrics, member.record.train_loss

    def _choose_weights(self) -> None:
        outputs = {each.name: each.outputs for each in self.members if each.outputs}
        weights = self._scorer.select(outputs, self.prior_calibration)
        with uninterrupted():
            for member in self.members:
                member.update(weight=weights.get(member.name, 0.0))
            if self.calibration_rows:
                self._calibration = self._scorer.calibrate(out_of_fold(self.members))

    def _refit(self) -> Iterator[Progress]:
        rows, seed = self.rows.whole, self.project.config.spec.seed
        if self.spec.refit and self.rows.refitted:
            allocate = Allocator(ENCODED_FRACTION)
            self._refitted, rows = with_statistics_of(self._refitted, rows, seed, allocate)
        for member in self.members:
            count = math.ceil(round(self.spec.refit * member.record.weight, 6))
            member.begin_refits(count, rows, self._saved)
        yield from self._train([each for member in self.members for each in member.refits])
        with uninterrupted():
            for member in self.members:
                member.end_refits()

    def _checkpoint(self, with_state: bool) -> Checkpoint:
        record = self.record if self.is_finished else record_so_far(self.project, self.members)
        fitted = self._calibration | self._summaries if self.is_finished else self.prior_calibration
        arrays: dict[str, Array | ShardedArray] = {**fitted}
        for member in self.members:
            if with_state or record.members[member.name].weight:
                arrays |= member.to_arrays(with_state)
        progress = self.steps_done, self.epochs_done
        return checkpoint_of(self.project, record, arrays, self._refitted, *progress)

    def _save(self) -> None:
        with uninterrupted():
            start, rows, self._unsaved = time.perf_counter(), self._unsaved, []
            best = self._checkpoint(with_state=False)
            last = best if self.is_finished else self._checkpoint(with_state=True)
            self.folder.record(rows, last, best if self.epochs_done else None)
            wait = WORK_TO_WRITE_RATIO * ((now := time.perf_counter()) - start)
            self._save_due = now + min(max(wait, MIN_UNSAVED_SECONDS), MAX_UNSAVED_SECONDS)

    def validation_score(self) -> Score:
        """Score the validation rows; without any, each fold's rows by the networks that left it."""
        if split := self.project.dataset.validation:
            return self._score(split)
        return self._scorer.score(out_of_fold(self.members), self._calibration)

    def final_scores(self) -> dict[str, Score]:
        scores = {"validation": self.validation_score()}
        if split := self.project.dataset.test:
            scores["test"] = self._score(split)
        return scores

    def _score(self, split: Split) -> Score:
        tested = self.trained().as_tested()  # as saved, so that `eval` agrees
        scorer, weights = scorer_for(tested, split, self._backend)
        return scorer.score(weights, split)

    def trained(self) -> TrainedModel:
        return TrainedModel.of(Checkpoint.read(self.folder.best, self._ranks).loaded())

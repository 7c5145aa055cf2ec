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
from netcli.checkpoints.checkpoint import Checkpoint, PartialEpoch
from netcli.checkpoints.ensemble import EnsembleRecord
from netcli.checkpoints.run_folder import Row, RunFolder
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Split
from netcli.data.target_encoding import with_statistics_of
from netcli.evaluation.evaluate import scorer_for
from netcli.evaluation.monitor import Metrics, numbers_in
from netcli.evaluation.out_of_fold import Outputs, OutputScorer, weighted_mean
from netcli.evaluation.scoring import Score
from netcli.graph import Array
from netcli.model.ensemble import Network
from netcli.system.interrupts import uninterrupted
from netcli.training.diagnosis import diagnose_failure
from netcli.training.ensemble.networks import CHECKS, Learner, Member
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
        self.members = [self._member(name, own) for name, own in project.members.items()]
        self.compile_seconds = time.perf_counter() - start

        self.prior_calibration = self.members[0].learners[0].trainer.prior_calibration
        model = project.model.calibrated() if self.prior_calibration else project.model
        self._scorer = OutputScorer.of(model, self.rows.judged)
        self._calibration, self._refitted_preprocessor = (
            self.prior_calibration,
            project.dataset.preprocessor,
        )
        self._leader: Metrics = {}  # the best that any member has scored
        self._unsaved: list[Row] = []
        self._save_due = time.perf_counter() + MIN_UNSAVED_SECONDS
        self._saved: Checkpoint | None = None  # that the run resumed from
        self._map: Map = map
        self.epochs_done, self.is_finished = 0, False
        self.warnings: list[str] = []

    def _member(self, name: str, project: Project) -> Member:
        learners = [
            Learner(Network(member=name, number=number), project, rows, self._backend)
            for number, rows in enumerate(self.rows.training, 1)
        ]
        return Member(name, project, learners, self.rows.judging)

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
        return [
            x for x in self.members if not self.is_finished and x.trains_after(self.epochs_done)
        ]

    def resume(self, saved: Checkpoint) -> None:
        assert saved.ensemble
        self._saved, self.epochs_done = saved, saved.epoch
        self.is_finished, self._calibration = saved.ensemble.is_finished, saved.calibration
        for member in self.members:
            member.record = saved.ensemble.members[member.name]
            if self.is_finished and not member.record.weight:
                continue
            for learner in member.learners:
                learner.restore(saved, with_state=not self.is_finished)
            if member.record.check:
                member.outputs = member.predict([each.kept for each in member.learners])
                self._note_leader(self._scorer.measure(member.outputs, self.prior_calibration))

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
            with uninterrupted():
                self.is_finished = True
                self._save()
        except (KeyboardInterrupt, GeneratorExit):
            if self.steps_done > first and not self.is_finished:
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
            outputs = list(self._map(lambda x: x.predict([y.weights for y in x.learners]), members))
            losses = [self._judge(*pair, number) for pair in zip(members, outputs, strict=True)]
            loss = min(filter(math.isfinite, losses), default=math.nan)
            epoch = Epoch(number, self.steps_done, loss, self._leader, time.perf_counter() - start)
            self._unsaved.append(epoch.row)
            self.epochs_done = number
        if all(each.record.has_diverged and not each.record.check for each in self.members):
            learner = min(members[0].learners, key=lambda each: each.trainer.is_finite())
            raise diagnose_failure(learner.trainer, None, learner.steps_per_call)
        yield epoch

    def _judge(self, member: Member, outputs: Outputs, check: int) -> float:
        """Keep the member's weights if they are its best, and return its training loss."""
        trainers, monitor = [each.trainer for each in member.learners], self.project.monitor
        steps = len(trainers) * (member.step_at(check) - member.step_at(check - 1))
        loss = sum(each.loss_total for each in trainers) / steps
        metrics = self._scorer.measure(outputs, self.prior_calibration)
        if not (math.isfinite(loss + metrics["loss"]) and all(x.is_finite() for x in trainers)):
            member.update(has_diverged=True)
            return math.nan
        score, value = monitor.minimised_score(metrics), numbers_in(metrics)[monitor.name]
        for trainer in trainers:
            trainer.reset_loss()
            if (schedule := member.project.training.schedule) and schedule.on_epoch_end:
                schedule.on_epoch_end(trainer.arrays, score)
        best = member.record.score
        if best is None or member.project.config.spec.train.phases or score < monitor.signed(best):
            known = value if math.isfinite(value) else None
            member.update(check=check, step=member.step_at(check), score=known)
            member.outputs = outputs
            for learner in member.learners:
                learner.keep()
            self._note_leader(metrics)
        return loss

    def _note_leader(self, metrics: Metrics) -> None:
        score = self.project.monitor.minimised_score
        if not self._leader or not score(self._leader) <= score(metrics):
            self._leader = metrics

    def _choose_weights(self) -> None:
        outputs = {each.name: each.outputs for each in self.members if each.outputs}
        weights = self._scorer.select(outputs, self.prior_calibration)
        with uninterrupted():
            for member in self.members:
                member.update(weight=weights.get(member.name, 0.0))
            if self.calibration_rows:
                self._calibration = self._scorer.calibrate(weighted_mean(outputs, weights))

    def _refit(self) -> Iterator[Progress]:
        """Train new networks on all the rows, for as many epochs as suited the folds."""
        if not self.spec.refit:
            return
        preprocessor, rows = self.project.dataset.preprocessor, self.rows.whole
        if self.rows.refitted:
            preprocessor, rows = with_statistics_of(
                preprocessor, rows, self.project.config.spec.seed
            )
        growth = len(rows) * self.spec.folds / sum(map(len, self.rows.training))
        for member in self.members:
            for number in range(math.ceil(round(self.spec.refit * member.record.weight, 6))):
                network = Network(member=member.name, number=self.spec.folds + number + 1)
                learner = Learner(network, member.project, rows, self._backend)
                learner.goal = min(member.steps, round(member.record.step * growth))
                if self._saved and learner.is_in(self._saved):
                    learner.restore(self._saved, with_state=True)
                member.refits.append(learner)
        yield from self._train([each for member in self.members for each in member.refits])
        with uninterrupted():
            for member in self.members:
                sound = [each for each in member.refits if each.trainer.is_finite()]
                member.update(refits=tuple(each.network.number for each in sound))
                for learner in sound:
                    learner.keep()
            self._refitted_preprocessor = preprocessor

    @property
    def record(self) -> EnsembleRecord:
        """The ensemble so far. Until its members are weighted, it is the best of them alone."""
        if self._saved and self._saved.ensemble and self._saved.ensemble.is_finished:
            return self._saved.ensemble
        members = {each.name: each.record for each in self.members}
        if not self.is_finished:
            signed = self.project.monitor.signed
            scores = {name: signed(x.score) for name, x in members.items() if x.score is not None}
            leader = min(members, key=lambda name: scores.get(name, math.inf))
            members = {
                name: each.model_copy(update={"weight": float(name == leader), "refits": ()})
                for name, each in members.items()
            }
        is_refitted = any(each.refits for each in members.values())
        return EnsembleRecord(
            members=members,
            folds=self.spec.folds,
            is_finished=self.is_finished,
            refitted_rows=self.rows.refitted * is_refitted,
        )

    def _checkpoint(self, with_state: bool) -> Checkpoint:
        project, record, arrays = self.project, self.record, dict[str, Array]()
        for learner in self.learners:
            member, number = record.members[learner.network.member], learner.network.number
            if with_state or (
                member.weight and number in (*range(record.folds + 1), *member.refits)
            ):
                arrays |= learner.to_arrays(with_state)
        preprocessor = project.dataset.preprocessor
        if record.refitted_rows and self._refitted_preprocessor is not preprocessor:
            record = record.model_copy(update={"tested_encoders": preprocessor})
            preprocessor = self._refitted_preprocessor
        return Checkpoint(
            arrays | (self._calibration if self.is_finished else self.prior_calibration),
            project.config,
            preprocessor,
            project.dataset.record,
            project.dataset.fingerprint,
            project.training.batching.batch_size,
            self.steps_done,
            self.epochs_done,
            PartialEpoch(),
            ensemble=record,
        )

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
        outputs = {each.name: each.outputs for each in self.members}
        weights = {name: x.weight for name, x in self.record.members.items() if x.weight}
        return self._scorer.score(weighted_mean(outputs, weights), self._calibration)

    def final_scores(self) -> dict[str, Score]:
        test = self.project.dataset.test
        return {"validation": self.validation_score()} | (
            {"test": self._score(test)} if test else {}
        )

    def _score(self, split: Split) -> Score:
        tested = self.trained().as_tested()  # as saved, so that `eval` agrees
        scorer, weights = scorer_for(tested, split, self._backend)
        return scorer.score(weights, split)

    def trained(self) -> TrainedModel:
        return TrainedModel.of(Checkpoint.read(self.folder.best, self._ranks))

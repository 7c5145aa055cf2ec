"""A sweep worker: one of the processes that share a sweep's folder.

One lock guards the study. Each worker also locks its trial's folder. The operating system releases
that lock if the worker dies, so the others can detect it without timeouts or heartbeats.
"""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from netcli.checkpoints.locks import locked_run_folder
from netcli.checkpoints.run_folder import reporting_write_errors
from netcli.documents.document import as_yaml
from netcli.errors import InputError, Place, input_error
from netcli.evaluation.monitor import is_higher_better
from netcli.sweep.identity import RESTORE_HINT, Identity, model_digests
from netcli.sweep.space import Space
from netcli.sweep.study import Study, Trial, stored_value, using_database
from netcli.sweep.trials import Outcome, TrialRunner
from netcli.system.atomic import atomic_write
from netcli.system.interrupts import uninterrupted
from netcli.training.project import Project, with_folders_resolved


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @property
    def study(self) -> Path:
        return self.path / "study.db"

    @property
    def best(self) -> Path:
        return self.path / "best.yaml"

    def run_of(self, trial: Trial) -> Path:
        return self.path / f"trial_{trial.number}"

    @property
    def lock(self) -> FileLock:
        return FileLock(self.path / ".study.lock")

    def identity(self) -> Identity | None:
        """Return what the study began with, if it has begun. A `Worker` reports any damage."""
        if self.study.is_file():
            with suppress(ValidationError), self.lock, using_database(self.study):
                return Identity.model_validate(stored_value(self.study, "identity"))
        return None

    def require_no_other_sweep(self) -> None:
        """Raise if the folder holds a sweep's outputs but no study."""
        found = [*self.path.glob(self.best.name), *self.path.glob("trial_*")]
        if found and not self.study.exists():
            message = f"{self.path} already holds a {found[0].name}, but no {self.study.name}"
            raise input_error(message, help="choose another folder with --out")


class Worker:
    def __init__(self, folder: SweepFolder, space: Space, project: Project) -> None:
        self.folder, self._space = folder, space
        self._is_higher_better = bool(is_higher_better(project.monitor.name.rpartition(".")[2]))
        with reporting_write_errors(folder.path):
            folder.path.mkdir(parents=True, exist_ok=True)
        self._lock = folder.lock
        with self._study_lock():
            folder.require_no_other_sweep()
            self._study = Study(folder.study, space, self._is_higher_better)
            current = Identity.of(space, project).model_dump()
            stored = self._study.set_default("identity", current)
            try:
                identity = Identity.model_validate(stored)
            except ValidationError:
                raise input_error("this study is damaged", Place(str(folder.study))) from None
            identity.require_same(space, project, folder.study)

    def close(self) -> None:
        self._study.close()

    def review(self) -> list[Trial]:
        """Mark dead workers' trials as stopped, write the best config, and return all trials."""
        with self._study_lock():
            for trial in self._study.trials:
                if trial.outcome.state == "running" and self._is_abandoned(trial):
                    self._study.tell(trial.number, Outcome("stopped"))
            trials = self._study.trials
            for best in self.ranked(trials)[:1]:
                self._write_best_config(best)
            return trials

    def ranked(self, trials: list[Trial]) -> list[Trial]:
        """Return the complete trials, best first. Ties go to the earlier trial."""
        complete = [each for each in trials if each.outcome.state == "complete"]
        return sorted(complete, key=lambda x: x.outcome.score or 0, reverse=self._is_higher_better)

    def run_next(self, trials: TrialRunner, total: int) -> Trial | None:
        """Run one trial. Return None if the study has `total` trials or nothing left to try."""
        outcome = Outcome("stopped")
        with using_database(self.folder.study), ExitStack() as stack:
            with self._study_lock():
                if count_trials(self.review()) >= total or not (trial := self._study.ask()):
                    return None
                run = stack.enter_context(locked_run_folder(self.folder.run_of(trial)))
                stack.callback(lambda: self._finish(trial, outcome))
            self._require_same_models(trial)
            outcome = trials.run(trial.values, run, functools.partial(self._should_prune, trial))
        return replace(trial, outcome=outcome)

    @contextmanager
    def _study_lock(self) -> Iterator[None]:
        with self._lock, uninterrupted(), using_database(self.folder.study):
            yield

    def _require_same_models(self, trial: Trial) -> None:
        """Raise if a model file has changed. Checked per trial, as its values may choose files."""
        try:
            digests = model_digests(self._space.config(trial.values))
        except InputError:
            return  # the trial hits the same error, and is marked invalid
        with self._study_lock():
            for name, digest in digests.items():
                if self._study.set_default(f"model {name}", digest) != digest:
                    message = f"the model in {name} has changed since the sweep began"
                    raise input_error(message, help=RESTORE_HINT)

    def _should_prune(self, trial: Trial, stages: range, score: float) -> bool:
        with self._lock, uninterrupted():
            return self._study.should_prune(trial.number, stages, score)

    def _finish(self, trial: Trial, outcome: Outcome) -> None:
        with uninterrupted(), self._study_lock():
            self._study.tell(trial.number, outcome)
            self.review()

    def _is_abandoned(self, trial: Trial) -> bool:
        with suppress(InputError), locked_run_folder(self.folder.run_of(trial)):
            return True
        return False

    def _write_best_config(self, best: Trial) -> None:
        config, _ = with_folders_resolved(self._space.config(best.values))
        text = as_yaml(config.resolved())
        header = f"# Trial {best.number}, the best of its sweep on the validation rows.\n"
        with reporting_write_errors(self.folder.path), atomic_write(self.folder.best) as file:
            file.write((header + text).encode())


def count_trials(trials: list[Trial]) -> int:
    """Count the trials toward `--trials`. Stopped trials have no result, so they do not count."""
    return sum(each.outcome.state != "stopped" for each in trials)

"""Running one trial of a sweep."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from netcli.backends import Backend
from netcli.checkpoints.run_folder import RunFolder
from netcli.data.training_source import Precedent
from netcli.errors import InputError, input_error
from netcli.evaluation.monitor import numbers_in
from netcli.sweep.comparability import (
    comparability_problems,
    validation_digest,
    without_refit,
    without_test_file,
)
from netcli.sweep.identity import require_same_data
from netcli.sweep.space import Space, Values
from netcli.training.diagnosis import Diverged
from netcli.training.ensemble.loop import EnsembleLoop
from netcli.training.launch import AnyLoop, new_loop
from netcli.training.loop import Epoch
from netcli.training.project import Project

STAGES = 10  # trials may differ in length, so they are compared at each tenth of it

State = Literal["running", "complete", "pruned", "diverged", "invalid", "stopped"]
# Takes the stages just passed and the best score so far, and returns whether to prune.
PruneCallback = Callable[[range, float], bool]


@dataclass(frozen=True)
class Outcome:
    state: State
    score: float | None = None  # the monitored metric, at the best epoch
    reason: str = ""


@dataclass(frozen=True)
class TrialRunner:
    """Trains and scores trials from one search space."""

    space: Space
    base: Project
    backend: Backend
    on_steps: Callable[[int, int], None]  # called with the steps done and the total steps

    def run(self, values: Values, folder: RunFolder, should_prune: PruneCallback) -> Outcome:
        """Train with `values` and return the outcome.

        An error that the values did not cause is raised, since every later trial would hit it too.
        """
        try:
            project = self._project(values)
        except InputError as error:
            self._require_same_data(Project.load(self.base.config))
            return Outcome("invalid", reason=error.problems[0].message)
        self._require_same_data(project)
        try:
            return self._train(new_loop(project, self.backend, folder), should_prune)
        except Diverged as error:
            return Outcome("diverged", reason=error.problem.message)
        except MemoryError:
            return Outcome("invalid", reason="there is not enough memory")
        except InputError as error:
            if isinstance(error.__context__, OSError):  # such as a full disk
                raise
            return Outcome("invalid", reason=error.problems[0].message)

    def _project(self, values: Values) -> Project:
        config = self.space.config(values)
        if problems := list(comparability_problems(self.space.base, config, None)):
            raise InputError(*problems)
        project = Project.load(
            without_refit(without_test_file(config)), Precedent(record=self.base.dataset.record)
        )
        if validation_digest(project) != validation_digest(self.base):
            raise input_error("these values change the validation rows or their targets")
        return project

    def _require_same_data(self, project: Project) -> None:
        if project.config.spec.data == self.base.config.spec.data:
            require_same_data(self.base.dataset.fingerprint, project)

    def _train(self, loop: AnyLoop, should_prune: PruneCallback) -> Outcome:
        """Run the loop. Decide only from `Epoch` events, since the loop may be ahead of them."""
        monitor, best_minimised, score, stage = loop.project.monitor, math.inf, math.nan, 0
        with closing(loop.run()) as events:
            for event in events:
                if not isinstance(event, Epoch):
                    self.on_steps(event.steps, loop.steps)
                    continue
                if (minimised_score := monitor.minimised_score(event.validation)) < best_minimised:
                    best_minimised, score = (
                        minimised_score,
                        numbers_in(event.validation)[monitor.name],
                    )
                reached = STAGES * event.steps // loop.steps
                if not stage < reached < STAGES or not math.isfinite(score):
                    continue
                if should_prune(range(stage + 1, reached + 1), score):
                    return Outcome(
                        "pruned", score, f"after {loop.unit} {event.number} of {loop.epochs}"
                    )
                stage = reached
        if not math.isfinite(score):
            return Outcome("diverged", reason=f"the validation {monitor.name} was never finite")
        # Report the final score for the remaining stages, even after early stopping.
        if remaining := range(stage + 1, STAGES):
            should_prune(remaining, score)
        if isinstance(loop, EnsembleLoop):  # its checks gave the score of its best member
            score = numbers_in(loop.validation_score().metrics)[monitor.name]
        return Outcome("complete", score)

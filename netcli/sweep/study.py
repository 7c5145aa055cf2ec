"""An Optuna study in SQLite, which records, samples and prunes a sweep's trials."""

import itertools
import math
import random
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netcli.errors import Place, input_error
from netcli.spec.ranges import Choices, Numbers, SampledValue
from netcli.sweep.space import Space, Values
from netcli.sweep.trials import Outcome
from netcli.system.extras import from_extra

with from_extra("sweep", "a sweep"):
    import optuna
    from optuna.distributions import (
        BaseDistribution,
        CategoricalDistribution,
        FloatDistribution,
        IntDistribution,
    )
    from optuna.trial import TrialState
    from sqlalchemy.exc import DatabaseError

NAME = "netcli"
MAX_GRID_SIZE = 100  # smaller spaces are enumerated, since a sampler would often repeat values
STARTUP_TRIALS = 5  # completed before any trial is pruned
FIRST_PRUNED_STAGE = 2

# Optuna's sampler ignores a failed trial, but learns to avoid the values of a pruned one.
_STATES = {"complete": TrialState.COMPLETE, "stopped": TrialState.FAIL}


@dataclass(frozen=True)
class Trial:
    number: int  # from 0, as Optuna counts
    values: Values
    outcome: Outcome


class Study:
    """A wrapper around an Optuna study. The caller must hold the sweep's lock for every call."""

    def __init__(self, file: Path, space: Space, is_higher_better: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._seed, self._asked = space.base.spec.seed, dict[int, optuna.Trial]()
        self._distributions = {key: _distribution(each) for key, each in space.ranges.items()}
        self._grid, self._first = _shuffled_grid(space), space.first_values
        self._storage = _open_storage(file)
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=NAME,
            direction="maximize" if is_higher_better else "minimize",
            pruner=optuna.pruners.MedianPruner(STARTUP_TRIALS, FIRST_PRUNED_STAGE),
            load_if_exists=True,
        )

    def close(self) -> None:
        self._storage.engine.dispose()

    def set_default(self, key: str, value: Any) -> Any:
        """Store `value` under `key` unless the key is already set, and return the stored value."""
        if key not in self._study.user_attrs:
            self._study.set_user_attr(key, value)
        return self._study.user_attrs[key]

    @property
    def trials(self) -> list[Trial]:
        return list(map(_trial, self._study.get_trials(deepcopy=False)))

    def ask(self) -> Trial | None:
        """Start a new trial, or return None if every combination of a grid has been tried."""
        trials = self.trials
        if self._grid:
            tried = [each.values for each in trials if each.outcome.state != "stopped"]
            if not (values := next((x for x in self._grid if x not in tried), None)):
                return None
            if not self._study.get_trials(False, [TrialState.WAITING]):  # a kill may leave one
                self._study.enqueue_trial(dict(values))
        elif self._first and not trials:
            self._study.enqueue_trial(dict(self._first))
        # Per-trial seeds make workers differ, and a resumed sweep match an uninterrupted one.
        seed = random.Random(f"{self._seed} {len(trials)}").getrandbits(32)
        self._study.sampler = optuna.samplers.TPESampler(seed=seed)
        asked = self._study.ask(self._distributions)
        self._asked[asked.number] = asked
        return Trial(asked.number, asked.params, Outcome("running"))

    def should_prune(self, number: int, stages: range, score: float) -> bool:
        for stage in stages:
            self._asked[number].report(score, stage)
        return self._asked[number].should_prune()

    def tell(self, number: int, outcome: Outcome) -> None:
        """Record the outcome of a trial."""
        if asked := self._asked.pop(number, None):
            asked.set_user_attr("outcome", {"state": outcome.state, "reason": outcome.reason})
        state = _STATES.get(outcome.state, TrialState.PRUNED)
        self._study.tell(number, outcome.score if outcome.state == "complete" else None, state)


def stored_value(file: Path, key: str) -> Any:
    """Return what `Study.set_default` stored, or None."""
    storage = _open_storage(file)
    try:
        return next((x.user_attrs.get(key) for x in storage.get_all_studies()), None)
    finally:
        storage.engine.dispose()


def _open_storage(file: Path) -> optuna.storages.RDBStorage:
    # The path stays out of the URL, where `?`, `%` and `{` would mean something.
    return optuna.storages.RDBStorage("sqlite://", {"creator": lambda: sqlite3.connect(file)})


@contextmanager
def using_database(file: Path) -> Iterator[None]:
    """Convert a database error into an `InputError`."""
    try:
        yield
    except (DatabaseError, optuna.exceptions.StorageInternalError) as error:
        cause = error.orig if isinstance(error, DatabaseError) else error.__cause__
        hint = "restore the file, free some space, or start another sweep with --out"
        raise input_error(f"cannot use this study: {cause}", Place(str(file)), help=hint) from None


def _trial(frozen: optuna.trial.FrozenTrial) -> Trial:
    recorded = frozen.user_attrs.get("outcome", {})
    match frozen.state:
        case TrialState.COMPLETE:
            outcome = Outcome("complete", frozen.value)
        case TrialState.PRUNED:
            state = recorded.get("state", "pruned")
            outcome = Outcome(
                state, frozen.value if state == "pruned" else None, recorded.get("reason", "")
            )
        case _:
            outcome = Outcome("running" if frozen.state == TrialState.RUNNING else "stopped")
    return Trial(frozen.number, frozen.params, outcome)


def _distribution(each: Choices | Numbers) -> BaseDistribution:
    if isinstance(each, Choices):
        return CategoricalDistribution(list(each.by_text))
    interval = each.interval
    if each.is_whole:
        return IntDistribution(
            int(interval.low), int(interval.high), interval.log, int(interval.step or 1)
        )
    return FloatDistribution(interval.low, interval.high, interval.log, interval.step)


def _shuffled_grid(space: Space) -> list[Values]:
    """Return every combination in random order, or [] if there are too many to enumerate."""
    lists = [_grid_values(each) for each in space.ranges.values()]
    if math.prod(map(len, lists)) > MAX_GRID_SIZE:
        return []
    grid: list[Values] = [
        dict(zip(space.ranges, x, strict=True)) for x in itertools.product(*lists)
    ]
    random.Random(space.base.spec.seed).shuffle(grid)
    return grid


def _grid_values(each: Choices | Numbers) -> list[SampledValue]:
    """Return every value of a range, or [] if it is continuous or has too many."""
    if isinstance(each, Choices):
        return list(each.by_text)
    interval = each.interval
    step = interval.step or float(each.is_whole)
    if not step or (strides := int(interval.strides(step))) >= MAX_GRID_SIZE:
        return []
    return [each.value(interval.low + n * step).value for n in range(strides + 1)]

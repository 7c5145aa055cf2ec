"""Checks that the scores of a sweep's trials are comparable."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from netcli.data.fingerprint import digest_arrays
from netcli.errors import Place, Problem, input_error
from netcli.spec import Config
from netcli.spec.formula import Formula
from netcli.spec.items import Apply, Block, Item, Residual
from netcli.spec.sources import Source
from netcli.training.project import Project

# The keys of `data` that do not affect the validation rows or their targets.
TRAINING_ONLY = {"augment", "class_weight", "weight"}
INPUTS_ONLY = {"features", "ignore", "inputs", "columns", "numbers", "categories", "shape", "scale"}

_SEPARATE_SWEEP_HINT = "run a separate sweep for each value, with --set and --out"
_MONITOR_HINT = (
    "set `train.monitor` to a metric that means the same under each, such as rmse or accuracy"
)


def comparability_problems(base: Config, trial: Config, place: Place | None) -> Iterator[Problem]:
    """Yield a problem for each change that makes `trial`'s score incomparable with `base`'s."""
    old, new = base.spec, trial.spec
    monitors_loss = old.train.monitor.rpartition(".")[2] == "loss"
    may_read_inputs = monitors_loss and isinstance(base.architecture.loss, Formula)
    data = {key for key, value in old.data if getattr(new.data, key) != value} - TRAINING_ONLY
    for has_changed, what, hint in [
        (old.seed != new.seed, "the seed, which chooses the validation rows", _SEPARATE_SWEEP_HINT),
        (data - INPUTS_ONLY, "the rows or the targets that score a trial", _SEPARATE_SWEEP_HINT),
        (
            old.train.monitor != new.train.monitor,
            "the metric that scores a trial",
            _SEPARATE_SWEEP_HINT,
        ),
        (
            old.train.phases != new.train.phases,
            "the losses that score a trial",
            _SEPARATE_SWEEP_HINT,
        ),
        (
            monitors_loss and _loss_settings(base) != _loss_settings(trial),
            "the loss that scores a trial",
            _MONITOR_HINT,
        ),
        (
            may_read_inputs and data & INPUTS_ONLY,
            "the inputs, which the loss may read",
            _MONITOR_HINT,
        ),
    ]:
        if has_changed:
            yield Problem(f"trials could not be compared: this changes {what}", place, help=hint)


def _loss_settings(config: Config) -> list[Any]:
    architecture = config.architecture
    lists = [architecture.model, *architecture.networks.values()]
    return [config.spec.loss, *(head for items in lists for head in _head_settings(items))]


def _head_settings(items: tuple[Item, ...]) -> Iterator[list[Any]]:
    """Yield the target, weight and loss of each head."""
    for item in items:
        match item.action:
            case Block(inner):
                yield from _head_settings(inner)
            case Residual(body, projection):
                yield from _head_settings(body + projection)
            case Apply(call, _, loss) if item.kind == "head":
                yield [call.arguments["target"], call.arguments["weight"], loss]


def without_test_file(config: Config) -> Config:
    """Drop a separate test file. A test fraction stays, so that its rows are still held out."""
    if not isinstance(config.spec.data.test, Source | None):  # None might find a test folder
        return config
    return config.with_data(config.spec.data.model_copy(update={"test": None}))


def without_refit(config: Config) -> Config:
    """A trial needs no refit, which no held-out row could score."""
    if not (ensemble := config.spec.ensemble):
        return config
    ensemble = ensemble.model_copy(update={"refit": 0})
    return replace(config, spec=config.spec.model_copy(update={"ensemble": ensemble}))


def require_validation_score(project: Project) -> None:
    """Raise if the project has no validation score to rank trials by."""
    document = project.config.document
    if project.config.spec.train.phases:
        message = "a sweep cannot rank models with phases, as the phases share no score"
        raise input_error(message, document.key_place("train", "phases"))
    if not (project.dataset.validation or project.members):
        hint = "set `data.validation` to a fraction or a file; a sweep never uses the test rows"
        place = document.place("data", "validation")
        raise input_error("a sweep needs validation rows to score its trials", place, help=hint)


def validation_digest(project: Project) -> str:
    """Return a digest of the validation rows' positions and encoded targets."""
    rows = project.ensemble_rows
    if not (split := project.dataset.validation or (rows and rows.judged)):
        return ""
    split = split if project.dataset.validation else split.only(np.sort(split.positions))
    return digest_arrays(split.positions, *(x.at(split.positions) for x in split.targets.values()))

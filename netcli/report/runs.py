"""Load finished or unfinished runs from the paths that a user gives."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.run_folder import Row, RunFolder, fold_path
from netcli.checkpoints.trained import TrainedModel
from netcli.errors import InputError
from netcli.spec import Config


@dataclass(frozen=True)
class Run:
    name: str
    folds: Path | None  # the cross-validation folder, if this run is a fold
    trained: TrainedModel
    config: Config  # the latest, since a run may have been extended after its best epoch
    history: list[Row]
    notes: list[str]


def load_runs(paths: Iterable[Path]) -> list[Run]:
    """Return the runs at `paths`. Each is a run folder, a folder of folds or a checkpoint."""
    runs = []
    for path in paths:
        numbered = (fold_path(path, number) for number in itertools.count(1))
        started = itertools.takewhile(Path.is_dir, numbered)
        folds = [fold for fold in started if RunFolder(fold).latest]
        runs += [_load_run(fold, path) for fold in folds] or [_load_run(path, None)]
    return list({run.name: run for run in runs}.values())


def _load_run(path: Path, folds: Path | None) -> Run:
    folder = RunFolder(path if path.is_dir() else path.parent)
    has_only_last = path.is_dir() and folder.last.exists() and not folder.best.exists()
    trained = TrainedModel.read(folder.last if has_only_last else path)
    config, history = trained.checkpoint.config, []
    if trained.path not in (folder.best, folder.last):
        notes = ["No curves: this checkpoint is not in a run folder."]
    else:
        history = folder.history()
        notes = [] if history else ["No curves: metrics.csv is missing, or has no complete epoch."]
        try:
            config = (last := Checkpoint.read(folder.latest or trained.path)).config
            if _is_unfinished(last, folder, history):
                notes.append(f"The run is unfinished: it has reached step {last.step:,}.")
        except InputError as error:
            notes.append(f"The run's progress is unknown: {error}")
    return Run(str(path), folds, trained, config, history, notes)


def _is_unfinished(last: Checkpoint, folder: RunFolder, history: list[Row]) -> bool:
    """Return whether the run ended before its last step, other than by early stopping."""
    if last.ensemble:
        return not last.ensemble.is_finished
    if not (history and last.epoch):
        return not last.epoch
    settings = last.config.spec.train
    patience = settings.early_stopping if folder.best.exists() else None
    if patience and last.epoch - Checkpoint.read(folder.best).epoch >= patience:
        return False
    steps_in_epoch = max(1, int(history[0]["step"] // max(history[0]["epoch"], 1)))
    return last.step < settings.total_steps(steps_in_epoch)

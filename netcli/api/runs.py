"""`train`: what the command does, with a model as its result."""

import functools
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from netcli.api.compiled import one_at_a_time
from netcli.api.configs import PathLike, config_of
from netcli.api.models import Model
from netcli.api.reporting import backend_of, explained, warn
from netcli.checkpoints.locks import claimed, latest_run
from netcli.checkpoints.run_folder import RunFolder
from netcli.evaluation.scoring import Score
from netcli.system.progress import ProgressBar
from netcli.training.launch import prepared_loop
from netcli.training.loop import Loop, Progress
from netcli.training.project import Project
from netcli.training.warnings import doubts


class Run(Model):
    """The best model of a run, with the run's folder and its scores by split."""

    def __init__(self, folder: RunFolder, scores: Mapping[str, Score]) -> None:
        super().__init__(folder.best)
        self.run = folder.path
        self.metrics = {split: score.metrics for split, score in scores.items()}
        self.baseline = {split: score.baseline for split, score in scores.items()}


def train(
    config: PathLike | Mapping[str, object],
    data: object = None,
    *,
    overrides: Mapping[str, object] | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    progress: bool | None = None,
    threads: int | None = None,
    device: str = "cpu",
) -> Run:
    """Train as `netcli train` does, from a YAML file or a dict, and return the best model.

    Any source may be arrays or a data frame, and `data` replaces `data.train`. `overrides` is the
    command's `--set`, as in `{"train.epochs": 3}`. By default, only a terminal shows `progress`.
    """

    def introduce(project: Project) -> None:
        warn(project.warnings, depth=3)

    with explained():
        changes = {**({} if data is None else {"data.train": data}), **(overrides or {})}
        loaded = config_of(config, changes)
        file = Path("run" if isinstance(config, Mapping) else config)
        chosen = Path(out) if out else latest_run(file) if resume else None
        backend = functools.partial(backend_of, device, threads)
        with claimed(chosen, file.stem) as folder:
            with one_at_a_time:
                loop = prepared_loop(loaded, folder, resume, backend, introduce)
            warn(loop.warnings)
            _finish(loop, progress)
            warn(folder.settle())
            with one_at_a_time:
                scores = loop.final_scores()
    warn(doubts(loop, scores))
    return Run(folder, scores)


def _finish(loop: Loop, progress: bool | None) -> None:
    """Other threads may run their own programs between its calls."""
    is_hidden = None if progress is None else not progress
    with (
        ProgressBar(
            total=loop.steps, initial=loop.trainer.steps_done, disable=is_hidden, leave=True
        ) as bar,
        closing(loop.run()) as events,  # which saves the run, however this ends
    ):
        while True:
            with one_at_a_time:
                if not (event := next(events, None)):
                    return
            if isinstance(event, Progress):
                bar.set_postfix(loss=event.loss, refresh=False)
                bar.update(event.steps - bar.n)

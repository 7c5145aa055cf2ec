"""`train`: the Python equivalent of `netcli train`."""

import functools
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from netcli.api.compiled import execution_lock
from netcli.api.configs import PathLike, build_config
from netcli.api.messages import load_checked_backend, python_errors, warn
from netcli.api.models import Model
from netcli.checkpoints.locks import latest_run, locked_run_folder
from netcli.checkpoints.run_folder import RunFolder
from netcli.evaluation.scoring import Score
from netcli.system.progress import ProgressBar
from netcli.training.launch import AnyLoop, prepare_loop
from netcli.training.loop import Progress
from netcli.training.project import Project
from netcli.training.warnings import run_warnings


class Run(Model):
    """The best model of a run, with the run's folder and its scores by split."""

    def __init__(self, folder: RunFolder, scores: Mapping[str, Score]) -> None:
        super().__init__(folder.best)
        self.run = folder.path
        self.metrics = {split: score.metrics for split, score in scores.items()}
        self.baseline = {split: score.baseline for split, score in scores.items()}
        self.intervals = {split: score.intervals for split, score in scores.items()}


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
    command's `--set`, as in `{"train.epochs": 3}`. By default, `progress` is shown only on a
    terminal.
    """

    def on_project_loaded(project: Project) -> None:
        warn(project.warnings, depth=3)

    with python_errors():
        all_overrides = {**({} if data is None else {"data.train": data}), **(overrides or {})}
        loaded = build_config(config, all_overrides)
        file = Path("run" if isinstance(config, Mapping) else config)
        out_path = Path(out) if out else latest_run(file) if resume else None
        backend = functools.partial(load_checked_backend, device, threads)
        with locked_run_folder(out_path, file.stem) as folder:
            with execution_lock:
                loop = prepare_loop(loaded, folder, resume, backend, on_project_loaded)
            warn(loop.warnings)
            _run_to_end(loop, progress)
            warn(folder.commit_pending_files())
            with execution_lock:
                scores = loop.final_scores()
    warn(run_warnings(loop, scores))
    return Run(folder, scores)


def _run_to_end(loop: AnyLoop, progress: bool | None) -> None:
    """Run the training loop, releasing the lock between events so that other threads can run."""
    is_hidden = None if progress is None else not progress
    with (
        ProgressBar(
            total=loop.steps, initial=loop.steps_done, disable=is_hidden, leave=True
        ) as bar,
        closing(loop.run()) as events,  # closing saves the run, even after an error
    ):
        while True:
            with execution_lock:
                if not (event := next(events, None)):
                    return
            if isinstance(event, Progress):
                bar.set_postfix(loss=event.loss, refresh=False)
                bar.total = loop.steps
                bar.update(event.steps - bar.n)

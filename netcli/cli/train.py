"""`netcli train`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netcli.cli import options
from netcli.cli.console import labelled, note, print_json, table, warn
from netcli.cli.hints import read_config
from netcli.cli.mpi import join_ranks
from netcli.cli.progress import run_with_progress
from netcli.cli.scores import REFITTED, class_tables, score_fields, score_report
from netcli.cli.summaries import loop_summary, next_steps, resumed_summary
from netcli.errors import counted, figure
from netcli.system.interrupts import signals_as_interrupts

if TYPE_CHECKING:
    from netcli.backends import Backend
    from netcli.checkpoints.run_folder import RunFolder
    from netcli.evaluation.scoring import Score
    from netcli.spec import Config
    from netcli.system.parallelism import Parallelism
    from netcli.training.ensemble.loop import EnsembleLoop
    from netcli.training.launch import AnyLoop
    from netcli.training.loop import Loop
    from netcli.training.project import Project

OPTIMISTIC = (
    "\nThese rows chose the {}, so they score it a little high. To test it, set `data.test`."
)


@click.command(epilog="Example: netcli train configs/penguins.yaml --set train.epochs=20")
@options.config_argument
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="The run's folder. By default runs/<config name>, numbered if taken.",
)
@click.option(
    "--resume",
    is_flag=True,
    help="Continue the run in --out, or else this config's latest run. More epochs extend it.",
)
@click.option(
    "--folds",
    type=click.IntRange(2, 100),
    metavar="K",
    help="Cross-validate: train K times, each with another Kth of the rows for validation.",
)
@click.option(
    "--tensorboard", is_flag=True, help="Also log each epoch for TensorBoard, in the run's folder."
)
@options.device_options
@options.rank_options
@options.plugins
@options.as_json
def train(
    config: Path,
    overrides: tuple[str, ...],
    out: Path | None,
    resume: bool,
    folds: int | None,
    tensorboard: bool,
    threads: int | None,
    device: str,
    parallelism: Parallelism,
    rank_timeout: float,
    as_json: bool,
) -> None:
    """Train a model, and score it beside a baseline."""
    from netcli.backends.cpu.processes import compiling_ahead
    from netcli.system.machine import usable_cores
    from netcli.system.mpi.launchers import needs_mpi

    if device.startswith("cpu") and min(threads or 2, usable_cores()) > 1 and not needs_mpi():
        click.get_current_context().with_resource(compiling_ahead())

    from netcli.backends import load_backend
    from netcli.checkpoints.locks import latest_run, locked_run_folder
    from netcli.training.cross_validation import fold_overrides
    from netcli.training.tensorboard import require_tensorboard

    with signals_as_interrupts(), join_ranks(device, rank_timeout) as ranks, ExitStack() as stack:
        if tensorboard:
            require_tensorboard()
        loaded = read_config(config, overrides)
        settings = fold_overrides(loaded, folds) if folds else []
        backend = functools.partial(load_backend, device, threads or ranks.cores)
        out_path = out or (latest_run(config) if resume else None)
        folder = stack.enter_context(locked_run_folder(out_path, config.stem, ranks))
        prepare = functools.partial(_prepare_loop, resume, backend, parallelism)
        if folds:
            configs = [read_config(config, [*overrides, setting]) for setting in settings]
            _cross_validate(configs, folder, resume, prepare, tensorboard, as_json)
        else:
            run_with_progress(loop := prepare(loaded, folder, False), tensorboard=tensorboard)
            _note_calibration(loop)
            _print_result(loop, as_json)


def _prepare_loop(
    resume: bool,
    backend: Callable[[], Backend],
    parallelism: Parallelism,
    config: Config,
    folder: RunFolder,
    is_quiet: bool,
) -> AnyLoop:
    from netcli.training.launch import prepare_loop

    def on_project_loaded(project: Project) -> None:
        if not is_quiet:
            note("\n".join(labelled(label, text) for label, text in project.summary))
            warn(project.warnings)

    loop = prepare_loop(config, folder, resume, backend, on_project_loaded, parallelism)
    if not is_quiet:
        note("\n".join(labelled(*line) for line in loop_summary(loop)))
        if resume:
            note(labelled("resume", resumed_summary(loop)))
        warn(loop.warnings)
        note()
    return loop


def _cross_validate(
    configs: list[Config],
    folder: RunFolder,
    resume: bool,
    prepare: Callable[[Config, RunFolder, bool], AnyLoop],
    tensorboard: bool,
    as_json: bool,
) -> None:
    from netcli.evaluation.monitor import numbers_in
    from netcli.training.cross_validation import CrossValidation, train_folds

    def train_fold(config: Config, own: RunFolder) -> AnyLoop:
        loop = prepare(config, own, config is not configs[0])
        run_with_progress(loop, is_quiet=True, tensorboard=tensorboard)
        if config is configs[0]:
            _note_calibration(loop)
        return loop

    out, results, scores = folder.path, [], []
    for number, loop in enumerate(train_folds(configs, folder, resume, train_fold), 1):
        scores.append(loop.final_scores())
        results.append(_json_result(loop, scores[-1]))
        numbers = list(numbers_in(scores[-1]["validation"].metrics).items())[:3]
        note(f"fold {number}/{len(configs)}: " + ", ".join(f"{n} {figure(x)}" for n, x in numbers))
    together = CrossValidation.of(scores)
    means, spreads = together.means, together.spreads
    warn(means["validation"].warnings("validation"))
    if as_json:
        totals = {"run": str(out), "steps": sum(each["steps"] for each in results)}
        totals |= {"parameters": results[0]["parameters"], "spread": spreads, "folds": results}
        print_json(totals | score_fields(means))
        return
    title = f"Mean and standard deviation over {len(configs)} folds."
    note()
    click.echo(score_report(title, means, spreads) + "\n")
    click.echo(next_steps(f"Saved to {out}, a run for each fold.", folder))


def _note_calibration(loop: AnyLoop) -> None:
    project = loop.project
    if rows := loop.calibration_rows:
        how = f"on {counted(len(rows), 'held-out row')}"
    elif loop.prior_calibration and project.config.spec.data.class_weight:
        how = "for the class weights"
    else:
        return
    note(f"\nCalibrated the probabilities {how}; `train.calibrate: false` turns that off.")


def _json_result(loop: AnyLoop, scores: dict[str, Score]) -> dict[str, Any]:
    from netcli.checkpoints.members import summarise_members, total_parameters
    from netcli.training.loop import Loop

    result: dict[str, Any] = {"run": str(loop.folder.path), "steps": loop.steps_done}
    if isinstance(loop, Loop):
        assert loop.best
        result |= {"best_epoch": loop.best.number, "parameters": loop.project.training.parameters}
    else:
        members = summarise_members(loop.trained())
        result |= {"best_epoch": loop.epochs_done, "parameters": total_parameters(members)}
        result |= {"members": [*map(asdict, members)], "refitted_rows": loop.record.refitted_rows}
    return result | score_fields(scores)


def _print_result(loop: AnyLoop, as_json: bool) -> None:
    from netcli.training.loop import Loop
    from netcli.training.warnings import run_warnings

    project, scores = loop.project, loop.final_scores()
    warn(run_warnings(loop, scores))
    if as_json:
        print_json(_json_result(loop, scores))
        return
    note()
    if scores:
        text = (
            _epoch_report(loop, scores)
            if isinstance(loop, Loop)
            else _ensemble_report(loop, scores)
        )
        click.echo(text + "\n")
    for split, score in scores.items():
        for text in class_tables(split, score, project.config.spec.train.metrics):
            click.echo(text + "\n")
    click.echo(next_steps(f"Saved to {loop.folder.path}.", loop.folder, project))


def _epoch_report(loop: Loop, scores: dict[str, Score]) -> str:
    assert loop.best
    project, dataset = loop.project, loop.project.dataset
    which = "best" if project.selects_best_epoch else "last"
    title = f"Scores at the {which} epoch, {loop.best.number}."
    is_optimistic = project.selects_best_epoch and dataset.stopping is dataset.validation
    caveat = OPTIMISTIC.format("epoch") * (is_optimistic and "test" not in scores)
    return score_report(title, scores) + caveat


def _ensemble_report(loop: EnsembleLoop, scores: dict[str, Score]) -> str:
    from netcli.checkpoints.members import member_table, summarise_members

    members = table(member_table(summarise_members(loop.trained()), loop.project.monitor.name))
    is_out_of_fold = not loop.project.dataset.validation
    title = "Scores of the ensemble" + ", with validation out of fold" * is_out_of_fold + "."
    is_optimistic = (is_out_of_fold or loop.spec.folds == 1) and "test" not in scores
    caveat = OPTIMISTIC.format("members' steps and weights") * is_optimistic
    return f"{members}\n\n{score_report(title, scores)}{caveat}" + REFITTED * bool(
        loop.record.refitted_rows
    )

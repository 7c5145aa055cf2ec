"""`netcli sweep`."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netcli.cli import options
from netcli.cli.console import FAILED, labelled, note, print_json, print_problems, table, warn
from netcli.cli.hints import read_config
from netcli.cli.scores import score_fields, score_report
from netcli.errors import InputError, Problem, counted, input_error, shell_quote
from netcli.system.interrupts import signals_as_interrupts

if TYPE_CHECKING:
    from netcli.backends import Backend
    from netcli.evaluation.scoring import Score
    from netcli.sweep.space import Space
    from netcli.sweep.study import Trial
    from netcli.sweep.worker import SweepFolder, Worker
    from netcli.training.project import Project

MAX_SHOWN_TRIALS = 5


@click.command(epilog="Example: netcli sweep configs/search.yaml --trials 30")
@options.config_argument
@click.option(
    "--trials",
    "total",
    type=click.IntRange(min=1),
    default=20,
    show_default=True,
    metavar="N",
    help="The total number of trials, including those of earlier runs and other workers.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="The sweep's folder. By default runs/<config name>-sweep.",
)
@options.device_options
@options.plugins
@options.as_json
def sweep(
    config: Path,
    overrides: tuple[str, ...],
    total: int,
    out: Path | None,
    threads: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Search the ranges under `sweep:`, and write the best config.

    With no ranges, it searches the learning rate and the penalties. Trials are ranked on the
    validation rows, and the best is scored on the test rows. Run the same command again to
    continue a sweep, or in several terminals at once to share its trials.
    """
    from netcli.backends import load_backend
    from netcli.checkpoints.run_folder import RUNS
    from netcli.spec.ranges import EXAMPLE
    from netcli.sweep.comparability import require_validation_score
    from netcli.sweep.final_score import final_score
    from netcli.sweep.space import Space

    space = Space.of(read_config(config, overrides), config, with_defaults=True)
    if not space.ranges:
        example = EXAMPLE.replace(".adam.", f".{space.base.spec.train.optimizer.name}.")
        place, hint = space.base.document.key_place("sweep"), f"under `sweep:`, add {example}"
        raise input_error("this config has no ranges to search", place, help=hint)

    from netcli.sweep.worker import (  # fails before loading the data if Optuna is missing
        SweepFolder,
        Worker,
    )

    folder = SweepFolder(out or RUNS / f"{config.stem}-sweep")
    if folder.best.exists() and folder.best.samefile(config):
        message = f"this sweep would overwrite its own config, {folder.best}"
        raise input_error(message, help="choose another folder with --out")
    space, project = _load_search(config, overrides, space, folder)
    require_validation_score(project)
    space.require_buildable(project)
    with signals_as_interrupts(), closing(Worker(folder, space, project)) as worker:
        note("\n".join(labelled(*line) for line in [*project.summary, *space.summary]))
        warn(project.warnings)
        try:
            _run_trials(worker, space, project, backend := load_backend(device, threads), total)
        except KeyboardInterrupt:
            note(f"Finished trials are kept in {folder.path}. To continue, run the same command.")
            raise
        trials = worker.review()
    monitor, ranked = project.monitor.name, worker.ranked(trials)
    scores = {}
    for best in ranked[:1]:
        score, warnings = final_score(folder.run_of(best), space.config(best.values), backend)
        scores = {"test": score} if score else {}
        warn(warnings)
    if as_json:
        print_json(_json_result(worker, space, monitor, trials) | score_fields(scores))
    else:
        click.echo("\n\n".join(_summary_paragraphs(worker, space, monitor, trials, total, scores)))
    if not ranked and all(each.outcome.state != "running" for each in trials):
        hint = "fix the ranges and start another sweep with --out; or raise --trials"
        reason = next(
            (f"trial {x.number}: {x.outcome.reason}" for x in trials if x.outcome.reason), ""
        )
        print_problems([Problem("no trial was completed", label=reason, help=hint)])
        sys.exit(FAILED)


def _load_search(
    config: Path, overrides: tuple[str, ...], space: Space, folder: SweepFolder
) -> tuple[Space, Project]:
    """Load the data, and hold rows out for a final score. A study keeps its first split."""
    from netcli.data.split_record import SplitRecord
    from netcli.data.training_source import Precedent
    from netcli.sweep.comparability import without_test_file
    from netcli.sweep.final_score import TEST_FRACTION
    from netcli.sweep.space import Space
    from netcli.training.project import Project, with_folders_resolved

    begun = folder.identity()
    precedent = Precedent(record=SplitRecord() if begun and begun.has_plain_split else None)
    has_test = with_folders_resolved(space.base)[0].spec.data.test is not None
    if not has_test and not (begun and begun.lacks_test):
        with suppress(InputError):  # there are too few rows, or else it will fail again
            tested = Space.of(
                read_config(config, [*overrides, f"data.test={TEST_FRACTION}"]), config, True
            )
            return tested, Project.load(tested.base, precedent)
    return space, Project.load(without_test_file(space.base), precedent)


def _run_trials(
    worker: Worker, space: Space, project: Project, backend: Backend, total: int
) -> None:
    from netcli.sweep.trials import TrialRunner
    from netcli.sweep.worker import count_trials
    from netcli.system.progress import ProgressBar

    done = count_trials(worker.review())
    so_far = f", which has {done:,} of {counted(total, 'trial')}" if done else ""
    note(labelled("study", f"{worker.folder.study}{so_far}") + "\n")
    with ProgressBar(unit="step") as bar:

        def show(steps: int, total_steps: int) -> None:
            if steps < bar.n or total_steps != bar.total:
                bar.reset(total_steps)
            bar.update(steps - bar.n)

        while trial := worker.run_next(TrialRunner(space, project, backend, show), total):
            bar.write(_trial_line(trial, space, project.monitor.name), file=sys.stderr)
    note()


def _format_number(value: float) -> str:
    """Format four significant digits, since the best trials often differ only in the fourth."""
    return f"{value:#.4g}" if abs(value) < 1000 else f"{value:,.0f}"


def _value_cells(trial: Trial, space: Space) -> list[str]:
    values = (trial.values[key] for key in space.ranges)
    return [_format_number(x) if isinstance(x, float) else str(x) for x in values]


def _trial_line(trial: Trial, space: Space, monitor: str) -> str:
    outcome = trial.outcome
    score = "" if outcome.score is None else f"{monitor} {_format_number(outcome.score)}"
    line = f"trial {trial.number:<3} {outcome.state:<9} {score:<{len(monitor) + 10}} "
    line += ", ".join(_value_cells(trial, space))
    return line + f"  ({outcome.reason})" * bool(outcome.reason)


def _summary_paragraphs(
    worker: Worker,
    space: Space,
    monitor: str,
    trials: list[Trial],
    total: int,
    scores: dict[str, Score],
) -> list[str]:
    states = Counter(each.outcome.state for each in trials)
    stopped = states.pop("stopped", 0)
    summary = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    summary = f"{counted(states.total(), 'trial')}: {summary}."
    summary += " That is every combination." * (states.total() < total)
    summary += f" Another {stopped:,} stopped unfinished." * bool(stopped)
    summary += " Other workers may still find a better one." * bool(states["running"])
    if not (best := worker.ranked(trials)[:MAX_SHOWN_TRIALS]):
        return [summary]
    rows = [
        [str(x.number), _format_number(x.outcome.score or 0), *_value_cells(x, space)] for x in best
    ]
    title = f"Trial {best[0].number}, on rows that chose nothing."
    command = f"netcli train {shell_quote(worker.folder.best)}"
    return [
        summary,
        table([["trial", f"validation {monitor}", *space.ranges], *rows]),
        *([score_report(title, scores)] if scores else []),
        f"Saved the best config to {worker.folder.best}. Next:\n  {command}",
    ]


def _json_result(worker: Worker, space: Space, monitor: str, trials: list[Trial]) -> dict[str, Any]:
    def fields(trial: Trial) -> dict[str, Any]:
        run = worker.folder.run_of(trial)
        return {
            "number": trial.number,
            "state": trial.outcome.state,
            "score": trial.outcome.score,
            "reason": trial.outcome.reason or None,
            "values": {
                key: _parse_booleans(space.ranges[key].value(x).plain())
                for key, x in trial.values.items()
            },
            "run": str(run) if run.is_dir() else None,
        }

    best = next(iter(worker.ranked(trials)), None)
    return {
        "study": str(worker.folder.study),
        "monitor": monitor,
        "config": best and str(worker.folder.best),
        "best": best and fields(best),
        "trials": list(map(fields, trials)),
    }


def _parse_booleans(value: Any) -> Any:
    """Convert "true" and "false" to booleans. A config keeps them as text until validation."""
    if isinstance(value, dict):
        return {key: _parse_booleans(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_parse_booleans, value))
    return value == "true" if value in ("true", "false") else value

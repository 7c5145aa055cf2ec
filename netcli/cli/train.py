"""`netcli train`."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from netcli.cli import options
from netcli.cli.printing import (
    FAILED,
    duration,
    figure,
    labelled,
    note,
    print_json,
    print_problems,
    warn,
)
from netcli.cli.summaries import compiled_summary, score_report
from netcli.errors import Problem, counted

if TYPE_CHECKING:
    from netcli.training.loop import Epoch, Loop
    from netcli.training.scoring import Score


@click.command(epilog="Example: netcli train configs/penguins.yaml --set train.epochs=20")
@options.takes_config
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="The run's folder. By default runs/<config name>, numbered if taken.",
)
@options.computes
@options.plugins
@options.as_json
def train(
    config: Path,
    overrides: tuple[str, ...],
    out: Path | None,
    threads: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Train a model, and score it beside a baseline."""
    from netcli.backends import load_backend
    from netcli.spec import load_config
    from netcli.training.loop import Diverged, Loop
    from netcli.training.project import Project
    from netcli.training.run_folder import RunFolder, refuse_if_taken
    from netcli.training.trainer import Trainer

    loaded = load_config(config, overrides)
    if out:
        refuse_if_taken(out)
    project = Project.load(loaded)
    for label, text in project.summary:
        note(labelled(label, text))
    warn(project.warnings)
    trainer = Trainer(project, load_backend(device, threads))
    note(labelled("model", compiled_summary(trainer)) + "\n")
    loop = Loop(trainer, RunFolder.create(loaded, config.stem, out))
    try:
        _watch(loop)
    except Diverged as error:
        kept = f". The last good epoch is saved in {loop.folder.path}" if loop.best else ""
        cure = f"lower the learning rate `lr`, or scale the inputs{kept}"
        place = loaded.document.key_place("train", "optimizer")
        print_problems([Problem(f"training diverged: {error}", place, help=cure)])
        sys.exit(FAILED)
    except KeyboardInterrupt:
        if loop.folder.has_checkpoint:
            note(f"The finished epochs are saved in {loop.folder.path}.")
        raise
    _report(loop, as_json)


def _watch(loop: Loop) -> None:
    """Run the loop, with a line for each epoch above a live bar."""
    from tqdm import tqdm

    from netcli.training.loop import Epoch

    with tqdm(total=loop.steps, unit="step", leave=False, disable=None, dynamic_ncols=True) as bar:
        for event in loop.run():
            if isinstance(event, Epoch):
                bar.write(_epoch_lines(event, loop), file=sys.stderr)
            else:
                bar.set_postfix_str(f"loss {figure(event.loss)}", refresh=False)
                bar.update(event.steps - bar.n)


def _epoch_lines(epoch: Epoch, loop: Loop) -> str:
    """The epoch's line, under the header if it is the first."""
    from netcli.training.monitoring import numbers_in

    cells = {"epoch": f"{epoch.number}/{loop.epochs}", "train loss": figure(epoch.loss)}
    numbers = numbers_in(epoch.validation)
    shown = 1 + max(1, len(loop.settings.phases))
    for name in [*list(numbers)[:shown], loop.trainer.project.monitor.name] if numbers else ():
        cells[f"validation {name}"] = figure(numbers[name])
    cells["time"] = duration(epoch.seconds)
    widths = {name: max(len(name), 7) for name in cells}
    widths["epoch"] = max(len("epoch"), len(f"{loop.epochs}/{loop.epochs}"))
    rows = [list(cells), list(cells.values())][epoch.number > 1 :]
    return "\n".join("   ".join(map(str.rjust, row, widths.values())) for row in rows)


def _report(loop: Loop, as_json: bool) -> None:
    assert loop.best
    project, scores = loop.trainer.project, loop.final_scores()
    if loop.trainer.steps_done < loop.steps:
        wait = counted(loop.settings.early_stopping or 0, "epoch")
        note(f"Stopped early: the validation {project.monitor.name} had not improved for {wait}.")
    warn(_doubts(loop, scores))
    if as_json:
        print_json(
            {
                "run": str(loop.folder.path),
                "steps": loop.trainer.steps_done,
                "best_epoch": loop.best.number,
                "parameters": project.training.parameters,
                "metrics": {name: score.metrics for name, score in scores.items()},
                "baseline": {name: score.baseline for name, score in scores.items()},
            }
        )
        return
    note()
    folder = shlex.quote(str(loop.folder.path))
    if scores:
        which = "best" if project.has_a_best else "last"
        click.echo(score_report(f"Scores at the {which} epoch, {loop.best.number}.", scores) + "\n")
    click.echo(f"Saved to {loop.folder.path}. Next:\n  netcli eval {folder} --data NEW_FILE")
    if (
        project.dataset.encoding.text
        or project.config.architecture.generate
        or loop.settings.phases
    ):
        click.echo(f"  netcli generate {folder}")


def _doubts(loop: Loop, scores: dict[str, Score]) -> list[str]:
    score = scores.get("validation")
    if not score or not score.metrics["loss"] >= score.baseline["loss"]:
        return []
    is_improving = loop.best is not None and loop.best.number == loop.epochs
    cure = "train for longer" if is_improving else "check the target and the learning rate"
    return [f"the validation loss is no better than the baseline's; {cure}"]

"""Show training progress: a bar, a line for each epoch, and why the run stopped."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from netcli.cli.console import FAILED, duration, note, print_problems, warn
from netcli.errors import counted, figure

if TYPE_CHECKING:
    from netcli.training.launch import AnyLoop
    from netcli.training.loop import Epoch


def run_with_progress(loop: AnyLoop, is_quiet: bool = False, tensorboard: bool = False) -> None:
    """Run the training loop with a progress bar. Exit with an error if it diverges."""
    from netcli.cli.curve import loss_curve
    from netcli.training.diagnosis import Diverged
    from netcli.training.tensorboard import tensorboard_log

    project, folder = loop.project, loop.folder
    try:
        with tensorboard_log(folder, tensorboard) as log_epochs:
            _show_progress(loop, is_quiet, log_epochs)
    except Diverged as error:
        print_problems([error.problem])
        if folder.latest:
            note(f"\nThe last good checkpoint is {folder.latest}.")
        sys.exit(FAILED)
    except KeyboardInterrupt:
        if folder.latest:
            note(f"Saved to {folder.path}. To continue, run the same command with --resume.")
        raise
    finally:
        warn(folder.commit_pending_files())
    if loop.steps_done < loop.steps and not is_quiet:
        patience = counted(project.config.spec.train.early_stopping or 0, "epoch")
        note(
            f"Stopped early: the validation {project.monitor.name} had not improved for {patience}."
        )
    if not is_quiet and (curve := loss_curve(folder.history(), loop.unit)):
        note(f"\n{curve}")


def _show_progress(loop: AnyLoop, is_quiet: bool, on_epoch: Callable[[int], None]) -> None:
    from netcli.system.progress import ProgressBar
    from netcli.training.loop import Epoch

    done, first = loop.steps_done, loop.epochs_done + 1
    with (
        ProgressBar(total=loop.steps, initial=done, unit="step") as bar,
        closing(loop.run()) as events,  # closing saves the run, even after an error
    ):
        for event in events:
            if not isinstance(event, Epoch):
                bar.set_postfix_str(f"loss {figure(event.loss)}", refresh=False)
                bar.total = loop.steps  # an ensemble learns how long its members need
                bar.update(event.steps - bar.n)
                continue
            on_epoch(event.number)
            if not is_quiet:
                bar.write(_epoch_lines(event, loop, event.number == first), file=sys.stderr)


def _epoch_lines(epoch: Epoch, loop: AnyLoop, has_header: bool) -> str:
    from netcli.evaluation.monitor import numbers_in

    cells = {loop.unit: f"{epoch.number}/{loop.epochs}", "train loss": figure(epoch.loss)}
    numbers = numbers_in(epoch.validation)
    shown = 1 + max(1, len(loop.project.config.spec.train.phases))
    for name in [*list(numbers)[:shown], loop.project.monitor.name] if numbers else ():
        cells[f"validation {name}"] = figure(numbers[name])
    cells["time"] = duration(epoch.seconds)
    widths = {name: max(len(name), 7) for name in cells}
    widths[loop.unit] = max(len(loop.unit), len(f"{loop.epochs}/{loop.epochs}"))
    rows = [list(cells), list(cells.values())][not has_header :]
    return "\n".join("   ".join(map(str.rjust, row, widths.values())) for row in rows)

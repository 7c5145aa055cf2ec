"""A long run: how much of it is spent in the compiled step, and whether its memory grows.

python -m benchmarks.long_run [MODEL]...
"""

import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.suites import SUITES, WORKLOADS
from benchmarks.tables import figure, table
from benchmarks.workloads import Workload
from netcli.backends import load_backend
from netcli.checkpoints.run_folder import RunFolder
from netcli.spec import load_config
from netcli.training.loop import Epoch, Loop
from netcli.training.project import Project
from netcli.training.trainer import Trainer


class TimedTrainer(Trainer):
    seconds = 0.0

    def run(self, steps: int) -> float:
        self.seconds += (seconds := super().run(steps))
        return seconds


def resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 1e6


def measure(workload: Workload, seconds: float, overrides: tuple[str, ...]) -> dict[str, str]:
    """Train for at least `seconds`, and return a table row.

    Timing starts after the first epoch, when everything has been compiled.
    """
    config = load_config(workload.config, ["train.epochs=1000000", *overrides])
    trainer = TimedTrainer(Project.load(config), load_backend("cpu"))
    with TemporaryDirectory() as folder:
        events = Loop(trainer, RunFolder(Path(folder))).run()
        marks = []
        for _ in (event for event in events if isinstance(event, Epoch)):
            marks.append((time.perf_counter(), trainer.seconds, resident_megabytes()))
            if marks[-1][0] - marks[0][0] > seconds:
                break
        events.close()
    clock, stepping, resident = zip(*marks, strict=True)
    whole, half = clock[-1] - clock[0], len(marks) // 2
    return {
        "model": workload.name,
        "seconds an epoch": figure(whole / (len(marks) - 1)),
        "in the step": f"{(stepping[-1] - stepping[0]) / whole:.0%}",
        "peak MB, first half": figure(max(resident[:half])),
        "second half": figure(max(resident[half:])),
    }


@click.command(context_settings={"show_default": True})
@click.argument("models", nargs=-1, type=click.Choice(list(WORKLOADS)), metavar="[MODEL]...")
@click.option("--seconds", default=20.0, help="The minimum time for each model.")
@click.option("--set", "overrides", multiple=True, help="As for `netcli train`.")
def main(models: tuple[str, ...], seconds: float, overrides: tuple[str, ...]) -> None:
    """Train each model, with validation and checkpoints. Linux only."""
    workloads = [WORKLOADS[name] for name in models] or SUITES["yardsticks"]
    click.echo(table([measure(workload, seconds, overrides) for workload in workloads]))


if __name__ == "__main__":
    main()

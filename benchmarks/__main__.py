"""The command line of the benchmarks."""

import json
from pathlib import Path
from typing import Any

import click

from benchmarks import gpu, machine, memory, prediction, ranks, scaling, sharing, startup, steps
from benchmarks.contenders import PEERS
from benchmarks.measures import Plan
from benchmarks.processes import Launcher
from benchmarks.suites import SUITES, WORKLOADS
from benchmarks.workloads import Workload

MEASURES = {
    "steps": steps.reports,
    "prediction": prediction.reports,
    "startup": startup.reports,
    "memory": memory.reports,
    "scaling": scaling.reports,
    "sharing": sharing.reports,
    "ranks": ranks.reports,
    "gpu": gpu.reports,
}
CHOICES = SUITES | {name: [workload] for name, workload in WORKLOADS.items()}


def _workloads(names: tuple[str, ...]) -> list[Workload]:
    return list(dict.fromkeys(each for name in names or ["yardsticks"] for each in CHOICES[name]))


@click.command(context_settings={"show_default": True}, epilog=f"Models: {', '.join(WORKLOADS)}.")
@click.argument(
    "models",
    nargs=-1,
    type=click.Choice(list(CHOICES)),
    metavar="[MODEL|SUITE]...",
)
@click.option(
    "--only",
    type=click.Choice(list(MEASURES)),
    multiple=True,
    default=[name for name in MEASURES if name != "gpu"],
    help="A measure to take. Repeatable.",
)
@click.option(
    "--peers",
    type=click.Choice([*(peer.key for peer in PEERS), "none"]),
    multiple=True,
    default=[peer.key for peer in PEERS],
    help="A peer to run. Repeatable.",
)
@click.option(
    "--rounds", type=click.IntRange(min=1), default=3, help="Turns that each contender takes."
)
@click.option(
    "--threads",
    type=click.IntRange(1, machine.available_cores()),
    default=machine.available_cores(),
    help="Cores that each contender may use.",
)
@click.option("--avx2", is_flag=True, help="Limit every contender to AVX2.")
@click.option(
    "--json",
    "json_path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Save every figure to this file.",
)
def main(
    models: tuple[str, ...],
    only: tuple[str, ...],
    peers: tuple[str, ...],
    rounds: int,
    threads: int,
    avx2: bool,
    json_path: Path | None,
) -> None:
    """Measure netcli beside PyTorch, torch.compile and JAX, and print Markdown tables.

    With no model or suite named, the yardsticks are measured.
    """
    if json_path and not json_path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {json_path.parent}", param_hint="--json")
    machine.pin_to_cores(threads)
    launcher = Launcher(threads, machine.AVX2_VARIABLES if avx2 else {})
    plan = Plan(_workloads(models), [peer for peer in PEERS if peer.key in peers], launcher, rounds)
    description = machine.describe(threads, avx2)
    click.echo(description)
    click.echo(f"Rounds: {rounds}. Figures are medians, with the spread over rounds in brackets.")
    saved: dict[str, Any] = {"machine": description, "threads": threads, "avx2": avx2}
    for measure in dict.fromkeys(only):
        for report in MEASURES[measure](plan):
            click.echo("\n" + report.as_markdown())
            saved[report.key] = report.as_json()
            if json_path:  # after each table, so that an interrupted run keeps what it has
                json_path.write_text(json.dumps(saved, indent=2) + "\n")


if __name__ == "__main__":
    main()

"""The command line of the benchmarks."""

import click

from benchmarks import machine, startup, steps
from benchmarks.processes import Launcher
from benchmarks.workloads import WORKLOADS


@click.command(context_settings={"show_default": True})
@click.argument("models", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option(
    "--rounds", type=click.IntRange(min=1), default=3, help="Turns that each contender takes."
)
@click.option(
    "--threads",
    type=click.IntRange(1, machine.available_cores()),
    default=machine.available_cores(),
    help="Cores that each contender may use.",
)
@click.option(
    "--only", type=click.Choice(["steps", "startup"]), help="Take one measure of the two."
)
def main(models: tuple[str, ...], rounds: int, threads: int, only: str | None) -> None:
    """Time netcli beside PyTorch, torch.compile and JAX, and print Markdown tables.

    With no model named, steps are timed for every model, and start-up for tabular.
    """
    machine.confine_to(threads)
    launcher = Launcher(threads)
    chosen = [WORKLOADS[name] for name in models]
    click.echo(machine.describe(threads))
    click.echo(f"Rounds: {rounds}. Times are medians, with the spread over rounds in brackets.")
    if only != "startup":
        click.echo("\n" + steps.report(chosen or list(WORKLOADS.values()), launcher, rounds))
    if only != "steps":
        click.echo("\n" + startup.report(chosen or [WORKLOADS["tabular"]], launcher, rounds))


if __name__ == "__main__":
    main()

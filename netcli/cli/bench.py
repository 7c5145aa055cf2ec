"""`netcli bench`."""

from pathlib import Path

import click

from netcli.cli import options
from netcli.cli.printing import labelled, note, print_json, table
from netcli.cli.summaries import compiled_summary

MEASURED_SECONDS = 2.0


@click.command(epilog="Example: netcli bench configs/fashion_cnn.yaml --threads 1")
@options.takes_config
@options.computes
@options.plugins
@options.as_json
def bench(
    config: Path, overrides: tuple[str, ...], threads: int | None, device: str, as_json: bool
) -> None:
    """Time a training step, layer by layer.

    A step gathers its batch, runs forward and backward, and updates the weights. GFLOP/s counts
    the arithmetic of matrix products and convolutions alone.
    """
    from netcli.backends import load_backend
    from netcli.spec import load_config
    from netcli.training.project import Project
    from netcli.training.timing import layer_shares, step_seconds
    from netcli.training.trainer import Trainer

    project = Project.load(load_config(config, overrides))
    trainer = Trainer(project, load_backend(device, threads), scores=False)
    note(labelled("model", compiled_summary(trainer)) + "\n")
    step = step_seconds(trainer, MEASURED_SECONDS)
    if as_json:
        print_json(
            {
                "step_ms": 1000 * step,
                "compile_s": trainer.compile_seconds,
                "parameters": project.training.parameters,
                "threads": trainer.step.threads,
            }
        )
        return

    def row(name: str, seconds: float, operations: int) -> list[str]:
        rate = f"{operations / seconds / 1e9:,.1f}" if operations and seconds else ""
        return [name, f"{1000 * seconds:,.3f}", f"{seconds / step:.0%}", rate]

    shares = layer_shares(trainer, step)
    rows = [row(share.layer, share.seconds, share.operations) for share in shares]
    whole = row("step", step, sum(share.operations for share in shares))
    click.echo(table([["layer", "ms", "share", "GFLOP/s"], *rows, whole]))
    batch_size = trainer.pacing.batch_size
    rows_in_step = batch_size * trainer.pacing.accumulate * trainer.pacing.draws
    click.echo(f"\n{rows_in_step / step:,.0f} rows a second, in batches of {batch_size:,}.")

"""`netcli eval`, also called `evaluate`."""

from pathlib import Path

import click

from netcli.cli import options
from netcli.cli.printing import print_json, warn
from netcli.cli.summaries import score_report
from netcli.errors import counted


@click.command("eval", epilog="Example: netcli eval runs/penguins --data more_penguins.csv")
@click.argument("checkpoint", type=click.Path(path_type=Path))
@click.option(
    "--data",
    metavar="SOURCE",
    help="A file to score instead, or any source as YAML, such as '{path: new.csv, skip: 1}'.",
)
@options.computes
@options.plugins
@options.as_json
def evaluate(
    checkpoint: Path, data: str | None, threads: int | None, device: str, as_json: bool
) -> None:
    """Score a checkpoint beside a baseline.

    It scores the run's test split, or else its validation split. A run folder stands for its best
    checkpoint. This command is also called `evaluate`.
    """
    from netcli.backends import load_backend
    from netcli.spec import parse_source_argument
    from netcli.training import evaluation

    source = None if data is None else parse_source_argument(data)
    result = evaluation.evaluate(checkpoint, source, load_backend(device, threads))
    warn(result.warnings)
    score = result.score
    if as_json:
        print_json({"rows": score.rows, "metrics": score.metrics, "baseline": score.baseline})
        return
    title = f"Scores of epoch {result.epoch} on {counted(score.rows, 'row')}."
    click.echo(score_report(title, {result.split: score}))

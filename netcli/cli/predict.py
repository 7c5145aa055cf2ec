"""`netcli predict`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from netcli.cli import options
from netcli.cli.console import note, note_decisions, print_json, warn
from netcli.cli.hints import output_flag_hint
from netcli.errors import counted

if TYPE_CHECKING:
    from netcli.checkpoints.trained import TrainedModel
    from netcli.inference.outputs import PredictionChunk
    from netcli.spec.sources import Source


@click.command(epilog="Example: netcli predict runs/penguins new.csv -o predictions.csv")
@click.argument("checkpoint", type=click.Path(path_type=Path))
@click.argument("data", shell_complete=options.complete_paths)
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    help="A .csv, .parquet, .jsonl, .xlsx or .npz file to write, in place of standard output. "
    "It replaces only earlier predictions.",
)
@click.option(
    "--output",
    "outputs",
    multiple=True,
    metavar="NAME",
    help="A named output to give instead, such as an embedding. Repeatable.",
)
@click.option("--history", is_flag=True, help="For a series, forecast from every past window too.")
@options.threshold
@options.costs
@options.interval
@click.option("--explain", is_flag=True, help="Add each column's contribution to each prediction.")
@options.device_options
@options.plugins
@options.as_json
def predict(
    checkpoint: Path,
    data: str,
    out: Path | None,
    outputs: tuple[str, ...],
    history: bool,
    threshold: float | None,
    costs: str | None,
    interval: float | None,
    explain: bool,
    threads: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Write one row for each row of DATA, in order, with its ids.

    DATA is a file, a folder of images, or any source as YAML. It needs no target column.
    A series gives its forecasts instead, and a text the token that comes next.
    """
    from netcli.backends import load_backend
    from netcli.checkpoints.trained import TrainedModel
    from netcli.cli.outputs import open_output
    from netcli.evaluation.decisions import Costs
    from netcli.inference.csv_output import write_csv
    from netcli.inference.files import as_records, format_for
    from netcli.inference.next_token import predictor_for
    from netcli.inference.options import PredictOptions
    from netcli.spec import parse_source_argument

    pair = None if costs is None else Costs.parse(costs)
    asked = PredictOptions(threshold, pair, interval, explain, history)
    trained, source = TrainedModel.read(checkpoint), parse_source_argument(data)
    if out:
        _check_out(out, trained, source)
    backend = load_backend(device, threads)
    with output_flag_hint(outputs):
        predictor = predictor_for(trained, backend, outputs)
    batches = _print_warnings(predictor.predict(source, asked))
    if not out:
        if as_json:
            records = as_records(batches)
            print_json({"rows": len(records), "predictions": records})
        else:
            write_csv(batches, sys.stdout)
        return
    write = format_for(out).write
    with open_output(out, "wb") as file:
        rows = write(batches, file)
    if as_json:
        print_json({"rows": rows, "file": str(out)})
    else:
        note(f"Wrote {counted(rows, 'row')} to {out}.")


def _check_out(out: Path, trained: TrainedModel, source: Source) -> None:
    from netcli.cli import outputs
    from netcli.inference.files import is_predictions_file

    outputs.require_folder(out)
    inputs = [source, *outputs.run_inputs(trained)]
    if outputs.check_output(out, inputs) and not is_predictions_file(
        out, trained.model.output_names()
    ):
        outputs.refuse_overwrite(out, "not recognised as earlier predictions", outputs.DELETE_HINT)


def _print_warnings(batches: Iterable[PredictionChunk]) -> Iterator[PredictionChunk]:
    """Yield the batches unchanged, printing each batch's warnings."""
    for batch in batches:
        note_decisions(batch.decisions)
        warn(batch.warnings)
        yield batch

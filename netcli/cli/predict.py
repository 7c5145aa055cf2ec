"""`netcli predict`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from netcli.cli import options
from netcli.cli.guesses import naming_outputs
from netcli.cli.printing import note, print_json, warn
from netcli.errors import counted, input_error

if TYPE_CHECKING:
    from netcli.checkpoints.trained import Trained
    from netcli.inference.predictor import Answers
    from netcli.spec.sources import Source

OTHER_FORMATS = ".gz", ".json", ".jsonl", ".npy", ".parquet", ".tsv", ".xlsx"


@click.command(epilog="Example: netcli predict runs/penguins new.csv -o predictions.csv")
@click.argument("checkpoint", type=click.Path(path_type=Path))
@click.argument("data", shell_complete=options.complete_paths)
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Where to write, in place of standard output. FILE.npz keeps shapes. "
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
@options.computes
@options.plugins
@options.as_json
def predict(
    checkpoint: Path,
    data: str,
    out: Path | None,
    outputs: tuple[str, ...],
    history: bool,
    threshold: float | None,
    threads: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Write one row of CSV for each row of DATA, in order, with its ids.

    DATA is a file, a folder of images, or any source as YAML. It needs no target column.
    A series gives its forecasts instead, and a text the token that comes next.
    """
    from netcli.backends import load_backend
    from netcli.checkpoints.trained import Trained
    from netcli.cli import answers
    from netcli.cli.outputs import writing
    from netcli.inference.next_token import predictor_for
    from netcli.spec import parse_source_argument

    trained, source = Trained.read(checkpoint), parse_source_argument(data)
    if out:
        _check_out(out, trained, source)
    backend = load_backend(device, threads)
    with naming_outputs(outputs):
        predictor = predictor_for(trained, backend, outputs)
    found = _warning(predictor.answers(source, threshold, history))
    if not out:
        if as_json:
            records = answers.as_records(found)
            print_json({"rows": len(records), "predictions": records})
        else:
            answers.write_csv(found, sys.stdout)
        return
    if out.suffix.lower() == ".npz":
        with writing(out, "wb") as file:
            rows = answers.write_arrays(found, file)
    else:
        with writing(out, "w", encoding="utf-8", newline="") as file:
            rows = answers.write_csv(found, file)
    if as_json:
        print_json({"rows": rows, "file": str(out)})
    else:
        note(f"Wrote {counted(rows, 'row')} to {out}.")


def _check_out(out: Path, trained: Trained, source: Source) -> None:
    from netcli.cli import outputs
    from netcli.cli.answers import are_answers

    outputs.require_folder(out)
    inputs = [source, *outputs.run_inputs(trained)]
    if outputs.check_output(out, inputs) and not are_answers(out, trained.model.output_names()):
        outputs.refuse(out, "not recognised as earlier predictions", outputs.DELETE_HINT)
    if out.suffix.lower() in OTHER_FORMATS:
        raise input_error(f"cannot write a {out.suffix} file", help="end its name in .csv or .npz")


def _warning(found: Iterable[Answers]) -> Iterator[Answers]:
    for answers in found:
        warn(answers.warnings)
        yield answers

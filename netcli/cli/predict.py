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
from netcli.errors import counted, input_error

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
    type=click.Path(path_type=Path),
    help="A .csv, .parquet, .jsonl, .xlsx or .npz file to write, in place of standard output. "
    "For masks, a folder. It replaces only earlier predictions.",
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

    DATA is a file, a folder of images or texts, or any source as YAML. It needs no target column.
    A series gives its forecasts instead, and a text the token that comes next.
    A segmentation model writes a mask for each image, into the folder that -o names.
    """
    from netcli.backends import load_backend
    from netcli.checkpoints.trained import TrainedModel
    from netcli.cli.outputs import open_output
    from netcli.encoders import MaskTarget
    from netcli.evaluation.decisions import Costs, choose_threshold
    from netcli.inference.csv_output import write_csv
    from netcli.inference.files import as_records, format_for
    from netcli.inference.mask_files import write_masks
    from netcli.inference.next_token import predictor_for
    from netcli.inference.options import PredictOptions
    from netcli.spec import parse_source_argument

    pair = None if costs is None else Costs.parse(costs)
    asked = PredictOptions(threshold, pair, interval, explain, history)
    trained, source = TrainedModel.read(checkpoint), parse_source_argument(data)
    has_masks = trained.model.preprocessor.has_masks and not outputs
    is_arrays = out.suffix.lower() == ".npz" if out else as_json
    images = _check_mask_out(out, trained, source) if has_masks and not is_arrays else None
    if out and not images:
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
    if images:
        (target,) = predictor.targets.values()
        assert isinstance(target, MaskTarget)
        chosen = choose_threshold(trained.model, [target], threshold, pair)
        rows = write_masks(batches, target, images, out, chosen)
    else:
        write = format_for(out).write
        with open_output(out, "wb") as file:
            rows = write(batches, file)
    if as_json:
        print_json({"rows": rows, "file": str(out)})
    else:
        note(f"Wrote {counted(rows, 'mask' if images else 'row')} to {out}.")


def _check_out(out: Path, trained: TrainedModel, source: Source) -> None:
    from netcli.cli import outputs
    from netcli.inference.files import is_predictions_file

    outputs.require_folder(out)
    if out.is_dir():
        raise input_error(f"cannot write {out}: it is a folder", help="name a file with -o")
    inputs = [source, *outputs.run_inputs(trained)]
    if outputs.check_output(out, inputs) and not is_predictions_file(
        out, trained.model.output_names()
    ):
        outputs.refuse_overwrite(out, "not recognised as earlier predictions", outputs.DELETE_HINT)


def _check_mask_out(out: Path | None, trained: TrainedModel, source: Source) -> Path:
    """Return the file or folder that names the images, if their masks can be written to `out`."""
    from netcli.cli import outputs
    from netcli.inference.files import FORMATS, UNSUPPORTED_SUFFIXES
    from netcli.inference.mask_files import require_mask_output
    from netcli.spec.sources import paths_of

    if not out or out.suffix.lower() in (*FORMATS, *UNSUPPORTED_SUFFIXES):
        raise input_error(
            "this model predicts a mask for each image, which a table cannot hold",
            help="write them as images with `-o FOLDER`, or as arrays with `-o FILE.npz`",
        )
    outputs.require_folder(out)
    sources = (x for x in outputs.run_inputs(trained) if not isinstance(x, Path))
    images = next(iter(paths_of(source).values()), Path("random"))
    require_mask_output(out, images, [path for x in sources for path in paths_of(x).values()])
    return images


def _print_warnings(batches: Iterable[PredictionChunk]) -> Iterator[PredictionChunk]:
    """Yield the batches unchanged, printing each batch's warnings."""
    for batch in batches:
        note_decisions(batch.decisions)
        warn(batch.warnings)
        yield batch

"""`netcli export`."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netcli.cli import options
from netcli.cli.console import note, print_json, table, warn
from netcli.cli.hints import output_flag_hint
from netcli.errors import counted, input_error, listed, size

if TYPE_CHECKING:
    from netcli.checkpoints.trained import TrainedModel

DEFAULT_OUT = "model.onnx"
MAX_SHOWN = 40  # inputs or weights

_RUNTIMES = {"onnxruntime": "ONNX Runtime", "numpy": "NumPy"}


@click.command(epilog="Example: netcli export runs/penguins -o penguins.onnx")
@click.argument("checkpoint", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    default=DEFAULT_OUT,
    show_default=True,
    help="Where to write. Its suffix is the format: .onnx, .safetensors or .py.",
)
@click.option(
    "--for",
    "folder_format",
    type=click.Choice(["transformers", "peft"]),
    help="Write a `pretrained` layer to the folder -o, for this library: whole, or its adapters.",
)
@click.option(
    "--output",
    "outputs",
    multiple=True,
    metavar="NAME",
    help="A named output to export in place of the predictions. Repeatable.",
)
@click.option(
    "--force",
    is_flag=True,
    help="Replace a file that is not an earlier export, or with --for write into any folder.",
)
@options.plugins
@options.as_json
def export(
    checkpoint: Path,
    out: Path,
    folder_format: str | None,
    outputs: tuple[str, ...],
    force: bool,
    as_json: bool,
) -> None:
    """Write a model for use without netcli.

    An .onnx file, or a .py file that needs only NumPy, takes raw values for any number of rows,
    and gives your own labels and units. A .safetensors file holds the weights.
    """
    from netcli.checkpoints.trained import TrainedModel
    from netcli.cli.outputs import open_output
    from netcli.export.formats import FORMATS

    if folder_format:
        _export_folder(TrainedModel.read(checkpoint), out, folder_format, outputs, force, as_json)
        return
    if out.is_dir():
        raise input_error(f"{out} is a folder", help="name a file, or give --for")
    if (suffix := out.suffix.lower()) not in FORMATS:
        hint = f"end its name in {listed(FORMATS, 'or')}"
        raise input_error(f"cannot infer a format from the name {out}", help=hint)
    trained = TrainedModel.read(checkpoint)
    _check_out(out, trained, force)
    with output_flag_hint(outputs):
        exported = FORMATS[suffix](trained.merged(), outputs)
    with open_output(out, "wb") as file:
        file.write(exported.content)
    warn(exported.warnings)
    summary = exported.summary
    if as_json:
        print_json({"file": str(out), "format": suffix[1:], **summary})
        return
    groups = [group for group in ("inputs", "outputs", "weights") if summary.get(group)]
    click.echo(
        table([row for group in groups for row in _rows(group[:-1], summary[group])], left=5)
    )
    runtime = _RUNTIMES.get(summary.get("checked_with", ""))
    checked = f" In {runtime}, it matches netcli on made-up rows." if runtime else ""
    note(f"\nWrote {out}, {size(len(exported.content))}.{checked}")


def _export_folder(
    trained: TrainedModel,
    out: Path,
    kind: str,
    layers: tuple[str, ...],
    force: bool,
    as_json: bool,
) -> None:
    from netcli.cli import outputs
    from netcli.export.published import FOLDER_FORMATS

    if out == Path(DEFAULT_OUT):
        out = Path("model" if kind == "transformers" else "adapter")
    outputs.require_folder(out)
    if out.is_dir() and any(out.samefile(x) for x in _model_folders(trained)):
        outputs.refuse_overwrite(out, "an input of its run")
    if out.exists() and not (out.is_dir() and (force or not any(out.iterdir()))):
        hint = "name another folder with -o" + ", or write into it with --force" * out.is_dir()
        outputs.refuse_overwrite(out, "not an empty folder", hint)
    exported = FOLDER_FORMATS[kind](trained, layers)
    for name in exported.files:
        outputs.check_output(out / name, outputs.run_inputs(trained))
    for name, content in exported.files.items():
        with suppress(OSError):  # writing reports it
            (out / name).parent.mkdir(parents=True, exist_ok=True)
        with outputs.open_output(out / name, "wb") as file:
            file.write(content)
    warn(exported.warnings)
    if as_json:
        print_json({"file": str(out), "format": kind, "files": sorted(exported.files)})
    else:
        note(f"Wrote {out}, {size(sum(map(len, exported.files.values())))}.")


def _model_folders(trained: TrainedModel) -> list[Path]:
    from netcli.cli.outputs import run_inputs

    return [each for each in run_inputs(trained) if isinstance(each, Path) and each.is_dir()]


def _check_out(out: Path, trained: TrainedModel, force: bool) -> None:
    from netcli.cli import outputs
    from netcli.export.formats import is_export

    outputs.require_folder(out)
    if outputs.check_output(out, outputs.run_inputs(trained)) and not is_export(out):
        if outputs.is_config(out) or outputs.is_plugin(out):
            outputs.refuse_overwrite(out, "a config or a plugin")
        if not force:
            hint = f"{outputs.NEW_NAME_HINT}, or replace it with --force"
            outputs.refuse_overwrite(out, "not an earlier export", hint)


def _rows(kind: str, arrays: list[dict[str, Any]]) -> list[list[str]]:
    from netcli.errors import quoted

    rows = [
        [
            kind,
            quoted(array["name"])[1:-1],
            array["type"],
            f"[{', '.join(map(str, array['shape']))}]",
            array.get("holds", ""),
        ]
        for array in arrays[:MAX_SHOWN]
    ]
    if rest := len(arrays) - len(rows):
        rows.append(["", "...", "", "", f"--json lists the other {counted(rest, kind)}"])
    return rows

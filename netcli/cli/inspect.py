"""`netcli inspect`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from netcli.cli import options
from netcli.cli.console import labelled, print_json, table, warn
from netcli.errors import counted, listed, quoted, size

if TYPE_CHECKING:
    from netcli.checkpoints.checkpoint import Checkpoint
    from netcli.checkpoints.contents import Contents

MAX_LISTED = 12  # columns or classes


@click.command(epilog="Example: netcli inspect runs/penguins/last.npz")
@click.argument("checkpoint", type=click.Path(path_type=Path))
@options.plugins
@options.as_json
def inspect(checkpoint: Path, as_json: bool) -> None:
    """Show what a checkpoint holds: its inputs, targets, weights and optimizer state.

    It needs no data. Given a run folder, it uses the best checkpoint.
    """
    from netcli.checkpoints.contents import read_contents
    from netcli.checkpoints.members import member_table

    contents = read_contents(checkpoint)
    warn(contents.warnings)
    if as_json:
        print_json(contents.as_fields())
        return
    click.echo("\n".join(labelled(label, _printable(text)) for label, text in _summary(contents)))
    if contents.members:  # --json lists each network's arrays
        monitor = contents.checkpoint.config.spec.train.monitor
        click.echo("\n" + table(member_table(contents.members, _printable(monitor))))
        return
    rows = [
        (_printable(name.removeprefix("weights/")), str(x.shape), str(x.dtype), f"{x.size:,}")
        for name, x in contents.arrays("weights").items()
    ]
    click.echo("\n" + table([("weights", "shape", "type", "numbers"), *rows], left=3))


def _summary(contents: Contents) -> list[tuple[str, str]]:
    from netcli.checkpoints.members import describe_ensemble

    saved, settings = contents.checkpoint, contents.checkpoint.config.spec.train
    origin = f"format {saved.version}, written by netcli {contents.netcli_version}"
    when = f"epoch {saved.epoch:,}" if saved.epoch else "within the first epoch"
    batches = f"{counted(saved.step, 'step')} in batches of {saved.batch_size:,}"
    lines = [
        ("file", f"{saved.path}, {size(saved.path.stat().st_size)}: {origin}"),
        ("trained", _ensemble_progress(saved) or f"{when}, after {batches}"),
    ]
    for name, fitted in saved.preprocessor.inputs.items():
        columns = listed(contents.columns(name), most=MAX_LISTED)
        source = f" from {columns}" if columns else ""
        lines.append(("input", f"{name}, {fitted.kind} of shape {fitted.feature_shape}{source}"))
    lines += [
        ("target", f"{each.name}, {each.describe_briefly()}") for each in saved.preprocessor.targets
    ] or [("target", "none")]
    if contents.members:
        return [*lines, ("model", describe_ensemble(contents.members))]
    layers = counted(len(contents.outline.layers), "layer")
    lines.append(("model", f"{layers}: {counted(contents.outline.parameters, 'parameter')}"))
    state = contents.arrays("optimizer").values()
    state_size = f"{size(sum(x.nbytes for x in state))} in {counted(len(state), 'array')}"
    optimizer_name = "the phases' optimizers" if settings.phases else settings.optimizer.name
    return [*lines, ("state", f"{state_size if state else 'none'} for {optimizer_name}")]


def _ensemble_progress(saved: Checkpoint) -> str:
    if not saved.ensemble:
        return ""
    steps = f"{counted(saved.step, 'step')} of all its networks"
    refitted = f", and refitted on {counted(saved.refitted_rows, 'held-out row')} too"
    return (
        steps
        + ", unfinished" * (not saved.ensemble.is_finished)
        + refitted * bool(saved.refitted_rows)
    )


def _printable(text: str) -> str:
    """Escape control characters, so that an untrusted checkpoint cannot control the terminal."""
    return quoted(text, most=1000)[1:-1]

"""`netcli report`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netcli.cli import options
from netcli.cli.console import note, print_json, warn

if TYPE_CHECKING:
    from netcli.report import ReportData


@click.command(epilog="Example: netcli report runs/penguins runs/penguins-2 -o compared.html")
@click.argument("paths", nargs=-1, required=True, metavar="RUN...", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    default="report.html",
    show_default=True,
    help="Where to write the page. It replaces only an earlier report.",
)
@click.option("--no-timing", is_flag=True, help="Leave out time by layer, which runs the step.")
@options.device_options
@options.plugins
@options.as_json
def report(
    paths: tuple[Path, ...],
    out: Path,
    no_timing: bool,
    threads: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Write one HTML page about a run, or about several side by side.

    It has scores, curves, thresholds, mistakes, explanations, the model and its config.
    A RUN is a run's folder, a folder of folds or a checkpoint.
    """
    from netcli.backends import load_backend
    from netcli.cli import outputs
    from netcli.report import collect_report_data, is_report, load_runs, page

    outputs.require_folder(out)
    runs = load_runs(paths)
    inputs = (file for run in runs for file in outputs.run_inputs(run.trained))
    if outputs.check_output(out, inputs) and not is_report(out):
        outputs.refuse_overwrite(out, "not an earlier report", outputs.DELETE_HINT)
    backend = load_backend(device, threads)
    reports: list[ReportData] = []
    for run in runs:
        note(f"Analysing {run.name}.")
        is_another_fold = run.folds and any(each.folds == run.folds for each in reports)
        reports.append(
            collect_report_data(run, backend, None if no_timing or is_another_fold else device)
        )
        warn(reports[-1].notes)
    text = page(reports)
    # A path on the page may not be valid Unicode.
    with outputs.open_output(out, "w", encoding="utf-8", errors="replace") as file:
        file.write(text)
    if out.is_file() and out.resolve().suffix.lower() not in (".html", ".htm"):
        warn([f"{out} holds HTML; end its name in .html for a browser to open it"])
    if as_json:
        print_json({"file": str(out), "runs": list(map(_json_fields, reports))})
    else:
        click.echo(f"Saved to {out}.")


def _json_fields(run: ReportData) -> dict[str, Any]:
    increases = run.importance.increases if run.importance else {}
    return {
        "run": run.name,
        "metrics": {name: score.metrics for name, score in run.scores.items()},
        "baseline": {name: score.baseline for name, score in run.scores.items()},
        "importance": {column: increase for column, (increase, _) in increases.items()},
        "notes": run.notes,
    }

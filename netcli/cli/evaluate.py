"""`netcli eval`, also called `evaluate`."""

from pathlib import Path
from typing import Any

import click

from netcli.cli import options
from netcli.cli.console import note_decisions, print_json, warn
from netcli.cli.scores import (
    REFITTED,
    backtest_tables,
    class_tables,
    decision_lines,
    fields_of,
    score_report,
)
from netcli.errors import counted

BREAKDOWNS = "by_class", "confusion_matrix"


@click.command("eval", epilog="Example: netcli eval runs/penguins --data more_penguins.csv")
@click.argument("checkpoint", type=click.Path(path_type=Path))
@click.option(
    "--data",
    shell_complete=options.complete_paths,
    metavar="SOURCE",
    help='A file to score instead, or any source as YAML, such as "{path: new.csv, skip: 1}".',
)
@options.threshold
@options.costs
@options.interval
@options.device_options
@options.plugins
@options.as_json
def evaluate(
    checkpoint: Path,
    data: str | None,
    threshold: float | None,
    costs: str | None,
    interval: float | None,
    threads: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Score a checkpoint beside a baseline.

    It scores the run's test split, or else its validation split. Given a run folder, it uses
    the best checkpoint. This command is also called `evaluate`.
    """
    from netcli.backends import load_backend
    from netcli.evaluation.decisions import Costs
    from netcli.evaluation.evaluate import evaluate_checkpoint
    from netcli.spec import parse_source_argument

    source = None if data is None else parse_source_argument(data)
    pair, backend = None if costs is None else Costs.parse(costs), load_backend(device, threads)
    result = evaluate_checkpoint(checkpoint, source, backend, threshold, pair, interval)
    note_decisions(result.decisions)
    warn(result.warnings)
    score = result.score
    if as_json:
        fields = {"rows": score.rows, **fields_of(score), "seen_rows": result.seen_rows}
        fields |= {"before_refit": True} if result.is_before_refit else {}
        fields |= {"unseen": fields_of(result.unseen)} if result.unseen else {}
        by_key: dict[str, dict[str, Any]] = {"costs": result.costs, "interval": result.coverage}
        for key in BREAKDOWNS:
            by_key[key] = {each.target.name: getattr(each, key) for each in score.breakdowns}
        for key in ("by_horizon", "by_series"):
            by_key[key] = {x.target: getattr(x, key) for x in result.backtests if getattr(x, key)}
        is_nested = any(isinstance(value, dict) for value in score.metrics.values())
        fields |= {
            key: x if is_nested else next(iter(x.values())) for key, x in by_key.items() if x
        }
        print_json(fields)
        return
    seen = f", {result.seen_rows:,} of them seen in training" * bool(result.seen_rows)
    model = "the ensemble" if result.is_ensemble else f"epoch {result.epoch}"
    title = f"Scores of {model} on {counted(score.rows, 'row')}{seen}."
    report = score_report(
        title, {result.split: score} | ({"unseen": result.unseen} if result.unseen else {})
    )
    report += REFITTED * result.is_before_refit
    decisions = decision_lines(result.costs, result.coverage)
    tables = [*class_tables(result.split, score, BREAKDOWNS), *backtest_tables(result.backtests)]
    click.echo("\n\n".join([report, *decisions, *tables]))

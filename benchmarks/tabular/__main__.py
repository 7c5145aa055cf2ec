"""`python -m benchmarks.tabular`."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean, median

import click

from benchmarks.processes import ProcessFailure
from benchmarks.tables import figure, table, times
from benchmarks.tabular.cases import CASES, HELD_OUT, TUNING
from benchmarks.tabular.peers import PEERS
from benchmarks.tabular.runs import Result, Runner
from benchmarks.tabular.sources import MissingData
from benchmarks.tabular.splits import write_split

PARTS = {"tuning": TUNING, "held-out": HELD_OUT}
CONTENDERS = ["netcli", *PEERS]

Results = dict[str, Result]
"""One table's results, by contender."""


def _parse_contenders(context: click.Context, option: click.Parameter, text: str) -> list[str]:
    choice = click.Choice(CONTENDERS)
    return [choice.convert(name, option, context) for name in text.split(",")]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)), metavar="[NAMES]...")
@click.option("--part", type=click.Choice(list(PARTS)), help="Run only this part's tables.")
@click.option(
    "--contenders",
    default=",".join(CONTENDERS),
    show_default=True,
    callback=_parse_contenders,
    help="The models to run, separated by commas.",
)
@click.option("--threads", default=1, type=click.IntRange(min=1))
@click.option(
    "--rounds", default=3, type=click.IntRange(min=1), help="Each figure is their median."
)
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep each table's train.csv and test.csv here, and reuse those already written.",
)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder that holds, at any depth, the files that no package ships.",
)
@click.option("--warm", is_flag=True, help="Use netcli's kernel cache, in place of an empty one.")
@click.option("--time-limit", help="Passed on to `netcli init`.")
@click.option(
    "--json",
    "json_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the raw results here, after each table.",
)
def main(
    names: tuple[str, ...],
    part: str | None,
    contenders: list[str],
    threads: int,
    rounds: int,
    folder: Path | None,
    data: Path | None,
    warm: bool,
    time_limit: str | None,
    json_file: Path | None,
) -> None:
    """Compare init's configs with default CatBoost, default LightGBM and a linear model."""
    selected = [name for name in names or CASES if not part or name in PARTS[part]]
    if not selected:
        raise click.UsageError(f"None of the named tables is in the {part} part.")
    results: dict[str, Results] = {}
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(folder or Path(scratch), threads, warm, time_limit)
        for name in selected:
            try:
                size = write_split(name, runner.folder, data)
            except MissingData as hint:
                click.echo(f"Skipped {name}: {hint}", err=True)
                continue
            results[name] = _medians([_run_all(runner, contenders, name) for _ in range(rounds)])
            rows.append(_row(name, size, contenders, results[name]))
            if json_file:
                json_file.write_text(json.dumps(results, indent=2, default=asdict))
    if rows:
        click.echo(table(rows))
    if summary := _summary(results):
        click.echo(f"\n{table(summary)}")
    if incomplete := [name for name in results if results[name].keys() != set(contenders)]:
        raise click.ClickException(f"A contender failed on {', '.join(incomplete)}.")


def _run_all(runner: Runner, contenders: list[str], name: str) -> Results:
    results = {}
    for contender in contenders:
        try:
            result = results[contender] = runner.run(contender, name)
        except ProcessFailure as failure:
            failure.show()
        else:
            click.echo(f"{name}, {contender}: {result.error:.5g} in {result.cpu:.1f} s", err=True)
    return results


def _medians(rounds: list[Results]) -> Results:
    """Return the median result of each contender that finished every round."""
    return {
        name: Result(median(x[name].error for x in rounds), median(x[name].cpu for x in rounds))
        for name in rounds[0]
        if all(name in each for each in rounds)
    }


def _row(name: str, size: int, contenders: list[str], results: Results) -> dict[str, str]:
    metric = "RMSE" if CASES[name].task == "regression" else "log loss"
    row = {"table": name, "rows": f"{size:,}", "metric": metric}
    for contender in contenders:
        result = results.get(contender)
        row[contender] = f"{result.error:.5g}" if result else "failed"
        row[f"{contender} CPU s"] = figure(result.cpu) if result else ""
    if {"netcli", "catboost"} <= results.keys():
        row["netcli/catboost"] = times(results["netcli"].error / results["catboost"].error)
    return row


def _summary(results: dict[str, Results]) -> list[dict[str, str]]:
    """Compare netcli with each peer, on the tables where both have a result."""
    rows = []
    for peer in PEERS:
        both = {name: each for name, each in results.items() if {"netcli", peer} <= each.keys()}
        if not both:
            continue
        ratios = {name: each["netcli"].error / each[peer].error for name, each in both.items()}
        worst = max(ratios, key=ratios.__getitem__)
        own_cpu, peer_cpu = (
            sum(each[model].cpu for each in both.values()) for model in ("netcli", peer)
        )
        rows.append(
            {
                "netcli against": peer,
                "wins": f"{sum(ratio < 1 for ratio in ratios.values())} of {len(ratios)}",
                "error ratio, geometric mean": f"{geometric_mean(ratios.values()):.3f}",
                "worst": f"{ratios[worst]:.3f} ({worst})",
                "total CPU ratio": times(own_cpu / peer_cpu),
            }
        )
    return rows


if __name__ == "__main__":
    main()

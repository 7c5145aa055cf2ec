"""`python -m benchmarks.accuracy`."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

import click

from benchmarks.accuracy.cases import CASES, Case
from benchmarks.accuracy.peers import peer_scores
from benchmarks.processes import Launcher
from benchmarks.tables import table

NETCLI = [sys.executable, "-m", "netcli"]
MARGINS = {"accuracy": 0.015, "r2": 0.03}  # by which netcli may trail the trees


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option(
    "--data",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder that holds, at any depth, the files that the project does not ship.",
)
@click.option("--seeds", default=3, type=click.IntRange(min=1), help="Splits to average over.")
@click.option("--threads", default=1, type=click.IntRange(min=1))
def main(names: tuple[str, ...], folder: Path | None, seeds: int, threads: int) -> None:
    """Score init's configs beside a linear model and gradient-boosted trees."""
    rows = []
    for name in names or CASES:
        case = CASES[name]
        if file := case.find(folder):
            rows.append(_compare(name, case, file, seeds, Launcher(threads)))
        else:
            hint = f"get {case.file} from {case.origin}, and name its folder with --data"
            click.echo(f"Skipped {name}: {hint}", err=True)
    if rows:
        click.echo(table(rows))


def _compare(name: str, case: Case, file: Path, seeds: int, launcher: Launcher) -> dict[str, str]:
    test = [f"data.test={case.test.replace('FOLDER', file.parent.as_posix())}"] * bool(case.test)
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.yaml")
        init = [*NETCLI, "init", file, f"--target={case.target}", "-o", config]
        subprocess.run(init, check=True, stdout=subprocess.DEVNULL)
        for seed in range(seeds):
            overrides = [f"seed={seed}", *test]
            train = [*NETCLI, "train", str(config), "--out", f"{folder}/{seed}", "--json"]
            train += [f"--set={override}" for override in overrides]
            metrics = launcher.read_json(train, {})["metrics"]["test"]
            metric = next(filter(metrics.__contains__, MARGINS))
            rounds.append({"netcli": metrics[metric], **peer_scores(config, overrides)})
            scores = ", ".join(f"{model} {score:.4f}" for model, score in rounds[-1].items())
            click.echo(f"{name}, seed {seed}: {scores}", err=True)
    means = {model: mean(each[model] for each in rounds) for model in rounds[0]}
    bar = max(means["linear"], means["trees"] - MARGINS[metric])
    return {
        "data": name,
        "metric": metric,
        **{model: f"{score:.4f}" for model, score in means.items()},
        "goal": "met" if round(means["netcli"] - bar, 9) >= 0 else "missed",
    }


if __name__ == "__main__":
    main()

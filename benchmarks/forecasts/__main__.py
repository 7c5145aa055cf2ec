"""Run as `python -m benchmarks.forecasts`. It needs the extra `forecast-benchmark`."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pandas as pd
import polars as pl

from benchmarks.forecasts.cases import HELD_OUT, TUNING, Case
from benchmarks.rounds import interleave
from benchmarks.tables import figure, table

PEERS = {"seasonal naive": "SeasonalNaive", "Theta": "Theta", "ETS": "AutoETS"}
MAX_ETS_SEASON = 24  # its time grows with the season's length

Forecasts = dict[str, np.ndarray]


def by_netcli(case: Case) -> Forecasts:
    """Run `init`, `train` and `predict` as a user would, with an empty cache of kernels."""
    with TemporaryDirectory() as folder:
        variables = os.environ | {"NETCLI_CACHE_DIR": str(Path(folder, "cache"))}

        def run(command: str) -> None:
            arguments = [sys.executable, "-m", "netcli", *command.split()]
            subprocess.run(arguments, cwd=folder, env=variables, check=True, capture_output=True)

        case.past.to_csv(Path(folder, "past.csv"), index=False)
        run(f"init past.csv --target value --time time --series series --horizon 1..{case.horizon}")
        run("train config.yaml")
        if case.later is None:
            run("predict runs/config past.csv -o ahead.parquet")
        else:
            case.later.to_csv(Path(folder, "later.csv"), index=False)
            run("predict runs/config later.csv --history -o ahead.parquet")
        ahead = pl.read_parquet(Path(folder, "ahead.parquet"))
    found = {str(name): x["prediction"].to_numpy() for (name,), x in ahead.group_by("series")}
    if case.later is None:
        return found
    rolled = {name: x.reshape(-1, case.horizon)[: -case.horizon] for name, x in found.items()}
    return {name: x[-len(case.future[name]) :] for name, x in rolled.items()}


def by_peer(name: str, case: Case) -> Forecasts:
    """A rolling forecast fits each model once, and then applies it at every origin."""
    from statsforecast import StatsForecast, models

    model = getattr(models, name)(season_length=case.season)
    if case.later is not None:
        rolled = {}
        for key, values in case.later.groupby("series")["value"]:
            past, whole = case.histories[str(key)], values.to_numpy()
            fitted, ends = model.new().fit(past), len(past) + np.arange(len(case.future[str(key)]))
            windows = (whole[end - 28 * case.season : end] for end in ends)
            rolled[str(key)] = np.array([fitted.forward(x, case.horizon)["mean"] for x in windows])
        return rolled
    steps = case.past.groupby("series").cumcount()
    frame = pd.DataFrame({"unique_id": case.past["series"], "ds": steps, "y": case.past["value"]})
    ahead = StatsForecast([model], freq=1, n_jobs=-1).forecast(df=frame, h=case.horizon)
    return {str(key): x.iloc[:, -1].to_numpy() for key, x in ahead.groupby("unique_id")}


def compare(case: Case, rounds: int, peers: list[str]) -> dict[str, str]:
    """Return each method's error, with its median seconds."""
    methods: dict[str, Callable[[Case], Forecasts]] = {"netcli": by_netcli}
    methods |= {x: partial(by_peer, PEERS[x]) for x in peers}
    if case.season > MAX_ETS_SEASON:
        methods.pop("ETS", None)
    errors = {}

    def seconds(name: str) -> float:
        start = time.perf_counter()
        forecasts = methods[name](case)
        elapsed = time.perf_counter() - start
        errors[name] = case.error(forecasts)
        return elapsed

    found = interleave(list(methods), seconds, rounds)
    return {name: f"{errors[name]:.3f}, {figure(x.median)} s" for name, x in found.items() if x}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*HELD_OUT, *TUNING]))
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    default=".",
    help="The folder with ETTh1.csv.gz, and M4's Hourly-train.csv.gz and so on.",
)
@click.option("--rounds", default=3, show_default=True)
@click.option("--peer", "peers", multiple=True, type=click.Choice([*PEERS]), default=[*PEERS])
def main(names: tuple[str, ...], data: Path, rounds: int, peers: tuple[str, ...]) -> None:
    """Print each method's error and time: MASE, or the standardised squared error for ETTh1."""
    rows = []
    for name in names or HELD_OUT:
        case = (HELD_OUT | TUNING)[name](data)
        sizes = {"set": name, "series": f"{len(case.future):,}", "horizon": str(case.horizon)}
        rows.append(sizes | compare(case, rounds, list(peers)))
        click.echo(rows[-1], err=True)
    click.echo(table(rows))


if __name__ == "__main__":
    main()

"""The time and memory from launch to the first step on a large table, beside `pandas.read_csv`.

Run it as `python -m benchmarks.loading`. It needs pandas, and about 1 GB of disk a million rows.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from benchmarks.processes import PROJECT, UNSET_VARIABLES
from benchmarks.startup import FIRST_STEP_MARKER
from benchmarks.tables import figure, table

if TYPE_CHECKING:
    import resource

NUMBERS, CATEGORIES, CATEGORY_VALUES = 44, 5, 8  # with the target, 50 columns
BLOCK_ROWS = 20_000  # few, since a child's peak memory starts from its parent's
CONFIG = """\
data: {train: table.csv, target: y, validation: 0}
model: [dense: 64, relu, head]
train: {steps: 1}
"""
READ_CSV = "import sys, pandas; pandas.read_csv(sys.argv[1])"


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float

    @staticmethod
    def of(seconds: float, usage: "resource.struct_rusage") -> "Cost":
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, peak / 1e6)

    @staticmethod
    def median_of(costs: Iterable["Cost"]) -> "Cost":
        return Cost(*map(median, zip(*map(astuple, costs), strict=True)))


def write_table(path: Path, rows: int) -> None:
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    kinds = np.array([f"kind {index}" for index in range(CATEGORY_VALUES)])
    with path.open("wb") as file:
        for start in range(0, rows, BLOCK_ROWS):
            count = min(BLOCK_ROWS, rows - start)
            numbers = {f"n{i}": random.normal(size=count).round(4) for i in range(NUMBERS)}
            categories = {f"c{i}": random.choice(kinds, count) for i in range(CATEGORIES)}
            block = pl.DataFrame(numbers | categories | {"y": (numbers["n0"] > 0).astype(int)})
            block.write_csv(file, include_header=not start)


def read_with_pandas(path: Path) -> Cost:
    """Time a script that only reads the table, from its launch to its exit."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", READ_CSV, path]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException("pandas could not read the table")
    return Cost.of(time.perf_counter() - start, usage)


def first_step(folder: Path) -> Cost:
    """Time `netcli train` to its first step. CPU time and peak memory cover the whole process."""
    with TemporaryDirectory() as runs:
        command = [sys.executable, "-m", "netcli", "train", str(folder / "config.yaml")]
        start = time.perf_counter()
        with subprocess.Popen(
            [*command, "--out", f"{runs}/run"],
            cwd=PROJECT,
            env={name: os.environ[name] for name in os.environ.keys() - UNSET_VARIABLES},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            assert process.stderr
            log = [(time.perf_counter() - start, line) for line in process.stderr]
            _, status, usage = os.wait4(process.pid, 0)
    marks = [seconds for seconds, line in log if line.lstrip().startswith(FIRST_STEP_MARKER)]
    if status or not marks:
        raise click.ClickException("training failed\n" + "".join(line for _, line in log))
    return Cost.of(marks[0], usage)


def compare(rows: int, rounds: int) -> dict[str, str]:
    """Return the medians of `rounds` alternating runs, with a warm kernel cache."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_table(folder / "table.csv", rows)
        (folder / "config.yaml").write_text(CONFIG)
        first_step(folder)
        costs = []
        for _ in range(rounds):
            (folder / "table.csv").touch()  # so that no round reuses encoded rows
            costs.append((first_step(folder), read_with_pandas(folder / "table.csv")))
    ours, theirs = map(Cost.median_of, zip(*costs, strict=True))
    return {
        "rows": f"{rows:,}",
        "netcli (s)": figure(ours.seconds),
        "read_csv (s)": figure(theirs.seconds),
        "ratio": f"{ours.seconds / theirs.seconds:.2f}",
        "ratio of CPU time": f"{ours.cpu_seconds / theirs.cpu_seconds:.2f}",
        "netcli's peak (MB)": f"{ours.megabytes:,.0f}",
        "pandas' peak (MB)": f"{theirs.megabytes:,.0f}",
    }


@click.command(help=__doc__)
@click.option("--rows", type=click.IntRange(100), multiple=True, default=[1_000_000])
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
def main(rows: tuple[int, ...], rounds: int) -> None:
    click.echo(table([compare(count, rounds) for count in rows]))


if __name__ == "__main__":
    main()

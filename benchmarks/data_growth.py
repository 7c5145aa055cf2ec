"""How each command's time and memory grow with ten times the columns, classes, series or context.

Run it as `python -m benchmarks.data_growth`. Each figure is the median of alternating runs, from
launch to exit, with a warm kernel cache.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from benchmarks.loading import Cost
from benchmarks.processes import PROJECT, UNSET_VARIABLES
from benchmarks.tables import figure, table

GROWTH = 10
MODEL = "model: [dense: 32, relu, head]\ntrain: {steps: 20}\n"
PREDICT = "predict run new.csv -o predictions.csv"


@dataclass(frozen=True)
class Case:
    """`write` fills a folder for a size. It is then trained on, unless `commands` only check it."""

    size: int
    write: Callable[[Path, int], None]
    commands: tuple[str, ...]


def write_csv(path: Path, columns: dict[str, Any]) -> None:
    import polars as pl

    pl.DataFrame(columns).write_csv(path)


def write_columns(folder: Path, size: int) -> None:
    import numpy as np

    numbers = np.random.default_rng(0).normal(size=(size, 1000)).round(3)
    columns = {f"n{at}": values for at, values in enumerate(numbers)}
    for name in ("rows.csv", "new.csv"):
        write_csv(folder / name, columns | {"y": np.where(numbers[0] > 0, "up", "down")})
    data = "data: {train: rows.csv, target: y, test: 0.2, numbers: {scaling: robust}}\n"
    (folder / "config.yaml").write_text(data + MODEL)


def write_categories(folder: Path, size: int) -> None:
    import numpy as np

    codes = np.random.default_rng(0).integers(size, size=(9, 40_000))
    columns = {f"c{at}": np.strings.add("v", values.astype(str)) for at, values in enumerate(codes)}
    write_csv(folder / "rows.csv", columns | {"y": codes[:2].sum(0) % 2})
    (folder / "config.yaml").write_text("data: {train: rows.csv, target: y}\n" + MODEL)


def write_classes(folder: Path, size: int) -> None:
    import numpy as np

    numbers = np.random.default_rng(0).normal(size=(8, 200_000)).round(3)
    columns = {f"n{at}": values for at, values in enumerate(numbers)}
    write_csv(folder / "new.csv", columns)
    labels = {"y": [f"class {row % size}" for row in range(10_000)]}
    write_csv(folder / "rows.csv", {name: x[:10_000] for name, x in columns.items()} | labels)
    (folder / "config.yaml").write_text("data: {train: rows.csv, target: y}\n" + MODEL)


def write_series(folder: Path, size: int) -> None:
    import numpy as np

    days = np.arange("2024-01-01", "2024-04-10", dtype="datetime64[D]")
    columns = {"shop": np.arange(size).repeat(len(days)), "day": np.tile(days, size)}
    columns["y"] = np.random.default_rng(0).normal(size=size * len(days)).round(3)
    for name in ("rows.csv", "new.csv"):
        write_csv(folder / name, columns)
    window = "{length: 7, time: day, series: shop}"
    data = f"data: {{train: rows.csv, target: y, window: {window}}}\n"
    (folder / "config.yaml").write_text(data + MODEL.replace("dense: 32", "flatten, dense: 32"))


def write_context(folder: Path, size: int) -> None:
    attention = "residual: [layer_norm, attention: {heads: 4, causal: true}]"
    (folder / "config.yaml").write_text(
        f"data: {{train: {PROJECT / 'data/shakespeare.txt'}, context: {size}}}\n"
        f"model: [embedding: 64, position_embedding, {attention}, {attention}, head]\n"
    )


CHECK = "check config.yaml"
WIDE = ("init rows.csv -o new.yaml --force", CHECK, PREDICT, "report run -o report.html")
CASES = {
    "columns": Case(500, write_columns, (*WIDE, "export run -o a.onnx", "export run -o a.py")),
    "categories": Case(100, write_categories, (CHECK,)),
    "classes": Case(50, write_classes, (PREDICT,)),
    "series": Case(500, write_series, (CHECK, PREDICT)),
    "context": Case(820, write_context, (CHECK,)),
}


def run(command: str, folder: Path) -> Cost:
    environment = {name: os.environ[name] for name in os.environ.keys() - UNSET_VARIABLES}
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "netcli", *command.split()],
        cwd=folder,
        env=environment | {"PYTHONPATH": str(PROJECT)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        log = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"`netcli {command}` failed\n{log}")
    return Cost.of(time.perf_counter() - start, usage)


def compare(name: str, rounds: int) -> Iterator[dict[str, str]]:
    case = CASES[name]
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        folders = {case.size: Path(small), GROWTH * case.size: Path(large)}
        for size, folder in folders.items():
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
                pool.submit(case.write, folder, size).result()
            if case.commands != (CHECK,):
                run("train config.yaml --out run", folder)
        for command in case.commands:
            _, *costs = ([run(command, x) for x in folders.values()] for _ in range(rounds + 1))
            before, after = map(Cost.median_of, zip(*costs, strict=True))
            verb, *_, last = command.split()
            yield {
                "from": f"{case.size:,} {name}",
                "command": verb + f" to {Path(last).suffix}" * (verb == "export"),
                "seconds": figure(before.seconds),
                "at 10 times": figure(after.seconds),
                "ratio": f"{after.seconds / before.seconds:.1f}",
                "MB": f"{before.megabytes:,.0f}",
                "MB at 10 times": f"{after.megabytes:,.0f}",
            }


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(list(CASES)), multiple=True)
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def main(only: tuple[str, ...], rounds: int) -> None:
    click.echo(table([row for name in only or CASES for row in compare(name, rounds)]))


if __name__ == "__main__":
    main()

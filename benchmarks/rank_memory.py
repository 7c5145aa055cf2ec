"""The peak memory of each MPI rank beside that of one process, over a whole `netcli train`.

Run it as `python -m benchmarks.rank_memory`. It needs 12 GB of memory and 10 GB of disk.
"""

import json
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.loading import write_table
from benchmarks.processes import Launcher, on_ranks
from benchmarks.tables import table

TABLE_ROWS = 4_420_000  # 1.6 GB as CSV
# Runs a command, and appends its peak resident memory, in kilobytes, to a file.
MEASURED = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0)
print(usage.ru_maxrss, file=open(sys.argv[1], "a"))
sys.exit(os.waitstatus_to_exitcode(status))
"""
DEEP = """
data: {train: {random: {rows: 1024, shape: [2048], classes: 10}}}
model: [{dense: {units: 2048, activation: relu}, repeat: 24}, head]
train: {batch_size: 256, steps: 3, optimizer: {adam: 1.0e-5}}
"""
EMBEDDING = """
data: {train: {random: {rows: 4000, shape: [8], classes: 10}}}
model:
  - expr: floor(abs(x) * 1e7) % 4000000
  - embedding: {units: 64, vocabulary: 4000000}
  - flatten
  - dense: {units: 100, activation: relu}
  - head
train: {batch_size: 1000, steps: 3, optimizer: adam}
"""
TABLE = """
data: {train: SOURCE, target: y}
model: [dense: 64, relu, head]
train: {batch_size: 1024, epochs: 1}
"""


def write_csv(folder: Path) -> None:
    write_table(folder / "table.csv", TABLE_ROWS)


def write_parquet_files(folder: Path) -> None:
    import polars as pl

    write_csv(folder)
    (folder / "parts").mkdir()
    for number, part in enumerate(pl.read_csv(folder / "table.csv").iter_slices(500_000)):
        part.write_parquet(folder / f"parts/part-{number}.parquet")


@dataclass(frozen=True)
class Case:
    config: str
    options: tuple[str, ...]  # each of which is one way to run it on the ranks
    write: Callable[[Path], None] | None = None


CASES = {
    "weights": Case(DEEP, ("", "--shard weights", "--pipeline")),
    "embedding": Case(EMBEDDING, ("--shard weights",)),
    "csv": Case(TABLE.replace("SOURCE", "table.csv"), ("",), write_csv),
    "parquet": Case(TABLE.replace("SOURCE", "parts"), ("",), write_parquet_files),
}


@dataclass(frozen=True)
class Result:
    megabytes: list[float]
    seconds: float
    loss: float


def train(folder: Path, ranks: int, options: str = "") -> Result:
    (peaks := folder / "peaks").unlink(missing_ok=True)
    shutil.rmtree(run := folder / "run", ignore_errors=True)
    command = [sys.executable, "-c", MEASURED, str(peaks), sys.executable, "-m", "netcli", "train"]
    command += [str(folder / "config.yaml"), "--out", str(run), "--json", *options.split()]
    start = time.perf_counter()
    result = Launcher(threads=1).read_json(on_ranks(ranks, command) if ranks > 1 else command, {})
    megabytes = sorted(int(line) * 1024 / 1e6 for line in peaks.read_text().split())
    return Result(megabytes, time.perf_counter() - start, result["metrics"]["validation"]["loss"])


def compare(name: str, ranks: int) -> list[dict[str, str]]:
    case, rows = CASES[name], []
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "config.yaml").write_text(case.config)
        if case.write:
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
                pool.submit(case.write, folder).result()
        alone = train(folder, 1)
        for options in case.options:
            own = train(folder, ranks, options)
            row = {
                "case": name,
                "options": options,
                "one process, MB": f"{alone.megabytes[0]:,.0f}",
            }
            row["each rank, MB"] = f"{own.megabytes[0]:,.0f} to {own.megabytes[-1]:,.0f}"
            row["largest fraction"] = f"{own.megabytes[-1] / alone.megabytes[0]:.2f}"
            row["seconds"] = f"{alone.seconds:.0f} and {own.seconds:.0f}"
            row["validation loss"] = f"{alone.loss:.7g} and {own.loss:.7g}"
            click.echo(json.dumps(row), err=True)
            rows.append(row)
    return rows


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--ranks", type=click.IntRange(2), default=4, show_default=True)
def main(cases: tuple[str, ...], ranks: int) -> None:
    click.echo(table([row for name in cases or CASES for row in compare(name, ranks)]))


if __name__ == "__main__":
    main()

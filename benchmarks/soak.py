"""A soak test: runs `netcli train` for half an hour, and records memory, speed and shutdown time.

python -m benchmarks.soak [CONFIG]
"""

import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import psutil

from benchmarks.tables import figure, table

INTERVALS = 10


class Sample(NamedTuple):
    seconds: float
    steps: int
    megabytes: float
    files: int


def after_the_next_epoch(process: psutil.Popen, metrics: Path) -> Sample:
    """Wait for an epoch to end and take a sample, so that each interval holds whole epochs."""

    def size() -> int:
        return metrics.stat().st_size if metrics.exists() else 0

    before = size()
    while size() == before:
        if process.poll() is not None:
            raise click.ClickException(f"the run ended early, with status {process.returncode}")
        time.sleep(0.01)
    seconds, steps = time.perf_counter(), metrics.read_text().splitlines()[-1].split(",")[1]
    time.sleep(0.1)  # until its checkpoints are closed
    return Sample(seconds, int(steps), process.memory_info().rss / 1e6, process.num_fds())


@click.command(context_settings={"show_default": True})
@click.argument("config", default="configs/fashion_cnn.yaml")
@click.option("--minutes", default=30.0)
@click.option("--threads", type=int)
def main(config: str, minutes: float, threads: int | None) -> None:
    """Train CONFIG and sample it at intervals. Step times include validation and checkpoints."""
    with TemporaryDirectory() as folder:
        endless = ["--set=train.epochs=1000000", "--set=train.early_stopping=", f"--out={folder}"]
        command = [sys.executable, "-m", "netcli", "train", config, *endless]
        command += [f"--threads={threads}"] * bool(threads)
        process = psutil.Popen(command, stderr=subprocess.DEVNULL)
        try:
            samples = [after_the_next_epoch(process, metrics := Path(folder, "metrics.csv"))]
            for _ in range(INTERVALS):
                time.sleep(60 * minutes / INTERVALS)
                samples.append(after_the_next_epoch(process, metrics))
        finally:
            process.terminate()
        start, status = time.perf_counter(), process.wait()
        stopping = time.perf_counter() - start
    rows = [
        {
            "minute": f"{(now.seconds - samples[0].seconds) / 60:.0f}",
            "steps": f"{now.steps:,}",
            "ms a step": figure(1000 * (now.seconds - then.seconds) / (now.steps - then.steps)),
            "MB": f"{now.megabytes:.1f}",
            "open files": str(now.files),
        }
        for then, now in pairwise(samples)
    ]
    click.echo(f"{table(rows)}\n\nIt began with {samples[0].megabytes:.1f} MB.")
    click.echo(f"SIGTERM ended it in {stopping:.2f} s, with status {status}.")


if __name__ == "__main__":
    main()

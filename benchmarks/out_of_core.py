"""Training speed on images and on a text that are three times a memory cap, beside that in memory.

Run it as `python -m benchmarks.out_of_core`, as root on Linux: the cap is a cgroup's, so that it
also bounds the system's cache of the files. It needs 6 GB of disk.
"""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import click
import numpy as np
from PIL import Image

from benchmarks.processes import PROJECT, Launcher
from benchmarks.rounds import interleave, ratio, warmed
from benchmarks.tables import table, times, with_spread
from netcli.system.machine import usable_cores

TIMES_THE_CAP = 3
SIDE = 64
SMALL_CNN = """
data: {train: images, validation: 0}
model:
  - {conv2d: {filters: 16, activation: relu}}
  - max_pool2d
  - {conv2d: {filters: 32, activation: relu}}
  - max_pool2d
  - {conv2d: {filters: 64, activation: relu}}
  - global_average_pool
  - head
train: {batch_size: 64, steps: 500}
"""
CNN = """
data: {train: images, validation: 0}
model:
  - {conv2d: {filters: 32}}
  - batch_norm
  - relu
  - max_pool2d
  - {conv2d: {filters: 64}}
  - batch_norm
  - relu
  - max_pool2d
  - {conv2d: {filters: 128}}
  - batch_norm
  - relu
  - global_average_pool
  - head
train: {batch_size: 64, steps: 150}
"""
GPT = """
data: {train: text.txt, context: 64, validation: 0}
model:
  - embedding: 128
  - position_embedding
  - residual: [layer_norm, attention: {heads: 4, causal: true}]
  - residual: [layer_norm, dense: 512, gelu, dense: 128]
  - head
train: {batch_size: 32, steps: 1000}
"""


def write_images(folder: Path, nbytes: int) -> None:
    """Write JPEG files that decode to so many bytes: smooth noise, redder in one class."""
    random = np.random.default_rng(0)
    for number in range(nbytes // (3 * SIDE**2) + 1):
        pixels = random.integers(200, size=(8, 8, 3), dtype=np.uint8)
        pixels[..., 0] += 20 * (number % 2)
        (own := folder / "images" / f"class {number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((SIDE, SIDE)).save(own / f"{number}.jpg")


def write_text(folder: Path, nbytes: int) -> None:
    """Write Shakespeare's lines in a random order."""
    lines = np.array((PROJECT / "data/shakespeare.txt").read_bytes().splitlines(True), object)
    random = np.random.default_rng(0)
    with (folder / "text.txt").open("wb") as file:
        while file.tell() < nbytes:
            file.write(b"".join(random.permutation(lines)))


@dataclass(frozen=True)
class Case:
    configs: dict[str, str]
    write: Callable[[Path, int], None]


CASES = {
    "images": Case({"CNN": CNN, "small CNN": SMALL_CNN}, write_images),
    "text": Case({"GPT": GPT}, write_text),
}


@contextmanager
def memory_cap(nbytes: int) -> Iterator[list[str]]:
    """Yield the start of a command that runs in a new cgroup, below this process's own."""
    groups = dict(x.split(":")[1:] for x in Path("/proc/self/cgroup").read_text().splitlines())
    kind, limit = ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    group = Path("/sys/fs/cgroup", kind, groups[kind].lstrip("/"), f"netcli-{uuid4().hex[:8]}")
    try:
        group.mkdir()
    except OSError as error:
        raise click.ClickException(f"cannot make a cgroup: {error.strerror}") from None
    try:
        (group / limit).write_text(str(nbytes))
        yield ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(group)]
    finally:
        group.rmdir()


def drop_cached_pages(folder: Path) -> None:
    """Pages that another cgroup has cached would be free to read."""
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def compare(config: Path, capped: list[str], rounds: int) -> dict[str, str]:
    folder = config.parent

    def measure(place: str) -> float:
        shutil.rmtree(run := folder / "run", ignore_errors=True)
        command = [sys.executable, "-m", "netcli", "train", str(config), "--out", str(run)]
        drop_cached_pages(folder)
        launcher = Launcher(usable_cores(), {"NETCLI_CACHE_DIR": str(folder / place)})
        _, log = launcher.peak_megabytes_and_log(capped * (place == "on disk") + command)
        if ("cache " in log) != (place == "on disk"):
            raise click.ClickException(f"the rows are not {place}:\n{log}")
        (seconds,) = re.findall(r"^ *1/1 .* ([\d.]+) s$", log, re.MULTILINE)
        click.echo(f"{config.stem}, {place}: {seconds} s", err=True)
        return float(seconds)

    results = interleave(["in memory", "on disk"], warmed(measure), rounds)
    row = {f"{place}, s": with_spread(x) for place, x in results.items()}
    return row | {"speed": times(ratio(results["in memory"], results["on disk"]))}


def rows_of(name: str, cap: int, rounds: int) -> Iterator[dict[str, str]]:
    with TemporaryDirectory() as scratch, memory_cap(cap) as capped:
        CASES[name].write(folder := Path(scratch), TIMES_THE_CAP * cap)
        for model, text in CASES[name].configs.items():
            (config := folder / f"{model}.yaml").write_text(text)
            yield {"data": name, "model": model} | compare(config, capped, rounds)


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--cap", type=click.IntRange(1), default=600, show_default=True, help="In MB.")
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def main(cases: tuple[str, ...], cap: int, rounds: int) -> None:
    click.echo(table([x for name in cases or CASES for x in rows_of(name, cap * 10**6, rounds)]))


if __name__ == "__main__":
    main()

"""The time from launching a process to the end of its first training step, imports included."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import click

from benchmarks.contenders import NETCLI, PYTORCH, TORCH_COMPILE, Contender, Peer
from benchmarks.processes import Launcher
from benchmarks.rounds import interleave
from benchmarks.tables import figure, table, with_spread
from benchmarks.workloads import Workload

FIRST_STEP_MARKER = "1/1"  # starts netcli's line for the only epoch; the peers print it too
CACHE_VARIABLES = ["NETCLI_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"]


@dataclass(frozen=True)
class Race:
    cache: Literal["warm", "empty"]
    peer: Peer


RACES = [Race("warm", PYTORCH), Race("empty", TORCH_COMPILE)]


def report(workloads: Sequence[Workload], launcher: Launcher, rounds: int) -> str:
    rows = [_compare(workload, race, launcher, rounds) for workload in workloads for race in RACES]
    return f"## Seconds from launch to the first step\n\n{table(rows)}"


def _compare(workload: Workload, race: Race, launcher: Launcher, rounds: int) -> dict[str, str]:
    def launch(contender: Contender) -> float:
        with TemporaryDirectory() as folder:
            scratch = Path(folder)
            empty_caches = dict.fromkeys(CACHE_VARIABLES, str(scratch / "cache"))
            return launcher.seconds_until(
                FIRST_STEP_MARKER,
                contender.first_step(workload, scratch),
                variables=empty_caches if race.cache == "empty" else {},
            )

    def measure(contender: Contender) -> float:
        seconds = launch(contender)
        label = f"{workload.name}, {race.cache} cache"
        click.echo(f"{label}: {contender.name}, first step after {figure(seconds)} s", err=True)
        return seconds

    contenders: list[Contender] = [NETCLI, race.peer]
    if race.cache == "warm":
        for contender in contenders:
            launch(contender)  # fills the kernel cache, and the system's cache of files
    timings = interleave(contenders, measure, rounds)
    return {
        "model": workload.name,
        "cache": race.cache,
        "netcli": with_spread(timings[NETCLI]),
        "peer": race.peer.name,
        "peer's time": with_spread(timings[race.peer]),
        "times as fast": f"{timings[race.peer].median / timings[NETCLI].median:.2f}",
    }

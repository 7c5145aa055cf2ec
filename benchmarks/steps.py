"""The time of one training step, for netcli and each peer."""

from collections.abc import Sequence

import click

from benchmarks.contenders import NETCLI, PEERS, Contender
from benchmarks.processes import Launcher
from benchmarks.rounds import interleave
from benchmarks.tables import figure, table, with_spread
from benchmarks.workloads import Workload

# By default glibc hands large freed blocks back to the system, and a framework that allocates its
# activations in every step then pays for their page faults in every step.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def report(workloads: Sequence[Workload], launcher: Launcher, rounds: int) -> str:
    rows = [_compare(workload, launcher, rounds) for workload in workloads]
    return f"## Milliseconds for one training step\n\n{table(rows)}"


def _compare(workload: Workload, launcher: Launcher, rounds: int) -> dict[str, str]:
    parameters: dict[str, int] = {}

    def measure(contender: Contender) -> float:
        result = launcher.read_json(contender.bench(workload), variables=KEEP_FREED_MEMORY)
        parameters[contender.name] = result["parameters"]
        if len(set(parameters.values())) > 1:
            raise click.ClickException(f"{workload.name}: parameter counts differ: {parameters}")
        setup = f" ({result['setup']})" if "setup" in result else ""
        milliseconds = figure(result["step_ms"])
        click.echo(f"{workload.name}: {contender.name}{setup}, {milliseconds} ms", err=True)
        return float(result["step_ms"])

    contenders: list[Contender] = [NETCLI, *PEERS]
    timings = interleave(contenders, measure, rounds)
    fastest_peer = min(timings[peer].median for peer in PEERS)
    return {
        "model": workload.name,
        "parameters": f"{parameters[NETCLI.name]:,}",
        **{contender.name: with_spread(timing) for contender, timing in timings.items()},
        "times as fast as the fastest peer": f"{fastest_peer / timings[NETCLI].median:.2f}",
    }

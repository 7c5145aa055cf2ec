"""Estimates where more hosts stop helping, from measured steps and the bytes that they all-reduce.

python -m benchmarks.cost_model [MODEL]...
"""

import math
from dataclasses import dataclass

import click

from benchmarks.contenders import NETCLI
from benchmarks.processes import Launcher
from benchmarks.suites import SUITES, WORKLOADS
from benchmarks.tables import figure, table
from benchmarks.workloads import Workload
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.compiler.all_reduce import AllReduce
from netcli.spec import load_config
from netcli.system.machine import usable_cores
from netcli.system.ranks import Ranks
from netcli.training.project import Project

# Bandwidth in bytes a second, and latency in seconds: TCP on Ethernet, and RDMA.
NETWORKS = {"10 Gbit/s": (10e9 / 8, 30e-6), "100 Gbit/s": (100e9 / 8, 3e-6)}
MIN_SPEEDUP_PER_DOUBLING = 1.25
ROUNDS = 3  # the fastest counts, since one slow timing would end the search


class FirstOfTwo(Ranks):
    count = 2


@dataclass(frozen=True)
class Step:
    seconds: dict[int, float]  # one host's compute time, by the number of hosts
    buffers: list[int]  # the bytes of each all-reduce

    def seconds_on(self, hosts: int, bandwidth: float, latency: float) -> float:
        """Model each all-reduce as a reduce-scatter and an all-gather by recursive halving."""
        start, fraction = 2 * math.log2(hosts) * latency, 2 * (hosts - 1) / hosts
        return self.seconds[hosts] + sum(
            start + fraction * size / bandwidth for size in self.buffers
        )

    def max_useful_hosts(self, *network: float) -> int:
        hosts = 1
        while 2 * hosts in self.seconds:
            now, doubled = (self.seconds_on(count, *network) for count in (hosts, 2 * hosts))
            if now < MIN_SPEEDUP_PER_DOUBLING * doubled:
                break
            hosts *= 2
        return hosts


def measure_step(workload: Workload) -> Step:
    project = Project.load(load_config(workload.config), ranks=FirstOfTwo())
    kernels = make_plan(project.training.program, cpu_target()).kernels
    step = Step({}, [each.buffer.nbytes for each in kernels if isinstance(each, AllReduce)])
    for hosts in (2**power for power in range(workload.batch_size.bit_length())):
        options = ["--set", f"train.batch_size={math.ceil(workload.batch_size / hosts)}"]
        launcher, command = Launcher(usable_cores()), [*NETCLI.bench(workload), *options]
        rounds = (launcher.read_json(command, {})["step_ms"] for _ in range(ROUNDS))
        step.seconds[hosts] = min(rounds) / 1000
        if all(step.max_useful_hosts(*network) < hosts for network in NETWORKS.values()):
            break
    return step


@click.command()
@click.argument("models", nargs=-1, type=click.Choice(list(WORKLOADS)))
def main(models: tuple[str, ...]) -> None:
    """Print how many hosts are worth using, taking each to be this machine on all its cores."""
    rows = []
    for workload in [WORKLOADS[name] for name in models] or SUITES["yardsticks"]:
        step = measure_step(workload)
        row = {"model": workload.name, "batch": str(workload.batch_size)}
        row |= {"step, ms": figure(1000 * step.seconds[1]), "exchanges": str(len(step.buffers))}
        row["MB"] = figure(sum(step.buffers) / 1e6)
        for name, network in NETWORKS.items():
            hosts = step.max_useful_hosts(*network)
            speed_up = step.seconds[1] / step.seconds_on(hosts, *network)
            row[f"{name}: hosts (speed-up)"] = f"{hosts} ({speed_up:.1f})"
        rows.append(row)
    click.echo(table(rows))


if __name__ == "__main__":
    main()

"""The time of one training step, for netcli and each peer."""

from collections.abc import Iterator
from tempfile import TemporaryDirectory

import click

from benchmarks.contenders import NETCLI, PEERS, Contender
from benchmarks.measures import Plan, Report, Row, by_name, logged
from benchmarks.processes import KEEP_FREED_MEMORY
from benchmarks.rounds import interleave, ratio
from benchmarks.workloads import Workload


def reports(plan: Plan) -> Iterator[Report]:
    with TemporaryDirectory() as jax_cache:
        variables = KEEP_FREED_MEMORY | {
            "JAX_COMPILATION_CACHE_DIR": jax_cache,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        rows = [_compare(workload, plan, variables) for workload in plan.workloads]
    title = "Milliseconds for one training step"
    yield Report("steps", title, "times as fast as the fastest peer", rows)


def _compare(workload: Workload, plan: Plan, variables: dict[str, str]) -> Row:
    parameters: dict[str, int] = {}
    setups: dict[str, str] = {}  # each peer's fastest set-up in round one, reused after that

    def measure(contender: Contender) -> float:
        name = contender.name
        chosen = ["--setup", setups[name]] if name in setups else []
        result = plan.launcher.read_json([*contender.bench(workload), *chosen], variables)
        parameters[name] = result["parameters"]
        if len(set(parameters.values())) > 1:
            raise click.ClickException(f"{workload.name}: parameter counts differ: {parameters}")
        if contender is NETCLI:
            return logged(workload, name, result["step_ms"], "ms")
        for setup in result["failed_setups"]:
            click.echo(f"{workload.name}: {name} ({setup}) failed", err=True)
        setups[name] = result["setup"]
        return logged(workload, f"{name} ({setups[name]})", result["step_ms"], "ms")

    results = interleave(plan.contenders(*PEERS), measure, plan.rounds)
    finished = [samples for peer in PEERS if (samples := results.get(peer))]
    fastest = min(finished, key=lambda samples: samples.median, default=None)
    details = {"parameters": parameters.get(NETCLI.name), "setups": setups}
    return Row(workload.name, by_name(results), ratio(fastest, results[NETCLI]), details)

"""Step time on single-threaded MPI ranks, against PyTorch's DistributedDataParallel on gloo."""

from collections.abc import Iterator
from dataclasses import replace
from tempfile import TemporaryDirectory

from benchmarks.contenders import NETCLI, PYTORCH, Contender
from benchmarks.measures import Plan, Report, Row, by_name, logged
from benchmarks.processes import KEEP_FREED_MEMORY, on_ranks
from benchmarks.rounds import interleave, ratio
from benchmarks.workloads import Workload


def reports(plan: Plan) -> Iterator[Report]:
    rows = [_compare(workload, plan) for workload in plan.workloads]
    title = f"Milliseconds for one step on {plan.launcher.threads} ranks of one thread"
    yield Report("ranks", title, "times as fast as DistributedDataParallel", rows)


def _compare(workload: Workload, plan: Plan) -> Row:
    setups: list[str] = []  # the peer's fastest set-up in round one, reused after that

    def measure(contender: Contender) -> float:
        with TemporaryDirectory() as folder:
            command = on_ranks(plan.launcher.threads, contender.bench(workload))
            if contender is PYTORCH:
                command += ["--rendezvous", f"{folder}/rendezvous", *setups]
            result = replace(plan.launcher, threads=1).read_json(command, KEEP_FREED_MEMORY)
        if contender is PYTORCH:
            setups[:] = "--setup", result["setup"]
        return logged(workload, contender.name, result["step_ms"], "ms")

    results = interleave(plan.contenders(PYTORCH), measure, plan.rounds)
    speed_up = ratio(results.get(PYTORCH), results[NETCLI])
    return Row(workload.name, by_name(results), speed_up, {"setup": setups[1:]})

"""How much netcli slows down when two runs each ask for all the cores."""

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.contenders import NETCLI
from benchmarks.measures import Plan, Report, Row, logged
from benchmarks.rounds import interleave, ratio
from benchmarks.workloads import Workload

ALONE, TOGETHER = "alone", "two at once"
RUNS = {ALONE: 1, TOGETHER: 2}  # the single run goes first, and fills the kernel cache


def reports(plan: Plan) -> Iterator[Report]:
    rows = [_compare(workload, plan) for workload in plan.workloads]
    yield Report("sharing", "Milliseconds for netcli's step, on shared cores", "slowdown", rows)


def _compare(workload: Workload, plan: Plan) -> Row:
    def step_ms(_run: int) -> float:
        return float(plan.launcher.read_json(NETCLI.bench(workload), {})["step_ms"])

    def measure(heading: str) -> float:
        with ThreadPoolExecutor(RUNS[heading]) as pool:
            mean = statistics.mean(pool.map(step_ms, range(RUNS[heading])))
        return logged(workload, heading, mean, "ms")

    results = interleave(list(RUNS), measure, plan.rounds)
    return Row(workload.name, results, ratio(results[TOGETHER], results[ALONE]))

"""How netcli's step time falls as it is given more threads."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.contenders import NETCLI
from benchmarks.measures import Plan, Report, Row, logged
from benchmarks.rounds import interleave, ratio
from benchmarks.workloads import Workload

HEADINGS = {1: "1 thread"} | {threads: f"{threads} threads" for threads in (2, 4, 8, 16)}


def reports(plan: Plan) -> Iterator[Report]:
    counts = [threads for threads in HEADINGS if threads <= plan.launcher.threads]
    rows = [_compare(workload, counts, plan) for workload in plan.workloads]
    title = "Milliseconds for netcli's step, by threads"
    yield Report("scaling", title, f"speed-up on {HEADINGS[counts[-1]]}", rows)


def _compare(workload: Workload, counts: list[int], plan: Plan) -> Row:
    def measure(threads: int) -> float:
        result = replace(plan.launcher, threads=threads).read_json(NETCLI.bench(workload), {})
        return logged(workload, HEADINGS[threads], result["step_ms"], "ms")

    results = interleave(counts, measure, plan.rounds)
    samples = {HEADINGS[threads]: results[threads] for threads in counts}
    return Row(workload.name, samples, ratio(results[1], results[counts[-1]]))

"""The time of one training step on a GPU, in float32 without TF32."""

from collections.abc import Iterator

from benchmarks.contenders import JAX, NETCLI, PYTORCH, Contender
from benchmarks.measures import Plan, Report, Row, logged
from benchmarks.rounds import interleave, ratio
from benchmarks.workloads import Workload

# The contender and its extra options for each column of the table.
ENTRIES: dict[str, tuple[Contender, list[str]]] = {
    "netcli": (NETCLI, []),
    "PyTorch": (PYTORCH, ["--mode", "eager"]),
    "PyTorch in a CUDA graph": (PYTORCH, ["--mode", "CUDA graph"]),
    "JAX": (JAX, []),
}


def reports(plan: Plan) -> Iterator[Report]:
    rows = [_compare(workload, plan) for workload in plan.workloads]
    yield Report("gpu", "Milliseconds for one step on a GPU", "times as fast as the fastest", rows)


def _compare(workload: Workload, plan: Plan) -> Row:
    def measure(heading: str) -> float:
        contender, options = ENTRIES[heading]
        command = [*contender.bench(workload), "--device", "cuda", *options]
        return logged(workload, heading, plan.launcher.read_json(command, {})["step_ms"], "ms")

    chosen = plan.contenders(PYTORCH, JAX)
    results = interleave([x for x in ENTRIES if ENTRIES[x][0] in chosen], measure, plan.rounds)
    peers = [samples for heading, samples in results.items() if samples and heading != "netcli"]
    fastest = min(peers, key=lambda samples: samples.median, default=None)
    return Row(workload.name, results, ratio(fastest, results["netcli"]))

"""The peak resident memory of a short training run, for netcli and PyTorch."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.contenders import NETCLI, PYTORCH, Contender
from benchmarks.measures import Plan, Report, Row, by_name, logged
from benchmarks.rounds import interleave, ratio, warmed
from benchmarks.workloads import Workload

STEPS = 20


def reports(plan: Plan) -> Iterator[Report]:
    rows = [_compare(workload, plan) for workload in plan.workloads]
    yield Report("memory", f"Peak megabytes over {STEPS} steps", "share of PyTorch's", rows)


def _compare(workload: Workload, plan: Plan) -> Row:
    def measure(contender: Contender) -> float:
        with TemporaryDirectory() as scratch:
            peak = plan.launcher.peak_megabytes(contender.train(workload, STEPS, Path(scratch)))
        return logged(workload, contender.name, peak, "MB")

    results = interleave(plan.contenders(PYTORCH), warmed(measure), plan.rounds)
    return Row(workload.name, by_name(results), ratio(results[NETCLI], results.get(PYTORCH)))

"""The time from launching a process to the end of its first training step, imports included."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.contenders import NETCLI, PYTORCH, TORCH_COMPILE, Contender, Peer
from benchmarks.measures import Plan, Report, Row, by_name, logged
from benchmarks.rounds import interleave, ratio, warmed
from benchmarks.workloads import Workload

FIRST_STEP_MARKER = "1/1"  # starts netcli's line for the only epoch; the peers print it too
CACHE_VARIABLES = ["NETCLI_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"]
PEER_BY_CACHE = {"warm": PYTORCH, "empty": TORCH_COMPILE}  # by the state of the cache


def reports(plan: Plan) -> Iterator[Report]:
    for cache, peer in PEER_BY_CACHE.items():
        rows = [_compare(workload, cache, peer, plan) for workload in plan.workloads]
        title = f"Seconds from launch to the first step, {cache} cache"
        yield Report(f"startup_{cache}", title, "times as fast", rows)


def _compare(workload: Workload, cache: str, peer: Peer, plan: Plan) -> Row:
    def measure(contender: Contender) -> float:
        with TemporaryDirectory() as folder:
            scratch = Path(folder)
            empty_caches = dict.fromkeys(CACHE_VARIABLES, str(scratch / "cache"))
            seconds = plan.launcher.seconds_until(
                FIRST_STEP_MARKER,
                contender.train(workload, 1, scratch),
                variables=empty_caches if cache == "empty" else {},
            )
        return logged(workload, f"{contender.name} to its first step", seconds, "s")

    results = interleave(
        plan.contenders(peer), warmed(measure) if cache == "warm" else measure, plan.rounds
    )
    return Row(workload.name, by_name(results), ratio(results.get(peer), results[NETCLI]))

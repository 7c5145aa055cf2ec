"""One peer in a process of its own, answering as `netcli bench` and `netcli train` do."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from operator import itemgetter

from benchmarks.peers.timing import Trainer, median_step_ms
from benchmarks.workloads import WORKLOADS, Workload


def trainers(peer: str, workload: Workload, threads: int) -> Iterator[Trainer]:
    """The peer's set-ups, the plainest first. No peer pays for another's imports."""
    if peer == "jax":
        os.environ["PJRT_NPROC"] = str(threads)  # sizes XLA's thread pool
        from benchmarks.peers import jax_training

        return jax_training.trainers(workload)

    from benchmarks.peers import torch_training

    return torch_training.trainers(workload, threads, compiled=peer == "torch.compile")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["bench", "first-step"])
    parser.add_argument("peer", choices=["torch", "torch.compile", "jax"])
    parser.add_argument("model", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, required=True)
    arguments = parser.parse_args()

    candidates = trainers(arguments.peer, WORKLOADS[arguments.model], arguments.threads)
    if arguments.task == "first-step":
        print(f"1/1 {next(candidates).train(1):.3f}", file=sys.stderr, flush=True)
        return
    timings = [
        {"step_ms": median_step_ms(each), "parameters": each.parameters, "setup": each.setup}
        for each in candidates
    ]
    print(json.dumps(min(timings, key=itemgetter("step_ms"))))


if __name__ == "__main__":
    main()

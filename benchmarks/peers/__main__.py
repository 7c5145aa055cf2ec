"""Runs one peer framework, with output like that of `netcli bench` and `netcli train`."""

import argparse
import gc
import json
import os
import sys
import traceback
from dataclasses import replace
from operator import itemgetter
from typing import Any

from benchmarks.peers.timing import Setups, median_step_ms
from benchmarks.suites import WORKLOADS


def load_setups(arguments: argparse.Namespace) -> Setups:
    """Return the peer's set-ups, importing only that peer's framework."""
    workload = WORKLOADS[arguments.model]
    workload = replace(workload, batch_size=arguments.batch_size or workload.batch_size)
    if arguments.peer == "jax":
        os.environ["PJRT_NPROC"] = str(arguments.threads)  # sizes XLA's thread pool
        os.environ["JAX_PLATFORMS"] = arguments.device
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
        from benchmarks.peers import jax_training

        return jax_training.setups(workload)

    from benchmarks.peers import torch_training

    modes = ["Python wrapper", "C++ wrapper"] if arguments.peer == "torch.compile" else ["eager"]
    if arguments.rendezvous:
        from benchmarks.peers.torch_distributed import join_process_group

        workload = join_process_group(workload, arguments.rendezvous)
        modes = list(
            torch_training.FSDP_OPTIONS if arguments.fsdp else torch_training.BUCKET_MEGABYTES
        )
    modes = [arguments.mode] if arguments.mode else modes
    return torch_training.setups(workload, arguments.threads, modes, arguments.device)


def fastest(setups: Setups) -> dict[str, Any]:
    timings, failed = [], []
    for name, make_trainer in setups.items():
        try:
            trainer = make_trainer()
            step_ms = median_step_ms(trainer)
        except Exception:  # a compiler may refuse one set-up and take the next
            traceback.print_exc()
            failed.append(name)
        else:
            timings.append({"step_ms": step_ms, "parameters": trainer.parameters, "setup": name})
            del trainer
        gc.collect()  # so that the next set-up has the memory
    if not timings:
        sys.exit("every set-up failed")
    return min(timings, key=itemgetter("step_ms")) | {"failed_setups": failed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["bench", "train"])
    parser.add_argument("peer", choices=["torch", "torch.compile", "jax"])
    parser.add_argument("model", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--setup", help="by default `bench` tries all, and `train` takes the first")
    parser.add_argument("--steps", type=int, default=1, help="how many `train` takes")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--mode", help="run PyTorch in this mode only")
    parser.add_argument("--rendezvous", help="under mpiexec, a new file for PyTorch's rendezvous")
    parser.add_argument("--fsdp", action="store_true", help="on ranks, use FSDP in place of DDP")
    parser.add_argument("--batch-size", type=int, help="over all ranks, in place of the model's")
    arguments = parser.parse_args()
    if arguments.fsdp and not arguments.rendezvous:
        parser.error("--fsdp needs --rendezvous")

    setups = load_setups(arguments)
    if arguments.setup:
        setups = {arguments.setup: setups[arguments.setup]}
    if arguments.task == "bench":
        result = json.dumps(fastest(setups))
        if os.environ.get("PMI_RANK", "0") == "0":
            print(result)
    else:
        make_trainer, *_ = setups.values()
        print(f"1/1 {make_trainer().train(arguments.steps):.3f}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()

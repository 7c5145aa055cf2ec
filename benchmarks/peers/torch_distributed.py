"""PyTorch's DistributedDataParallel on gloo: one rank of those that `mpiexec` has started."""

import os
from dataclasses import replace

import torch
from torch import distributed, nn

from benchmarks.workloads import Workload


def join_process_group(workload: Workload, rendezvous: str) -> Workload:
    """Join the process group, and return this rank's shard of the workload.

    `rendezvous` is the path of a file that does not exist yet.
    """
    rank, count = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=count)
    return replace(workload, batch_size=workload.batch_size // count)


def wrap_in_ddp(model: nn.Module, bucket_megabytes: int) -> nn.Module:
    """Wrap `model` in DDP. Batch norm stays per rank, since `SyncBatchNorm` needs GPUs."""
    return nn.parallel.DistributedDataParallel(
        model,
        broadcast_buffers=False,
        gradient_as_bucket_view=True,
        bucket_cap_mb=bucket_megabytes,
    )


def slowest(seconds: float) -> float:
    """Return the maximum of `seconds` over all ranks."""
    distributed.all_reduce(cell := torch.tensor(seconds), distributed.ReduceOp.MAX)
    return cell.item()

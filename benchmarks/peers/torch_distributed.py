"""PyTorch's DDP and FSDP on gloo: one rank of those that `mpiexec` has started."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, distributed, nn

from benchmarks.peers.torch_models import Residual
from benchmarks.workloads import Workload


def join_process_group(workload: Workload, rendezvous: str) -> Workload:
    """Join the process group, and return this rank's shard of the workload.

    `rendezvous` is the path of a file that does not exist yet. Traffic goes over loopback,
    unless `GLOO_SOCKET_IFNAME` names another interface.
    """
    rank, count = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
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


def shard_with_fsdp(model: nn.Module, reshard: bool, tuned: bool) -> None:
    """Shard `model` in place, with a unit for each block and one for all the other weights.

    If `tuned`, each unit prefetches the next, and gradients go by `AllToAllReduceScatter`.
    """
    # Imported here, since it would add to the start-up time of every other set-up.
    from torch.distributed.fsdp import fully_shard

    mesh = distributed.device_mesh.init_device_mesh("cpu", (distributed.get_world_size(),))
    units = [fully_shard(x, mesh=mesh, reshard_after_forward=reshard) for x in _blocks(model)]
    root = fully_shard(model, mesh=mesh, reshard_after_forward=False)
    if tuned:
        # A CPU has no streams, so an all-gather overlaps with other work only as an async op.
        root._set_unshard_async_op(True)
        for unit, following in pairwise([root, *units]):
            unit.set_modules_to_forward_prefetch([following])
        for unit in [root, *units]:
            unit.set_custom_reduce_scatter(AllToAllReduceScatter())


class AllToAllReduceScatter:
    """A reduce-scatter for FSDP. Gloo's own sends twice the bytes, as many as an all-reduce."""

    def allocate(self, size: Sequence[int], **options: Any) -> Tensor:
        return torch.empty(*size, **options)

    def __call__(
        self, output_tensor: Tensor, input_tensor: Tensor, group: distributed.ProcessGroup, op: Any
    ) -> None:
        assert op == distributed.ReduceOp.AVG
        received = torch.empty_like(input_tensor)
        distributed.all_to_all_single(received, input_tensor, group=group)
        torch.mean(received.view(group.size(), -1), dim=0, out=output_tensor)


def _blocks(model: nn.Module) -> Iterator[nn.Module]:
    """Yield the innermost chains that have weights: a layer with its activation, or a block."""
    for child in model.children():
        is_chain = isinstance(child, nn.Sequential)
        if is_chain and any(isinstance(x, nn.Sequential) for x in child.children()):
            yield from _blocks(child)
        elif (is_chain or isinstance(child, Residual)) and list(child.parameters()):
            yield child


def slowest(seconds: float) -> float:
    """Return the maximum of `seconds` over all ranks."""
    distributed.all_reduce(cell := torch.tensor(seconds), distributed.ReduceOp.MAX)
    return cell.item()

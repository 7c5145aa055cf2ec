"""PyTorch's training step, eager, compiled, captured or on ranks, in each likely set-up."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from benchmarks.peers.batches import random_batch
from benchmarks.peers.timing import Setups, Trainer
from benchmarks.peers.torch_distributed import shard_with_fsdp, slowest, wrap_in_ddp
from benchmarks.peers.torch_models import build
from benchmarks.workloads import Workload

LAYOUTS = {"channels first": torch.contiguous_format, "channels last": torch.channels_last}
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross_entropy": lambda logits, labels: cross_entropy(logits.flatten(0, -2), labels.flatten()),
    "squared_error": mse_loss,
    "mean_output": lambda losses, _targets: losses.mean(),
}


class Mode(StrEnum):
    EAGER = "eager"
    COMPILED = "Python wrapper"
    COMPILED_WITH_CPP_WRAPPER = "C++ wrapper"
    CAPTURED = "CUDA graph"
    LARGE_BUCKETS = "25 MB buckets"
    SMALL_BUCKETS = "small buckets"
    KEPT = "weights kept"
    KEPT_AND_TUNED = "weights kept and tuned"
    RESHARDED = "weights resharded"
    RESHARDED_AND_TUNED = "weights resharded and tuned"


BUCKET_MEGABYTES = {
    Mode.LARGE_BUCKETS: 25,
    Mode.SMALL_BUCKETS: 1,
}  # small ones overlap with backward
FSDP_OPTIONS = {
    Mode.KEPT: {"reshard": False, "tuned": False},
    Mode.KEPT_AND_TUNED: {"reshard": False, "tuned": True},
    Mode.RESHARDED: {"reshard": True, "tuned": False},
    Mode.RESHARDED_AND_TUNED: {"reshard": True, "tuned": True},
}


def setups(workload: Workload, threads: int, modes: list[str], device: str) -> Setups:
    torch.set_flush_denormal(True)  # first, as threads inherit the flag when they start
    torch.set_num_threads(threads)
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    layouts = list(LAYOUTS) if len(workload.shape) == 3 else [None]
    return {
        f"{mode}, {layout}" if layout else mode: partial(
            _trainer, workload, Mode(mode), layout, device
        )
        for mode in modes
        for layout in layouts
    }


def _trainer(workload: Workload, mode: Mode, layout: str | None, device: str) -> Trainer:
    torch.manual_seed(0)
    model = build(workload.model, workload.shape).to(device)
    inputs, targets = (torch.from_numpy(array).to(device) for array in random_batch(workload))
    if layout:
        if mode not in FSDP_OPTIONS:  # which shards only contiguous weights
            model.to(memory_format=LAYOUTS[layout])  # type: ignore[call-overload]
        inputs = inputs.permute(0, 3, 1, 2).clone(memory_format=LAYOUTS[layout])
    if mode in BUCKET_MEGABYTES:
        model = wrap_in_ddp(model, BUCKET_MEGABYTES[mode])
    elif mode in FSDP_OPTIONS:
        shard_with_fsdp(model, **FSDP_OPTIONS[mode])
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, fused=True, capturable=mode is Mode.CAPTURED)
    loss_function = LOSSES[workload.loss]

    def batch_loss() -> Tensor:
        return loss_function(model(inputs), targets)

    if mode in (Mode.COMPILED, Mode.COMPILED_WITH_CPP_WRAPPER):
        torch.compiler.reset()  # or each call would first try the guards of earlier set-ups
        # The optimizer is left out: compiled, it is no faster than fused.
        batch_loss = torch.compile(
            batch_loss,
            # Dynamo does not trace a recurrent layer, and runs it eagerly between two graphs.
            fullgraph=not any(isinstance(module, nn.RNNBase) for module in model.modules()),
            dynamic=False,
            options={"cpp_wrapper": mode is Mode.COMPILED_WITH_CPP_WRAPPER},
        )

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = batch_loss()
        loss.backward()
        optimizer.step()
        return loss

    take_a_step = _capture_cuda_graph(step) if mode is Mode.CAPTURED else step

    def train(steps: int) -> float:
        for _ in range(steps):
            loss = take_a_step()
        return loss.item()

    parameters = sum(weight.numel() for weight in weights)
    return Trainer(parameters, train, slowest if mode in BUCKET_MEGABYTES | FSDP_OPTIONS else float)


def _capture_cuda_graph(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Capture `step` in a CUDA graph, after the side-stream warm-up that PyTorch requires."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        loss = step()

    def replay() -> Tensor:
        graph.replay()
        return loss

    return replay

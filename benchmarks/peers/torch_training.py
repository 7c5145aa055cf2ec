"""PyTorch's training step, eager or compiled, in each set-up that may be the fastest."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from benchmarks.peers.batches import random_batch
from benchmarks.peers.timing import Setups, Trainer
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


def setups(workload: Workload, threads: int, compiled: bool) -> Setups:
    torch.set_flush_denormal(True)  # first, as threads inherit the flag when they start
    torch.set_num_threads(threads)
    modes = [Mode.COMPILED, Mode.COMPILED_WITH_CPP_WRAPPER] if compiled else [Mode.EAGER]
    layouts = list(LAYOUTS) if len(workload.shape) == 3 else [None]
    return {
        f"{mode}, {layout}" if layout else mode.value: partial(_trainer, workload, mode, layout)
        for mode in modes
        for layout in layouts
    }


def _trainer(workload: Workload, mode: Mode, layout: str | None) -> Trainer:
    torch.manual_seed(0)
    model = build(workload.model, workload.shape)
    inputs, targets = map(torch.from_numpy, random_batch(workload))
    if layout:
        model.to(memory_format=LAYOUTS[layout])  # type: ignore[call-overload]
        inputs = inputs.permute(0, 3, 1, 2).clone(memory_format=LAYOUTS[layout])
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, fused=True)
    loss_function = LOSSES[workload.loss]

    def batch_loss() -> Tensor:
        return loss_function(model(inputs), targets)

    if mode is not Mode.EAGER:
        torch.compiler.reset()  # or each call would first try the guards of earlier set-ups
        # The optimizer is left out: compiled, it is no faster than fused.
        batch_loss = torch.compile(
            batch_loss,
            # Dynamo does not trace a recurrent layer, and runs it eagerly between two graphs.
            fullgraph=not any(isinstance(module, nn.RNNBase) for module in model.modules()),
            dynamic=False,
            options={"cpp_wrapper": mode is Mode.COMPILED_WITH_CPP_WRAPPER},
        )

    def train(steps: int) -> float:
        for _ in range(steps):
            optimizer.zero_grad()
            loss = batch_loss()
            loss.backward()
            optimizer.step()
        return loss.item()

    return Trainer(sum(weight.numel() for weight in weights), train)

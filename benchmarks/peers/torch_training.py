"""PyTorch's training step, eager or compiled, in each set-up that may be the fastest."""

from collections.abc import Iterator
from enum import StrEnum

import torch
from torch.nn.functional import cross_entropy

from benchmarks.peers.timing import Trainer
from benchmarks.peers.torch_models import MODELS
from benchmarks.workloads import Workload

LAYOUTS = {"channels first": torch.contiguous_format, "channels last": torch.channels_last}


class Mode(StrEnum):
    EAGER = "eager"
    COMPILED = "Python wrapper"
    COMPILED_WITH_CPP_WRAPPER = "C++ wrapper"


def trainers(workload: Workload, threads: int, compiled: bool) -> Iterator[Trainer]:
    torch.set_flush_denormal(True)  # first, as threads inherit the flag when they start
    torch.set_num_threads(threads)
    modes = [Mode.COMPILED, Mode.COMPILED_WITH_CPP_WRAPPER] if compiled else [Mode.EAGER]
    layouts = list(LAYOUTS) if len(workload.shape) == 3 else [None]
    return (_trainer(workload, mode, layout) for mode in modes for layout in layouts)


def _trainer(workload: Workload, mode: Mode, layout: str | None) -> Trainer:
    torch.manual_seed(0)
    model = MODELS[workload.name]()
    inputs, labels = map(torch.from_numpy, workload.batch())
    if layout:
        model.to(memory_format=LAYOUTS[layout])  # type: ignore[call-overload]
        inputs = inputs.permute(0, 3, 1, 2).clone(memory_format=LAYOUTS[layout])
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def batch_loss() -> torch.Tensor:
        return cross_entropy(model(inputs), labels)

    if mode is not Mode.EAGER:
        torch.compiler.reset()  # or each call would first try the guards of earlier set-ups
        # The optimizer is left out: compiled, it is no faster than fused.
        batch_loss = torch.compile(
            batch_loss,
            fullgraph=True,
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

    return Trainer(
        setup=f"{mode}, {layout}" if layout else mode,
        parameters=sum(weight.numel() for weight in model.parameters()),
        train=train,
    )

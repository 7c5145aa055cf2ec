"""The six models that netcli's kernels are tuned on."""

from benchmarks.layers import (
    Dense,
    Dropout,
    Flatten,
    GlobalAveragePool,
    Layer,
    Recurrent,
    Residual,
    chain,
)
from benchmarks.suites import blocks
from benchmarks.suites.blocks import RELU, normalised_convolution
from benchmarks.workloads import Workload


def _resnet_block(filters: int, stride: int) -> Layer:
    body = chain(
        normalised_convolution(filters, 3, stride), RELU, normalised_convolution(filters, 3)
    )
    shortcut = chain() if stride == 1 else normalised_convolution(filters, 1, stride)
    return chain(Residual(body, shortcut), RELU)


def _resnet_stage(filters: int, stride: int) -> Layer:
    return chain(_resnet_block(filters, stride), *[_resnet_block(filters, stride=1)] * 2)


CNN = chain(
    *(chain(blocks.convolution(filters, 5), blocks.pooled_relu()) for filters in (32, 64)),
    Flatten(),
    Dense(1024),
    RELU,
    Dropout(0.5),
    Dense(10),
)
RESNET = chain(
    normalised_convolution(16, 3),
    RELU,
    _resnet_stage(16, stride=1),
    _resnet_stage(32, stride=2),
    _resnet_stage(64, stride=2),
    GlobalAveragePool(),
    Dense(10),
)

YARDSTICKS = [
    Workload("tabular", 256, (108,), blocks.perceptron(64, 64, 2)),
    Workload("mlp", 128, (784,), blocks.perceptron(256, 128, 10)),
    Workload("cnn", 128, (28, 28, 1), CNN),
    Workload("resnet", 64, (32, 32, 3), RESNET),
    Workload("lstm", 64, (48, 8), chain(Recurrent("lstm", 128), Dense(2))),
    Workload("gpt", 12, (64,), blocks.gpt(width=128, depth=4), vocabulary=blocks.CHARACTERS),
]

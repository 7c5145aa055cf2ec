"""The six models that netcli's kernels are tuned on."""

from benchmarks.layers import (
    Dense,
    Dropout,
    Flatten,
    GlobalAveragePool,
    Recurrent,
    chain,
)
from benchmarks.suites import blocks
from benchmarks.suites.blocks import RELU, normalised_convolution
from benchmarks.workloads import Workload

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
    blocks.resnet_stage(16, stride=1, depth=3),
    blocks.resnet_stage(32, stride=2, depth=3),
    blocks.resnet_stage(64, stride=2, depth=3),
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

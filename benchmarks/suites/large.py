"""Two models whose weights and activations overflow every cache."""

from benchmarks.layers import Dense, GlobalAveragePool, SlidingMaxPool, chain
from benchmarks.suites import blocks
from benchmarks.workloads import Workload

RESNET_18 = chain(
    blocks.normalised_convolution(64, 7, stride=2),
    SlidingMaxPool(size=3, stride=2, padding=1),
    blocks.RELU,
    blocks.resnet_stage(64, stride=1, depth=2),
    *(blocks.resnet_stage(filters, stride=2, depth=2) for filters in (128, 256, 512)),
    GlobalAveragePool(),
    Dense(10),
)
TRANSFORMER = blocks.gpt(width=768, depth=6, heads=12)

LARGE = [
    Workload("resnet18", 16, (224, 224, 3), RESNET_18),
    Workload("transformer", 2, (512,), TRANSFORMER, vocabulary=blocks.CHARACTERS),
]

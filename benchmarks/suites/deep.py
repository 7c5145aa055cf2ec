"""Two deep perceptrons with many weights, for comparing ways to shard a model over ranks."""

from benchmarks.suites import blocks
from benchmarks.workloads import Workload

DEEP = [
    Workload("deep_mlp", 256, (1024,), blocks.perceptron(*[1024] * 16, 10)),
    Workload("huge_mlp", 256, (2048,), blocks.perceptron(*[2048] * 24, 10)),
]

"""The configs of `benchmarks/models`, written for PyTorch."""

from collections.abc import Callable
from itertools import pairwise

from torch import nn


def perceptron(*widths: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def convolution_block(channels: int, filters: int) -> nn.Module:
    # ReLU commutes with the maximum, and has a quarter of the work after it.
    return nn.Sequential(
        nn.Conv2d(channels, filters, kernel_size=5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(inplace=True),
    )


def cnn() -> nn.Module:
    return nn.Sequential(
        convolution_block(1, 32),
        convolution_block(32, 64),
        nn.Flatten(),
        nn.Linear(7 * 7 * 64, 1024),
        nn.ReLU(inplace=True),
        nn.Dropout(0.5),
        nn.Linear(1024, 10),
    )


MODELS: dict[str, Callable[[], nn.Module]] = {
    "tabular": lambda: perceptron(108, 64, 64, 2),
    "mlp": lambda: perceptron(784, 256, 128, 10),
    "cnn": cnn,
}

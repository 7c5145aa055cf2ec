"""Everyday models, which show whether the yardsticks' speed carries over to other shapes."""

from benchmarks.layers import (
    Activation,
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    GlobalAveragePool,
    Layer,
    LayerNorm,
    PixelsAsSequence,
    Pool,
    Recurrent,
    Residual,
    Variational,
    chain,
)
from benchmarks.suites.blocks import (
    CHARACTERS,
    RELU,
    convolution,
    gpt,
    normalised_convolution,
    perceptron,
    pooled_relu,
    transformer,
)
from benchmarks.workloads import Workload

TANH = Activation("tanh")
ITEMS = 100_000


def _separable(channels: int, filters: int, stride: int = 1) -> Layer:
    depthwise = normalised_convolution(channels, 3, stride, groups=channels)
    return chain(depthwise, RELU, normalised_convolution(filters, 1), RELU)


def _bottleneck_block() -> Layer:
    narrow = [chain(normalised_convolution(32, kernel), RELU) for kernel in (1, 3)]
    return chain(Residual(chain(*narrow, normalised_convolution(128, 1))), RELU)


def _vgg_stage(filters: int) -> Layer:
    return chain(convolution(filters, 3), RELU, convolution(filters, 3), pooled_relu())


def _halve(filters: int) -> Layer:
    return chain(normalised_convolution(filters, 4, stride=2), Activation("leaky_relu"))


REGRESSION = chain(
    *(chain(Dense(units), BatchNorm(), RELU, Dropout(0.1)) for units in (250, 100)), Dense(1)
)
RESIDUAL_MLP = chain(
    Dense(100),
    *[Residual(chain(LayerNorm(), perceptron(250, 100, activation=Activation("silu"))))] * 4,
    LayerNorm(),
    Dense(7),
)
VAE = Variational(encoder=perceptron(400, 2 * 20), decoder=perceptron(400, 784))
LENET = chain(
    *(chain(Convolution(filters, (5, 5)), TANH, Pool("mean")) for filters in (6, 16)),
    Flatten(),
    perceptron(120, 84, 10, activation=TANH),
)
VGG = chain(*map(_vgg_stage, (24, 48, 96)), Flatten(), perceptron(100, 37))
STRIDED_CNN = chain(*map(_halve, (32, 64, 128)), Flatten(), Dense(10))
MOBILENET = chain(
    normalised_convolution(16, 3, stride=2),
    RELU,
    _separable(16, 32),
    _separable(32, 64, stride=2),
    _separable(64, 64),
    _separable(64, 128, stride=2),
    GlobalAveragePool(),
    Dense(10),
)
BOTTLENECK = chain(
    convolution(128, 3, stride=2), RELU, *[_bottleneck_block()] * 3, GlobalAveragePool(), Dense(100)
)
# The signal is an image of one row, which lets PyTorch try both of its memory formats.
CONV1D = chain(
    Convolution(64, (1, 7), padding=(0, 3)),
    pooled_relu((1, 2)),
    Convolution(100, (1, 5), padding=(0, 2)),
    RELU,
    Convolution(100, (1, 3), stride=(1, 2)),
    RELU,
    GlobalAveragePool(),
    Dense(6),
)
CHAR_LSTM = chain(
    Embedding(CHARACTERS, 37), *[Recurrent("lstm", 250, sequence=True)] * 2, Dense(CHARACTERS)
)
VIT = chain(
    Convolution(64, (8, 8), stride=(8, 8)),
    PixelsAsSequence(),
    transformer(width=64, hidden=128, depth=3, causal=False),
    GlobalAveragePool(),
    Dense(10),
)
EMBEDDINGS = chain(Embedding(ITEMS, 64), Flatten(), perceptron(100, 10))

GENERAL = [
    Workload("odd_mlp", 32, (37,), perceptron(250, 100, 37, 7)),
    Workload("online_mlp", 1, (100,), perceptron(250, 100, 5, activation=TANH)),
    Workload("wide_mlp", 128, (1024,), perceptron(2048, 2048, 100)),
    Workload("regression", 1000, (37,), REGRESSION, loss="squared_error"),
    Workload("residual_mlp", 256, (54,), RESIDUAL_MLP),
    Workload("vae", 100, (784,), VAE, loss="mean_output"),
    Workload("lenet", 32, (32, 32, 3), LENET),
    Workload("vgg", 7, (64, 64, 3), VGG),
    Workload("strided_cnn", 32, (64, 64, 3), STRIDED_CNN),
    Workload("mobilenet", 32, (64, 64, 3), MOBILENET),
    Workload("bottleneck", 32, (32, 32, 3), BOTTLENECK),
    Workload("conv1d", 32, (1, 250, 9), CONV1D),
    Workload("gru", 32, (100, 12), chain(Recurrent("gru", 100), Dense(1)), loss="squared_error"),
    Workload("char_lstm", 16, (50,), CHAR_LSTM, vocabulary=CHARACTERS),
    Workload("long_gpt", 7, (256,), gpt(width=96, depth=2), vocabulary=CHARACTERS),
    Workload("vit", 32, (64, 64, 3), VIT),
    Workload("embeddings", 1000, (8,), EMBEDDINGS, vocabulary=ITEMS),
]

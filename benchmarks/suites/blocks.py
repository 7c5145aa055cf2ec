"""Groups of layers that several models share."""

from benchmarks.layers import (
    Activation,
    Attention,
    BatchNorm,
    Convolution,
    Dense,
    Embedding,
    Layer,
    LayerNorm,
    Pair,
    Pool,
    PositionEmbedding,
    Residual,
    chain,
)

CHARACTERS = 65  # in data/shakespeare.txt
RELU = Activation("relu")


def perceptron(*widths: int, activation: Activation = RELU) -> Layer:
    """Dense layers with the activation between them."""
    *hidden, last = widths
    return chain(*(chain(Dense(units), activation) for units in hidden), Dense(last))


def convolution(
    filters: int, kernel: int, stride: int = 1, groups: int = 1, bias: bool = True
) -> Layer:
    """A square convolution, padded so that only the stride shrinks the image."""
    padding = (kernel - 1) // 2
    return Convolution(filters, (kernel,) * 2, (stride,) * 2, (padding,) * 2, groups, bias)


def normalised_convolution(filters: int, kernel: int, stride: int = 1, groups: int = 1) -> Layer:
    return chain(convolution(filters, kernel, stride, groups, bias=False), BatchNorm())


def _resnet_block(filters: int, stride: int) -> Layer:
    body = chain(
        normalised_convolution(filters, 3, stride), RELU, normalised_convolution(filters, 3)
    )
    shortcut = chain() if stride == 1 else normalised_convolution(filters, 1, stride)
    return chain(Residual(body, shortcut), RELU)


def resnet_stage(filters: int, stride: int, depth: int) -> Layer:
    return chain(_resnet_block(filters, stride), *[_resnet_block(filters, 1)] * (depth - 1))


def pooled_relu(window: Pair = (2, 2)) -> Layer:
    """Max pooling and then ReLU. They commute, and ReLU has less work in this order."""
    return chain(Pool("max", window), RELU)


def transformer(width: int, hidden: int, depth: int, causal: bool, heads: int = 4) -> Layer:
    block = chain(
        Residual(chain(LayerNorm(), Attention(heads, causal))),
        Residual(chain(LayerNorm(), perceptron(hidden, width, activation=Activation("gelu")))),
    )
    return chain(PositionEmbedding(), *[block] * depth, LayerNorm())


def gpt(width: int, depth: int, heads: int = 4) -> Layer:
    body = transformer(width, 4 * width, depth, causal=True, heads=heads)
    return chain(Embedding(CHARACTERS, width), body, Dense(CHARACTERS))

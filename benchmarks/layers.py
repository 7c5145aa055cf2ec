"""A model described once, as records from which each peer builds its own layers.

Shapes leave out the batch, and channels come last.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

Shape = tuple[int, ...]
Pair = tuple[int, int]


class Layer:
    def output_shape(self, shape: Shape) -> Shape:
        return shape


@dataclass(frozen=True)
class Chain(Layer):
    layers: Sequence[Layer]

    def with_input_shapes(self, shape: Shape) -> Iterator[tuple[Layer, Shape]]:
        for layer in self.layers:
            yield layer, shape
            shape = layer.output_shape(shape)

    def output_shape(self, shape: Shape) -> Shape:
        for layer in self.layers:
            shape = layer.output_shape(shape)
        return shape


def chain(*layers: Layer) -> Chain:
    return Chain(layers)


@dataclass(frozen=True)
class Residual(Layer):
    body: Layer
    shortcut: Layer = Chain(())

    def output_shape(self, shape: Shape) -> Shape:
        return self.body.output_shape(shape)


@dataclass(frozen=True)
class Activation(Layer):
    name: Literal["relu", "leaky_relu", "gelu", "silu", "tanh"]


@dataclass(frozen=True)
class Dense(Layer):
    units: int

    def output_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], self.units)


@dataclass(frozen=True)
class Convolution(Layer):
    filters: int
    kernel: Pair
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    groups: int = 1
    bias: bool = True

    def output_shape(self, shape: Shape) -> Shape:
        axes = zip(shape[:-1], self.kernel, self.stride, self.padding, strict=True)
        sizes = [(size + 2 * pad - kernel) // stride + 1 for size, kernel, stride, pad in axes]
        return (*sizes, self.filters)


@dataclass(frozen=True)
class Pool(Layer):
    """Pooling over windows that tile the image exactly."""

    kind: Literal["max", "mean"]
    window: Pair = (2, 2)

    def output_shape(self, shape: Shape) -> Shape:
        height, width, channels = shape
        return (height // self.window[0], width // self.window[1], channels)


@dataclass(frozen=True)
class SlidingMaxPool(Layer):
    """Max pooling over square windows that overlap."""

    size: int
    stride: int
    padding: int

    def output_shape(self, shape: Shape) -> Shape:
        sizes = [(size + 2 * self.padding - self.size) // self.stride + 1 for size in shape[:-1]]
        return (*sizes, shape[-1])


class GlobalAveragePool(Layer):
    def output_shape(self, shape: Shape) -> Shape:
        return shape[-1:]


class Flatten(Layer):
    def output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape),)


class PixelsAsSequence(Layer):
    def output_shape(self, shape: Shape) -> Shape:
        height, width, channels = shape
        return (height * width, channels)


class BatchNorm(Layer):
    pass


class LayerNorm(Layer):
    pass


@dataclass(frozen=True)
class Dropout(Layer):
    rate: float


@dataclass(frozen=True)
class Embedding(Layer):
    vocabulary: int
    units: int

    def output_shape(self, shape: Shape) -> Shape:
        return (*shape, self.units)


class PositionEmbedding(Layer):
    pass


@dataclass(frozen=True)
class Attention(Layer):
    heads: int
    causal: bool


@dataclass(frozen=True)
class Recurrent(Layer):
    cell: Literal["lstm", "gru"]
    units: int
    sequence: bool = False
    """Whether to return the output of every step, or only the last."""

    def output_shape(self, shape: Shape) -> Shape:
        return (shape[0], self.units) if self.sequence else (self.units,)


@dataclass(frozen=True)
class Variational(Layer):
    """A variational autoencoder that outputs each row's loss: squared error plus KL divergence.

    The encoder outputs the latent mean and log variance, concatenated.
    """

    encoder: Layer
    decoder: Layer

    def latent_shape(self, shape: Shape) -> Shape:
        return (self.encoder.output_shape(shape)[-1] // 2,)

    def output_shape(self, shape: Shape) -> Shape:
        return ()

"""The configs of `benchmarks/models`, written for JAX."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import jax
import jax.numpy as jnp
from jax import Array, lax

Layer = tuple[Array, Array]  # weight and bias


@dataclass(frozen=True)
class Model:
    weight_shapes: list[tuple[int, ...]]
    apply: Callable[[list[Layer], Array, Array], Array]
    """From the layers, the inputs and a random key to the logits."""

    def initialise(self, key: Array) -> list[Layer]:
        keys = jax.random.split(key, len(self.weight_shapes))
        return [
            (jax.random.normal(key, shape) / math.sqrt(math.prod(shape[:-1])), jnp.zeros(shape[-1]))
            for key, shape in zip(keys, self.weight_shapes, strict=True)
        ]


def dense(layer: Layer, x: Array) -> Array:
    weight, bias = layer
    return x @ weight + bias


def convolve(layer: Layer, x: Array) -> Array:
    weight, bias = layer
    axes = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=axes) + bias


def max_pool(x: Array) -> Array:
    """Pool 2 by 2 with a reshape, as the gradient of `reduce_window` is slow on a processor."""
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


def dropout(x: Array, rate: float, key: Array) -> Array:
    return jnp.where(jax.random.bernoulli(key, 1 - rate, x.shape), x / (1 - rate), 0)


def perceptron(layers: list[Layer], x: Array, _key: Array) -> Array:
    *hidden, head = layers
    for layer in hidden:
        x = jax.nn.relu(dense(layer, x))
    return dense(head, x)


def cnn(layers: list[Layer], x: Array, key: Array) -> Array:
    *convolutions, hidden, head = layers
    for layer in convolutions:
        x = jax.nn.relu(max_pool(convolve(layer, x)))  # equal to pooling last, and cheaper
    x = jax.nn.relu(dense(hidden, x.reshape(len(x), -1)))
    return dense(head, dropout(x, 0.5, key))


MODELS = {
    "tabular": Model(list(pairwise([108, 64, 64, 2])), perceptron),
    "mlp": Model(list(pairwise([784, 256, 128, 10])), perceptron),
    "cnn": Model([(5, 5, 1, 32), (5, 5, 32, 64), (7 * 7 * 64, 1024), (1024, 10)], cnn),
}

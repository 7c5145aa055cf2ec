"""The forward passes of the layers, in JAX."""

import math
from collections.abc import Sequence
from itertools import product

import jax
import jax.numpy as jnp
from jax import Array, lax

from benchmarks import layers

EPSILON = 1e-5

Weights = Sequence[Array]
State = tuple[Array, ...]  # of a recurrent cell; the first is the output


def dense(weights: Weights, x: Array) -> Array:
    weight, bias = weights
    return _multiply_rows(x, weight) + bias


def _multiply_rows(x: Array, weight: Array) -> Array:
    """Multiply with the leading axes flattened, which XLA trains faster than a batched product."""
    return (x.reshape(-1, x.shape[-1]) @ weight).reshape(*x.shape[:-1], -1)


def convolve(layer: layers.Convolution, weights: Weights, x: Array) -> Array:
    kernel, *bias = weights
    if layer.groups == layer.filters == x.shape[-1]:
        output = _convolve_depthwise(layer, kernel, x)
    elif layer == layers.Convolution(layer.filters, kernel=(1, 1), bias=layer.bias):
        output = _multiply_rows(x, kernel[0, 0])  # faster than XLA's convolution
    else:
        output = lax.conv_general_dilated(
            x,
            kernel,
            layer.stride,
            [(cells, cells) for cells in layer.padding],
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=layer.groups,
        )
    return output + bias[0] if bias else output


def _convolve_depthwise(layer: layers.Convolution, kernel: Array, x: Array) -> Array:
    """Convolve by summing shifted images, since XLA's grouped convolution is slow on a CPU."""
    height, width, _ = layer.output_shape(x.shape[1:])
    padded = jnp.pad(x, [(0, 0), *((cells, cells) for cells in layer.padding), (0, 0)])
    down, across = layer.stride
    return sum(
        padded[:, row::down, column::across][:, :height, :width] * kernel[row, column, 0]
        for row, column in product(*map(range, layer.kernel))
    )


def pool(layer: layers.Pool, x: Array) -> Array:
    """Pool by reshaping, since the gradient of `reduce_window` is slow on a CPU."""
    height, width, channels = layer.output_shape(x.shape[1:])
    windows = x.reshape(len(x), height, layer.window[0], width, layer.window[1], channels)
    return windows.max(axis=(2, 4)) if layer.kind == "max" else windows.mean(axis=(2, 4))


def sliding_max_pool(layer: layers.SlidingMaxPool, x: Array) -> Array:
    window, strides = ((1, length, length, 1) for length in (layer.size, layer.stride))
    padding = [(0, 0), *[(layer.padding, layer.padding)] * 2, (0, 0)]
    return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, padding)


def normalise(weights: Weights, x: Array, axes: tuple[int, ...]) -> Array:
    scale, bias = weights
    return jax.nn.standardize(x, axes, epsilon=EPSILON) * scale + bias


def dropout(layer: layers.Dropout, x: Array, key: Array) -> Array:
    kept = 1 - layer.rate
    return jnp.where(jax.random.bernoulli(key, kept, x.shape), x / kept, 0)


def attention(layer: layers.Attention, weights: Weights, x: Array) -> Array:
    batch, steps, _ = x.shape
    parts = dense(weights[:2], x).reshape(batch, steps, 3, layer.heads, -1)
    query, key, value = jnp.unstack(parts.transpose(2, 0, 3, 1, 4))
    scores = (query / math.sqrt(query.shape[-1])) @ key.mT
    if layer.causal:
        scores = jnp.where(jnp.tri(steps, dtype=bool), scores, -jnp.inf)
    mixed = jax.nn.softmax(scores) @ value
    return dense(weights[2:], mixed.swapaxes(1, 2).reshape(x.shape))


def recurrent_layer(layer: layers.Recurrent, weights: Weights, x: Array) -> Array:
    """Apply an LSTM or a GRU, projecting the inputs of all steps at once before the scan."""
    advance, states = (_advance_lstm, 2) if layer.cell == "lstm" else (_advance_gru, 1)

    def step(state: State, projected: Array) -> tuple[State, Array | None]:
        state = advance(weights[2:], state, projected)
        return state, state[0] if layer.sequence else None

    start = (jnp.zeros((len(x), layer.units)),) * states
    last, outputs = lax.scan(step, start, dense(weights[:2], x.swapaxes(0, 1)))
    return outputs.swapaxes(0, 1) if layer.sequence else last[0]


def _advance_lstm(weights: Weights, state: State, projected: Array) -> State:
    output, memory = state
    input_gate, forget_gate, candidate, output_gate = jnp.split(
        projected + output @ weights[0], 4, axis=1
    )
    memory = jax.nn.sigmoid(forget_gate) * memory + jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
    return jax.nn.sigmoid(output_gate) * jnp.tanh(memory), memory


def _advance_gru(weights: Weights, state: State, projected: Array) -> State:
    (output,) = state
    fresh, recurrent = jnp.split(projected, 3, axis=1), jnp.split(dense(weights, output), 3, axis=1)
    reset, update = (jax.nn.sigmoid(fresh[gate] + recurrent[gate]) for gate in (0, 1))
    candidate = jnp.tanh(fresh[2] + reset * recurrent[2])
    return (candidate + update * (output - candidate),)

"""A model for JAX: its weights as nested lists, and a pure function that applies them."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks import layers
from benchmarks.layers import Layer, Shape
from benchmarks.peers import jax_layers

Tree = list[Any]  # a layer's arrays, or a tree for each of the layers inside it

ACTIVATIONS = {
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,
    "gelu": partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
    "tanh": jnp.tanh,
}


def initialise(layer: Layer, shape: Shape, random: np.random.Generator) -> Tree:
    """Return initial weights for inputs of `shape`. NumPy draws them, to avoid JAX compilation."""

    def affine(*sizes: int) -> Tree:
        weight = random.standard_normal(sizes, dtype=np.float32) / math.sqrt(math.prod(sizes[:-1]))
        return [weight, np.zeros(sizes[-1], np.float32)]

    def table(*sizes: int) -> Tree:
        return [0.02 * random.standard_normal(sizes, dtype=np.float32)]

    channels = shape[-1]
    match layer:
        case layers.Chain():
            return [initialise(*each, random) for each in layer.with_input_shapes(shape)]
        case layers.Residual(body, shortcut):
            return [initialise(branch, shape, random) for branch in (body, shortcut)]
        case layers.Dense(units):
            return affine(channels, units)
        case layers.Convolution(filters, kernel, groups=groups, bias=bias):
            weights = affine(*kernel, channels // groups, filters)
            return weights if bias else weights[:1]
        case layers.BatchNorm() | layers.LayerNorm():
            return [np.ones(channels, np.float32), np.zeros(channels, np.float32)]
        case layers.Embedding(vocabulary, units):
            return table(vocabulary, units)
        case layers.PositionEmbedding():
            return table(*shape)
        case layers.Attention():
            return affine(channels, 3 * channels) + affine(channels, channels)
        case layers.Recurrent("lstm", units):
            return affine(channels, 4 * units) + affine(units, 4 * units)[:1]
        case layers.Recurrent("gru", units):
            return affine(channels, 3 * units) + affine(units, 3 * units)
        case layers.Variational(encoder, decoder):
            latent_shape = layer.latent_shape(shape)
            return [initialise(encoder, shape, random), initialise(decoder, latent_shape, random)]
    return []


def apply(layer: Layer, weights: Tree, x: Array, key: Array) -> Array:
    match layer:
        case layers.Chain(parts):
            for index, part in enumerate(parts):
                x = apply(part, weights[index], x, jax.random.fold_in(key, index))
            return x
        case layers.Residual(body, shortcut):
            return apply(body, weights[0], x, key) + apply(shortcut, weights[1], x, key)
        case layers.Activation(name):
            return ACTIVATIONS[name](x)
        case layers.Dense():
            return jax_layers.dense(weights, x)
        case layers.Convolution():
            return jax_layers.convolve(layer, weights, x)
        case layers.Pool():
            return jax_layers.pool(layer, x)
        case layers.SlidingMaxPool():
            return jax_layers.sliding_max_pool(layer, x)
        case layers.GlobalAveragePool():
            return x.mean(axis=tuple(range(1, x.ndim - 1)))
        case layers.Flatten() | layers.PixelsAsSequence():
            return x.reshape(len(x), *layer.output_shape(x.shape[1:]))
        case layers.BatchNorm():
            return jax_layers.normalise(weights, x, axes=tuple(range(x.ndim - 1)))
        case layers.LayerNorm():
            return jax_layers.normalise(weights, x, axes=(-1,))
        case layers.Dropout():
            return jax_layers.dropout(layer, x, key)
        case layers.Embedding():
            return weights[0][x]
        case layers.PositionEmbedding():
            return x + weights[0]
        case layers.Attention():
            return jax_layers.attention(layer, weights, x)
        case layers.Recurrent():
            return jax_layers.recurrent_layer(layer, weights, x)
        case layers.Variational():
            return _variational_loss(layer, weights, x, key)
    raise NotImplementedError(f"JAX has no {layer}")


def _variational_loss(layer: layers.Variational, weights: Tree, x: Array, key: Array) -> Array:
    mean, log_variance = jnp.split(apply(layer.encoder, weights[0], x, key), 2, axis=1)
    latent = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
    divergence = (mean**2 + jnp.exp(log_variance) - log_variance - 1).sum(axis=1) / 2
    return jnp.square(apply(layer.decoder, weights[1], latent, key) - x).sum(axis=1) + divergence

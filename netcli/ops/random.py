"""Counter-based randomness: a draw is a hash of a key and the element's position.

There is no generator state to save, and no result depends on the number of threads.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Array, DType, Node, ShapeError, uniform
from netcli.graph.samples import Sample, between, normal
from netcli.ops.arguments import as_integers, as_real, as_shape
from netcli.ops.declare import composite, elementwise
from netcli.ops.gather_scatter import positions
from netcli.ops.promotion import promote
from netcli.ops.shapes import broadcasts_to
from netcli.ops.streams import first_row, is_training, key_to_draw, takes_means

MAX_INTEGER_RANGE = 2**48  # of `random_integers`, whose bias is then below 2**-15

# Defaults of array arguments, which become nodes when the op is called.
_ZERO: Any = 0.0
_HALF: Any = 0.5
_ONE: Any = 1.0


def _split_mix(a: Array, b: Array) -> Array:
    bits = a.astype(np.uint64) + (b.astype(np.uint64) + np.uint64(1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits ^ (bits >> np.uint64(31))).astype(np.int64)


mix = elementwise(
    name="_mix",
    summary="Output number `b` of SplitMix64 (Steele, Lea and Flood, 2014) from the seed `a`.",
    meaning=_split_mix,
    kernel="split_mix({a}, {b})",
    dear=True,
)

_top_bits = elementwise(
    name="_top_bits",
    summary="The highest `b` bits of `a`, as a number that is not negative.",
    meaning=lambda a, b: a.astype(np.uint64) >> (64 - b).astype(np.uint64),
    kernel="top_bits({a}, {b})",
)


def _random_bits(name: str, shape: int | Sequence[int]) -> Node:
    """Return 64 random bits for each element."""
    shape = as_shape(name, shape)
    elements = positions(math.prod(shape))
    if shape and (row := first_row()) is not None:
        elements = elements + row * math.prod(shape[1:])
    return ops.reshape(mix(key_to_draw(name), elements), shape)


def _unit_uniform(name: str, shape: int | Sequence[int], dtype: DType, middle: float = 0.5) -> Node:
    """Return uniform floats in `[0, 1)`, with as many random bits as `dtype` has precision."""
    bits, digits = _random_bits(name, shape), np.finfo(dtype).nmant + 1
    if takes_means.get():
        return uniform(middle, bits.shape, dtype)
    top = _top_bits(bits, digits)
    return ops.astype(ops.astype(top, np.int32) if digits < 32 else top, dtype) * 2.0**-digits


def _parameters(name: str, shape: int | Sequence[int], *values: Node) -> list[Node]:
    """Check that a distribution's parameters broadcast to `shape`, and stop their gradients."""
    shape = as_shape(name, shape)
    for value in values:
        if not broadcasts_to(value.shape, shape):
            raise ShapeError(
                f"{name} cannot broadcast a parameter of shape {value.shape} to {shape}"
            )
    return [ops.stop_gradient(value) for value in values]


def _check_if_constant(
    name: str, what: str, value: Node, low: float, high: float = math.inf
) -> None:
    """Check the range of a constant parameter. One known only at run time is not checked."""
    if value.op is uniform:
        as_real(name, what, value.attributes["value"], low, high)


_draw = functools.partial(composite, differentiable=False)


@_draw(samples=[Sample((3, 19)), Sample((4, 5), low=between(-2, -1, 5), high=3)])
def random_uniform(shape: int | Sequence[int], low: Node = _ZERO, high: Node = _ONE) -> Node:
    """Uniform draws in `[low, high)`, even after rounding.

    Draws are new in each step. Two calls are independent, and every use of one call's result sees
    the same values.
    """
    if low.op is uniform:
        _check_if_constant("random_uniform", "high", high, low.attributes["value"])
    low, high = promote(_parameters("random_uniform", shape, low, high), "float")
    value = low + (high - low) * _unit_uniform("random_uniform", shape, low.dtype)
    return ops.where(value < high, value, low)


@_draw(samples=[Sample((3, 19)), Sample((4, 5), mean=normal(5), std=0.1)])
def random_normal(shape: int | Sequence[int], mean: Node = _ZERO, std: Node = _ONE) -> Node:
    """Gaussian draws, by the transform of Box and Muller (1958)."""
    _check_if_constant("random_normal", "std", std, 0)
    mean, std = promote(_parameters("random_normal", shape, mean, std), "float")
    radial, angular = (
        _unit_uniform("random_normal", shape, mean.dtype, middle=0) for _ in range(2)
    )
    return mean + std * ops.sqrt(-2 * ops.log1p(-radial)) * ops.cos(2 * math.pi * angular)


@_draw(samples=[Sample((3, 19)), Sample((4, 5), p=between(0, 1, 5))])
def random_bernoulli(shape: int | Sequence[int], p: Node = _HALF) -> Node:
    """True with probability `p`, which may be an array."""
    _check_if_constant("random_bernoulli", "p", p, 0, 1)
    (p,) = _parameters("random_bernoulli", shape, p)
    return _unit_uniform("random_bernoulli", shape, np.dtype(np.float64)) < p


@_draw(samples=[Sample((3, 19), -2, 5)])
def random_integers(shape: int | Sequence[int], low: int, high: int) -> Node:
    """int64 draws, equally likely, from `low` to `high - 1`."""
    low, high = as_integers("random_integers", "its bounds", (low, high))
    if not 0 < high - low <= MAX_INTEGER_RANGE:
        raise ShapeError(f"random_integers needs 1 to 2**48 choices, but got {low} to {high}")
    bits = _random_bits("random_integers", shape)
    if takes_means.get():
        return uniform((low + high - 1) // 2, bits.shape, np.int64)
    return low + _top_bits(bits, 63) % (high - low)


@composite(
    samples=[Sample(normal(3, 19), 0.4), Sample(normal(4, 3, 5), 0.5, noise_shape=(4, 1, 5))],
)
def dropout(x: Node, /, rate: float, noise_shape: Sequence[int] | None = None) -> Node:
    """Zero with probability `rate`, else `x / (1 - rate)`; `x` itself in evaluation.

    A 1 in `noise_shape` shares the mask along that axis.
    """
    shape = x.shape if noise_shape is None else as_shape("dropout", noise_shape)
    rate = as_real("dropout", "the rate", rate, 0, 1)
    if not broadcasts_to(shape, x.shape):
        raise ShapeError(f"dropout cannot broadcast noise of shape {shape} to {x.shape}")
    if rate == 0 or not is_training():
        return x
    return drop(x, _random_bits("dropout", shape), rate)


def drop_threshold(rate: float) -> int:
    """Return the int64 that random bits are below with the probability `rate`."""
    return min(round(rate * 2**64) - 2**63, 2**63 - 1)


def kept_scale(rate: float) -> float:
    return 1 / (1 - rate) if rate < 1 else 0


def drop(x: Node, bits: Node, rate: float) -> Node:
    """Apply dropout, given 64 random bits for each element."""
    return ops.where(bits < drop_threshold(rate), 0, x * kept_scale(rate))

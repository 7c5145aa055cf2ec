"""Counter-based randomness: a draw is a hash of a key and the element's position.

There is no generator state to save, and a result depends on no thread count.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from netcli import ops
from netcli.graph import Array, Node, Shape, ShapeError
from netcli.graph.samples import Sample, normal
from netcli.ops.arguments import as_shape
from netcli.ops.declare import composite, elementwise
from netcli.ops.indexing import positions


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

_stream: ContextVar[tuple[Node, Iterator[int]] | None] = ContextVar("stream", default=None)


@contextmanager
def random_stream(key: Node | None) -> Iterator[None]:
    """Each draw inside takes its own key from `key`. With None, dropout does nothing."""
    token = _stream.set(None if key is None else (key, itertools.count()))
    try:
        yield
    finally:
        _stream.reset(token)


def _random_bits(shape: Shape) -> Node | None:
    """64 random bits for each element, or None outside a stream."""
    if (stream := _stream.get()) is None:
        return None
    key, sites = stream
    return ops.reshape(mix(mix(key, next(sites)), positions(math.prod(shape))), shape)


def _below(bits: Node, probability: float) -> Node:
    """True with the given probability."""
    return bits < min(round(probability * 2**64) - 2**63, 2**63 - 1)


@composite(
    samples=[Sample(normal(3, 19), 0.4), Sample(normal(4, 3, 5), 0.5, noise_shape=(4, 1, 5))],
    whole=False,
)
def dropout(x: Node, /, rate: float, noise_shape: Sequence[int] | None = None) -> Node:
    """Zero with probability `rate`, else `x / (1 - rate)`; `x` itself in evaluation.

    A 1 in `noise_shape` shares the mask along that axis.
    """
    if not 0 <= rate <= 1:
        raise ShapeError(f"dropout needs a rate from 0 to 1, but got {rate}")
    bits = _random_bits(x.shape if noise_shape is None else as_shape("dropout", noise_shape))
    if bits is None or rate == 0:
        return x
    dropped = ops.broadcast_to(_below(bits, rate), x.shape)
    return ops.where(dropped, 0, x * (1 / (1 - rate) if rate < 1 else 0))

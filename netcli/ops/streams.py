"""Random streams, which give each random op its key while a graph is being built."""

import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field

from netcli.graph import Node
from netcli.graph.context import set_context
from netcli.graph.op import internal


@dataclass(frozen=True, eq=False)
class _Stream:
    key: Node
    is_training: bool
    first_row: Node | None
    sites: Iterator[int] = field(default_factory=itertools.count)


_stream: ContextVar[_Stream | None] = ContextVar("stream", default=None)
draws_made = ContextVar("draws", default=0)  # tells whether a composite used a random op
takes_means = ContextVar(
    "means", default=False
)  # if set, each draw gives its distribution's centre


def random_stream(
    key: Node | None, is_training: bool = True, first_row: Node | None = None
) -> AbstractContextManager[None]:
    """Derive a key from `key` for each random op built inside. Dropout acts only in training.

    If the batch is the slice of a larger one that starts at `first_row`, its draws are the same
    slice of the larger batch's.
    """
    return set_context(_stream, None if key is None else _Stream(key, is_training, first_row))


def first_row() -> Node | None:
    return stream.first_row if (stream := _stream.get()) else None


def is_training() -> bool:
    return (stream := _stream.get()) is not None and stream.is_training


def next_key() -> Node | None:
    """Return a new key from the current stream, or None outside a stream."""
    stream = _stream.get()
    return internal["_mix"](stream.key, next(stream.sites)) if stream else None


def key_to_draw(name: str) -> Node:
    """Return a new key for the random op `name`, and count the draw."""
    if (key := next_key()) is None:
        raise RuntimeError(
            f"{name} needs a source of randomness: use it under `jit`, or in a layer"
        )
    draws_made.set(draws_made.get() + 1)
    return key

"""Where random draws get their keys while a graph is being built."""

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
draws_made = ContextVar("draws", default=0)  # by which a composite is known to be random
takes_means = ContextVar("means", default=False)  # then each draw gives its distribution's middle


def random_stream(
    key: Node | None, is_training: bool = True, first_row: Node | None = None
) -> AbstractContextManager[None]:
    """Each draw inside takes its own key from `key`. Dropout acts only in training.

    Where the batch is part of a larger one that it joins at `first_row`, its draws are that part.
    """
    return set_context(_stream, None if key is None else _Stream(key, is_training, first_row))


def first_row() -> Node | None:
    return stream.first_row if (stream := _stream.get()) else None


def is_training() -> bool:
    return (stream := _stream.get()) is not None and stream.is_training


def next_key() -> Node | None:
    """A key that nothing else has, or None outside a stream."""
    stream = _stream.get()
    return internal["_mix"](stream.key, next(stream.sites)) if stream else None


def key_to_draw(name: str) -> Node:
    if (key := next_key()) is None:
        raise RuntimeError(
            f"{name} needs a source of randomness: use it under `jit`, or in a layer"
        )
    draws_made.set(draws_made.get() + 1)
    return key

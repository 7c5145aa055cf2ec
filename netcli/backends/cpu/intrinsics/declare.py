"""Declares intrinsics: functions that a kernel calls as it compiles, and that emit LLVM IR."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from numba import types
from numba.core import cgutils

from netcli.backends.cpu.intrinsics.vector import INT64, Lanes

current_builder: ContextVar[Any] = ContextVar("builder")  # of the kernel that is being compiled


def builtin(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for kernels out of `function(builder, *arguments)`."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return function(current_builder.get(), *arguments)

    return call


def integer(number: Lanes | int) -> Any:
    """Convert an integer, literal or not, to an LLVM scalar."""
    return INT64(number) if isinstance(number, int) else number.lane(0)


def integers(number: Lanes | int, width: int = 1) -> Lanes:
    """Convert an integer, literal or not, to an int64 vector."""
    if isinstance(number, int):
        number = Lanes(current_builder.get(), INT64(number), types.int64)
    return number.astype(types.int64).broadcast(max(width, number.width))


@contextmanager
def counted(builder: Any, count: Lanes | int) -> Iterator[Lanes]:
    """Open a loop over `range(count)`, and yield its counter."""
    with cgutils.for_range(builder, integer(count)) as loop:
        yield Lanes(builder, loop.index, types.int64)


def lanewise(function: Callable[..., Lanes], conditions: int = 0) -> Callable[..., Lanes]:
    """Give a function's arguments one width and, past the first `conditions`, one dtype."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Lanes:
        width = max(x.width for x in arguments if isinstance(x, Lanes))
        model = next(x for x in arguments[conditions:] if isinstance(x, Lanes)).broadcast(width)
        masks = (x.broadcast(width) for x in arguments[:conditions])
        return function(*masks, *map(model.like, arguments[conditions:]))

    return call

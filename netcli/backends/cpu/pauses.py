"""What Python does where a step pauses: it starts an exchange, or waits for one."""

import ctypes
import functools
from collections.abc import Callable

import numpy as np

from netcli.backends.cpu.table import Pause
from netcli.compiler.exchanges import Exchange, Wait
from netcli.graph import Array, Node


def bind_pause(pause: Pause, words: Array) -> Callable[[], None]:
    """`words` has the addresses of the operands, which may change."""
    if isinstance(kernel := pause.kernel, Wait):
        return functools.partial(kernel.exchanges[0].ranks.wait, kernel.pending)
    exchange = functools.partial(_run, kernel, words[pause.addresses])
    if not kernel.is_overlapped:
        return exchange
    return functools.partial(kernel.ranks.start, exchange, sum(x.nbytes for x in kernel.operands))


def _run(exchange: Exchange, addresses: Array) -> None:
    exchange.run(*map(_array_at, exchange.operands, addresses.tolist()))


def _array_at(x: Node, address: int) -> Array:
    memory = memoryview((ctypes.c_byte * x.nbytes).from_address(address))
    return np.frombuffer(memory, x.dtype).reshape(x.shape)

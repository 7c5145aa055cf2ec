"""What Python does where a step pauses: it starts an exchange, or waits for one."""

import ctypes
import functools
from collections.abc import Callable, Sequence

import numpy as np

from netcli.backends.cpu.table import Pause
from netcli.compiler.exchanges import Exchange, Wait
from netcli.graph import Array, Node


def bind_pauses(pauses: Sequence[Pause], words: Array) -> list[Callable[[], None]]:
    """Return a function for each pause. `words` has the operands' addresses, which may change."""
    return [_bind(pause, pauses[at + 1 : at + 2], words) for at, pause in enumerate(pauses)]


def _bind(pause: Pause, following: Sequence[Pause], words: Array) -> Callable[[], None]:
    if isinstance(kernel := pause.kernel, Wait):
        return functools.partial(kernel.exchanges[0].ranks.wait, kernel.pending)
    exchange = functools.partial(_run, kernel, words[pause.addresses])
    for barrier_groups, wait, _ in following:
        if barrier_groups == pause.barrier_groups and isinstance(wait, Wait) and not wait.pending:
            return exchange  # nothing overlaps it, so a thread would only add to its latency
    return functools.partial(kernel.ranks.start, exchange, sum(x.nbytes for x in kernel.operands))


def _run(exchange: Exchange, addresses: Array) -> None:
    exchange.run(*map(_array_at, exchange.operands, addresses.tolist()))


def _array_at(x: Node, address: int) -> Array:
    memory = memoryview((ctypes.c_byte * x.nbytes).from_address(address))
    return np.frombuffer(memory, x.dtype).reshape(x.shape)

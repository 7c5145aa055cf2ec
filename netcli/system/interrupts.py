"""Turns stop signals into `KeyboardInterrupt`, and defers them during critical sections."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

# A scheduler sends SIGTERM, and a terminal that closes sends SIGHUP. Windows has Ctrl-Break.
_NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"
STOP_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


@contextmanager
def _with_handler(
    numbers: Iterable[int], handler: Callable[[int, FrameType | None], object]
) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()  # only it gets signals
    before = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


def signals_as_interrupts() -> AbstractContextManager[None]:
    """Raise `KeyboardInterrupt` on the stop signals that would otherwise kill the process.

    A signal that is ignored, as under `nohup`, stays ignored.
    """
    fatal = [number for number in STOP_SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    return _with_handler(fatal, signal.default_int_handler)


@contextmanager
def uninterrupted() -> Iterator[list[int]]:
    """Defer stop signals to the end of the block. Clearing the yielded list discards them."""
    received: list[int] = []
    raising = [number for number in STOP_SIGNALS if callable(signal.getsignal(number))]
    with _with_handler(raising, lambda number, frame: received.append(number)):
        yield received
    if received:
        signal.raise_signal(received[0])

"""Running NumPy and Polars work on several threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8


def prefetch(items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, none of which is None, while another thread makes the next one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def in_background(function: Callable[[], Result]) -> Callable[[], Result]:
    """Start `function` on another thread, and return a function that waits for its result."""
    future = (pool := ThreadPoolExecutor(1)).submit(function)
    pool.shutdown(wait=False)
    return future.result


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], max_threads: int = MAX_THREADS
) -> list[Result]:
    """Return `function` of each item. If several raise, the first one's error is raised."""
    if min(len(items), max_threads) < 2:
        return list(map(function, items))
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, max_threads, MAX_THREADS))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)

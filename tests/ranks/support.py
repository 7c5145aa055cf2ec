"""Ranks as threads that run one at a time, so that a sharded program is tested in one process."""

import threading
from concurrent.futures import ThreadPoolExecutor

from netcli.system.ranks import Ranks


class Rendezvous:
    def __init__(self, count):
        self.lock, self.barrier = threading.Lock(), threading.Barrier(count, timeout=60)
        self.values = [None] * count


class ThreadRanks(Ranks):
    def __init__(self, index, rendezvous):
        self.index, self.count, self.rendezvous = index, len(rendezvous.values), rendezvous
        self.sent = []  # the bytes of each all-reduce

    def all_gather(self, value):
        rendezvous = self.rendezvous
        rendezvous.values[self.index] = value
        rendezvous.lock.release()
        try:
            rendezvous.barrier.wait()
            values = list(rendezvous.values)
            rendezvous.barrier.wait()
        finally:
            rendezvous.lock.acquire()
        return values

    def all_reduce_sum(self, array):
        partials = self.all_gather(array.copy())
        assert {(x.shape, x.dtype) for x in partials} == {(array.shape, array.dtype)}
        array[...] = sum(partials)
        self.sent.append(array.nbytes)

    def all_reduce_max(self, number):
        return max(self.all_gather(number))


def on_ranks(count, function):
    """Run `function(ranks)` on `count` ranks, and return each one's result."""
    rendezvous = Rendezvous(count)

    def run(index):
        try:
            with rendezvous.lock:
                return function(ThreadRanks(index, rendezvous))
        except BaseException:
            rendezvous.barrier.abort()
            raise

    with ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(run, index) for index in range(count)]
    futures.sort(key=lambda future: isinstance(future.exception(), threading.BrokenBarrierError))
    return [future.result() for future in futures]

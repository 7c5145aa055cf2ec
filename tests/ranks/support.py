"""Ranks as threads that run one at a time, so that a sharded program is tested in one process."""

import pickle
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import permutations
from queue import SimpleQueue

import numpy as np

from netcli.system.ranks import Ranks


class Rendezvous:
    def __init__(self, count):
        self.lock, self.barrier = threading.Lock(), threading.Barrier(count, timeout=60)
        self.values = [None] * count
        self.mail = {pair: SimpleQueue() for pair in permutations(range(count), 2)}


class ThreadRanks(Ranks):
    """What is started runs as late as it may, or else at once: a buffer must last for both."""

    def __init__(self, index, rendezvous, is_lazy):
        self.index, self.count, self.rendezvous = index, len(rendezvous.values), rendezvous
        self.sent = []  # the bytes of each all-reduce
        self.traffic = 0  # the bytes that it has sent in any other way
        self.is_lazy, self.started, self.is_running = is_lazy, deque(), False

    def start(self, communicate, nbytes):
        self.started.append(communicate)
        if not self.is_lazy:
            self.wait()

    def wait(self, pending=0):
        while len(self.started) > pending and not self.is_running:
            self.is_running = True
            self.started.popleft()()
            self.is_running = False

    @contextmanager
    def letting_others_run(self):
        self.wait()
        self.rendezvous.lock.release()
        try:
            yield
        finally:
            self.rendezvous.lock.acquire()

    def all_gather(self, value):
        rendezvous = self.rendezvous
        with self.letting_others_run():
            rendezvous.values[self.index] = value
            rendezvous.barrier.wait()
            values = list(rendezvous.values)
            rendezvous.barrier.wait()
        return values

    def run_and_broadcast(self, function):
        own = function() if self.is_root else None
        shared = self.all_gather(pickle.dumps(own))[0]
        return own if self.is_root else pickle.loads(shared)

    def all_reduce_sum(self, array):
        partials = self.all_gather(array.copy())
        assert {(x.shape, x.dtype) for x in partials} == {(array.shape, array.dtype)}
        array[...] = sum(partials)
        self.sent.append(array.nbytes)

    def all_reduce_max(self, number):
        return max(self.all_gather(number))

    def reduce_scatter(self, whole, own, bounds):
        own[...] = sum(self.all_to_all(np.split(whole, bounds[1:-1])))

    def all_gather_into(self, own, whole, bounds):
        whole[...] = np.concatenate(self.all_to_all([own] * self.count))

    def all_to_all(self, values):
        messages = [pickle.dumps(x) for x in values]
        self.traffic += sum(map(len, messages)) - len(messages[self.index])
        return [pickle.loads(each[self.index]) for each in self.all_gather(messages)]

    def send(self, array, rank):
        """It blocks until the message is taken, as MPI may."""
        self.traffic += array.nbytes
        with self.letting_others_run():
            self.rendezvous.mail[self.index, rank].put((array.copy(), taken := threading.Event()))
            assert taken.wait(60)

    def receive(self, array, rank):
        with self.letting_others_run():
            sent, taken = self.rendezvous.mail[rank, self.index].get(timeout=60)
        assert (sent.shape, sent.dtype) == (array.shape, array.dtype)
        array[...] = sent
        taken.set()


def on_ranks(count, function, is_lazy=True):
    """Run `function(ranks)` on `count` ranks, and return each one's result."""
    rendezvous = Rendezvous(count)

    def run(index):
        try:
            with rendezvous.lock:
                return function(ThreadRanks(index, rendezvous, is_lazy))
        except BaseException:
            rendezvous.barrier.abort()
            raise

    with ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(run, index) for index in range(count)]
    futures.sort(key=lambda future: isinstance(future.exception(), threading.BrokenBarrierError))
    return [future.result() for future in futures]

"""Ranks as threads that take turns, so that a divided program can be tested in one process."""

import threading
from concurrent.futures import ThreadPoolExecutor

from netcli.system.ranks import Ranks


class Meeting:
    def __init__(self, count):
        self.turn, self.barrier = threading.Lock(), threading.Barrier(count, timeout=60)
        self.values = [None] * count


class ThreadRanks(Ranks):
    def __init__(self, index, meeting):
        self.index, self.count, self.meeting = index, len(meeting.values), meeting
        self.sent = []  # the bytes of each sum

    def gathered(self, value):
        meeting = self.meeting
        meeting.values[self.index] = value
        meeting.turn.release()
        try:
            meeting.barrier.wait()
            values = list(meeting.values)
            meeting.barrier.wait()
        finally:
            meeting.turn.acquire()
        return values

    def add_up(self, array):
        terms = self.gathered(array.copy())
        assert {(x.shape, x.dtype) for x in terms} == {(array.shape, array.dtype)}
        array[...] = sum(terms)
        self.sent.append(array.nbytes)

    def most(self, number):
        return max(self.gathered(number))


def on_ranks(count, function):
    """What `function(ranks)` gives on each."""
    meeting = Meeting(count)

    def run(index):
        try:
            with meeting.turn:
                return function(ThreadRanks(index, meeting))
        except BaseException:
            meeting.barrier.abort()
            raise

    with ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(run, index) for index in range(count)]
    futures.sort(key=lambda future: isinstance(future.exception(), threading.BrokenBarrierError))
    return [future.result() for future in futures]

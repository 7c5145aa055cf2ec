"""Ranks as threads that run one at a time, so that a sharded program is tested in one process."""

import pickle
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import permutations
from queue import SimpleQueue

import numpy as np
import pytest

from netcli.backends import load_backend
from netcli.evaluation.monitor import numbers_in
from netcli.system.parallelism import Parallelism
from netcli.system.ranks import SINGLE_PROCESS, Ranks
from netcli.system.streamed import ShardedArray
from netcli.training.parallelism import partitioned
from netcli.training.project import Project
from netcli.training.trainer import Trainer

MODES = {
    "optimizer": Parallelism(uses_pipeline=False),
    "weights": Parallelism(shards_weights=True, uses_pipeline=False),
    "pipeline": Parallelism(uses_pipeline=True),
}


class Rendezvous:
    def __init__(self, count):
        self.lock, self.barrier = threading.Lock(), threading.Barrier(count, timeout=60)
        self.values = [None] * count
        self.mail = {pair: SimpleQueue() for pair in permutations(range(count), 2)}


class ThreadRanks(Ranks):
    """Lazy ones are as on a network, and run what is started as late as they may."""

    def __init__(self, index, rendezvous, is_lazy):
        self.index, self.count, self.rendezvous = index, len(rendezvous.values), rendezvous
        self.sent = []  # the bytes of each all-reduce
        self.traffic = 0  # the bytes that it has sent in any other way
        self.shares_memory = not is_lazy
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


def run_steps(config, ranks, device="reference", steps=2, mode="optimizer"):
    backend = load_backend(device, 1)
    trainer = Trainer(partitioned(Project.load(config, ranks=ranks), backend, MODES[mode]), backend)
    trainer.shuffle(1)
    trainer.run(steps)
    return trainer


def whole_state(trainers):
    """Join the ranks' shards. What is not sharded must be the same on them all."""
    state = {name: trainers[0].arrays[name] for name in ("progress/loss", "progress/steps")}
    for name, first in trainers[0].saved_state.items():
        parts = [each.saved_state[name] for each in trainers]
        if isinstance(first, ShardedArray):
            state[name] = np.concatenate([x.local.ravel() for x in parts]).reshape(first.shape)
        else:
            assert all((x == first).all() for x in parts), name
            state[name] = first
    return state


def validate(trainer):
    split = trainer.project.dataset.validation or trainer.project.dataset.train
    return numbers_in(trainer.scorer.measure(trainer.weights | trainer.prior_calibration, split))


def assert_matches_one_process(config, count, device="reference", steps=2, mode="optimizer"):
    alone = run_steps(config, SINGLE_PROCESS, steps=steps)
    expected, scores = whole_state([alone]), validate(alone)

    def run(ranks):
        trainer = run_steps(config, ranks, device, steps, mode)
        assert validate(trainer) == pytest.approx(scores, rel=1e-8, nan_ok=True)
        return trainer

    for is_lazy in (True, False)[: 1 + (device == "cpu")]:
        found = whole_state(trainers := on_ranks(count, run, is_lazy))
        assert found.keys() == expected.keys()
        for name, array in expected.items():
            np.testing.assert_allclose(found[name], array, 1e-8, 1e-11, err_msg=name)
    return trainers[0]

from dataclasses import dataclass

import numpy as np
import pytest

from netcli.training import saver
from netcli.training.saver import MAX_DELAY_SECONDS, MAX_UNSAVED_SECONDS, Saver


@dataclass
class State:
    arrays: dict
    is_sharded: bool = False


class Folder:
    """A fake run folder and clock, where each write takes one second."""

    def __init__(self):
        self.now, self.writes = 0, []

    def perf_counter(self):
        return self.now

    def record(self, rows, last, best):
        self.now += 1
        self.writes.append((rows, int(last.arrays["w"]), best and int(best.arrays["w"])))


@pytest.fixture
def folder(monkeypatch):
    monkeypatch.setattr(saver, "time", folder := Folder())
    return folder


def run(folder, seconds_an_epoch, are_best):
    saver, weight = Saver(folder), np.array(0)
    for number, is_best in enumerate(are_best, 1):
        folder.now += seconds_an_epoch
        weight[...] = number
        saver.add(State({"w": weight}), [number], is_best)
    weight[...] = -1  # as when a run diverges in its next epoch
    saver.flush()
    return folder.writes


def test_an_epoch_is_written_as_it_ends_however_slow_the_disk(folder):
    writes = run(folder, MAX_DELAY_SECONDS, [True, False, True])
    assert writes == [([1], 1, 1), ([2], 2, None), ([3], 3, 3)]


def test_very_short_epochs_are_written_together_and_none_is_lost(folder):
    writes = run(folder, MAX_DELAY_SECONDS / 4, [True, True, True, False, False, True, False])
    assert writes == [([1], 1, 1), ([2, 3, 4, 5], 5, 3), ([6, 7], 7, 6)]


def test_a_pending_epoch_is_flushed_during_a_slow_next_epoch(folder):
    saver = Saver(folder)
    for number in (1, 2):
        saver.add(State({"w": np.array(number)}), [number])
    saver.flush_if_due()
    assert saver.has_pending
    folder.now += MAX_DELAY_SECONDS
    saver.flush_if_due()
    assert not saver.has_pending and not saver.is_stale
    folder.now += MAX_UNSAVED_SECONDS
    assert saver.is_stale

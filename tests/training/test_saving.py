from dataclasses import dataclass

import numpy as np
import pytest

from netcli.training import saving
from netcli.training.saving import WORK_A_WRITE, Saver


@dataclass
class State:
    arrays: dict


class Folder:
    """A write takes one second of its own clock."""

    def __init__(self):
        self.now, self.writes = 0, []

    def perf_counter(self):
        return self.now

    def record(self, rows, last, best):
        self.now += 1
        self.writes.append((rows, int(last.arrays["w"]), best and int(best.arrays["w"])))


@pytest.fixture
def folder(monkeypatch):
    monkeypatch.setattr(saving, "time", folder := Folder())
    return folder


def run(folder, seconds_an_epoch, are_best):
    saver, weight = Saver(folder), np.array(0)
    for number, is_best in enumerate(are_best, 1):
        folder.now += seconds_an_epoch
        weight[...] = number
        saver.add(number, State({"w": weight}), is_best, is_final=False)
    weight[...] = -1  # as when a run is interrupted in its next epoch
    saver.flush()
    return folder.writes


def test_a_long_epoch_is_written_as_it_ends(folder):
    assert run(folder, WORK_A_WRITE, [True, False, True]) == [
        ([1], 1, 1),
        ([2], 2, None),
        ([3], 3, 3),
    ]


def test_short_epochs_are_written_together_and_none_is_lost(folder):
    writes = run(folder, WORK_A_WRITE / 4, [True, True, True, False, False, True, False])
    assert writes == [([1], 1, 1), ([2, 3, 4, 5], 5, 3), ([6, 7], 7, 6)]


def test_ctrl_c_during_a_copy_loses_no_earlier_epoch(folder):
    class Interrupting:
        nbytes = 8

        def copy(self):
            raise KeyboardInterrupt

    saver = Saver(folder)
    for number in (1, 2):
        saver.add(number, State({"w": np.array(number)}), is_best=True, is_final=False)
    with pytest.raises(KeyboardInterrupt):
        saver.add(3, State({"w": Interrupting()}), is_best=True, is_final=False)
    saver.flush()
    assert folder.writes == [([1], 1, 1), ([2], 2, 2)]

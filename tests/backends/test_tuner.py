from collections import Counter

import pytest

from netcli.backends.cpu.tuner import ThreadTuner
from netcli.training.loop import steps_per_call


def steps_by_threads(tuner, milliseconds, calls=600, longest_call=10**6):
    """Count the steps run at each thread count, where a step takes `milliseconds(threads)`.

    The calls are steps_per_call as in training.
    """
    taken, steps = Counter(), 1
    for _ in range(calls):
        taken[tuner.threads] += steps
        tuner.record(steps, seconds := steps * milliseconds(tuner.threads) / 1000)
        steps = min(steps_per_call(steps, seconds), longest_call)
    return taken


@pytest.mark.parametrize("longest_call", [3, 10**6])
@pytest.mark.parametrize(
    ("max_threads", "best"), [(16, 16), (16, 4), (16, 1), (6, 3), (2, 1), (1, 1)]
)
def test_nearly_every_step_runs_on_the_fastest_number_of_threads(max_threads, best, longest_call):
    def milliseconds(threads):
        return (1 / threads + threads / best**2) / 2

    taken = steps_by_threads(ThreadTuner(max_threads), milliseconds, 30_000, longest_call)
    assert taken[best] > 0.96 * taken.total()


@pytest.mark.parametrize("alone", [1, 7, 9, 12, 100])
def test_the_thread_count_recovers_once_the_machine_is_idle(alone):
    tuner = ThreadTuner(2)
    assert steps_by_threads(tuner, lambda threads: 4 * threads).most_common(1)[0][0] == 1
    assert steps_by_threads(tuner, lambda threads: alone / threads, 2000).most_common(1)[0][0] == 2


def test_the_thread_count_follows_the_machines_load():
    tuner = ThreadTuner(8)
    assert steps_by_threads(tuner, lambda threads: threads).most_common(1)[0][0] == 1
    assert steps_by_threads(tuner, lambda threads: 1 / threads).most_common(1)[0][0] == 8


def test_a_slow_step_keeps_all_its_threads():
    assert steps_by_threads(ThreadTuner(4), lambda threads: 200 / threads).keys() == {4}

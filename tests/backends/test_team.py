from collections import Counter

import pytest

from netcli.backends.cpu.team import Team


def steps_by_size(team, seconds, calls=300):
    """`seconds` gives a step's time for each number of threads."""
    taken = Counter()

    def timed(threads, steps):
        taken[threads] += steps
        return steps * seconds(threads)

    for _ in range(calls):
        team.run(21, timed)
    assert taken.total() == 21 * calls
    return taken


@pytest.mark.parametrize(("most", "best"), [(16, 16), (16, 4), (16, 1), (6, 3), (2, 1), (1, 1)])
def test_nearly_every_step_runs_on_the_fastest_number_of_threads(most, best):
    taken = steps_by_size(Team(most), lambda threads: 1 / threads + threads / best**2)
    assert taken[best] > 0.96 * taken.total()


def test_it_follows_a_change_in_the_machines_load():
    team = Team(8)
    steps_by_size(team, lambda threads: threads)
    assert team.size == 1
    steps_by_size(team, lambda threads: 1 / threads)
    assert team.size == 8


def test_a_call_of_few_steps_is_never_split():
    team, calls = Team(4), []
    for _ in range(100):
        team.run(3, lambda threads, steps: calls.append((threads, steps)))
    assert calls == [(4, 3)] * 100

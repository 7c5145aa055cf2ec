"""How many threads run a program: as many as make it fastest, found by trying as it runs.

What it costs to hand a small model's weights from core to core differs tenfold between machines,
and changes with their load. The results are the same for any number, so trying is free of risk.
"""

from collections.abc import Callable

FEWEST_STEPS = 4  # in each half of a trial
LONGEST_WAIT = 64  # calls between trials
MARGIN = 0.95  # a rival must be clearly faster, as timings are noisy


class Team:
    def __init__(self, most: int) -> None:
        self._sizes = sorted(
            {-(-most // (1 << halvings)) for halvings in range(most.bit_length() + 1)}
        )
        self._choice = len(self._sizes) - 1
        self._direction = -1  # in which the next rival lies
        self._wait = self._calls = 1

    @property
    def size(self) -> int:
        return self._sizes[self._choice]

    def run(self, steps: int, timed: Callable[[int, int], float]) -> None:
        """`timed(threads, steps)` takes some of the steps, and returns their seconds."""
        if steps >= 2 * FEWEST_STEPS and len(self._sizes) > 1:
            self._calls -= 1
        if self._calls:
            timed(self.size, steps)
            return
        if self._choice + self._direction not in range(len(self._sizes)):
            self._direction *= -1
        half, rival = steps // 2, self._choice + self._direction
        usual = timed(self.size, steps - half) / (steps - half)
        if timed(self._sizes[rival], half) / half < MARGIN * usual:
            self._choice, self._wait = rival, 1
        else:
            self._direction, self._wait = -self._direction, min(2 * self._wait, LONGEST_WAIT)
        self._calls = self._wait

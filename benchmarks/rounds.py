"""Repeat measurements in turns, so that a change in the machine's load touches them all."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Timing:
    """One time for each round."""

    samples: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The range of the samples, as a fraction of their median."""
        return (max(self.samples) - min(self.samples)) / self.median


def interleave(
    entries: Sequence[Entry], measure: Callable[[Entry], float], rounds: int
) -> dict[Entry, Timing]:
    """Measure each entry once a round. The order rotates, so that none always goes first."""
    timings = {entry: Timing([]) for entry in entries}
    for turn in range(rounds):
        first = turn % len(entries)
        for entry in [*entries[first:], *entries[:first]]:
            timings[entry].samples.append(measure(entry))
    return timings

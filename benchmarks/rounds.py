"""Interleaves repeated measurements, so that a change in machine load affects them all alike."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import click

from benchmarks.processes import ProcessFailure

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Samples:
    """One value for each round."""

    values: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def spread(self) -> float:
        """The range of the values, as a fraction of their median."""
        return (max(self.values) - min(self.values)) / self.median


def ratio(numerator: Samples | None, denominator: Samples | None) -> float | None:
    return numerator.median / denominator.median if numerator and denominator else None


def interleave(
    entries: Sequence[Entry], measure: Callable[[Entry], float], rounds: int
) -> dict[Entry, Samples | None]:
    """Measure each entry once a round. The order rotates, so that none always goes first.

    An entry whose process fails takes no more turns, and its result is None.
    """
    results: dict[Entry, Samples | None] = {entry: Samples([]) for entry in entries}
    for turn in range(rounds):
        first = turn % len(entries)
        for entry in [*entries[first:], *entries[:first]]:
            try:
                if samples := results[entry]:
                    samples.values.append(measure(entry))
            except ProcessFailure as failure:
                click.echo(failure.message, err=True)
                results[entry] = None
    return results


def warmed(measure: Callable[[Entry], float]) -> Callable[[Entry], float]:
    """Wrap `measure` to do one warm-up run per entry, which fills the kernel and file caches."""
    seen: set[Entry] = set()

    def measure_when_warm(entry: Entry) -> float:
        if entry not in seen:
            seen.add(entry)
            measure(entry)
        return measure(entry)

    return measure_when_warm

"""Finds the dependencies between launches from the memory that each reads and writes."""

import bisect
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from netcli.backends.cuda.device import Launch, Pointer


class _Users(NamedTuple):
    """The launch that last wrote a range of addresses, and those that have read it since."""

    writers: tuple[int, ...]  # none or one
    readers: list[int]


class _Memory:
    """The address space, split into ranges that have the same users."""

    def __init__(self) -> None:
        self._starts, self._users = [0], [_Users((), [])]

    def read(self, pointer: Pointer, launch: int) -> set[int]:
        """Record the access, and return the launches that it must follow."""
        users = self._users[self._ranges_of(pointer)]
        for each in users:
            each.readers.append(launch)
        return {writer for each in users for writer in each.writers}

    def write(self, pointer: Pointer, launch: int) -> set[int]:
        """Record the access, and return the launches that it must follow."""
        users = self._users[ranges := self._ranges_of(pointer)]
        if users:
            self._starts[ranges], self._users[ranges] = [pointer.address], [_Users((launch,), [])]
        return {other for each in users for other in (*each.writers, *each.readers)}

    def _ranges_of(self, pointer: Pointer) -> slice:
        return slice(
            self._split_at(pointer.address), self._split_at(pointer.address + pointer.nbytes)
        )

    def _split_at(self, address: int) -> int:
        """Start a range at `address`, and return its position."""
        at = bisect.bisect_left(self._starts, address)
        if self._starts[at : at + 1] != [address]:
            writers, readers = self._users[at - 1]
            self._starts.insert(at, address)
            self._users.insert(at, _Users(writers, list(readers)))
        return at


def dependencies(launches: Sequence[Launch]) -> list[list[int]]:
    """Return, for each launch, the earlier ones that it must wait for, omitting implied ones."""
    memory, ancestors, found = _Memory(), list[int](), []
    for number, launch in enumerate(launches):
        earlier = {x for pointer in launch.reads for x in memory.read(pointer, number)}
        earlier |= {x for pointer in launch.writes for x in memory.write(pointer, number)}
        direct, reached = _transitive_reduction(earlier - {number}, ancestors)
        found.append(direct)
        ancestors.append(reached)
    return found


def _transitive_reduction(
    earlier: Iterable[int], ancestors: Sequence[int]
) -> tuple[list[int], int]:
    """Drop each launch that another already waits for. Also return all ancestors, as a bitset."""
    direct, reached = [], 0
    for number in sorted(earlier, reverse=True):
        if not reached >> number & 1:
            direct.append(number)
            reached |= ancestors[number] | 1 << number
    return direct, reached

"""A way to divide programs among ranks, and with them the variables that last between runs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from netcli.compiler.sharding.step_time import Speeds, step_seconds
from netcli.graph import Node, Origin, Program, made_by, variable
from netcli.system.ranks import Ranks

Bounds = tuple[int, ...]  # rank `i` holds the rows from `bounds[i]` up to `bounds[i + 1]`


class LocalProgram(NamedTuple):
    """One rank's program. Its outputs are whole, and may be followed by some of no meaning."""

    program: Program
    all_gather_origins: list[Origin]  # of the ops that mix rows, and so need the other ranks'


@dataclass(frozen=True)
class Partition:
    """The partition of a single process. A variable that has no `bounds` is on every rank."""

    ranks: Ranks
    bounds: Mapping[str, Bounds] = field(default_factory=dict)  # by name

    @property
    def name(self) -> str:
        """What it divides, as the command line calls that."""
        return ""

    def local_program(self, program: Program, batch: int) -> LocalProgram:
        """Derive this rank's program from one that has a marked batch of so many rows."""
        return LocalProgram(program, [])

    def step_seconds(self, program: Program, batch: int, speeds: Speeds) -> float:
        """Estimate the time that the ranks take to run `program` together."""
        return step_seconds([self.local_program(program, batch).program], speeds)

    def local_bytes(self, variables: Iterable[Node], rank: int | None = None) -> int:
        return sum(self.local_variable(x, rank).nbytes for x in variables)

    def max_local_bytes(self, variables: Collection[Node]) -> int:
        """Return the most that any rank holds of them."""
        return max(self.local_bytes(variables, rank) for rank in range(self.ranks.count))

    def local_rows(self, batch: int) -> range:
        """Return the rows of a batch that this rank reads."""
        return range(batch)

    def local_variable(self, x: Node, rank: int | None = None) -> Node:
        """Return what a rank holds of `x`: if that is sharded, a matrix of some of its rows."""
        if not (bounds := self.bounds.get(name := x.attributes["name"])):
            return x
        start, stop = bounds[self.ranks.index if rank is None else rank :][:2]
        with made_by(x.origin):
            return variable(name, (stop - start, x.size // bounds[-1]), x.dtype)

"""A plan as a table of words for the runner. A loop's kernels are listed once for each turn.

    wave:      where it ends, then its sweeps
    sweep:     where it ends, slabs, stride, first share, shares, depth, then its calls
    call:      where it ends, the kernel's address, chunks, its clock's address, then arguments
    argument:  an address, 0 and 0; or an offset in scratch, a slab's bytes and its sweep's depth

Each end is counted in words from the start of its record. A sweep within another is a call with no
clock, to the function that runs waves, and is followed by a wave in place of arguments.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from netcli.compiler import Plan
from netcli.compiler.addresses import Locate, locator, within_loop
from netcli.compiler.bands import Band, shared_out
from netcli.compiler.exchanges import Exchange
from netcli.compiler.kernels import Kernel
from netcli.compiler.plan import Repeat
from netcli.compiler.sweeps import Sweep
from netcli.compiler.waves import Wave
from netcli.graph import Node

NO_CLOCK = -1


@dataclass(frozen=True)
class _Scratch:
    """What the sweeps that are under way hold, each after the one around it."""

    arguments: Mapping[Node, tuple[int, int, int]] = field(default_factory=dict)
    size: int = 0
    depth: int = 0

    def and_that_of(self, sweep: Sweep) -> "_Scratch":
        own = {
            x: (self.size + offset, x.nbytes // sweep.slabs, self.depth)
            for x, offset in sweep.scratch.offsets.items()
        }
        return _Scratch({**self.arguments, **own}, self.size + sweep.scratch.size, self.depth + 1)


class Table:
    def __init__(
        self, plan: Plan, addresses: Mapping[str, int], run_shares: int, threads: int
    ) -> None:
        """`addresses` gives that of each kernel, by its source."""
        self._addresses, self._run_shares, self._threads = addresses, run_shares, threads
        self.words: list[int] = []
        self.waves: list[tuple[int, int]] = []  # the first word of each, and its shares
        self.exchanges: list[tuple[int, Exchange, int]] = []  # the next wave, and an offset
        self.slots: dict[Node | None, list[int]] = defaultdict(list)  # that lack this one's address
        self.clocks: dict[Kernel, list[int]] = defaultdict(list)  # that lack its clock's address
        self.traffic: dict[Kernel, int] = defaultdict(int)  # bytes, in all its calls
        self._add_waves(plan.setup, plan, locator(plan))
        self.setup_waves = len(self.waves)
        self._add_waves(plan.waves, plan, locator(plan))

    @contextmanager
    def _record(self, *fields: int) -> Iterator[None]:
        start = len(self.words)
        self.words += [0, *fields]
        yield
        self.words[start] = len(self.words) - start

    def _add_waves(self, waves: Sequence[Wave], plan: Plan, locate: Locate) -> None:
        for wave in waves:
            if bands := [band for band in wave if not band.runs_alone]:
                self._add_wave(bands, plan, [locate])
            for kernel in (band.kernels[0] for band in wave):
                if isinstance(kernel, Repeat):
                    self._add_loop(kernel, locate)
                elif isinstance(kernel, Exchange):
                    self.exchanges.append((len(self.waves), kernel, locate(kernel.buffer).offset))

    def _add_loop(self, loop: Repeat, outside: Locate) -> None:
        self._add_waves(loop.start.waves, loop.start, within_loop(loop, loop.start, outside))
        self._add_waves(loop.body.setup, loop.body, within_loop(loop, loop.body, outside))
        turns = [within_loop(loop, loop.body, outside, turn) for turn in loop.turns]
        if loop.is_one_band:
            self._add_wave(loop.body.waves[0], loop.body, turns)
        for locate in () if loop.is_one_band else turns:
            self._add_waves(loop.body.waves, loop.body, locate)

    def _add_wave(self, bands: Sequence[Band], plan: Plan, turns: Sequence[Locate]) -> None:
        shares = shared_out(bands, self._threads)
        self.waves.append((len(self.words), max(each.stop for each in shares.values())))
        with self._record():
            for band in bands:
                self._add_sweep(plan.sweeps[band], shares[band], turns, _Scratch())

    def _add_sweep(
        self, sweep: Sweep, shares: range, turns: Sequence[Locate], around: _Scratch
    ) -> None:
        scratch = around.and_that_of(sweep)
        with self._record(sweep.slabs, sweep.stride, shares.start, len(shares), around.depth):
            for locate, part in ((locate, part) for locate in turns for part in sweep.parts):
                if isinstance(part, Kernel):
                    self._add_call(part, locate, scratch)
                    continue
                with self._record(self._run_shares, part.slabs, NO_CLOCK), self._record():
                    self._add_sweep(part, range(part.slabs), [locate], scratch)

    def _add_call(self, kernel: Kernel, locate: Locate, scratch: _Scratch) -> None:
        with self._record(self._addresses[kernel.code.source], kernel.code.chunks, 0):
            self.clocks[kernel].append(len(self.words) - 1)
            for node in kernel.code.arguments:
                if node in scratch.arguments:
                    self.words += scratch.arguments[node]
                else:
                    leaf, offset = locate(node)
                    self.slots[leaf].append(len(self.words))
                    self.words += [offset, 0, 0]
                    self.traffic[kernel] += kernel.bytes_of(node)

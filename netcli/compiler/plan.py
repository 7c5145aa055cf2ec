"""The compiler's passes, in order, and the plan that they make."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from netcli.compiler.arena import Arena, Within, lay_out_nested
from netcli.compiler.bands import Band
from netcli.compiler.collectives import bundled
from netcli.compiler.exchanges import Exchange
from netcli.compiler.fusion import Stage, copied, fuse, storage
from netcli.compiler.kernels import Kernel, Rendered, group
from netcli.compiler.loops import Window, loop_programs, merge_loops, trim_loops
from netcli.compiler.nests import nest_of
from netcli.compiler.partials import partials
from netcli.compiler.schedule import in_place, schedule, split_setup
from netcli.compiler.simplify import simplify
from netcli.compiler.sweeps import Sweep, Sweeper, uses_of
from netcli.compiler.waves import Wave, across_turns, arrange
from netcli.graph import Node, Program, Rules, made_by
from netcli.graph.forms import Collective
from netcli.graph.loops import fresh_variable
from netcli.graph.traversal import expand_composites

CALL_BYTES = 1000  # about what a backend takes to list one call


@dataclass(frozen=True)
class Target:
    """What the compiler must know of a device."""

    lowering: Rules  # rewrites tuned ops into those that the device has kernels for
    render: Callable[[Kernel], Rendered]
    threads: int | None  # that share out bands; None where each kernel has the whole device


@dataclass(frozen=True)
class Plan:
    """A value lies in the arena, a sweep's scratch, the variable it overwrites, or a leaf."""

    steady: Collection[Node]
    setup: Sequence[Wave]  # what depends on those variables alone
    waves: Sequence[Wave]
    sweeps: Mapping[Band, Sweep]
    arena: Arena
    overwrites: Mapping[Node, Node]
    outputs: Sequence[Node]

    @property
    def kernels(self) -> list[Kernel]:
        return [kernel for wave in (*self.setup, *self.waves) for kernel in _kernels_in(wave)]

    @cached_property
    def scratch_bytes(self) -> int:
        """For each thread."""
        loops = [kernel for kernel in self.kernels if isinstance(kernel, Repeat)]
        inner = [plan.scratch_bytes for loop in loops for plan in (loop.start, loop.body)]
        return max([0, *inner, *(sweep.size for sweep in self.sweeps.values())])

    def bytes_for(self, threads: int) -> int:
        """The memory that it needs besides its variables."""
        return self.arena.size + threads * self.scratch_bytes + CALL_BYTES * self.calls_in_loops

    @property
    def calls_in_loops(self) -> int:
        """A backend lists a loop's kernels once for each turn."""
        bodies = [(len(k.turns), k.body) for k in self.kernels if isinstance(k, Repeat)]
        return sum(turns * (len(body.kernels) + body.calls_in_loops) for turns, body in bodies)

    @property
    def distinct_kernels(self) -> list[Kernel]:
        """Those to compile: a loop's are listed once."""
        found: list[Kernel] = []
        for kernel in self.kernels:
            if isinstance(kernel, Repeat):
                found += kernel.start.distinct_kernels + kernel.body.distinct_kernels
            elif kernel.code.source:
                found.append(kernel)
        return found


@dataclass(eq=False, kw_only=True)
class Repeat(Kernel):
    """A loop: `start` and the setup of `body` run once, then its waves for each of `turns`.

    The body's arena is `workspace`.
    """

    turns: range
    start: Plan
    body: Plan
    windows: Mapping[Node, Window]
    workspace: Node

    @cached_property
    def results(self) -> list[Node]:
        return [*self.stages[0].results, self.workspace]

    @property
    def is_one_band(self) -> bool:
        """Whether a thread can take its rows through every turn, with no barrier."""
        return any(band.effort.turns > 1 for wave in self.body.waves for band in wave)


def make_plan(program: Program, target: Target, turns: int = 1) -> Plan:
    """`turns` says how often the program runs as the body of a loop."""
    # Lowering looks through its operands, so they are simplified first.
    program = program.with_results(expand_composites(program.results)).rewritten(simplify)
    program = program.rewritten(simplify | target.lowering | partials)
    program = _with_own_memory(bundled(trim_loops(merge_loops(program))))
    replaces = {storage(value): variable for variable, value in program.updates.items()}
    kernels = [_planned(kernel, target) for kernel in group(fuse(program.results), replaces)]
    kernels = schedule(kernels, replaces)
    overwrites = in_place(kernels, replaces)
    for value, variable in replaces.items():
        if value not in overwrites:
            kernels.append(_planned(_write_back(value, variable), target))
            overwrites[kernels[-1].results[0]] = variable
    exchanged = {x: at for k in kernels if isinstance(k, Exchange) for x, at in k.members.items()}
    once, often = split_setup(kernels, program.invariant, {*overwrites, *exchanged})
    setup, waves = (arrange(each, overwrites, target.threads) for each in (once, often))
    if target.threads:
        waves = across_turns(waves, overwrites, turns, target.threads)
    # What the setup leaves must outlast every run.
    made_once = {x for kernel in once for x in kernel.results}
    kept = {*map(storage, program.outputs), *(x for k in often for x in k.loads if x in made_once)}
    sweeps, arena = _memory([*setup, *waves], kept, overwrites, exchanged, target.threads)
    return Plan(program.invariant, setup, waves, sweeps, arena, overwrites, program.outputs)


def _kernels_in(wave: Wave) -> list[Kernel]:
    return [kernel for band in wave for kernel in band.kernels]


def _memory(
    waves: Sequence[Wave],
    kept: Collection[Node],
    overwrites: Mapping[Node, Node],
    exchanged: Mapping[Node, Within],
    threads: int | None,
) -> tuple[dict[Band, Sweep], Arena]:
    kernels = [kernel for wave in waves for kernel in _kernels_in(wave)]
    made = {x: kernel for kernel in kernels for x in kernel.results if x not in overwrites}
    readers = Counter(x for kernel in kernels for x in kernel.loads)
    free = {x: readers[x] for x, maker in made.items() if x not in kept and not maker.runs_alone}
    sweeper, sweeps = Sweeper(free, overwrites), {}
    for band in (band for wave in waves for band in wave):
        if threads:
            slabs, shares = band.effort.slabs, band.effort.shares(threads)
            sweeps[band] = sweeper.sweep(band.kernels, slabs, share=math.ceil(slabs / shares))
    in_scratch = set[Node]().union(*(sweep.own for sweep in sweeps.values()))
    # Threads drift apart within a wave, so nothing is reused before it ends.
    uses = [uses_of(_kernels_in(wave)) for wave in waves]
    return sweeps, lay_out_nested(uses, [x for x in made if x not in in_scratch], kept, exchanged)


def _planned(kernel: Kernel, target: Target) -> Kernel:
    """The kernel with its code. A loop and an exchange have none, and touch whole arrays."""
    if not kernel.runs_alone:
        kernel.code = target.render(kernel)
        return kernel
    is_exchange = isinstance(kernel.stages[0].main.op.form, Collective)
    kernel = Exchange.of(kernel) if is_exchange else _repeat(kernel, target)
    kernel.code = Rendered("", dict.fromkeys([*kernel.results, *kernel.loads], 1), chunks=1, work=0)
    return kernel


def _repeat(kernel: Kernel, target: Target) -> Repeat:
    loop = kernel.stages[0].main
    start, iteration, windows = loop_programs(loop)
    form = loop.attributes["body"]
    body = make_plan(iteration, target, form.length)
    return Repeat(
        kernel.stages,
        turns=range(form.length)[:: -1 if form.reverse else 1],
        start=make_plan(start, target),
        body=body,
        windows=windows,
        workspace=fresh_variable((body.arena.size,), np.dtype(np.uint8)),
    )


def _with_own_memory(program: Program) -> Program:
    """Copy each result that is a leaf, or that another result also is."""
    seen: set[Node] = set()
    results = []
    for number, result in enumerate(program.results):
        shared = storage(result) in seen or storage(result).op.form is None
        seen.add(storage(result))
        results.append(copied(result, number) if shared and result.size else result)
    unshared = program.with_results(results)
    return replace(unshared, updates={x: new for x, new in unshared.updates.items() if x.size})


def _write_back(value: Node, variable: Node) -> Kernel:
    """A late copy, for an update that could not be made in place."""
    with made_by(value.origin):
        copy = copied(value, variable.attributes["name"])
    stage = Stage(position=-1, results=[copy], computed={copy}, loads={value: True})
    return Kernel([stage], [nest_of(stage)])

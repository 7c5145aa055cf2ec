"""The compiler's passes, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from netcli.compiler.arena import Arena, lay_out
from netcli.compiler.fusion import Stage, fuse, storage
from netcli.compiler.kernels import Kernel, group
from netcli.compiler.loops import Window, loop_programs, trim_loops
from netcli.compiler.nests import nest_of
from netcli.compiler.partials import partials
from netcli.compiler.schedule import in_place, schedule
from netcli.compiler.simplify import simplify
from netcli.graph import Node, Op, Program, Rules, made_by
from netcli.graph.forms import Elementwise
from netcli.graph.loops import fresh_variable

_copy: Op[Node] = Op(
    "_copy",
    "The same values in memory of their own, one for each `tag`.",
    lambda x, tag: Node.of(_copy, [x], x.shape, x.dtype, tag=tag),
    form=Elementwise("{0}"),
)


@dataclass(frozen=True)
class Target:
    """What the compiler must know of a device."""

    lowering: Rules  # rewrites tuned ops into those that the device has kernels for


@dataclass(frozen=True)
class Plan:
    """A value lives in the arena, in the variable that it overwrites, or is a leaf's own array."""

    kernels: Sequence[Kernel]
    arena: Arena
    overwrites: Mapping[Node, Node]
    outputs: Sequence[Node]

    @property
    def distinct_kernels(self) -> list[Kernel]:
        """Those to compile: a loop's are listed once."""
        found: list[Kernel] = []
        for kernel in self.kernels:
            if isinstance(kernel, Repeat):
                found += kernel.start.distinct_kernels + kernel.body.distinct_kernels
            else:
                found.append(kernel)
        return found


@dataclass(eq=False, kw_only=True)
class Repeat(Kernel):
    """A loop: `start` runs once, then `body` for each of `turns`. Their arena is `workspace`."""

    turns: range
    start: Plan
    body: Plan
    windows: Mapping[Node, Window]
    workspace: Node

    @property
    def results(self) -> list[Node]:
        return [*super().results, self.workspace]


def make_plan(program: Program, target: Target) -> Plan:
    # Lowering looks through its operands, so they are simplified first.
    program = program.rewritten(simplify).rewritten(simplify | target.lowering | partials)
    program = _with_own_memory(trim_loops(program))
    replaces = {storage(value): variable for variable, value in program.updates.items()}
    kernels = [_planned(kernel, target) for kernel in group(fuse(program.results), replaces)]
    kernels = schedule(kernels, replaces)
    overwrites = in_place(kernels, replaces)
    for value, variable in replaces.items():
        if value not in overwrites:
            kernels.append(_write_back(value, variable))
            overwrites[kernels[-1].results[0]] = variable
    arena = lay_out(kernels, kept=set(map(storage, program.outputs)), elsewhere=overwrites)
    return Plan(kernels, arena, overwrites, program.outputs)


def _planned(kernel: Kernel, target: Target) -> Kernel:
    """The kernel itself, unless it is a loop, whose body needs a plan of its own."""
    if not (loop := kernel.stages[0].main).is_tuple:
        return kernel
    start, iteration, windows = loop_programs(loop)
    body, form = make_plan(iteration, target), loop.attributes["body"]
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
        results.append(_copy(result, number) if shared and result.size else result)
    unshared = program.with_results(results)
    return Program(
        unshared.outputs, {old: new for old, new in unshared.updates.items() if old.size}
    )


def _write_back(value: Node, variable: Node) -> Kernel:
    """A late copy, for an update that could not be made in place."""
    with made_by(value.origin):
        copy = _copy(value, variable.attributes["name"])
    stage = Stage(position=-1, results=[copy], computed={copy}, loads={value: True})
    return Kernel([stage], [nest_of(stage)])

"""The compiler's passes, in order, and the plan that they produce."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from netcli.compiler.arena import Arena, BufferSlice, plan_memory_with_slices
from netcli.compiler.barrier_groups import BarrierGroup, form_barrier_groups, fuse_across_iterations
from netcli.compiler.block_loops import BlockLoop, BlockLoopPlanner, uses_of
from netcli.compiler.buckets import bucket_all_reduces
from netcli.compiler.exchanges import Exchange
from netcli.compiler.fusion import Stage, copied, fuse, storage
from netcli.compiler.fusion_groups import FusionGroup
from netcli.compiler.kernels import (
    Kernel,
    RenderedKernel,
    Renderer,
    group_stages,
    once_per_signature,
)
from netcli.compiler.loop_nests import build_nest
from netcli.compiler.loops import Window, loop_programs, merge_loops, trim_loops
from netcli.compiler.overlap import overlap
from netcli.compiler.partial_sums import partial_sums
from netcli.compiler.schedule import find_in_place_updates, schedule, split_setup
from netcli.compiler.simplify import simplify
from netcli.compiler.strides import resolve_strides
from netcli.graph import Node, Program, Rules, made_by
from netcli.graph.forms import Collective, Tuned
from netcli.graph.loops import fresh_variable
from netcli.graph.traversal import Rule, expand_composites

MAX_REUSED_BYTES = 16 << 20  # of invariants; more stream from memory, no faster for being packed
CALL_BYTES = 1000  # roughly what a backend's table takes for one kernel call


@dataclass(frozen=True)
class Target:
    """What the compiler must know of a device."""

    lowering: Rules  # rewrites tuned ops into those that the device has kernels for
    render: Renderer
    threads: int | None  # that run fusion groups; None if each kernel gets the whole device
    fused: Rules = field(default_factory=Rules)  # replaces composites that have their own kernels
    reused: Rules = field(default_factory=Rules)  # for ops whose last operand is an invariant


@dataclass(frozen=True)
class Plan:
    """A compiled program: its kernels, their order and its memory layout.

    A value lives in the arena, in a block loop's scratch, in the variable that it overwrites, or in
    the array of a variable or constant.
    """

    invariants: Collection[Node]  # variables that seldom change between runs
    setup: Sequence[BarrierGroup]  # the kernels that depend only on the invariants
    barrier_groups: Sequence[BarrierGroup]
    block_loops: Mapping[FusionGroup, BlockLoop]
    arena: Arena
    overwrites: Mapping[Node, Node]
    outputs: Sequence[Node]

    @property
    def kernels(self) -> list[Kernel]:
        return [
            kernel
            for groups in (*self.setup, *self.barrier_groups)
            for kernel in _kernels_in(groups)
        ]

    @cached_property
    def scratch_bytes(self) -> int:
        """The scratch memory that each thread needs."""
        loops = [kernel for kernel in self.kernels if isinstance(kernel, LoopKernel)]
        inner = [plan.scratch_bytes for loop in loops for plan in (loop.start, loop.body)]
        return max([0, *inner, *(loop.size for loop in self.block_loops.values())])

    @cached_property
    def workspace_bytes(self) -> int:
        """The memory that each thread needs for a kernel's own use."""
        return max((kernel.code.workspace for kernel in self.distinct_kernels), default=0)

    def bytes_for(self, threads: int) -> int:
        """Return the memory that the plan needs besides its variables."""
        private = self.scratch_bytes + self.workspace_bytes
        return self.arena.size + threads * private + CALL_BYTES * self.calls_in_loops

    @property
    def calls_in_loops(self) -> int:
        """The number of kernel calls inside loops, which backends unroll."""
        bodies = [(len(k.iterations), k.body) for k in self.kernels if isinstance(k, LoopKernel)]
        return sum(
            iterations * (len(body.kernels) + body.calls_in_loops) for iterations, body in bodies
        )

    @property
    def distinct_kernels(self) -> list[Kernel]:
        """The kernels to compile, with those of a loop's body listed once."""
        found: list[Kernel] = []
        for kernel in self.kernels:
            if isinstance(kernel, LoopKernel):
                found += kernel.start.distinct_kernels + kernel.body.distinct_kernels
            elif kernel.code.source:
                found.append(kernel)
        return found


@dataclass(eq=False, kw_only=True)
class LoopKernel(Kernel):
    """A `scan`: `start` and the setup of `body` run once, and then `body` for each iteration.

    The body's arena is `workspace`.
    """

    iterations: range
    start: Plan
    body: Plan
    windows: Mapping[Node, Window]
    workspace: Node

    @cached_property
    def results(self) -> list[Node]:
        return [*self.stages[0].results, self.workspace]

    @property
    def is_one_fusion_group(self) -> bool:
        """Whether a thread can run every iteration on its own rows, with no barrier."""
        return any(
            group.cost.iterations > 1 for groups in self.body.barrier_groups for group in groups
        )


def make_plan(program: Program, target: Target, iterations: int = 1) -> Plan:
    """Compile `program` for `target`. For a loop's body, `iterations` is the trip count."""
    target = replace(target, render=once_per_signature(target.render))
    # Lowering looks through its operands, so they are simplified first.
    program = program.with_results(expand_composites(program.results, target.fused))
    program = program.rewritten(simplify).rewritten(_lowering_rule(program, target))
    program = _copy_aliased_results(bucket_all_reduces(trim_loops(merge_loops(program))))
    replaces = {storage(value): variable for variable, value in program.updates.items()}
    kernels = [
        _generate_code(kernel, target) for kernel in group_stages(fuse(program.results), replaces)
    ]
    kernels = overlap(schedule(kernels, replaces), replaces)
    overwrites = find_in_place_updates(kernels, replaces)
    for value, variable in replaces.items():
        if value not in overwrites:
            kernels.append(_generate_code(_write_back(value, variable), target))
            overwrites[kernels[-1].results[0]] = variable
    bucketed = {x: at for k in kernels if isinstance(k, Exchange) for x, at in k.members.items()}
    once, every_run = split_setup(kernels, program.invariant, {*overwrites, *bucketed})
    setup, barrier_groups = (
        form_barrier_groups(each, overwrites, target.threads) for each in (once, every_run)
    )
    if target.threads:
        barrier_groups = fuse_across_iterations(
            barrier_groups, overwrites, iterations, target.threads
        )
    # The setup's results must stay live across runs.
    made_once = {x for kernel in once for x in kernel.results}
    kept = {
        *map(storage, program.outputs),
        *(x for k in every_run for x in k.loads if x in made_once),
    }
    block_loops, arena = _assign_memory(
        [*setup, *barrier_groups], kept, overwrites, bucketed, target.threads
    )
    return Plan(
        program.invariant, setup, barrier_groups, block_loops, arena, overwrites, program.outputs
    )


def _lowering_rule(program: Program, target: Target) -> Rule:
    rules = simplify | target.lowering | partial_sums
    if not 0 < sum(x.nbytes for x in program.invariant) <= MAX_REUSED_BYTES:
        return rules

    def rule(node: Node) -> Node | None:
        is_tuned = isinstance(node.op.form, Tuned) and simplify(node) is None
        is_reused = is_tuned and resolve_strides(node.inputs[-1]).memory in program.invariant
        return rules(node) if not is_reused or (found := target.reused(node)) is None else found

    return rule


def _kernels_in(groups: BarrierGroup) -> list[Kernel]:
    return [kernel for group in groups for kernel in group.kernels]


def _assign_memory(
    barrier_groups: Sequence[BarrierGroup],
    kept: Collection[Node],
    overwrites: Mapping[Node, Node],
    bucketed: Mapping[Node, BufferSlice],
    threads: int | None,
) -> tuple[dict[FusionGroup, BlockLoop], Arena]:
    """Plan each fusion group's block loop and scratch, and put all other values in the arena."""
    kernels = [kernel for groups in barrier_groups for kernel in _kernels_in(groups)]
    made = {x: kernel for kernel in kernels for x in kernel.results if x not in overwrites}
    readers = Counter(x for kernel in kernels for x in kernel.loads)
    free = {
        x: readers[x]
        for x, producer in made.items()
        if x not in kept and not producer.is_standalone
    }
    planner, block_loops = BlockLoopPlanner(free, overwrites), {}
    for group in (group for groups in barrier_groups for group in groups):
        if threads:
            blocks, shards = group.cost.blocks, group.cost.shard_count(threads)
            block_loops[group] = planner.plan(
                group.kernels, blocks, shard_blocks=math.ceil(blocks / shards)
            )
    in_scratch = set[Node]().union(*(loop.arrays for loop in block_loops.values()))
    # Threads are not in step between barriers, so memory is reused only after a barrier.
    uses = [uses_of(_kernels_in(groups)) for groups in barrier_groups]
    return block_loops, plan_memory_with_slices(
        uses, [x for x in made if x not in in_scratch], kept, bucketed
    )


def _generate_code(kernel: Kernel, target: Target) -> Kernel:
    """Render the kernel. A loop or an exchange has no source, and touches whole arrays."""
    if not kernel.is_standalone:
        kernel.code = target.render(kernel)
        return kernel
    is_exchange = isinstance(kernel.stages[0].main.op.form, Collective)
    kernel = Exchange.of(kernel) if is_exchange else _plan_loop(kernel, target)
    kernel.code = RenderedKernel(
        "", dict.fromkeys([*kernel.results, *kernel.loads], 1), chunks=1, work=0
    )
    return kernel


def _plan_loop(kernel: Kernel, target: Target) -> LoopKernel:
    loop = kernel.stages[0].main
    start, iteration, windows = loop_programs(loop)
    form = loop.attributes["body"]
    body = make_plan(iteration, target, form.length)
    return LoopKernel(
        kernel.stages,
        iterations=range(form.length)[:: -1 if form.reverse else 1],
        start=make_plan(start, target),
        body=body,
        windows=windows,
        workspace=fresh_variable((body.arena.size,), np.dtype(np.uint8)),
    )


def _copy_aliased_results(program: Program) -> Program:
    """Copy each result that is a leaf, or that has the same memory as an earlier result."""
    seen: set[Node] = set()
    results = []
    for number, result in enumerate(program.results):
        shared = storage(result) in seen or storage(result).op.form is None
        seen.add(storage(result))
        results.append(copied(result, number) if shared and result.size else result)
    unshared = program.with_results(results)
    return replace(unshared, updates={x: new for x, new in unshared.updates.items() if x.size})


def _write_back(value: Node, variable: Node) -> Kernel:
    """Return a kernel that copies `value` to `variable`, where it cannot be updated in place."""
    with made_by(value.origin):
        copy = copied(value, variable.attributes["name"])
    stage = Stage(position=-1, results=[copy], computed={copy}, loads={value: True})
    return Kernel([stage], [build_nest(stage)])

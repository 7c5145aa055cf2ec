"""The kernels that communicate: one starts an exchange, and a later one waits for it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from netcli.compiler.arena import BufferSlice, aligned
from netcli.compiler.buckets import bucket
from netcli.compiler.fusion import storage
from netcli.compiler.kernels import Kernel, RenderedKernel
from netcli.graph import Array, DType, Node
from netcli.graph.forms import Collective
from netcli.graph.loops import fresh_variable
from netcli.system.ranks import Ranks


@dataclass(eq=False, kw_only=True)
class Exchange(Kernel):
    """Starts `run` on the arrays of `operands`. No kernel touches them until a `Wait` for it."""

    ranks: Ranks
    run: Callable[..., None]
    operands: Sequence[Node]
    # Of a bucket: each partial sum and its total, at the same offset in its one operand.
    members: Mapping[Node, BufferSlice] = field(default_factory=dict)
    is_overlapped: bool = False  # if not, it runs to its end at once

    @staticmethod
    def of(kernel: Kernel) -> "Exchange":
        if (node := kernel.stages[0].main).op is bucket:
            return _bucket_exchange(kernel)
        form = node.op.form
        assert isinstance(form, Collective) and form.run
        run, ranks = functools.partial(form.run, **node.attributes), node.attributes["ranks"]
        return Exchange(kernel.stages, ranks=ranks, run=run, operands=[node, *node.inputs])


@dataclass(eq=False, kw_only=True)
class Wait(Kernel):
    """Waits for the `exchanges`, after which only the last `pending` that were started go on."""

    exchanges: Sequence[Exchange]
    pending: int

    def __post_init__(self) -> None:
        self.code = RenderedKernel("", dict.fromkeys(self.loads, 1), chunks=1, work=0)

    @cached_property
    def loads(self) -> list[Node]:
        """The arrays that the exchanges use, which must therefore last until now."""
        return [*{storage(x): None for k in self.exchanges for x in (*k.loads, *k.results)}]

    @property
    def is_standalone(self) -> bool:
        return True

    @property
    def communicates(self) -> bool:
        return True


def _bucket_exchange(kernel: Kernel) -> Exchange:
    """Lay the inputs out in one buffer, so that those of a dtype are summed in one message."""
    node, offsets, spans, size = kernel.stages[0].main, {}, dict[DType, slice](), 0
    pairs = zip(node.inputs, kernel.results, strict=True)
    for partial, total in sorted(pairs, key=lambda pair: pair[0].dtype.name):
        start = spans[partial.dtype].start if partial.dtype in spans else size
        offsets[partial] = offsets[total] = size
        size += aligned(partial.nbytes)
        spans[partial.dtype] = slice(start, size)
    buffer, ranks = fresh_variable((size,), np.dtype(np.uint8)), node.attributes["ranks"]

    def run(memory: Array) -> None:
        for dtype, span in spans.items():
            ranks.all_reduce_sum(memory[span].view(dtype))

    members = {x: BufferSlice(buffer, offset) for x, offset in offsets.items()}
    return Exchange(kernel.stages, ranks=ranks, run=run, operands=[buffer], members=members)

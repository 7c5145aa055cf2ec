"""The kernel for a bucket of all-reduces, whose inputs are written into one flat buffer."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from netcli.compiler.arena import BufferSlice, aligned
from netcli.compiler.kernels import Kernel
from netcli.graph import DType, Node
from netcli.graph.loops import fresh_variable
from netcli.system.ranks import Ranks


@dataclass(eq=False, kw_only=True)
class AllReduce(Kernel):
    """A pause in the step, while `ranks` sum each of the buffer's `spans` in place."""

    ranks: Ranks
    buffer: Node
    spans: Mapping[DType, range]  # byte ranges
    members: Mapping[Node, BufferSlice]  # each partial sum and its total, at the same offset

    @staticmethod
    def of(kernel: Kernel) -> "AllReduce":
        bucket, offsets, spans, size = kernel.stages[0].main, {}, dict[DType, range](), 0
        pairs = zip(bucket.inputs, kernel.results, strict=False)
        for partial, total in sorted(pairs, key=lambda pair: pair[0].dtype.name):
            start = spans[partial.dtype].start if partial.dtype in spans else size
            offsets[partial] = offsets[total] = size
            size += aligned(partial.nbytes)
            spans[partial.dtype] = range(start, size)
        buffer = fresh_variable((size,), np.dtype(np.uint8))
        members = {x: BufferSlice(buffer, offset) for x, offset in offsets.items()}
        ranks = bucket.attributes["ranks"]
        return AllReduce(kernel.stages, ranks=ranks, buffer=buffer, spans=spans, members=members)

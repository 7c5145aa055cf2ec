"""Attention in blocks of queries, as in FlashAttention (Dao and others, 2022).

Only one block's scores exist at a time, in a thread's workspace, so memory is linear in the
context. The backward pass computes them again. Keys that a whole block cannot see are skipped.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from netcli import ops
from netcli.backends.cpu.host import host_vectors
from netcli.backends.cpu.lowering.tiling import MAX_ROWS, balanced_size, max_height
from netcli.compiler.strides import Axes, contiguous, resolve_strides
from netcli.graph import Node, Op, Rules, Shape
from netcli.graph.forms import Tuned
from netcli.ops.attention import attend, attend_gradient, optional_inputs
from netcli.ops.slicing import pad_or_crop

MIN_QUERIES = 8  # they lie across a vector's lanes
MIN_CAUSAL_BLOCKS = 4  # with fewer, little is skipped

blocked = Rules()


class Blocks(NamedTuple):
    """The sizes and settings of one kernel. A tile is its rows and its vectors."""

    queries: int
    keys: int
    depth: int
    lanes: int
    score_tile: tuple[int, int]  # keys by a block of queries
    value_tile: tuple[int, int]  # anything by depth
    causal: bool
    scale: float
    rate: float
    mask_width: int  # 1 if all queries share the mask, or 0 if there is none

    @property
    def block(self) -> int:
        return self.lanes * self.score_tile[1]

    @property
    def width(self) -> int:
        """The depth, rounded up to whole tiles."""
        panel = self.lanes * self.value_tile[1]
        return math.ceil(self.depth / panel) * panel

    def workspace(self, is_backward: bool) -> list[int]:
        """Return where each array starts, and the end. Each has room for a last tile to overrun."""
        keys, block = self.keys + MAX_ROWS, self.block + MAX_ROWS
        arrays = [keys * self.width] * 2 + [block * self.width] * 2 + [keys * self.block]
        return [0, *itertools.accumulate(arrays * (1 + is_backward))]


def _blocked_attention(inputs: list[Node], shape: Shape, /, **attributes: Any) -> Node:
    return Node.of(blocked_attention, inputs, shape, inputs[0].dtype, **attributes)


blocked_attention = Op(
    "_blocked_attention",
    "Attention on a query, a key and a value, which `strides` find in the inputs. Given a fourth, "
    "a cotangent, it gives their gradients, side by side as heads. Any mask and noise follow.",
    _blocked_attention,
    form=Tuned(),
)


def _choose_blocks(query: Node, key: Node, mask: Node | None, settings: dict[str, Any]) -> Blocks:
    host, (_, queries, _, depth) = host_vectors(), query.shape
    lanes, usual = host.lanes(query.dtype.itemsize), host.across
    across = math.ceil(queries / lanes)
    vectors = balanced_size(across, usual)
    if settings["causal"]:
        vectors = min(vectors, max(usual // 2, across // MIN_CAUSAL_BLOCKS))
    score_tile, value_tile = (
        (max_height(host.registers, x), x)
        for x in (vectors, balanced_size(math.ceil(depth / lanes), usual))
    )
    block = lanes * vectors
    mask_width = 0 if mask is None else 1 if mask.shape[1] == 1 else -(-queries // block) * block
    sizes = queries, key.shape[1], depth, lanes, score_tile, value_tile
    return Blocks(*sizes, settings["causal"], settings["scale"], settings["rate"], mask_width)


def _in_place(x: Node) -> tuple[Node, tuple[int, Axes]]:
    """Return the memory to read `x` from, and its offset and strides. Depth must be contiguous."""
    memory, start, axes = resolve_strides(x)
    if axes[-1].stride == 1 or axes[-1].extent == 1:
        return memory, (start, axes)
    return x, (0, contiguous(x.shape))


def _lower(node: Node, arrays: list[Node], others: list[Node], shape: Shape) -> Node | None:
    query, key, value, *_ = arrays
    is_empty = not (query.size and key.size)
    if is_empty or query.shape[1] < MIN_QUERIES or value.shape[-1] != key.shape[-1]:
        return None
    mask, *_ = optional_inputs(others)
    blocks = _choose_blocks(query, key, mask, dict(node.attributes))
    if mask is not None:  # as (batch, keys, queries), like the scores
        widths = [(0, 0), (0, 0), (0, blocks.mask_width - mask.shape[1])]
        others = [pad_or_crop(ops.matrix_transpose(mask), widths, False), *others[1:]]
    memories, strides = zip(*map(_in_place, arrays), strict=True)
    return blocked_attention([*memories, *others], shape, blocks=blocks, strides=strides)


def _example(x: Node) -> Node:
    x = ops.reshape(ops.tile(ops.reshape(x, -1), 2), (1, 8, 2, 3))
    return attend(x, ops.sin(x), ops.cos(x), None, None, None, True, 0.5, 0.0)


@blocked.rule(example=_example)
def attention_in_blocks(node: Node) -> Node | None:
    if node.op is not attend:
        return None
    return _lower(node, list(node.inputs[:3]), list(node.inputs[3:]), node.shape)


@blocked.rule(
    example=lambda x: attend_gradient(
        _example(x), *_example(x).inputs, None, None, None, True, 0.5, 0.0, 1
    )
)
def attention_gradients_in_blocks(node: Node) -> Node | None:
    """The three gradients are slices of one kernel's result."""
    if node.op is not attend_gradient:
        return None
    cotangent, *operands = node.inputs[:4]
    ends = np.cumsum([0, *(x.shape[2] for x in operands)]).tolist()
    shape = node.shape[0], max(x.shape[1] for x in operands), ends[-1], node.shape[3]
    together = _lower(node, [*operands, cotangent], list(node.inputs[4:]), shape)
    at = node.attributes["operand"]
    return None if together is None else together[:, : node.shape[1], ends[at] : ends[at + 1]]

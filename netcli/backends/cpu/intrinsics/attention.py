"""Attention for one head, a block of queries at a time. `lowering/attention.py` has the sizes.

Scores are held transposed, with a block's queries across the lanes, so that a softmax needs no
sums across a vector. Operands are copied to the workspace, whose rows are whole tiles wide. What
lies in that padding is computed with, but never used.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from netcli.backends.cpu.intrinsics.arithmetic import absolute, convert, split_mix, where, widen
from netcli.backends.cpu.intrinsics.declare import integers
from netcli.backends.cpu.intrinsics.frontend import inline
from netcli.backends.cpu.intrinsics.indices import index_min, lane_numbers
from netcli.backends.cpu.intrinsics.memory import load, store, transpose
from netcli.backends.cpu.intrinsics.pointers import Pointer
from netcli.backends.cpu.intrinsics.tile import multiply_tile
from netcli.backends.cpu.intrinsics.transcendental import exp
from netcli.backends.cpu.lowering.attention import Blocks
from netcli.ops.random import drop_threshold, kept_scale


class Rows(NamedTuple):
    """A matrix in memory. `next_head` is the offset of the following head's."""

    first: Pointer
    stride: int
    next_head: int = 0

    def at(self, row: Any, head: Any = 0) -> "Rows":
        return self._replace(first=self.first + row * self.stride + head * self.next_head)


class _Arrays(NamedTuple):
    """A pass's part of the workspace. The backward pass has the gradient of each in a second."""

    keys: Rows
    values: Rows
    block: Rows  # of the queries, or of the cotangent
    result: Rows  # and, before that, the block transposed
    scores: Rows

    @staticmethod
    def of(blocks: Blocks, work: Pointer, number: int) -> "_Arrays":
        starts = blocks.workspace(is_backward=True)[5 * number :]
        strides = [blocks.width] * 4 + [blocks.block]
        return _Arrays(*(Rows(work + at, x) for at, x in zip(starts, strides, strict=False)))


class _Span(NamedTuple):
    """A block of queries, and the keys that it can see."""

    top: Any
    count: Any
    first: Any
    last: Any


@inline
def _copy(blocks: Blocks, target: Rows, source: Rows, rows: Any, factors: Any) -> None:
    """Copy rows of the depth's length, each times its number of `factors` if there are any."""
    lanes, tail = blocks.lanes, blocks.depth % blocks.lanes
    for row in range(rows):
        for column in range(0, blocks.depth, lanes):
            count = blocks.depth - column if tail else lanes
            line = load(source.at(row).first, column, 1, lanes, count)
            scaled = line * factors[row] if factors else line
            store(target.at(row).first, column, scaled, lanes, count, tail)


def _store_tile(target: Rows, sums: list[list[Any]], adds: bool) -> None:
    for row, totals in enumerate(sums):
        for number, total in enumerate(totals):
            at, lanes = row * target.stride + number * total.width, total.width
            total = total + load(target.first, at, 1, lanes, lanes) if adds else total
            store(target.first, at, total, lanes, lanes)


@inline
def _multiply(
    target: Rows, left: Rows, is_transposed: bool, right: Rows, sizes: Any, tile: Any, adds: bool
) -> None:
    """Store `left @ right`, or add it, in whole tiles. `sizes` are its rows, depth and columns."""
    (rows, depth, columns), (lanes, height, vectors) = sizes, tile
    down, along = (1, left.stride) if is_transposed else (left.stride, 1)
    offsets, loops = range(0, height * down, down), [(depth, along, right.stride)]
    for column in range(0, columns, lanes * vectors):
        for row in range(0, rows, height):
            panel = right.first + column
            sums = multiply_tile(left.first + row * down, offsets, panel, lanes, vectors, loops)
            _store_tile(Rows(target.at(row).first + column, target.stride), sums, adds)


@inline
def _score(blocks: Blocks, arrays: _Arrays, left: Rows, source: Rows, span: _Span) -> None:
    """Multiply the visible rows of `left` by a block of `source`, transposed, into the scores."""
    _copy(blocks, arrays.block, source.at(span.top), span.count, None)
    lanes, block, turned = blocks.lanes, blocks.block, Rows(arrays.result.first, blocks.block)
    for row in range(0, block, lanes):
        for column in range(0, blocks.depth, lanes):
            to, start = column * block + row, row * blocks.width + column
            transpose(
                turned.first, to, block, arrays.block.first, start, blocks.width, *[lanes] * 3
            )
    sizes, tile = (span.last - span.first, blocks.depth, block), (lanes, *blocks.score_tile)
    _multiply(arrays.scores.at(span.first), left.at(span.first), False, turned, sizes, tile, False)


def _mix_keys(blocks: Blocks, target: Rows, scores: Rows, right: Rows, span: _Span) -> None:
    """For each query, sum the visible rows of `right` by its scores."""
    sizes = span.count, span.last - span.first, blocks.width
    tile = blocks.lanes, *blocks.value_tile
    _multiply(target, scores.at(span.first), True, right.at(span.first), sizes, tile, False)


def _mix_queries(blocks: Blocks, target: Rows, scores: Rows, right: Rows, span: _Span) -> None:
    """For each visible key, add the rows of `right` by its scores."""
    sizes = span.last - span.first, span.count, blocks.width
    tile = blocks.lanes, *blocks.value_tile
    _multiply(target.at(span.first), scores.at(span.first), False, right, sizes, tile, True)


def _unmasked(blocks: Blocks, mask: Pointer, key: Any, top: Any) -> Any:
    if blocks.mask_width == 1:
        return load(mask, key, 0, 1, 1)
    return load(mask, key * blocks.mask_width + top, 1, blocks.block, blocks.block)


@inline
def _find_span(blocks: Blocks, mask: Any, top: Any) -> _Span:
    count = index_min(blocks.queries - top, blocks.block)
    end = index_min(top + count, blocks.keys) if blocks.causal else integers(blocks.keys)
    first, last = (end, integers(0)) if mask else (integers(0), end)
    if mask:
        for key in range(end):  # type: ignore[call-overload]
            if _unmasked(blocks, mask, key, top).any():
                first, last = index_min(first, key), key + 1
    return _Span(top, count, index_min(first, last), last)


@inline
def _exponentiate(
    blocks: Blocks, scores: Rows, span: _Span, mask: Any, noise: Any, dropped_factor: int
) -> Any:
    """Turn the scores into a softmax's numerators, and return the reciprocals of their sums.

    Those that dropout drops are multiplied by `dropped_factor`. `noise` is the seed and the head.
    """
    block, dtype = blocks.block, scores.first.dtype
    queries = lane_numbers(block) + span.top
    largest = widen(convert(np.finfo(dtype.name).min, dtype), block)
    for key in range(span.first, span.last):
        score = load(scores.first, key * block, 1, block, block) * blocks.scale
        if blocks.causal:
            score = where(queries >= key, score, -math.inf)
        if mask:
            score = where(_unmasked(blocks, mask, key, span.top), score, -math.inf)
        store(scores.first, key * block, score, block, block)
        largest = where(score > largest, score, largest)
    total = largest.like(0)
    if noise:
        elements = (integers(queries) + noise[1] * blocks.queries) * blocks.keys
    for key in range(span.first, span.last):
        power = exp(load(scores.first, key * block, 1, block, block) - largest)
        total += power
        if noise:
            is_dropped = split_mix(noise[0], elements + key) < drop_threshold(blocks.rate)
            power = where(is_dropped, power * dropped_factor, power)
        store(scores.first, key * block, power, block, block)
    return where(total == 0, 0, 1 / total) if mask else 1 / total


@inline
def attend(
    blocks: Blocks,
    work: Pointer,
    mask: Any,
    noise: Any,
    query: Rows,
    key: Rows,
    value: Rows,
    result: Rows,
) -> None:
    arrays, kept = _Arrays.of(blocks, work, 0), kept_scale(blocks.rate) if noise else 1
    _copy(blocks, arrays.keys, key, blocks.keys, None)
    _copy(blocks, arrays.values, value, blocks.keys, None)
    for top in range(0, blocks.queries, blocks.block):
        span = _find_span(blocks, mask, top)
        _score(blocks, arrays, arrays.keys, query, span)
        inverse = _exponentiate(blocks, arrays.scores, span, mask, noise, 0) * kept
        store(arrays.block.first, 0, inverse, blocks.block, blocks.block)
        _mix_keys(blocks, arrays.result, arrays.scores, arrays.values, span)
        _copy(blocks, result.at(top), arrays.result, span.count, arrays.block.first)


@inline
def _differentiate_softmax(
    blocks: Blocks, scores: Rows, gradients: Rows, span: _Span, inverse: Any, has_dropout: bool
) -> None:
    """Turn numerators into weights, and the weights' gradients into those of the scores.

    A numerator is negative if it was dropped.
    """
    block, kept = blocks.block, inverse * (kept_scale(blocks.rate) if has_dropout else 1)
    mean = inverse.like(0)
    for key in range(span.first, span.last):
        power = load(scores.first, key * block, 1, block, block)
        power = where(power < 0, 0, power) if has_dropout else power
        mean = power.multiply_add(load(gradients.first, key * block, 1, block, block), mean)
    shift = mean * kept * inverse
    for key in range(span.first, span.last):
        power = load(scores.first, key * block, 1, block, block)
        weight = (where(power < 0, 0, power) if has_dropout else power) * kept
        direct = weight * load(gradients.first, key * block, 1, block, block)
        store(scores.first, key * block, weight, block, block)
        gradient = (direct - absolute(power) * shift) * blocks.scale
        store(gradients.first, key * block, gradient, block, block)
    for key in range(span.last, span.last + blocks.value_tile[0]):  # which a last tile adds too
        store(scores.first, key * block, inverse.like(0), block, block)
        store(gradients.first, key * block, inverse.like(0), block, block)


@inline
def attend_gradients(
    blocks: Blocks,
    work: Pointer,
    mask: Any,
    noise: Any,
    query: Rows,
    key: Rows,
    value: Rows,
    cotangent: Rows,
    by_query: Rows,
    by_key: Rows,
    by_value: Rows,
    heads: int,
) -> None:
    """The `heads` of queries share these keys and values, whose gradients sum over them."""
    arrays, gradients = _Arrays.of(blocks, work, 0), _Arrays.of(blocks, work, 1)
    _copy(blocks, arrays.keys, key, blocks.keys, None)
    _copy(blocks, arrays.values, value, blocks.keys, None)
    for at in range(0, blocks.keys * blocks.width, blocks.lanes):
        store(gradients.keys.first, at, convert(0, work.dtype), blocks.lanes, blocks.lanes)
        store(gradients.values.first, at, convert(0, work.dtype), blocks.lanes, blocks.lanes)
    for head in range(heads):
        for top in range(0, blocks.queries, blocks.block):
            span, head_noise = _find_span(blocks, mask, top), noise and (noise[0], noise[1] + head)
            _score(blocks, arrays, arrays.keys, query.at(0, head), span)
            inverse = _exponentiate(blocks, arrays.scores, span, mask, head_noise, -1)
            _score(blocks, gradients, arrays.values, cotangent.at(0, head), span)
            _differentiate_softmax(
                blocks, arrays.scores, gradients.scores, span, inverse, bool(noise)
            )
            _mix_queries(blocks, gradients.values, arrays.scores, gradients.block, span)
            _mix_queries(blocks, gradients.keys, gradients.scores, arrays.block, span)
            _mix_keys(blocks, arrays.result, gradients.scores, arrays.keys, span)
            _copy(blocks, by_query.at(top, head), arrays.result, span.count, None)
    _copy(blocks, by_key, gradients.keys, blocks.keys, None)
    _copy(blocks, by_value, gradients.values, blocks.keys, None)

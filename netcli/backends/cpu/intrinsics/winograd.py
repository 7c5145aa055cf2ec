"""The Winograd transform `matrix @ tile @ matrix.T`, on one tile per vector lane."""

import functools
from collections.abc import Sequence
from typing import Any

from netcli.backends.cpu.intrinsics.declare import builtin, counted
from netcli.backends.cpu.intrinsics.indices import Index
from netcli.backends.cpu.intrinsics.memory import load, on_stack, store
from netcli.backends.cpu.intrinsics.pointers import Pointer
from netcli.backends.cpu.intrinsics.vector import Lanes

Row = Sequence[float]


def _dot(row: Row, xs: Sequence[Lanes]) -> Lanes:
    terms = sorted((pair for pair in zip(row, xs, strict=True) if pair[0]), key=lambda p: p[0] != 1)
    (factor, x), *rest = terms
    first = x if factor == 1 else x * factor
    return functools.reduce(lambda total, term: term[1].multiply_add(term[0], total), rest, first)


def _are_mirrored(a: Row, b: Row) -> bool:
    """Return whether two rows differ only in signs, as the powers of `p` and of `-p` do."""
    return list(a) != list(b) and all(abs(x) == abs(y) for x, y in zip(a, b, strict=True))


def _halves(a: Row, b: Row) -> list[Row]:
    """Return the half sum and the half difference of two mirrored rows."""
    return [[(x + sign * y) / 2 for x, y in zip(a, b, strict=True)] for sign in (1, -1)]


def _times(matrix: Sequence[Row], xs: list[Lanes]) -> list[Lanes]:
    """Return `matrix @ xs`. Adjacent mirrored rows or columns reuse their products."""
    columns: list[Row] = list(zip(*matrix, strict=True))
    for i in range(len(columns) - 1):
        if _are_mirrored(*columns[i : i + 2]):
            columns[i : i + 2] = _halves(*columns[i : i + 2])
            xs[i : i + 2] = xs[i] + xs[i + 1], xs[i] - xs[i + 1]
    rows, results = list(zip(*columns, strict=True)), []
    while rows:
        row = rows.pop(0)
        if rows and _are_mirrored(row, rows[0]):
            even, odd = (_dot(half, xs) for half in _halves(row, rows.pop(0)))
            results += [even + odd, even - odd]
        else:
            results.append(_dot(row, xs))
    return results


def winograd_transform(
    matrix: Sequence[Row], lanes: int, read: tuple[int, int, int], written: tuple[int, int]
) -> Any:
    """Return an intrinsic that transforms tiles by the constant `matrix`.

    `read` is the source's row, column and lane strides. `written` is the target's row and column
    strides.
    """
    height, width = len(matrix), len(matrix[0])

    @builtin
    def transform(
        builder: Any,
        target: Pointer,
        to: Index,
        source: Pointer,
        start: Index,
        count: Index,
        tail: int,
    ) -> None:
        half = on_stack(height * width * lanes, source.dtype)
        with counted(builder, width) as column:
            top = source + (start + column * read[1])
            xs = [load(top, i * read[0], read[2], lanes, count) for i in range(width)]
            for i, x in enumerate(_times(matrix, xs)):
                store(half + column * lanes, i * width * lanes, x, lanes, lanes)
        with counted(builder, height) as row:
            line = half + row * (width * lanes)
            xs = [load(line, i * lanes, 1, lanes, lanes) for i in range(width)]
            line = target + (to + row * written[0])
            for i, x in enumerate(_times(matrix, xs)):
                store(line, i * written[1], x, lanes, count, tail)

    return transform

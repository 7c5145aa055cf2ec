"""Operators that combine or compare the elements along axes."""

import math
from collections.abc import Callable

import numpy as np

from netcli import ops
from netcli.graph import Node, uniform
from netcli.interchange.onnx_import.registry import Static, converter
from netcli.ops.arguments import normalise_axes
from netcli.ops.slicing import index_axis

Reduce = Callable[[Node, tuple[int, ...], bool], Node]


def _extreme(reduce: Reduce, of_bools: Reduce, sign: int) -> Reduce:
    """Return a max or min reduction that gives the dtype's opposite limit for an empty input."""

    def extreme(x: Node, axes: tuple[int, ...], keep: bool) -> Node:
        if x.dtype == bool:
            return of_bools(x, axes, keep)
        if x.size:
            return reduce(x, axes, keep)
        end = -sign * math.inf
        return ops.astype(uniform(end, ops.sum(x, axes, keep).shape, np.float64), x.dtype)

    return extreme


REDUCTIONS: dict[str, Reduce] = {
    "ReduceL1": lambda x, axes, keep: ops.sum(abs(x), axes, keep),
    "ReduceL2": lambda x, axes, keep: ops.norm(x, axes, 2, keep),
    "ReduceLogSum": lambda x, axes, keep: ops.log(ops.sum(x, axes, keep)),
    "ReduceLogSumExp": ops.logsumexp,
    "ReduceMax": _extreme(ops.max, ops.any, 1),
    "ReduceMean": ops.mean,
    "ReduceMin": _extreme(ops.min, ops.all, -1),
    "ReduceProd": ops.prod,
    "ReduceSum": ops.sum,
    "ReduceSumSquare": lambda x, axes, keep: ops.sum(x * x, axes, keep),
}


def _declare(operator: str, reduce: Reduce) -> None:
    @converter(operator)
    def convert(
        x: Node, axes: Static = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Node:
        if axes in (None, []):
            axes = () if noop_with_empty_axes else None
        return ops.astype(reduce(x, normalise_axes("it", axes, x.shape), bool(keepdims)), x.dtype)


def _declare_search(operator: str, search: Callable[..., Node]) -> None:
    @converter(operator)
    def convert(x: Node, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Node:
        if select_last_index:
            return x.shape[axis] - 1 - search(ops.flip(x, axis), axis, bool(keepdims))
        return search(x, axis, bool(keepdims))


def _declare_running(operator: str, run: Callable[..., Node]) -> None:
    @converter(operator)
    def convert(x: Node, axis: Static, exclusive: int = 0, reverse: int = 0) -> Node:
        return ops.astype(run(x, np.asarray(axis).item(), bool(exclusive), bool(reverse)), x.dtype)


for _operator, _reduce in REDUCTIONS.items():
    _declare(_operator, _reduce)
_declare_search("ArgMax", ops.argmax)
_declare_search("ArgMin", ops.argmin)
_declare_running("CumSum", ops.cumsum)
_declare_running("CumProd", ops.cumprod)


@converter("TopK")
def top_k(
    x: Node, k: Static, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Node, Node]:
    indices = index_axis(ops.argsort(x, axis, bool(largest)), axis, slice(np.asarray(k).item()))
    return ops.take_along_axis(x, indices, axis), indices

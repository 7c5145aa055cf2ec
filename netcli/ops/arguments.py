"""Argument checks that many ops use. Each error message starts with the op's name."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from netcli.errors import listed
from netcli.graph import Shape, ShapeError

Axes = int | Sequence[int] | None
Pair = int | Sequence[int]

MAX_PIECES = 10_000  # results of one `split` or `unstack`; each adds nodes to the graph
MAX_STATIC_INDICES = 10_000_000  # length of an index array that is computed at graph-build time


def is_integer(value: Any) -> bool:
    """Return whether `value` is an integer. A bool is not, since NumPy treats it as a mask."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def as_integers(name: str, what: str, value: Any) -> tuple[int, ...]:
    """Return one integer, or a sequence of them, as a tuple."""
    plain = value.tolist() if isinstance(value, np.ndarray) else value
    numbers = plain if isinstance(plain, Sequence) else [plain]
    if not all(map(is_integer, numbers)):
        raise ShapeError(f"{name} needs whole numbers for {what}, but got {value}")
    return tuple(map(int, numbers))


def as_integer(name: str, what: str, value: Any) -> int:
    if not is_integer(value):
        raise ShapeError(f"{name} needs a whole number for {what}, but got {value}")
    return int(value)


def as_real(
    name: str, what: str, value: Any, low: float = -math.inf, high: float = math.inf
) -> float:
    """Return an option as a Python float, since a NumPy float64 would promote float32 arrays."""
    if not isinstance(value, Real) or not low <= float(value) <= high:
        within = f" from {low} to {high}" if high < math.inf else f" of {low} or more"
        within = within if low > -math.inf else ""
        raise ShapeError(f"{name} needs a constant{within} for {what}, but got {value}")
    return float(value)


def as_shape(name: str, value: Any) -> Shape:
    shape = as_integers(name, "the shape", value)
    if any(length < 0 for length in shape):
        raise ShapeError(f"{name} needs lengths of 0 or more, but got {shape}")
    return shape


def check_limit(name: str, what: str, count: int, limit: int) -> int:
    if count > limit:
        raise ShapeError(f"{name} gives at most {limit:,} {what}, but is asked for {count:,}")
    return count


def normalise_axis(name: str, axis: int, shape: Shape, new: bool = False) -> int:
    """Return `axis` as a non-negative number. With `new`, it may be one past the last axis."""
    count = len(shape) + new
    axis = as_integer(name, "the axis", axis)
    if not -count <= axis < count:
        raise ShapeError(f"{name} got the axis {axis}, which the shape {shape} does not have")
    return axis % count


def normalise_axes(name: str, axes: Axes, shape: Shape) -> tuple[int, ...]:
    """Return distinct non-negative axes, in the order given. None means all axes.

    As in NumPy's reductions, a scalar accepts the axis 0 or -1.
    """
    if axes is None or (not shape and is_integer(axes) and axes in (0, -1)):
        return tuple(range(len(shape)))
    result = tuple(
        normalise_axis(name, axis, shape) for axis in as_integers(name, "the axes", axes)
    )
    if len(set(result)) < len(result):
        raise ShapeError(f"{name} got the axes {axes}, which repeat in the shape {shape}")
    return result


def per_axis(name: str, what: str, value: Pair, count: int) -> tuple[int, ...]:
    """Return `count` positive integers, repeating `value` if it is a single one."""
    numbers = as_integers(name, what, value)
    if len(numbers) not in (1, count) or min(numbers) < 1:
        raise ShapeError(f"{name} needs 1 or {count} positive numbers for {what}, but got {value}")
    return numbers * (count // len(numbers))


def replace_at(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    """Return `items` with the one at `axis` replaced by zero or more `new` items."""
    return (*items[:axis], *new, *items[axis + 1 :])


def check_choice(name: str, what: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ShapeError(f"{name}'s {what} is {listed(choices, 'or')}, but got {value}")


def check_matrices(name: str, shape: Shape) -> None:
    if len(shape) < 2:
        raise ShapeError(f"{name} needs two axes or more, but got the shape {shape}")

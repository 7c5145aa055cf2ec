"""Checked mode: attaches bounds to a pointer, and defines `array[i]` on one for routines."""

import operator
from collections.abc import Sequence
from typing import Any

from numba import types
from numba.core import cgutils

from netcli.backends.cpu.intrinsics.declare import builtin, integer, register
from netcli.backends.cpu.intrinsics.pointers import Bounded, Pointer
from netcli.backends.cpu.intrinsics.threads import OUT_OF_BOUNDS_AT
from netcli.backends.cpu.intrinsics.vector import INT64, Lanes


@builtin(lambda base, low, high, scratch, kernel_id: Bounded(base.dtype))
def bounded(
    builder: Any, base: Pointer, low: Lanes | int, high: Lanes | int, scratch: Lanes, kernel_id: int
) -> Any:
    """Return `base` as a pointer that may access only the elements in `[low, high)`."""
    ends = [base.plus(builder, integer(end)).address(builder) for end in (low, high)]
    fault_address = builder.add(integer(scratch), INT64(OUT_OF_BOUNDS_AT))
    return cgutils.make_anonymous_struct(
        builder, [base.value, *ends, fault_address, INT64(kernel_id)]
    )


def _element(builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> Any:
    index = Lanes.of(builder, values[1], kinds[1]).astype(types.int64).lane(0)
    element = Pointer.of(builder, values[0], kinds[0]).plus(builder, index)
    return element.checked_address(builder, INT64(1))


def _get(builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> Any:
    return builder.load(_element(builder, kinds, values))


def _set(builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> None:
    value = Lanes.of(builder, values[2], kinds[2]).astype(kinds[0].dtype).lane(0)
    builder.store(value, _element(builder, kinds, values))


register(
    operator.getitem,
    lambda base, index: base.dtype if isinstance(base, Bounded) else None,
    _get,
    (Bounded, types.Integer),
)
register(
    operator.setitem,
    lambda base, index, value: types.none if isinstance(base, Bounded) else None,
    _set,
    (Bounded, types.Integer, types.Any),
)

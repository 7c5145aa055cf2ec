"""Checked mode: attaches bounds to a pointer, and defines `array[i]` on one for routines."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numba import types
from numba.extending import lower_builtin, type_callable

from netcli.backends.cpu.intrinsics.declare import current_builder, integers
from netcli.backends.cpu.intrinsics.pointers import Bounded, Bounds, Pointer
from netcli.backends.cpu.intrinsics.threads import OUT_OF_BOUNDS_AT
from netcli.backends.cpu.intrinsics.vector import INT64, Lanes
from netcli.graph.context import set_context


def bounded(base: Pointer, low: Lanes, high: Lanes, scratch: Lanes, kernel_id: int) -> Pointer:
    """Return `base` as a pointer that may access only the elements in `[low, high)`."""
    first, end, fault = (base + low).address, (base + high).address, scratch + OUT_OF_BOUNDS_AT
    return replace(base, bounds=Bounds(first.value, end.value, fault.value, INT64(kernel_id)))


@type_callable(operator.getitem)  # type: ignore[untyped-decorator]
def _type_get(context: Any) -> Any:
    return lambda base, index: base.dtype if isinstance(base, Bounded) else None


@type_callable(operator.setitem)  # type: ignore[untyped-decorator]
def _type_set(context: Any) -> Any:
    return lambda base, index, value: types.none if isinstance(base, Bounded) else None


@lower_builtin(operator.getitem, Bounded, types.Integer)  # type: ignore[untyped-decorator]
@lower_builtin(operator.setitem, Bounded, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _access(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    base, kinds = Pointer.of(builder, values[0], signature.args[0]), signature.args[1:]
    index, *given = (
        Lanes(builder, value, types.unliteral(kind))
        for value, kind in zip(values[1:], kinds, strict=True)
    )
    with set_context(current_builder, builder):
        if not given:
            return base[integers(index)].value
        base[integers(index)] = given[0]
    return context.get_dummy_value()

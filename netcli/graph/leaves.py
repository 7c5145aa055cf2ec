"""Leaf nodes: constants, and variables whose arrays are supplied by name at run time."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from netcli.graph.context import set_context
from netcli.graph.node import DType, Node, ShapeError
from netcli.graph.op import Op

DTYPES = tuple(map(np.dtype, ("bool", "uint8", "int32", "int64", "float32", "float64")))

_float: ContextVar[DType] = ContextVar("float", default=np.dtype("float32"))  # noqa: B039


def default_float() -> DType:
    """Return the dtype for floats that do not get one from their operands."""
    return _float.get()


def float_default(dtype: DTypeLike) -> AbstractContextManager[None]:
    """Set `default_float` for the nodes that are built inside a `with` block."""
    return set_context(_float, np.dtype(dtype))


def as_dtype(dtype: Any) -> DType:
    """Return `dtype` as a NumPy dtype. Raise `ShapeError` if nodes do not support it."""
    with suppress(TypeError):
        if (result := default_float() if dtype is float else np.dtype(dtype)) in DTYPES:
            return result
    raise ShapeError(f"the dtype {dtype} is not one of {', '.join(map(str, DTYPES))}")


def _variable(name: str, shape: Sequence[int], dtype: DTypeLike) -> Node:
    return Node.of(variable, [], tuple(shape), as_dtype(dtype), name=name)


def _uniform(value: Any, shape: Sequence[int], dtype: DTypeLike) -> Node:
    dtype = as_dtype(dtype)
    with np.errstate(over="ignore"):
        return Node.of(uniform, [], tuple(shape), dtype, value=dtype.type(value).item())


def _constant(value: Any, dtype: DTypeLike | None = None) -> Node:
    with np.errstate(over="ignore"):  # too large a value becomes infinite, as in any op
        array = np.array(value, dtype=dtype, order="C")
    if array.size <= 1:
        return uniform(array.item() if array.size else 0, array.shape, array.dtype)
    array.flags.writeable = False
    return Node.of(constant, [], array.shape, as_dtype(array.dtype), value=array)


variable = Op("variable", "An input, a weight or other state, known by its name.", _variable)
uniform = Op("uniform", "An array filled with one number.", _uniform)
constant = Op("constant", "A fixed array.", _constant)


def as_node(value: Any, others: Sequence[Node] = ()) -> Node:
    """Convert `value` to a node. Python numbers and lists take their dtype from `others`."""
    if isinstance(value, Node):
        return value
    if (array := np.asarray(value)).dtype.kind not in "biuf":
        raise TypeError(
            f"expected a node, an array or a number of up to 64 bits, but got {value!r}"
        )
    if isinstance(value, np.ndarray | np.generic) or array.dtype.kind not in "if":
        return constant(array)
    floats = [node.dtype for node in others if node.is_float]
    if floats or array.dtype.kind == "f":
        return constant(array, np.result_type(*floats) if floats else default_float())
    fits = bool(np.all(array == array.astype(np.int32)))
    narrow = fits and any(node.dtype == np.int32 for node in others)
    return constant(array, np.int32 if narrow else np.int64)

"""A node of the graph: one op applied to other nodes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from netcli.errors import Place
from netcli.graph.context import set_context
from netcli.graph.op import Op, registry

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

TUPLE: DType = np.dtype([])  # the dtype of a node with several results, such as a loop


class ShapeError(ValueError):
    """An op was given shapes, dtypes or arguments that it cannot take."""


@dataclass(frozen=True)
class Origin:
    """The layer that built a node, and that layer's place in the config."""

    layer: str = ""
    place: Place | None = None
    work: str = ""  # set outside the forward pass, as in "the gradient of `log`"


_origin = ContextVar("origin", default=Origin())  # noqa: B039 (it is immutable)


def made_by(origin: Origin) -> AbstractContextManager[None]:
    """Record `origin` on the nodes that are first built inside a `with` block."""
    return set_context(_origin, origin)


def _operator(name: str, reflected: bool = False) -> Callable[[Node, Any], Node]:
    def method(self: Node, other: Any) -> Node:
        result: Node = registry[name](other, self) if reflected else registry[name](self, other)
        return result

    return method


def _unary_operator(name: str) -> Callable[[Node], Node]:
    def method(self: Node) -> Node:
        result: Node = registry[name](self)
        return result

    return method


def _logic(name: str) -> Callable[..., Node]:
    """Return the method for `&`, `|` or `~`. It takes only bools, since NumPy's are bitwise."""

    def method(*operands: Any) -> Node:
        if any(
            (x.dtype if isinstance(x, Node) else np.asarray(x).dtype).kind != "b" for x in operands
        ):
            raise ShapeError(f"`&`, `|` and `~` take only bools; for numbers, use ops.{name}")
        result: Node = registry[name](*operands)
        return result

    return method


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A symbolic array. Equal nodes are interned as one object; make them with `Node.of`.

    `==` compares elements, as in NumPy, so compare nodes with `is` and keep them in dicts and sets.
    """

    op: Op[Any]
    inputs: tuple[Node, ...]
    attributes: Mapping[str, Any]
    shape: Shape
    dtype: DType
    # A composite's definition, as a function of its inputs and as a graph over them.
    define: Callable[[Sequence[Node]], Node] | None = None
    expansion: Node | None = None
    origin: Origin = field(default_factory=_origin.get)
    serial: int = field(default_factory=itertools.count().__next__)  # always above its inputs'

    __array_ufunc__ = None  # so that `array * node` reaches `__rmul__`

    @staticmethod
    def of(
        op: Op[Any], inputs: Sequence[Node], shape: Shape, dtype: DType, /, **attributes: Any
    ) -> Node:
        """Return the interned node for a primitive op."""
        key = (_node_key(op, inputs, attributes), shape, dtype)
        if (node := _interned.get(key)) is None:
            node = _interned[key] = Node(op, tuple(inputs), attributes, shape, dtype)
        return node

    @staticmethod
    def defined(
        op: Op[Any],
        inputs: Sequence[Node],
        attributes: Mapping[str, Any],
        define: Callable[[Sequence[Node]], Node],
        expansion: Node,
    ) -> Node:
        """Return the interned node for a composite op, whose `expansion` is `define(inputs)`."""
        key = (_node_key(op, inputs, attributes), id(expansion))
        if (node := _interned.get(key)) is None:
            node = _interned[key] = Node(
                op, tuple(inputs), attributes, expansion.shape, expansion.dtype, define, expansion
            )
        return node

    def with_inputs(self, inputs: Sequence[Node]) -> Node:
        """Return the same op applied to other inputs of the same shapes and dtypes."""
        if all(new is old for new, old in zip(inputs, self.inputs, strict=True)):
            return self
        with made_by(self.origin):
            if self.define:
                expansion = self.define(inputs)
                return Node.defined(self.op, inputs, self.attributes, self.define, expansion)
            return Node.of(self.op, inputs, self.shape, self.dtype, **self.attributes)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_tuple(self) -> bool:
        return self.dtype == TUPLE

    @property
    def T(self) -> Node:
        result: Node = registry["permute_dims"](self)
        return result

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.dtype}{list(self.shape)}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("a node has no value until it runs; choose between nodes with `where`")

    def __iter__(self) -> Iterator[Node]:
        rows: Sequence[Node] = registry["unstack"](self)
        return iter(rows)

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError(
            "a node is not a NumPy array: use netcli.ops, such as `ops.stack` for a list of nodes"
        )

    __hash__ = object.__hash__
    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", reflected=True)
    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _operator("floor_divide", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __and__ = __rand__ = _logic("logical_and")
    __or__ = __ror__ = _logic("logical_or")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __getitem__ = _operator("slice")
    __pos__ = _unary_operator("identity")
    __neg__ = _unary_operator("negative")
    __abs__ = _unary_operator("abs")
    __invert__ = _logic("logical_not")


_interned: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()


def _node_key(op: Op[Any], inputs: Sequence[Node], attributes: Mapping[str, Any]) -> Hashable:
    # An id is safe as a key, since the interned node keeps its inputs alive.
    return op, tuple(map(id, inputs)), *((k, exact_key(x)) for k, x in sorted(attributes.items()))


def exact_key(value: Any) -> Hashable:
    """Return a key that tells 1 from 1.0 and 0.0 from -0.0, and under which NaN equals NaN."""
    if type(value) is int or type(value) is str:
        return value
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple | list | dict):
        return tuple(map(exact_key, value.items() if isinstance(value, dict) else value))
    if isinstance(value, int | float | np.generic):
        return type(value).__name__, repr(value)
    key: Hashable = repr(value) if isinstance(value, slice) else value
    return key

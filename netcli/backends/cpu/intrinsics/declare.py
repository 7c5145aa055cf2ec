"""Declares intrinsics: functions that kernels call and that emit LLVM IR directly."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

from netcli.backends.cpu.intrinsics.pointers import Bounded, Pointer
from netcli.backends.cpu.intrinsics.vector import INT64, Lanes, Vector

_WITH_A_VECTOR = [(Vector,), (Vector, Vector), (Vector, types.Number), (types.Number, Vector)]


def register(
    key: Any, typer: Callable[..., Any], write: Callable[..., Any], *patterns: Sequence[Any]
) -> None:
    """Teach Numba to call `key`. This compiles far faster than `overload` or `intrinsic`.

    `typer` maps argument types to the result's, or to None if they are not ours.
    `write(builder, types, values)` returns the result's LLVM value.
    """

    class Template(AbstractTemplate):  # type: ignore[misc]
        prefer_literal = True

        def generic(self, arguments: Sequence[Any], keywords: Any) -> Any:
            result = typer(*arguments)
            return None if result is None else signature(result, *arguments)

    def lower(context: Any, builder: Any, called: Any, values: Sequence[Any]) -> Any:
        result = write(builder, called.args, values)
        return context.get_dummy_value() if result is None else result

    Template.key = key
    infer_global(key, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(key, *pattern)(lower)


def builtin(typer: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make a function for kernels out of `write(builder, *arguments)`.

    A literal integer arrives as itself, a dtype as Numba's, a pointer as `Pointer`, and anything
    else as `Lanes`.
    """

    def declare(function: Callable[..., Any]) -> Any:
        def write(builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> Any:
            result = function(builder, *map(functools.partial(_unwrap, builder), values, kinds))
            return result.value if isinstance(result, Lanes) else result

        register(function, typer, write)
        return function

    return declare


def _unwrap(builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, types.IntegerLiteral):
        return kind.literal_value
    if isinstance(kind, types.NumberClass):
        return kind.instance_type
    if isinstance(kind, types.CPointer | Bounded):
        return Pointer.of(builder, value, kind)
    return Lanes.of(builder, value, kind)


def integer(number: Lanes | int) -> Any:
    """Convert an integer argument of a `builtin`, literal or not, to an LLVM scalar."""
    return INT64(number) if isinstance(number, int) else number.lane(0)


def integers(builder: Any, number: Lanes | int, width: int = 1) -> Lanes:
    """Convert an integer argument of a `builtin`, literal or not, to an int64 vector."""
    found = Lanes.of(builder, INT64(number), types.int64) if isinstance(number, int) else number
    return found.astype(types.int64).broadcast(max(width, found.width))


def lanewise(function: Callable[..., Lanes], conditions: int = 0, result: Any = None) -> Any:
    """Make a function for kernels out of one on `Lanes`, or out of one of Python's operators.

    Its arguments arrive at one width and, past the first `conditions`, with one dtype.
    """

    def common(kinds: Sequence[Any]) -> Vector | None:
        vectors = [kind for kind in kinds[conditions:] if isinstance(kind, Vector)]
        width = max(getattr(kind, "width", 1) for kind in kinds)
        return Vector(vectors[0].dtype, width) if vectors else None

    def typer(*kinds: Any) -> Vector | None:
        vector = common(kinds)
        return vector and Vector(result or vector.dtype, vector.width)

    def write(builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> Any:
        vector = common(kinds)
        assert vector
        given = [Lanes.of(builder, *pair) for pair in zip(values, kinds, strict=True)]
        given[conditions:] = [x.astype(vector.dtype) for x in given[conditions:]]
        return function(*(x.broadcast(vector.width) for x in given)).value

    is_operator = getattr(operator, function.__name__, None) is function
    register(function, typer, write, *(_WITH_A_VECTOR if is_operator else ()))
    return function

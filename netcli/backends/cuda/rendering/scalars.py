"""Translates ops' templates to typed scalar code that gives NumPy's results.

Numba would widen a float32 that meets a Python number, so every step names its dtype. Functions are
inlined: a kernel that calls none compiles faster, and compiles without a GPU.
"""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netcli.backends.rendering.source import Source, Value
from netcli.graph import DType

BOOL, INT64, UINT64 = map(np.dtype, (bool, np.int64, np.uint64))
# The names that a kernel's module must be given, besides `cuda`, `types` and the dtypes.
LIBRARY = (
    *("exp", "expm1", "log", "log1p", "log2", "log10", "erf", "sqrt", "pow", "fmod", "fabs"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("floor", "ceil", "trunc", "rint", "fmul_rn", "dmul_rn"),
)
_SYMBOLS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.BitAnd: "&", ast.BitOr: "|"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
_COMPARISONS = "==", "!=", "<", "<=", ">", ">="


@dataclass(frozen=True)
class Scalar:
    """A value in the source, and its dtype. Calling it with an operator applies that."""

    code: Source
    value: Value
    dtype: DType

    def __call__(self, symbol: str, other: "Scalar | float") -> "Scalar":
        if symbol in _COMPARISONS:
            result = self.code.let(f"{{}} {symbol} {{}}", self.value, self.like(other).value)
            return Scalar(self.code, result, BOOL)
        if symbol == "*" and self.is_float:
            # NVIDIA's compiler would fuse `*` into a later sum, unrounded. A softmax would then
            # subtract a row's largest score from another value of that same score, and overflow.
            function = "fmul_rn" if self.dtype == np.float32 else "dmul_rn"
            return self.computed(f"{function}({{}}, {{}})", self.like(other))
        return self.computed(f"{{}} {symbol} {{}}", self.like(other))

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def like(self, other: "Scalar | float") -> "Scalar":
        return other if isinstance(other, Scalar) else literal(self.code, other, self.dtype)

    def computed(self, template: str, *others: "Scalar", dtype: DType | None = None) -> "Scalar":
        dtype = self.dtype if dtype is None else dtype
        typed = template if dtype == BOOL else f"{dtype.name}({template})"
        return Scalar(self.code, self.code.let(typed, *(x.value for x in (self, *others))), dtype)


def literal(code: Source, number: float, dtype: DType) -> Scalar:
    text = repr(bool(number)) if dtype == BOOL else f"{dtype.name}({number!r})"
    return Scalar(code, code.let(text), dtype)


def where(condition: Scalar, a: Scalar, b: Scalar | float) -> Scalar:
    """Use `selp` where the dtype has one, since a branch takes far longer to compile."""
    template = "cuda.selp({1}, {0}, {2})" if a.dtype.itemsize > 1 else "{0} if {1} else {2}"
    return a.computed(template, condition, a.like(b))


def convert(x: Scalar, dtype: DType) -> Scalar:
    if dtype == BOOL:
        return x("!=", 0)
    if not x.is_float or dtype.kind == "f":
        return x.computed("{}", dtype=dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    fits = x(">=", float(low))("&", x("<", high + 1.0))
    whole = where(fits, x, 0).computed("{}", dtype=dtype)
    whole = where(x(">=", high + 1.0), whole.like(high), whole)
    return where(x("<", float(low)), whole.like(low), whole)


def _extreme(symbol: str) -> Callable[[Scalar, Scalar], Scalar]:
    """Return a maximum or minimum function that propagates NaN."""
    return lambda a, b: where(a(symbol, b)("|", a("!=", a)) if a.is_float else a(symbol, b), a, b)


def _divide(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """Return the floored quotient and the matching remainder, as `divmod` does."""
    if not a.is_float:
        is_special = b("==", 0)("|", b("==", -1))  # 0 has no quotient, and -1 may overflow
        divisor = where(is_special, b.like(1), b)
        return where(is_special, a("*", b), a("//", divisor)), a("%", divisor)
    rest = a.computed("fmod({}, {})", b)
    overshot = rest("!=", 0)("&", rest("<", 0)("!=", b("<", 0)))
    whole = a("-", rest)("/", b).computed("rint({})")
    whole = where(b("==", 0), a("/", b), where(overshot, whole("-", 1), whole))
    return whole, where(overshot, rest("+", b), rest)


def _pow(a: Scalar, b: Scalar) -> Scalar:
    if a.is_float:
        return a.computed("pow({}, {})", b)
    result, square, exponent = a.like(1), a, _absolute(b)
    for bit in range(8 * a.dtype.itemsize - 1):
        result = where(exponent(">>", bit)("&", 1)("==", 1), result("*", square), result)
        square = square("*", square)
    return where(b(">=", 0)("|", _absolute(a)("==", 1)), result, 0)


def _absolute(x: Scalar) -> Scalar:
    return x.computed("fabs({})") if x.is_float else where(x("<", 0), x.computed("-{}"), x)


def _split_mix(key: Scalar, counter: Scalar) -> Scalar:
    bits = convert(counter, UINT64)("+", 1)("*", 0x9E3779B97F4A7C15)("+", convert(key, UINT64))
    bits = bits("^", bits(">>", 30))("*", 0xBF58476D1CE4E5B9)
    bits = bits("^", bits(">>", 27))("*", 0x94D049BB133111EB)
    return convert(bits("^", bits(">>", 31)), INT64)


def _top_bits(bits: Scalar, count: Scalar) -> Scalar:
    return convert(convert(bits, UINT64)(">>", convert(count.like(64)("-", count), UINT64)), INT64)


def _from_library(name: str) -> Callable[[Scalar], Scalar]:
    """Return a call of a math function. Only rounding functions get integers, and keep them."""
    return lambda x: x.computed(f"{name}({{}})") if x.is_float else x


_FUNCTIONS: dict[str, Callable[..., Scalar]] = {name: _from_library(name) for name in LIBRARY} | {
    "where": where,
    "convert": convert,
    "maximum": _extreme(">"),
    "minimum": _extreme("<"),
    "absolute": _absolute,
    "floor_divide": lambda a, b: _divide(a, b)[0],
    "remainder": lambda a, b: _divide(a, b)[1],
    "pow": _pow,
    "split_mix": _split_mix,
    "top_bits": _top_bits,
}


def apply_template(template: str, operands: Sequence[Scalar], dtype: DType) -> Scalar:
    """Emit an op's template on `operands`. A literal in it takes the last operand's dtype."""
    names: dict[str, Any] = {f"x{number}": x for number, x in enumerate(operands)}
    tree = ast.parse(template.format(*names, dtype="dtype"), mode="eval").body
    names["dtype"] = dtype

    def value(part: ast.expr) -> Any:
        match part:
            case ast.Name(name):
                return names[name]
            case ast.Constant(int(number) | float(number)):
                return operands[-1].like(number)
            case ast.UnaryOp(operator, x):
                return value(x).computed("-{}" if isinstance(operator, ast.USub) else "not {}")
            case ast.BinOp(a, operator, b) | ast.Compare(a, [operator], [b]):
                return value(a)(_SYMBOLS[type(operator)], value(b))
            case ast.Call(ast.Name(name), arguments):
                return _FUNCTIONS[name](*map(value, arguments))
        raise ValueError(f"unsupported expression in a kernel: {ast.unparse(part)}")

    result: Scalar = value(tree)
    return result if result.dtype == dtype else convert(result, dtype)

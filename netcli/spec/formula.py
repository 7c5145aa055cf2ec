"""Parses formulas. They use Python's grammar, but are never executed as Python."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from netcli.errors import InputError, Place, input_error
from netcli.spec.located import Located

MAX_CHARACTERS = 10_000
MAX_DEPTH = 100
MAX_INTEGER = 2**63 - 1

CONSTANTS = {"pi": math.pi, "inf": math.inf, "true": True, "false": False, "null": None}
# For each operator, its function on plain numbers and the name of its op on arrays.
OPERATORS: dict[type[ast.AST], tuple[Callable[..., Any], str]] = {
    ast.Add: (operator.add, "add"),
    ast.Sub: (operator.sub, "subtract"),
    ast.Mult: (operator.mul, "multiply"),
    ast.Div: (operator.truediv, "divide"),
    ast.FloorDiv: (operator.floordiv, "floor_divide"),
    ast.Mod: (operator.mod, "remainder"),
    ast.Pow: (operator.pow, "pow"),
    ast.MatMult: (operator.matmul, "matmul"),
    ast.BitAnd: (operator.and_, "logical_and"),
    ast.BitOr: (operator.or_, "logical_or"),
    ast.Invert: (operator.invert, "logical_not"),
    ast.USub: (operator.neg, "negative"),
    ast.UAdd: (operator.pos, "identity"),
    ast.Eq: (operator.eq, "equal"),
    ast.NotEq: (operator.ne, "not_equal"),
    ast.Lt: (operator.lt, "less"),
    ast.LtE: (operator.le, "less_equal"),
    ast.Gt: (operator.gt, "greater"),
    ast.GtE: (operator.ge, "greater_equal"),
}
_SYNTAX = (
    *(ast.Name, ast.Attribute, ast.Constant, ast.List, ast.Tuple, ast.Subscript, ast.Slice),
    *(ast.Call, ast.keyword, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Load, *OPERATORS),
)
_SYNTAX_HINTS: dict[type[ast.AST], str] = {
    ast.BitXor: "write a power as `a ** b`",
    ast.BoolOp: "combine conditions as `(a) & (b)` or `(a) | (b)`",
    ast.Not: "negate a condition as `~(a)`",
    ast.IfExp: "choose with `where(condition, a, b)`",
}


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    tree: ast.expr
    place: Place | None

    def source_text(self, part: ast.AST) -> str:
        """Return the source text of `part`."""
        return ast.get_source_segment(self.text, part) or self.text

    def error(self, part: ast.AST, message: str, label: str = "", help: str = "") -> InputError:
        """Return an error that points at `part`, if the formula is verbatim on one config line."""
        before = self.text.encode()[: getattr(part, "col_offset", 0)].decode()
        place = _span(self.place, self.text, len(before), len(self.source_text(part)))
        return input_error(message, place, label=label, help=help)

    def calls(self) -> list[ast.Call]:
        return [part for part in ast.walk(self.tree) if isinstance(part, ast.Call)]

    def names(self) -> list[ast.Name]:
        """Return the names that refer to values, leaving out called functions."""
        functions = {call.func for call in self.calls()}
        return [x for x in ast.walk(self.tree) if isinstance(x, ast.Name) and x not in functions]


def dotted(part: ast.AST) -> list[str]:
    """Return the parts of a dotted name such as `a.b.c`, or nothing for any other syntax."""
    if isinstance(part, ast.Attribute) and (owner := dotted(part.value)):
        return [*owner, part.attr]
    return [part.id] if isinstance(part, ast.Name) else []


def parse_formula(written: Located) -> Formula:
    """Parse a formula and check its syntax. A number or a list is a formula too."""
    if written.value is None or isinstance(written.value, dict):
        raise input_error("expected a formula here", written.place, help="such as `2 * _ + 1`")
    text = " ".join(_text_of(written.plain()).split())
    if len(text) > MAX_CHARACTERS:
        raise input_error(f"a formula has at most {MAX_CHARACTERS:,} characters", written.place)
    too_deep = input_error(f"a formula nests at most {MAX_DEPTH} deep", written.place)
    try:
        with warnings.catch_warnings(action="ignore"):
            formula = Formula(text, ast.parse(text, mode="eval").body, written.place)
    except (SyntaxError, ValueError) as error:
        place = _span(written.place, text, max((getattr(error, "offset", 0) or 1) - 1, 0), 1)
        cause = getattr(error, "msg", error)
        raise input_error(f"this is not a formula: {cause}", place) from None
    except (RecursionError, MemoryError):
        raise too_deep from None
    for part, owner, depth in _parts(formula.tree):
        if depth > MAX_DEPTH:
            raise too_deep
        _check(formula, part, part if isinstance(part, ast.expr) else owner)
    return formula


def calculate(operation: ast.AST, *numbers: float) -> Any:
    """Apply an operator to plain numbers. Results beyond int64 become floats, to stay bounded."""
    first, *rest = numbers
    function, _ = OPERATORS[type(operation)]
    try:
        size = function(float(first), *rest) if isinstance(operation, ast.Pow) else 0
    except OverflowError:
        raise OverflowError("this power is out of range: a number is at most about 1e308") from None
    if isinstance(size, complex):
        raise ArithmeticError("the result is not a real number")
    result = size if abs(size) > MAX_INTEGER else function(*numbers)
    return float(result) if abs(result) > MAX_INTEGER else result


def _text_of(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text_of, value))}]"
    return str(value)


def _span(place: Place | None, text: str, start: int, length: int) -> Place | None:
    if place is None or (found := place.text.find(text, max(place.column - 1, 0))) < 0:
        return place
    return replace(place, column=found + start + 1, length=length)


def _parts(tree: ast.expr) -> Iterator[tuple[ast.AST, ast.AST, int]]:
    """Yield each syntax node with its parent and its depth, breadth first."""
    queue: list[tuple[ast.AST, ast.AST, int]] = [(tree, tree, 0)]
    for part, owner, depth in queue:
        yield part, owner, depth
        queue += [(child, part, depth + 1) for child in ast.iter_child_nodes(part)]


def _check(formula: Formula, part: ast.AST, shown: ast.AST) -> None:
    hint = _SYNTAX_HINTS.get(
        type(part), "a formula has names, numbers, arithmetic, indexing and ops"
    )
    match part:
        case ast.Compare(ops=[_, _, *_]):
            hint = "compare two at a time, as in `(0 < a) & (a < 1)`"
        case ast.Call(func) if not isinstance(func, ast.Name):
            hint = "call an op by its name alone, as in `sum(a, axis=1)`"
        case ast.keyword(arg=None) | ast.Constant(bytes() | complex()):
            pass
        case ast.Constant(int(number)) if number > MAX_INTEGER:
            hint = "write so large a number with an exponent, as in `1e20`"
        case _ if isinstance(part, _SYNTAX):
            return
    raise formula.error(
        shown, f"a formula cannot hold `{formula.source_text(shown)[:60]}`", help=hint
    )

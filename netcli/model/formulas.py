"""Walks a formula's tree, and builds its graph."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from netcli import ops
from netcli.errors import did_you_mean, listed
from netcli.graph import Node, ShapeError, as_node, gradients, registry, substitute, topological
from netcli.model.namespace import Entry, UnknownName, look_up
from netcli.ops.conversion import distinct
from netcli.spec.formula import CONSTANTS, OPERATORS, Formula, calculate, dotted

# What goes wrong when an op is given the wrong arguments.
MISUSES = (ValueError, TypeError, IndexError, ArithmeticError)

_REARRANGING = (ops.reshape, ops.squeeze, ops.expand_dims, ops.slice, ops.astype)
_DIFFERENCES = ("Sub", "subtract", "squared_difference")
_ARITHMETIC = (*_DIFFERENCES, "Add", "Mult", "Div", "Eq", "add", "multiply", "divide", "equal")


@dataclass(frozen=True)
class Context:
    names: Mapping[str, Entry]
    targets: Mapping[str, Node]
    batch: int
    networks: Mapping[str, Callable[[Sequence[Node]], Any]]


def evaluate(formula: Formula, context: Context) -> Any:
    return _Evaluator(formula, context).value(formula.tree)


def reads_the_batch(formula: Formula, context: Context) -> bool:
    """Whether it says more than numbers and weights."""
    owned = {part.value for part in ast.walk(formula.tree) if isinstance(part, ast.Attribute)}
    for part in ast.walk(formula.tree):
        words = dotted(part) if part not in owned else []
        entry = Entry(None, context.names)
        for word in words:
            entry = entry.members.get(word, entry)
        if words in (["batch"], ["y"]) or (entry.output is not None and not entry.is_weight):
            return True
    return False


def grad(of: Node, wrt: Node) -> Node:
    if not isinstance(of, Node) or not isinstance(wrt, Node) or not wrt.is_float:
        raise ShapeError("grad needs a number, and an array of floats to differentiate by")
    if of.size != 1:
        raise ShapeError(f"grad needs one number, but got the shape {of.shape}; take its `sum`")
    if wrt not in set(topological([of])):
        raise ShapeError("grad's first argument does not depend on its second")
    probe = distinct(wrt)
    return gradients(substitute([of], {wrt: probe}), [probe])[0]


@dataclass(frozen=True)
class _Evaluator:
    formula: Formula
    context: Context

    def value(self, part: ast.expr | None) -> Any:
        if part is None:
            return None
        try:
            return self._value(part)
        except UnknownName as error:
            raise self.formula.error(part, str(error), help=error.cure) from None
        except MISUSES as error:
            raise self.formula.error(part, str(error.args[-1] if error.args else error)) from None

    def _value(self, part: ast.expr) -> Any:
        match part:
            case ast.Constant(value):
                return value
            case ast.Subscript(ast.Name("y"), ast.Constant(str(name))):
                return self._target(name)
            case ast.Attribute(owner, "T" | "shape" as attribute):
                return getattr(as_node(self.value(owner)), attribute)
            case ast.Name() | ast.Attribute():
                return self._named(dotted(part))
            case ast.List(elements):
                return list(map(self.value, elements))
            case ast.Tuple(elements):
                return tuple(map(self.value, elements))
            case ast.Slice(lower, upper, step):
                return slice(*map(self.value, (lower, upper, step)))
            case ast.Subscript(owner, index):
                return self.value(owner)[self.value(index)]
            case ast.UnaryOp(operation, operand):
                return self._operate(operation, self.value(operand))
            case ast.BinOp(left, operation, right) | ast.Compare(left, [operation], [right]):
                return self._operate(operation, self.value(left), self.value(right))
        assert isinstance(part, ast.Call)
        keywords = {str(each.arg): self.value(each.value) for each in part.keywords}
        return self._call(dotted(part.func)[0], list(map(self.value, part.args)), keywords)

    def _named(self, words: list[str]) -> Any:
        if not words:
            raise TypeError("only a name can stand before this dot")
        if words == ["y"]:
            return self._target(None)
        plain = CONSTANTS | {"batch": self.context.batch}
        if len(words) == 1 and words[0] in plain and words[0] not in self.context.names:
            return plain[words[0]]
        return look_up(self.context.names, words)

    def _target(self, name: str | None) -> Node:
        targets = self.context.targets
        if not targets:
            raise UnknownName("`y` is the target, but there is none", "add `data.target`")
        if name is None and len(targets) > 1:
            cure = f"choose {listed((f'y[{each!r}]' for each in targets), 'or')}"
            raise UnknownName("there are several targets", cure)
        if name is not None and name not in targets:
            cure = did_you_mean(name, targets) or f"there is {listed(targets)}"
            raise UnknownName(f"there is no target `{name}`", cure)
        return targets[name or next(iter(targets))]

    def _operate(self, operation: ast.AST, *operands: Any) -> Any:
        if all(isinstance(x, int | float) for x in operands):
            return calculate(operation, *operands)
        self._refuse_stretching(type(operation).__name__, operands)
        arrays = [x if isinstance(x, int | float) else as_node(x) for x in operands]
        return OPERATORS[type(operation)](*arrays)

    def _call(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if name in self.context.networks:
            if keywords or not arguments or not all(isinstance(x, Node) for x in arguments):
                raise TypeError(f"the network {name} takes arrays, as in `{name}(x)`")
            return self.context.networks[name](arguments)
        self._refuse_stretching(name, arguments)
        return (grad if name == "grad" else registry[name])(*arguments, **keywords)

    def _refuse_stretching(self, operation: str, operands: Sequence[Any]) -> None:
        """Broadcasting that is legal, but would train on every pair of rows or on a wrong error."""
        arrays = [x for x in operands if isinstance(x, Node) and x.ndim]
        if operation not in _ARITHMETIC or len(arrays) != 2:
            return
        small, large = sorted(arrays, key=lambda x: (x.ndim, x.size))
        if small.shape == large.shape or {x.shape[0] for x in arrays} != {self.context.batch}:
            return
        targets = {*self.context.targets.values()}
        pairs_rows = small.ndim < large.ndim and large.shape[-small.ndim] == 1 < small.shape[0]
        is_error = operation in _DIFFERENCES and any(_is_one_of(x, targets) for x in arrays)
        if pairs_rows or is_error:
            raise ShapeError(
                f"the shapes {arrays[0].shape} and {arrays[1].shape} differ, and would be "
                "stretched against each other; match them by indexing, or say so with broadcast_to"
            )


def _is_one_of(x: Node, targets: set[Node]) -> bool:
    """Perhaps in another shape or dtype."""
    while x not in targets and x.op in _REARRANGING:
        x = x.inputs[0]
    return x in targets

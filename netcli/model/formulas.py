"""Builds the graph of a formula from its syntax tree."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from netcli import ops
from netcli.errors import did_you_mean, listed
from netcli.graph import Node, Op, ShapeError, as_node, gradients, registry, substitute, topological
from netcli.model.batch_axis import BatchAxis
from netcli.model.namespace import Entry, UnknownNameError, look_up
from netcli.model.size_limits import SizeLimits
from netcli.ops.conversion import distinct
from netcli.spec.formula import CONSTANTS, OPERATORS, Formula, calculate, dotted

# The exceptions that an op raises for bad arguments.
ARGUMENT_ERRORS = (ValueError, TypeError, IndexError, ArithmeticError)

MAX_DIFFERENTIATED = 10_000  # nodes that `grad`'s argument reads; each order multiplies them


@dataclass(frozen=True)
class Context:
    """The names, targets and networks that a formula can refer to."""

    names: Mapping[str, Entry]
    targets: Mapping[str, Node]
    axis: BatchAxis
    networks: Mapping[str, Callable[[Sequence[Node]], Any]]
    size_limits: SizeLimits


def evaluate(formula: Formula, context: Context) -> Any:
    """Return the value of a formula: a node, a plain value, or a sequence of them."""
    try:
        return _Evaluator(formula, context).value(formula.tree)
    except RecursionError:  # each is within its own limit, but their depths add up
        message = "formulas and the networks that they call nest too deep"
        raise formula.error(formula.tree, message, help="name some parts with `as`") from None


def grad(of: Node, wrt: Node) -> Node:
    """Return the gradient of the scalar `of` with respect to `wrt`."""
    if not isinstance(of, Node) or not isinstance(wrt, Node) or not wrt.is_float:
        raise ShapeError("grad needs a number, and an array of floats to differentiate by")
    if of.size != 1:
        raise ShapeError(f"grad needs one number, but got the shape {of.shape}; take its `sum`")
    if len(read := set(topological([of]))) > MAX_DIFFERENTIATED:
        raise ShapeError(f"grad differentiates at most {MAX_DIFFERENTIATED:,} operations")
    if wrt not in read:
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
        except UnknownNameError as error:
            raise self.formula.error(part, str(error), help=error.hint) from None
        except ARGUMENT_ERRORS as error:
            raise self.formula.error(part, str(error.args[-1] if error.args else error)) from None

    def _value(self, part: ast.expr) -> Any:
        match part:
            case ast.Constant(value):
                return value
            case ast.Subscript(ast.Name("y"), ast.Constant(str(name))):
                return self._target(name)
            case ast.Attribute(owner, "T"):
                return as_node(self.value(owner)).T
            case ast.Attribute(owner, "shape"):
                return self.context.axis.shape_of(as_node(self.value(owner)))
            case ast.Name() | ast.Attribute():
                return self._named(dotted(part))
            case ast.List(elements):
                return list(map(self.value, elements))
            case ast.Tuple(elements):
                return tuple(map(self.value, elements))
            case ast.Slice(lower, upper, step):
                return slice(*map(self.value, (lower, upper, step)))
            case ast.Subscript(owner, index):
                whole, key = self.value(owner), self.value(index)
                return self._apply(ops.slice, whole, key) if isinstance(whole, Node) else whole[key]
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
        if words[0] == "y" and len(words) < 3:
            return self._target([*words, None][1])
        plain = CONSTANTS | {"batch": self.context.axis.size}
        if len(words) == 1 and words[0] in plain and words[0] not in self.context.names:
            return plain[words[0]]
        return look_up(self.context.names, words)

    def _target(self, name: str | None) -> Node:
        targets = self.context.targets
        if not targets:
            raise UnknownNameError("`y` is the target, but there is none", "add `data.target`")
        if name is None and len(targets) > 1:
            hint = f"choose {listed((f'y[{each!r}]' for each in targets), 'or')}"
            raise UnknownNameError("there are several targets", hint)
        if name is not None and name not in targets:
            hint = did_you_mean(name, targets) or f"there is {listed(targets)}"
            raise UnknownNameError(f"there is no target `{name}`", hint)
        return targets[name or next(iter(targets))]

    def _operate(self, operation: ast.AST, *operands: Any) -> Any:
        if all(isinstance(x, int | float) for x in operands):
            return calculate(operation, *operands)
        arrays = [x if isinstance(x, int | float) else as_node(x) for x in operands]
        return self._apply(registry[OPERATORS[type(operation)][1]], *arrays)

    def _call(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if name in self.context.networks:
            if keywords or not arguments or not all(isinstance(x, Node) for x in arguments):
                raise TypeError(f"the network {name} takes arrays, as in `{name}(x)`")
            return self.context.networks[name](arguments)
        if name != "grad":
            return self._apply(registry[name], *arguments, **keywords)
        self.context.size_limits.check(gradient := grad(*arguments, **keywords))
        if any(map(self.context.axis.is_batched, [*arguments, *keywords.values()])):
            self.context.axis.rows.add(gradient)
        return gradient

    def _apply(self, op: Op[Any], /, *arguments: Any, **keywords: Any) -> Any:
        given = [*arguments, *keywords.values()]
        self.context.axis.check_broadcasting(op, given)
        self.context.size_limits.check(result := op(*arguments, **keywords))
        self.context.axis.track(result, given)
        return result

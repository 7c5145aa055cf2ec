"""The three ways to declare an op: `elementwise`, `primitive` and `composite`.

A name that starts with an underscore is an internal op, left out of the registry.
"""

import ast
import functools
import inspect
import string
import traceback
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from netcli import ops
from netcli.graph import (
    Node,
    Op,
    registry,
)
from netcli.graph.forms import KERNEL_FUNCTIONS, Elementwise, Form
from netcli.graph.op import Pullback, internal
from netcli.graph.samples import Sample
from netcli.graph.stability import hide_if_disabled
from netcli.graph.trees import flatten, unflatten
from netcli.ops.promotion import Operands, as_nodes, broadcast, promote
from netcli.ops.signatures import bind, is_ready, nodes_are_annotated, wrap_composite
from netcli.ops.streams import draws_made

Result = TypeVar("Result")


families: dict[Op[Any], str] = {}  # the module that declares each op


def register(op: Op[Result]) -> Op[Result]:
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    module = next(name for f in frames if (name := f.f_globals["__name__"]) != __name__)
    table = internal if op.name.startswith("_") else registry
    # A module may run twice, as a notebook's cell does, but may not replace another module's op.
    if op.name in table and families[table[op.name]] != module:
        raise ValueError(f"there is already an op called {op.name}")
    table[op.name], families[op] = op, module
    return op


def primitive(
    *,
    reference: Callable[..., Any] | None,
    form: Form,
    pullback: Pullback | None = None,
    samples: Sequence[Sample] = (),
) -> Callable[[Callable[..., Node]], Op[Node]]:
    """Declare an op by its shape rule, a function that checks the arguments and makes the node.

    `reference` computes it in NumPy, `form` tells the compiler how to, and `pullback` is its VJP.
    """

    def declare(rule: Callable[..., Node]) -> Op[Node]:
        @functools.wraps(rule)
        def build(*arguments: Any, **keywords: Any) -> Node:
            if is_ready(rule, arguments, keywords):
                return rule(*arguments, **keywords)
            bound = bind(rule, arguments, keywords)
            return rule(*bound.args, **bound.kwargs)

        summary = inspect.getdoc(rule) or ""
        differentiable = pullback is not None
        return register(
            Op(rule.__name__, summary, build, reference, form, pullback, differentiable, samples)
        )

    return declare


def composite(
    *,
    samples: Sequence[Sample] = (),
    pullback: Pullback | None = None,
    differentiable: bool = True,
    edges: Sequence[float] = (),
) -> Callable[[Callable[..., Result]], Op[Result]]:
    """Declare an op in terms of other ops. It stays one node until the rewrite rules have run.

    It is differentiated through its definition, unless `pullback` gives a cheaper or more stable
    vector-Jacobian product.
    """

    def declare(definition: Callable[..., Result]) -> Op[Result]:
        @functools.wraps(definition)
        def build(*arguments: Any, **keywords: Any) -> Any:
            bound, draws = bind(definition, arguments, keywords), draws_made.get()
            result = definition(*bound.args, **bound.kwargs)
            # A single node must be able to rerun its definition on other inputs.
            if (
                isinstance(result, Node)
                and draws == draws_made.get()
                and nodes_are_annotated(definition, bound)
            ):
                return wrap_composite(op, definition, bound, result)
            if pullback:
                raise TypeError(
                    f"{op.name} has a pullback, so it must return one node, use no random op, "
                    "and annotate each array argument as a Node"
                )
            leaves, structure = flatten(result)
            return (
                result if differentiable else unflatten(structure, map(ops.stop_gradient, leaves))
            )

        name, summary = definition.__name__, inspect.getdoc(definition) or ""
        op = Op(name, summary, build, None, None, pullback, differentiable, samples, edges)
        return register(op)

    return declare


def elementwise(
    *,
    name: str,
    summary: str,
    meaning: Callable[..., Any],
    kernel: str,
    derivative: Callable[..., Any] | None = None,
    operands: Operands = "number",
    result: type | None = None,
    dear: bool = False,
    associative: bool = False,
    samples: Sequence[Sample] = (),
    edges: Sequence[float] = (),
) -> Op[Node]:
    """Declare an elementwise op, which gets broadcasting, type promotion and the chain rule.

    `meaning` is its reference implementation in NumPy. `kernel` is an expression that names the
    operands, which are taken in alphabetical order: `{a} + {b}`. `derivative` takes the operands
    and the result, and returns each partial derivative: a node, a number, None, or a bool node that
    masks the cotangent. `dear` marks an expensive op, whose result is stored rather than
    recomputed. An `associative` op takes any number of operands.
    """
    names = sorted({field for _, field, _, _ in string.Formatter().parse(kernel) if field})
    _check_declaration(name, kernel, names, derivative)
    positional = inspect.Parameter.POSITIONAL_ONLY
    more = [inspect.Parameter("more", inspect.Parameter.VAR_POSITIONAL)] if associative else []
    signature = inspect.Signature([*(inspect.Parameter(name, positional) for name in names), *more])

    def build(*arguments: Any) -> Node:
        if associative and len(arguments) > 2:
            return functools.reduce(build, as_nodes(arguments))
        if len(arguments) != len(names):
            raise TypeError(f"{name} takes {signature}, but was given {len(arguments)} arguments")
        inputs = broadcast(name, promote(as_nodes(arguments), operands))
        dtype = np.dtype(result) if result else inputs[0].dtype
        return hide_if_disabled(Node.of(op, inputs, inputs[0].shape, dtype))

    def pullback(cotangent: Node, result: Node, *inputs: Node) -> list[Node | None]:
        assert derivative
        partials = derivative(*inputs, result)
        return [
            _chain(cotangent, partial) for partial in (partials if len(names) > 1 else [partials])
        ]

    build.__signature__ = signature  # type: ignore[attr-defined]
    form = Elementwise(kernel.format(**{name: f"{{{i}}}" for i, name in enumerate(names)}), dear)
    differentiable = derivative is not None
    chain_rule = pullback if differentiable else None
    op = Op(name, summary, build, meaning, form, chain_rule, differentiable, samples, edges)
    return register(op)


_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.BitAnd, ast.BitOr, ast.Invert)
_SYNTAX = (
    *_OPERATORS,
    ast.BinOp,
    ast.UnaryOp,
    ast.Compare,
    ast.cmpop,
    ast.Constant,
    ast.Call,
    ast.Load,
)


def _check_declaration(
    name: str, kernel: str, names: Sequence[str], derivative: Callable[..., Any] | None
) -> None:
    """Reject a bad kernel or derivative now, rather than with an obscure Numba error later."""
    for part in ast.walk(ast.parse(kernel.format(**dict.fromkeys(names, 0)), mode="eval").body):
        if not (isinstance(part, _SYNTAX) or getattr(part, "id", None) in KERNEL_FUNCTIONS):
            word = getattr(part, "id", type(part).__name__)
            known = ", ".join(sorted(KERNEL_FUNCTIONS))
            raise ValueError(f"the kernel of {name} cannot use {word}; its functions are {known}")
    try:
        if derivative:
            inspect.signature(derivative).bind(*names, "result")
    except TypeError:
        raise TypeError(
            f"the derivative of {name} must take ({', '.join(names)}, result)"
        ) from None


def _chain(cotangent: Node, partial: Node | float | None) -> Node | None:
    if partial is None:
        return None
    if isinstance(partial, Node):
        return cotangent * partial if partial.is_float else ops.where(partial, cotangent, 0)
    return cotangent if partial == 1 else -cotangent if partial == -1 else cotangent * partial

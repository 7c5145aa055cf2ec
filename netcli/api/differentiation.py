"""Gradients of functions, and of expressions."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from netcli import graph, ops
from netcli.api.compiled import jit
from netcli.graph import Node, ShapeError, as_node
from netcli.graph.trees import flatten, unflatten
from netcli.ops.conversion import opaque

Positions = int | Sequence[int]

_tags = itertools.count(1)


def gradients(outputs: Any, wrt: Any, cotangents: Any = None) -> Any:
    """The gradient of the sum of `outputs`, each weighted by its cotangent, nested like `wrt`.

    All are nodes, or nodes nested in tuples, lists and dicts. `wrt` may be any float nodes that
    the outputs were built from.
    """
    (results, structure), (inputs, input_structure) = flatten(outputs), flatten(wrt)
    results = [as_node(result) for result in results]
    for x in inputs:
        if not isinstance(x, Node) or not x.is_float:
            raise TypeError(f"a gradient is taken with respect to float nodes, but got {x!r}")
    weights = None
    if cotangents is not None:
        given, given_structure = flatten(cotangents)
        if given_structure != structure:
            raise ShapeError("the cotangents must be nested like the outputs")
        weights = [
            ops.astype(as_node(weight, [result]), result.dtype)
            for weight, result in zip(given, results, strict=True)
        ]
    return unflatten(input_structure, graph.gradients(results, inputs, weights))


def value_and_grad(function: Callable[..., Any], argnums: Positions = 0) -> Callable[..., Any]:
    """Like `grad`, but the new function returns the value as well: `(value, gradient)`."""

    @functools.wraps(function)
    def both(*arguments: Any, **keywords: Any) -> Any:
        changed = list(arguments)
        chosen = positions_among(argnums, len(arguments))
        for position in chosen:
            # Nodes of their own, so that other uses of the same values stay constants.
            leaves, structure = flatten(arguments[position])
            changed[position] = unflatten(structure, [opaque(x, next(_tags)) for x in leaves])
        value = function(*changed, **keywords)
        slopes = gradients(value, tuple(changed[position] for position in chosen))
        return value, slopes[0] if isinstance(argnums, int) else slopes

    return jit(both)


def grad(function: Callable[..., Any], argnums: Positions = 0) -> Callable[..., Any]:
    """The gradient of the sum of `function`'s results, for the argument or arguments at `argnums`.

    The new function can be differentiated again, used under `jit`, or called on arrays.
    """
    both = value_and_grad(function, argnums)
    return jit(functools.wraps(function)(lambda *given, **named: both(*given, **named)[1]))


def positions_among(argnums: Positions, count: int) -> list[int]:
    chosen = [argnums] if isinstance(argnums, int) else argnums
    if not all(-count <= position < count for position in chosen):
        raise TypeError(f"argnums is {argnums}, but there are {count} positional arguments")
    return [position % count for position in chosen]

"""Gradients of functions."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from netcli import ops
from netcli.api.compiled import jit
from netcli.api.tracing import is_tracing
from netcli.graph import Node, ShapeError, as_node, gradients
from netcli.graph.trees import flatten, unflatten
from netcli.ops.conversion import distinct

Positions = int | Sequence[int]

_seeds = itertools.count()  # so that `grad(f)(x)`, written in a loop, draws anew each time


def vjp(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The results of `function`, and a function from their cotangents to the arguments' gradients.

    Use it inside a compiled function.
    """
    leaves, structure = flatten(arguments)
    if not is_tracing(leaves):
        raise TypeError("vjp works on nodes: use it inside a function under `jit`")
    # Nodes of their own, so that other uses of the same values stay constants.
    inputs = [distinct(as_node(leaf)) for leaf in leaves]
    for x in inputs:
        if not x.is_float:
            raise TypeError(f"a gradient needs a float argument, but got {x.dtype}{list(x.shape)}")
    value = function(*unflatten(structure, inputs))
    results, result_structure = flatten(value)
    outputs = [as_node(result) for result in results]

    def pull_back(cotangents: Any) -> Any:
        given, given_structure = flatten(cotangents)
        if given_structure != result_structure:
            raise ShapeError("the cotangents must be nested like the results")
        weights = [ops.astype(w, output.dtype) for w, output in zip(given, outputs, strict=True)]
        return unflatten(structure, gradients(outputs, inputs, weights))

    return value, pull_back


def value_and_grad(
    function: Callable[..., Any], argnums: Positions = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the new function returns `(result, gradient)`."""

    @functools.wraps(function)
    def both(*arguments: Any, **keywords: Any) -> Any:
        chosen, results = positions_among(argnums, len(arguments)), []

        def of_chosen(*varied: Any) -> Node:
            changed = dict(enumerate(arguments)) | dict(zip(chosen, varied, strict=True))
            results.append(result := function(*changed.values(), **keywords))
            if has_aux and not (isinstance(result, tuple) and len(result) == 2):
                raise TypeError("with has_aux, the function must return a pair, (value, aux)")
            return _scalar(result[0] if has_aux else result)

        slopes = vjp(of_chosen, *(arguments[position] for position in chosen))[1](1)
        return results[0], slopes[0] if isinstance(argnums, int) else slopes

    return jit(both, seed=next(_seeds))


def grad(
    function: Callable[..., Any], argnums: Positions = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of a scalar `function`, for the argument or arguments at `argnums`.

    The new function can be differentiated again, used under `jit`, or called on arrays. With
    `has_aux`, `function` returns `(value, aux)`, and the new function `(gradient, aux)`.
    """
    both = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function)
    def gradient(*arguments: Any, **keywords: Any) -> Any:
        result, slopes = both(*arguments, **keywords)
        return (slopes, result[1]) if has_aux else slopes

    return jit(gradient, seed=next(_seeds))


def _scalar(result: Any) -> Node:
    if isinstance(result, tuple | list | dict) or result is None:
        raise TypeError("grad needs a function with one result; for more, see has_aux and vjp")
    if (value := as_node(result)).ndim:
        raise ShapeError(
            f"grad needs a scalar, but got the shape {value.shape}: sum it, or use vjp"
        )
    return value


def positions_among(argnums: Positions, count: int) -> list[int]:
    given = [argnums] if isinstance(argnums, int) else argnums
    chosen = [position % count for position in given if -count <= position < count]
    if len(set(chosen)) < len(given):
        raise TypeError(f"argnums is {argnums}, but there are {count} positional arguments")
    return chosen

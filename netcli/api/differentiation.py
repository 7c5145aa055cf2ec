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

Argnums = int | Sequence[int]

_seeds = itertools.count()  # gives `grad(f)(x)` in a loop new random numbers each time


def vjp(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Return the results of `function` and its vector-Jacobian product function.

    The latter maps cotangents of the results to gradients of the arguments. Use `vjp` inside a
    compiled function.
    """
    leaves, structure = flatten(arguments)
    if not is_tracing(leaves):
        raise TypeError("vjp works on nodes: use it inside a function under `jit`")
    # Use distinct nodes, so that other uses of the same values are treated as constants.
    inputs = [distinct(as_node(leaf)) for leaf in leaves]
    for x in inputs:
        if not x.is_float:
            raise TypeError(f"a gradient needs a float argument, but got {x.dtype}{list(x.shape)}")
    value = function(*unflatten(structure, inputs))
    results, result_structure = flatten(value)
    outputs = [as_node(result) for result in results]

    def pull_back(cotangents: Any) -> Any:
        cotangent_leaves, cotangent_structure = flatten(cotangents)
        if cotangent_structure != result_structure:
            raise ShapeError("the cotangents must be nested like the results")
        weights = [
            ops.astype(w, output.dtype) for w, output in zip(cotangent_leaves, outputs, strict=True)
        ]
        return unflatten(structure, gradients(outputs, inputs, weights))

    return value, pull_back


def value_and_grad(
    function: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the new function returns `(result, gradient)`."""

    @functools.wraps(function)
    def value_and_gradient(*arguments: Any, **keywords: Any) -> Any:
        positions, results = resolve_argnums(argnums, len(arguments)), []

        def scalar_function(*differentiated: Any) -> Node:
            all_arguments = dict(enumerate(arguments)) | dict(
                zip(positions, differentiated, strict=True)
            )
            results.append(result := function(*all_arguments.values(), **keywords))
            if has_aux and not (isinstance(result, tuple) and len(result) == 2):
                raise TypeError("with has_aux, the function must return a pair, (value, aux)")
            return _require_scalar(result[0] if has_aux else result)

        grads = vjp(scalar_function, *(arguments[position] for position in positions))[1](1)
        return results[0], grads[0] if isinstance(argnums, int) else grads

    return jit(value_and_gradient, seed=next(_seeds))


def grad(
    function: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that computes the gradient of the scalar `function`.

    The gradient is with respect to the argument or arguments at `argnums`. The new function can be
    differentiated again, used under `jit`, or called on arrays. With `has_aux`, `function` returns
    `(value, aux)`, and the new function returns `(gradient, aux)`.
    """
    value_and_gradient = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function)
    def gradient(*arguments: Any, **keywords: Any) -> Any:
        result, grads = value_and_gradient(*arguments, **keywords)
        return (grads, result[1]) if has_aux else grads

    return jit(gradient, seed=next(_seeds))


def _require_scalar(result: Any) -> Node:
    if isinstance(result, tuple | list | dict) or result is None:
        raise TypeError("grad needs a function with one result; for more, see has_aux and vjp")
    if (value := as_node(result)).ndim:
        raise ShapeError(
            f"grad needs a scalar, but got the shape {value.shape}: sum it, or use vjp"
        )
    return value


def resolve_argnums(argnums: Argnums, count: int) -> list[int]:
    """Return `argnums` as distinct non-negative indices into `count` arguments."""
    requested = [argnums] if isinstance(argnums, int) else argnums
    positions = [position % count for position in requested if -count <= position < count]
    if len(set(positions)) < len(requested):
        raise TypeError(f"argnums is {argnums}, but there are {count} positional arguments")
    return positions

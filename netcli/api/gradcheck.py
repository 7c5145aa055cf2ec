"""`check_gradients`: the finite-difference check of `netcli gradcheck`, for any function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from netcli.api.differentiation import Argnums, resolve_argnums
from netcli.api.tracing import RANDOM_KEY, as_arrays, trace
from netcli.backends import load_backend
from netcli.gradcheck.check import GradientCheck, Settings, worst
from netcli.graph.trees import flatten, unflatten


def check_gradients(
    function: Callable[..., Any],
    *arguments: Any,
    argnums: Argnums | None = None,
    order: int = Settings.order,
    step: float = Settings.step,
    tolerance: float = Settings.tolerance,
    seed: int = Settings.seed,
    device: str = "cpu",
) -> float:
    """Compare the compiled gradient at `arguments` with central differences, in float64.

    Check the arguments at `argnums` (by default, every float argument) and return the largest
    error. If it exceeds `tolerance`, raise an `AssertionError` that gives its location.
    """
    leaves, structure = flatten((arguments, {}))
    arrays = as_arrays([np.asarray(leaf) for leaf in leaves])
    arrays = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in arrays]
    traced = trace(function, structure, arrays)
    nodes = unflatten(structure, traced.inputs)[0]
    positions = range(len(nodes)) if argnums is None else resolve_argnums(argnums, len(nodes))
    wrt = [x for x in flatten([nodes[position] for position in positions])[0] if x.is_float]
    if order < 1 or not wrt or not any(x.is_float for x in traced.program.outputs):
        raise TypeError("there is no gradient to check: it needs float arguments and results")
    random = np.random.default_rng(seed)
    values = dict(zip(traced.inputs, arrays, strict=True))
    values |= {x: state.value for x, state in traced.states.items()}
    values[RANDOM_KEY] = np.array(random.integers(2**63))
    check = GradientCheck(list(traced.program.outputs), values, wrt, order, random)
    results = load_backend(device).compile([check.program])[0].run(check.arrays)
    mismatch = worst(list(check.check_differences(results, step, random)))
    if not mismatch.error <= tolerance:
        raise AssertionError(str(mismatch))
    return mismatch.error

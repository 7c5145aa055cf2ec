"""`jit`: a function of nodes as a function of NumPy arrays."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from netcli.api.tracing import KEY, Trace, as_arrays, is_tracing, trace
from netcli.backends import Executable, load_backend
from netcli.graph.stability import is_stabilising, stabilising
from netcli.graph.trees import flatten, unflatten

# A compiled function has one arena, and uses every core anyway.
_one_at_a_time = threading.RLock()


def jit(
    function: Callable[..., Any],
    *,
    device: str = "cpu",
    threads: int | None = None,
    seed: int = 0,
    training: bool = True,
    stabilise: bool = True,
) -> Callable[..., Any]:
    """Compile `function`, which takes and returns nodes, for the arrays that it is called on.

    Arguments and results may be nested in tuples, lists and dicts. Each new set of shapes and
    dtypes compiles a new version. Random draws are new in each call, and fixed by `seed`; without
    `training`, dropout does nothing. Called from another compiled function, it is inlined, and
    takes that one's options.
    """
    versions: dict[Hashable, tuple[Trace, Executable]] = {}
    keys = np.random.default_rng(seed)

    @functools.wraps(function)
    def compiled(*arguments: Any, **keywords: Any) -> Any:
        if is_tracing():
            return function(*arguments, **keywords)
        with _one_at_a_time:
            return run(arguments, keywords)

    def run(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        is_stable = stabilise and is_stabilising()
        leaves, structure = flatten((arguments, keywords))
        arrays = as_arrays(leaves)
        version = structure, is_stable, *((x.shape, x.dtype) for x in arrays)
        if version not in versions:
            with stabilising(is_stable):
                traced = trace(function, structure, arrays, training)
                program = traced.program.stabilised()
            versions[version] = traced, load_backend(device, threads).compile([program])[0]
        traced, executable = versions[version]
        # A state gets a new array, so that no argument, and nothing that the caller kept, changes.
        states = {x: np.array(s.value, x.dtype, order="C") for x, s in traced.states.items()}
        values = dict(zip(traced.inputs, arrays, strict=True)) | states
        values[KEY] = np.array(keys.integers(2**63))
        results = executable.run({x.attributes["name"]: array for x, array in values.items()})
        for x, state in traced.states.items():
            state.value = states[x]
        return unflatten(traced.structure, results)

    return compiled

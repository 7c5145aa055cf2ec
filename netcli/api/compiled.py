"""`jit`: compile a function of nodes into a function of NumPy arrays."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from typing import Any

import numpy as np

from netcli.api.tracing import RANDOM_KEY, Trace, as_arrays, is_tracing, trace
from netcli.backends import Executable, load_backend
from netcli.graph import Array
from netcli.graph.stability import is_stabilising, stabilising
from netcli.graph.trees import Structure, flatten, unflatten
from netcli.ops.streams import next_key, random_stream

# Calls run one at a time: a compiled function has one memory arena, and uses every core anyway.
execution_lock = threading.RLock()
if sys.platform != "win32":
    # If another thread held the lock during a fork, nothing in the child could release it.
    _release = execution_lock.release
    os.register_at_fork(
        before=execution_lock.acquire, after_in_parent=_release, after_in_child=_release
    )


def jit(
    function: Callable[..., Any] | None = None,
    *,
    device: str = "cpu",
    threads: int | None = None,
    seed: int = 0,
    training: bool = True,
    stabilise: bool = True,
) -> Callable[..., Any]:
    """Compile `function`, which takes and returns nodes, for the arrays that it is called on.

    Arguments and results may be nested in tuples, lists and dicts. Each new set of shapes and
    dtypes compiles a new version. Random numbers differ between calls and are determined by `seed`.
    With `training=False`, dropout does nothing. When called on nodes, the function is inlined into
    its caller's graph, and only `training` and `stabilise` still apply.
    """
    if function is None:  # as in `@jit(threads=1)`
        return functools.partial(
            jit, device=device, threads=threads, seed=seed, training=training, stabilise=stabilise
        )
    cache: dict[Hashable, tuple[Trace, Executable]] = {}
    key_generator = np.random.default_rng(seed)

    @functools.wraps(function)
    def compiled(*arguments: Any, **keywords: Any) -> Any:
        leaves, structure = flatten((arguments, keywords))
        with stabilising(stabilise and is_stabilising()):
            if is_tracing(leaves):
                with nullcontext() if training else random_stream(next_key(), is_training=False):
                    return function(*arguments, **keywords)
            with execution_lock:
                return run(structure, as_arrays(leaves))

    def run(structure: Structure, arrays: list[Array]) -> Any:
        cache_key = structure, is_stabilising(), *((x.shape, x.dtype) for x in arrays)
        if cache_key not in cache:
            traced = trace(function, structure, arrays, training)
            (executable,) = load_backend(device, threads).compile([traced.program.stabilised()])
            cache[cache_key] = traced, executable
        traced, executable = cache[cache_key]
        # Copy the states, so that updating them changes no array that the caller still holds.
        states = {x: s.value.copy() for x, s in traced.states.items()}
        values = dict(zip(traced.inputs, arrays, strict=True)) | states
        values[RANDOM_KEY] = np.array(key_generator.integers(2**63))
        results = executable.run({x.attributes["name"]: array for x, array in values.items()})
        traced.update_states(states)
        return unflatten(traced.structure, results)

    return compiled

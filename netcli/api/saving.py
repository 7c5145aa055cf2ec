"""Save and load a function's graph as an npz file, which contains no code."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from netcli.api.codec import Decoder, Encoder, UnknownOpError
from netcli.api.compiled import jit
from netcli.api.tracing import RANDOM_KEY, State, as_arrays, trace
from netcli.checkpoints.checkpoint import is_checkpoint
from netcli.errors import Place, input_error
from netcli.graph import Node, ShapeError, as_node, substitute
from netcli.graph.trees import Structure, flatten, unflatten
from netcli.ops.streams import next_key
from netcli.system.archives import Archive
from netcli.system.atomic import atomic_write

GRAPH = Archive("graph", "graph", version=1, hint="give a file that `netcli.save_graph` wrote")


def save_graph(
    path: str | os.PathLike[str],
    function: Callable[..., Any],
    *arguments: Any,
    training: bool = True,
) -> None:
    """Save the graph of `function` for arguments of these shapes and dtypes.

    Arrays that the function closes over are saved too, as are the current values of its states.
    """
    if is_checkpoint(Path(path)):
        raise input_error(f"this would overwrite {path}, which is a checkpoint")
    leaves, structure = flatten((arguments, {}))
    traced = trace(function, structure, as_arrays(leaves), training)
    updates = traced.program.updates
    content = {
        "arguments": structure,
        "inputs": traced.inputs,
        "key": RANDOM_KEY,
        "states": [(x, updates.get(x, x), state.value) for x, state in traced.states.items()],
        "result": traced.structure,
        "outputs": list(traced.program.outputs),
    }
    encoder = Encoder()
    encoded = {name: encoder.encode(value) for name, value in content.items()}
    header = {"format_version": GRAPH.version, "nodes": encoder.nodes, **encoded}
    with atomic_write(Path(path)) as file:
        GRAPH.write(file, json.dumps(header), encoder.arrays)


def load_graph(path: str | os.PathLike[str]) -> Callable[..., Any]:
    """Load a function that `save_graph` saved. Call it on arrays, or under `jit` or `grad`."""
    header, arrays = GRAPH.read(Path(path))
    try:
        del header["format_version"]
        decoder = Decoder(header.pop("nodes"), arrays)
        return jit(
            _rebuild_function(**{name: decoder.decode(value) for name, value in header.items()})
        )
    except UnknownOpError as error:
        hint = "import the plugin that declares it first"
        raise input_error(
            f"this graph needs the op `{error}`", Place(str(path)), help=hint
        ) from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise input_error(f"this graph is damaged: {error!r}", Place(str(path))) from None


def _rebuild_function(
    arguments: Any,
    inputs: list[Node],
    key: Node,
    states: list[tuple[Node, Node, Any]],
    result: Any,
    outputs: list[Node],
) -> Callable[..., Any]:
    """Return a function that applies a decoded graph. The parameters are the file's header keys."""
    state_objects = {old: State(value) for old, _, value in states}
    results = [*outputs, *(new for _, new, _ in states)]

    def loaded(*call_arguments: Any) -> Any:
        leaves, structure = flatten((call_arguments, {}))
        values = [as_node(leaf) for leaf in leaves]
        if (actual := _format_signature(structure, values)) != (
            expected := _format_signature(arguments, inputs)
        ):
            raise ShapeError(f"this graph takes {expected}, but got {actual}")
        replacements = dict(zip(inputs, values, strict=True)) | {key: as_node(next_key())}
        computed = substitute(
            results, replacements | {x: s.get() for x, s in state_objects.items()}
        )
        for state, value in zip(state_objects.values(), computed[len(outputs) :], strict=True):
            state.set(value)
        return unflatten(result, computed)

    return loaded


def _format_signature(structure: Structure, nodes: list[Node]) -> str:
    arguments = unflatten(structure, [f"{x.dtype}{list(x.shape)}" for x in nodes])[0]
    return repr(arguments).replace("'", "")

"""Calls one layer or op, and reports inputs of the wrong shape."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from netcli.errors import input_error
from netcli.graph import Node, Op, Origin, ShapeError
from netcli.model.batch_axis import BatchAxis
from netcli.model.formulas import ARGUMENT_ERRORS
from netcli.model.layer import Layer
from netcli.nn import Scope
from netcli.nn.layers import InputShapeError
from netcli.nn.layers.inputs import written
from netcli.nn.op_layers import Value, apply_per_row


def require_at_most(count: int, inputs: Sequence[Node]) -> Sequence[Node]:
    """Return `inputs`, or raise `ShapeError` if there are more than `count`."""
    if len(inputs) > count:
        raise ShapeError(f"it takes {count} of these {len(inputs)} inputs; join them with `concat`")
    return inputs


def apply_layer_or_op(
    function: Callable[..., Any],
    scope: Scope,
    inputs: Sequence[Node],
    arguments: Mapping[str, Any],
    axis: BatchAxis,
) -> Value:
    """Call a layer or an op on `inputs`, and return its output."""
    if not all(x.ndim for x in inputs):
        raise ShapeError("it needs rows, but its input is one number for the whole batch")
    if isinstance(function, Op):
        batched = [name for name, value in arguments.items() if axis.is_batched(value)]
        try:
            return apply_per_row(function, inputs, arguments, batched)
        except ARGUMENT_ERRORS as error:  # the spec does not validate an op's arguments
            raise ShapeError(str(error)) from None
    kinds = [each.kind for each in inspect.signature(function).parameters.values()]
    taken = require_at_most(kinds.count(inspect.Parameter.POSITIONAL_ONLY) - 1, inputs)
    output = function(scope, *taken, **arguments)
    if not isinstance(output, Node) or output.shape[:1] != inputs[0].shape[:1]:
        raise ShapeError(f"a layer must return a node with the batch first, but got {output!r}")
    return output


@contextmanager
def report_shape_errors(
    origin: Origin, inputs: Sequence[Node], earlier_layers: Sequence[Layer]
) -> Iterator[None]:
    """Turn a `ShapeError` into an input error that gives each input's source and shape."""
    try:
        yield
    except ShapeError as error:
        producers = {layer.output: layer.name for layer in earlier_layers}
        given = ", and ".join(
            f"{producers.get(x, 'the data')} gives {written(x.shape[1:])}" for x in inputs[:4]
        )
        if isinstance(error, InputShapeError):
            message = f"{origin.layer} needs rows of shape {error.needed}, but {given}"
            raise input_error(message, origin.place, help=error.hint) from None
        message, hint = f"{origin.layer}: {error}", "change its arguments, or the layers before it"
        raise input_error(message, origin.place, label=given, help=hint) from None

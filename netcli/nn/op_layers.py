"""Any op as a layer, by applying it to each row of the batch separately, like `vmap`."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Node, Op, ShapeError, topological
from netcli.graph.forms import Elementwise
from netcli.graph.loops import fresh_variable
from netcli.graph.trees import flatten, unflatten
from netcli.ops.declare import families
from netcli.ops.loops import scan
from netcli.ops.signatures import takes_array, takes_arrays

Value = Node | tuple[Node, ...]

# These are defined on a batch already.
_BATCHED_FAMILIES = ("netcli.ops.convolution", "netcli.ops.pooling")
# These treat leading axes as batch axes, provided that a row has at least this many axes.
_ON_LAST_AXES = {
    **dict.fromkeys([ops.one_hot, ops.dropout], 0),
    **dict.fromkeys([ops.cross_entropy, ops.linear], 1),
    **dict.fromkeys([ops.matmul, ops.matrix_transpose, ops.attention, ops.tril, ops.triu], 2),
    **dict.fromkeys([ops.det, ops.inv], 2),
}
_JOINING = (ops.concat, ops.stack, ops.take_along_axis)


def inputs_and_arguments(
    op: Op[Any], inputs: int
) -> tuple[list[inspect.Parameter], list[inspect.Parameter]]:
    """Split an op's parameters into those that `inputs` arrays fill, and those a config sets."""
    parameters = inspect.signature(op.build, eval_str=True).parameters.values()
    arrays = [each for each in parameters if takes_array(each) or each.name == "x"]
    if arrays and arrays[0].default is not arrays[0].empty:
        arrays = []  # optional arrays, such as `random_normal`'s `mean`, are not inputs
    fed = arrays[:1] if arrays and takes_arrays(arrays[0]) else arrays[:inputs]
    left = [each for each in parameters if each not in fed and not takes_arrays(each)]
    return fed, left


def apply_per_row(
    op: Op[Any], inputs: Sequence[Node], given: Mapping[str, Any], by_row: Collection[str]
) -> Value:
    """Apply `op` to each row. `by_row` names the arguments in `given` that have a batch axis."""
    fed, left = inputs_and_arguments(op, len(inputs))
    arguments = {each.name: -1 for each in left if each.name == "axis"} | dict(given)
    for each in left:
        if each.default is each.empty and each.name not in arguments:
            hint = ", or one more input in `from`" if takes_array(each) else ""
            raise ShapeError(f"{op.name} needs `{each.name}`{hint}")
    if fed and not takes_arrays(fed[-1]) and len(inputs) > len(fed):
        raise ShapeError(f"{op.name} takes {len(fed)} of the {len(inputs)} inputs in `from`")
    for number, each in enumerate(fed):
        arguments[each.name] = tuple(inputs[number:]) if takes_arrays(each) else inputs[number]
    if families[op] in _BATCHED_FAMILIES:
        return _call(op, arguments)
    batched = {name: arguments[name] for name in [*(each.name for each in fed), *by_row]}
    batch, (arrays, structure) = inputs[0].shape[0], flatten(batched)

    def on_one(rows: Sequence[Node]) -> Value:
        return _call(op, arguments | unflatten(structure, rows))

    # Build for one row first, so that errors give shapes without the batch axis, as configs do.
    rows = [fresh_variable(x.shape[1:], x.dtype) for x in arrays]
    result_for_row = on_one(rows)
    shapes = [(batch, *x.shape) for x in flatten(result_for_row)[0]]
    if _is_elementwise(result_for_row, rows):
        return on_one([_align_rank(x, len(shapes[0])) for x in arrays])
    if (widened := _batched_arguments(op, arguments, batch, rows)) is not None:
        with suppress(ShapeError):
            result_for_batch = _call(op, widened)
            if [x.shape for x in flatten(result_for_batch)[0]] == shapes:
                return result_for_batch
    looped: Value = scan(lambda _, rows: (None, on_one(rows)), None, arrays, length=batch)[1]
    return looped


def _call(op: Op[Any], arguments: Mapping[str, Any]) -> Value:
    call = inspect.signature(op.build).bind_partial()
    call.arguments.update(arguments)
    result: Value = op(*call.args, **call.kwargs)
    return result


def _align_rank(x: Node, ndim: int) -> Node:
    """Insert axes after the batch axis, so that rows broadcast as they would on their own."""
    return ops.reshape(x, (x.shape[0], *[1] * (ndim - x.ndim), *x.shape[1:]))


def _is_elementwise(result: Value, rows: Sequence[Node]) -> bool:
    """Return whether `result` depends on all of `rows`, elementwise, with no random draws."""
    if not isinstance(result, Node) or result.op is ops.broadcast_to:
        return False
    order = topological([result], lambda x: x.inputs if x.expansion is None else [x.expansion])
    others = {x for x in order if x.expansion is None and not isinstance(x.op.form, Elementwise)}
    steps = {x for x in others if x.op is not ops.broadcast_to and (x.inputs or x.op.form)}
    return bool(rows) and not steps and others.issuperset(rows) and result.ndim >= rows[0].ndim


def _batched_arguments(
    op: Op[Any], arguments: Mapping[str, Any], batch: int, rows: Sequence[Node]
) -> dict[str, Any] | None:
    """Return arguments with which one call handles the whole batch, or None if there are none."""
    if op in _ON_LAST_AXES:
        is_even = op is ops.cross_entropy or len({x.ndim for x in rows}) == 1
        if not is_even or rows[0].ndim < _ON_LAST_AXES[op]:
            return None
        shape = arguments.get("noise_shape")
        return dict(arguments) | ({} if shape is None else {"noise_shape": (batch, *shape)})
    if (len(rows) > 1 and op not in _JOINING) or families[op].rpartition(".")[0] != "netcli.ops":
        return None
    ndim = rows[0].ndim if rows else 0
    changed: dict[str, Any] = {}
    for name, value in arguments.items():
        match name:
            case "axis" if value is None:
                changed[name] = range(1, ndim + 1)
            case "axis":
                changed[name] = (np.array(value) + (np.array(value) >= 0)).tolist()
            case "shape" if op is ops.reshape or np.size(value) == ndim or not rows:
                changed[name] = (batch, *np.ravel(value).tolist())
            case "widths":
                changed[name] = [(0, 0), *np.broadcast_to(value, (ndim, 2)).tolist()]
            case "repetitions" if np.size(value) <= ndim:
                changed[name] = value
            case "index":
                changed[name] = (slice(None), *(value if isinstance(value, tuple) else [value]))
    if op in (ops.permute_dims, ops.transpose):
        axes = arguments.get("axes") or range(ndim)[::-1]
        changed["axes"] = (0, *(axis % ndim + 1 for axis in axes))
    return dict(arguments) | changed if changed else None

"""Algebraic simplification and constant folding. These rules run after differentiation."""

import numpy as np

from netcli import ops
from netcli.graph import Node, Rules, constant, uniform
from netcli.graph.forms import Collective, Elementwise, Reduction, Reshape
from netcli.ops.conversion import opaque
from netcli.ops.gather_scatter import IndexFault

MAX_FOLDED_ELEMENTS = 4096  # past this, computing costs no more than loading

simplify = Rules()


def is_uniformly(node: Node, value: float) -> bool:
    return node.op is uniform and node.attributes["value"] == value


@simplify.rule(example=lambda x: ops.silu(x))
def expand_composite(node: Node) -> Node | None:
    """Replace a composite with its definition, as kernels are made of primitives."""
    return node.expansion


@simplify.rule(example=lambda x: ops.stop_gradient(x))
def drop_marker(node: Node) -> Node | None:
    """Remove `stop_gradient` and `opaque`, which have no effect after differentiation."""
    return node.inputs[0] if node.op in (ops.stop_gradient, opaque) else None


@simplify.rule(example=lambda x: ops.exp(x[:0]))
def drop_empty(node: Node) -> Node | None:
    """Replace empty arrays and ops on them with constants, so no kernel has to handle them."""
    if node.size == 0:
        return uniform(0, node.shape, node.dtype)
    if any(x.size == 0 for x in node.inputs) and not node.is_tuple:
        form = node.op.form
        value = form.identity(node.dtype) if isinstance(form, Reduction) else 0
        return uniform(value, node.shape, node.dtype)
    return None


@simplify.rule(example=lambda x: ops.exp(constant([1.0, 2.0])))
def fold_constants(node: Node) -> Node | None:
    """Evaluate an op on constants at compile time."""
    if not node.inputs or not node.op.reference or isinstance(node.op.form, Collective):
        return None
    if isinstance(node.op.form, Elementwise) and all(x.op is uniform for x in node.inputs):
        arrays = [np.array([x.attributes["value"]], x.dtype) for x in node.inputs]
    elif all(x.op in (uniform, constant) and x.size <= MAX_FOLDED_ELEMENTS for x in node.inputs):
        if node.size > min(MAX_FOLDED_ELEMENTS, sum(x.size for x in node.inputs)):
            return None
        arrays = [np.full(x.shape, x.attributes["value"], x.dtype) for x in node.inputs]
    else:
        return None
    try:
        with np.errstate(all="ignore"):
            value = np.asarray(node.op.reference(*arrays, **node.attributes), node.dtype)
    except IndexFault:
        return None  # reported when the program runs, like any other
    if value.tobytes() == value.flat[:1].tobytes() * value.size:
        return uniform(value.flat[0], node.shape, node.dtype)
    return constant(value)


@simplify.rule(example=lambda x: ops.reshape(uniform(2, (6,), "float32"), (2, 3)))
def fold_uniform_view(node: Node) -> Node | None:
    """Replace a reshape, transpose or broadcast of a uniform constant with that constant."""
    moves = node.op in (ops.reshape, ops.permute_dims, ops.broadcast_to)
    if moves and node.inputs[0].op is uniform:
        return uniform(node.inputs[0].attributes["value"], node.shape, node.dtype)
    return None


@simplify.rule(example=lambda x: ops.reshape(ops.reshape(x, -1), (6, 4)))
def merge_reshapes(node: Node) -> Node | None:
    """Replace two reshapes with one."""
    if isinstance(node.op.form, Reshape) and node.inputs[0].op is node.op:
        return ops.reshape(node.inputs[0].inputs[0], node.shape)
    return None


@simplify.rule(example=lambda x: ops.permute_dims(ops.permute_dims(x)))
def merge_permutations(node: Node) -> Node | None:
    """Replace two permutations with their composition."""
    match node:
        case Node(ops.permute_dims, [Node(ops.permute_dims, [x], {"axes": first})], {"axes": then}):
            return ops.permute_dims(x, [first[axis] for axis in then])
    return None


@simplify.rule(example=lambda x: 1 * x)
def drop_identity(node: Node) -> Node | None:
    """Drop `* 1`, `/ 1` and `** 1`. `x * 0` and `x - x` stay, as they are not 0 for NaN."""
    match node:
        case Node(ops.multiply | ops.divide | ops.pow, [x, one]) if is_uniformly(one, 1):
            return x
        case Node(ops.multiply, [one, x]) if is_uniformly(one, 1):
            return x
    return None


@simplify.rule(example=lambda x: x**3)
def power_by_multiplying(node: Node) -> Node | None:
    """Compute small integer powers by multiplying, which avoids a library call per element."""
    match node:
        case Node(ops.pow, [x, Node(op, _, {"value": power})]) if op is uniform and power in (
            2,
            3,
            4,
        ):
            return x * ops.pow(x, int(power) - 1)
    return None


@simplify.rule(example=lambda x: ops.where(True, x, -x))
def fold_constant_condition(node: Node) -> Node | None:
    """Replace a `where` on a constant condition with the chosen branch."""
    match node:
        case Node(ops.where, [Node(op, _, {"value": holds}), a, b]) if op is uniform:
            return a if holds else b
    return None

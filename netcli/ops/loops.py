"""`scan`: a loop whose body is compiled once, however long it runs. Its VJP is a reversed scan."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from netcli import ops
from netcli.graph import (
    Node,
    ShapeError,
    as_node,
    gradients,
    substitute,
    topological,
    uniform,
)
from netcli.graph.context import set_context
from netcli.graph.forms import Loop, Part
from netcli.graph.loops import Body, fresh_variable
from netcli.graph.node import TUPLE
from netcli.graph.stability import stabilised
from netcli.graph.trees import flatten, unflatten
from netcli.ops.declare import primitive
from netcli.ops.gather_scatter import positions
from netcli.ops.loop_gradients import find_residuals, stack_iterations, sum_after_loop
from netcli.ops.promotion import as_nodes, promote
from netcli.ops.random import mix
from netcli.ops.streams import is_training, next_key, random_stream

# Takes the carries and one slice of each array; returns the next carries and some outputs.
Step = Callable[[list[Node], list[Node]], tuple[list[Node], list[Node]]]

is_in_loop = ContextVar("in_loop", default=False)  # while a user's step is being built


def _loop_vjp(
    cotangents: dict[int, Node], loop: Node, *inputs: Node, body: Body
) -> Sequence[Node | None]:
    """Run the loop backwards, from each iteration's saved carries and expensive values."""
    count, sliced = len(body.carries), len(body.carries) + len(body.slices)
    given = sorted(number for number in cotangents if number >= count)
    results = [*body.next_carries, *(body.results[number] for number in given)]
    seeds = [fresh_variable(x.shape, x.dtype) for x in results]
    grads = gradients(results, body.variables, seeds)

    # The compiler merges this extended loop with the original, so the forward pass runs once.
    saved = find_residuals(body.results, grads)
    with_residuals = replace(body, outputs=tuple(dict.fromkeys([*body.outputs, *saved])))
    forward = _loop(*inputs, body=with_residuals)
    arrays = {
        x: part(forward, count + _position(with_residuals.outputs, x))
        for x in (*body.carries, *saved)
    }
    arrays |= zip(body.slices, inputs[count:sliced], strict=True)
    arrays |= zip(seeds[count:], (cotangents[number] for number in given), strict=True)

    # Build the gradients over placeholders first, to learn what the backward loop must output.
    outputs: dict[Node, Node] = {}

    def stack(x: Node) -> Node:
        placeholder = fresh_variable((body.length, *x.shape), x.dtype)
        return arrays[x] if x in arrays else outputs.setdefault(x, placeholder)

    by_slices = [stack_iterations(x, stack, body.length) for x in grads[count:sliced]]
    by_shared = [sum_after_loop(x, stack, body.length) for x in grads[sliced:]]
    terms = [x for x, total in zip(grads[sliced:], by_shared, strict=True) if total is None]

    def step(totals: list[Node], slices: list[Node]) -> tuple[list[Node], list[Node]]:
        names = [*seeds[:count], *arrays, *body.shared]
        values = dict(zip(names, [*totals[:count], *slices, *inputs[sliced:]], strict=True))
        sums = [total + term for total, term in zip(totals[count:], terms, strict=True)]
        found = substitute([*grads[:count], *sums, *outputs], values)
        return found[: len(totals)], found[len(totals) :]

    zeros = [uniform(0, x.shape, x.dtype) for x in (*body.carries, *terms)]
    first = [cotangents.get(number, zeros[number]) for number in range(count)] + zeros[count:]
    totals, stacks = repeat(step, first, list(arrays.values()), body.length, not body.reverse)
    carried = iter(totals[count:])
    found = [*totals[:count], *by_slices, *(next(carried) if x is None else x for x in by_shared)]
    return substitute(found, dict(zip(outputs.values(), stacks, strict=True)))


def _position(nodes: Sequence[Node], wanted: Node) -> int:
    return next(number for number, node in enumerate(nodes) if node is wanted)


@primitive(reference=None, form=Loop(), pullback=_loop_vjp)
def _loop(*inputs: Node, body: Body) -> Node:
    body.check(inputs)
    return Node.of(_loop, inputs, (), TUPLE, body=body)


@primitive(
    reference=lambda parts, number: parts[number],
    form=Part(),
    pullback=lambda cotangent, result, loop, number: [{number: cotangent}],  # type: ignore[list-item]
)
def _part(loop: Node, /, number: int) -> Node:
    body: Body = loop.attributes["body"]
    number = range(len(body.results))[number]
    result = body.results[number]
    shape = result.shape if number < len(body.carries) else (body.length, *result.shape)
    return Node.of(_part, [loop], shape, result.dtype, number=number)


part = _part


def repeat(
    step: Step, first: Sequence[Node], arrays: Sequence[Node], length: int, reverse: bool
) -> tuple[list[Node], list[Node]]:
    """`scan` over flat lists of nodes. Return the final carries and the stacked outputs."""
    carries = [fresh_variable(x.shape, x.dtype) for x in first]
    slices = [fresh_variable(x.shape[1:], x.dtype) for x in arrays]
    next_carries, outputs = step(carries, slices)
    if length == 0:
        return list(first), [uniform(0, (0, *x.shape), x.dtype) for x in outputs]
    # The carries are outputs too, for the derivative. The compiler drops what nothing reads.
    results = [*next_carries, *outputs, *carries]
    shared = {
        x: fresh_variable(x.shape, x.dtype) for x in _loop_invariants(results, carries + slices)
    }
    closed, count = tuple(stabilised(substitute(results, shared))), len(carries)
    variables = tuple(carries), tuple(slices), tuple(shared.values())
    body = Body(length, reverse, *variables, closed[:count], closed[count:])
    loop = _loop(*first, *arrays, *shared, body=body)
    parts = [part(loop, number) for number in range(count + len(outputs))]
    return parts[:count], parts[count:]


def _loop_invariants(results: Sequence[Node], variables: Sequence[Node]) -> list[Node]:
    """Return the values that the body reads and that can be computed once, before the loop."""
    changing, read = set(variables), list(results)
    oldest = min((x.serial for x in variables), default=0)
    for node in topological(results, lambda x: x.inputs if x.serial > oldest else ()):
        if not changing.isdisjoint(node.inputs):
            changing.add(node)
            read += node.inputs
    # These views are free inside the loop, whereas outside it they would be stored.
    read = [x.inputs[0] if x.op in (ops.broadcast_to, ops.matrix_transpose) else x for x in read]
    return [x for x in dict.fromkeys(read) if x not in changing and x.op is not uniform]


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    carry: Any,
    xs: Any = None,
    *,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = step(carry, x)` for each `x` along the first axis of `xs`.

    Returns the last carry and the stacked `y`s. Each of the three may be nested in tuples, lists
    and dicts, or be None. Without `xs`, give a `length`.
    """
    (first, carry_structure), (arrays, xs_structure) = flatten(carry), flatten(xs)
    arrays = [as_node(x) for x in arrays]
    first = [x if isinstance(x, int) else as_nodes([x, *arrays])[0] for x in first]
    lengths = {x.shape[:1] for x in arrays} | ({(length,)} if length is not None else set())
    if len(lengths) != 1 or min(lengths) < (0,):
        shapes = [x.shape for x in arrays]
        raise ShapeError(f"scan needs one length, but got length={length} and the shapes {shapes}")
    ((length,),) = lengths
    keys = [] if (key := next_key()) is None else [mix(key, positions(length))]
    first, structures = [as_node(x) for x in first], []

    def flat_step(carries: list[Node], slices: list[Node]) -> tuple[list[Node], list[Node]]:
        key = slices[-1] if keys else None
        with set_context(is_in_loop, True), random_stream(key, is_training()):
            result = step(unflatten(carry_structure, carries), unflatten(xs_structure, slices))
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("scan needs a step that returns a pair, (carry, y)")
        (changed, structure), (outputs, output_structure) = map(flatten, result)
        if structure != carry_structure:
            raise TypeError("scan needs a step whose carry is nested like the first")
        structures.append(output_structure)
        return _match_carries(carries, changed), [as_node(output) for output in outputs]

    while True:
        try:
            last, outputs = repeat(flat_step, first, arrays + keys, length, reverse)
        except _CarryWidened as widened:
            first = [ops.astype(x, dtype) for x, dtype in zip(first, widened.args, strict=True)]
        else:
            return unflatten(carry_structure, last), unflatten(structures[-1], outputs)


class _CarryWidened(Exception):
    """The step must be rebuilt with these carry dtypes, as when a sum of floats starts from 0."""


def _match_carries(carries: Sequence[Node], changed: Sequence[Any]) -> list[Node]:
    """Return the next carries in the old ones' dtypes, and check that their shapes are the same."""
    fitted = []
    for old, value in zip(carries, changed, strict=True):
        fitted.append(new := promote([old, as_node(value, [old])])[1])
        if new.shape != old.shape:
            change = f"{old.shape} into {new.shape}"
            raise ShapeError(
                f"scan needs a carry that keeps its shape, but the step turns {change}"
            )
    if any(old.dtype != new.dtype for old, new in zip(carries, fitted, strict=True)):
        raise _CarryWidened(*(new.dtype for new in fitted))
    return fitted

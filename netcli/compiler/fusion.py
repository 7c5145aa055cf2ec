"""Operator fusion: decides which nodes are stored to memory and which are computed inline."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from netcli.compiler.collectives import communicating
from netcli.compiler.loops import parts_of
from netcli.graph import Node, Op, topological, uniform
from netcli.graph.forms import (
    Collective,
    Elementwise,
    Loop,
    Part,
    Reduction,
    Reshape,
    Routine,
    Tuned,
    View,
)

MAX_OPERATIONS = 100  # in a kernel; Numba's compile time grows faster than its source
MAX_RECOMPUTED = 4  # cheap operations that are repeated rather than stored
MAX_VIEWS = 8  # on one path; each may nest the divisions of its index one deeper
MAX_PATHS = 8  # distinct view paths by which one stage may read an inlined node

copied: Op[Node] = Op(
    "_copy",
    "A copy, which gets its own buffer if it is read more than once. Each `tag` is a new copy.",
    lambda x, tag=None: Node.of(copied, [x], x.shape, x.dtype, tag=tag),
    reference=lambda x, tag: x,
    form=Elementwise("{0}", expensive=True),
)


@dataclass(eq=False)
class Stage:
    """One loop nest, with at most one reduction or tuned op, called its `anchor`.

    It stores `results`, which all have the same size and are computed together element by element.
    """

    position: int  # a valid execution order
    results: list[Node] = field(default_factory=list)
    anchor: Node | None = None
    computed: set[Node] = field(default_factory=set)
    # Each array that it loads, and whether it is read only at the position being written.
    loads: dict[Node, bool] = field(default_factory=dict)
    operations: int = 0

    @property
    def is_tuned(self) -> bool:
        return self.anchor is not None and not isinstance(self.anchor.op.form, Reduction)

    @property
    def main(self) -> Node:
        """The node that gives the loops their shape."""
        return self.results[0] if self.anchor is None else self.anchor


class _Use(NamedTuple):
    """One use of a node by a stage."""

    stage: Stage
    path: tuple[tuple[int, int], ...]  # the views in between; empty for an elementwise use
    elements: int  # how many are read
    from_memory: bool = False


def storage(node: Node) -> Node:
    """Return the node that owns the memory of `node`, looking through reshapes."""
    while isinstance(node.op.form, Reshape):
        node = node.inputs[0]
    return node


def _inputs(node: Node) -> list[Node]:
    return [storage(x) for x in node.inputs]


def fuse(results: Sequence[Node]) -> list[Stage]:
    """Return the stages that compute and store `results`, in a valid execution order."""
    wanted = dict.fromkeys(map(storage, results))
    order = topological(wanted, _inputs)
    if exchanges := communicating(order):  # or else fusion could make one wait for a later one
        order = topological([*exchanges, *wanted], _inputs)
    cheap = _cheap_to_recompute(order)
    uses: dict[Node, dict[_Use, None]] = defaultdict(dict)
    stages: list[Stage] = []
    for position, node in reversed(list(enumerate(order))):
        needs = list(uses.pop(node, ()))
        if node.op is uniform:  # a literal in the kernel, unless it has to be an array
            needs = [need for need in needs if need.from_memory]
        if node.op.form is None or isinstance(node.op.form, Part):
            sites = []
        elif node.is_tuple:
            stages.append(Stage(position, parts_of(node)))
            sites = [_Use(stages[-1], (), node.size)]
        elif node not in wanted and _is_inlined(node, needs, node in cheap):
            sites = needs
        else:
            if (stage := _host_stage(node, needs)) is None:
                stages.append(stage := Stage(position))
            stage.results.append(node)
            sites = [_Use(stage, (), node.size)]
        for site in sites:
            _compute(node, site, uses)
        for need in needs:
            if node not in need.stage.computed:
                need.stage.loads[node] = need.stage.loads.get(node, True) and not need.path
    return stages[::-1]


def _is_anchor(node: Node) -> bool:
    return not isinstance(node.op.form, Elementwise | View)


def _fits(node: Node, use: _Use) -> bool:
    """Return whether the stage has room to compute `node` for this use."""
    if use.from_memory:
        return False
    if _is_anchor(node):
        form = node.op.form
        has_epilogue = form.has_epilogue if isinstance(form, Tuned) else isinstance(form, Reduction)
        return has_epilogue and not use.path and use.stage.anchor is None
    if isinstance(node.op.form, View):  # a higher limit, since storing a broadcast is wasteful
        is_deep = len(use.path) >= MAX_VIEWS and bool(node.inputs)
        return use.stage.operations < 2 * MAX_OPERATIONS and not is_deep
    return use.stage.operations < MAX_OPERATIONS


def _is_inlined(node: Node, needs: list[_Use], cheap: bool) -> bool:
    if not all(_fits(node, need) for need in needs):
        return False
    if _is_anchor(node):
        return len(needs) == 1
    if max(Counter(need.stage for need in needs).values()) > MAX_PATHS:
        return False
    once = sum(need.elements for need in needs) <= 1.5 * node.size
    return once or cheap or isinstance(node.op.form, View)


def _host_stage(node: Node, needs: list[_Use]) -> Stage | None:
    """Return the first stage that uses `node`, if it can also store it for the later ones."""
    first = min((need.stage for need in needs), key=lambda stage: stage.position, default=None)
    own = [need for need in needs if need.stage is first]
    return first if all(not need.path and _fits(node, need) for need in own) else None


def _compute(node: Node, use: _Use, uses: dict[Node, dict[_Use, None]]) -> None:
    """Add `node` to the stage, and record the stage's uses of its inputs."""
    stage, form = use.stage, node.op.form
    stage.computed.add(node)
    stage.operations += 1
    if _is_anchor(node):
        stage.anchor = node
    for number, x in enumerate(_inputs(node)):
        path = use.path if isinstance(form, Elementwise) else (*use.path, (id(node), number))
        if isinstance(form, Tuned | Routine | Loop | Collective):
            path = () if isinstance(form, Routine) and form.may_alias_input and not number else path
            need = _Use(stage, path, x.size, from_memory=True)
        else:
            need = _Use(stage, path, x.size if isinstance(form, Reduction) else use.elements)
        uses[x][need] = None


def _cheap_to_recompute(order: Sequence[Node]) -> set[Node]:
    """Return the nodes that are a few cheap operations on at most one array of their size."""
    chains: dict[Node, tuple[int, set[Node]]] = {}  # operation count and source arrays

    def chain(node: Node) -> tuple[int, set[Node]]:
        return chains.get(node) or (0, set() if node.op is uniform else {node})

    for node in order:
        form = node.op.form
        if isinstance(form, View) or (isinstance(form, Elementwise) and not form.expensive):
            large = [chain(x) for x in _inputs(node) if 2 * x.size > node.size]
            operations = isinstance(form, Elementwise) + sum(count for count, _ in large)
            starts = set().union(*(found for _, found in large))
            traffic = sum(start.dtype.itemsize for start in starts)
            if operations <= MAX_RECOMPUTED and traffic <= node.dtype.itemsize:
                chains[node] = operations, starts
    return set(chains)

"""Store or inline: which nodes are written to memory, and which loop computes each of the rest."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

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
MAX_PATHS = 8  # ways in which one stage may read an inlined node

copied: Op[Node] = Op(
    "_copy",
    "The same values, in memory of their own if read more than once. There is one for each `tag`.",
    lambda x, tag=None: Node.of(copied, [x], x.shape, x.dtype, tag=tag),
    reference=lambda x, tag: x,
    form=Elementwise("{0}", expensive=True),
)


@dataclass(eq=False)
class Stage:
    """One loop nest. It computes at most one reduction or tuned op, its `anchor`, and stores
    `results` that all have one size and are computed element by element together."""

    position: int  # running stages in this order is valid
    results: list[Node] = field(default_factory=list)
    anchor: Node | None = None
    computed: set[Node] = field(default_factory=set)
    # What it reads from memory, and whether only at the element that it is writing.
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
    """A stage's need of a node."""

    stage: Stage
    path: tuple[tuple[int, int], ...]  # the views on the way; none if element goes to element
    elements: int  # how many it asks for
    from_memory: bool = False


def storage(node: Node) -> Node:
    """The node whose memory `node` shares."""
    while isinstance(node.op.form, Reshape):
        node = node.inputs[0]
    return node


def _inputs(node: Node) -> list[Node]:
    return [storage(x) for x in node.inputs]


def fuse(results: Sequence[Node]) -> list[Stage]:
    """Stages that leave `results` in memory, in an order in which they can run."""
    wanted = dict.fromkeys(map(storage, results))
    order = topological(wanted, _inputs)
    cheap = _cheap_to_recompute(order)
    uses: dict[Node, dict[_Use, None]] = defaultdict(dict)
    stages: list[Stage] = []
    for position, node in reversed(list(enumerate(order))):
        needs = list(uses.pop(node, ()))
        if node.op is uniform:  # a literal in the kernel, unless it has to be an array
            needs = [need for need in needs if need.from_memory]
        if node.op.form is None or isinstance(node.op.form, Part):
            homes = []
        elif node.is_tuple:
            stages.append(Stage(position, parts_of(node)))
            homes = [_Use(stages[-1], (), node.size)]
        elif node not in wanted and _is_inlined(node, needs, node in cheap):
            homes = needs
        else:
            if (stage := _host(node, needs)) is None:
                stages.append(stage := Stage(position))
            stage.results.append(node)
            homes = [_Use(stage, (), node.size)]
        for home in homes:
            _compute(node, home, uses)
        for need in needs:
            if node not in need.stage.computed:
                need.stage.loads[node] = need.stage.loads.get(node, True) and not need.path
    return stages[::-1]


def _is_anchor(node: Node) -> bool:
    return not isinstance(node.op.form, Elementwise | View)


def _fits(node: Node, use: _Use) -> bool:
    """Whether the stage has room to compute `node` for this use."""
    if use.from_memory:
        return False
    if _is_anchor(node):
        form = node.op.form
        has_epilogue = form.has_epilogue if isinstance(form, Tuned) else isinstance(form, Reduction)
        return has_epilogue and not use.path and use.stage.anchor is None
    if isinstance(node.op.form, View):  # with more room, since storing a broadcast is a waste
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


def _host(node: Node, needs: list[_Use]) -> Stage | None:
    """The first stage to need `node`, if it can store it on the way for the later ones."""
    first = min((need.stage for need in needs), key=lambda stage: stage.position, default=None)
    own = [need for need in needs if need.stage is first]
    return first if all(not need.path and _fits(node, need) for need in own) else None


def _compute(node: Node, use: _Use, uses: dict[Node, dict[_Use, None]]) -> None:
    """Make `node` part of the stage, which then needs its inputs."""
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
    """Nodes that are a few quick operations on at most one array as large as themselves."""
    chains: dict[Node, tuple[int, set[Node]]] = {}  # operations, and the arrays that they start at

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

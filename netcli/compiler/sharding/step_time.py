"""The cost model for ranks: a step's seconds, from their programs and the speed of their link."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from netcli.compiler import collectives
from netcli.compiler.collectives import communicating, tag_of
from netcli.compiler.sharding.axes import KEPT_COMPOSITES
from netcli.graph import Node, Program, topological
from netcli.graph.forms import Elementwise, Loop, Reduction, Routine, Tuned
from netcli.graph.traversal import sources_of

PRODUCT_EFFICIENCY = 0.8  # of the peak rate
ELEMENT_OPERATIONS = 4  # that take as long as one elementwise op, most of which are fused
WINOGRAD_GAIN = 2  # of a typical convolution, after its transforms
CACHED_BYTES = 2**20  # a smaller operand costs no memory traffic


@dataclass(frozen=True)
class Speeds:
    """What one rank achieves while all the others are busy too."""

    operations: float  # floating-point, a second
    memory: float  # bytes a second
    bandwidth: float  # bytes a second, sent and received at once
    latency: float  # seconds for a message
    copy_rate: float  # bytes a second, at which sending them keeps its cores busy


# A core on gigabit Ethernet. Choices that must not vary from run to run are made for this.
NOMINAL = Speeds(operations=1e11, memory=2e10, bandwidth=1.2e8, latency=1e-4, copy_rate=2e9)


def compute_seconds(node: Node, speeds: Speeds) -> float:
    """Return the time of a node that does not communicate, unless it is a loop."""
    if isinstance(form := node.op.form, Loop):
        body = node.attributes["body"]
        return float(body.length * step_seconds([Program(body.results)], speeds))
    if node.op in KEPT_COMPOSITES:
        given = set(node.inputs)
        inner = topological([node], lambda x: () if x in given else sources_of(x))
        return sum(compute_seconds(x, speeds) for x in inner if x.op.form and x not in given)
    if isinstance(form, Tuned):
        traffic = sum(x.nbytes for x in (node, *node.inputs) if x.nbytes > CACHED_BYTES)
        return (
            _operations(node) / (PRODUCT_EFFICIENCY * speeds.operations) + traffic / speeds.memory
        )
    if isinstance(form, Elementwise | Reduction | Routine):
        return ELEMENT_OPERATIONS * max(x.size for x in (node, *node.inputs)) / speeds.operations
    return 0.0


def _operations(product: Node) -> int:
    first, second = product.inputs
    if product.op.name == "_batched_product":
        return 2 * product.size * first.shape[-1]
    roles = {"_conv_image": (first, second), "_conv_kernel": (second, product)}
    output, kernel = roles.get(product.op.name, (product, second))
    direct = 2 * output.size * kernel.size // kernel.shape[-1]
    return direct // WINOGRAD_GAIN if kernel.shape[0] > 1 else direct


def sent_bytes(node: Node) -> float:
    """Return the bytes that a collective sends from each rank, or that a receive receives."""
    fraction = 1 - 1 / node.attributes["ranks"].count
    if node.op is collectives.all_reduce:
        return float(2 * fraction * node.nbytes)
    if node.op in (collectives.reduce_scatter, collectives.route):
        return float(fraction * node.inputs[0].nbytes)
    if node.op in (collectives.all_gather, collectives.look_up):
        return float(fraction * node.nbytes)
    return (node.inputs[0] if node.op is collectives.send else node).nbytes


def step_seconds(programs: Sequence[Program], speeds: Speeds) -> float:
    """Simulate the ranks' programs, or one that stands for all, as `overlap.py` orders them."""
    ranks = [_Rank(program, speeds) for program in programs]
    for tag in sorted({tag for rank in ranks for tag in rank.exchanges}):
        parties = [(rank, rank.exchanges[tag]) for rank in ranks if tag in rank.exchanges]
        start = max(rank.reach(node) for rank, node in parties)
        for rank, node in parties:
            rank.exchange(node, start)
    return max(rank.finish() for rank in ranks)


class _Rank:
    """The clocks of one rank's cores and of its link."""

    def __init__(self, program: Program, speeds: Speeds) -> None:
        self._program, self._speeds = program, speeds
        found = (x for x in communicating(topological(program.results)) if not x.is_tuple)
        self.exchanges = {tag_of(node) or 0: node for node in found}
        self._updates = set(program.updates.values())
        self._cores = self._link = 0.0
        self._ready: dict[Node, float] = {}

    def reach(self, exchange: Node) -> float:
        """Compute the inputs of an exchange, and return when this rank could start it."""
        self._compute(exchange.inputs)
        return max(self._cores, self._link)

    def exchange(self, node: Node, start: float) -> None:
        speeds, nbytes = self._speeds, sent_bytes(node)
        messages: float = math.ceil(math.log2(node.attributes["ranks"].count))
        if node.op in (collectives.send, collectives.receive):
            messages = 1
        elif node.op is collectives.all_reduce:  # it shares a bucket's latency
            messages *= min(1, node.nbytes / collectives.LARGE_BYTES) + 1 / len(self.exchanges)
        self._link = self._ready[node] = (
            start + messages * speeds.latency + nbytes / speeds.bandwidth
        )
        self._cores += nbytes / speeds.copy_rate

    def finish(self) -> float:
        self._compute(self._program.results)
        return max(self._cores, self._link)

    def _compute(self, nodes: Sequence[Node]) -> None:
        missing = topological(nodes, lambda x: () if x in self._ready else x.inputs)
        for node in (x for x in missing if x not in self._ready):
            self._cores = max([self._cores, *(self._ready[x] for x in node.inputs)])
            self._cores += compute_seconds(node, self._speeds)
            self._cores += (node in self._updates) * update_seconds(node, self._speeds)
            self._ready[node] = self._cores


def update_seconds(x: Node, speeds: Speeds) -> float:
    """Return the time to read and write a variable."""
    return 2 * x.nbytes / speeds.memory

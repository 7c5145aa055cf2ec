"""Which op of a step first made the infinity or the NaN that reached its results.

Some are meant, as in attention's mask, and vanish on the way. So each value that is not finite
carries the culprit behind it, and only those that arrive count.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netcli.backends import Arrays
from netcli.backends.reference.backend import Interpreter
from netcli.graph import Array, Node, Origin, Program, constant, uniform
from netcli.graph.forms import Elementwise
from netcli.graph.traversal import sources_of


@dataclass(frozen=True)
class Culprit:
    op: str  # of a composite, its own name
    origin: Origin
    value: float
    call: str  # as in `log(-0.5)`, if it worked element by element
    has_overflowed: bool  # or else it was given what it is not defined for
    turn: int = field(default_factory=itertools.count().__next__)


def first_culprit(program: Program, arrays: Arrays) -> Culprit | None:
    """Takes one step."""
    (tracer := _Tracer(program)).run(arrays)
    return tracer.verdict


def _earliest(culprits: Iterable[Culprit | None]) -> Culprit | None:
    return min(filter(None, culprits), key=lambda culprit: culprit.turn, default=None)


class _Tracer(Interpreter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.verdict: Culprit | None = None  # over every run, as a loop's body has many
        self._culprits: dict[Node, Culprit | None] = {}

    def run(self, arrays: Arrays, steps: int = 1, is_steady: bool = False) -> list[Array]:
        outputs = super().run(arrays, steps)
        self.verdict = _earliest([self.verdict, *map(self._culprits.get, self._program.results)])
        self._culprits.clear()
        return outputs

    def _evaluate(self, node: Node, inputs: Sequence[Array], arrays: Arrays) -> Any:
        culprit = _earliest(map(self._culprits.get, sources_of(node)))
        if node.is_tuple:
            body = _Tracer(Program(node.attributes["body"].results))
            parts = body.repeat(node.attributes["body"], inputs)
            self._culprits[node] = culprit or body.verdict
            return parts
        value = super()._evaluate(node, inputs, arrays)
        if not node.is_float or node.op in (uniform, constant):
            return value
        if not np.isfinite(value).all():
            if culprit and node.expansion is not None and self._is_within(culprit, node):
                culprit = replace(culprit, op=node.op.name)
            self._culprits[node] = culprit or _accused(node, inputs, value)
        is_denormal = (value != 0) & (np.abs(value) < np.finfo(value.dtype).tiny)
        return np.where(is_denormal, 0, value) if is_denormal.any() else value  # as kernels do

    def _is_within(self, culprit: Culprit, composite: Node) -> bool:
        given = filter(None, map(self._culprits.get, composite.inputs))
        return all(each.turn != culprit.turn for each in given)


def _accused(node: Node, inputs: Sequence[Array], value: Array) -> Culprit:
    at, call, has_overflowed = np.argmin(np.isfinite(value)), "", True
    if isinstance(node.op.form, Elementwise) and node.op.reference:
        operands = [x.flat[at] for x in inputs]
        call = f"{node.op.name}({', '.join(f'{x:.3g}' for x in operands)})"
        events: list[str] = []
        with np.errstate(all="call", call=lambda event, _: events.append(event)):
            np.asarray(node.op.reference(*operands, **node.attributes)).astype(node.dtype)
        has_overflowed = "overflow" in events
    return Culprit(node.op.name, node.origin, float(value.flat[at]), call, has_overflowed)

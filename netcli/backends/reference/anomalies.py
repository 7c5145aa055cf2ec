"""Anomaly detection: finds the op that first produced an infinity or NaN in a step's results.

Some non-finite values are intended, as in attention's mask, and vanish on the way. So each
non-finite value carries the anomaly that caused it, and only those that reach a result count.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netcli.backends import Arrays
from netcli.backends.reference.backend import Interpreter
from netcli.graph import Array, Node, Origin, Program, constant, uniform
from netcli.graph.forms import Collective, Elementwise
from netcli.graph.traversal import sources_of
from netcli.ops.gather_scatter import IndexFault


@dataclass(frozen=True)
class Anomaly:
    """The op that produced a non-finite value, and how."""

    op: str  # inside a composite, the composite's name
    origin: Origin
    value: float
    call: str  # such as `log(-0.5)`; empty unless the op is elementwise
    has_overflowed: bool  # if not, its input was outside its domain
    is_received: bool  # from another rank, which knows the cause
    serial: int = field(default_factory=itertools.count().__next__)


def find_anomaly(program: Program, arrays: Arrays) -> Anomaly | IndexFault | None:
    """Run one step, updating `arrays`, and return the first anomaly that reaches a result.

    An index that is out of range comes first. The step goes on after it, as other ranks may.
    """
    (tracer := _Tracer(program, faults := list[IndexFault]())).run(arrays)
    return faults[0] if faults else tracer.first


def _earliest(anomalies: Iterable[Anomaly | None]) -> Anomaly | None:
    return min(filter(None, anomalies), key=lambda anomaly: anomaly.serial, default=None)


class _Tracer(Interpreter):
    def __init__(self, program: Program, faults: list[IndexFault]) -> None:
        super().__init__(program)
        self._faults = faults
        self.first: Anomaly | None = None  # across runs, since a loop's body runs many times
        self._anomalies: dict[Node, Anomaly | None] = {}

    def run(self, arrays: Arrays, steps: int = 1, reuse_setup: bool = False) -> list[Array]:
        outputs = super().run(arrays, steps)
        self.first = _earliest([self.first, *map(self._anomalies.get, self._program.results)])
        self._anomalies.clear()
        return outputs

    def _evaluate(self, node: Node, inputs: Sequence[Array], arrays: Arrays) -> Any:
        anomaly = _earliest(map(self._anomalies.get, sources_of(node)))
        if node.is_tuple:
            body = _Tracer(Program(node.attributes["body"].results), self._faults)
            parts = body.repeat(node.attributes["body"], inputs)
            self._anomalies[node] = anomaly or body.first
            return parts
        if isinstance(node.op.form, Collective):  # it may reach another rank's results
            self.first = _earliest([self.first, anomaly])
        try:
            value = super()._evaluate(node, inputs, arrays)
        except IndexFault as fault:
            self._faults.append(fault)
            value = np.zeros(node.shape, node.dtype)
        if not node.is_float or node.op in (uniform, constant):
            return value
        if not np.isfinite(value).all():
            if anomaly and node.expansion is not None and self._is_within(anomaly, node):
                anomaly = replace(anomaly, op=node.op.name)
            self._anomalies[node] = anomaly or _describe_anomaly(node, inputs, value)
        is_denormal = (value != 0) & (np.abs(value) < np.finfo(value.dtype).tiny)
        return np.where(is_denormal, 0, value) if is_denormal.any() else value  # as kernels do

    def _is_within(self, anomaly: Anomaly, composite: Node) -> bool:
        """Return whether `anomaly` arose inside `composite`, and not in one of its inputs."""
        given = filter(None, map(self._anomalies.get, composite.inputs))
        return all(each.serial != anomaly.serial for each in given)


def _describe_anomaly(node: Node, inputs: Sequence[Array], value: Array) -> Anomaly:
    at, call, has_overflowed = np.argmin(np.isfinite(value)), "", True
    if isinstance(node.op.form, Elementwise) and node.op.reference:
        operands = [x.flat[at] for x in inputs]
        call = f"{node.op.name}({', '.join(f'{x:.3g}' for x in operands)})"
        events: list[str] = []
        with np.errstate(all="call", call=lambda event, _: events.append(event)):
            np.asarray(node.op.reference(*operands, **node.attributes)).astype(node.dtype)
        has_overflowed = "overflow" in events
    is_received = isinstance(node.op.form, Collective)
    found = float(value.flat[at])
    return Anomaly(node.op.name, node.origin, found, call, has_overflowed, is_received)

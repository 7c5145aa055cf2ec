"""Runs a program node by node with each op's NumPy definition, and no compiler rewrites."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from netcli.backends import Arrays, Cost, OnHost, array_of
from netcli.compiler.collectives import communicating
from netcli.graph import Array, Node, Program, constant, topological, uniform, variable
from netcli.graph.loops import Body
from netcli.graph.traversal import sources_of
from netcli.ops.gather_scatter import IndexFault


class Interpreter:
    threads = 1

    def __init__(self, program: Program) -> None:
        self._program = program
        exchanges = communicating(topological(program.results, sources_of))
        self._order = topological([*exchanges, *program.results], sources_of)
        self._last_user = {x: node for node in self._order for x in sources_of(node)}
        for result in program.results:
            self._last_user.pop(result, None)

    def run(self, arrays: Arrays, steps: int = 1, reuse_setup: bool = False) -> list[Array]:
        values: dict[Node, Array] = {}
        for _ in range(steps):
            for _node in self._step(arrays, values):
                pass
        return [values[output] for output in self._program.outputs]

    def profile(self, arrays: Arrays, steps: int = 1) -> list[Cost]:
        seconds, start = dict.fromkeys(self._order, 0.0), time.perf_counter()
        for _ in range(steps):
            for node in self._step(arrays, {}):
                seconds[node] += time.perf_counter() - start
                start = time.perf_counter()
        return [Cost(node.origin, total / steps) for node, total in seconds.items()]

    def repeat(self, body: Body, inputs: Sequence[Array]) -> list[Array]:
        """Run the loop whose body is this program, and return its carries and stacked outputs."""
        count = len(body.carries)
        carries, sliced = list(inputs[:count]), count + len(body.slices)
        stacked = [np.empty((body.length, *x.shape), x.dtype) for x in body.outputs]
        for iteration in range(body.length)[:: -1 if body.reverse else 1]:
            values = [*carries, *(x[iteration] for x in inputs[count:sliced]), *inputs[sliced:]]
            pairs = zip(body.variables, values, strict=True)
            results = self.run(
                {x.attributes["name"]: np.asarray(value, order="C") for x, value in pairs}
            )
            carries = results[:count]
            for whole, output in zip(stacked, results[count:], strict=True):
                whole[iteration] = output
        return carries + stacked

    def _evaluate(self, node: Node, inputs: Sequence[Array], arrays: Arrays) -> Any:
        if node.is_tuple:
            body = node.attributes["body"]
            return Interpreter(Program(body.results)).repeat(body, inputs)
        if node.op is variable:
            return array_of(node, arrays)
        if node.op in (uniform, constant):
            return np.broadcast_to(np.asarray(node.attributes["value"], node.dtype), node.shape)
        if node.op.reference is None:
            return inputs[0]  # a composite is its expansion
        try:
            value = np.asarray(node.op.reference(*inputs, **node.attributes), node.dtype)
        except IndexFault as fault:
            fault.origin = node.origin
            raise
        assert value.shape == node.shape, f"the meaning of {node} has the shape {value.shape}"
        return value

    def _step(self, arrays: Arrays, values: dict[Node, Array]) -> Iterator[Node]:
        """Run one step, yielding each node once it is computed. Results are left in `values`."""
        for node in self._order:
            with np.errstate(all="ignore"):
                values[node] = self._evaluate(node, [values[x] for x in sources_of(node)], arrays)
            for source in set(sources_of(node)):
                if self._last_user.get(source) is node:
                    del values[source]
            yield node
        # Copied first, since a result may be a view of a variable that is about to change.
        values |= {result: np.array(values[result], order="C") for result in self._program.results}
        for old, new in self._program.updates.items():
            array_of(old, arrays)[...] = values[new]


class ReferenceBackend(OnHost):
    def compile(self, programs: Sequence[Program], share_memory: bool = False) -> list[Interpreter]:
        return [Interpreter(program) for program in programs]

    def divide(self, programs: Sequence[Program]) -> tuple["ReferenceBackend", int]:
        return self, 1

    def memory_for(self, program: Program) -> int:
        """Return a lower bound, since NumPy allocates as it goes."""
        return max(
            (x.nbytes for x in topological(program.results) if x.op is not variable), default=0
        )

    def store(self, array: Array) -> Array:
        return np.array(array, order="C")


def create(threads: int | None) -> ReferenceBackend:
    return ReferenceBackend()

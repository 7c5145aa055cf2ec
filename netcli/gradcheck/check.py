"""Checks float64 gradients against finite differences, and results against the reference."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from netcli.backends import Backend, Executable
from netcli.backends.reference.backend import Interpreter
from netcli.gradcheck.cases import Case
from netcli.gradcheck.differences import Mismatch, compare, compare_with_differences
from netcli.graph import Array, Node, Program, gradients, variable

FLOAT32_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Settings:
    step: float = 1e-6
    tolerance: float = 1e-6
    seed: int = 0
    order: int = 1


@dataclass(frozen=True)
class Result:
    case: Case
    gradient: Mismatch  # the worst mismatch in float64
    float32: Mismatch
    tolerance: float

    @property
    def failures(self) -> list[Mismatch]:
        limits = ((self.gradient, self.tolerance), (self.float32, FLOAT32_TOLERANCE))
        return [mismatch for mismatch, limit in limits if mismatch.error > limit]


class GradientCheck:
    """A program that computes some outputs and their VJP with random cotangents.

    For a higher `order`, the outputs are the gradients of the order below.
    """

    def __init__(
        self,
        outputs: list[Node],
        inputs: dict[Node, Array],
        wrt: list[Node],
        order: int,
        random: "np.random.Generator",
    ) -> None:
        self.arrays = {node.attributes["name"]: array for node, array in inputs.items()}
        self.wrt = wrt
        self.gradients = outputs
        for _ in range(order):
            self.outputs = self.gradients
            self.cotangents = [self._random_like(output, random) for output in self.outputs]
            self.gradients = gradients(self.outputs, self.wrt, self.cotangents)
        self.program = Program([*self.outputs, *self.gradients]).stabilised()
        self.labels = [f"result {number + 1}" for number in range(len(self.outputs))]
        self.labels += [f"gradient of {node.attributes['name']}" for node in self.wrt]

    @staticmethod
    def of(case: Case, dtype: DTypeLike, settings: Settings) -> "GradientCheck":
        outputs, inputs = case.build(dtype, settings.seed)
        wrt = [node for node in inputs if node.is_float]
        return GradientCheck(outputs, inputs, wrt, settings.order, case.random(settings.seed + 1))

    def _random_like(self, node: Node, random: "np.random.Generator") -> Node:
        name = f"cotangent {len(self.arrays)}"
        self.arrays[name] = np.array(random.standard_normal(node.shape, np.float32), node.dtype)
        return variable(name, node.shape, node.dtype)

    def check_reference(self, found: Sequence[Array]) -> list[Mismatch]:
        """Compare a backend's results with those of the reference backend."""
        expected = Interpreter(self.program).run(self.arrays)
        return [
            compare(f"{a.dtype} {label}", a, b)
            for label, a, b in zip(self.labels, found, expected, strict=True)
        ]

    def check_differences(
        self, found: Sequence[Array], step: float, random: "np.random.Generator"
    ) -> Iterator[Mismatch]:
        """Compare gradients with finite differences, taken on the reference backend.

        A bug in the kernels under test therefore cannot affect both sides.
        """
        for node, gradient in zip(self.wrt, found[len(self.outputs) :], strict=True):
            name = node.attributes["name"]
            what, change = f"gradient of {name}", functools.partial(self.change, name)
            yield from compare_with_differences(
                what, gradient, self.arrays[name], change, step, random
            )

    def change(self, name: str, before: Array, after: Array) -> float:
        """Return the change in the weighted sum of outputs as one input goes to `after`."""
        weights = [self.arrays[node.attributes["name"]] for node in self.cotangents]
        ends = (self._forward.run(self.arrays | {name: np.asarray(x)}) for x in (before, after))
        return sum(
            float(np.sum(weight * (high - low)))
            for weight, low, high in zip(weights, *ends, strict=True)
            if weight.dtype.kind == "f"
        )

    @functools.cached_property
    def _forward(self) -> Interpreter:
        return Interpreter(Program(self.outputs).stabilised())


def worst(mismatches: Sequence[Mismatch]) -> Mismatch:
    return max(mismatches, key=lambda mismatch: mismatch.error, default=Mismatch(0.0))


def check_cases(cases: Sequence[Case], backend: Backend, settings: Settings) -> Iterator[Result]:
    """Compile every case at once, then check each."""
    pairs = [
        [GradientCheck.of(case, t, settings) for t in (np.float64, np.float32)] for case in cases
    ]
    compiled: Iterator[Executable] = iter(
        backend.compile([check.program for pair in pairs for check in pair])
    )
    for case, (double, single) in zip(cases, pairs, strict=True):
        found = next(compiled).run(double.arrays)
        mismatches = double.check_reference(found)
        if case.op.differentiable:
            random = case.random(settings.seed + 2)
            mismatches += double.check_differences(found, settings.step, random)
        rounded = single.check_reference(next(compiled).run(single.arrays))
        yield Result(case, worst(mismatches), worst(rounded), settings.tolerance)

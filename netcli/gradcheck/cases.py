"""Test cases for `gradcheck`: an op's samples, built as graphs with input arrays."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from netcli.backends.reference.backend import Interpreter
from netcli.graph import Array, Node, Op, Program, Shape, ShapeError, float_default, variable
from netcli.graph.samples import Draw, Sample
from netcli.ops.streams import random_stream


@dataclass(frozen=True)
class Case:
    op: Op[Any]
    sample: Sample

    def __str__(self) -> str:
        return f"{self.op.name}({self.sample})"

    def random(self, seed: int) -> "np.random.Generator":
        """Return a generator seeded by `seed` and this case, independent of the other cases."""
        return np.random.default_rng([seed, zlib.crc32(str(self).encode())])

    def build(self, dtype: DTypeLike, seed: int = 0) -> tuple[list[Node], dict[Node, Array]]:
        """Return the op's results, and a random array for each variable that they read."""
        random, inputs = self.random(seed), {}

        def bind(name: str, array: Array) -> Node:
            # Rounded to float32 either way, so that both dtypes see the same numbers.
            array = array.astype(np.float32).astype(dtype) if array.dtype.kind == "f" else array
            inputs[node := variable(name, array.shape, array.dtype)] = array
            return node

        call = self.sample.map(lambda draw: bind(f"input {len(inputs) + 1}", draw(random)))
        key = bind("key", np.array(random.integers(2**63)))
        with float_default(dtype), random_stream(key):
            result = self.op(*call.arguments, **call.keywords)
        return [result] if isinstance(result, Node) else list(result), inputs


def cases_of(op: Op[Any], shapes: Sequence[Shape] = ()) -> list[Case]:
    """Return a case for each of the op's samples or, given `shapes`, each that accepts them."""
    if not shapes:
        return [Case(op, sample) for sample in op.samples]
    counts = sorted({len(sample.draws) for sample in op.samples})
    errors = [
        ShapeError(f"{op.name} takes {' or '.join(map(str, counts))} shapes, not {len(shapes)}")
    ]
    cases: dict[str, Case] = {}
    for sample in (sample for sample in op.samples if len(sample.draws) == len(shapes)):
        case = Case(op, _with_shapes(sample, shapes))
        try:
            _check_finite(case)
        except ShapeError as error:
            errors.append(error)
        else:
            cases.setdefault(str(case), case)
    if not cases:
        raise errors[:2][-1]
    return list(cases.values())


def _check_finite(case: Case) -> None:
    """Reject a case with no gradient to check, such as the mean of an empty array, NaN."""
    outputs, inputs = case.build(np.float32)
    arrays = {node.attributes["name"]: array for node, array in inputs.items()}
    results = Interpreter(Program(outputs).stabilised()).run(arrays)
    if not all(np.isfinite(result).all() for result in results):
        raise ShapeError(f"{case} is not finite, so it has no gradient to check")


def _with_shapes(sample: Sample, shapes: Sequence[Shape]) -> Sample:
    remaining = iter(shapes)

    def reshape(draw: Draw) -> Draw:
        return replace(draw, shape=next(remaining))

    return sample.map(reshape)

"""The rows that a pass of the model reads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netcli import ops
from netcli.datasets import Encoding, Field, Split
from netcli.graph import Array, Node, Origin, made_by, variable
from netcli.nn import Scope
from netcli.nn.scope import Tokens
from netcli.ops.gathering import gather, positions

FIRST_ROW = variable("batch/first_row", (), np.int64)


def fields_of(split: Split) -> dict[str, Field]:
    """By the names that their variables end in."""
    inputs = {f"inputs/{name}": field for name, field in split.inputs.items()}
    return inputs | {f"targets/{name}": field for name, field in split.targets.items()}


def batch_arrays(split: Split, start: int, size: int) -> dict[str, Array]:
    """For `Batch.given`. Past the split's end, its first rows come again."""
    rows = split.positions.take(range(start, start + size), mode="wrap")
    arrays = {f"batch/{name}": field.at(rows) for name, field in fields_of(split).items()}
    return arrays | {"batch/first_row": np.array(start, np.int64)}


@dataclass(frozen=True)
class Batch:
    inputs: dict[str, Node]
    targets: dict[str, Node]
    size: int
    key: Node  # of its random draws
    first_row: Node | None  # within a larger batch that shares the key

    @staticmethod
    def gathered(
        encoding: Encoding, scope: Scope, split: Split, rows: Node, key: Node, first: Node | None
    ) -> "Batch":
        """The `rows` of the whole split, which lies in variables named `data/...`."""
        fields = fields_of(split)

        def read(name: str, shape: tuple[int, ...]) -> Node:
            values, span = fields[name].values, fields[name].span
            offsets = span and positions(len(span), dtype=np.int32) + span.start
            cells = rows if span is None else rows[:, None] + offsets
            return gather("batch", variable(f"data/{name}", values.shape, values.dtype), cells)

        return Batch(*_decoded(encoding, scope, read), rows.size, key, first)

    @staticmethod
    def given(
        encoding: Encoding, scope: Scope, split: Split | None, size: int, key: Node
    ) -> "Batch":
        """Rows in variables named `batch/...`, with the dtypes of `split` if there is one."""
        dtypes = {f"inputs/{n}": np.int32 for n, each in encoding.inputs.items() if each.vocabulary}
        for target in encoding.targets:
            if target.kind == "classes" and not target.dense:
                dtypes[f"targets/{target.name}"] = np.int32
        stored = {name: x.values.dtype for name, x in fields_of(split).items()} if split else {}

        def read(name: str, shape: tuple[int, ...]) -> Node:
            return variable(f"batch/{name}", (size, *shape), (dtypes | stored).get(name, "float32"))

        return Batch(*_decoded(encoding, scope, read), size, key, FIRST_ROW)


def _decoded(
    encoding: Encoding, scope: Scope, read: Callable[[str, tuple[int, ...]], Node]
) -> tuple[dict[str, Node], dict[str, Node]]:
    """The inputs and the targets as the model sees them, from what `read` finds stored."""
    inputs, targets = {}, {}
    with made_by(Origin("batch")):
        for name, stored in encoding.inputs.items():
            x = values = read(f"inputs/{name}", stored.shape)
            if stored.vocabulary is None:
                x = ops.astype(values, scope.dtype) / stored.divisor
            else:
                if stored.is_category:  # one-hot, except to an embedding; the unseen are all zeros
                    seen = positions(stored.vocabulary - 1, dtype=np.int32)
                    x = ops.astype(values[..., None] == seen, scope.dtype)
                scope.ledger.tokens[x] = Tokens(values, stored.vocabulary)
            inputs[name] = x
        for target in encoding.targets:
            y = read(f"targets/{target.name}", target.shape)
            targets[target.name] = ops.astype(y, scope.dtype) if y.is_float else y
    return inputs, targets

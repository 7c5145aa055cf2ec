"""The rows that a pass of the model reads."""

from dataclasses import dataclass

import numpy as np

from netcli.datasets import Encoding, Field, Split
from netcli.graph import Array, Node, Shape, topological, variable
from netcli.ops.gather_scatter import gather, positions

FIRST_ROW = variable("batch/first_row", (), np.int64)


def fields_of(split: Split) -> dict[str, Field]:
    """By the names that their variables end in."""
    inputs = {f"inputs/{name}": field for name, field in split.inputs.items()}
    targets = {f"targets/{name}": field for name, field in split.targets.items()}
    return inputs | targets | ({"weights": split.weights} if split.weights else {})


def noise_arrays(seed: int, first_row: int) -> dict[str, Array]:
    """What a given batch's draws come from. A loop reads them even where nothing is drawn."""
    return {
        "settings/seed": np.array(seed, np.int64),
        "batch/first_row": np.array(first_row, np.int64),
    }


def batch_arrays(split: Split, start: int, size: int, seed: int = 0) -> dict[str, Array]:
    """For `Batch.given`. Past the split's end, its first rows come again."""
    rows = split.positions.take(range(start, start + size), mode="wrap")
    arrays = {f"batch/{name}": field.at(rows) for name, field in fields_of(split).items()}
    return arrays | noise_arrays(seed, start)


def reads(output: Node, role: str) -> bool:
    """Whether it depends on a given batch's `inputs` or `targets`."""
    names = (x.attributes["name"] for x in topological([output]) if x.op is variable)
    return any(name.startswith(f"batch/{role}/") for name in names)


@dataclass(frozen=True, eq=False)
class Batch:
    """Its rows are as they are stored."""

    inputs: dict[str, Node]
    targets: dict[str, Node]
    size: int
    key: Node  # of its random draws
    first_row: Node | None  # within a larger batch that shares the key
    weights: Node | None = None  # of each row in the loss

    @staticmethod
    def gathered(split: Split, rows: Node, key: Node, first_row: Node | None) -> "Batch":
        """The `rows` of the whole split, which lies in variables named `data/...`."""

        def read(name: str, field: Field) -> Node:
            cells, values = rows, field.values
            if field.span is not None:
                cells = rows[:, None] + (
                    positions(len(field.span), dtype="int32") + field.span.start
                )
            return gather("batch", variable(f"data/{name}", values.shape, values.dtype), cells)

        inputs = {name: read(f"inputs/{name}", field) for name, field in split.inputs.items()}
        targets = {name: read(f"targets/{name}", field) for name, field in split.targets.items()}
        weights = read("weights", split.weights) if split.weights else None
        return Batch(inputs, targets, rows.size, key, first_row, weights)

    @staticmethod
    def given(encoding: Encoding, split: Split | None, size: int, key: Node) -> "Batch":
        """Rows in variables named `batch/...`, with the dtypes of `split` if there is one."""
        fields = fields_of(split) if split else {}

        def read(name: str, shape: Shape, holds_indices: bool) -> Node:
            usual = "int32" if holds_indices else "float32"
            dtype = fields[name].values.dtype if name in fields else usual
            return variable(f"batch/{name}", (size, *shape), dtype)

        inputs = {
            name: read(f"inputs/{name}", each.shape, each.vocabulary is not None)
            for name, each in encoding.inputs.items()
        }
        targets = {
            each.name: read(
                f"targets/{each.name}", each.shape, each.kind == "classes" and not each.dense
            )
            for each in encoding.targets
        }
        return Batch(inputs, targets, size, key, FIRST_ROW)

"""The batch of rows that one forward pass reads."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from netcli.data import Field, Preprocessor, Split
from netcli.graph import Array, DType, Node, Shape, constant, topological, variable
from netcli.ops.gather_scatter import gather, positions

FIRST_ROW = variable("batch/first_row", (), np.int64)


def fields_of(split: Split) -> dict[str, Field]:
    """Return the split's fields, keyed by variable name without the `batch/` or `data/` prefix."""
    inputs = {f"inputs/{name}": field for name, field in split.inputs.items()}
    targets = {f"targets/{name}": field for name, field in split.targets.items()}
    features = {f"features/{name}": field for name, field in split.features.items()}
    return inputs | targets | features | ({"weights": split.weights} if split.weights else {})


def seed_arrays(seed: int, first_row: int) -> dict[str, Array]:
    """Return the arrays that seed the random draws of `Batch.from_variables`.

    A loop reads them even if it draws nothing.
    """
    return {
        "settings/seed": np.array(seed, np.int64),
        "batch/first_row": np.array(first_row, np.int64),
    }


def batch_arrays(split: Split, start: int, size: int, seed: int = 0) -> dict[str, Array]:
    """Return the arrays for `Batch.from_variables`, wrapping around at the end of the split."""
    rows = split.positions.take(np.arange(start, start + size), mode="wrap")
    arrays = {f"batch/{name}": field.at(rows) for name, field in fields_of(split).items()}
    return arrays | seed_arrays(seed, start)


def reads(output: Node, role: str) -> bool:
    """Return whether `output` depends on the batch's `inputs` or `targets` (`role`)."""
    names = (x.attributes["name"] for x in topological([output]) if x.op is variable)
    return any(name.startswith(f"batch/{role}/") for name in names)


@dataclass(frozen=True, eq=False)
class Batch:
    """The nodes for one batch of rows, as stored and not yet decoded."""

    inputs: dict[str, Node]
    targets: dict[str, Node]
    size: int
    key: Node  # the random key
    first_row: Node | None  # its offset in a larger batch that uses the same key
    weights: Node | None = None  # sample weights for the loss
    # Reads a backbone's features, given their name, shape and dtype. If None, they are computed.
    features: Callable[[str, Shape, DType], Node] | None = None
    length: int | None = None  # no row has more tokens than this, so a backbone reads no further
    runs_trained_backbones: bool = False  # so that only frozen ones give their `features`

    def with_given_features(self, runs_trained_backbones: bool = False) -> "Batch":
        """Return the batch with a `batch/features/...` variable for each backbone."""

        def read(name: str, shape: Shape, dtype: DType) -> Node:
            return variable(f"batch/features/{name}", (self.size, *shape), dtype)

        return replace(self, features=read, runs_trained_backbones=runs_trained_backbones)

    def cut_to(self, length: int) -> "Batch":
        """Return the first `length` positions of a language model's samples."""
        inputs, targets = (
            {name: x[:, :length] for name, x in side.items()}
            for side in (self.inputs, self.targets)
        )
        return replace(self, inputs=inputs, targets=targets)

    @staticmethod
    def gathered(
        split: Split, rows: Node, key: Node, first_row: Node | None, staged_rows: int = 0
    ) -> "Batch":
        """Return a batch that gathers `rows` from the `data/...` variables.

        Those hold the whole split, or else so many `staged_rows`, whose windows are already cut.
        """

        def read(name: str, field: Field) -> Node:
            cells, shape = rows, field.values.shape
            if staged_rows:
                shape = staged_rows, *field.row_shape
            elif isinstance(span := field.span, range):
                cells = rows[:, None] + (positions(len(span), dtype="int32") + span.start)
            elif span:
                cells = rows[:, None] + constant(span, np.int32)
            return gather("batch", variable(f"data/{name}", shape, field.values.dtype), cells)

        def read_features(name: str, shape: Shape, dtype: DType) -> Node:
            count = staged_rows or split.source_rows
            return gather("batch", variable(f"data/features/{name}", (count, *shape), dtype), rows)

        inputs = {name: read(f"inputs/{name}", field) for name, field in split.inputs.items()}
        targets = {name: read(f"targets/{name}", field) for name, field in split.targets.items()}
        weights = read("weights", split.weights) if split.weights else None
        return Batch(inputs, targets, rows.size, key, first_row, weights, read_features)

    @staticmethod
    def from_variables(
        preprocessor: Preprocessor, split: Split | None, size: int, key: Node
    ) -> "Batch":
        """Return a batch of `batch/...` variables, with the dtypes of `split` if it is given."""
        fields = fields_of(split) if split else {}

        def read(name: str, shape: Shape, holds_indices: bool) -> Node:
            default_dtype = "int32" if holds_indices else "float32"
            dtype = fields[name].values.dtype if name in fields else default_dtype
            return variable(f"batch/{name}", (size, *shape), dtype)

        inputs = {
            name: read(f"inputs/{name}", each.row_shape, each.vocabulary is not None)
            for name, each in preprocessor.inputs.items()
        }
        targets = {
            each.name: read(f"targets/{each.name}", each.stored_shape, each.holds_indices)
            for each in preprocessor.targets
        }
        return Batch(inputs, targets, size, key, FIRST_ROW)

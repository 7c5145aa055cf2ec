"""An `Input`: how some columns, or an array, become one named input of the model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from netcli import ops
from netcli.encoders.encoder import Encoder
from netcli.encoders.ports import Ports
from netcli.encoders.stored import Shape, Tagged, by_kind
from netcli.encoders.subwords import Subwords
from netcli.encoders.warnings import DataWarning
from netcli.errors import Locate, Place, input_error, nowhere
from netcli.graph import Node
from netcli.nn import Scope
from netcli.nn.scope import Tokens
from netcli.readers.column import Column
from netcli.readers.table import Allocate

INPUTS: dict[str, type["Input"]] = {}

Values = np.ndarray | list[Column]  # one input or target of every row, not yet encoded
# Makes up typical cells from those of the training rows. A cell's values are on the last axis.
Mix = Callable[[np.ndarray], np.ndarray]

MAX_SUMMARY = 256  # numbers about a row


@dataclass(frozen=True)
class InputOptions:
    """What a config says about one input. `locate` finds its keys."""

    shape: tuple[int, ...] | None = None
    divisor: float | None = None
    mean: tuple[float, ...] = ()  # by channel, like `std`; empty if not given
    std: tuple[float, ...] = ()
    locate: Locate = nowhere

    def reject_scale(self, columns: int) -> None:
        """Raise if `scale` is given, for an input that is no tensor."""
        if self.divisor or self.mean:
            raise input_error(
                "`scale` divides a tensor, but this table's columns are standardised one by one",
                self.locate("scale"),
                help=f"add `shape: [{columns}]` to read them as one tensor",
            )


class ColumnSummary(NamedTuple):
    """A line of the table in `netcli check`."""

    name: str
    type: str
    missing_fraction: float | None
    encoding: str


class Input(Tagged):
    """A fitted input. `transform` gives the rows that are stored, and `embed` reads a batch."""

    reads_arrays: ClassVar[bool] = False  # as well as columns
    joins_columns: ClassVar[bool] = False  # any number of them, with no encoder for each

    @property
    def row_shape(self) -> Shape:
        """The shape of one stored row, or of a window of them."""
        raise NotImplementedError

    @property
    def feature_shape(self) -> Shape:
        """`row_shape` with one-hot columns expanded."""
        return self.row_shape

    @property
    def features(self) -> tuple[str, ...]:
        """Name what the model reads, if there are names. A warm start matches weights by them."""
        return ()

    @property
    def vocabulary(self) -> int | None:
        """How many different values there are, if the input is int32 indices."""
        return None

    @property
    def batch_dtype(self) -> type[np.generic]:
        """The type of the rows that a prediction reads."""
        return np.float32 if self.vocabulary is None else np.int32

    @property
    def encoders(self) -> Sequence[Encoder]:
        """An encoder for each column, if the columns are encoded one by one."""
        return ()

    @property
    def published_tokenizer(self) -> Subwords | None:
        return None

    def token_counts(self, rows: np.ndarray) -> np.ndarray | None:
        """Return how many values of each stored row come before its padding, if it ends in any."""
        return None

    def keeps_spelling(self, count: int) -> list[bool]:
        """Whether each of its `count` columns is read as it is written, rather than as numbers."""
        return [each.keeps_spelling for each in self.encoders] or [not self.reads_arrays] * count

    def transform(self, values: Values, file: str, allocate: Allocate = np.empty) -> np.ndarray:
        """Return one encoded row for each row of `values`. Windows are cut from these later."""
        raise NotImplementedError

    def continuing(self, earlier: Self, values: Values) -> Self:
        """Return an input that `extends` the `earlier` one if it can, for these training rows."""
        return self

    def extends(self, earlier: "Input") -> bool:
        """Whether this has the features of `earlier`, apart from new categories or tokens."""
        return self.features == earlier.features

    def indices_in(self, earlier: "Input") -> list[int] | None:
        """Return the index that `earlier` gives each entry of this vocabulary, if it has one."""
        return None

    def rows_with_new_categories(self, earlier: "Input") -> np.ndarray:
        """Return stored rows that are all alike, but for the one-hot categories that are new."""
        return np.zeros((0, *self.row_shape))

    def from_port(self, rows: np.ndarray) -> np.ndarray:
        """Return `transform` of an array in the form that `to_graph` takes."""
        return rows

    def to_graph(self, ports: Ports, name: str, columns: Sequence[str]) -> Node:
        """Return `transform` as graph. `columns` names those that the input is read from."""
        raise NotImplementedError

    def embed(self, scope: Scope, values: Node, name: str) -> Node:
        """Return what the model's layers read, for a batch of stored rows."""
        assert self.vocabulary is not None
        scope.variables.tokens[values] = Tokens(values, self.vocabulary)
        return values

    def spans(self, columns: Sequence[str]) -> list[tuple[str, slice]]:
        """Return where each of its `columns` lies along the last axis of a stored row."""
        return [(columns[0], slice(None))] if len(columns) == 1 else []

    def word_spans(self) -> list[tuple[str, slice]]:
        """Return the `spans` of the columns of text, where an empty cell is all zeros."""
        return []

    def tokens_of(self, column: Column) -> list[Sequence[str]]:
        """Return each cell's tokens, for one of those columns."""
        raise NotImplementedError

    def token_shares(
        self, column: str, tokens: Sequence[str], values: np.ndarray
    ) -> dict[str, dict[int, float]] | None:
        """Return each token's fraction of a cell's stored `values`, by their positions.

        It is None where each token has one value, which is its index.
        """
        return None

    def with_derived(self, rows: np.ndarray) -> np.ndarray:
        """Compute again, in place, any values of stored rows that follow from several columns."""
        return rows

    def typical_rows(self, rows: np.ndarray, mix: Mix) -> np.ndarray:
        """Return stored rows that are typical of `rows`, but are none of them. One may do."""
        if self.reads_arrays and (rows.ndim > 3 or rows[0].size > MAX_SUMMARY):
            return np.asarray(rows.mean(axis=0, keepdims=True))
        return mix(rows[..., None])[..., 0]

    def summarise(self, rows: np.ndarray) -> np.ndarray:
        """Return a matrix with a few numbers about each stored row. None may tell its target."""
        flat = rows.reshape(len(rows), -1)
        if flat.shape[1] <= MAX_SUMMARY:
            return flat
        return np.column_stack([flat.mean(axis=1), flat.std(axis=1)])

    def describe(self) -> str:
        raise NotImplementedError

    def describe_columns(self, names: Sequence[str]) -> Iterator[ColumnSummary]:
        return iter(())

    def decisions(self, names: Sequence[str]) -> Iterator[str]:
        """Yield how the columns `names`, if any, were read, with the key that overrides that."""
        return iter(())

    def check_training(self, values: Values, name: str, names: Sequence[str]) -> Iterator[str]:
        """Yield warnings about the training source, beyond those of its `encoders`."""
        return iter(())

    def check(self, values: Values) -> Iterator[DataWarning]:
        """Yield warnings about how new rows differ from those in training, likewise."""
        return iter(())

    def is_consistent(self, steps: Shape) -> bool:
        """Whether the fields agree, with each other and with a window of `steps`."""
        raise NotImplementedError


InputClass = TypeVar("InputClass", bound=type[Input])
AnyInput = Annotated[Input, by_kind(INPUTS)]


def input_kind(name: str) -> Callable[[InputClass], InputClass]:
    """Register a kind of input, which checkpoints call `name`."""

    def register(cls: InputClass) -> InputClass:
        cls.kind = name
        INPUTS[name] = cls
        return cls

    return register


def take_rows(values: Values, rows: np.ndarray | slice) -> Values:
    if isinstance(values, np.ndarray):
        return np.asarray(values[rows])
    return [column.take(rows) for column in values]


def require_columns(values: Values, file: str) -> list[Column]:
    if isinstance(values, np.ndarray):
        raise input_error(
            "these rows are an array, but the training data were a table, read column by column",
            Place(file),
            help="give them in the training data's form",
        )
    return values


def standardise_graph(
    values: Node, scope: Scope, divisor: float, mean: Sequence[float], std: Sequence[float]
) -> Node:
    x = ops.astype(values, scope.dtype) / divisor
    return (x - mean) * [1 / each for each in std] if any(mean) or set(std) - {1} else x

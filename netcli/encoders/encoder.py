"""The declaration of a column type: an `Encoder` class, registered with `@encoder`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np

from netcli import ops
from netcli.documents.section import Section
from netcli.encoders.ports import Features, Ports
from netcli.encoders.stored import Fraction, Tagged, by_kind
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import InputError, counted
from netcli.graph import Node
from netcli.readers.column import Column, DocumentCells

if TYPE_CHECKING:
    from netcli.encoders.inputs.base import Input, InputOptions

ENCODERS: dict[str, type["Encoder"]] = {}


class InvalidCellError(InputError):
    """A cell does not suit its column's type, and a config could list it under `missing`."""


class ColumnOptions(Section):
    """What `data.columns` may say about a column, besides its `type`."""

    owner = "a column of this type"
    noun = "option"

    def with_defaults(self, shared: "ColumnOptions | None") -> Self:
        """Fill in what is not set from the options for every column of the type."""
        defaults = shared.model_dump(exclude_none=True) if shared else {}
        return self.model_copy(update=defaults | self.model_dump(exclude_none=True))


@dataclass(frozen=True)
class OneHot:
    """The column is one index from 1, which the model expands to `size` features. 0 is unseen."""

    size: int


@dataclass(frozen=True)
class Lookup:
    """The column is indices from 1, whose learned vectors the model averages. 0 is padding.

    If `is_weighted`, the indices are followed by as many weights, and the model takes a weighted
    sum. Training leaves out a `dropout` fraction of its terms.
    """

    vectors: int
    units: int
    is_weighted: bool = False
    dropout: float = 0.0


@dataclass(frozen=True)
class Bins:
    """The model reads the column as it is, and its first feature also in bins with these edges."""

    edges: tuple[float, ...]


Embedding = OneHot | Lookup | Bins


class Encoder(Tagged):
    """All about one type of column. An instance is fitted to a column, and its fields are stored.

    A subclass needs `fit` and `transform`, and `features` if a cell gives more than one number.
    """

    samples: ClassVar[Sequence[Sequence[str]]] = ()
    Options: ClassVar[type[ColumnOptions]] = ColumnOptions
    shared_options: ClassVar[str] = ""  # the key of `data` with options for all such columns
    priority: ClassVar[int] = 45  # types are tried from the highest; numbers have 30
    plural: ClassVar[str] = ""  # of `kind`, if adding `s` is wrong
    # If false, cells such as `1,5` and `$3` arrive as `1.5` and `3`. `detect` always gets them so.
    keeps_spelling: ClassVar[bool] = True
    # If false, an inferred column that `configure` rejects is read as categories, with a warning.
    is_strict: ClassVar[bool] = False
    # If false, the column only passes through to predictions.
    is_feature: ClassVar[bool] = True

    name: str = ""  # this and the next are set after `fit`
    missing_share: Fraction | None = None  # of the training rows

    @classmethod
    def detect(cls, column: Column) -> bool:
        """Whether a column that the config gives no type has this one."""
        return False

    @classmethod
    def configure(cls, column: Column, options: Any) -> Any:
        """Return `options` with how the cells are written filled in, or raise if some are invalid.

        This sees the held-out rows too, so it must take no statistics.
        """
        return options

    @classmethod
    def fit(cls, column: Column, options: Any) -> Self:
        """Return the encoder for `column`, which holds the training rows alone."""
        raise NotImplementedError

    def for_windows(self, options: Any) -> Self:
        """Return this encoder with defaults that suit a window, where a sample has many cells."""
        return self

    def continuing(self, earlier: Self, column: Column) -> Self:
        """Return `earlier` for a run that starts from its weights, with any new categories.

        This encoder is fitted to `column`, the new training rows.
        """
        return earlier.replace(missing_share=self.missing_share)

    @classmethod
    def needs_own_input(cls, options: Any) -> str:
        """Say what the column holds, if that has axes of its own and so can share no input."""
        return ""

    @classmethod
    def fit_input(cls, column: Column, options: Any, keys: "InputOptions") -> "Input":
        """Return that input, in place of `fit`."""
        raise NotImplementedError

    @classmethod
    def missing(cls, column: Column) -> np.ndarray:
        """Whether each cell is missing."""
        return column.with_na_missing().missing

    @property
    def features(self) -> tuple[str, ...]:
        """Name what the model reads. A warm start matches weights to features by these names."""
        return (self.name,)

    @property
    def width(self) -> int:
        """How many values `transform` gives for each cell."""
        return len(self.features)

    @property
    def embedding(self) -> Embedding | None:
        """How the model expands those values, unless it reads them as they are."""
        return None

    def transform(self, column: Column) -> np.ndarray:
        """Return `width` finite values for each cell, which depend on that cell alone."""
        raise NotImplementedError

    def to_graph(self, ports: Ports) -> Features:
        """Return `transform` as graph, for ONNX. By default the caller does that work."""
        values = ports.input(
            self.name,
            np.float32,
            f"{counted(self.width, 'feature')}, encoded as for the type {self.kind}",
            lambda random, shape: np.zeros(shape, np.float32),
            shape=(self.width,),
            kind=self.kind,
        )
        return Features(values, ops.isnan(values[..., 0]))

    @classmethod
    def join_graphs(cls, encoders: Sequence[Self], ports: Ports) -> list[Features]:
        """Return `to_graph` for neighbouring columns. A type may encode several at once."""
        return [each.to_graph(ports.for_column(each.name)) for each in encoders]

    @property
    def key_type(self) -> Literal["label", "number"] | None:
        """What `cell_keys` gives, if the column can be target encoded. Labels have no order."""
        return None

    def cell_keys(self, column: Column) -> np.ndarray:
        """Return float64, equal for cells of one value. Only whole numbers get statistics."""
        raise NotImplementedError

    def keys_to_graph(self, ports: Ports) -> Node:
        """Return `cell_keys` as graph."""
        raise NotImplementedError

    def comparable_values(self, column: Column) -> np.ndarray | None:
        """Return numbers whose distribution new rows should share, with NaN where there is none.

        With `value_labels`, they are indices into those, or -1. A date has none: it always moves.
        """
        return None

    @property
    def value_labels(self) -> Sequence[str]:
        return ()

    @property
    def method(self) -> str:
        """Say in a few words how the cells are encoded. Columns that agree are counted together."""
        return counted(self.width, "feature")

    def describe(self) -> str:
        """Return the column's line in `netcli check`."""
        return self.method

    def describe_missing(self, count: int) -> DataWarning:
        """Say what became of `count` missing cells."""
        return DataWarning("{count} of {column} left missing", self.name, count, "value")

    def decisions(self, column: Column, is_inferred: bool) -> Iterator[Decision]:
        """Yield what was decided about `column`, which has all the rows of the training source."""
        return iter(())

    def check_training(self, column: Column, is_inferred: bool) -> Iterator[DataWarning]:
        """Yield warnings about the training rows. `is_inferred` means that no type was given."""
        return iter(())

    def check(self, column: Column) -> Iterator[DataWarning]:
        """Yield warnings about how the cells of another source differ from those in training."""
        return self.check_held_out(column)

    def check_held_out(self, column: Column) -> Iterator[DataWarning]:
        """Yield those of `check`'s warnings that matter for the training source's own rows too."""
        return iter(())

    def is_consistent(self) -> bool:
        """Whether the fields agree with each other. In a damaged checkpoint they may not."""
        return True


class FlaggedEncoder(Encoder):
    """Fills in missing cells. If training had any, a last feature is 1 where a cell is missing."""

    flagged: bool

    @property
    def filling(self) -> str:
        """What a missing cell is read as."""
        return "the training mean"

    @property
    def value_features(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def features(self) -> tuple[str, ...]:
        return (*self.value_features, *[f"{self.name} is missing"] * self.flagged)

    def with_flag(self, values: np.ndarray, is_missing: np.ndarray) -> np.ndarray:
        if self.flagged:
            return np.column_stack([values, is_missing])
        return values.reshape(len(values), self.width)

    def graph_with_flag(self, features: Features) -> Features:
        parts = [features.values, *[features.is_missing[..., None]] * self.flagged]
        values = ops.concat([ops.astype(part, np.float32) for part in parts], -1)
        return Features(values, features.is_missing)

    def describe(self) -> str:
        return self.describe_values() + ", flagged where missing" * self.flagged

    def describe_values(self) -> str:
        return self.method

    def describe_missing(self, count: int) -> DataWarning:
        template = f"{{count}} filled with {self.filling}" + " and flagged" * self.flagged
        return DataWarning(template, self.kind, count, self.kind)

    def check(self, column: Column) -> Iterator[DataWarning]:
        yield from super().check(column)
        if not self.flagged and (count := int(self.missing(column).sum())):
            yield DataWarning(
                f"{{column}} is filled with {self.filling} in {{count}}", self.name, count
            )


EncoderClass = TypeVar("EncoderClass", bound=type[Encoder])
AnyEncoder = Annotated[Encoder, by_kind(ENCODERS)]


def encoder(
    name: str, *, samples: Sequence[Sequence[str]]
) -> Callable[[EncoderClass], EncoderClass]:
    """Register a column type, which configs and checkpoints call `name`.

    Each of `samples` is the different cells of a small column of this type, for the generic tests.
    """

    def register(cls: EncoderClass) -> EncoderClass:
        cls.kind, cls.samples = name, samples
        ENCODERS[name] = cls
        return cls

    return register


def detect_type(column: Column) -> type[Encoder]:
    """Return the type with the highest priority that accepts the column. Categories accept any."""
    if isinstance(column.cells, DocumentCells):
        return ENCODERS["text"]
    ranked = sorted(ENCODERS.values(), key=lambda each: -each.priority)
    return next(each for each in ranked if each.detect(column))


def fit_encoder(cls: type[Encoder], column: Column, options: ColumnOptions) -> Encoder:
    """Fit a type to the training rows of a column."""
    fitted = cls.fit(column, options)
    if fitted.missing_share is None:
        fitted = fitted.replace(missing_share=float(cls.missing(column).mean()))
    return fitted.replace(name=column.name)

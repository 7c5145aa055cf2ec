"""All that is needed to encode new rows as the training rows were.

Checkpoints store these models, and every later release must open them. So never change what a
field means: add a new `kind`, or a field whose default keeps the old meaning.

The `shape` of an input or a target is that of one row, as `Field.at` gives it.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from netcli.datasets import tokens
from netcli.datasets.images.stored import ImageInput
from netcli.spec.columns import MAX_INDICES
from netcli.spec.data import Distance, TokenUnit

MAIN_INPUT = "x"

Share = Annotated[float, Field(ge=0, le=1)]
Frequency = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(gt=0, le=MAX_INDICES)]
CellTokens = Annotated[int, Field(gt=0, le=100_000)]  # as a config may ask
Shape = tuple[Distance, ...]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def rarest(frequencies: Sequence[float]) -> int:
    """The index of the rarest class; on a tie, the last."""
    return len(frequencies) - 1 - int(np.argmin(frequencies[::-1]))


def _rarest_of(fields: dict[str, Any]) -> int:
    return rarest(fields.get("frequencies") or [1.0])


class ClassTarget(Stored):
    """int32 indices into `classes`; if `dense`, float32 distributions over them."""

    kind: Literal["classes"] = "classes"
    name: str
    classes: tuple[str, ...]
    frequencies: tuple[Frequency, ...]  # shares of the training rows
    positive: int = Field(default_factory=_rarest_of)  # the class for precision and recall
    dense: bool = False
    shape: Shape = ()


class NumberTarget(Stored):
    """The user's value is `stored * std + mean`."""

    kind: Literal["number"] = "number"
    name: str
    mean: float
    std: PositiveFloat
    shape: Shape = (1,)


class LabelsTarget(Stored):
    """A float32 0 or 1 for each of `classes`, any number of which may hold."""

    kind: Literal["labels"] = "labels"
    name: str
    classes: tuple[str, ...]
    frequencies: tuple[Frequency, ...]  # shares of ones, never quite 0 or 1

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.classes),)


Target = ClassTarget | NumberTarget | LabelsTarget


class StoredColumn(Stored):
    name: str
    missing_share: Share | None = None  # of the training rows; early checkpoints lack it

    @property
    def meanings(self) -> tuple[str, ...]:
        """What each of the column's places in a stored row holds."""
        return ()

    @property
    def width(self) -> int:
        return len(self.meanings)


class FlaggedColumn(StoredColumn):
    """Its features; then, if `flagged`, 1 where the cell is missing."""

    flagged: bool

    @property
    def filling(self) -> str:
        """What a missing cell is read as."""
        return "the training mean"

    @property
    def features(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def meanings(self) -> tuple[str, ...]:
        return (*self.features, f"{self.name} is missing") if self.flagged else self.features


class RobustScaling(Stored):
    """`(value - median) / spread`, bent smoothly to stay between -3 and 3."""

    kind: Literal["robust"] = "robust"
    median: float
    spread: PositiveFloat
    is_asked: bool  # by the config, rather than forced by outliers


class QuantileScaling(Stored):
    """Straight lines from `knots` to their normal `scores`, and level beyond the ends."""

    kind: Literal["quantile"] = "quantile"
    knots: tuple[float, ...]
    scores: tuple[float, ...]
    median: float


class NumberColumn(FlaggedColumn):
    """`(value - mean) / std` within `limit`, unless it has another `scaling`."""

    kind: Literal["number"] = "number"
    mean: float
    std: PositiveFloat
    limit: PositiveFloat | None = None
    scaling: RobustScaling | QuantileScaling | None = None
    edges: tuple[float, ...] = ()  # of the bins that the model cuts the scaled value into

    @property
    def filling(self) -> str:
        return "the training median" if self.scaling else super().filling


class CategoryColumn(StoredColumn):
    """One-hot; or, with `units`, an index from 1 that the model embeds.

    The empty category stands for missing cells, and an unseen one is all zeros.
    """

    kind: Literal["category"] = "category"
    categories: tuple[str, ...]
    units: Annotated[int, Field(ge=0, le=MAX_INDICES)] = 0

    @property
    def vectors(self) -> int:
        return len(self.categories)

    @property
    def meanings(self) -> tuple[str, ...]:
        if self.units:  # other categories would give the same indices other meanings
            return (f"{self.name} among {'|'.join(self.categories)}",)
        return tuple(f"{self.name}={category}" for category in self.categories)

    @property
    def width(self) -> int:
        return 1 if self.units else len(self.categories)


class BooleanColumn(FlaggedColumn):
    """1 where true."""

    kind: Literal["boolean"] = "boolean"

    @property
    def filling(self) -> str:
        return "false"


Cycle = Literal["year", "month", "week", "day"]


class DateColumn(FlaggedColumn):
    """Its seconds as a number; then a sine and cosine a cycle, or one-hot weekdays."""

    kind: Literal["date"] = "date"
    format: str
    trend: NumberColumn
    cycles: tuple[Cycle, ...]

    @property
    def features(self) -> tuple[str, ...]:
        parts = ((cycle, i) for cycle in self.cycles for i in range(7 if cycle == "week" else 2))
        return (self.name, *(f"{self.name} in its {cycle}, {i}" for cycle, i in parts))


class TextColumn(StoredColumn):
    """Zeros, then its first words' buckets from 1. The model averages their embeddings."""

    kind: Literal["text"] = "text"
    length: CellTokens
    buckets: Count
    units: Count

    @property
    def vectors(self) -> int:
        return self.buckets

    @property
    def meanings(self) -> tuple[str, ...]:
        return (f"a word of {self.name}",) * self.length


class IdColumn(StoredColumn):
    """A column among the inputs that turned out to hold ids. Nothing of it is stored."""

    kind: Literal["id"] = "id"


ColumnEncoding = Annotated[
    NumberColumn | CategoryColumn | BooleanColumn | DateColumn | TextColumn | IdColumn,
    Field(discriminator="kind"),
]


class ColumnsInput(Stored):
    """Columns encoded one by one, and laid side by side."""

    kind: Literal["columns"] = "columns"
    columns: tuple[ColumnEncoding, ...]
    steps: Shape = ()  # (length,) in a window
    known: tuple[int, ...] = ()  # which of `columns` come once more, as they are at the horizon

    divisor: ClassVar[float] = 1.0
    vocabulary: ClassVar[None] = None
    is_category: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, ...]:
        ahead = (self.columns[index] for index in self.known)
        return (*self.steps, sum(column.width for column in (*self.columns, *ahead)))

    @property
    def meanings(self) -> tuple[str, ...]:
        present = (meaning for column in self.columns for meaning in column.meanings)
        ahead = (f"{meaning} ahead" for i in self.known for meaning in self.columns[i].meanings)
        return (*present, *ahead)


class CategoryInput(Stored):
    """A lone category column as int32 indices. The last index stands for unseen values."""

    kind: Literal["category"] = "category"
    column: CategoryColumn
    shape: Shape = ()  # (length,) in a window

    divisor: ClassVar[float] = 1.0
    is_category: ClassVar[bool] = True

    @property
    def columns(self) -> tuple[ColumnEncoding, ...]:
        return (self.column,)

    @property
    def vocabulary(self) -> int:
        return len(self.column.categories) + 1

    @property
    def meanings(self) -> tuple[str, ...]:
        return (*self.column.meanings, f"{self.column.name} is unseen")


class TensorInput(Stored):
    """Each row's numbers as they are. The model reads `(values / divisor - mean) / std`."""

    kind: Literal["tensor"] = "tensor"
    shape: Shape
    divisor: PositiveFloat = 1.0
    dtype: Literal["uint8", "float32"] = "float32"  # of the training source
    mean: tuple[float, ...] = ()  # one, or one for each channel; empty for none
    std: tuple[PositiveFloat, ...] = ()

    vocabulary: ClassVar[None] = None
    is_category: ClassVar[bool] = False
    meanings: ClassVar[tuple[str, ...]] = ()


class Indices(Stored):
    """int32 indices into `meanings`."""

    shape: Shape
    meanings: tuple[str, ...]

    divisor: ClassVar[float] = 1.0
    is_category: ClassVar[bool] = False

    @property
    def vocabulary(self) -> int:
        return len(self.meanings)


class TokensInput(Indices):
    """A stretch of a text."""

    kind: Literal["tokens"] = "tokens"


class SequenceInput(Indices):
    """A column of text: padding, which is index 0, and then its first tokens."""

    kind: Literal["sequence"] = "sequence"
    shape: tuple[CellTokens]
    name: str
    missing_share: Share
    unit: TokenUnit


Input = ColumnsInput | CategoryInput | TensorInput | TokensInput | SequenceInput | ImageInput


class TextEncoding(Stored):
    context: Distance
    unit: TokenUnit
    vocabulary: tuple[str, ...]

    def tokenise(self, text: str) -> np.ndarray:
        """`text` as int32 indices. A character that training never saw is an `InputError`."""
        return tokens.indices_of(tokens.cut(text, self.unit), self.vocabulary)

    def spell(self, indices: Iterable[int]) -> str:
        return tokens.join([self.vocabulary[index] for index in indices], self.unit)


class Window(Stored):
    length: Distance
    horizons: tuple[Distance, ...]  # in rows after the window's last; empty with no target
    stride: Distance
    step: PositiveFloat | None = None  # the usual time between training rows; for dates, in seconds

    @property
    def lead(self) -> int:
        return max(self.horizons, default=0)

    @property
    def reach(self) -> int:
        """The rows from a window's first to its last target."""
        return self.length + self.lead


Role = Literal["time", "series", "group", "weight"]


class Layout(Stored):
    """The positions, from 0, of what is read among a table's columns or an archive's arrays."""

    header: tuple[str, ...] | None
    width: PositiveInt
    inputs: dict[str, tuple[int, ...]]
    targets: dict[str, tuple[int, ...]]
    keys: dict[Role, int] = {}  # the columns that order, group and weigh the rows
    known: tuple[int, ...] = ()  # the inputs that are known ahead of a window
    ids: tuple[int, ...] = ()  # the columns that pass through to predictions
    time_format: str | None = None  # of the `time` column's dates in the training source
    decimal: Literal[".", ","] | None = None  # the training source's mark, if it showed one

    @property
    def used(self) -> list[int]:
        groups = (*self.inputs.values(), *self.targets.values(), self.keys.values(), self.ids)
        return list(dict.fromkeys(position for group in groups for position in group))


class Encoding(Stored):
    inputs: dict[str, Annotated[Input, Field(discriminator="kind")]]
    targets: tuple[Annotated[Target, Field(discriminator="kind")], ...]
    text: TextEncoding | None = None
    window: Window | None = None
    layout: Layout | None = None  # None for a text, and where inputs and targets came apart
    missing: tuple[str, ...] = ()  # the user's own markers for a missing value
    labels: dict[str, str] = {}  # the training source's, for any source with none of its own

    @field_validator("layout")
    @classmethod
    def _passes_ids_through(cls, layout: Layout | None, info: ValidationInfo) -> Layout | None:
        """Those that were found among the inputs join those that the config names."""
        if layout is None:
            return None
        found = (
            position
            for name, fitted in info.data.get("inputs", {}).items()
            if isinstance(fitted, ColumnsInput)
            for position, column in zip(layout.inputs.get(name, ()), fitted.columns, strict=True)
            if isinstance(column, IdColumn)
        )
        return layout.model_copy(update={"ids": tuple(dict.fromkeys((*layout.ids, *found)))})

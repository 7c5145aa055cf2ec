"""All that is needed to encode new rows as the training rows were.

Checkpoints store these models, and every later release must open them. So never change what a
field means: add a new `kind`, or a field whose default keeps the old meaning.

The `shape` of an input or a target is that of one row, as `Field.at` gives it.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from netcli.datasets import tokens
from netcli.datasets.images.stored import ImageInput
from netcli.spec.data import TokenUnit

MAIN_INPUT = "x"


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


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
    frequencies: tuple[float, ...]  # shares of the training rows, all above zero
    positive: int = Field(default_factory=_rarest_of)  # the class for precision and recall
    dense: bool = False
    shape: tuple[int, ...] = ()


class NumberTarget(Stored):
    """The user's value is `stored * std + mean`."""

    kind: Literal["number"] = "number"
    name: str
    mean: float
    std: float
    shape: tuple[int, ...] = (1,)


class LabelsTarget(Stored):
    """A float32 0 or 1 for each of `classes`, any number of which may hold."""

    kind: Literal["labels"] = "labels"
    name: str
    classes: tuple[str, ...]
    frequencies: tuple[float, ...]  # shares of ones, never quite 0 or 1

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.classes),)


Target = ClassTarget | NumberTarget | LabelsTarget


class NumberColumn(Stored):
    """`(value - mean) / std`, or 0 where missing; then, if `flagged`, 1 where missing."""

    kind: Literal["number"] = "number"
    name: str
    mean: float
    std: float
    flagged: bool

    @property
    def meanings(self) -> tuple[str, ...]:
        return (self.name, f"{self.name} is missing")[: 1 + self.flagged]


class CategoryColumn(Stored):
    """One-hot. The empty category stands for missing cells; an unseen one is all zeros."""

    kind: Literal["category"] = "category"
    name: str
    categories: tuple[str, ...]

    @property
    def meanings(self) -> tuple[str, ...]:
        return tuple(f"{self.name}={category}" for category in self.categories)


ColumnEncoding = Annotated[NumberColumn | CategoryColumn, Field(discriminator="kind")]


class ColumnsInput(Stored):
    """Columns encoded one by one, and laid side by side."""

    kind: Literal["columns"] = "columns"
    columns: tuple[ColumnEncoding, ...]
    steps: tuple[int, ...] = ()  # (length,) in a window
    known: tuple[int, ...] = ()  # which of `columns` come once more, as they are at the horizon

    divisor: ClassVar[float] = 1.0
    vocabulary: ClassVar[None] = None
    is_category: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.steps, len(self.meanings))

    @property
    def meanings(self) -> tuple[str, ...]:
        present = (meaning for column in self.columns for meaning in column.meanings)
        ahead = (f"{meaning} ahead" for i in self.known for meaning in self.columns[i].meanings)
        return (*present, *ahead)


class CategoryInput(Stored):
    """A lone category column as int32 indices. The last index stands for unseen values."""

    kind: Literal["category"] = "category"
    column: CategoryColumn
    shape: tuple[int, ...] = ()  # (length,) in a window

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
    shape: tuple[int, ...]
    divisor: float = 1.0
    dtype: Literal["uint8", "float32"] = "float32"  # of the training source
    mean: tuple[float, ...] = ()  # one, or one for each channel; empty for none
    std: tuple[float, ...] = ()

    vocabulary: ClassVar[None] = None
    is_category: ClassVar[bool] = False
    meanings: ClassVar[tuple[str, ...]] = ()


class TokensInput(Stored):
    """A stretch of text as int32 indices."""

    kind: Literal["tokens"] = "tokens"
    shape: tuple[int, ...]
    meanings: tuple[str, ...]

    divisor: ClassVar[float] = 1.0
    is_category: ClassVar[bool] = False

    @property
    def vocabulary(self) -> int:
        return len(self.meanings)


Input = ColumnsInput | CategoryInput | TensorInput | TokensInput | ImageInput


class TextEncoding(Stored):
    context: int
    unit: TokenUnit
    vocabulary: tuple[str, ...]

    def tokenise(self, text: str) -> np.ndarray:
        """`text` as int32 indices. A character that training never saw is an `InputError`."""
        return tokens.indices_of(tokens.cut(text, self.unit), self.vocabulary)

    def spell(self, indices: Iterable[int]) -> str:
        return tokens.join([self.vocabulary[index] for index in indices], self.unit)


class Window(Stored):
    length: int
    horizons: tuple[int, ...]  # in rows after the window's last; empty with no target
    stride: int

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
    width: int
    inputs: dict[str, tuple[int, ...]]
    targets: dict[str, tuple[int, ...]]
    keys: dict[Role, int] = {}  # the columns that order, group and weigh the rows
    known: tuple[int, ...] = ()  # the inputs that are known ahead of a window
    ids: tuple[int, ...] = ()  # the columns that pass through to predictions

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

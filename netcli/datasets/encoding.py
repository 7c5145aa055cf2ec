"""All that is needed to encode new rows as the training rows were.

Checkpoints store these models, and every later release must open them. So never change what a
field means: add a new `kind`, or a field whose default keeps the old meaning.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class ClassTarget(Stored):
    kind: Literal["classes"] = "classes"
    name: str
    classes: tuple[str, ...]
    frequencies: tuple[float, ...]  # shares of the training rows, all above zero


class NumberTarget(Stored):
    """The user's value is `stored * std + mean`."""

    kind: Literal["number"] = "number"
    name: str
    mean: float
    std: float


class NumberColumn(Stored):
    """`(value - mean) / std`, or 0 where missing; then, if `flagged`, 1 where missing."""

    kind: Literal["number"] = "number"
    name: str
    mean: float
    std: float
    flagged: bool

    @property
    def width(self) -> int:
        return 1 + self.flagged


class CategoryColumn(Stored):
    """One-hot. The empty category stands for missing cells; an unseen one is all zeros."""

    kind: Literal["category"] = "category"
    name: str
    categories: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.categories)


ColumnEncoding = Annotated[NumberColumn | CategoryColumn, Field(discriminator="kind")]


class ColumnInputs(Stored):
    """Columns encoded one by one, and laid side by side."""

    kind: Literal["columns"] = "columns"
    columns: tuple[ColumnEncoding, ...]


class TensorInputs(Stored):
    """Each row's numbers as they are, in the encoding's shape."""

    kind: Literal["tensor"] = "tensor"
    dtype: Literal["uint8", "float32"]  # of the training source


class Layout(Stored):
    """The positions, from 0, of the inputs and the target among a table's columns."""

    header: tuple[str, ...] | None
    width: int
    inputs: tuple[int, ...]
    target: int


class Encoding(Stored):
    shape: tuple[int, ...]
    divisor: float
    inputs: Annotated[ColumnInputs | TensorInputs, Field(discriminator="kind")]
    target: Annotated[ClassTarget | NumberTarget, Field(discriminator="kind")]
    layout: Layout | None  # None where inputs and targets came as separate arrays
    missing: tuple[str, ...]  # the user's own markers for a missing value
    labels: dict[str, str] = {}  # the training source's, for any source with none of its own

"""Where rows come from: the sources that `data` and `--data` can name."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from netcli.spec.section import Column, FilePath, Label, OneOrMore, Section

Shape = Annotated[tuple[PositiveInt, ...], OneOrMore, Field(min_length=1, max_length=8)]
Labels = dict[str, Label] | None  # None takes the training source's, and `{}` renames nothing


class FileSource(Section):
    """One file: a table, a text, an `.npy` or an `.npz`; or a folder of images."""

    owner = "a data file"

    path: FilePath
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    header: bool | None = None
    skip: NonNegativeInt = 0
    decimal: Literal[".", ","] | None = None
    sheet: Column | None = None
    labels: Labels = None

    @property
    def table_options(self) -> list[str]:
        """Those that are given."""
        options = ("separator", "header", "skip", "decimal")
        return [o for o in options if getattr(self, o)] + ["sheet"] * (self.sheet is not None)


class PairSource(Section):
    """Inputs and targets in a file each, IDX or `.npy`."""

    owner = "a pair of data files"

    inputs: FilePath
    targets: FilePath | None = None
    labels: Labels = None


class RandomRows(Section):
    """Normal inputs, with uniform classes or, without `classes`, a normal target."""

    owner = "random"

    rows: PositiveInt
    shape: Shape
    classes: Annotated[int, Field(ge=2)] | None = None


class RandomSource(Section):
    """Made-up rows, for benchmarks."""

    owner = "a random source"

    random: RandomRows


Source = FileSource | PairSource | RandomSource


def parse_source(value: Any) -> Source:
    """The kind of source that `value` is written as."""
    if not isinstance(value, dict):
        return FileSource.model_validate({"path": value})
    if "random" in value:
        return RandomSource.model_validate(value)
    if "path" not in value and value.keys() & {"inputs", "targets"}:
        return PairSource.model_validate(value)
    return FileSource.model_validate(value)

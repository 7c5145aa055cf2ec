"""The `data` section: where the rows come from, and how they are split and read."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from netcli.spec.section import Column, FilePath, Label, Mistake, OneOrMore, Section

Shape = Annotated[tuple[PositiveInt, ...], OneOrMore, Field(min_length=1, max_length=8)]
Columns = Annotated[tuple[Column, ...], OneOrMore]
Labels = dict[str, Label] | None  # None takes the training source's, and `{}` renames nothing

_FRACTION = re.compile(r"0|0?[.,][0-9]+")
_PERCENTAGE = re.compile(r"([0-9]+(?:\.[0-9]+)?) *%")


class FileSource(Section):
    """One file: a table, an `.npy` or an `.npz`."""

    owner = "a data file"

    path: FilePath
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    header: bool | None = None
    skip: NonNegativeInt = 0
    labels: Labels = None


class PairSource(Section):
    """Inputs and targets in a file each, IDX or `.npy`."""

    owner = "a pair of data files"

    inputs: FilePath
    targets: FilePath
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


def _fraction_meant(text: str) -> float | None:
    """The fraction behind text such as `none` or `20%`, or None for a likely file name."""
    if text in ("", "false", "no", "none", "null", "off"):
        return 0.0
    if text in ("on", "true", "yes"):
        return 0.1
    if percentage := _PERCENTAGE.fullmatch(text):
        return float(percentage[1]) / 100
    return float(text.replace(",", ".")) if _FRACTION.fullmatch(text) else None


def _parse_share(value: Any, info: ValidationInfo) -> Source | float:
    if isinstance(value, str) and (meant := _fraction_meant(value.strip().lower())) is not None:
        key = info.field_name
        if meant:
            cure = f"write a plain number below 1, as in `{key}: {meant if meant < 1 else 0.2:g}`"
        else:
            cure = f"to have no {key} rows, write `{key}: 0`"
        raise Mistake(
            f"`{key}` must be a file or a fraction of the rows, but is the text `{value}`",
            help=cure,
        )
    if not isinstance(value, int | float):
        return parse_source(value)
    if not 0 <= value < 1:
        raise ValueError("must be a file, or a fraction of the rows from 0 to below 1, such as 0.2")
    return float(value)


def _dump(value: Source | float) -> Any:
    return value if isinstance(value, float) else value.model_dump(mode="json", exclude_unset=True)


Share = Annotated[Source | float, PlainValidator(_parse_share), PlainSerializer(_dump)]


class DataSpec(Section):
    """Paths are relative to `root`, which `load_spec` makes absolute."""

    owner = "data"

    root: FilePath = Path()
    train: Annotated[Source, PlainValidator(parse_source), PlainSerializer(_dump)]
    validation: Share | None = 0.1
    test: Share | None = None
    target: Column | None = None
    task: Literal["classification", "regression"] | None = None
    features: Columns | None = None
    ignore: Columns = ()
    missing: Annotated[tuple[Label, ...], OneOrMore] = ()
    shape: Shape | None = None
    scale: PositiveFloat | None = None
    split: Literal["stratified", "random"] | None = None

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if sum(share for share in (self.validation, self.test) if isinstance(share, float)) >= 1:
            raise ValueError("leaves no training rows: `validation` and `test` add up to 1 or more")
        return self

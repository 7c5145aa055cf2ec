"""The `data` section: where the rows come from, and how they are split and read."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from netcli.errors import did_you_mean
from netcli.spec.columns import CategoryOptions, ColumnSpec, NumberOptions, parse_column
from netcli.spec.columns import TokenUnit as TokenUnit
from netcli.spec.images import AugmentSpec, Moments
from netcli.spec.names import RESERVED, is_word
from netcli.spec.section import Column, FilePath, Label, Mistake, OneOrMore, Section
from netcli.spec.sources import Shape, Source, parse_source

Columns = Annotated[tuple[Column, ...], OneOrMore]
Task = Literal["classification", "regression", "multilabel"]
Distance = Annotated[int, Field(gt=0, lt=2**31)]  # in rows or tokens, whose positions are int32
FinitePositive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

SPLITS = ("stratified", "random", "time")

_FRACTION = re.compile(r"0|0?[.,][0-9]+")
_PERCENTAGE = re.compile(r"([0-9]+(?:\.[0-9]+)?) *%")


def _fraction_meant(text: str) -> float | None:
    """The fraction behind text such as `none` or `20%`, or None for a likely file name."""
    if text in ("", "false", "no", "none", "null", "off"):
        return 0.0
    if text in ("on", "true", "yes"):
        return 0.1
    if percentage := _PERCENTAGE.fullmatch(text):
        return float(percentage[1]) / 100
    return float(text.replace(",", ".")) if _FRACTION.fullmatch(text) else None


class Fold(Section):
    """One of `of` equal parts of the rows that are not test rows, counted from 1."""

    owner = "a fold"

    fold: PositiveInt
    of: Annotated[int, Field(ge=2, lt=2**31)]

    @model_validator(mode="after")
    def _exists(self) -> Self:
        if self.fold > self.of:
            raise Mistake(
                f"there is no fold {self.fold} of {self.of}",
                key="fold",
                help=f"folds are counted from 1 to {self.of}",
            )
        return self


def _parse_share(value: Any, info: ValidationInfo) -> Source | Fold | float:
    if isinstance(value, dict) and value.keys() & {"fold", "of"}:
        if info.field_name == "test":
            raise Mistake("only `validation` can be a fold", help="give a file or a fraction")
        return Fold.model_validate(value)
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


def _dump(value: Any) -> Any:
    if isinstance(value, Section):
        return value.model_dump(mode="json", exclude_unset=True)
    return list(value) if isinstance(value, tuple) else value


Share = Annotated[Source | Fold | float, PlainValidator(_parse_share), PlainSerializer(_dump)]


def _parse_scale(value: Any) -> float | Moments:
    if isinstance(value, dict):
        return Moments.model_validate(value)
    return TypeAdapter[float](FinitePositive).validate_python(value)


def _parse_class_weight(value: Any) -> str | dict[str, float]:
    if isinstance(value, dict):
        return TypeAdapter(dict[str, FinitePositive]).validate_python(value)
    if value != "balanced":
        raise Mistake(
            "`class_weight` must be `balanced`, or a weight for each class, as in `{fraud: 10}`",
            help=did_you_mean(str(value), ["balanced"]),
        )
    return "balanced"


Scale = Annotated[float | Moments, PlainValidator(_parse_scale), PlainSerializer(_dump)]
ClassWeight = Annotated[
    Literal["balanced"] | dict[str, PositiveFloat],
    PlainValidator(_parse_class_weight),
    PlainSerializer(_dump),
]


class InputGroup(Section):
    """Columns that reach the model together, under a name of their own."""

    owner = "an input"

    columns: Annotated[Columns, Field(min_length=1)]
    shape: Shape | None = None
    scale: Scale | None = None


class WindowSpec(Section):
    """Consecutive rows as one sample, whose target lies `horizon` rows after their last."""

    owner = "window"

    length: Distance
    horizon: Annotated[tuple[Distance, ...], OneOrMore, Field(min_length=1)] = (1,)
    stride: Distance = 1
    time: Column | None = None
    series: Column | None = None
    known: Columns = ()


class SplitByColumn(Section):
    """Keeps each `group` within one split, or holds out the latest rows by `time`."""

    owner = "split"

    group: Column | None = None
    time: Column | None = None

    @model_validator(mode="after")
    def _names_one_column(self) -> Self:
        if (self.group is None) == (self.time is None):
            raise ValueError("needs either `group` or `time`")
        return self


def is_input_name(name: str) -> bool:
    return is_word(name) and (name == "x" or name not in RESERVED)


def _as_group(value: Any) -> Any:
    return value if isinstance(value, dict | InputGroup) else {"columns": value}


def _parse_target(value: Any) -> int | str | tuple[int | str, ...]:
    if not isinstance(value, list | tuple):
        return TypeAdapter[int | str](Column).validate_python(value)
    if not value:
        raise ValueError("must be a column, or a list of at least one")
    return TypeAdapter[tuple[int | str, ...]](Columns).validate_python(value)


def _parse_split(value: Any) -> str | SplitByColumn:
    if isinstance(value, dict):
        return SplitByColumn.model_validate(value)
    if value not in SPLITS:
        raise Mistake(
            "`split` must be stratified, random, time, `{time: COLUMN}` or `{group: COLUMN}`",
            help=did_you_mean(str(value), SPLITS),
        )
    return str(value)


Targets = Annotated[
    int | str | tuple[int | str, ...], PlainValidator(_parse_target), PlainSerializer(_dump)
]
TypedColumn = Annotated[ColumnSpec, PlainValidator(parse_column), PlainSerializer(_dump)]
SplitRule = Annotated[str | SplitByColumn, PlainValidator(_parse_split), PlainSerializer(_dump)]


class DataSpec(Section):
    """Paths are relative to `root`, which `load_spec` makes absolute."""

    owner = "data"

    root: FilePath = Path()
    train: Annotated[Source, PlainValidator(parse_source), PlainSerializer(_dump)]
    validation: Share | None = 0.1
    test: Share | None = None
    target: Targets | None = None
    task: Task | dict[str, Task] | None = None
    positive: Label | None = None
    class_weight: ClassWeight | None = None
    weight: Column | None = None
    features: Columns | None = None
    ignore: Columns = ()
    id: Columns = ()
    inputs: dict[str, Annotated[InputGroup, BeforeValidator(_as_group)]] = Field(default={})
    columns: dict[Label, TypedColumn] = Field(
        default={}
    )  # digits that name no column are a position
    numbers: NumberOptions | None = None
    categories: CategoryOptions | None = None
    missing: Annotated[tuple[Label, ...], OneOrMore] = ()
    shape: Shape | None = None
    scale: Scale | None = None
    augment: AugmentSpec | None = None
    split: SplitRule | None = None
    window: WindowSpec | None = None
    context: Distance | None = None
    tokens: TokenUnit | None = None

    @property
    def targets(self) -> tuple[int | str, ...]:
        return (self.target,) if isinstance(self.target, int | str) else self.target or ()

    @property
    def shares(self) -> dict[str, Source | Fold | float | None]:
        return {"validation": self.validation, "test": self.test}

    def task_of(self, target: str) -> Task | None:
        return self.task.get(target) if isinstance(self.task, dict) else self.task

    @field_validator("inputs")
    @classmethod
    def _has_usable_names(cls, inputs: dict[str, InputGroup]) -> dict[str, InputGroup]:
        for name in inputs:
            if not is_input_name(name):
                raise Mistake(
                    f"`{name}` cannot name an input, because formulas could not refer to it",
                    key=name,
                    help="use letters, digits and `_`; not `y`, `batch` or a Python keyword",
                )
        return inputs

    @model_validator(mode="after")
    def _suits_windows(self) -> Self:
        if self.window is None:
            return self
        if self.split in ("stratified", "random"):
            raise Mistake(
                f"windows overlap, so a {self.split} split would score them on training rows",
                key="split",
                help="use `split: time`, or `split: {group: COLUMN}`",
            )
        if self.shape or self.scale or any(group.shape for group in self.inputs.values()):
            raise Mistake(
                "a window's columns are standardised one by one, not read as a tensor",
                key="window",
                help="remove `shape` and `scale`",
            )
        return self

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if sum(share for share in self.shares.values() if isinstance(share, float)) >= 1:
            raise ValueError("leaves no training rows: `validation` and `test` add up to 1 or more")
        return self

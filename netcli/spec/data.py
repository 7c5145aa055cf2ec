"""The `data` section: where the rows come from, and how they are split and read."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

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

from netcli.documents.section import (
    Column,
    FieldError,
    FilePath,
    Label,
    OneOrMore,
    Section,
    schema_ref,
)
from netcli.encoders.columns.category import CategoryOptions
from netcli.encoders.columns.number import NumberOptions
from netcli.encoders.inputs.image import ImageOptions
from netcli.encoders.words import TokenUnit
from netcli.errors import did_you_mean
from netcli.nn.declare import Doc
from netcli.nn.pretrained_layer import ModelName
from netcli.readers.names import match_names
from netcli.spec.columns import ColumnSpec, parse_column
from netcli.spec.images import AugmentSpec, Moments
from netcli.spec.names import RESERVED, is_valid_name
from netcli.spec.sources import Shape, Source, parse_source

Columns = Annotated[tuple[Column, ...], OneOrMore]
Task = Literal["classification", "regression", "multilabel"]
Distance = Annotated[int, Field(gt=0, lt=2**31)]  # in rows or tokens, whose positions are int32
FinitePositive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

SplitName = Literal["stratified", "random", "time"]
Fraction = Annotated[float, Field(ge=0, lt=1)]

SPLITS = get_args(SplitName)

MAX_HORIZONS = 100_000

_RANGE = re.compile(r"([0-9]{1,10}) *\.\. *([0-9]{1,10})")
_FRACTION = re.compile(r"0|0?[.,][0-9]+")
_PERCENTAGE = re.compile(r"([0-9]+(?:\.[0-9]+)?) *%")


def _fraction_meant(text: str) -> float | None:
    """Return the fraction that text such as `none` or `20%` means, or None for a likely path."""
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

    fold: Annotated[PositiveInt, Doc("The part to hold out.")]
    of: Annotated[int, Field(ge=2, lt=2**31), Doc("How many parts there are.")]

    @model_validator(mode="after")
    def _exists(self) -> Self:
        if self.fold > self.of:
            raise FieldError(
                f"there is no fold {self.fold} of {self.of}",
                key="fold",
                help=f"folds are counted from 1 to {self.of}",
            )
        return self


def _parse_holdout(value: Any, info: ValidationInfo) -> Source | Fold | float:
    if isinstance(value, dict) and value.keys() & {"fold", "of"}:
        if info.field_name == "test":
            raise FieldError("only `validation` can be a fold", help="give a file or a fraction")
        return Fold.model_validate(value)
    if isinstance(value, str) and (meant := _fraction_meant(value.strip().lower())) is not None:
        key = info.field_name
        if meant:
            hint = f"write a plain number below 1, as in `{key}: {meant if meant < 1 else 0.2:g}`"
        else:
            hint = f"to have no {key} rows, write `{key}: 0`"
        raise FieldError(
            f"`{key}` must be a file or a fraction of the rows, but is the text `{value}`",
            help=hint,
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


def _parsed(parse: Callable[..., Any], input_type: Any) -> PlainValidator:
    """Return a validator that calls `parse`. The JSON schema describes the type `input_type`."""
    return PlainValidator(parse, json_schema_input_type=input_type)


_dumped = PlainSerializer(_dump)

TrainingSource = Annotated[Source, _parsed(parse_source, FilePath | Source), _dumped]
Holdout = Annotated[
    Source | Fold | float, _parsed(_parse_holdout, Fraction | FilePath | Source | Fold), _dumped
]
TestHoldout = Annotated[
    Source | Fold | float, _parsed(_parse_holdout, Fraction | FilePath | Source), _dumped
]


def _parse_scale(value: Any) -> float | Moments:
    if isinstance(value, dict):
        return Moments.model_validate(value)
    return TypeAdapter[float](FinitePositive).validate_python(value)


def _parse_class_weight(value: Any) -> str | dict[str, float]:
    if isinstance(value, dict):
        return TypeAdapter(dict[str, FinitePositive]).validate_python(value)
    if value != "balanced":
        raise FieldError(
            "`class_weight` must be `balanced`, or a weight for each class, as in `{fraud: 10}`",
            help=did_you_mean(str(value), ["balanced"]),
        )
    return "balanced"


Scale = Annotated[float | Moments, _parsed(_parse_scale, FinitePositive | Moments), _dumped]
_Weights = Literal["balanced"] | dict[str, PositiveFloat]
ClassWeight = Annotated[_Weights, _parsed(_parse_class_weight, _Weights), _dumped]


class TokenizerSpec(Section):
    """A published model's tokenizer. A name alone stands for `{name: NAME}`."""

    owner = "tokenizer"

    name: Annotated[ModelName, Doc("A model on the Hugging Face hub, or a folder.")]
    length: Annotated[
        Annotated[int, Field(ge=4, le=100_000)] | None,
        Doc(
            "How many of a row's first tokens are read. By default enough for every training row, "
            "up to the model's limit. A language model has `context` instead."
        ),
    ] = None


def _as_tokenizer(value: Any) -> Any:
    return value if isinstance(value, dict | TokenizerSpec) else {"name": value}


Tokenizer = Annotated[
    TokenizerSpec, BeforeValidator(_as_tokenizer, json_schema_input_type=str | TokenizerSpec)
]


class InputGroup(Section):
    """Columns that reach the model together, under a name of their own."""

    owner = "an input"

    columns: Annotated[Columns, Field(min_length=1), Doc("The columns, in order.")]
    shape: Annotated[Shape | None, Doc("Reads them as one tensor of this shape.")] = None
    scale: Annotated[Scale | None, Doc("Divides that tensor, or standardises it by channel.")] = (
        None
    )
    tokenizer: Annotated[
        Tokenizer | None, Doc("Reads them as one text. By default a `pretrained` layer's own.")
    ] = None


def _expand_ranges(value: Any) -> list[Any]:
    horizons: list[Any] = []
    for each in value if isinstance(value, list | tuple) else [value]:
        ends = _RANGE.fullmatch(each) if isinstance(each, str) else None
        steps = range(int(ends[1]), int(ends[2]) + 1) if ends else [each]
        if not steps:
            raise FieldError(f"the range `{each}` runs backwards", help="write it as in `1..48`")
        if len(horizons) + len(steps) > MAX_HORIZONS:
            raise ValueError(f"may have at most {MAX_HORIZONS:,} steps")
        horizons += steps
    return horizons


_Step = Distance | Annotated[str, Field(pattern=f"^{_RANGE.pattern}$")]
Horizons = Annotated[
    tuple[Distance, ...],
    Field(min_length=1),
    BeforeValidator(_expand_ranges, json_schema_input_type=_Step | list[_Step]),
]


class WindowSpec(Section):
    """Consecutive rows as one sample, whose target lies `horizon` rows after their last."""

    owner = "window"

    length: Annotated[
        Distance | None,
        Doc("Rows of input. For a forecast, by default a few seasons and a few times the horizon."),
    ] = None
    horizon: Annotated[
        Horizons,
        Doc(
            "How many rows after the last the target lies. For a number, also a range such as "
            "`1..48`, or a list."
        ),
    ] = (1,)
    stride: Annotated[Distance, Doc("Rows from one window's start to the next.")] = 1
    time: Annotated[
        Column | None,
        Doc("A column of numbers or dates to sort by. By default, the file's order holds."),
    ] = None
    series: Annotated[Column | None, Doc("A column that tells several series apart.")] = None
    known: Annotated[
        Columns, Doc("Columns that are known ahead, such as holidays. `time` gives the calendar.")
    ] = ()
    season: Annotated[
        Distance | None,
        Doc("Rows in a season, or 1 for none. By default it follows from the dates or the values."),
    ] = None
    plain: Annotated[
        bool,
        Doc(
            "Cuts the rows into windows as they stand: standardised all together, with no regard "
            "to gaps, and each within one split."
        ),
    ] = False


class SplitByColumn(Section):
    """Keeps each `group` within one split, or holds out the latest rows by `time`."""

    owner = "split"

    group: Annotated[Column | None, Doc("Rows that agree in this column stay together.")] = None
    time: Annotated[Column | None, Doc("A column of numbers or dates.")] = None

    @model_validator(mode="after")
    def _names_one_column(self) -> Self:
        if (self.group is None) == (self.time is None):
            raise ValueError("needs either `group` or `time`")
        return self


def is_input_name(name: str) -> bool:
    return is_valid_name(name) and (name == "x" or name not in RESERVED)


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
        raise FieldError(
            "`split` must be stratified, random, time, `{time: COLUMN}` or `{group: COLUMN}`",
            help=did_you_mean(str(value), SPLITS),
        )
    return str(value)


Targets = Annotated[int | str | tuple[int | str, ...], _parsed(_parse_target, Columns), _dumped]
TypedColumn = Annotated[
    ColumnSpec,
    PlainValidator(parse_column),
    PlainSerializer(ColumnSpec.written),
    schema_ref("column"),
]
SplitRule = Annotated[
    str | SplitByColumn, _parsed(_parse_split, SplitName | SplitByColumn), _dumped
]
Group = Annotated[
    InputGroup, BeforeValidator(_as_group, json_schema_input_type=Columns | InputGroup)
]
Augment = Annotated[AugmentSpec, schema_ref("augment")]


class DataSpec(Section):
    """A column is a name, or a position from 0, where -1 is the last."""

    owner = "data"

    root: Annotated[
        FilePath, Doc("The folder that paths are relative to. By default the config's own.")
    ] = Path()
    train: Annotated[TrainingSource, Doc("The source of the training rows.")]
    validation: Annotated[
        Holdout | None,
        Doc("A source, a fraction of `train`'s rows, or a fold. 0 means no such rows."),
    ] = 0.1
    test: Annotated[
        TestHoldout | None,
        Doc("A source, or a fraction of `train`'s rows. By default there are none."),
    ] = None
    target: Annotated[
        Targets | None,
        Doc("The column to predict, or a list. A table needs it, unless `loss` is a formula."),
    ] = None
    task: Annotated[
        Task | dict[str, Task] | None,
        Doc(
            "One for all targets, or a map by target. By default, text or at most 20 whole numbers "
            "means classification."
        ),
    ] = None
    positive: Annotated[
        Label | None,
        Doc("The class for precision and recall. By default the rarer; on a tie the last."),
    ] = None
    class_weight: Annotated[
        ClassWeight | None, Doc("How much each class counts in training, as in `{fraud: 10}`.")
    ] = None
    weight: Annotated[
        Column | None, Doc("A column that says how much each row counts in training.")
    ] = None
    features: Annotated[
        Columns | None, Doc("The columns to use. By default all but the targets.")
    ] = None
    ignore: Annotated[Columns, Doc("The columns to leave out.")] = ()
    id: Annotated[
        Columns, Doc("Columns that pass through to predictions as written, and are never inputs.")
    ] = ()
    inputs: Annotated[
        dict[str, Group],
        Doc("Groups of columns, each of which reaches the model under its own name."),
    ] = Field(default={})
    columns: Annotated[
        dict[Label, TypedColumn],
        Doc("Types and options by column. Digits that name no column are a position."),
    ] = Field(default={})
    numbers: Annotated[NumberOptions | None, Doc("Options for every column of numbers.")] = None
    categories: Annotated[
        CategoryOptions | None, Doc("Options for every column of categories.")
    ] = None
    target_encoding: Annotated[
        bool,
        Doc(
            "Whether categories with many values, numeric codes and pairs of them also give their "
            "out-of-fold mean target and their count."
        ),
    ] = True
    images: Annotated[
        ImageOptions | None, Doc("Options for a folder of images, or every column of them.")
    ] = None
    missing: Annotated[
        Annotated[tuple[Label, ...], OneOrMore] | None,
        Doc(
            "More markers for a missing value. `-200` also matches `-200.0`. By default `?`, if it "
            "stands among categories and is no class. `[]` also turns off the markers that are "
            "inferred for one column, such as `-999`."
        ),
    ] = None
    shape: Annotated[
        Shape | None, Doc("Reads each row as one tensor of this shape, or resizes images to it.")
    ] = None
    scale: Annotated[
        Scale | None,
        Doc(
            "Divides that tensor, or standardises it by channel. By default 255 for images and "
            "`uint8` arrays; of other tensors, only large numbers are standardised."
        ),
    ] = None
    augment: Annotated[
        Augment | None, Doc("Random changes to each training image, as in `[flip, shift: 4]`.")
    ] = None
    split: Annotated[
        SplitRule | None,
        Doc(
            "How held-out rows are chosen. By default copies and entities stay together, and "
            "texts, windows and rows that drift hold out the latest."
        ),
    ] = None
    window: Annotated[WindowSpec | None, Doc("Cuts a series into windows.")] = None
    context: Annotated[Distance | None, Doc("The tokens in a sample of text. By default 64.")] = (
        None
    )
    tokens: Annotated[
        TokenUnit | None, Doc("What a text is cut into. By default `characters`.")
    ] = None
    tokenizer: Annotated[
        Tokenizer | None,
        Doc(
            "Cuts a text, conversations or the input `x` into a published model's tokens. By "
            "default that of the `pretrained` layer that reads them."
        ),
    ] = None

    @property
    def targets(self) -> tuple[int | str, ...]:
        return (self.target,) if isinstance(self.target, int | str) else self.target or ()

    @property
    def holdouts(self) -> dict[str, Source | Fold | float | None]:
        return {"validation": self.validation, "test": self.test}

    def input_keys(self, name: str) -> "DataSpec | InputGroup":
        """Return the section that holds the `shape`, `scale` and `tokenizer` of an input."""
        if name == "x" and (self.shape or self.scale or self.tokenizer or name not in self.inputs):
            return self
        return self.inputs.get(name) or InputGroup(columns=(name,))

    def with_input_keys(self, name: str, **keys: Any) -> "DataSpec":
        """Return the section with these keys set where `input_keys` finds them."""
        if (section := self.input_keys(name)) is self:
            return self.model_copy(update=keys)
        return self.model_copy(
            update={"inputs": self.inputs | {name: section.model_copy(update=keys)}}
        )

    def with_tokenizers(self, rename: Callable[[str], str]) -> "DataSpec":
        data = self
        for name in ("x", *self.inputs):
            if old := data.input_keys(name).tokenizer:
                new = old.model_copy(update={"name": rename(old.name)})
                data = data.with_input_keys(name, tokenizer=new)
        return data

    def task_of(self, target: str) -> Task | None:
        if not isinstance(self.task, dict):
            return self.task
        return next((self.task[name] for name in match_names(self.task, [target])), None)

    @field_validator("inputs")
    @classmethod
    def _has_usable_names(cls, inputs: dict[str, InputGroup]) -> dict[str, InputGroup]:
        for name in inputs:
            if not is_input_name(name):
                raise FieldError(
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
            raise FieldError(
                f"windows overlap, so a {self.split} split would score them on training rows",
                key="split",
                help="use `split: time`, or `split: {group: COLUMN}`",
            )
        if self.tokenizer or any(group.tokenizer for group in self.inputs.values()):
            hint = "remove `tokenizer`, or any `pretrained` layer"
            raise FieldError("a window cannot hold sequences of tokens", key="window", help=hint)
        if self.shape or self.scale or any(group.shape for group in self.inputs.values()):
            raise FieldError(
                "a window's columns are standardised one by one, not read as a tensor",
                key="window",
                help="remove `shape` and `scale`",
            )
        return self

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if sum(holdout for holdout in self.holdouts.values() if isinstance(holdout, float)) >= 1:
            raise ValueError("leaves no training rows: `validation` and `test` add up to 1 or more")
        return self

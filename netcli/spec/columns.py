"""The types of a table's columns, and the options of each."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from netcli.errors import did_you_mean, listed
from netcli.spec.section import Label, Mistake, Section

ColumnType = Literal["number", "category", "boolean", "date", "text", "image", "id"]
TokenUnit = Literal["characters", "words"]
Scaling = Literal["standard", "robust", "quantile"]
Units = Annotated[int, Field(gt=0, le=4096)]

MOST_INDICES = 1_000_000  # well below 2**24, above which float32 skips whole numbers


class NumberOptions(Section):
    """Without `scaling`, a column is standardised unless that would crush most of its values."""

    owner = "a number column"
    noun = "option"

    scaling: Scaling | None = None
    bins: Annotated[int, Field(ge=0, le=1024)] | None = None


class CategoryOptions(Section):
    """Above `most_one_hot` values, a column is embedded in `embedding` units."""

    owner = "a category column"
    noun = "option"

    embedding: Units | None = None
    most_one_hot: Annotated[int, Field(ge=0, le=10_000)] | None = None


class NumberSpec(NumberOptions):
    type: Literal["number"]


class CategorySpec(CategoryOptions):
    type: Literal["category"]


class DateSpec(Section):
    owner = "a date column"
    noun = "option"

    type: Literal["date"]
    format: Annotated[Label, Field(min_length=1)] | None = None


class TextSpec(Section):
    """Words hashed into `buckets` and averaged; or, with `tokens`, a sequence of indices."""

    owner = "a text column"
    noun = "option"

    type: Literal["text"]
    length: Annotated[int, Field(gt=0, le=100_000)] | None = None
    tokens: TokenUnit | None = None
    buckets: Annotated[int, Field(gt=1, le=MOST_INDICES)] | None = None
    embedding: Units | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        for key in ("buckets", "embedding"):
            if self.tokens and getattr(self, key):
                raise Mistake(
                    f"`{key}` is for hashed words, but `tokens` makes this column a sequence",
                    key=key,
                    help="remove it, and start the model with an `embedding` layer",
                )
        return self


class PlainSpec(Section):
    owner = "a column of this type"
    noun = "option"

    type: Literal["boolean", "image", "id"]


ColumnSpec = NumberSpec | CategorySpec | DateSpec | TextSpec | PlainSpec


def parse_column(value: Any) -> ColumnSpec:
    """A type, or a mapping of `type` and that type's options."""
    keys = value if isinstance(value, dict) else {"type": value}
    for spec in get_args(ColumnSpec):
        if keys.get("type") in get_args(spec.model_fields["type"].annotation):
            parsed: ColumnSpec = spec.model_validate(keys)
            return parsed
    types = get_args(ColumnType)
    if "type" not in keys:
        raise Mistake("this column needs a `type`", help=f"add one of {listed(types, 'or')}")
    raise Mistake(
        f"a column's type must be {listed(types, 'or')}",
        help=did_you_mean(str(keys["type"]), types),
    )

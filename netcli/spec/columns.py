"""The types of a table's columns, and the options of each."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from netcli.documents.section import FieldError, Label, Section
from netcli.errors import did_you_mean, listed
from netcli.nn.declare import Doc

ColumnType = Literal["number", "category", "boolean", "date", "text", "image", "id"]
TokenUnit = Literal["characters", "words"]
Scaling = Literal["standard", "robust", "quantile"]
Units = Annotated[int, Field(gt=0, le=4096)]

_TYPE = Doc("What the column holds. Only `data.columns` takes this key.")

MAX_INDICES = 1_000_000  # well below 2**24, above which float32 skips whole numbers


class NumberOptions(Section):
    """Without `scaling`, a column is standardised unless outliers would squash most values."""

    owner = "a number column"
    noun = "option"

    scaling: Annotated[
        Scaling | None,
        Doc(
            "`standard` subtracts the mean and divides by the standard deviation. `robust` "
            "subtracts the median, divides by the distance between the quartiles, and bends the "
            "result smoothly to stay within 3. `quantile` maps the training values to a normal "
            "distribution."
        ),
    ] = None
    bins: Annotated[
        Annotated[int, Field(ge=0, le=1024)] | None,
        Doc("Adds a piecewise-linear encoding at up to this many quantiles."),
    ] = None


class CategoryOptions(Section):
    """Above `most_one_hot` values, a column is embedded in `embedding` units."""

    owner = "a category column"
    noun = "option"

    embedding: Annotated[
        Units | None, Doc("Units of the learned vector for each value. By default 16.")
    ] = None
    most_one_hot: Annotated[
        Annotated[int, Field(ge=0, le=10_000)] | None,
        Doc(
            "A column with more values than this is embedded. By default 1,000, or 0 if "
            "`embedding` is given."
        ),
    ] = None


class NumberSpec(NumberOptions):
    type: Annotated[Literal["number"], _TYPE]


class CategorySpec(CategoryOptions):
    type: Annotated[Literal["category"], _TYPE]


class DateSpec(Section):
    owner = "a date column"
    noun = "option"

    type: Annotated[Literal["date"], _TYPE]
    format: Annotated[
        Annotated[Label, Field(min_length=1)] | None,
        Doc("As for strftime, such as `%d/%m/%Y`. By default it is detected."),
    ] = None


class TextSpec(Section):
    """Words hashed into `buckets` and averaged; or, with `tokens`, a sequence of indices."""

    owner = "a text column"
    noun = "option"

    type: Annotated[Literal["text"], _TYPE]
    length: Annotated[
        Annotated[int, Field(gt=0, le=100_000)] | None,
        Doc(
            "How many of a cell's first tokens are read. By default enough for 99% of cells, up to "
            "128 words or 512 characters."
        ),
    ] = None
    tokens: Annotated[
        TokenUnit | None,
        Doc("Makes each cell a sequence of indices, in place of a mean of vectors."),
    ] = None
    buckets: Annotated[
        Annotated[int, Field(gt=1, le=MAX_INDICES)] | None,
        Doc(
            "How many vectors the words are hashed into. By default 4 for each different word, "
            "from 256 to 32,768."
        ),
    ] = None
    embedding: Annotated[
        Units | None,
        Doc("Units of each vector; a cell is the mean of its words' vectors. By default 16."),
    ] = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        for key in ("buckets", "embedding"):
            if self.tokens and getattr(self, key):
                raise FieldError(
                    f"`{key}` is for hashed words, but `tokens` makes this column a sequence",
                    key=key,
                    help="remove it, and start the model with an `embedding` layer",
                )
        return self


class PlainSpec(Section):
    owner = "a column of this type"
    noun = "option"

    type: Annotated[Literal["boolean", "image", "id"], _TYPE]


ColumnSpec = NumberSpec | CategorySpec | DateSpec | TextSpec | PlainSpec


def parse_column(value: Any) -> ColumnSpec:
    """Parse a column's type, or a mapping of `type` and that type's options."""
    keys = value if isinstance(value, dict) else {"type": value}
    for spec in get_args(ColumnSpec):
        if keys.get("type") in get_args(spec.model_fields["type"].annotation):
            parsed: ColumnSpec = spec.model_validate(keys)
            return parsed
    types = get_args(ColumnType)
    if "type" not in keys:
        raise FieldError("this column needs a `type`", help=f"add one of {listed(types, 'or')}")
    raise FieldError(
        f"a column's type must be {listed(types, 'or')}",
        help=did_you_mean(str(keys["type"]), types),
    )

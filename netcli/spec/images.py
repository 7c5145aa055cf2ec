"""The keys of `data` that are for images: scaling by channel, and augmentation."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainValidator,
    PositiveFloat,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from netcli.documents.section import FieldError, OneOrMore, Section
from netcli.errors import did_you_mean
from netcli.nn.declare import Doc

Direction = Literal["horizontal", "vertical", "both"]
FLIPS = get_args(Direction)


class Moments(Section):
    """Standardises an image after its division by 255: one number for all channels, or one each."""

    owner = "scale"

    mean: Annotated[
        tuple[float, ...], OneOrMore, Field(min_length=1), Doc("What is subtracted.")
    ] = (0.0,)
    std: Annotated[
        tuple[PositiveFloat, ...],
        OneOrMore,
        Field(min_length=1),
        Doc("What the result is divided by."),
    ] = (1.0,)

    @model_validator(mode="after")
    def _agrees_on_channels(self) -> Self:
        if len({len(self.mean), len(self.std)} - {1}) > 1:
            raise ValueError(
                f"gives {len(self.mean)} values of `mean`, but {len(self.std)} of `std`"
            )
        return self


def _parse_boolean(value: Any) -> Any:
    """Parse text such as `true` or `no` as a boolean. The YAML loader leaves it as text."""
    if isinstance(value, str):
        with suppress(ValidationError):
            return TypeAdapter(bool).validate_python(value)
    return value


def _flip(value: Any) -> Any:
    if value is True:
        return "horizontal"
    if value is not False and value not in FLIPS:
        raise FieldError(
            "`flip` must be true, false, horizontal, vertical or both",
            help=did_you_mean(str(value), FLIPS),
        )
    return value


def _quarter_turns(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false: images are rotated by quarter turns only")
    return value


def _pixels(value: Any) -> int:
    if not isinstance(value, int) or value < 0:
        raise ValueError("must be a whole number of pixels, true or false")
    return value


def _pixels_or_fraction(value: Any) -> float:
    if isinstance(value, float) and 0 < value < 1:
        return float(value)
    if not isinstance(value, int) or value < 0:
        raise ValueError(
            "must be a whole number of pixels to pad by, or a fraction to keep, like 0.8"
        )
    return value


Flip = Annotated[
    Literal[False, "horizontal", "vertical", "both"],
    PlainValidator(_flip, json_schema_input_type=bool | Direction),
]
Pixels = Annotated[
    bool | int, PlainValidator(_pixels, json_schema_input_type=bool | NonNegativeInt)
]
Crop = Annotated[
    bool | int | float,
    PlainValidator(_pixels_or_fraction, json_schema_input_type=bool | NonNegativeFloat),
]


class AugmentSpec(Section):
    """Random changes to each training image. `true` takes an amount that suits the image's size."""

    owner = "augment"
    noun = "change"

    flip: Annotated[Flip, Doc("Mirrors half of the images. `true` means `horizontal`.")] = False
    rotate: Annotated[
        bool,
        PlainValidator(_quarter_turns, json_schema_input_type=bool),
        Doc("Turns a square image by 0 to 3 quarter turns."),
    ] = False
    crop: Annotated[
        Crop,
        Doc(
            "Pads by this many pixels of zeros, and cuts a window of the original size; `true` "
            "pads by 1/8 of the shorter side. A fraction, such as 0.8, cuts a window with that "
            "fraction of each side, and enlarges it by repeating pixels."
        ),
    ] = False
    shift: Annotated[
        Pixels,
        Doc(
            "Moves the image by up to this many pixels along each axis, repeating its edges. "
            "`true` means 1/16 of the shorter side."
        ),
    ] = False
    cutout: Annotated[
        Pixels,
        Doc(
            "Sets a square of this side, wholly inside the image, to zero. `true` means 1/4 of the "
            "shorter side."
        ),
    ] = False

    @model_validator(mode="before")
    @classmethod
    def _accept_list(cls, value: Any) -> Any:
        """`[flip, shift: 4]` means `{flip: true, shift: 4}`."""
        if (value := _parse_boolean(value)) is False:
            return {}
        if isinstance(value, AugmentSpec):
            return value
        changes: dict[str, Any] = {}
        for item in value if isinstance(value, list | tuple) else [value]:
            if not isinstance(item, str | dict):
                raise ValueError("must list changes by name, as in `[flip, shift: 4]`")
            for name, amount in ({item: True} if isinstance(item, str) else item).items():
                if name in changes:
                    raise FieldError(f"`augment` lists `{name}` twice", help="remove one")
                changes[name] = True if amount in (None, {}) else _parse_boolean(amount)
        return changes

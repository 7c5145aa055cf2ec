"""The `sweep` section: the search space, with keys written as for `--set`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import PositiveFloat, TypeAdapter, model_validator

from netcli.documents.document import Document, Location
from netcli.documents.section import FieldError, Section
from netcli.errors import Place, input_error
from netcli.nn.declare import Doc
from netcli.spec.layer_items import validated
from netcli.spec.located import Located
from netcli.spec.overrides import KEY, assign

MAX_RANGES = 50
MAX_CHOICES = 100
MAX_MAGNITUDE = 1e12  # whole numbers are drawn as floats
EXAMPLE = "`train.batch_size: [16, 64]` or `train.optimizer.adam.lr: {low: 1e-4, high: 0.1}`"

SampledValue = int | float | str  # a sampled number, or the text of a choice


class Interval(Section):
    """A range of numbers. It holds integers only if `low`, `high` and any `step` are integers."""

    owner = "a range"

    low: Annotated[float, Doc("The least value.")]
    high: Annotated[float, Doc("The greatest value.")]
    log: Annotated[bool, Doc("Whether each factor of ten is as likely as the next.")] = False
    step: Annotated[PositiveFloat | None, Doc("The distance between values.")] = None

    @model_validator(mode="after")
    def _can_be_drawn_from(self) -> Self:
        if self.low >= self.high:
            raise FieldError("`high` must be above `low`", "high")
        if max(-self.low, self.high) > MAX_MAGNITUDE:
            raise FieldError(f"a range must stay within {MAX_MAGNITUDE:g} of zero")
        if self.log and self.low <= 0:
            raise FieldError("a logarithmic range must start above 0", "low", help="raise `low`")
        if self.log and self.step:
            hint = "keep one, or list the values, as in `[16, 32, 64]`"
            raise FieldError("a logarithmic range has no `step`", "step", help=hint)
        if self.step and self.strides(self.step) % 1:
            raise FieldError("steps of this size from `low` miss `high`", "step")
        return self

    def strides(self, step: float) -> float:
        """Return the number of steps from `low` to `high`, in decimal so that 3 * 0.1 is 0.3."""
        low, high, stride = (Decimal(str(x)) for x in (self.low, self.high, step))
        return float((high - low) / stride)


@dataclass(frozen=True)
class Range(ABC):
    """The values that a sweep can give to one config key."""

    key: str
    written: Located

    @property
    def place(self) -> Place:
        """The source position of the key, without any quotes."""
        place = self.written.key_place or Place("sweep")
        column = place.text.find(self.key, place.column - 1) + 1 or place.column
        return replace(place, column=column, length=len(self.key))

    @abstractmethod
    def value(self, drawn: SampledValue) -> Located:
        """Return the config value for a sampled value."""

    @property
    @abstractmethod
    def samples(self) -> list[Located]:
        """Representative values, enough to validate the whole range."""


@dataclass(frozen=True)
class Choices(Range):
    by_text: dict[str, Located]

    def value(self, drawn: SampledValue) -> Located:
        return self.by_text[str(drawn)]

    @property
    def samples(self) -> list[Located]:
        return list(self.by_text.values())

    def __str__(self) -> str:
        return f"one of {', '.join(self.by_text)}"


@dataclass(frozen=True)
class Numbers(Range):
    interval: Interval
    is_whole: bool

    def value(self, drawn: SampledValue) -> Located:
        """Return the config value, rounded to 12 digits to hide the rounding error of `step`."""
        number = int(drawn) if self.is_whole else float(f"{drawn:.12g}")
        return Located(number, self.written.place)

    @property
    def samples(self) -> list[Located]:
        low, high = self.interval.low, self.interval.high
        inner = low + (self.interval.step or (1 if self.is_whole else (high - low) / math.pi))
        ends = [
            replace(self.value(x), place=self.written.get(key).place)
            for key, x in (("low", low), ("high", high))
        ]
        return [*ends, self.value(inner)]

    def __str__(self) -> str:
        low, high, step = (self.interval.low, self.interval.high, self.interval.step)
        spacing = f", in steps of {step:.12g}" if step else ", on a log scale" * self.interval.log
        return f"{'whole ' * self.is_whole}numbers from {low:.12g} to {high:.12g}{spacing}"


def parse_range(key: str, written: Located) -> Choices | Numbers:
    if not KEY.fullmatch(key):
        raise input_error(f"`{key}` is not a key", written.key_place, help=f"write {EXAMPLE}")
    if isinstance(written.value, list):
        return Choices(key, written, _choices(written))
    if not written.entries.keys() & {*Interval.model_fields, "min", "max"}:
        message = f"`{key}` needs a list of choices, or `low` and `high`"
        raise input_error(message, written.key_place, help=f"write each key whole, as in {EXAMPLE}")
    by_key = TypeAdapter(dict[str, Interval])  # so that an error names the key
    interval = validated(by_key.validate_python, Located({key: written}, written.place))[key]
    numbers = (written.get(name).value for name in ("low", "high", "step"))
    is_whole = all(isinstance(number, int | None) for number in numbers)
    if is_whole and (interval.low, interval.high) == (0, 1):
        hint = "write `high: 1.0` for the fractions between, or `[0, 1]` for these two"
        raise input_error(
            "this range of whole numbers holds only 0 and 1", written.place, help=hint
        )
    return Numbers(key, written, interval, is_whole)


def _choices(written: Located) -> dict[str, Located]:
    if not 0 < len(written.value) <= MAX_CHOICES:
        raise input_error(f"a list holds from 1 to {MAX_CHOICES} choices", written.place)
    choices: dict[str, Located] = {}
    for choice in written.value:
        if choices.setdefault(spelling(choice.plain()), choice) is not choice:
            raise input_error("this choice is given twice", choice.place, help="remove one")
    return choices


def spelling(value: Any) -> str:
    """Format a value on one line, close to how it was written."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {spelling(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(spelling, value))}]"
    return "null" if value is None else str(getattr(value, "text", value))


def with_values(
    document: Document, values: Iterable[tuple[Range, Located]]
) -> tuple[Document, list[Location]]:
    """Return a copy of `document` with the values assigned, and the location of each."""
    copy = Document(document.value, dict(document.key_places), dict(document.value_places))
    locations = []
    for each, value in values:
        given = value.document()
        given.key_places.pop((), None)  # the key's place is in `sweep`
        locations.append(assign(copy, each.key, given, each.place))
    return copy, locations

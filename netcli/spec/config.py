"""The spec as a whole, with its `model` and `train` sections. A released default never changes."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    field_validator,
    model_validator,
)

from netcli.nn import LAYERS, OPTIMIZERS
from netcli.spec.calls import Call, parse_call
from netcli.spec.data import DataSpec
from netcli.spec.section import Mistake, Section

DEFAULT_EPOCHS = 10
DEFAULT_FEWEST_STEPS = 1000  # ten epochs of a small table are too few steps to learn anything
MOST_LAYERS = 10_000  # once `repeat` is counted

LossName = Literal["cross_entropy", "mse", "mse_loss", "mean_squared_error"]
MetricName = Literal["loss", "accuracy", "rmse", "mae", "r2"]


@dataclass(frozen=True)
class Item:
    """An entry of `model`."""

    layer: Call
    repeat: int = 1

    def written(self) -> Any:
        if self.repeat == 1:
            return self.layer.written()
        return {self.layer.name: self.layer.arguments, "repeat": self.repeat}


def _parse_item(written: Any) -> Item:
    repeat = 1
    if isinstance(written, dict):
        written = dict(written)
        repeat = written.pop("repeat", 1)
    layer = parse_call(written, LAYERS, "layer")
    if not isinstance(repeat, int) or repeat < 1:
        raise Mistake(f"`repeat` must be a whole number from 1 up, but is `{repeat}`", "repeat")
    return Item(layer, repeat)


def _parse_optimizer(written: Any) -> Call:
    return parse_call(written, OPTIMIZERS, "optimizer")


_as_written = PlainSerializer(lambda value: value.written())


class TrainSpec(Section):
    owner = "train"

    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    batch_size: PositiveInt = 32
    optimizer: Annotated[Call, PlainValidator(_parse_optimizer), _as_written] = Field(
        default_factory=lambda: _parse_optimizer("adam")
    )
    monitor: MetricName = "loss"
    early_stopping: PositiveInt | None = None

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.epochs and self.steps:
            raise Mistake("`epochs` and `steps` both set the length", "steps", help="keep one")
        return self

    def total_steps(self, steps_in_epoch: int) -> int:
        default = max(DEFAULT_EPOCHS, math.ceil(DEFAULT_FEWEST_STEPS / steps_in_epoch))
        return self.steps or (self.epochs or default) * steps_in_epoch


class Spec(Section):
    owner = "the config"

    data: DataSpec
    model: list[Annotated[Item, PlainValidator(_parse_item), _as_written]] = Field(
        default_factory=lambda: [_parse_item("head")], min_length=1
    )
    loss: LossName | None = None
    train: TrainSpec = Field(default_factory=TrainSpec)
    seed: Annotated[int, Field(ge=0, le=10**18 - 1)] = 0
    dtype: Literal["float32", "float64"] = "float32"

    @field_validator("train", mode="before")
    @classmethod
    def _may_be_empty(cls, value: Any) -> Any:
        return {} if value is None else value

    @field_validator("model")
    @classmethod
    def _is_not_endless(cls, items: list[Item]) -> list[Item]:
        if sum(item.repeat for item in items) > MOST_LAYERS:
            raise Mistake(f"a model has at most {MOST_LAYERS:,} layers", help="lower `repeat`")
        return items

"""The spec as a whole. `architecture.py` reads the parts that are left as written here."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from netcli.spec.data import DataSpec
from netcli.spec.section import Mistake, Section
from netcli.spec.train import TrainSpec

Items = Annotated[list[Any], Field(min_length=1)]


class BlockSpec(Section):
    owner = "a block"

    args: dict[str, Any] | list[str] | None = None
    layers: Any


def _block(written: Any) -> Any:
    return {"layers": written} if isinstance(written, list) else written


class Spec(Section):
    owner = "the config"

    data: DataSpec
    blocks: dict[str, Annotated[BlockSpec, BeforeValidator(_block)]] = Field(default_factory=dict)
    networks: dict[str, Any] = Field(default_factory=dict)
    model: Items = Field(default_factory=lambda: ["head"])
    loss: Any = None
    generate: dict[str, Any] = Field(default_factory=dict)
    train: TrainSpec = Field(default_factory=TrainSpec)
    seed: Annotated[int, Field(ge=0, le=10**18 - 1)] = 0
    dtype: Literal["float32", "float64"] = "float32"

    @field_validator("blocks", "networks", "generate", "train", mode="before")
    @classmethod
    def _may_be_empty(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _has_one_objective(self) -> Self:
        if self.loss is not None and self.train.phases:
            cure = "move it into a phase, or remove `train.phases`"
            raise Mistake("`train.phases` replace `loss`", "loss", help=cure)
        return self

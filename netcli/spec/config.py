"""The top-level spec. `architecture.py` and `ranges.py` parse the fields left untyped here."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from netcli.documents.section import FieldError, Section, schema_ref
from netcli.nn.declare import Doc
from netcli.spec.data import DataSpec
from netcli.spec.ensemble import EnsembleSpec
from netcli.spec.train import TrainSpec

MAY_BE_EMPTY = ("blocks", "networks", "generate", "train")

Items = Annotated[list[Any], Field(min_length=1), schema_ref("layers")]
BlockItems = Annotated[Any, schema_ref("block_layers")]


class BlockSpec(Section):
    """A list of layers alone is a block with no arguments."""

    owner = "a block"

    args: Annotated[
        dict[str, Any] | list[str] | None,
        Doc("Each argument's default, or a list of required names."),
    ] = None
    layers: Annotated[BlockItems, Doc("Its items, in which `$name` stands for an argument.")]


def _block(written: Any) -> Any:
    return {"layers": written} if isinstance(written, list) else written


Block = Annotated[BlockSpec, BeforeValidator(_block, json_schema_input_type=BlockSpec | BlockItems)]


class Spec(Section):
    owner = "the config"

    data: Annotated[DataSpec, Doc("Where the rows come from, and how they are split and read.")]
    blocks: Annotated[
        dict[str, Block], Doc("Templates of layers, by name. Each use has new weights.")
    ] = Field(default_factory=dict)
    networks: Annotated[
        dict[str, Annotated[Any, schema_ref("layers")]],
        Doc("Lists of layers, by name, whose weights every use shares."),
    ] = Field(default_factory=dict)
    model: Annotated[
        Items, Doc("The layers. Each reads the output of the one before, and the first reads `x`.")
    ] = Field(default_factory=lambda: ["head"])
    loss: Annotated[
        Any,
        schema_ref("loss"),
        Doc("A named loss or a formula. By default, the one that suits the target."),
    ] = None
    generate: Annotated[
        dict[str, Annotated[Any, schema_ref("formula")]],
        Doc("Formulas that replace named outputs in `netcli generate`."),
    ] = Field(default_factory=dict)
    train: Annotated[TrainSpec, Doc("How to train.")] = Field(default_factory=TrainSpec)
    ensemble: Annotated[
        EnsembleSpec | None, Doc("Trains several networks, and averages their predictions.")
    ] = None
    seed: Annotated[
        int,
        Field(ge=0, le=10**18 - 1),
        Doc("Seeds the split, the weights, the order of rows and every random draw."),
    ] = 0
    dtype: Annotated[Literal["float32", "float64"], Doc("The type of weights and arithmetic.")] = (
        "float32"
    )
    sweep: Annotated[
        Any,
        schema_ref("ranges"),
        Doc(
            "What `netcli sweep` searches: a range or a list of choices for each key, named as for "
            "`--set`."
        ),
    ] = Field(default=None, exclude=True)  # not saved with a run

    @field_validator(*MAY_BE_EMPTY, mode="before")
    @classmethod
    def _may_be_empty(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="before")
    @classmethod
    def _folds_replace_validation(cls, value: Any) -> Any:
        match value:
            case {"ensemble": dict(ensemble), "data": dict(data)} if ensemble.get("folds") != 1:
                return value | {"data": {"validation": 0} | data}
        return value

    @model_validator(mode="after")
    def _has_one_objective(self) -> Self:
        if self.loss is not None and self.train.phases:
            hint = "move it into a phase, or remove `train.phases`"
            raise FieldError("`train.phases` replace `loss`", "loss", help=hint)
        return self

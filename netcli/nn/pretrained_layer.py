"""The options of the `pretrained` layer, which the package `pretrained` builds."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from pydantic import Field

from netcli.nn.declare import LAYERS, Doc
from netcli.nn.layers.arguments import Positive

ModelName = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Pooling = Literal["auto", "mean", "max", "first", "last", "none"]


@dataclass(frozen=True)
class Pretrained:
    """A published model with its weights: a vector for each row, or a language model's logits."""

    name: Annotated[
        ModelName,
        Doc("A model on the Hugging Face hub, with any `@REVISION`, or a folder."),
    ]
    _: KW_ONLY
    pool: Annotated[
        Pooling,
        Doc("How tokens or patches become one vector. `auto` is the model's own way."),
    ] = "auto"
    lora: Annotated[
        Annotated[int, Field(gt=0, le=1024)] | None,
        Doc("Trains adapters of this rank on its dense layers, in place of its own weights."),
    ] = None
    lora_alpha: Annotated[
        Positive | None,
        Doc("An adapter is scaled by this over the rank. By default twice the rank."),
    ] = None

    @property
    def lora_scale(self) -> float:
        return self.lora_alpha / self.lora if self.lora and self.lora_alpha else 2.0


LAYERS["pretrained"] = Pretrained

"""What a config says of a model from an ONNX file. `interchange` builds it."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from netcli.nn.declare import LAYERS, Doc

Channels = Literal["auto", "first", "last"]


@dataclass(frozen=True)
class Onnx:
    """A model from an ONNX file, which starts from the weights that it has there."""

    path: Annotated[Path, Doc("The file, relative to the config.")]
    _: KW_ONLY
    output: Annotated[
        str | None,
        Field(coerce_numbers_to_str=True),  # old exporters number their values
        Doc("The value to cut the model at; by default, its first output of floats."),
    ] = None
    trainable: Annotated[bool, Doc("Whether its weights are learned.")] = True
    channels: Annotated[
        Channels, Doc("Whether the model has them `first` or `last`; `auto` reads that from it.")
    ] = "auto"


LAYERS["onnx"] = Onnx

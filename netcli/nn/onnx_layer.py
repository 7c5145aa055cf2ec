"""The options of the `onnx` layer, which `interchange.onnx_import` builds."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from netcli.nn.declare import LAYERS, Doc

Channels = Literal["auto", "first", "last"]


@dataclass(frozen=True)
class Onnx:
    """A model from an ONNX file, initialised with the file's weights."""

    path: Annotated[Path, Doc("The file, relative to the config.")]
    _: KW_ONLY
    output: Annotated[
        str | None,
        Field(coerce_numbers_to_str=True),  # old exporters number their values
        Doc("The value to cut the model at; by default, its first output of floats."),
    ] = None
    trainable: Annotated[bool, Doc("Whether its weights are learned.")] = True
    channels: Annotated[
        Channels, Doc("Whether the model has channels `first` or `last`; `auto` infers it.")
    ] = "auto"


LAYERS["onnx"] = Onnx

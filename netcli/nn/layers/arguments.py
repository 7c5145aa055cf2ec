"""The arguments that several families of layers take."""

from typing import Annotated, Literal

from pydantic import Field

from netcli.nn.declare import Doc
from netcli.nn.initialisers import InitialiserName

ActivationName = Literal[
    "identity",
    "relu",
    "leaky_relu",
    "elu",
    "gelu",
    "silu",
    "selu",
    "sigmoid",
    "tanh",
    "softplus",
    "softmax",
    "log_softmax",
]
Length = Annotated[int, Field(gt=0, le=10_000_000)]
Pair = Length | tuple[Length, Length]
Cells = Annotated[int, Field(ge=0, le=10_000)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Rate = Annotated[float, Field(ge=0, lt=1)]

Activation = Annotated[ActivationName, Doc("Applied after the bias.")]
Bias = Annotated[bool, Doc("Whether to learn an offset.")]
Init = Annotated[
    InitialiserName | Positive,
    Doc("The weights' initialiser. A number is the standard deviation of a normal distribution."),
]
Padding = Annotated[
    Literal["valid", "same"] | Cells,
    Doc("`valid` adds none, `same` keeps the size at stride 1, and a number pads every side."),
]
Window1d = Annotated[Length, Doc("Size of the window.")]
Window2d = Annotated[Pair, Doc("Size of the window: one number, or [height, width].")]

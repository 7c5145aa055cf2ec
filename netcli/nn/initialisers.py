"""The first values of weights, whose last two axes are inputs and outputs."""

import math
from collections.abc import Callable
from typing import Literal, get_args

import numpy as np

from netcli.graph import Array, Shape, ShapeError

Initialiser = Callable[["np.random.Generator", Shape], Array]
InitialiserName = Literal[
    "glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "lecun_uniform", "lecun_normal"
]


def filled(value: float) -> Initialiser:
    return lambda random, shape: np.full(shape, value)


# From the fans in and out, to the variance that keeps signals at one scale from layer to layer.
VARIANCES: dict[str, Callable[[int, int], float]] = {
    "glorot": lambda fan_in, fan_out: 2 / (fan_in + fan_out),  # Glorot and Bengio, 2010
    "he": lambda fan_in, fan_out: 2 / fan_in,  # He, Zhang, Ren and Sun, 2015
    "lecun": lambda fan_in, fan_out: 1 / fan_in,  # LeCun, Bottou, Orr and Müller, 1998
}


def named(name: str) -> Initialiser:
    """`zeros`, `ones`, or any `InitialiserName`."""
    if name in ("zeros", "ones"):
        return filled(name == "ones")
    if name not in get_args(InitialiserName):
        raise ShapeError(f"there is no initialiser `{name}`")
    author, distribution = name.split("_")

    def draw(random: "np.random.Generator", shape: Shape) -> Array:
        *window, inputs, outputs = (1, 1, *shape)
        variance = VARIANCES[author](math.prod(window) * inputs, math.prod(window) * outputs)
        if distribution == "normal":
            return random.normal(0, math.sqrt(variance), shape)
        return random.uniform(-math.sqrt(3 * variance), math.sqrt(3 * variance), shape)

    return draw

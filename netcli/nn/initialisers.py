"""Weight initialisers. A weight's last two axes are its inputs and outputs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from netcli.graph import Array, Shape, ShapeError
from netcli.system.streamed import BLOCK_ELEMENTS

Initialiser = Callable[["np.random.Generator", Shape], Array]
InitialiserName = Literal[
    "glorot_uniform",
    "glorot_normal",
    "he_uniform",
    "he_normal",
    "lecun_uniform",
    "lecun_normal",
    "orthogonal",
    "zeros",
]


@dataclass(frozen=True)
class Independent:
    """An initialiser whose elements are drawn one by one, so that a part needs no whole."""

    draw: Callable[["np.random.Generator", Shape, int], Array]  # so many, for an array of a shape

    def __call__(self, random: "np.random.Generator", shape: Shape) -> Array:
        return self.draw(random, shape, math.prod(shape)).reshape(shape)


def initial_blocks(
    initialiser: Initialiser, random: "np.random.Generator", shape: Shape
) -> Iterator[Array]:
    """Yield the elements that `initialiser` gives, as vectors that are short if they can be."""
    if not isinstance(initialiser, Independent):
        yield np.reshape(initialiser(random, shape), -1)
        return
    for start in range(0, size := math.prod(shape), BLOCK_ELEMENTS):
        yield initialiser.draw(random, shape, min(BLOCK_ELEMENTS, size - start))


def filled(value: float) -> Initialiser:
    return Independent(lambda random, shape, count: np.full(count, value))


def normal(std: float) -> Initialiser:
    return Independent(lambda random, shape, count: random.normal(0, std, count))


def uniform(limit: float) -> Initialiser:
    return Independent(lambda random, shape, count: random.uniform(-limit, limit, count))


def random_signs(random: "np.random.Generator", shape: Shape) -> Array:
    return np.asarray(2 * random.integers(2, size=shape) - 1)


def orthogonal(random: "np.random.Generator", shape: Shape) -> Array:
    """Return a weight with orthonormal columns, or orthonormal rows if there are fewer rows."""
    inputs, outputs = math.prod(shape[:-1]), math.prod(shape[-1:])
    basis, triangle = np.linalg.qr(random.normal(size=(max(inputs, outputs), min(inputs, outputs))))
    basis *= np.copysign(1, np.diag(triangle))  # QR's own signs would bias the distribution
    return np.ascontiguousarray(basis if inputs >= outputs else basis.T).reshape(shape)


def blockwise(*initialisers: Initialiser) -> Initialiser:
    """Split the last axis into equal blocks, and initialise each as a weight of its own."""

    def draw(random: "np.random.Generator", shape: Shape) -> Array:
        block = (*shape[:-1], shape[-1] // len(initialisers))
        return np.concatenate([each(random, block) for each in initialisers], axis=-1)

    return draw


def transposed(initialiser: Initialiser) -> Initialiser:
    """Adapt `initialiser` to a weight whose output axis comes before its input axis."""
    return lambda random, shape: initialiser(random, (*shape[:-2], shape[-1], shape[-2])).mT.copy()


# The variance, given fan-in and fan-out, that keeps activations at one scale from layer to layer.
VARIANCES: dict[str, Callable[[int, int], float]] = {
    "glorot": lambda fan_in, fan_out: 2 / (fan_in + fan_out),  # Glorot and Bengio, 2010
    "he": lambda fan_in, fan_out: 2 / fan_in,  # He, Zhang, Ren and Sun, 2015
    "lecun": lambda fan_in, fan_out: 1 / fan_in,  # LeCun, Bottou, Orr and Müller, 1998
}


def get_initialiser(name: str | float) -> Initialiser:
    """Return the initialiser for `ones`, an `InitialiserName`, or a normal's standard deviation."""
    if not isinstance(name, str):
        return normal(name)
    if name == "orthogonal":
        return orthogonal
    if name in ("zeros", "ones"):
        return filled(name == "ones")
    if name not in get_args(InitialiserName):
        raise ShapeError(f"there is no initialiser `{name}`")
    scheme, distribution = name.split("_")

    def draw(random: "np.random.Generator", shape: Shape, count: int) -> Array:
        *window, inputs, outputs = (1, 1, *shape)
        variance = VARIANCES[scheme](math.prod(window) * inputs, math.prod(window) * outputs)
        if distribution == "normal":
            return random.normal(0, math.sqrt(variance), count)
        return random.uniform(-math.sqrt(3 * variance), math.sqrt(3 * variance), count)

    return Independent(draw)

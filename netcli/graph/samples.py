"""Sample arguments, which are part of an op's declaration and drive `gradcheck` and the tests."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netcli.graph.node import Array, Shape


@dataclass(frozen=True)
class Draw:
    """A recipe for a random array. `domain` should avoid the op's kinks, ties and poles."""

    shape: Shape
    domain: Callable[["np.random.Generator", Shape], Any]

    def __call__(self, random: "np.random.Generator") -> Array:
        return np.asarray(self.domain(random, self.shape))

    def fit_to(self, draws: Sequence["Draw"]) -> "Draw":
        """Return this draw adjusted to the shapes of its sample's other `draws`."""
        return self

    def __add__(self, offset: float) -> "Draw":
        return replace(self, domain=lambda random, shape: self.domain(random, shape) + offset)

    def __repr__(self) -> str:
        return f"[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True, repr=False)
class Indices(Draw):
    """Random indices into an axis of another draw, valid for whatever shape that draw has."""

    into: int
    axis: int | None
    signed: bool

    def fit_to(self, draws: Sequence[Draw]) -> Draw:
        shape = draws[self.into].shape
        # An axis that is missing or empty is left for the op to reject.
        length = max(math.prod(shape if self.axis is None else shape[self.axis :][:1]), 1)
        low = -length if self.signed else 0
        return replace(self, domain=integers(low, length).domain)


class Sample:
    """The arguments of one call. Each `Draw` among them becomes an input."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.arguments = arguments
        self.keywords = keywords

    @property
    def draws(self) -> list[Draw]:
        found: list[Draw] = []
        self._map(found.append)
        return found

    def map(self, function: Callable[[Draw], Any]) -> "Sample":
        """Return this sample with each draw replaced by `function(draw)`."""
        draws = self.draws
        return self._map(lambda draw: function(draw.fit_to(draws)))

    def _map(self, function: Callable[[Draw], Any]) -> "Sample":
        def visit(value: Any) -> Any:
            if isinstance(value, list):
                return [visit(item) for item in value]
            return function(value) if isinstance(value, Draw) else value

        arguments = [visit(value) for value in self.arguments]
        return Sample(*arguments, **{name: visit(value) for name, value in self.keywords.items()})

    def __repr__(self) -> str:
        keywords = [f"{name}={value}" for name, value in self.keywords.items()]
        return ", ".join([*map(str, self.arguments), *keywords])


def normal(*shape: int) -> Draw:
    return Draw(shape, lambda random, shape: random.standard_normal(shape))


def between(low: float, high: float, *shape: int) -> Draw:
    return Draw(shape, lambda random, shape: random.uniform(low, high, shape))


def positive(*shape: int) -> Draw:
    return between(0.3, 3, *shape)


def nonzero(*shape: int) -> Draw:
    """Values of both signs, at least 0.2 from zero."""
    return Draw(shape, lambda random, n: random.uniform(0.2, 3, n) * random.choice([-1, 1], n))


def near_one(*shape: int) -> Draw:
    """Values of both signs, whose product has a magnitude near 1 however many there are."""

    def domain(random: "np.random.Generator", shape: Shape) -> Array:
        log_range = min(0.7, 3 / math.sqrt(max(math.prod(shape), 1)))
        sizes = np.exp(random.uniform(-log_range, log_range, shape))
        return np.asarray(sizes * random.choice([-1, 1], shape))

    return Draw(shape, domain)


def distinct(*shape: int) -> Draw:
    """Values of both signs, with no two close together and none at zero."""

    def domain(random: "np.random.Generator", shape: Shape) -> Array:
        size = int(np.prod(shape))
        ranks = random.permutation(size) - size // 2 + random.uniform(0.25, 0.75, size)
        return (ranks * max(0.01, 4 / max(size, 4))).reshape(shape)

    return Draw(shape, domain)


def integers(low: int, high: int, *shape: int) -> Draw:
    return Draw(shape, lambda random, shape: random.integers(low, high, shape))


def indices(*shape: int, into: int = 0, axis: int | None = 0, signed: bool = False) -> Draw:
    """Indices into `axis` of the sample's draw number `into`; with no axis, flat indices."""
    return Indices(shape, integers(0, 1).domain, into, axis, signed)


def booleans(*shape: int) -> Draw:
    return Draw(shape, lambda random, shape: random.random(shape) < 0.5)

"""Central differences, and the comparison of arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from netcli.graph import Array

MAX_ELEMENTS = 100  # perturbed one by one in each input; a random direction covers the rest


@dataclass(frozen=True)
class Mismatch:
    """The largest error in one comparison. A NaN or an infinity counts as an infinite error."""

    error: float
    what: str = ""
    index: tuple[int, ...] | None = None
    found: float = 0.0
    expected: float = 0.0
    point: float | None = None  # the input at `index`

    def __str__(self) -> str:
        place = "" if self.index is None else f" at {list(self.index)}"
        place += "" if self.point is None else f", where the input is {self.point:.9g}"
        return f"{self.what}{place}: got {self.found:.9g}, expected {self.expected:.9g}"


def compare(what: str, found: Array, expected: Array, scale: float | None = None) -> Mismatch:
    """Return the largest error, relative to the expected value or to `scale` if that is larger.

    `scale` defaults to the root mean square of `expected`, and at least 1, because a sum that
    cancels to nearly zero still has the rounding error of its terms.
    """
    if not expected.size:
        return Mismatch(0.0)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    with np.errstate(all="ignore"):
        scale = scale or max(1.0, float(np.sqrt(np.mean(expected**2))))
        errors = np.abs(found - expected) / np.maximum(np.abs(expected), scale)
    errors = np.where(np.isfinite(errors), errors, np.inf)
    index = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    return Mismatch(float(errors[index]), what, index, float(found[index]), float(expected[index]))


def compare_with_differences(
    what: str,
    gradient: Array,
    x: Array,
    change: Callable[[Array, Array], float],
    step: float,
    random: "np.random.Generator",
) -> list[Mismatch]:
    """Compare `gradient` with central differences, where `change(a, b)` is `f(b) - f(a)`."""

    def derivative(direction: Array) -> float:
        return change(x - step * direction, x + step * direction) / (2 * step)

    numerical = gradient.copy()
    for element in random.permutation(x.size)[:MAX_ELEMENTS]:
        direction = np.zeros(x.shape)
        direction.flat[element] = 1
        numerical.flat[element] = derivative(direction)
    worst = compare(what, gradient, numerical, scale=1.0)
    mismatches = [replace(worst, point=float(x[worst.index])) if x.size else worst]
    if x.size > MAX_ELEMENTS:
        direction = random.choice(np.array([-1.0, 1.0]), x.shape)
        found, expected = np.sum(gradient * direction), np.array(derivative(direction))
        along = compare(what, np.array(found), expected, max(1.0, float(np.linalg.norm(numerical))))
        what = f"{what}, along a random direction"
        mismatches.append(Mismatch(along.error, what, None, along.found, along.expected))
    return mismatches

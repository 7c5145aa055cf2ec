"""The gradient check for a whole model, one weight at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from netcli import ops
from netcli.backends import Backend
from netcli.backends.reference.backend import Interpreter
from netcli.gradcheck.check import GradientCheck, Settings, worst
from netcli.gradcheck.differences import Mismatch, compare
from netcli.graph import Array, Node, Program, substitute, topological, variable

ELEMENTS_PER_WEIGHT = 3  # perturbed one by one; two directional derivatives cover the rest


def check_weights(
    losses: Sequence[Node],
    inputs: Mapping[Node, Array],
    weights: Sequence[Node],
    backend: Backend,
    settings: Settings,
) -> Iterator[Mismatch]:
    """Yield the worst mismatch for each weight. `inputs` is float64, and includes the weights."""
    random = np.random.default_rng(settings.seed)
    losses, frozen = _freeze_stop_gradients(losses, inputs)
    check = GradientCheck(losses, {**inputs, **frozen}, list(weights), settings.order, random)
    found = backend.compile([check.program])[0].run(check.arrays)
    for weight, gradient in zip(weights, found[len(check.outputs) :], strict=True):
        name = weight.attributes["name"]
        yield worst(
            [
                _check_direction(check, name, gradient, what, direction, settings)
                for what, direction in _directions(gradient, random)
            ]
        )


def _freeze_stop_gradients(
    losses: Sequence[Node], inputs: Mapping[Node, Array]
) -> tuple[list[Node], dict[Node, Array]]:
    """Replace each `stop_gradient` by its value, so that finite differences see a constant too."""
    stops = [node for node in topological(losses) if node.op is ops.stop_gradient]
    arrays = {node.attributes["name"]: array for node, array in inputs.items()}
    values = Interpreter(Program(stops).stabilised()).run(arrays)
    frozen = {x: variable(f"frozen {number}", x.shape, x.dtype) for number, x in enumerate(stops)}
    return substitute(losses, frozen), dict(zip(frozen.values(), values, strict=True))


def _directions(gradient: Array, random: "np.random.Generator") -> Iterator[tuple[str, Array]]:
    """Yield a description and a unit vector for each direction to check."""
    for element in random.permutation(gradient.size)[:ELEMENTS_PER_WEIGHT]:
        direction = np.zeros(gradient.shape)
        direction.flat[element] = 1
        yield f"at {list(map(int, np.unravel_index(element, gradient.shape)))}", direction
    yield "along a random direction", random.choice([-1, 1], gradient.shape) / gradient.size**0.5
    if 0 < (length := np.linalg.norm(gradient)) < np.inf:
        yield "along its own direction", gradient / length


def _check_direction(
    check: GradientCheck,
    name: str,
    gradient: Array,
    what: str,
    direction: Array,
    settings: Settings,
) -> Mismatch:
    found, x, tried = float(np.sum(gradient * direction)), check.arrays[name], []

    def difference_quotient(low: float, high: float) -> float:
        return check.change(name, x + low * direction, x + high * direction) / (high - low)

    for estimate in _estimates(difference_quotient, settings.step):
        error = compare(what, np.array(found), np.array(estimate), scale=1.0).error
        tried.append(Mismatch(error, f"gradient {what}", None, found, estimate))
        if error <= settings.tolerance:
            break
    return min(tried, key=lambda mismatch: mismatch.error)


def _estimates(
    difference_quotient: Callable[[float, float], float], step: float
) -> Iterator[float]:
    """Yield finite-difference estimates of a derivative, with ever shorter steps.

    Among many ReLUs a difference may span a kink, which a shorter or one-sided one avoids. A wrong
    gradient disagrees with all of them.
    """
    for length in (step, step / 10, step / 100):
        yield difference_quotient(-length, length)
        for side in (length, -length):
            # Richardson extrapolation makes the one-sided difference second-order accurate.
            yield 2 * difference_quotient(0, side / 2) - difference_quotient(0, side)

"""The losses that a config can name. A prediction is never broadcast against its target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import Field, PositiveFloat

from netcli import ops
from netcli.graph import Node
from netcli.nn.declare import LOSSES, Doc, loss

MIN_RATIO = 1e-6  # to the mean; a standardised float32 cannot tell less from zero


@dataclass(frozen=True)
class Loss:
    kinds: tuple[str, ...]  # of the targets that it suits
    measure: Callable[[Node, Node], Node]  # takes raw outputs and targets, batch first
    is_binary: bool = False  # it gives each label, or the second of two classes, one logit
    # The raw output is the logarithm of a mean, and `measure` takes ratios to the target's mean.
    has_log_link: bool = False


@loss
def cross_entropy() -> Loss:
    """For classes, given as indices or as rows of probabilities."""
    return Loss(("classes",), ops.cross_entropy)


@loss
def binary_cross_entropy() -> Loss:
    """For two classes, or for labels that are each present or absent."""
    return Loss(("classes", "labels"), ops.binary_cross_entropy_with_logits, is_binary=True)


@loss
def mse() -> Loss:
    """The squared error, which is minimised by the mean."""
    return Loss(("number",), ops.mse_loss)


@loss
def mae() -> Loss:
    """The absolute error, which is minimised by the median."""
    return Loss(("number",), ops.l1_loss)


@loss
def huber(
    delta: Annotated[
        PositiveFloat, Doc("Where it turns linear, in target standard deviations.")
    ] = 1.0,
) -> Loss:
    """Squared for small errors and absolute for large ones (Huber, 1964)."""
    return Loss(("number",), lambda output, expected: ops.huber_loss(output, expected, delta))


@loss
def quantile(
    quantile: Annotated[float, Field(gt=0, lt=1), Doc("The quantile to predict.")] = 0.5,
) -> Loss:
    """The pinball loss, which is minimised by a quantile (Koenker and Bassett, 1978)."""
    return Loss(("number",), lambda output, expected: ops.quantile_loss(output, expected, quantile))


@loss
def poisson() -> Loss:
    """The Poisson deviance with a log link, for counts. It is minimised by the mean."""
    return tweedie(1.0)


@loss
def tweedie(
    power: Annotated[
        float, Field(ge=1, le=2), Doc("The variance grows as this power of the mean.")
    ] = 1.5,
) -> Loss:
    """The Tweedie deviance with a log link, for skewed amounts. It is minimised by the mean."""
    return Loss(("number",), partial(_tweedie_deviance, power=power), has_log_link=True)


def _tweedie_deviance(predicted: Node, actual: Node, power: float) -> Node:
    """Return the unit deviance, which is Poisson's at power 1 and the gamma's at power 2."""
    predicted, positive = ops.maximum(predicted, MIN_RATIO), ops.maximum(actual, MIN_RATIO)
    log_ratio = ops.log(positive / predicted)

    def box_cox(exponent: float) -> Node:
        return ops.expm1(exponent * log_ratio) / exponent if exponent else log_ratio

    scale = predicted ** (2 - power)
    half = positive / predicted * box_cox(1 - power) - box_cox(2 - power)
    if power < 2:  # the gamma deviance of zero is infinite, so there it counts as `MIN_RATIO`
        half = ops.where(actual > MIN_RATIO, half, 1 / (2 - power))
    return 2 * scale * half


# The names of the same losses in `netcli.ops` and in Keras.
LOSSES |= {
    "binary_cross_entropy_with_logits": binary_cross_entropy,
    "mse_loss": mse,
    "mean_squared_error": mse,
    "l1_loss": mae,
    "mean_absolute_error": mae,
    "huber_loss": huber,
    "quantile_loss": quantile,
}

"""The losses that a config can name. A prediction is never broadcast against its target."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PositiveFloat

from netcli import ops
from netcli.graph import Node
from netcli.nn.declare import LOSSES, Doc, loss


@dataclass(frozen=True)
class Loss:
    kinds: tuple[str, ...]  # of the targets that it suits
    measure: Callable[[Node, Node], Node]  # takes raw outputs and targets, batch first
    is_binary: bool = False  # it gives each label, or the second of two classes, one logit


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

"""What the target asks of the model's output, and the loss between the two."""

from collections.abc import Sequence

from netcli import ops
from netcli.datasets import ClassTarget, NumberTarget
from netcli.errors import input_error
from netcli.graph import Node
from netcli.model.network import Layer, written
from netcli.spec import Config

Target = ClassTarget | NumberTarget

_BOUNDED = (ops.relu, ops.elu, ops.gelu, ops.silu, ops.sigmoid, ops.softplus, ops.tanh)


def outputs_for(target: Target) -> int:
    return len(target.classes) if isinstance(target, ClassTarget) else 1


def row_losses(config: Config, target: Target, layers: Sequence[Layer], expected: Node) -> Node:
    """The loss of each row of a batch."""
    _check_loss(config, target)
    _check_output(config, target, layers)
    output = layers[-1].output
    if isinstance(target, ClassTarget):
        return ops.cross_entropy(output, expected)
    return ops.reshape(ops.mse_loss(output, expected), -1)


def _check_loss(config: Config, target: Target) -> None:
    loss, has_classes = config.spec.loss, isinstance(target, ClassTarget)
    if loss and (loss == "cross_entropy") != has_classes:
        held, task = ("classes", "regression") if has_classes else ("numbers", "classification")
        raise input_error(
            f"the loss {loss} does not suit the target {target.name}, which holds {held}",
            config.document.place("loss"),
            help=f"remove `loss`, or set `data.task: {task}`",
        )


def _check_output(config: Config, target: Target, layers: Sequence[Layer]) -> None:
    last, needed = layers[-1], (outputs_for(target),)
    for layer in layers[:-1]:
        if layer.kind == "head":
            cure = "remove the layers after it: the loss takes its output as it is"
            raise input_error("`head` must be the last layer", layer.origin.place, help=cure)
    if last.shape != needed:
        meaning = "a logit for each class" if isinstance(target, ClassTarget) else "one number"
        raise input_error(
            f"{last.name} gives rows of shape {written(last.shape)}, "
            f"but the target {target.name} needs {written(needed)}",
            last.origin.place,
            label=f"the model must end in {meaning}",
            help="end the model with `head`"
            if len(last.shape) == 1
            else "add `flatten`, then `head`",
        )
    if last.output.op is ops.softmax:
        raise input_error(
            f"{last.name} ends the model in softmax, but the loss takes raw outputs",
            last.origin.place,
            help="remove the softmax: cross-entropy applies it",
        )
    if not any(layer.parameters for layer in layers):
        place = config.document.key_place("model")
        raise input_error("the model has no weights to train", place, help="end it with `head`")


def output_warnings(target: Target, last: Layer) -> list[str]:
    """An activation at the end keeps the output from values that the loss needs."""
    if (op := last.output.op) not in _BOUNDED:
        return []
    need = "raw logits" if isinstance(target, ClassTarget) else "a standardised number, of any sign"
    return [f"{last.name} ends the model in {op.name}, but the loss takes {need}; remove it"]

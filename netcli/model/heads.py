"""The `head` layer, which gives each of its targets an output of the right shape."""

import math

from netcli import ops
from netcli.data import Preprocessor
from netcli.encoders import Target
from netcli.errors import did_you_mean, input_error, listed
from netcli.graph import Node, Origin, Shape
from netcli.model.predictions import Prediction, loss_for, valid_output_shapes
from netcli.nn import Scope
from netcli.nn.heads import Head
from netcli.nn.layers import InputShapeError
from netcli.spec import Config
from netcli.spec.items import Apply


def apply_head(
    apply: Apply,
    config: Config,
    preprocessor: Preprocessor,
    scope: Scope,
    x: Node,
    table: Node | None,
    origin: Origin,
) -> tuple[Node, list[Prediction]]:
    """Return the head's whole output, and the prediction for each of its targets."""
    head: Head = apply.call()
    shared, plans = config.architecture.named_loss, []
    for target in _targets(head, config, preprocessor, origin):
        named = apply.loss or (shared if shared and target.supports(shared()) else None)
        place = config.document.place("loss") if named and not apply.loss else origin.place
        loss = loss_for(target, named, place)
        plans.append((target, loss, _shape(valid_output_shapes(target, loss, preprocessor), x)))
    widths = [math.prod(shape[x.ndim - 2 :]) for *_, shape in plans]
    output = head.apply(scope, x, sum(widths), table)
    parts = ops.split(output, widths, -1) if len(widths) > 1 else [output]
    linked = [
        target.inverse_link(part, loss)
        for (target, loss, _), part in zip(plans, parts, strict=True)
    ]
    if any(loss.has_log_link for _, loss, _ in plans):  # so that formulas read the predictions
        output = ops.concat(linked, -1) if len(linked) > 1 else linked[0]
    return output, [
        Prediction(target, ops.reshape(part, (x.shape[0], *shape)), loss, origin, head.weight)
        for (target, loss, shape), part in zip(plans, linked, strict=True)
    ]


def _targets(
    head: Head, config: Config, preprocessor: Preprocessor, origin: Origin
) -> list[Target]:
    if not preprocessor.targets:
        hint = "add `data.target`, or end the model with other layers"
        raise input_error("`head` predicts a target, but there is none", origin.place, help=hint)
    if head.target is None:
        return list(preprocessor.targets)
    names = [target.name for target in preprocessor.targets]
    known: dict[int | str, Target] = dict(zip(names, preprocessor.targets, strict=True))
    known |= zip(config.spec.data.targets, preprocessor.targets, strict=False)
    if head.target not in known:
        hint = did_you_mean(str(head.target), names) or f"write `head`, or {listed(names, 'or')}"
        raise input_error(f"there is no target `{head.target}`", origin.place, help=hint)
    return [known[head.target]]


def _shape(valid_shapes: list[Shape], x: Node) -> Shape:
    """Choose the head's output shape, without the batch axis.

    A vector input can produce any shape. Any other input keeps its leading axes.
    """
    if x.ndim == 2:
        return valid_shapes[-1]
    if x.shape[1:-1] != valid_shapes[0][:-1] or x.ndim < 2:
        needed = ", ".join([*map(str, valid_shapes[0][:-1]), "features"])
        raise InputShapeError(f"({needed})", "put `flatten` or `global_average_pool` before it")
    return valid_shapes[0]

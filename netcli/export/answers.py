"""From the model's outputs to the user's own labels and units, as graph."""

from collections.abc import Sequence

import numpy as np

from netcli import ops
from netcli.datasets import NumberTarget, Target
from netcli.datasets.column import quoted
from netcli.errors import listed
from netcli.export.ports import Port
from netcli.export.strings import joined, spelled
from netcli.graph import Node
from netcli.model import PredictionProgram
from netcli.ops.gather_scatter import positions
from netcli.ops.slicing import pad_or_crop


def answers(predicting: PredictionProgram, outputs: Sequence[Node]) -> dict[str, Port]:
    named = dict(zip(predicting.names, outputs, strict=True))
    if not predicting.targets:
        return {name: Port(output, "as the model gives it") for name, output in named.items()}
    return {
        f"{target.name}_{heading}" if len(named) > 1 else heading: port
        for target in predicting.targets
        for heading, port in _decoded(target, named[target.name]).items()
    }


def _decoded(target: Target, output: Node) -> dict[str, Port]:
    if isinstance(target, NumberTarget):
        values = ops.astype(output, np.float64) * target.std + target.mean
        values = values[:, 0] if target.shape == (1,) else values
        return {"prediction": Port(values, f"{quoted(target.name)}, in its own units")}
    if target.kind == "labels":
        labels = Port(_all_that_hold(output > 0, target.classes), "the labels, joined by `;`")
        shares = ops.sigmoid(output)
    else:
        if output.shape[-1] == 1:  # a lone logit is class 1's, against a zero
            output = ops.concat([ops.zeros_like(output), output], -1)
        labels = Port(spelled(ops.argmax(output, -1), target.classes), "the likeliest class")
        shares = ops.softmax(output)
    holds = f"of {listed((quoted(name, most=20) for name in target.classes), most=4)}"
    details = {"classes": target.classes}
    return {
        "prediction": labels,
        "probabilities": Port(ops.astype(shares, np.float32), holds, details),
    }


def _all_that_hold(holds: Node, labels: Sequence[str]) -> Node:
    """Each label gives nothing, itself, or a `;` and itself. Neighbours join until one is left."""
    count = len(labels)
    counted = ops.cumsum(ops.astype(holds, np.int64))
    choices = ops.where(holds, 1 + positions(count) + ops.where(counted > 1, count, 0), 0)
    spare = (1 << (count - 1).bit_length()) - count
    choices = pad_or_crop(choices, [(0, 0)] * (holds.ndim - 1) + [(0, spare)])
    pieces = spelled(choices, ["", *labels, *(f";{label}" for label in labels)])
    while pieces.shape[-1] > 1:
        pieces = joined(pieces[..., ::2], pieces[..., 1::2])
    return pieces[..., 0]

"""An ensemble's forward pass: the weighted mean of its networks' outputs."""

import functools
import operator
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from netcli.errors import input_error
from netcli.graph import Origin, constant, made_by
from netcli.model.network import Forward
from netcli.model.objective import build_objective
from netcli.model.predictions import Prediction
from netcli.nn import Scope, VariableRegistry
from netcli.nn.layers.inputs import written
from netcli.spec import Config

# A weight's member, network's number and own name.
IN_NETWORK = re.compile(r"(?:weights/)?([\w-]+)\.([0-9]{1,4})/(.+)")


class Network(BaseModel):
    """One trained copy of a member. Its folds are numbered first, and then its refits."""

    model_config = ConfigDict(defer_build=True, frozen=True)

    member: str
    number: PositiveInt
    weight: Annotated[float, Field(gt=0, le=1)] = 1.0

    @property
    def name(self) -> str:
        return f"{self.member}.{self.number}"


def own_predictions(config: Config, forward: Forward) -> list[Prediction]:
    """Return the predictions of the config's own model, whose losses judge the ensemble."""
    scope = Scope(VariableRegistry(), forward.scope.dtype, is_training=False)
    own = Forward(config, forward.preprocessor, scope, forward.batch)
    if not (predictions := build_objective(own).predictions):
        raise input_error(
            "an ensemble averages predictions of a target, and this model makes none",
            config.document.key_place("ensemble"),
            help="add `data.target` and a `head`, or remove `ensemble`",
        )
    return predictions


def require_same_outputs(
    config: Config, member: str, found: Sequence[Prediction], wanted: Sequence[Prediction]
) -> None:
    """Raise unless a member's predictions can be averaged in place of the `wanted` ones."""
    shapes = {each.target.name: each.output.shape[1:] for each in found}
    for each in wanted:
        name, shape = each.target.name, each.output.shape[1:]
        if (own := shapes.get(name)) != shape:
            gives = f"rows of shape {written(own)}" if own else "nothing"
            raise input_error(
                f"the member {member} predicts {gives} for {name}, "
                f"but the config's own model predicts {written(shape)}",
                config.document.key_place("ensemble", "members", member),
                help="give them the same heads, and the same kind of loss",
            )


def averaged_predictions(
    config: Config, networks: Sequence[Network], forward: Forward
) -> list[Prediction]:
    """Return the ensemble's predictions for the batch of `forward`. Logits are averaged."""
    wanted, outputs = own_predictions(config, forward), []
    for network in networks:
        scope = replace(forward.scope, variables=VariableRegistry(), path=weights_path(network))
        own = Forward(config.members[network.member], forward.preprocessor, scope, forward.batch)
        found = build_objective(own).predictions
        forward.backbones |= own.backbones
        forward.pretrained |= own.pretrained
        require_same_outputs(config, network.member, found, wanted)
        outputs.append({each.target.name: each.output for each in found})
    with made_by(Origin("ensemble")):
        # As one array, the weights are not part of any kernel's source.
        weights = constant(np.array([each.weight for each in networks]), forward.scope.dtype)
        return [
            replace(
                each,
                output=functools.reduce(
                    operator.add,
                    (own[each.target.name] * weights[at] for at, own in enumerate(outputs)),
                ),
            )
            for each in wanted
        ]


def weights_path(network: Network) -> str:
    """Return what the names of a network's weights start with, in place of `weights/`."""
    return f"weights/{network.name}/"

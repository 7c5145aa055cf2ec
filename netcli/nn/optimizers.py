"""An optimizer is a chain of small transforms, from the gradients to the changes of the weights."""

import functools
from collections.abc import Callable
from typing import Annotated

from pydantic import Field, PositiveFloat

from netcli import ops
from netcli.graph import Node, made_by
from netcli.nn.declare import Doc, optimizer
from netcli.nn.scope import Scope

Updates = dict[Node, Node]  # by weight
Transform = Callable[[Scope, Updates], Updates]

Rate = Annotated[PositiveFloat, Doc("The learning rate.")]
Decay = Annotated[float, Field(ge=0, lt=1)]


def chain(*transforms: Transform) -> Transform:
    return lambda scope, updates: functools.reduce(lambda u, t: t(scope, u), transforms, updates)


def per_weight(function: Callable[..., Node]) -> Callable[..., Transform]:
    """Apply `function(scope, update, **settings)` to each weight, with its numbers as settings."""

    def with_numbers(**numbers: float) -> Transform:
        def transform(scope: Scope, updates: Updates) -> Updates:
            settings = {name: scope.setting(name, value) for name, value in numbers.items()}
            changed = {}
            for weight, update in updates.items():
                own = scope.within(weight.attributes["name"].removeprefix("weights/"))
                with made_by(weight.origin):
                    changed[weight] = function(own, update, **settings)
            return changed

        return transform

    return with_numbers


def running_mean(scope: Scope, name: str, value: Node, decay: Node) -> Node:
    """An exponential mean over steps, corrected for its start at zero."""
    previous = scope.state(name, value.shape)
    current = decay * previous + (1 - decay) * value
    scope.carry(previous, current)
    # One division for the step, instead of one for each element.
    return current * (1 / (1 - decay ** (scope.steps_done + 1)))


@per_weight
def scale_by_adam(scope: Scope, update: Node, beta1: Node, beta2: Node, epsilon: Node) -> Node:
    mean = running_mean(scope, "mean", update, beta1)
    mean_square = running_mean(scope, "mean_square", update * update, beta2)
    return mean / (ops.sqrt(mean_square) + epsilon)


@per_weight
def add_momentum(scope: Scope, update: Node, momentum: Node) -> Node:
    previous = scope.state("velocity", update.shape)
    velocity = momentum * previous + update
    scope.carry(previous, velocity)
    return velocity


@per_weight
def descend(scope: Scope, update: Node, lr: Node) -> Node:
    return -lr * update


@optimizer
def sgd(
    lr: Rate = 0.01,
    momentum: Annotated[Decay, Doc("The share of the last step's velocity to keep.")] = 0.0,
) -> Transform:
    """Stochastic gradient descent, with heavy-ball momentum (Polyak, 1964)."""
    return chain(add_momentum(momentum=momentum), descend(lr=lr)) if momentum else descend(lr=lr)


@optimizer
def adam(
    lr: Rate = 1e-3,
    beta1: Annotated[Decay, Doc("Decay of the gradient's mean.")] = 0.9,
    beta2: Annotated[Decay, Doc("Decay of its mean square.")] = 0.999,
    epsilon: Annotated[PositiveFloat, Doc("Added to the root of the mean square.")] = 1e-8,
) -> Transform:
    """Steps scaled by running moments of the gradient (Kingma and Ba, 2015)."""
    return chain(scale_by_adam(beta1=beta1, beta2=beta2, epsilon=epsilon), descend(lr=lr))

"""Optimizers, each a chain of small transforms from gradients to weight updates."""

import math
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from netcli import ops
from netcli.graph import Node
from netcli.nn.declare import Doc, optimizer
from netcli.nn.scope import Scope
from netcli.nn.transforms import (
    Transform,
    Updates,
    chain,
    is_matrix,
    name_of,
    per_weight,
    scale_by,
    setting_for,
    total,
)

Rates = PositiveFloat | dict[str, PositiveFloat]
Rate = Annotated[Rates, Doc("The learning rate, or a map from layers to rates with a `default`.")]
Decay = Annotated[float, Field(ge=0, lt=1)]
Momentum = Annotated[Decay, Doc("The fraction of the last step's velocity to keep.")]
MeanDecay = Annotated[Decay, Doc("Decay of the gradient's mean.")]
SquareDecay = Annotated[Decay, Doc("Decay of the gradient's mean square.")]
Epsilon = Annotated[PositiveFloat, Doc("Added to the denominator, for stability.")]
WeightDecay = Annotated[NonNegativeFloat, Doc("Each step shrinks matrices by this times `lr`.")]

# The odd quintic that Muon iterates. Five steps take singular values from 0.002 up to near 1.
NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
NEWTON_SCHULZ_STEPS = 5
ADAM_UPDATE_RMS = 0.2


def accumulate(scope: Scope, name: str, value: Node, decay: Node | float) -> Node:
    """Return `decay * previous + value`, which is kept as the state `name` for the next step."""
    previous = scope.state(name, value.shape)
    scope.carry(previous, current := decay * previous + value)
    return current


def running_mean(scope: Scope, name: str, value: Node, decay: Node) -> Node:
    return accumulate(scope, name, (1 - decay) * value, decay)


def correct_bias(scope: Scope, mean: Node, decay: Node) -> Node:
    """Correct a running mean for its bias towards its initial value of zero."""
    # One division for the step, instead of one for each element.
    return mean * (1 / (1 - decay ** (scope.steps_done + 1)))


def since_last_step(scope: Scope, name: str, value: Node) -> Node:
    previous = scope.state(name, value.shape)
    scope.carry(previous, value)
    return value - previous


@per_weight
def scale_by_learning_rate(scope: Scope, weight: Node, update: Node, lr: Node) -> Node:
    return -lr * update


@per_weight
def add_momentum(scope: Scope, weight: Node, update: Node, momentum: Node) -> Node:
    return accumulate(scope, "velocity", update, momentum)


@per_weight
def add_nesterov_momentum(scope: Scope, weight: Node, update: Node, momentum: Node) -> Node:
    return update + momentum * accumulate(scope, "velocity", update, momentum)


@per_weight
def add_weight_decay(scope: Scope, weight: Node, update: Node, weight_decay: Node) -> Node:
    return update + weight_decay * weight if is_matrix(weight) else update


@per_weight
def scale_by_rss(scope: Scope, weight: Node, update: Node, epsilon: Node) -> Node:
    """Divide by the root of the sum of all squared gradients so far, as in Adagrad."""
    return update / (ops.sqrt(accumulate(scope, "sum_square", update * update, 1)) + epsilon)


@per_weight
def scale_by_rms(scope: Scope, weight: Node, update: Node, rho: Node, epsilon: Node) -> Node:
    return update / (ops.sqrt(running_mean(scope, "mean_square", update * update, rho)) + epsilon)


def scale_by_adam(beta1: float, beta2: float, epsilon: float, amsgrad: bool = False) -> Transform:
    @per_weight
    def scale(
        scope: Scope, weight: Node, update: Node, beta1: Node, beta2: Node, epsilon: Node
    ) -> Node:
        mean = running_mean(scope, "mean", update, beta1)
        square = running_mean(scope, "mean_square", update * update, beta2)
        if amsgrad:
            largest = scope.state("largest_mean_square", update.shape)
            scope.carry(largest, square := ops.maximum(largest, square))
        return correct_bias(scope, mean, beta1) / (
            ops.sqrt(correct_bias(scope, square, beta2)) + epsilon
        )

    return scale(beta1=beta1, beta2=beta2, epsilon=epsilon)


@per_weight
def scale_by_trust_ratio(scope: Scope, weight: Node, update: Node) -> Node:
    """Rescale the update to its weight's norm, unless either norm is zero."""
    ratio = ops.divide_no_nan(ops.norm(weight), ops.norm(update))
    return ops.where(ratio == 0, 1, ratio) * update


@per_weight
def orthogonalise(scope: Scope, weight: Node, update: Node) -> Node:
    """Orthogonalise the update by Newton-Schulz iteration, and scale it to Adam's typical RMS."""
    x = ops.reshape(update, (-1, update.shape[-1]))
    x = x * ops.divide_no_nan(1, ops.norm(x))
    is_tall = x.shape[0] > x.shape[1]
    linear, cubic, quintic = NEWTON_SCHULZ
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = ops.matmul(x, x, transpose_a=is_tall, transpose_b=not is_tall)  # the smaller one
        higher = cubic * gram + quintic * (gram @ gram)
        x = linear * x + (x @ higher if is_tall else higher @ x)
    return ADAM_UPDATE_RMS * math.sqrt(max(x.shape)) * ops.reshape(x, update.shape)


def split_hidden(hidden: Transform, others: Transform) -> Transform:
    """Apply `hidden` to the hidden layers' matrices, and `others` to the remaining weights."""

    def transform(scope: Scope, updates: Updates) -> Updates:
        excluded = scope.variables.embedding_and_head_weights
        inner = {
            each: updates[each] for each in updates if is_matrix(each) and each not in excluded
        }
        outer = {each: updates[each] for each in updates if each not in inner}
        return updates | hidden(scope, inner) | others(scope, outer)

    return transform


def scale_by_secant(lr: Rates, growth: float, reach: float) -> Transform:
    """Scale all updates by one multiple of `lr`: the inverse curvature along the last step."""

    def transform(scope: Scope, updates: Updates) -> Updates:
        if not updates:
            return updates
        lengths, curvatures = [], []
        for weight, gradient in updates.items():
            own = scope.within(name_of(weight))
            moved = since_last_step(own, "last_weight", weight)
            lengths.append(ops.sum(moved * moved) / setting_for(scope, weight, "lr", lr))
            curvatures.append(moved * since_last_step(own, "last_gradient", gradient))
        curvature, previous = total(curvatures), scope.state("multiple", (), "ones")
        is_known = ops.logical_and(scope.steps_done > 0, curvature > 0)
        multiple = ops.where(is_known, ops.divide_no_nan(total(lengths), curvature), previous)
        faster, furthest = scope.setting("growth", growth), scope.setting("reach", reach)
        multiple = ops.clip(multiple, previous / faster, previous * faster)
        multiple = ops.clip(multiple, 1 / furthest, furthest)
        scope.carry(previous, multiple)
        return scale_by(multiple)(scope, updates)

    return transform


@optimizer
def sgd(
    lr: Rate = 0.01,
    momentum: Momentum = 0.0,
    nesterov: Annotated[bool, Doc("Whether to use Nesterov momentum.")] = False,
) -> Transform:
    """Stochastic gradient descent (Robbins and Monro, 1951), with momentum if asked."""
    if not momentum:
        return scale_by_learning_rate(lr=lr)
    return chain(
        (add_nesterov_momentum if nesterov else add_momentum)(momentum=momentum),
        scale_by_learning_rate(lr=lr),
    )


@optimizer
def momentum(lr: Rate = 0.01, momentum: Momentum = 0.9) -> Transform:
    """Gradient descent with heavy-ball momentum (Polyak, 1964)."""
    return sgd(lr, momentum)


@optimizer
def nesterov(lr: Rate = 0.01, momentum: Momentum = 0.9) -> Transform:
    """Gradient descent with Nesterov momentum (Nesterov, 1983; Sutskever et al., 2013)."""
    return sgd(lr, momentum, nesterov=True)


@optimizer
def adagrad(lr: Rate = 0.01, epsilon: Epsilon = 1e-10) -> Transform:
    """Steps divided by the root of all squared gradients so far (Duchi et al., 2011)."""
    return chain(scale_by_rss(epsilon=epsilon), scale_by_learning_rate(lr=lr))


@optimizer
def rmsprop(lr: Rate = 1e-3, rho: SquareDecay = 0.9, epsilon: Epsilon = 1e-8) -> Transform:
    """Steps divided by the gradient's recent root mean square (Tieleman and Hinton, 2012)."""
    return chain(scale_by_rms(rho=rho, epsilon=epsilon), scale_by_learning_rate(lr=lr))


@optimizer
def adam(
    lr: Rate = 1e-3,
    beta1: MeanDecay = 0.9,
    beta2: SquareDecay = 0.999,
    epsilon: Epsilon = 1e-8,
    amsgrad: Annotated[bool, Doc("Whether to use the largest mean square so far.")] = False,
) -> Transform:
    """Steps scaled by running moments of the gradient (Kingma and Ba, 2015)."""
    return chain(scale_by_adam(beta1, beta2, epsilon, amsgrad), scale_by_learning_rate(lr=lr))


@optimizer
def amsgrad(
    lr: Rate = 1e-3, beta1: MeanDecay = 0.9, beta2: SquareDecay = 0.999, epsilon: Epsilon = 1e-8
) -> Transform:
    """Adam with the largest mean square so far (Reddi et al., 2018)."""
    return adam(lr, beta1, beta2, epsilon, amsgrad=True)


@optimizer
def adamw(
    lr: Rate = 1e-3,
    weight_decay: WeightDecay = 0.01,
    beta1: MeanDecay = 0.9,
    beta2: SquareDecay = 0.999,
    epsilon: Epsilon = 1e-8,
) -> Transform:
    """Adam with decoupled weight decay, of matrices only (Loshchilov and Hutter, 2019)."""
    decay = add_weight_decay(weight_decay=weight_decay)
    return chain(scale_by_adam(beta1, beta2, epsilon), decay, scale_by_learning_rate(lr=lr))


@optimizer
def lamb(
    lr: Rate = 0.01,
    weight_decay: Annotated[NonNegativeFloat, Doc("Weight decay, for matrices only.")] = 0.01,
    beta1: MeanDecay = 0.9,
    beta2: SquareDecay = 0.999,
    epsilon: Epsilon = 1e-6,
) -> Transform:
    """AdamW in steps of `lr` times each weight's norm, for large batches (You et al., 2020)."""
    decay = add_weight_decay(weight_decay=weight_decay)
    return chain(
        scale_by_adam(beta1, beta2, epsilon),
        decay,
        scale_by_trust_ratio(),
        scale_by_learning_rate(lr=lr),
    )


@optimizer
def barzilai_borwein(
    lr: Annotated[Rates, Doc("The first step's rate, or a map of them by layer.")] = 0.01,
    growth: Annotated[
        float, Field(gt=1), Doc("The rate changes by at most this factor a step.")
    ] = 1.1,
    reach: Annotated[float, Field(gt=1), Doc("The rate stays within this factor of `lr`.")] = 30.0,
) -> Transform:
    """Descent at a rate fitted to the last step's curvature (Barzilai and Borwein, 1988).

    The rate is `s·s / s·y`, for the last changes `s` of the weights and `y` of the gradient, and
    stays as it was unless `s·y` is positive. Minibatches make `y` noisy, hence the two bounds.
    """
    return chain(scale_by_secant(lr, growth, reach), scale_by_learning_rate(lr=lr))


@optimizer
def muon(
    lr: Rate = 3e-3,
    weight_decay: WeightDecay = 0.01,
    momentum: Momentum = 0.95,
    beta1: MeanDecay = 0.9,
    beta2: SquareDecay = 0.999,
    epsilon: Epsilon = 1e-8,
) -> Transform:
    """Orthogonalised momentum for hidden matrices and kernels (Jordan et al., 2024).

    Vectors, embeddings and heads use AdamW, with `beta1`, `beta2` and `epsilon`. Both kinds of
    update are scaled alike, so that one `lr` suits both (Liu et al., 2025).
    """
    hidden = chain(add_nesterov_momentum(momentum=momentum), orthogonalise())
    direction = split_hidden(hidden, scale_by_adam(beta1, beta2, epsilon))
    return chain(
        direction, add_weight_decay(weight_decay=weight_decay), scale_by_learning_rate(lr=lr)
    )

"""JAX's training step: one jitted function, whose state is donated and so updated in place."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.peers.batches import random_batch
from benchmarks.peers.jax_models import Tree, apply, initialise
from benchmarks.peers.timing import Setups, Trainer
from benchmarks.workloads import Workload

LEARNING_RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8


class State(NamedTuple):
    weights: Tree
    mean: Tree
    mean_square: Tree
    steps_done: Array


def adam(state: State, gradients: Tree) -> State:
    steps_done = state.steps_done + 1
    mean = jax.tree.map(partial(_blend, BETA1), state.mean, gradients)
    squares = jax.tree.map(jnp.square, gradients)
    mean_square = jax.tree.map(partial(_blend, BETA2), state.mean_square, squares)
    # Both bias corrections are scalars, which leaves one division for each weight.
    rate = LEARNING_RATE / (1 - BETA1**steps_done)
    correction = 1 / (1 - BETA2**steps_done)

    def descend(weight: Array, mean: Array, mean_square: Array) -> Array:
        return weight - rate * mean / (jnp.sqrt(correction * mean_square) + EPSILON)

    weights = jax.tree.map(descend, state.weights, mean, mean_square)
    return State(weights, mean, mean_square, steps_done)


def _blend(decay: float, previous: Array, value: Array) -> Array:
    return decay * previous + (1 - decay) * value


def _cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], axis=-1)


ROW_LOSSES = {
    "cross_entropy": _cross_entropy,
    "squared_error": lambda outputs, targets: jnp.square(outputs - targets),
    "mean_output": lambda losses, _targets: losses,
}


def step(workload: Workload, state: State, inputs: Array, targets: Array) -> tuple[State, Array]:
    key = jax.random.key(state.steps_done)  # compiled away where the model draws nothing

    def batch_loss(weights: Tree) -> Array:
        outputs = apply(workload.model, weights, inputs, key)
        return ROW_LOSSES[workload.loss](outputs, targets).mean()

    loss, gradients = jax.value_and_grad(batch_loss)(state.weights)
    return adam(state, gradients), loss


def setups(workload: Workload) -> Setups:
    return {"jit": partial(_trainer, workload)}


def _trainer(workload: Workload) -> Trainer:
    weights = initialise(workload.model, workload.shape, np.random.default_rng(0))
    zeros = partial(jax.tree.map, np.zeros_like, weights)
    state = jax.device_put(State(weights, zeros(), zeros(), steps_done=np.int32(0)))
    inputs, targets = map(jnp.asarray, random_batch(workload))
    jitted_step = jax.jit(partial(step, workload), donate_argnums=0)

    def train(steps: int) -> float:
        nonlocal state
        for _ in range(steps):
            state, loss = jitted_step(state, inputs, targets)
        jax.block_until_ready(state)
        return float(loss)

    return Trainer(sum(weight.size for weight in jax.tree.leaves(weights)), train)

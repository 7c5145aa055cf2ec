"""JAX's training step: one jitted function, whose state is donated and so updated in place."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from benchmarks.peers.jax_models import MODELS, Layer, Model
from benchmarks.peers.timing import Trainer
from benchmarks.workloads import Workload

LEARNING_RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8


class State(NamedTuple):
    layers: list[Layer]
    mean: list[Layer]
    mean_square: list[Layer]
    steps_done: Array


def adam(state: State, gradients: list[Layer]) -> State:
    steps_done = state.steps_done + 1
    mean = jax.tree.map(partial(_blend, BETA1), state.mean, gradients)
    squares = jax.tree.map(jnp.square, gradients)
    mean_square = jax.tree.map(partial(_blend, BETA2), state.mean_square, squares)
    # Both bias corrections are scalars, which leaves one division for each weight.
    rate = LEARNING_RATE / (1 - BETA1**steps_done)
    correction = 1 / (1 - BETA2**steps_done)

    def descend(weight: Array, mean: Array, mean_square: Array) -> Array:
        return weight - rate * mean / (jnp.sqrt(correction * mean_square) + EPSILON)

    layers = jax.tree.map(descend, state.layers, mean, mean_square)
    return State(layers, mean, mean_square, steps_done)


def _blend(decay: float, previous: Array, value: Array) -> Array:
    return decay * previous + (1 - decay) * value


def step(model: Model, state: State, inputs: Array, labels: Array) -> tuple[State, Array]:
    key = jax.random.key(state.steps_done)  # compiled away where the model draws nothing

    def batch_loss(layers: list[Layer]) -> Array:
        log_probabilities = jax.nn.log_softmax(model.apply(layers, inputs, key))
        return -jnp.take_along_axis(log_probabilities, labels[:, None], axis=1).mean()

    loss, gradients = jax.value_and_grad(batch_loss)(state.layers)
    return adam(state, gradients), loss


def trainers(workload: Workload) -> Iterator[Trainer]:
    model = MODELS[workload.name]
    layers = model.initialise(jax.random.key(0))
    zeros = partial(jax.tree.map, jnp.zeros_like, layers)
    state = State(layers, mean=zeros(), mean_square=zeros(), steps_done=jnp.int32(0))
    inputs, labels = map(jnp.asarray, workload.batch())
    jitted_step = jax.jit(partial(step, model), donate_argnums=0)

    def train(steps: int) -> float:
        nonlocal state
        for _ in range(steps):
            state, loss = jitted_step(state, inputs, labels)
        jax.block_until_ready(state)
        return float(loss)

    yield Trainer("jit", sum(weight.size for weight in jax.tree.leaves(layers)), train)

"""Optimizers against PyTorch's and Optax's, and against values recorded from them."""

import numpy as np
import pytest

from netcli import ops
from netcli.graph import Program, variable
from netcli.nn.declare import OPTIMIZERS
from netcli.nn.scope import Scope, VariableRegistry
from netcli.nn.transforms import (
    add_penalties,
    chain,
    clip_by_norm,
    clip_by_value,
    scale_by,
)

STEPS = 25
SHAPES = {"wide/weight": (3, 4), "wide/bias": (4,), "conv/kernel": (2, 3, 2), "head/weight": (4, 2)}
HIDDEN = "wide/weight", "conv/kernel"


def wave(shape, pace):
    return np.sin(pace * np.arange(1, np.prod(shape) + 1) ** 2).reshape(shape)


START = {name: wave(shape, 1.0) * (len(shape) > 1) for name, shape in SHAPES.items()}


def bowl_gradient(weight):
    """Return the gradient of a convex quartic with uneven curvature, for a node or an array."""
    curvature = 2 + 1.9 * wave(weight.shape, 0.7)
    return weight * curvature + weight * weight * weight - wave(weight.shape, 0.3)


def build(transform, gradient=bowl_gradient, dtype="float64"):
    """Return a training step and its initial arrays."""
    scope = Scope(VariableRegistry(), np.dtype(dtype))
    weights = [scope.within("weights").parameter(name, shape) for name, shape in SHAPES.items()]
    scope.variables.embedding_and_head_weights.add(weights[-1])
    gradients = {weight: ops.astype(gradient(weight), dtype) for weight in weights}
    changes = transform(scope.within("optimizer"), gradients)
    updates = {weight: weight + changes[weight] for weight in weights}
    updates[scope.steps_done] = scope.steps_done + 1
    arrays = scope.variables.initial_arrays(0) | {"progress/steps": np.array(0)}
    arrays |= {f"weights/{name}": start.astype(dtype) for name, start in START.items()}
    return Program(updates=scope.variables.updates | updates), arrays


def descend(backend, transform, steps=STEPS, **options):
    program, arrays = build(transform, **options)
    backend.compile([program])[0].run(arrays, steps)
    return {name: arrays[f"weights/{name}"] for name in SHAPES}


def flat(weights):
    return np.concatenate([np.ravel(weights[name]) for name in SHAPES])


def in_torch(name, **arguments):
    def run():
        torch = pytest.importorskip("torch")
        weights = {name: torch.tensor(start) for name, start in START.items()}
        groups = [
            {"params": [weight], **({"weight_decay": 0} if weight.ndim < 2 else {})}
            for weight in weights.values()
        ]
        optimizer = getattr(torch.optim, name)(groups, **arguments)
        for _ in range(STEPS):
            for weight in weights.values():
                weight.grad = torch.tensor(bowl_gradient(weight.numpy()))
            optimizer.step()
        return {name: weight.numpy() for name, weight in weights.items()}

    return run


def in_optax(make):
    """Optax is given each kernel as a matrix."""

    def run():
        jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")
        optimizer = make(optax, {name: len(shape) > 1 for name, shape in SHAPES.items()})
        weights = START | {"conv/kernel": START["conv/kernel"].reshape(6, 2)}
        with jax.enable_x64():
            state = optimizer.init(weights)
            for _ in range(STEPS):
                changes, state = optimizer.update(
                    jax.tree.map(bowl_gradient, weights), state, weights
                )
                weights = optax.apply_updates(weights, changes)
        return weights

    return run


def optax_lamb(optax, matrices):
    return optax.lamb(0.05, weight_decay=0.1, mask=matrices)


def optax_muon(optax, matrices):
    """Build Muon with `trace`, since Optax's Nesterov step corrects bias, unlike the paper's."""
    unscaled = optax.contrib.muon(1, beta=0, eps=0, nesterov=False, consistent_rms=0.2)
    hidden = optax.chain(optax.trace(0.95, nesterov=True), unscaled, optax.scale(-1))
    parts = {True: hidden, False: optax.scale_by_adam()}
    direction = optax.partition(parts, {name: name in HIDDEN for name in SHAPES})
    return optax.chain(direction, optax.add_decayed_weights(0.1, matrices), optax.scale(-0.05))


ADAM = {"lr": 0.1, "beta1": 0.8, "beta2": 0.7, "epsilon": 1e-3}
TORCH_ADAM = {"lr": 0.1, "betas": (0.8, 0.7), "eps": 1e-3}
NESTEROV = {"lr": 0.02, "momentum": 0.5, "nesterov": True}

# Our arguments, and the peer's run.
CASES = {
    "sgd": ({}, in_torch("SGD", lr=0.01)),
    "sgd with nesterov": (NESTEROV, in_torch("SGD", **NESTEROV)),
    "momentum": ({}, in_torch("SGD", lr=0.01, momentum=0.9)),
    "nesterov": ({}, in_torch("SGD", lr=0.01, momentum=0.9, nesterov=True)),
    "adagrad": ({"lr": 0.1}, in_torch("Adagrad", lr=0.1)),
    "rmsprop": ({"lr": 0.01}, in_torch("RMSprop", lr=0.01, alpha=0.9)),
    "adam by default": ({}, in_torch("Adam")),
    "adam": (ADAM, in_torch("Adam", **TORCH_ADAM)),
    "amsgrad": (ADAM, in_torch("Adam", amsgrad=True, **TORCH_ADAM)),
    "adamw": (ADAM, in_torch("AdamW", **TORCH_ADAM)),
    "lamb": ({"lr": 0.05, "weight_decay": 0.1}, in_optax(optax_lamb)),
    "muon": ({"lr": 0.05, "weight_decay": 0.1}, in_optax(optax_muon)),
}
RECORDED = {  # each weight's last element, from PyTorch 2.13 and Optax 0.2.9
    "sgd": [-0.378065768, -0.244068761, -0.378065768, 0.406296789],
    "sgd with nesterov": [-0.282878152, -0.786716384, -0.282878152, 0.113455856],
    "momentum": [-0.226319655, -1.14753866, -0.226319655, 0.0672789323],
    "nesterov": [-0.240129323, -1.1087506, -0.240129323, 0.0731783667],
    "adagrad": [-0.273256835, -0.763177661, -0.273256835, 0.30490855],
    "rmsprop": [-0.283374562, -0.334192559, -0.283374562, 0.611468231],
    "adam by default": [-0.466259175, -0.0249937082, -0.466259175, 0.895101613],
    "adam": [-0.284890109, -0.970420076, -0.284890109, 0.119529127],
    "amsgrad": [-0.275192492, -0.923734794, -0.275192492, 0.0620020446],
    "adamw": [-0.285507873, -0.970420076, -0.285507873, 0.116191643],
    "lamb": [-0.276266247, -0.177999257, -0.276266247, 0.244882658],
    "muon": [-0.446042937, -1.0710355, -0.579454557, -0.0139239152],
}


def transform_of(case):
    return OPTIMIZERS[case.split()[0]](**CASES[case][0])


def last_elements(weights):
    return [float(np.ravel(weights[name])[-1]) for name in SHAPES]


def test_every_optimizer_has_a_peer():
    assert set(OPTIMIZERS) - set(CASES) == {"barzilai_borwein"}


@pytest.mark.parametrize("case", CASES)
def test_matches_peer(case, reference):
    wanted = CASES[case][1]()
    np.testing.assert_allclose(flat(descend(reference, transform_of(case))), flat(wanted), 1e-9)


@pytest.mark.parametrize("case", CASES)
def test_matches_recorded_values(case, reference):
    found = last_elements(descend(reference, transform_of(case)))
    np.testing.assert_allclose(found, RECORDED[case], rtol=1e-7)


@pytest.mark.parametrize("name", ["nesterov", "amsgrad", "lamb", "barzilai_borwein", "muon"])
def test_compiled_in_float32(name, cpu, reference):
    transform = chain(clip_by_norm(3), OPTIMIZERS[name](0.02))
    found, wanted = descend(cpu, transform, 5, dtype="float32"), descend(reference, transform, 5)
    np.testing.assert_allclose(flat(found), flat(wanted), atol=1e-5)


@pytest.mark.parametrize(("growth", "reach"), [(1e9, 1e9), (1.2, 1e9), (1e9, 10)])
def test_barzilai_borwein_follows_its_formula(growth, reach, reference):
    weights, rate, before = START, 0.01, None
    for _ in range(20):
        gradients = {name: bowl_gradient(weight) for name, weight in weights.items()}
        if before:
            s, y = flat(weights) - before[0], flat(gradients) - before[1]
            rate = np.clip((s @ s) / (s @ y), rate / growth, rate * growth)
            rate = np.clip(rate, 0.01 / reach, 0.01 * reach)
        before = flat(weights), flat(gradients)
        weights = {name: weights[name] - rate * gradients[name] for name in SHAPES}
    found = descend(reference, OPTIMIZERS["barzilai_borwein"](0.01, growth, reach), 20)
    np.testing.assert_allclose(flat(found), flat(weights), rtol=1e-9)


def test_barzilai_borwein_keeps_its_rate_under_negative_curvature(reference):
    found = descend(reference, OPTIMIZERS["barzilai_borwein"](0.1), 5, gradient=ops.negative)
    np.testing.assert_allclose(flat(found), 1.1**5 * flat(START))


def test_barzilai_borwein_settles_despite_noise(reference):
    noise, steps = (
        np.random.default_rng(0).normal(size=(500, 12)),
        variable("progress/steps", (), np.int64),
    )

    def noisy(weight):
        drawn = ops.take(noise, steps, axis=0)[: np.prod(weight.shape)]
        return bowl_gradient(weight) + ops.reshape(drawn, weight.shape)

    found = descend(reference, OPTIMIZERS["barzilai_borwein"](), len(noise), gradient=noisy)
    assert np.std(flat({name: bowl_gradient(weight) for name, weight in found.items()})) < 0.3


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_zero_gradient_leaves_biases_unchanged_and_gives_no_nan(name, reference):
    transform = chain(clip_by_norm(1), OPTIMIZERS[name]())
    found = descend(reference, transform, 3, gradient=ops.zeros_like)
    assert not found["wide/bias"].any()
    np.testing.assert_allclose(flat(found), flat(START), rtol=0.05)  # some decay their matrices


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_rates_by_weight(name, reference):
    found = descend(reference, OPTIMIZERS[name]({"default": 0.01, "conv/kernel": 0.03}), 1)
    slow, fast = (descend(reference, OPTIMIZERS[name](lr), 1) for lr in (0.01, 0.03))
    np.testing.assert_allclose(flat(found), flat(slow | {"conv/kernel": fast["conv/kernel"]}))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_hyperparameters_are_not_in_the_graph(name):
    def results(scale):
        numbers = [scale * each for each in OPTIMIZERS[name].__defaults__ if type(each) is float]
        guards = add_penalties(scale, scale), clip_by_value(scale), clip_by_norm(scale)
        return build(chain(*guards, OPTIMIZERS[name](*numbers)))[0].results

    assert all(one is other for one, other in zip(results(1), results(0.99), strict=True))


@pytest.mark.parametrize(
    ("case", "states"),
    [("sgd", []), ("momentum", ["velocity"]), ("adam", ["mean", "mean_square"])],
)
def test_state_keeps_the_names_in_checkpoints(case, states):
    found = {name for name in build(transform_of(case))[1] if name.startswith("optimizer/")}
    assert found == {f"optimizer/{weight}/{state}" for weight in SHAPES for state in states}


def first_update(reference, transform):
    """Return the update that `transform` computes from the first gradients."""
    return flat(descend(reference, transform, 1)) - flat(START)


GRADIENTS = flat({name: bowl_gradient(start) for name, start in START.items()})


def test_penalties_reach_matrices_only(reference):
    # The bias starts at zero, so a penalty on it would show only in a second step.
    found = descend(reference, add_penalties(0.1, 0.02), 2, gradient=ops.ones_like)
    wanted = START
    for _ in range(2):
        wanted = {
            n: w + 1 + (0.1 * np.sign(w) + 0.04 * w) * (w.ndim > 1) for n, w in wanted.items()
        }
    np.testing.assert_allclose(flat(found), flat(wanted))


@pytest.mark.parametrize("limit", [2, 1000])
def test_clipping(limit, reference):
    clipped = np.clip(GRADIENTS, -0.5, 0.5)
    found = first_update(reference, chain(clip_by_value(0.5), clip_by_norm(limit)))
    np.testing.assert_allclose(found, clipped * min(1, limit / np.linalg.norm(clipped)))


def test_scale_by(reference):
    found = first_update(reference, scale_by(ops.full((), -0.25, np.float64)))
    np.testing.assert_allclose(found, -0.25 * GRADIENTS)

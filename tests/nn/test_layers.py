"""Every layer against a definition in NumPy."""

import inspect
from typing import get_args

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from netcli import ops
from netcli.backends import load_backend
from netcli.graph import Program, gradients, variable
from netcli.nn import LAYERS, Scope, VariableRegistry
from netcli.nn.declare import Doc
from netcli.ops.streams import random_stream

REFERENCE = load_backend("reference")
MASK = np.array([[1, 1, 1, 0, 0], [0, 1, 0, 1, 1]])


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def assert_near(found, expected, tolerance=1e-9):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


class BuiltLayer:
    """A layer applied to some arrays. Its weights are perturbed, so that none is 0 or 1."""

    def __init__(self, name, *inputs, is_training=True, is_frozen=False, dtype=float, **arguments):
        self.variables, self.inputs, self.dtype = VariableRegistry(), {}, np.dtype(dtype)
        scope = Scope(self.variables, self.dtype, is_training=is_training, is_frozen=is_frozen)
        self.nodes = [self._variable(x) for x in inputs]
        arguments = {key: self._variable(value) for key, value in arguments.items()}
        with random_stream(self._variable(np.array(7)), is_training):
            self.output = LAYERS[name](scope, *self.nodes, **arguments)
        self.initial, random = self.variables.initial_arrays(0), np.random.default_rng(0)
        self.weights = {
            key: (array + random.uniform(-0.3, 0.3, array.shape)).astype(dtype)
            for key, array in self.initial.items()
        }

    def _variable(self, value):
        if not isinstance(value, np.ndarray):
            return value
        array = np.array(value, self.dtype if value.dtype.kind == "f" else None, order="C")
        self.inputs[name := f"input {len(self.inputs)}"] = array
        return variable(name, array.shape, array.dtype)

    def run(self, program, backend=REFERENCE):
        return backend.compile([program.stabilised()])[0].run(self.weights | self.inputs)

    def value(self):
        """Run the layer, which also updates its state, and return its output."""
        return self.run(Program([self.output], self.variables.updates))[0]

    def training_program(self):
        wrt = [*self.variables.parameters, *self.nodes]
        return Program([self.output, *gradients([ops.sin(self.output)], wrt)])


# Definitions, in which `w` holds the weights by name.


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def numpy_conv(x, w, stride=1, padding=0, dilation=1, groups=1, **_):
    kernel, axes = w["weight"], range(1, x.ndim - 1)
    reach = [(size - 1) * dilation + 1 for size in kernel.shape[:-2]]
    widths = [(cells - 1, 0) if padding == "causal" else (padding, padding) for cells in reach]
    windows = sliding_window_view(np.pad(x, [(0, 0), *widths, (0, 0)]), reach, tuple(axes))
    windows = windows[:, *[np.s_[::stride]] * len(axes), :, *[np.s_[::dilation]] * len(axes)]
    pairs = zip(np.split(windows, groups, x.ndim - 1), np.split(kernel, groups, -1), strict=True)
    parts = [np.tensordot(a, np.moveaxis(b, -2, 0), x.ndim - 1) for a, b in pairs]
    return np.concatenate(parts, -1) + w["bias"]


def numpy_conv_transpose(x, w, stride=1, padding=0, dilation=1, groups=1, **_):
    """Convolve the zero-dilated input with the flipped kernel."""
    count = x.ndim - 2
    dilated = np.zeros((len(x), *((n - 1) * stride + 1 for n in x.shape[1:-1]), x.shape[-1]))
    dilated[:, *[np.s_[::stride]] * count] = x
    mirrored = np.flip(w["weight"], tuple(range(count)))
    kernel = np.concatenate([part.mT for part in np.split(mirrored, groups, -1)], -1)
    cells = (len(kernel) - 1) * dilation - padding
    return numpy_conv(dilated, w | {"weight": kernel}, 1, cells, dilation, groups)


def numpy_pool(reduce):
    def definition(x, w, size, stride):
        count = x.ndim - 2
        windows = sliding_window_view(x, [size] * count, tuple(range(1, count + 1)))
        return reduce(windows[:, *[np.s_[::stride]] * count], tuple(range(-count, 0)))

    return definition


def numpy_upsample(x, w, size, method="nearest"):
    for axis, factor in enumerate(np.broadcast_to(size, x.ndim - 2), 1):
        if method == "nearest":
            x = np.repeat(x, factor, axis)
        else:
            centres = (np.arange(x.shape[axis] * factor) + 0.5) / factor - 0.5
            x = np.apply_along_axis(lambda v, at: np.interp(at, range(len(v)), v), axis, x, centres)
    return x


def numpy_norm(axes, groups=1):
    def definition(x, w, epsilon, **_):
        parts = [
            (part - part.mean(axes, keepdims=True))
            / np.sqrt(part.var(axes, keepdims=True) + epsilon)
            for part in np.split(x, groups, -1)
        ]
        return np.concatenate(parts, -1) * w["scale"] + w.get("bias", 0)

    return definition


def numpy_rotary(x, base):
    """The two halves of the last axis are the real and imaginary parts of numbers that turn."""
    real, imaginary = np.split(x, 2, -1)
    angles = np.outer(
        range(x.shape[-2]), base ** -np.linspace(0, 1, real.shape[-1], endpoint=False)
    )
    turned = (real + 1j * imaginary) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], -1)


def numpy_attention(x, w, heads, context=None, causal=False, mask=None, kv_heads=None, rotary=None):
    context, kv_heads = x if context is None else context, kv_heads or heads
    query, key, value = (
        np.repeat(
            np.split(source @ w[f"{name}_weight"] + w[f"{name}_bias"], count, -1), heads // count, 0
        )
        for name, source, count in [
            ("query", x, heads),
            ("key", context, kv_heads),
            ("value", context, kv_heads),
        ]
    )
    if rotary:
        query, key = numpy_rotary(query, rotary), numpy_rotary(key, rotary)
    attention = np.exp(query @ key.mT / np.sqrt(query.shape[-1]))
    attention = np.tril(attention) if causal else attention
    attention = (
        attention if mask is None else attention * (mask.reshape(len(x), -1, mask.shape[-1]) != 0)
    )
    mixed = np.concatenate(attention / attention.sum(-1, keepdims=True) @ value, -1)
    return mixed @ w["output_weight"] + w["output_bias"]


def rnn_step(given, recurrent, output, memory):
    return np.tanh(given + recurrent), memory


def lstm_step(given, recurrent, output, memory):
    i, f, g, o = np.split(given + recurrent, 4, -1)
    memory = sigmoid(f) * memory + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(memory), memory


def gru_step(given, recurrent, output, memory):
    r, z, _ = np.split(sigmoid(given + recurrent), 3, -1)
    n = np.tanh(np.split(given, 3, -1)[2] + r * np.split(recurrent, 3, -1)[2])
    return (1 - z) * n + z * output, memory


def numpy_recurrent(step):
    def direction(x, w, prefix, units):
        output = memory = np.zeros((len(x), units))
        for now in x.swapaxes(0, 1):
            given = now @ w[prefix + "weight"] + w[prefix + "bias"]
            recurrent = output @ w[prefix + "recurrent_weight"] + w.get(
                prefix + "recurrent_bias", 0
            )
            output, memory = step(given, recurrent, output, memory)
            yield output

    def definition(x, w, units, layers=1, bidirectional=False, sequence=False):
        for prefix in ["", "layer2_"][:layers]:
            runs = [np.stack(list(direction(x, w, prefix, units)), 1)]
            if bidirectional:
                runs += [np.stack(list(direction(x[:, ::-1], w, prefix + "backward_", units)), 1)]
            last = np.concatenate([run[:, -1] for run in runs], -1)
            x = np.concatenate([runs[0], *(run[:, ::-1] for run in runs[1:])], -1)
        return x if sequence else last

    return definition


def numpy_periodic(x, w, units):
    waves = np.cos(2 * np.pi * x[..., None] * w["frequency"] + w["phase"])
    return np.c_[x, np.einsum("rcf,cuf->rcu", waves, w["weight"]).reshape(len(x), -1)]


def numpy_realmlp(x, w, units, depth):
    x = 6 * w["scale"] * x
    for n in range(1, depth + 1):
        x = x @ w[f"weight_{n}"] / np.sqrt(x.shape[-1]) + 0.1 * w[f"bias_{n}"]
        bend = 0.1 * w[f"bend_{n}"]
        x = (1 - bend) * x + bend * 1.0507009873554805 * np.where(
            x > 0, x, 1.6732632423543772 * np.expm1(x)
        )
    return x / np.sqrt(units)


def numpy_tabm(x, w, units, depth, submodels):
    def submodel(x, at):
        x = x * w["input_scale"].reshape(submodels, -1)[at]
        for n in range(1, depth + 1):
            scale, bias = (w[f"{key}_{n}"].reshape(submodels, -1)[at] for key in ("scale", "bias"))
            x = np.maximum(x @ w[f"layer_{n}_weight"] * scale + bias, 0)
        return x

    return np.mean([submodel(x, at) for at in range(submodels)], 0)


SEQUENCES, IMAGES = normal(2, 5, 4), normal(2, 7, 6, 4)
SLIDING = {"filters": 6, "stride": 2, "padding": 1, "dilation": 2, "groups": 2}
POOLING = {"size": 3, "stride": 2}
STACKED = {"units": 3, "layers": 2, "bidirectional": True}
EPSILON = {"epsilon": 0.01}
CASES = [
    ("dense", SEQUENCES, {"units": 3}, lambda x, w, units: x @ w["weight"] + w["bias"]),
    ("flatten", IMAGES, {}, lambda x, w: x.reshape(2, -1)),
    ("conv1d", SEQUENCES, SLIDING, numpy_conv),
    ("conv1d", SEQUENCES, {"filters": 3, "padding": "causal", "dilation": 2}, numpy_conv),
    ("conv2d", IMAGES, SLIDING, numpy_conv),
    ("conv2d", IMAGES, {"filters": 3, "kernel": (2, 3)}, numpy_conv),
    ("conv_transpose1d", SEQUENCES, SLIDING, numpy_conv_transpose),
    ("conv_transpose2d", IMAGES, SLIDING, numpy_conv_transpose),
    ("max_pool1d", SEQUENCES, POOLING, numpy_pool(np.max)),
    ("max_pool2d", IMAGES, POOLING, numpy_pool(np.max)),
    ("avg_pool1d", SEQUENCES, POOLING, numpy_pool(np.mean)),
    ("avg_pool2d", IMAGES, POOLING, numpy_pool(np.mean)),
    ("global_average_pool", IMAGES, {}, lambda x, w: x.mean((1, 2))),
    ("global_max_pool", IMAGES, {}, lambda x, w: x.max((1, 2))),
    ("upsample", SEQUENCES, {"size": 3}, numpy_upsample),
    ("upsample", IMAGES, {"size": (2, 3)}, numpy_upsample),
    ("upsample", IMAGES, {"size": (2, 3), "method": "bilinear"}, numpy_upsample),
    ("batch_norm", IMAGES, EPSILON, numpy_norm((0, 1, 2))),
    ("layer_norm", SEQUENCES, EPSILON, numpy_norm(-1)),
    ("layer_norm", SEQUENCES, EPSILON | {"bias": False}, numpy_norm(-1)),
    ("group_norm", IMAGES, EPSILON | {"groups": 2}, numpy_norm((1, 2, 3), groups=2)),
    ("instance_norm", IMAGES, EPSILON, numpy_norm((1, 2))),
    (
        "rms_norm",
        SEQUENCES,
        EPSILON,
        lambda x, w, epsilon: x / np.sqrt((x**2).mean(-1, keepdims=True) + epsilon) * w["scale"],
    ),
    ("embedding", MASK * 2, {"units": 4, "vocabulary": 3}, lambda x, w, **_: w["weight"][x]),
    ("position_embedding", SEQUENCES, {}, lambda x, w: x + w["weight"]),
    (
        "parameter",
        SEQUENCES,
        {"shape": (1, 3)},
        lambda x, w, shape: np.stack([w["weight"]] * len(x)),
    ),
    ("attention", SEQUENCES, {"heads": 2}, numpy_attention),
    (
        "attention",
        normal(2, 5, 16),
        {"heads": 4, "kv_heads": 2, "rotary": 10, "causal": True},
        numpy_attention,
    ),
    ("attention", SEQUENCES, {"heads": 2, "causal": True}, numpy_attention),
    ("attention", SEQUENCES, {"heads": 2, "mask": MASK * -0.5}, numpy_attention),
    ("attention", SEQUENCES, {"heads": 2, "mask": normal(2, 5, 5) > -1}, numpy_attention),
    *(
        (name, SEQUENCES, arguments, numpy_recurrent(step))
        for name, step in [("rnn", rnn_step), ("lstm", lstm_step), ("gru", gru_step)]
        for arguments in [{"units": 3}, STACKED, STACKED | {"sequence": True}]
    ),
]
NAMES = [name for name, *_ in CASES]
TABULAR = {  # as they are scored, with no dropout
    "periodic_embedding": ({"units": 2}, numpy_periodic),
    "realmlp": ({"units": 4, "depth": 2}, numpy_realmlp),
    "tabm": ({"units": 4, "depth": 2, "submodels": 3}, numpy_tabm),
}


@pytest.mark.parametrize(("name", "x", "arguments", "definition"), CASES, ids=NAMES)
def test_matches_its_definition(name, x, arguments, definition):
    built = BuiltLayer(name, x, **arguments)
    assert_near(built.value(), definition(x, built.weights, **arguments))


@pytest.mark.parametrize("name", TABULAR)
def test_a_tabular_layer_matches_its_definition(name):
    (arguments, definition), x = TABULAR[name], normal(5, 3)
    built = BuiltLayer(name, x, is_training=False, **arguments)
    assert_near(built.value(), definition(x, built.weights, **arguments))


def test_every_layer_has_a_definition_and_explains_its_arguments():
    ours = {name: f for name, f in LAYERS.items() if f.__module__.startswith("netcli.nn.layers.")}
    forecasting = {"dlinear", "nbeats", "patchtst", "seasonal_naive", "theta"}  # tested apart
    assert set(ours) == {*NAMES, *TABULAR, *forecasting, "dropout", "piecewise_linear_embedding"}
    for name, function in ours.items():
        for each in inspect.signature(function).parameters.values():
            is_explained = any(isinstance(note, Doc) for note in get_args(each.annotation))
            assert is_explained or each.kind is each.POSITIONAL_ONLY, (name, each.name)

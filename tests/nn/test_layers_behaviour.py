"""How layers compile, initialise, train, mask positions and reject bad inputs."""

import re
from dataclasses import replace

import numpy as np
import pytest

from netcli import ops
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.compiler.plan import LoopKernel
from netcli.graph import Program, ShapeError, gradients, variable
from netcli.nn import LAYERS, Scope, VariableRegistry
from netcli.nn.layers import InputShapeError
from netcli.nn.scope import Tokens
from netcli.ops.gather_scatter import IndexFault
from tests.nn.test_layers import (
    CASES,
    IMAGES,
    MASK,
    REFERENCE,
    SEQUENCES,
    STACKED,
    BuiltLayer,
    assert_near,
    normal,
    numpy_attention,
)
from tests.support import slow

# Compiling.


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        slow("rnn", {"units": 3, "sequence": True}),
        slow("lstm", {"units": 3}),
        ("gru", {"units": 3, "mask": MASK}),
        ("attention", {"heads": 2, "causal": True, "mask": MASK, "dropout": 0.2, "bias": False}),
    ],
)
def test_compiled_gradients_match_the_reference(name, arguments, cpu):
    built = BuiltLayer(name, SEQUENCES, dtype=np.float32, **arguments)
    program = built.training_program()
    for found, expected in zip(built.run(program, cpu), built.run(program), strict=True):
        assert np.isfinite(expected).all() and expected.any()
        assert_near(found, expected, 2e-5)


@pytest.mark.parametrize("name", ["rnn", "lstm", "gru"])
def test_a_longer_sequence_needs_no_more_kernels(name):
    """Except outside the loops, where the compiler may cut a long sum into stages."""

    def count(steps):
        plan = make_plan(
            BuiltLayer(name, normal(2, steps, 4), units=3).training_program(), cpu_target()
        )
        loops = [kernel for kernel in plan.kernels if isinstance(kernel, LoopKernel)]
        return [len(loop.body.kernels) for loop in loops], len(plan.distinct_kernels)

    (short_loops, short), (long_loops, long) = count(8), count(200)
    assert len(short_loops) == 2 and short_loops == long_loops
    assert long <= short + 2


# Weights.


@pytest.mark.parametrize(
    ("name", "row", "arguments", "count"),
    [
        ("attention", (3, 128), {"heads": 4}, 66_048),
        ("attention", (3, 128), {"heads": 4, "bias": False}, 65_536),
        ("lstm", (3, 8), {"units": 128}, 70_144),
        ("gru", (3, 8), {"units": 128}, 52_992),
        ("rnn", (3, 8), {"units": 128}, 17_536),
        ("rnn", (3, 8), STACKED, 2 * (8 + 3 + 1) * 3 + 2 * (6 + 3 + 1) * 3),
        ("conv2d", (5, 5, 8), {"filters": 16, "groups": 4}, 9 * 2 * 16 + 16),
        ("conv_transpose1d", (5, 8), {"filters": 16, "groups": 4, "bias": False}, 3 * 4 * 8),
        ("batch_norm", (5, 8), {}, 16),
        ("batch_norm", (8,), {"bias": False}, 8),
        ("group_norm", (5, 8), {"groups": 2, "bias": False}, 8),
        ("instance_norm", (5, 8), {"bias": False}, 8),
        ("position_embedding", (5, 8), {}, 40),
    ],
)
def test_parameter_count(name, row, arguments, count):
    parameters = BuiltLayer(name, normal(2, *row), **arguments).variables.parameters
    assert sum(weight.size for weight in parameters) == count


@pytest.mark.parametrize(("name", "x"), [("dense", SEQUENCES), ("conv2d", IMAGES)])
def test_dense_and_conv2d_keep_their_initial_weights(name, x):
    initial = BuiltLayer(name, x, **{"units" if name == "dense" else "filters": 6}).initial
    shape, cells = ((4, 6), 1) if name == "dense" else ((3, 3, 4, 6), 9)
    limit = np.sqrt(6 / (cells * 10))
    assert_near(
        initial["weight"], np.random.default_rng([0, *b"weight"]).uniform(-limit, limit, shape)
    )
    assert_near(initial["bias"], np.zeros(6))


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize(("init", "variance"), [("he_normal", 2 / 16), ("glorot_normal", 2 / 80)])
def test_a_grouped_kernel_is_initialised_with_the_fans_of_one_group(name, init, variance):
    weight = BuiltLayer(name, normal(1, 3, 3, 64), filters=256, groups=4, init=init).initial[
        "weight"
    ]
    assert weight.flags.c_contiguous
    assert weight.var() == pytest.approx(variance / 9, rel=0.05)


def test_lstm_starts_orthogonal_with_a_forget_bias_of_one():
    initial = BuiltLayer("lstm", SEQUENCES, units=3).initial
    assert_near(initial["bias"], np.repeat([0, 1, 0, 0], 3))
    for gate in np.split(initial["recurrent_weight"], 4, -1):
        assert_near(gate.T @ gate, np.eye(3))


# Training and evaluation.


def test_batch_norm_keeps_running_statistics():
    built = BuiltLayer("batch_norm", IMAGES, momentum=0.25)
    mean, variance = built.weights["mean"].copy(), built.weights["variance"].copy()
    built.value()
    assert_near(built.weights["mean"], 0.75 * mean + 0.25 * IMAGES.mean((0, 1, 2)))
    assert_near(built.weights["variance"], 0.75 * variance + 0.25 * IMAGES.var((0, 1, 2), ddof=1))


@pytest.mark.parametrize("mode", [{"is_training": False}, {"is_frozen": True}])
def test_batch_norm_uses_running_statistics_in_evaluation_or_when_frozen(mode):
    built = BuiltLayer("batch_norm", IMAGES, **mode)
    w = built.weights
    standard = (IMAGES - w["mean"]) / np.sqrt(w["variance"] + 1e-5)
    assert_near(built.value(), standard * w["scale"] + w["bias"])
    assert not built.variables.updates


def test_batch_norm_of_one_row_is_finite():
    built = BuiltLayer("batch_norm", normal(1, 4))
    variance = built.weights["variance"].copy()
    assert_near(built.value()[0], built.weights["bias"])
    assert_near(built.weights["variance"], variance)
    assert all(np.isfinite(each).all() for each in built.run(built.training_program()))


def test_batch_norm_has_the_derivatives_of_the_op():
    built = BuiltLayer("batch_norm", SEQUENCES)
    (x,), (scale, bias) = built.nodes, built.variables.parameters
    results = []
    for output in (built.output, ops.batch_norm(x, scale, bias)):
        first = gradients([ops.sin(output)], [x])
        results.append(built.run(Program([*first, *gradients([ops.square(first[0])], [x])])))
    assert_near(*map(np.array, results))


def test_running_statistics_cost_no_pass_over_the_batch():
    built = BuiltLayer("batch_norm", IMAGES)
    plain = Program([built.output])

    def passes(program):
        stages = [s for kernel in make_plan(program, cpu_target()).kernels for s in kernel.stages]
        return sum(any(x.size >= IMAGES.size for x in stage.loads) for stage in stages)

    assert passes(replace(plain, updates=built.variables.updates)) == passes(plain) > 0


def test_dropout_scales_up_what_it_keeps():
    values = BuiltLayer("dropout", np.ones((50, 100)), rate=0.2).value()
    assert set(values.flat) == {0, 1.25}
    assert values.mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("name", "arguments", "key"),
    [("dropout", {}, "rate"), ("attention", {}, "dropout"), ("gru", STACKED, "dropout")],
)
def test_dropout_acts_only_in_training(name, arguments, key):
    def value(rate, is_training):
        return BuiltLayer(
            name, SEQUENCES, is_training=is_training, **arguments, **{key: rate}
        ).value()

    assert_near(value(0.5, False), value(0, True))
    assert not np.allclose(value(0.5, True), value(0, True))


def test_recurrent_dropout_is_only_between_layers():
    values = [BuiltLayer("lstm", SEQUENCES, units=3, dropout=rate).value() for rate in (0, 0.5)]
    assert_near(*values)


# Masks.


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("attention", {"heads": 2, "causal": True}),
        ("attention", {"causal": True, "mask": np.ones((1, 5, 5))}),
        ("conv1d", {"filters": 3, "padding": "causal", "dilation": 2}),
        ("lstm", {"units": 3, "layers": 2, "sequence": True}),
    ],
)
def test_a_later_step_changes_no_earlier_output(name, arguments):
    changed = SEQUENCES + (np.arange(5) == 3)[:, None]
    before, after = (BuiltLayer(name, x, **arguments).value() for x in (SEQUENCES, changed))
    np.testing.assert_array_equal(before[:, :3], after[:, :3])
    assert not np.allclose(before[:, 3], after[:, 3])


MASKED = [
    ("global_average_pool", {}),
    ("global_max_pool", {}),
    *((name, STACKED) for name in ("rnn", "lstm", "gru")),
]


@pytest.mark.parametrize(("name", "arguments"), MASKED)
def test_masking_steps_equals_removing_them(name, arguments):
    kept = SEQUENCES[MASK == 1].reshape(2, 3, 4)
    masked = BuiltLayer(name, SEQUENCES, mask=MASK, **arguments)
    assert_near(masked.value(), BuiltLayer(name, kept, **arguments).value())


def test_masking_keys_equals_removing_them():
    queries, kept = normal(2, 7, 6), SEQUENCES[MASK == 1].reshape(2, 3, 4)
    built = BuiltLayer("attention", queries, SEQUENCES, heads=3, mask=MASK)
    assert_near(built.value(), numpy_attention(queries, built.weights, 3, kept))


@pytest.mark.parametrize(("name", "arguments"), [*MASKED, ("attention", {"bias": False})])
def test_a_fully_masked_row_gives_zeros(name, arguments):
    built = BuiltLayer(name, SEQUENCES, mask=np.zeros((2, 5), bool), **arguments)
    assert not any(each.any() for each in built.run(built.training_program()))


# Embeddings.


def test_embedding_reads_the_indices_behind_a_one_hot_input():
    one_hot, indices = variable("x", (3, 5), np.float32), variable("indices", (3,), np.int32)
    scope = Scope(VariableRegistry(tokens={one_hot: Tokens(indices, 5)}), np.dtype(np.float32))
    output = LAYERS["embedding"](scope, one_hot, 400)
    arrays = scope.variables.initial_arrays(0) | {"indices": np.array([4, 0, 4], np.int32)}
    assert arrays["weight"].shape == (5, 400)
    assert arrays["weight"].std() == pytest.approx(0.02, rel=0.05)
    assert_near(
        REFERENCE.compile([Program([output])])[0].run(arrays)[0], arrays["weight"][[4, 0, 4]]
    )
    assert scope.variables.embedding_and_head_weights == set(scope.variables.parameters)
    with pytest.raises(ShapeError, match="a vocabulary of 4 is too small for the data's 5"):
        LAYERS["embedding"](scope, one_hot, 400, vocabulary=4)


def test_embedding_accepts_integer_valued_floats():
    built = BuiltLayer("embedding", MASK * 2.0, units=4, vocabulary=3)
    assert_near(built.value(), built.weights["weight"][MASK * 2])


@pytest.mark.parametrize("index", [-1, 3, -1.0, 0.5, 2.0**32, np.nan])
def test_an_invalid_embedding_index_raises_index_fault(index):
    with pytest.raises(IndexFault):
        BuiltLayer("embedding", np.array([0, index]), units=4, vocabulary=3).value()


# Errors.


WITH_WEIGHTS = {
    name: arguments
    for name, _, arguments, _ in CASES
    if "pool" not in name and name not in ("embedding", "flatten", "parameter", "upsample")
}


@pytest.mark.parametrize(("name", "arguments"), WITH_WEIGHTS.items(), ids=WITH_WEIGHTS)
def test_indices_need_an_embedding_first(name, arguments):
    with pytest.raises(InputShapeError) as caught:
        BuiltLayer(name, MASK, **arguments)
    assert "put `embedding` before it" in caught.value.hint


@pytest.mark.parametrize(
    ("name", "shape", "arguments", "needed", "hint"),
    [
        ("dense", (2,), {"units": 3}, "(..., features)", "`flatten`"),
        ("conv2d", (2, 8, 9), {"filters": 3}, "(height, width, channels)", "shape: [8, 9, 1]"),
        ("max_pool1d", (2, 8), {}, "(steps, features)", "`window`"),
        ("lstm", (2, 8), {"units": 3}, "(steps, features)", "`sequence: true`"),
        ("attention", (2, 3, 3, 8), {}, "(steps, features)", "`reshape`"),
        ("global_max_pool", (2, 8), {}, "(positions..., channels)", "a sequence or an image"),
        ("instance_norm", (2, 8), {}, "(positions..., channels)", "a sequence or an image"),
        ("position_embedding", (2, 8), {}, "(positions..., channels)", "a sequence or an image"),
    ],
)
def test_the_wrong_kind_of_input_comes_with_a_hint(name, shape, arguments, needed, hint):
    with pytest.raises(InputShapeError) as caught:
        BuiltLayer(name, normal(*shape), **arguments)
    assert caught.value.needed == needed
    assert hint in caught.value.hint


@pytest.mark.parametrize(
    ("name", "inputs", "arguments", "message"),
    [
        ("conv1d", [], {"filters": 5, "groups": 2}, "both the 4 channels and the 5 filters"),
        ("conv_transpose1d", [], {"filters": 6, "groups": 3}, "3 groups must divide both"),
        ("group_norm", [], {"groups": 3}, "3 groups must divide the 4 channels"),
        ("attention", [], {"heads": 3}, "3 heads must divide the width of 4"),
        ("attention", [MASK], {}, "but has (5) of int64; indices need `embedding`"),
        (
            "attention",
            [],
            {"mask": SEQUENCES},
            "(batch, 5) or (batch, 5, 5), but has (batch, 5, 4)",
        ),
        ("gru", [], {"units": 3, "mask": np.ones(5)}, "shape (batch, 5), but has (5)"),
        ("gru", [], {"units": 3, "mask": np.ones((3, 5))}, "shape (batch, 5), but has (3, 5)"),
        ("global_max_pool", [], {"mask": np.array(True)}, "shape (batch, 5), but has ()"),
        ("upsample", [], {"method": "bilinear"}, "`bilinear` is for images"),
        ("upsample", [], {"size": (2, 2)}, "the size"),
        ("embedding", [], {"units": 3}, "needs `vocabulary`"),
    ],
)
def test_arguments_that_do_not_suit_the_input(name, inputs, arguments, message):
    with pytest.raises(ShapeError, match=re.escape(message)):
        BuiltLayer(name, SEQUENCES, *inputs, **arguments)

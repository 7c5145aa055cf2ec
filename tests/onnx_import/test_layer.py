"""The `onnx` layer, through the real commands, against onnxruntime."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from netcli import ops
from netcli.graph import topological
from netcli.graph.traversal import expand_composites
from tests.onnx_import.support import (
    config_text,
    imported_output,
    onnx_model,
    parameters,
    predicted,
    rows,
    run_onnxruntime,
    saved,
    small_cnn,
    trained,
    training,
)
from tests.support import assert_close, config_file, epochs, netcli, netcli_json, saved_arrays

FIRST, LAST = (0, 3, 1, 2), (0, 2, 3, 1)
FROZEN_AT = "{{path: model.onnx, trainable: false, output: {}}}".format


def weights_of(run="run"):
    arrays = saved_arrays(f"{run}/last.npz")
    return {k.removeprefix("weights/base/"): v for k, v in arrays.items() if "weights/base/" in k}


def changed(**parts):
    first = training(**parts).variables.initial_arrays(0)
    trained(**parts)
    return {k for k, v in weights_of().items() if not np.array_equal(v, first[f"weights/base/{k}"])}


def has_a_loop(built):
    return any(x.is_tuple for x in topological(built.program.results))


@pytest.fixture
def cnn():
    return saved(small_cnn()), rows(6, 5, 3).transpose(FIRST)


def test_a_frozen_model_matches_onnxruntime(cnn):
    assert_close(imported_output(), run_onnxruntime(*cnn))


def test_export_does_not_overwrite_the_imported_model(cnn):
    trained()
    before = Path("model.onnx").read_bytes()
    assert "would overwrite model.onnx" in netcli("export", "run", status=2).stderr
    assert Path("model.onnx").read_bytes() == before


def test_a_loop_with_too_many_iterations_is_refused():
    rows(4)
    body = "g (float[N,4] a, float s) => (float[N,4] o) {o = Tanh(a)}"
    steps = f"r = ConstantOfShape(turns) y = Scan<num_scan_inputs=1, body={body}>(x, r)"
    saved(onnx_model(f"(float[N,4] x) => (y) {{{steps}}}", 17, turns=[10**11]))
    printed = netcli("train", config_file(config_text()), status=2).stderr
    assert "no batch size would fit" in printed


def test_an_intermediate_output_is_channels_last(cnn):
    assert_close(
        imported_output(FROZEN_AT("pooled")), run_onnxruntime(*cnn, output="pooled").transpose(LAST)
    )
    assert "classifier" not in weights_of()


def test_fine_tuning_on_the_compiled_backend(cnn):
    config = config_file(config_text(train="epochs: 15, optimizer: {adam: 0.02}"))
    netcli("train", config, "--out", "run", "--threads", 1)
    losses = [row["train_loss"] for row in epochs("run")]
    assert losses[-1] < losses[0] / 3
    assert netcli_json("eval", "run", "--data", "rows.npz", "--threads", 1)["metrics"]["loss"] < 0.2


def test_an_imported_model_passes_gradcheck(cnn):
    config = config_file(config_text())
    assert netcli_json("gradcheck", config, "--device", "reference")["passed"]


LEARNED = {"stem", "shift", "scale", "bias", "mixer", "classifier"}


def test_weights_are_parameters_and_statistics_follow_the_batches(cnn):
    assert parameters() == 108 + 4 + 4 + 4 + 16 + 48
    assert changed() - {"shift"} == LEARNED - {"shift"} | {"mean", "variance"}  # it cancels out
    assert set(weights_of()) == LEARNED | {"mean", "variance"}
    assert weights_of()["stem"].shape == (3, 3, 3, 4)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"layer": "{path: model.onnx, trainable: false}"}, set()),
        ({"train": "steps: 3, freeze: [base]"}, set()),
        ({"train": "steps: 3, freeze: [base.s*]"}, {"bias", "mixer", "classifier"}),
    ],
)
def test_freezing_fixes_weights_and_statistics(cnn, parts, expected):
    assert changed(**parts) == expected


def test_per_layer_learning_rates_apply_to_imported_weights(cnn):
    first = training().variables.initial_arrays(0)
    trained(train="steps: 1, optimizer: {adam: {lr: {base: 1e-4, base.mixer: 0.1}}}")
    moves = {k: abs(v - first[f"weights/base/{k}"]).max() for k, v in weights_of().items()}
    assert (moves["stem"], moves["mixer"]) == pytest.approx((1e-4, 0.1), rel=0.01)


def test_dropout_is_off_when_the_layer_is_frozen(cnn):
    def draws(**parts):
        output = training(**parts).layers[0].output
        return any(x.attributes.get("name") == "settings/seed" for x in topological([output]))

    assert draws()
    assert not draws(train="freeze: [base]")


def test_no_activation_is_transposed_between_convolutions(cnn):
    output = training(layer="{path: model.onnx, output: joined}").layers[0].output
    assert not [x for x in topological(expand_composites([output])) if x.op is ops.permute_dims]


@pytest.mark.parametrize(
    ("batch", "flatten"),
    [(1, "Reshape(pooled, one_row)"), (5, "Flatten(pooled)"), ("N", "Reshape(pooled, one_row)")],
)
def test_a_fixed_batch_size_is_rewritten(batch, flatten):
    saved(small_cnn(batch, flatten))
    x = rows(6, 5, 3).transpose(FIRST)
    assert_close(imported_output(), run_onnxruntime(small_cnn(), x))
    assert not has_a_loop(training())


@pytest.mark.parametrize(
    "body",
    [
        "t = Transpose(x) u = MatMul(w, t) y = Transpose(u)",
        "t = MatMul(x, w) y = Softmax<axis=0>(t)",
    ],
)
@pytest.mark.parametrize("size", [1, 3])
def test_a_fixed_batch_size_that_cannot_be_rewritten_runs_in_chunks(body, size):
    model = saved(onnx_model(f"(float[{size},4] x) => (float[{size},4] y) {{{body}}}", w=(4, 4)))
    x = rows(4)
    assert has_a_loop(training())
    assert_close(imported_output()[:size], run_onnxruntime(model, x[:size]))
    if "Transpose" in body:
        assert_close(predicted("run")[-size:], run_onnxruntime(model, x[-size:]))
        shutil.rmtree("run")
        assert changed() == {"w"}


@pytest.mark.parametrize("size", [1, 3])
def test_a_chunked_model_exports_only_with_a_batch_size_of_one(size):
    body = "t = Transpose(x) u = MatMul(w, t) y = Transpose(u)"
    saved(onnx_model(f"(float[{size},4] x) => (float[{size},4] y) {{{body}}}", w=(4, 4)))
    x, expected = rows(4), imported_output()
    result = netcli("export", "run", "--output", "base", "-o", "out.onnx", status=2 * (size > 1))
    if size == 1:
        assert_close(run_onnxruntime(onnx.load("out.onnx"), x), expected)
    else:
        assert "an `onnx` file have a batch of 1" in result.stderr


CUBE = "(float[N,3,3,3] x) => (float[N,3,3,3] y) {{{}}}".format
CHANNELS_LAST = "t = Transpose<perm=[0,3,1,2]>(x) c = Conv(t, w) y = Transpose<perm=[0,2,3,1]>(c)"


@pytest.mark.parametrize(
    ("body", "channels", "is_first"),
    [
        ("y = Conv(x, w)", "auto", True),
        ("y = Conv(x, w)", "last", False),
        (CHANNELS_LAST, "auto", False),
        ("y = Softmax<axis=1>(x)", "first", True),
    ],
)
def test_the_channel_layout_when_the_shape_is_ambiguous(body, channels, is_first):
    model, x = saved(onnx_model(CUBE(body), w=(3, 3, 1, 1))), rows(3, 3, 3)
    expected = (
        run_onnxruntime(model, x.transpose(FIRST)).transpose(LAST)
        if is_first
        else run_onnxruntime(model, x)
    )
    found = imported_output(f"{{path: model.onnx, trainable: false, channels: {channels}}}")
    assert_close(found, expected)


def test_several_inputs_and_shape_arithmetic():
    text = """(int64[N,T] ids, float[N,T] mask) => (float[N,T,4] y) {
        vectors = Gather(table, ids)
        shape = Shape(ids)
        wanted = Concat<axis=0>(shape, halves)
        split = Reshape(vectors, wanted)
        turned = Transpose<perm=[0,1,3,2]>(split)
        back = Shape(vectors)
        flat = Reshape(turned, back)
        shares = Unsqueeze(mask, last)
        y = Mul(flat, shares)
    }"""
    model, x = saved(onnx_model(text, table=(2, 4), halves=[2, -1], last=[-1])), rows(5)
    found = imported_output(beside=", from: [x > 0, x]")
    assert_close(found, run_onnxruntime(model, (x > 0).astype(np.int64), x))


def test_which_tensors_are_learned():
    text = """(float[N,3] x) => (float[N,1] y) {
        scaled = Div(x, deviation)
        twin = Identity(square)
        a = MatMul(scaled, square)
        b = MatMul(a, twin)
        hidden = Mul(square, mask)
        c = MatMul(b, hidden)
        halved = Mul(c, half)
        written = Constant<value=float[3,1] {1, 2, 3}>()
        d = MatMul(halved, written)
        y = Add(d, offset)
    }"""
    mask = np.tril(np.ones((3, 3)))
    saved(onnx_model(text, deviation=(3,), square=(3, 3), mask=mask, half=[0.5], offset=[0.0]))
    rows(3)
    assert set(training().layers[0].weights) == {"square", "twin", "written", "offset"}


def test_tensor_names_become_unique_identifiers():
    model = onnx_model(
        "(float[N,3] x) => (float[N,3] y) {y = Sum(x, a, b, c)}", a=(3,), b=(3,), c=(3,)
    )
    for number, name in enumerate(["../fc.w", "fc/w\x1b", "7"]):
        model.graph.initializer[number].name = model.graph.node[0].input[number + 1] = name
    saved(model)
    rows(3)
    trained()
    assert set(weights_of()) == {"fc_w", "fc_w__2", "tensor_7"}


def test_paths_are_relative_to_the_config_even_through_a_block(cnn, monkeypatch):
    Path("project/data").mkdir(parents=True)
    shutil.move("model.onnx", "project")
    shutil.move("rows.npz", "project/data")
    config = config_file(
        "data: {root: data, train: rows.npz}\n"
        "blocks: {base: {args: [file], layers: [onnx: $file]}}\n"
        "model: [base: model.onnx, head]\ntrain: {steps: 1}",
        "project/config.yaml",
    )
    netcli("train", config, "--out", "run", "--device", "reference")
    netcli("check", "run/config.yaml")
    shutil.move("project/model.onnx", "other.onnx")
    netcli("check", config, "--set", "model.0.base.file=other.onnx")


def test_an_exported_batch_norm_keeps_its_variance_when_it_is_imported():
    rows(4)
    config = config_text().replace("{onnx: model.onnx, as: base}", "batch_norm")
    first = "--out", "first", "--device", "reference", "--set", "train.calibrate=false"
    netcli("train", config_file(config), *first)
    netcli("export", "first", "-o", "model.onnx")
    learned = {name.removeprefix("weights_") for name in changed()}
    assert learned == {"batch_norm_1_scale", "batch_norm_1_bias", "head_1_weight", "head_1_bias"}

"""Files and configs that cannot be imported."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from netcli.errors import InputError
from tests.onnx_import.support import (
    config_text,
    error_output,
    imported_output,
    onnx_model,
    parameters,
    rows,
    run_onnxruntime,
    saved,
    small_cnn,
    trained,
    training,
)
from tests.support import assert_close, config_file, in_new_process, needs_links

NOT_FOUND = "" if os.name == "nt" else "No such file"  # Windows and Wine each word it their own way

VECTORS = "(float[N,4] x) => (float[N,4] y) {{{}}}".format


def test_unsupported_operators_are_listed_at_once_unless_they_are_cut_off():
    text = VECTORS("""
        a = MatMul(x, w) b = Unique(a) c = own.Wrapper(b) d = own.Magic(c) e = Unique(d)
        y = If(e) <then_branch = t () => (z) {z = DFT(e)}, else_branch = f () => (z) {z = Neg(e)}>
    """)
    wrapper = '<domain: "own", opset_import: ["": 17]> Wrapper (p) => (q) {q = BitwiseNot(p)}'
    saved(onnx_model(text, functions=wrapper, w=(4, 4)))
    rows(4)
    message = error_output()
    assert (
        "4 operators that netcli does not support: BitwiseNot, DFT, Unique and own.Magic" in message
    )
    assert "`output: a`" in message
    assert parameters(layer="{path: model.onnx, output: a}") == 16


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"layer": "{path: model.onnx, output: poled}"}, "did you mean `pooled`"),
        ({"layer": "{path: model.onnx, output: zzz}"}, "its last values are `second`"),
        ({"layer": "other.onnx"}, f"other.onnx: {NOT_FOUND}"),
        ({"layer": '""'}, "an ordinary file"),
        ({"layer": "{path: model.onnx, output: 495}"}, "no value named `495`"),
        ({"layer": '"a\\0b"'}, "must be a path"),
        ({"layer": "rows.npz"}, "not an ONNX model"),
        ({"beside": ", from: [x, x]"}, "takes 1 input, `image`, but is given 2"),
        ({"beside": ', from: "x[:, 1:]"'}, "base needs rows of shape (6, 5, 3)"),
    ],
)
def test_a_mistake_in_the_config(parts, message):
    saved(small_cnn())
    rows(6, 5, 3)
    assert message in error_output(**parts)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "s = Cast<to=7>(x) r = ReduceMax<axes=[0], keepdims=0>(s) y = Reshape(x, r)",
            "from the data",
        ),
        (
            "y = Relu<slope=2>(x)",
            "the Relu `y`, on (4, 4): netcli does not know its attribute `slope`",
        ),
        ("y = Cast<to=3>(x)", "netcli has no dtype int8"),
        ("y = Add(x, lost)", "no earlier node produces `lost`"),
        ("y = ReduceSum<keepdims=0>(x)", "whose first axis is the batch"),
        ("y = own.Forever(x)", "nest at most 30 deep"),
        ("y = Loop(, , x) <body = b (i, c, v) => (c, v) {}>", "at most 20,000 operators"),
    ],
)
def test_a_graph_that_cannot_be_built(body, message):
    forever = '<domain: "own", opset_import: ["own": 1]> Forever (p) => (q) {q = own.Forever(p)}'
    saved(onnx_model(VECTORS(body.replace("(, ,", '("", "",')), functions=forever))
    rows(4)
    assert message in error_output()


def test_a_damaged_file_is_refused_or_read():
    whole, random, refused = small_cnn().SerializeToString(), np.random.default_rng(0), 0
    rows(6, 5, 3)
    for length in range(0, len(whole) - 40, 151):
        Path("model.onnx").write_bytes(whole[:length])
        assert "cut short" in error_output()
    for _ in range(int(os.environ.get("NETCLI_TEST_FUZZ", 1)) * 60):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.choice([0, 1, 2, 9, 127, 255])
        Path("model.onnx").write_bytes(damaged)
        try:
            training()
        except InputError:
            refused += 1
    assert refused > 10


def test_a_small_file_cannot_ask_for_many_copies_of_a_tensor():
    copies = " ".join(f"w{n} = Identity(w)" for n in range(300))
    total = f"y = Sum(x, {', '.join(f'w{n}' for n in range(300))})"
    saved(onnx_model(VECTORS(f"{copies} {total}"), w=(100_000,)))
    rows(4)
    assert "it claims 30,000,000 numbers" in error_output()


def test_a_non_integer_index_is_an_error():
    saved(onnx_model("(int64[N,4] x) => (float[N,4,2] y) {y = Gather(w, x)}", w=(9, 2)))
    rows(4)
    assert "outside an axis of length 9" in trained(status=2).stderr


@pytest.fixture
def external():
    Path("folder").mkdir()
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    saved(small_cnn(), "folder/model.onnx", **options)
    return rows(6, 5, 3).transpose(0, 3, 1, 2)


def test_external_data_beside_the_model(external):
    found = imported_output("{path: folder/model.onnx, trainable: false}")
    assert_close(found, run_onnxruntime(small_cnn(), external))
    Path("folder/weights").write_bytes(b"short")
    assert "`weights` is cut short" in error_output(layer="folder/model.onnx")
    Path("folder/weights").unlink()
    assert f"weights: {NOT_FOUND}" in error_output(layer="folder/model.onnx")


@pytest.mark.parametrize("location", ["../weights", "{here}/weights", "link"])
@needs_links
def test_external_data_elsewhere_is_not_read(external, location):
    Path("folder/weights").rename("weights")
    Path("folder/link").symlink_to("../weights")
    model = onnx.load("folder/model.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location.format(here=Path.cwd())
    Path("folder/model.onnx").write_bytes(model.SerializeToString())
    assert "which is not beside it" in error_output(layer="folder/model.onnx")


def test_the_missing_extra_is_named(monkeypatch):
    rows(4)
    for name in [name for name in sys.modules if name.endswith("onnx_import.layer")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert 'pip install "netcli[onnx]"' in error_output()


def test_other_models_never_import_onnx():
    rows(4)
    config = config_file(config_text().replace("onnx: model.onnx", "dense: 2"))
    code = f"""
import sys
from netcli.cli import main
main(["check", "{config}"], standalone_mode=False)
print("onnx" in sys.modules)"""
    assert in_new_process("-c", code, PYTHONPATH=Path(__file__).parents[2]).endswith("False\n")

"""A checkpoint carries the graph, so the ONNX file is needed only to start."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.onnx_import.support import onnx_model, predicted, rows, saved, small_cnn, trained
from tests.support import netcli, saved_arrays


@pytest.fixture(autouse=True)
def _run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(small_cnn())
    rows(6, 5, 3)
    trained()


@pytest.mark.parametrize("layer", ["model.onnx", "moved.onnx"])
def test_a_run_resumes_after_the_file_has_moved(layer):
    shutil.move("run", "short")
    trained(train="steps: 6")
    straight, before = saved_arrays("run/last.npz"), predicted("short")
    shutil.rmtree("run")
    shutil.move("short", "run")
    shutil.move("model.onnx", "moved.onnx")
    np.testing.assert_array_equal(predicted("run"), before)
    netcli("eval", "run", "--data", "rows.npz", "--device", "reference")
    trained("--resume", train="steps: 6", layer=layer)
    np.testing.assert_equal(saved_arrays("run/last.npz"), straight)


def test_a_changed_file_cannot_be_resumed():
    model = small_cnn()
    model.graph.initializer[1].raw_data = bytes(len(model.graph.initializer[1].raw_data))
    saved(model)
    refused = trained("--resume", train="steps: 6", status=2).stderr
    assert "model.onnx has changed since the run began" in refused


def test_resume_detects_other_changes_when_the_file_has_moved():
    shutil.move("model.onnx", "moved.onnx")
    refused = trained("--resume", "--set", "model.2.head.bias=false", layer="moved.onnx", status=2)
    assert "`model.2.head.bias` was `true`" in refused.stderr


def test_the_weights_are_stored_once():
    shutil.rmtree("run")
    saved(onnx_model("(float[N,50] x) => (float[N,50] y) {y = MatMul(x, w)}", w=(50, 50)))
    rows(50)
    trained()
    assert saved_arrays("run/best.npz")["onnx/0"].size < 300


def _external(arrays, meta):
    model = onnx.ModelProto.FromString(arrays["onnx/0"].tobytes())
    offset = model.graph.initializer[0]
    Path("secret").write_bytes(offset.raw_data)
    onnx.external_data_helper.set_external_data(offset, "secret")
    offset.ClearField("raw_data")
    arrays["onnx/0"] = np.frombuffer(model.SerializeToString(), np.uint8)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda arrays, meta: arrays.pop("onnx/0"), "it lacks onnx/0"),
        (lambda arrays, meta: meta.pop("onnx"), "it lacks an ONNX graph"),  # the file is not read
        (lambda arrays, meta: arrays.update({"onnx/0": arrays["onnx/0"][:99]}), "cut short"),
        (lambda arrays, meta: arrays.pop("weights/base/stem"), "lacks weights/base/stem"),
        (_external, "is in another file"),
    ],
)
def test_a_damaged_checkpoint(damage, message):
    arrays, meta = saved_arrays("run/best.npz"), json.loads(str(np.load("run/best.npz")["meta"]))
    damage(arrays, meta)
    np.savez("damaged.npz", meta=json.dumps(meta), **arrays)
    refused = netcli("predict", "damaged.npz", "rows.npz", "--device", "reference", status=2)
    assert message in refused.stderr

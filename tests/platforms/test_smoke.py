"""Each command once, on compiled kernels. `.ci/platforms` runs this on every platform.

There `NETCLI_TEST_EXCHANGE` names a folder in which the platforms leave their runs for each other.
"""

import csv
import importlib.util
import os
import platform
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT, config_file, netcli, netcli_json, saved_arrays

EXCHANGE = os.environ.get("NETCLI_TEST_EXCHANGE")
DATA = "my data/penguins.csv"
LAYERS = """
data: {train: {random: {rows: 8, shape: [6, 6, 2], classes: 3}}}
model: [conv2d: 4, relu, max_pool2d, reshape: [-1, 4], gru: 3, layer_norm, head]
train: {batch_size: 4}
"""
SMALL = [  # as an emulator compiles slowly
    "--set=model=[dense: {units: 32, activation: relu}, head]",
    "--set=ensemble.members={dense: {}, linear: {model: [head]}}",
]
SINGLE = [SMALL[0], "--set=ensemble=null"]  # which, unlike an ensemble, can be extended


def predictions(run):
    return netcli_json("predict", run, DATA)["predictions"]


def assert_same_predictions(found, expected):
    assert [row["prediction"] for row in found] == [row["prediction"] for row in expected]
    for name in (name for name in expected[0] if name.startswith("probability_")):
        columns = ([float(row[name]) for row in rows] for rows in (found, expected))
        np.testing.assert_allclose(*columns, atol=1e-5)


def rows_of(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder in which `init` and `train` have run."""
    with chdir(folder := tmp_path_factory.mktemp("project")):
        Path(DATA).parent.mkdir()
        shutil.copy(ROOT / "data/penguins.csv", DATA)
        netcli("init", Path(DATA), "--target", "species")
        netcli("train", "config.yaml", "--out", "run", *SMALL)
        netcli("train", "config.yaml", "--out", "single", *SINGLE)
        netcli("predict", "run", DATA, "-o", "predictions.csv")
    if EXCHANGE:
        copy = shutil.copytree(folder, Path(EXCHANGE, f"{sys.platform}-{platform.machine()}"))
        copy.rename(f"{copy}.whole")  # the others may be running
    return folder


@pytest.fixture
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)


def test_penguins_are_learned(in_project):
    assert netcli_json("eval", "run")["metrics"]["accuracy"] > 0.9
    assert_same_predictions(rows_of("predictions.csv"), predictions("run"))


def test_the_kernels_agree_with_numpy(in_project):
    expected = netcli_json("predict", "run", DATA, "--device=reference")["predictions"]
    assert_same_predictions(predictions("run"), expected)


def test_a_resumed_run_matches_an_uninterrupted_one(in_project):
    train = (
        "train",
        "config.yaml",
        SMALL[0],
        "--set=ensemble=null",
        "--set=train.schedule=null",
        "--set",
    )
    netcli(*train, "train.epochs=4", "--out", "straight")
    netcli(*train, "train.epochs=2", "--out", "resumed")
    netcli(*train, "train.epochs=4", "--out", "resumed", "--resume")
    np.testing.assert_equal(saved_arrays("resumed/last.npz"), saved_arrays("straight/last.npz"))
    left = {path.name for path in Path("resumed").iterdir()}
    assert left == {"best.npz", "config.yaml", "last.npz", "metrics.csv"}


@pytest.mark.parametrize("suffix", [".onnx", ".safetensors"])
def test_export(in_project, suffix):
    for _ in range(2):
        assert netcli_json("export", "run", "-o", f"model{suffix}")["format"] == suffix[1:]


def test_the_exported_script_predicts_the_same(in_project):
    netcli("export", "run", "-o", "model.py")
    spec = importlib.util.spec_from_file_location("exported", "model.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    rows = rows_of(DATA)
    found = module.predict(**{name: [row[name] for row in rows] for name in module.INPUTS})
    assert list(found["prediction"]) == [row["prediction"] for row in predictions("run")]


def test_report(in_project):
    (run,) = netcli_json("report", "run")["runs"]
    assert run["importance"]
    assert ["refitted" in note for note in run["notes"]] == [True]
    assert "Gentoo" in Path("report.html").read_text("utf-8")


def test_gradcheck(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert netcli_json("gradcheck", config_file(LAYERS))["passed"]


@pytest.mark.skipif(not EXCHANGE, reason="`.ci/platforms` gives it other platforms' runs")
def test_a_checkpoint_from_another_platform_predicts_the_same_and_resumes(tmp_path):
    runs = list(Path(EXCHANGE).glob("*.whole"))
    assert runs
    for folder in runs:
        with chdir(shutil.copytree(folder, tmp_path / folder.name)):
            assert_same_predictions(predictions("run"), rows_of("predictions.csv"))
            steps = netcli_json("inspect", "single/last.npz")["step"] + 3
            longer = "--set", f"train.steps={steps}", "--set", "train.early_stopping=null"
            resumed = netcli_json(
                "train", "config.yaml", "--out", "single", "--resume", *SINGLE, *longer
            )
            assert resumed["steps"] == steps

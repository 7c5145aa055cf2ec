import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import (
    ROOT,
    assert_close,
    config_file,
    epochs,
    in_new_process,
    netcli,
    netcli_json,
    posix_only,
    saved_arrays,
)

PENGUINS = ROOT / "configs/penguins.yaml"
SMALL_CNN = """
data: {train: {random: {rows: 150, shape: [12, 11, 3], classes: 5}}}
model:
  - conv2d: {filters: 19, kernel: 3, padding: same, activation: relu}
  - max_pool2d: 2
  - flatten
  - dense: {units: 37, activation: gelu}
  - dropout: 0.3
  - head
train: {steps: 6, batch_size: 50, optimizer: {sgd: {lr: 0.05, momentum: 0.9}}}
"""


def test_penguins_train_and_score_the_same_in_a_new_process():
    result = netcli_json("train", PENGUINS)
    assert Path(result["run"]) == Path("runs/penguins")
    assert (result["steps"], result["parameters"]) == (480, 611)
    assert result["metrics"]["test"]["accuracy"] >= 0.95
    assert result["baseline"]["test"]["accuracy"] == 30 / 69
    again = json.loads(in_new_process("-m", "netcli", "evaluate", "runs/penguins", "--json"))
    assert (again["metrics"], again["baseline"]) == (
        result["metrics"]["test"],
        result["baseline"]["test"],
    )
    assert again["rows"] == np.sum(again["confusion_matrix"]) == 69
    (reported,) = netcli_json("report", "runs/penguins", "--no-timing")["runs"]
    assert reported["metrics"] == result["metrics"]


def test_results_go_to_standard_output_and_progress_to_standard_error():
    result = netcli("train", PENGUINS, "--set", "train.epochs=2")
    assert result.stdout.splitlines()[1].split() == ["accuracy", "baseline", "loss", "baseline"]
    assert f"Saved to {Path('runs/penguins')}." in result.stdout
    _, progress, curve, calibration = result.stderr.strip().split("\n\n")
    assert [line.split()[0] for line in progress.splitlines()] == ["epoch", "1/2", "2/2"]
    assert curve.split()[0] == "loss"
    assert calibration.startswith("Calibrated the probabilities on 34 held-out rows;")
    assert "\r" not in result.stderr


def test_the_run_folder():
    netcli("train", PENGUINS, "--set", "train.steps=11")
    files = ["best.npz", "config.yaml", "last.npz", "metrics.csv"]
    assert sorted(path.name for path in Path("runs/penguins").iterdir()) == files
    assert [row["step"] for row in epochs("runs/penguins")] == [8, 11]
    assert netcli_json("train", "runs/penguins/config.yaml", "--out", "again")["steps"] == 11
    np.testing.assert_equal(saved_arrays("again/last.npz"), saved_arrays("runs/penguins/last.npz"))
    second = netcli_json("train", PENGUINS, "--set", "train.steps=1")
    assert second["run"] == str(Path("runs/penguins-2"))
    assert "already holds" in netcli("train", PENGUINS, "--out", "again", status=2).stderr


def test_a_folder_that_cannot_be_written():
    Path("file").touch()
    assert "cannot write to" in netcli("train", PENGUINS, "--out", "file/run", status=2).stderr


def test_compiled_training_matches_the_reference():
    for device in ("cpu", "reference"):
        netcli("train", config_file(SMALL_CNN), "--device", device, "--out", device)
    found, expected = saved_arrays("cpu/last.npz"), saved_arrays("reference/last.npz")
    assert len(found) == 14
    for name in expected:
        assert_close(found[name], expected[name], 1e-5)


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_weights_are_bit_identical_for_any_number_of_threads(layer):
    netcli("train", config_file(SMALL_CNN), "--threads", 1, "--out", "one")
    command = ["-m", "netcli", "train", "config.yaml", "--threads", 5, "--out", "five"]
    in_new_process(*command, NUMBA_NUM_THREADS=5, NUMBA_THREADING_LAYER=layer)
    np.testing.assert_equal(saved_arrays("five/last.npz"), saved_arrays("one/last.npz"))


def test_the_seed_changes_the_weights():
    for seed in (0, 1):
        netcli("train", PENGUINS, "--set", "train.steps=1", "--set", f"seed={seed}", "--out", seed)
    name = "weights/head_1/weight"
    assert not np.allclose(saved_arrays("0/last.npz")[name], saved_arrays("1/last.npz")[name])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_regression_is_reported_in_the_users_units(dtype):
    Path("line.csv").write_text("x,y\n" + "".join(f"{x},{3000 * x + 1}\n" for x in range(200)))
    config = f"data: {{train: line.csv, target: y}}\ndtype: {dtype}\nmodel: [dense: 1]\nloss: mse\n"
    result = netcli_json("train", config_file(config), "--set", "train.optimizer={sgd: 0.1}")
    assert result["metrics"]["validation"]["r2"] > 0.9999
    assert result["baseline"]["validation"]["rmse"] > 100_000
    assert saved_arrays("runs/config/best.npz")["weights/dense_1/weight"].dtype == dtype


def test_early_stopping_keeps_the_best_epoch():
    noise = "data: {train: {random: {rows: 90, shape: [20], classes: 2}}, validation: 0.3}\n"
    config = noise + "model: [dense: 32, relu, head]\ntrain: {epochs: 500, early_stopping: 3}"
    result = netcli_json("train", config_file(config), "--set", "train.optimizer.adam.lr=0.01")
    losses = [row["validation_loss"] for row in epochs("runs/config")]
    assert len(losses) == np.argmin(losses) + 1 + 3 == result["best_epoch"] + 3
    assert result["metrics"]["validation"]["loss"] < min(losses)  # calibrated on these rows
    flags = ["--set", "train.optimizer.adam.lr=0.01", "--set", "train.calibrate=false", "--resume"]
    assert netcli_json("train", "config.yaml", *flags)["metrics"]["validation"]["loss"] == min(
        losses
    )
    assert netcli_json("eval", "runs/config/last.npz")["metrics"]["loss"] == losses[-1]


def test_with_no_rows_held_out_the_best_is_the_last():
    overrides = ["--set", "data.validation=0", "--set", "data.test=", "--set", "train.epochs=2"]
    result = netcli_json("train", PENGUINS, *overrides)
    assert (result["metrics"], result["best_epoch"]) == ({}, 2)


def test_a_diverged_run_exits_with_1():
    config = "data: {train: {random: {rows: 99, shape: [5]}}}\ntrain: {optimizer: {sgd: 1e9}}"
    command = ["train", config_file(config), "--out", "run", "--set", "train.batch_size=4"]
    assert "training diverged" in netcli(*command, status=1).stderr
    netcli(*command, "--set", "train.optimizer.sgd.lr=0.01")  # the folder is free again


def test_the_defaults_learn_a_small_table():
    config = f"data: {{train: {ROOT / 'data/penguins.csv'}, target: species}}"
    assert netcli_json("train", config_file(config))["metrics"]["validation"]["accuracy"] > 0.9


def test_a_model_that_has_learned_nothing_gets_a_warning():
    result = netcli("train", PENGUINS, "--set", "train.steps=1")
    assert "does not beat the baseline on the test rows; train for longer" in result.stderr


def test_a_project_that_has_moved_is_still_scored():
    Path("here").mkdir()
    shutil.copy(ROOT / "data/penguins.csv", "here")
    Path("here/c.yaml").write_text(
        "data: {train: penguins.csv, target: species}\ntrain: {steps: 3}"
    )
    result = netcli_json("train", "here/c.yaml", "--out", "here/run")
    Path("here").rename("there")
    assert netcli_json("eval", "there/run")["metrics"] == result["metrics"]["validation"]


@posix_only
def test_ctrl_c_exits_with_130_and_leaves_a_checkpoint():
    command = [sys.executable, "-m", "netcli", "train", PENGUINS, "--set", "train.epochs=99999"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "2/99999" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert netcli_json("eval", "runs/penguins")["rows"] == 69

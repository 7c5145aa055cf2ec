"""A diverged run reports the step, place and cause, and keeps its last good checkpoint."""

import re
from pathlib import Path

import numpy as np
import pytest

from netcli.checkpoints.checkpoint import Checkpoint
from tests.support import config_file, epochs, netcli

CONFIG = """data: {train: rows.npz, validation: 0.2}
model:
  - dense: 4
  - expr: %s
  - head
train: {epochs: 200, batch_size: 8, optimizer: {sgd: 0.01}}
"""


@pytest.fixture(autouse=True)
def data(in_an_empty_folder):
    x = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    np.savez("rows.npz", x=x, y=x.sum(1))


def train(formula, *settings, device="reference", status=1, out="run"):
    sets = [part for each in settings for part in ("--set", each)]
    arguments = [config_file(CONFIG % formula), "--device", device, "--out", out, *sets]
    return netcli("train", *arguments, status=status).stderr


@pytest.mark.parametrize(
    ("formula", "settings", "description", "cause"),
    [
        ("log(_)", [], "`log` gave nan in expr_1", "not defined"),
        ("_ / (_ * 0)", [], "`divide` gave", "not defined"),
        ("exp(_ * 1000)", [], "`exp` overflowed in expr_1", "nothing had been learned"),
        ("rsqrt(_)", [], "`rsqrt` gave nan in expr_1", "not defined"),
        ("log(_)", ["train.accumulate=2"], "`log` gave nan in expr_1", "not defined"),
        ("sqrt(abs(_ - stop_gradient(_)))", [], "the gradient of `sqrt` gave", "not defined"),
        ("sqrt(_ - stop_gradient(_))", ["train.clip_value=1"], "gradient of `sqrt`", "not defined"),
        # The infinities that `where` puts in are intended, and vanish before the failure.
        ("log(softmax(where(_ > 9, -inf, _)) - 1)", [], "`log` gave nan", "not defined"),
        ("log(-softmax(where(arange(4) > 2, -inf, _)))", [], "`log` gave nan", "not defined"),
    ],
)
def test_the_op_its_line_and_the_cause_are_named(formula, settings, description, cause):
    printed = train(formula, *settings)
    assert "training diverged at step 1: " in printed
    assert description in printed
    assert "--> config.yaml:4:5" in printed
    assert cause in printed
    assert not Path("run").exists()


def test_the_gradient_of_a_composite_has_the_composites_name():
    assert "the gradient of `rsqrt` overflowed" in train("rsqrt(abs(_) * 1e-30) * 0")


def test_an_overflow_inside_a_recurrent_layer_names_the_layer():
    rising = "rnn: {units: 16, activation: identity, init: 1}"
    model = f"model=[dense: 5, reshape: [5, 1], expr: _ * 0 + 3e38, {rising}, head]"
    assert "overflowed in rnn_1" in train("_", model)


def test_large_data_is_blamed():
    with np.load("rows.npz") as rows:
        np.savez("rows.npz", x=rows["x"] * 1e12, y=rows["y"])
    assert re.search(r"the data holds values as large as 2.\d+e\+12", train("_", "data.scale=1"))


def test_a_learning_rate_that_overflows_at_step_1_is_blamed():
    printed = train("_ * 1000", "train.optimizer.sgd=1e38")
    assert "at step 1: the optimizer's update overflowed" in printed
    assert "lower `lr`" in printed


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_a_late_divergence_names_its_exact_step_and_keeps_the_last_good_epoch(device):
    rising = ["train.optimizer.sgd=1", "train.warmup=200"]
    printed = train("_", *rising, device=device)
    step = int(re.search(r"diverged at step (\d+)", printed)[1])
    assert "the learning rate is probably too high" in printed
    assert f"The last good checkpoint is {Path('run/last.npz')}" in printed
    saved = Checkpoint.read(Path("run/last.npz"))
    assert saved.step == (step - 1) // 4 * 4 == epochs("run")[-1]["step"] > 0
    assert all(np.isfinite(array).all() for array in saved.arrays.values())
    netcli("eval", "run", "--device", device)

    train("_", *rising, f"train.steps={step - 1}", device=device, status=0, out="before")
    assert f"at step {step}:" in train("_", *rising, f"train.steps={step}", device=device, out="at")

"""Errors in `sweep:` are reported before any trial, and `train` ignores them."""

from pathlib import Path

import pytest

from netcli.checkpoints.checkpoint import Checkpoint
from tests.support import netcli
from tests.sweep.support import RATES, REFERENCE, config, refusal

BLOCK = "blocks: {unit: {args: {width: 2}, layers: [dense: $width]}}"


@pytest.mark.parametrize(
    ("written", "column", "expected"),
    [
        ("train.batchsize: [2, 4]", 9, "did you mean `batch_size`"),
        ('"model.0.dense.unit": [2, 4]', 18, "did you mean `units`"),
        ("model.5.dense.units: [2]", 9, "has no item `5`"),
        ("train.optimizer.adam.lr: [0.1]", 19, "`sgd` and `adam`"),
        ("blocks.unit.args.widht: [2]", 3, "did you mean `width`"),
        ("data.columns.nothing: [category]", 26, "nothing"),
        ("train..l2: [0]", 3, "is not a key"),
        ("generate.z: [0]", 3, "has no effect"),
        ("train: {batch_size: [2, 4]}", 3, "write each key whole"),
        ("train.l2: 3", 3, "needs a list of choices"),
        ("train.l2: []", 13, "from 1 to 100"),
        (f"train.l2: {list(range(101))}", 13, "from 1 to 100"),
        ("train.l2: [1, 1]", 17, "given twice"),
        ("train.l2: [1, big]", 17, "must be a number"),
        ("train.l2: {min: 1, high: 2}", 14, "did you mean `low`"),
        ("train.l2: {low: 1}", 3, "needs `high`"),
        ("train.l2: {low: 2, high: 1}", 22, "above `low`"),
        ("train.l2: {low: -1, high: 1}", 19, "at least 0"),
        ("train.l2: {low: 0, high: 1}", 13, "only 0 and 1"),
        ("train.l2: {low: 0, high: 1e300}", 13, "must stay within"),
        ("train.l2: {low: 0, high: 2, log: true}", 14, "start above 0"),
        ("train.l2: {low: 1, high: 2, log: true, step: 1}", 42, "has no `step`"),
        ("train.l2: {low: 0, high: 1, step: 0.3}", 31, "miss `high`"),
        ("train.batch_size: {low: 2.0, high: 8}", 21, "whole number"),
        ("seed: [1, 2]", 3, "changes the seed"),
        ("data.validation: [0.2, 0.3]", 3, "the rows or the targets"),
        ("data.test: [0.1]", 3, "the rows or the targets"),
        ("data.target: [a, c]", 3, "the rows or the targets"),
        ("train.monitor: [loss, mae]", 3, "the metric"),
        ("train: [{monitor: mae}]", 3, "the metric"),
        ("loss: [mse, mae]", 3, "the loss"),
        ("model.-1.head.weight: {low: 0.1, high: 2}", 3, "the loss"),
        ("model.1: [head, head: {loss: mae}]", 3, "the loss"),
    ],
)
def test_an_error_is_reported_once_at_its_place(written, column, expected):
    printed = netcli("check", config(written, more=BLOCK), status=2).stderr
    assert printed.count("error:") == 1, printed
    assert f"config.yaml:6:{column}\n" in printed
    assert expected in printed


def test_all_errors_are_reported_before_any_trial():
    config(
        "train.l3: [1]", "train.epochs: [1]", "train.steps: [1]", RATES, "train.optimizer: [adam]"
    )
    printed = refusal()
    assert "Found 3 errors" in printed
    assert "overlaps `train.epochs`" in printed
    assert "overlaps `train.optimizer.sgd.lr`" in printed
    assert not Path("runs").exists()


def test_an_error_that_a_choice_causes_elsewhere_is_shown_at_the_choice():
    config("model.0: [{dense: 2, as: code}, relu]", more="loss: mean(code)")
    Path("config.yaml").write_text(
        Path("config.yaml").read_text().replace("dense: 4", "{dense: 4, as: code}")
    )
    printed = refusal()
    assert "with `relu`, nothing is named `code`" in printed
    assert "--> config.yaml:6:35" in printed


@pytest.mark.parametrize(
    ("ranges", "arguments", "expected"),
    [
        ([], ["--set", "train.optimizer={sgd: {lr: {default: 0.1}}}"], "no ranges to search"),
        (["- 1"], [], "maps keys to ranges"),
        ([f"key_{n}: [1]" for n in range(51)], [], "at most 50"),
        ([RATES], ["--set", "data.validation=0"], "needs validation rows"),
        ([RATES], ["--set", "train.phases=[{updates: '*', loss: mse}]"], "phases"),
        (["data.ignore: [a]"], ["--set", "loss=mean(x) + mean(_)"], "the loss may read"),
    ],
)
def test_a_config_that_cannot_be_swept_is_refused(ranges, arguments, expected):
    config(*ranges)
    assert expected in refusal(*arguments)


def test_losses_may_be_compared_by_another_metric():
    printed = netcli("check", config("loss: [mse, mae]", RATES, train="monitor: rmse")).stdout
    assert "loss: one of mse, mae" in printed


def test_train_ignores_the_ranges_and_resumes_under_others():
    netcli("train", config(RATES), *REFERENCE)
    assert "sweep" not in Path("runs/config/config.yaml").read_text()
    assert Checkpoint.read(Path("runs/config/last.npz")).config.spec.sweep is None
    netcli("train", config("nonsense: 3", train="epochs: 3"), "--resume", *REFERENCE)
    assert Checkpoint.read(Path("runs/config/last.npz")).epoch == 3

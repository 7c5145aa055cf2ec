import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from netcli.encoders import ClassTarget
from netcli.encoders.targets.labels import LabelsTarget
from netcli.evaluation.calibration import fit_calibration
from netcli.training.loop import Loop
from tests.support import config_file, epochs, netcli, netcli_json, saved_arrays

REFERENCE = ["--device", "reference"]
CONFIG = """
data: {train: t.csv, target: y, ignore: [z], validation: 0.3, test: 0.1, split: random}
model: [head]
train: {epochs: 6, batch_size: 250, optimizer: {adam: 0.05}, metrics: [recall]}
"""
BALANCED = "data.class_weight=balanced"
SCALE, BIAS = "calibration/y/scale", "calibration/y/bias"


def classes(count):
    names = tuple(map(str, range(count)))
    return ClassTarget(name="y", classes=names, frequencies=(1 / count,) * count)


def draw(random, logits):
    return (logits + random.gumbel(size=logits.shape)).argmax(1)


def divergence(true, predicted):
    p, q = (classes(2).probabilities(x) for x in (true, predicted))
    return (p * np.log(p / q)).sum(1).mean()


@pytest.mark.parametrize("count", [2, 10])
@pytest.mark.parametrize(
    ("rows", "harm", "left"), [(30, 0.015, 0.5), (300, 0.004, 0.05), (3000, 0.001, 0.01)]
)
def test_it_helps_an_overconfident_model_and_spares_a_good_one(count, rows, harm, left):
    random = np.random.default_rng(0)
    new = random.normal(0, 1.5, (2000, count))

    def after(factor):
        logits = random.normal(0, 1.5, (rows, count))
        fitted = fit_calibration(classes(count), factor * logits, draw(random, logits))
        return divergence(new, fitted[SCALE] * factor * new + fitted[BIAS])

    assert np.mean([after(1) for _ in range(20)]) < harm
    assert np.mean([after(2.5) for _ in range(20)]) < left * divergence(new, 2.5 * new)


def test_many_classes_with_few_rows_each_keep_their_biases():
    logits = (random := np.random.default_rng(0)).normal(0, 4, (1000, 1000))
    fitted = fit_calibration(classes(1000), 2 * logits, draw(random, logits))
    assert fitted[SCALE] == pytest.approx(0.5, abs=0.03)
    assert fitted[BIAS].std() < 0.2


def test_a_few_separated_rows_give_no_absurd_confidence():
    actual = np.arange(30) % 2
    fitted = fit_calibration(classes(2), 4.0 * actual[:, None] - 2, actual)
    assert 1 < fitted[SCALE] < 2


def test_a_class_that_the_split_left_out_is_not_suppressed():
    logits = (random := np.random.default_rng(0)).normal(0, 1, (3000, 3))
    kept = (actual := draw(random, logits)) < 2
    fitted = fit_calibration(classes(3), logits[kept], actual[kept])
    assert np.abs(fitted[BIAS]).max() < 0.1


def test_each_label_gets_its_own_bias():
    logits = (random := np.random.default_rng(0)).normal(0, 1, (20000, 3))
    actual = np.float32(logits + random.logistic(size=logits.shape) > 0)
    target = LabelsTarget(name="y", classes=("a", "b", "c"), frequencies=(0.5,) * 3)
    fitted = fit_calibration(target, 2 * (logits - [1, 0, -2]), actual)
    assert [fitted[SCALE], *fitted[BIAS]] == pytest.approx([0.5, 1, 0, -2], abs=0.07)


def test_rows_that_are_not_finite_are_left_out():
    fitted = fit_calibration(classes(2), np.full((5, 1), np.nan), np.zeros(5, int), [1.0, 4.0])
    assert [fitted[SCALE], *fitted[BIAS]] == pytest.approx([1, -np.log(4)])


@pytest.fixture
def rare(tmp_path, monkeypatch):
    """Write a table with a 1% event `y`, and a commoner `z`. Return the true probabilities."""
    monkeypatch.chdir(tmp_path)
    x = (random := np.random.default_rng(0)).normal(size=20000)
    chances = 1 / (1 + np.exp(5.6 - 1.5 * x))
    rows = np.c_[x, random.random(len(x)) < chances, random.random(len(x)) < 5 * chances]
    np.savetxt("t.csv", rows, "%.6g", ",", header="x,y,z", comments="")
    return chances


def command(*overrides, out="run"):
    sets = [word for each in overrides for word in ("--set", each)]
    return ["train", config_file(CONFIG), *sets, "--out", out, *REFERENCE]


def predicted(*options):
    rows = netcli_json("predict", "run", "t.csv", *options, *REFERENCE)["predictions"]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


@pytest.mark.parametrize(
    "overrides",
    [
        [BALANCED],
        [BALANCED, "loss=binary_cross_entropy"],
        [BALANCED, "data.validation=0"],
        ["train.label_smoothing=0.1"],
    ],
    ids=["balanced", "one logit", "no held-out rows", "smoothed"],
)
def test_a_rare_event_is_predicted_at_its_rate(overrides, rare):
    assert "`train.calibrate: false`" in netcli(*command(*overrides)).stderr
    assert predicted()["probability_1"].mean() == pytest.approx(rare.mean(), rel=0.3)
    said = netcli(*command(*overrides, "train.calibrate=false"), "--resume").stderr
    assert "Calibrated" not in said
    assert "calibrate: false" in Path("run/config.yaml").read_text()
    assert predicted()["probability_1"].mean() > 4 * rare.mean()


def test_the_label_follows_the_class_weights_and_a_threshold_does_not(rare):
    result = netcli_json(*command("data.class_weight={1: 50}"))
    assert result["metrics"]["test"]["recall"] > 0.4
    assert result["baseline"]["test"]["accuracy"] > 0.98
    assert netcli_json("eval", "run", *REFERENCE)["metrics"] == result["metrics"]["test"]
    chances = (found := predicted())["probability_1"]
    np.testing.assert_array_equal(found["prediction"] == "1", chances > 1 / 51)
    np.testing.assert_array_equal(predicted("--threshold", 0.1)["prediction"] == "1", chances > 0.1)


@pytest.mark.parametrize(
    "overrides",
    [[], ["data.target=[y, z]", "data.ignore=[]", "data.task=multilabel"]],
    ids=["classes", "labels"],
)
def test_exports_agree_with_predict(overrides, rare):
    import onnxruntime

    netcli(*command(BALANCED, *overrides))
    labels, *_, chances = predicted().values()
    assert chances.mean() < 0.1 < np.mean(labels != labels[chances.argmin()])
    netcli("export", "run", "-o", "a.onnx")
    netcli("export", "run", "-o", "a.py")
    x = np.loadtxt("t.csv", delimiter=",", skiprows=1)[:, 0]
    from_onnx = onnxruntime.InferenceSession("a.onnx").run(None, {"x": x})
    lines = subprocess.check_output([sys.executable, "a.py", "t.csv"], text=True).splitlines()
    cells = np.array([*csv.reader(lines[1:])])
    for own_labels, own_chances in (from_onnx, (cells[:, 0], cells)):
        np.testing.assert_array_equal(own_labels, labels)
        np.testing.assert_allclose(own_chances[:, -1].astype(float), chances, 1e-4, 1e-6)


def test_each_epoch_is_scored_without_the_shift_of_the_class_weights(rare):
    netcli(*command(BALANCED))
    assert epochs("run")[-1]["validation_loss"] < 0.07 < epochs("run")[-1]["train_loss"]


def test_a_stopped_run_undoes_the_weights_and_resumes_to_the_same_bits(rare, monkeypatch):
    weights = "data.class_weight={1: 50}"
    netcli(*command(weights, out="whole"))
    netcli(*command(weights, "train.epochs=2", out="extended"))
    netcli(*command(weights, out="extended"), "--resume")
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_finish_best", lambda _: None)  # as if killed just before
        netcli(*command(weights))
    stopped = saved_arrays("run/best.npz")
    assert [stopped[SCALE], *stopped[BIAS]] == pytest.approx([1, 0, -np.log(50)])
    netcli(*command(weights), "--resume")
    whole = saved_arrays("whole/best.npz")
    assert whole[SCALE] != 1
    for run in ("run", "extended"):
        np.testing.assert_equal(saved_arrays(f"{run}/best.npz"), whole)


def test_test_rows_play_no_part(rare):
    lines = Path("t.csv").read_text().splitlines(True)
    for label in "01":
        Path("test.csv").write_text(f"{lines[0]}9.5,{label},0\n")
        netcli(*command("data.test=test.csv", out=label))
    np.testing.assert_equal(saved_arrays("0/best.npz"), saved_arrays("1/best.npz"))


def test_row_weights_are_not_undone(rare):
    rows = np.loadtxt("t.csv", delimiter=",", skiprows=1)
    rows[:, 2] = 1 + 20 * rows[:, 1]
    np.savetxt("t.csv", rows, "%.6g", ",", header="x,y,z", comments="")
    assert "Calibrated" not in netcli(*command("data.ignore=[]", "data.weight=z")).stderr
    assert predicted()["probability_1"].mean() > 4 * rare.mean()


def test_a_formula_loss_is_not_calibrated(rare):
    netcli(*command("loss=mean(cross_entropy(_, y))", "train.epochs=1"))
    assert SCALE not in saved_arrays("run/best.npz")


def test_a_damaged_calibration_is_refused(rare):
    netcli(*command("train.epochs=1"))
    with np.load("run/best.npz") as file:
        np.savez("bad.npz", **dict(file) | {BIAS: np.zeros(3, "f4")})
    assert f"damaged: {BIAS}" in netcli("predict", "bad.npz", "t.csv", status=2).stderr

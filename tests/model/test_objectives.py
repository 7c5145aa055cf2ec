from pathlib import Path

import numpy as np
import pytest

from netcli.backends import load_backend
from netcli.training.trainer import Trainer
from tests.model.support import CLASSES, NUMBERS, project, refusal, trained, values
from tests.support import ROOT, config_file, epochs, netcli, netcli_json

BINARY = CLASSES.replace("classes: 3", "classes: 2")


def first_loss(text, *overrides):
    """Return the loss of the first training step, which sees every row."""
    built = project(text + "\ndtype: float64", "train.batch_size=99", *overrides)
    trainer = Trainer(built, load_backend("reference"))
    trainer.shuffle(1)
    trainer.run(1)
    return trainer.loss_total


def log_softmax(logits):
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("mse", lambda e: e**2),
        ("mae", abs),
        ("{huber: 0.5}", lambda e: np.where(abs(e) < 0.5, e**2 / 2, abs(e) / 2 - 0.125)),
        ("{quantile: 0.9}", lambda e: np.maximum(0.9 * e, -0.1 * e)),
        ("2 * mean(abs(_ - y) ** 3) + 1", lambda e: 2 * abs(e) ** 3 + 1),
    ],
)
def test_a_loss_on_numbers(loss, expected):
    text = NUMBERS + f"loss: {loss}"
    found = values(text, rows=32)
    assert first_loss(text) == pytest.approx(expected(found["y"] - found["head_1"]).mean())


@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_cross_entropy(smoothing):
    found = values(CLASSES, rows=32)
    shares = (1 - smoothing) * np.eye(3)[found["y"]] + smoothing / 3
    expected = -(shares * log_softmax(found["head_1"])).sum(1).mean()
    assert first_loss(CLASSES, f"train.label_smoothing={smoothing}") == pytest.approx(expected)


@pytest.mark.parametrize("model", ["[head]", "[dense: 1]", "[dense: 1, sigmoid]"])
def test_binary_cross_entropy_takes_one_logit(model):
    text = BINARY + f"loss: binary_cross_entropy\nmodel: {model}"
    found = values(text, rows=32)
    logits = found.get("head_1", found.get("dense_1"))[:, 0]
    assert first_loss(text) == pytest.approx(np.mean(np.logaddexp(0, logits) - logits * found["y"]))


@pytest.mark.parametrize("kind", ["dense", "labels"])
def test_a_row_of_targets(kind):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 4))
    y = np.exp(log_softmax(3 * x[:, :3])) if kind == "dense" else x[:, :3] > 0
    np.savez("rows.npz", x=x, y=y)
    result = trained("data: {train: rows.npz}\ntrain: {epochs: 20, optimizer: {adam: 0.1}}")
    assert result["metrics"]["validation"]["accuracy"] > 0.85
    assert result["baseline"]["validation"]["accuracy"] < 0.5


TWO = f"data: {{train: {ROOT / 'data/penguins.csv'}, target: [species, body_mass_g]}}\n"
HEADS = "model: [head: species, {head: {target: body_mass_g, weight: 0.3, loss: mae}, from: x}]"


def test_the_heads_losses_add_by_weight_and_metrics_nest():
    result = trained(TWO + HEADS, "train.epochs=2", "train.metrics=[f1]", "train.monitor=rmse")
    for scores in (result["metrics"]["validation"], result["baseline"]["validation"]):
        species, mass = scores["species"], scores["body_mass_g"]
        assert scores["loss"] == pytest.approx(species["loss"] + 0.3 * mass["loss"])
        assert (list(species), list(mass)) == (
            ["loss", "accuracy", "f1"],
            ["loss", "rmse", "mae", "r2"],
        )
    again = netcli_json("eval", result["run"], "--device", "reference")
    assert again["metrics"] == result["metrics"]["validation"]


def test_one_head_predicts_every_target_and_a_missing_one_is_reported():
    assert project(TWO).training.layers[0].shape == (4,)
    assert "no head predicts body_mass_g" in refusal(TWO + "model: [head: species]")
    assert "y['species'] or y['body_mass_g']" in refusal(TWO + "loss: mean(_ * y)")


def test_a_formula_is_scored_alike_at_any_batch_size_noise_included():
    text = NUMBERS + "model: [expr: x + random_normal(x.shape), dense: 1]\n"
    text += "loss: mean((_ - y)**2) / 2 - 3 * mean(abs(_)) + sum(dense_1.weight**2)"
    scores = []
    for size in (1, 3, 32):
        trainer = Trainer(project(text, f"train.batch_size={size}"), load_backend("reference"))
        scores.append(trainer.scorer.measure(trainer.weights, trainer.project.dataset.validation))
    assert scores[1:] == [pytest.approx(scores[0], rel=1e-5)] * 2
    assert "rmse" in scores[0]


def test_errors_are_in_the_users_units_at_any_batch_size():
    Path("train.csv").write_text("x,y\n" + "".join(f"{x},{x}.5\n" for x in range(70)))
    Path("test.csv").write_text("x,y\n0.1,0.6\n1.1,1.6\n2.1,2.6\n3.1,3.6\n4,9.5\n")
    text = "data: {train: train.csv, test: test.csv, target: y, validation: 0}\n"
    text += "model: [dense: 1, expr: x + 0 * _]\ntrain: {steps: 1}"
    for size in (1, 2, 64):
        scores = trained(text, f"train.batch_size={size}")["metrics"]["test"]
        assert (scores["rmse"], scores["mae"]) == pytest.approx((5**0.5, 1), rel=1e-5)


def test_a_forecast_is_compared_with_the_last_known_value():
    Path("line.csv").write_text("t,y\n" + "".join(f"{t % 2},{t}\n" for t in range(100)))
    text = "data: {train: line.csv, target: y, window: {length: 3, horizon: 2}}\n"
    result = trained(text + "model: [flatten, head]\ntrain: {steps: 1}")
    assert result["baseline"]["validation"]["mae"] == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_an_index_out_of_range_names_its_layer(device):
    text = CLASSES + "model: [floor, embedding: {units: 2, vocabulary: 2}, flatten, head]"
    message = netcli("train", config_file(text), "--device", device, status=2).stderr
    assert "in embedding_1, " in message
    assert "lies outside an axis of length 2" in message


@pytest.mark.parametrize("asked", ["balanced", "{rare: 7}"])
def test_class_and_row_weights_count_in_training_only(asked):
    rows = [(i % 5, "rare" if i % 4 == 0 else "usual", 1 + i % 3) for i in range(24)]
    Path("t.csv").write_text("x,y,w\n" + "".join(f"{x},{y},{w}\n" for x, y, w in rows))
    data = f"data: {{train: t.csv, target: y, weight: w, class_weight: {asked}"
    text = data + ", validation: t.csv}\ndtype: float64\ntrain: {steps: 1, optimizer: {sgd: 1e-30}}"
    result = trained(text)
    x, is_usual, weights = np.array([(x, y == "usual", w) for x, y, w in rows], float).T
    logits = ((x - x.mean()) / x.std())[:, None] @ result["arrays"]["weights/head_1/weight"]
    losses = -log_softmax(logits)[range(24), is_usual.astype(int)]
    by_class = np.where(is_usual, *((2 / 3, 2) if asked == "balanced" else (1, 7)))
    expected = np.mean(losses * by_class * weights / weights.mean())
    assert epochs(result["run"])[0]["train_loss"] == pytest.approx(expected, rel=1e-5)
    corrected = logits - np.log((2, 2 / 3) if asked == "balanced" else (7, 1))
    unweighted = -log_softmax(corrected)[range(24), is_usual.astype(int)]
    assert result["metrics"]["validation"]["loss"] == pytest.approx(unweighted.mean(), rel=1e-5)


def test_images_are_scaled_by_channel_and_augmented_in_training_only():
    images = np.random.default_rng(0).integers(256, size=(8, 4, 4, 2), dtype=np.uint8)
    np.savez("rows.npz", x=images, y=np.arange(8) % 2)
    text = "data: {train: rows.npz, validation: 0, scale: {mean: [0.5, 0.2], std: 0.1}}\n"
    text += "model: [flatten, head]"
    flipped = text.replace("validation", "augment: {flip: true}, validation")
    found = values(flipped, rows=8)
    np.testing.assert_allclose(found["x"], (found["batch/inputs/x"] / 255 - [0.5, 0.2]) / 0.1)
    assert first_loss(flipped) != pytest.approx(first_loss(text))
    assert "no input is one" in refusal(CLASSES.replace("validation", "augment: flip, validation"))


def test_each_phase_has_its_own_named_loss():
    phases = "train.phases=[{updates: '*', loss: mse}, {updates: '*', loss: mae}]"
    result = trained(NUMBERS, phases, "train.steps=1")
    scores = result["metrics"]["validation"]
    ratio = scores["mae"] / scores["rmse"]
    assert scores["phase_2_loss"] == pytest.approx(ratio * scores["phase_1_loss"] ** 0.5, rel=1e-5)


def test_a_head_that_the_loss_uses_again_is_scored_once():
    text = (
        CLASSES
        + "networks: {f: [head]}\nmodel: [f]\ntrain: {steps: 1, metrics: confusion_matrix}\n"
    )
    result = trained(text + "loss: cross_entropy(_, y) + cross_entropy(f(-x), y)")
    assert np.sum(netcli_json("eval", result["run"], "--device=reference")["confusion_matrix"]) == 8


def test_features_are_not_scored_as_rows():
    text = NUMBERS + "model: [dense: 32]\ntrain: {steps: 1}\nloss: "
    plain, whole = (
        trained(text + loss)["metrics"]["validation"]["loss"]
        for loss in ("sum(mean(_, axis=0)**2)", "abs(sum(mean(_, axis=0)**2))")
    )
    assert plain == pytest.approx(whole)


@pytest.mark.parametrize("shape", [(5,), (3, 4)])
def test_a_class_for_each_position(shape):
    x = np.random.default_rng(0).normal(size=(60, *shape, 3))
    np.savez("rows.npz", x=x, y=x.argmax(-1))
    text = "data: {train: rows.npz, task: classification}\n"
    result = trained(text + "train: {epochs: 30, optimizer: {adam: 0.1}}")
    assert (result["parameters"], result["metrics"]["validation"]["accuracy"] > 0.9) == (12, True)
    netcli("predict", result["run"], "rows.npz", "-o", "out.npz", "--device", "reference")
    assert np.mean(np.load("out.npz")["prediction"].astype(int) == x.argmax(-1)) > 0.9


def test_a_target_may_not_hide_the_total_loss():
    Path("t.csv").write_text(
        "x,loss,gain\n" + "".join(f"{i % 7},{i}.5,{i % 2}\n" for i in range(30))
    )
    assert "rename that column" in refusal("data: {train: t.csv, target: [loss, gain]}")

"""What `train` does to the weights, on the reference backend unless a test says otherwise."""

import numpy as np
import pytest

from tests.model.support import CLASSES, NUMBERS, project, refusal, trained
from tests.support import assert_close, epochs, netcli_json, saved_arrays

DEEP = CLASSES + "dtype: float64\nmodel: [dense: 5, batch_norm, tanh, head]\n"
ONE_STEP = "train.steps=1", "train.optimizer={sgd: 1}"
WEIGHT = "weights/dense_1/weight"


def changes(text, *overrides):
    first = project(text).training.variables.initial_arrays(0)
    arrays = trained(text, *overrides)["arrays"]
    return {name: arrays[name] - first[name] for name in first if name.startswith("weights/")}


def gradient(*overrides):
    found = changes(DEEP, *ONE_STEP, *overrides)
    return {name: -x for name, x in found.items() if not name.endswith(("mean", "variance"))}


def test_clipping():
    plain = gradient()
    norm = np.sqrt(sum(np.sum(x**2) for x in plain.values()))
    assert norm > 0.1
    assert_close(gradient("train.clip_norm=0.1")[WEIGHT], plain[WEIGHT] * 0.1 / norm)
    assert_close(gradient("train.clip_value=0.01")[WEIGHT], plain[WEIGHT].clip(-0.01, 0.01))


def test_penalties_apply_only_to_matrices():
    plain, pulled = gradient(), gradient("train.l1=0.1", "train.l2=0.2")
    weight = project(DEEP).training.variables.initial_arrays(0)[WEIGHT]
    assert_close(pulled[WEIGHT], plain[WEIGHT] + 0.1 * np.sign(weight) + 0.4 * weight)
    assert_close(pulled["weights/batch_norm_1/scale"], plain["weights/batch_norm_1/scale"])


def test_rates_by_layer_under_a_warm_up():
    rates = "train.optimizer={sgd: {lr: {default: 2, head_*: 3, head_1.bias: 5}}}"
    plain, found = gradient(), gradient(rates, "train.warmup=4")
    for name, rate in ((WEIGHT, 2), ("weights/head_1/weight", 3), ("weights/head_1/bias", 5)):
        assert_close(found[name], plain[name] * rate / 4)


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_accumulating_four_batches_is_one_large_batch_dropout_included(device):
    text = CLASSES + "model: [dense: 5, dropout, head]\ntrain: {epochs: 3, batch_size: 16}"
    whole = trained(text)
    parts = trained(text, "train.batch_size=4", "train.accumulate=4", device=device)
    assert whole["steps"] == parts["steps"] == 6
    assert_close(parts["arrays"][WEIGHT], whole["arrays"][WEIGHT])
    losses = [[row["train_loss"] for row in epochs(x["run"])] for x in (whole, parts)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_the_saved_and_scored_weights_are_the_average():
    steps = [trained(DEEP, f"train.steps={n}")["arrays"][WEIGHT] for n in (1, 2, 3)]
    result = trained(DEEP, "train.steps=3", "train.ema=0.5")
    assert_close(result["arrays"][WEIGHT], np.average(steps, 0, [1, 2, 4]))
    assert_close(result["arrays"]["optimizer/dense_1/weight/unaveraged"], steps[-1])
    scores = netcli_json("eval", f"{result['run']}/last.npz", "--device", "reference")["metrics"]
    assert scores["loss"] == epochs(result["run"])[-1]["validation_loss"]


def test_freezing_fixes_weights_and_statistics():
    moved = {name for name, x in changes(DEEP, "train.steps=2").items() if x.any()}
    assert {"weights/batch_norm_1/mean", WEIGHT} < moved
    frozen = changes(DEEP, "train.steps=2", "train.freeze=[dense_1, batch_norm_1, head_1.bias]")
    assert [name for name, x in frozen.items() if x.any()] == ["weights/head_1/weight"]


def test_a_shared_batch_norm_is_updated_by_each_use_in_turn():
    text = NUMBERS + "networks: {n: [batch_norm]}\nmodel: [expr: n(0 * x + 1) + n(0 * x + 2), head]"
    mean = trained(text, "train.steps=1")["arrays"]["weights/n.batch_norm_1/mean"]
    np.testing.assert_allclose(mean, 0.9 * 0.1 * 1 + 0.1 * 2, rtol=1e-6)


def test_batch_norm_with_a_last_batch_of_one_row():
    text = DEEP.replace("rows: 40", "rows: 41") + "train: {epochs: 2, batch_size: 16}"
    result = trained(text)
    assert project(text).training.batching.steps_in_epoch == 3
    assert np.isfinite(result["metrics"]["validation"]["loss"])


def test_a_plateau_cuts_the_rate():
    schedule = "train.schedule={reduce_on_plateau: {patience: 0, threshold: 0.9}}"
    rows = epochs(trained(DEEP, "train.epochs=4", schedule)["run"])
    assert [row["lr"] for row in rows] == pytest.approx([1e-3, 1e-3, 5e-4, 2.5e-4])


def test_the_monitored_metric_selects_the_best_checkpoint():
    result = trained(DEEP, "train.epochs=12", "train.optimizer.adam.lr=0.3", "train.monitor=f1")
    scores = [row["validation_f1"] for row in epochs(result["run"])]
    assert result["best_epoch"] == np.argmax(scores) + 1 < 12
    assert result["metrics"]["validation"]["f1"] == max(scores)


def test_init_from_matches_by_name_and_starts_a_new_head_afresh():
    old = trained(DEEP, "train.steps=3")
    weights = saved_arrays(f"{old['run']}/best.npz")
    start = f"train: {{init_from: {old['run']}}}"
    np.testing.assert_equal(
        project(DEEP + start).warm_start.arrays, {n: x for n, x in weights.items() if n[0] == "w"}
    )
    tuned = trained(
        DEEP.replace("classes: 3", "classes: 4") + start, "train.freeze=[dense_1]", "train.steps=3"
    )
    np.testing.assert_equal(tuned["arrays"][WEIGHT], weights[WEIGHT])
    assert tuned["arrays"]["weights/head_1/weight"].shape == (5, 4)
    assert "in the shape (6, 5), but this model needs (6, 7)" in refusal(
        DEEP.replace("dense: 5", "dense: 7") + start
    )
    longer = DEEP.replace("tanh", "dense: 5") + start
    assert "fresh: [dense_2]" in refusal(longer)
    assert (
        "newly initialised: dense_2"
        in project(longer, "train.init_from.fresh=dense_2").warm_start.summary
    )


RIVALS = (
    NUMBERS
    + """dtype: float64
model: [{dense: 1, as: a}, {dense: 1, from: x, as: b}]
train:
  steps: 4
  batch_size: 8
  phases:
    - {updates: a, repeat: 3, loss: "sum(a.bias * (1 + b.bias))", optimizer: {sgd: 0.1}}
    - {updates: b, loss: "sum((b.bias - a.bias) ** 2)", optimizer: {momentum: 0.01}}
"""
)


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_phases_run_in_turn_each_with_its_own_optimizer(device):
    a = b = velocity = 0
    for _ in range(4):
        a -= 3 * 0.1 * (1 + b)
        velocity = 0.9 * velocity + 2 * (b - a)
        b -= 0.01 * velocity
    arrays = trained(RIVALS, device=device)["arrays"]
    assert [*arrays["weights/a/bias"], *arrays["weights/b/bias"]] == pytest.approx([a, b])
    assert arrays["optimizer/phase_2/b/bias/velocity"] == pytest.approx(velocity)


def test_each_repeat_draws_a_fresh_batch_and_fresh_noise():
    def total(repeat, term):
        phase = f"{{updates: a, repeat: {repeat}, loss: 'sum(a.bias) * sum({term})'}}"
        sets = f"train.phases=[{phase}]", "train.optimizer={sgd: 1}"
        return [
            trained(RIVALS, *sets, f"train.steps={n}")["arrays"]["weights/a/bias"] for n in (1, 4)
        ]

    (step, epoch), (two_steps, two_epochs) = total(1, "x"), total(2, "x")
    assert two_steps != pytest.approx(2 * step)
    assert two_epochs == pytest.approx(2 * epoch)
    assert total(2, "random_normal([3])")[0] != pytest.approx(2 * total(1, "random_normal([3])")[0])


def test_adam_counts_a_phases_own_updates():
    phase = "train.phases=[{updates: a, repeat: 5, loss: sum(a.bias), optimizer: {adam: 1}}]"
    assert trained(RIVALS, phase)["arrays"]["weights/a/bias"] == pytest.approx(-20)

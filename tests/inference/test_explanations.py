import itertools
import math

import numpy as np
import polars as pl
import pytest

import netcli
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.data import memory
from netcli.inference.shapley import shapley_values
from tests.inference.support import (
    INPUTS,
    REFERENCE,
    TRAIN,
    customers,
    fit,
    fit_series,
    series,
    total,
)
from tests.support import ROOT
from tests.support import netcli as command


def exact(predict, rows, background):
    """By the definition: every coalition, over real rows."""
    count, values = rows.width, []
    masks = list(itertools.product([False, True], repeat=count))
    for row in rows.iter_rows(named=True):
        frames = (
            background.with_columns(pl.lit(row[x]).alias(x) for x in itertools.compress(row, mask))
            for mask in masks
        )
        worth = dict(
            zip(masks, predict(pl.concat(frames)).reshape(len(masks), -1).mean(1), strict=True)
        )
        values.append(
            [
                sum(
                    (worth[(*mask[:at], True, *mask[at + 1 :])] - worth[mask])
                    / (count * math.comb(count - 1, sum(mask)))
                    for mask in masks
                    if not mask[at]
                )
                for at in range(count)
            ]
        )
    return np.array(values)


@pytest.mark.filterwarnings("ignore:<data>")  # the coalitions are unlike the training rows
@pytest.mark.parametrize("ensemble", [False, True])
@pytest.mark.parametrize(
    ("target", "output"), [("value", "prediction"), ("left", "probability_yes")]
)
def test_contributions_are_near_the_exact_ones_and_add_up(target, output, ensemble):
    model = fit(frame := customers(1500), target, ensemble)
    rows = customers(15, seed=1)[INPUTS]
    found = model.predict(rows, explain=True, **REFERENCE)
    np.testing.assert_allclose(total(found), found[output], atol=1e-5)
    wanted = exact(lambda x: model.predict(x, **REFERENCE)[output], rows, frame[INPUTS][:300])
    contributions = np.column_stack([found[f"contribution_{name}"] for name in INPUTS])
    assert np.corrcoef(contributions.ravel(), wanted.ravel())[0, 1] > 0.98
    predictions = model.predict(frame, **REFERENCE)[output]
    assert abs(found["base_value"][0] - predictions.mean()) < 0.15 * predictions.std()
    alone = model.predict(rows[7], explain=True, **REFERENCE)
    assert alone["contribution_a"][0] == pytest.approx(found["contribution_a"][7], abs=1e-5)


def test_pairs_are_exact_and_blocks_change_nothing(monkeypatch):
    def function(rows):
        x = rows["x"]
        return np.column_stack([x[:, 0] * x[:, 1] + 3 * x[:, 2] + x[:, 3], x[:, 2]])

    rows, background = {"x": np.array([[2.0, 5, 1, 4], [0, 1, 0, 0]])}, {"x": np.zeros((4, 4))}
    wanted = [[[5, 0], [5, 0], [7, 1]], np.zeros((3, 2))]
    for size in (2**22, 1):
        monkeypatch.setattr(memory, "MAX_BLOCK_VALUES", size)
        found = shapley_values(function, rows, background, {"x": np.array([0, 1, 2, 2])})
        np.testing.assert_allclose(found, wanted)


def test_each_target_adds_up_and_many_classes_to_the_predicted_one():
    found = fit(customers(500), ["band", "value"]).predict(
        customers(20, 1), explain=True, **REFERENCE
    )
    chosen = [found[f"band_probability_{x}"][at] for at, x in enumerate(found["band_prediction"])]
    assert len(set(found["band_prediction"])) > 1
    np.testing.assert_allclose(total(found, "band_"), chosen, atol=1e-5)
    np.testing.assert_allclose(total(found, "value_"), found["value_prediction"], atol=1e-4)


def test_a_column_is_credited_with_all_its_features():
    random = np.random.default_rng(0)
    shop, mood = random.integers(60, size=2000), random.choice(["fine", "awful"], 2000)
    frame = pl.DataFrame(
        {
            "shop": [f"s{x}" for x in shop],
            "note": [f"it was {x} on visit {random.integers(900)}" for x in mood],
            "when": np.datetime64("2020-01-01") + random.integers(900, size=2000),
            "y": 3 * np.sin(shop) + 4 * (mood == "fine") + random.normal(size=2000) / 4,
        }
    )
    model = fit(frame, "y", features=None, model=["head"])
    assert Checkpoint.read(model.checkpoint).preprocessor.inputs["x"].target_statistics
    found = model.predict(frame[:200], explain=True, **REFERENCE)
    np.testing.assert_allclose(total(found), found["prediction"], atol=1e-4)
    assert np.corrcoef(found["contribution_shop"], np.sin(shop[:200]))[0, 1] > 0.98
    assert np.corrcoef(found["contribution_note"], mood[:200] == "fine")[0, 1] > 0.95
    assert np.abs(found["contribution_when"]).mean() < 0.2


def test_a_forecast_adds_up_at_each_horizon():
    frame = series()
    future = frame.with_columns(pl.when(pl.col("day") < 397).then("sales").alias("sales"))
    found = fit_series(frame).predict(future, explain=True, history=True, **REFERENCE)
    assert [x for x in found if x.startswith("contrib")] == [
        "contribution_sale",
        "contribution_sales",
    ]
    np.testing.assert_allclose(total(found), found["prediction"], atol=1e-3)


def test_an_array_is_explained_by_feature():
    x = np.random.default_rng(0).normal(size=(400, 3)).astype(np.float32)
    config = {"data": {}, "model": ["head"], "train": TRAIN}
    found = netcli.train(config, (x, 2 * x[:, 1]), **REFERENCE).predict(
        x, explain=True, **REFERENCE
    )
    np.testing.assert_allclose(found["contribution_x_1"], 2 * x[:, 1], atol=0.2)
    assert np.abs(found["contribution_x_0"]).max() < 0.05


@pytest.mark.parametrize("count", [24, 200])
def test_a_checkpoint_holds_no_real_row(count):
    frame = customers(count).drop("plan")
    saved = Checkpoint.read(fit(frame, "value", train={"steps": 1}).checkpoint)
    real = [
        (frame[x.name].to_numpy() - x.mean) / x.std for x in saved.preprocessor.inputs["x"].columns
    ]
    distances = np.abs(saved.arrays["background/0"][:, None] - np.transpose(real)).max(axis=2)
    assert distances.shape == (32, count) and distances.min() > 1e-4


@pytest.mark.parametrize("option", [["--explain"], ["--interval", "0.8"]])
def test_a_checkpoint_says_what_it_lacks(option):
    folder = ROOT / "tests/training"
    old = command("predict", folder / "format_5.npz", folder / "format_2.csv", *option, status=2)
    assert "an earlier netcli did not store them" in old.stderr and not old.stdout
    (frame := customers(100)).write_csv("rows.csv")
    last = fit(frame, "value", train={"steps": 1}).run / "last.npz"
    assert "finished run" in command("predict", last, "rows.csv", *option, status=2).stderr

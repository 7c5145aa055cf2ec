"""Confidence intervals cover the truth, and baselines are the best of the simple rules."""

import numpy as np
import pytest

from netcli.data import Field, Split
from netcli.encoders import ClassTarget, NumberTarget
from netcli.evaluation.intervals import Jackknife, student_t, wilson
from netcli.metrics import MetricTotals
from tests.export.support import REFERENCE, write_table
from tests.honesty import layouts
from tests.support import config_file, netcli, netcli_json

PAIR = ClassTarget(name="y", classes=("a", "b"), frequencies=(0.7, 0.3), positive=1)
NUMBER = NumberTarget(name="y", mean=0, std=1)


def measured(target, names, outputs, expected):
    (totals := MetricTotals(target, names)).add(outputs, expected)
    return totals.result()


def intervals(target, names, outputs, expected, groups=None):
    split = Split({}, {}, np.arange(len(outputs)), groups=None if groups is None else Field(groups))
    jackknife, metrics = Jackknife.of(split, 2**8), measured(target, names, outputs, expected)
    return jackknife.intervals(
        metrics, lambda: MetricTotals(target, names), target, outputs, expected
    )


def draw_classes(random, rows):
    actual = (random.random(rows) < 0.3).astype(np.int32)
    return (2 * actual - 1 + 1.5 * random.normal(size=rows))[:, None], actual


def draw_numbers(random, rows):
    predicted = random.normal(size=(rows, 1))
    return predicted, predicted + random.normal(size=(rows, 1)) / 2


@pytest.mark.parametrize(
    ("target", "names", "draw"),
    [
        (PAIR, ["accuracy", "roc_auc", "average_precision", "f1"], draw_classes),
        (NUMBER, ["rmse", "mae", "r2"], draw_numbers),
    ],
)
@pytest.mark.parametrize("repeats", [1, 4])
def test_about_95_in_100_intervals_cover_the_truth(target, names, draw, repeats):
    random = np.random.default_rng(0)
    truth, covered = measured(target, names, *draw(random, 200_000)), dict.fromkeys(names, 0)
    for _ in range(150):
        groups = np.arange(69).repeat(repeats)
        outputs, expected = (each[groups] for each in draw(random, 69))
        for name, (low, high) in intervals(target, names, outputs, expected, groups).items():
            covered[name] += low <= truth[name] <= high
    assert all(0.89 <= count / 150 < 1 for count in covered.values()), covered


def test_a_perfect_score_is_not_certain():
    actual = (np.arange(69) < 5).astype(np.int32)
    found = intervals(PAIR, ["accuracy", "recall"], actual[:, None] - 0.5, actual)
    assert found["accuracy"] == pytest.approx((0.9473, 1), abs=1e-4)
    assert found["recall"] == wilson(1, 5)


@pytest.mark.parametrize(("freedom", "value"), [(2, 4.303), (4, 2.776), (19, 2.093), (99, 1.984)])
def test_the_quantiles_of_t(freedom, value):
    assert student_t(freedom) == pytest.approx(value, rel=0.02)


def train(data, model="[head]"):
    config = config_file(f"data: {data}\nmodel: {model}\ntrain: {{epochs: 2}}")
    return config, netcli_json("train", config, "--out", "run", *REFERENCE)


def test_a_run_gives_intervals_and_says_that_it_is_no_better():
    layouts.written(layouts.independent)
    config, result = train("{train: rows.csv, target: y, test: 0.2}")
    metrics, ends = result["metrics"]["test"], result["intervals"]["test"]
    assert list(metrics) == list(ends) == ["loss", "accuracy", "roc_auc", "average_precision"]
    assert all(low < metrics[name] < high for name, (low, high) in ends.items())
    assert netcli_json("eval", "run", *REFERENCE)["intervals"] == ends
    printed = netcli("train", config, *REFERENCE)
    assert "does not beat the baseline on the test rows" in printed.stderr
    assert "95% from" in printed.stdout


def test_the_median_is_the_baseline_for_absolute_errors():
    y = np.random.default_rng(0).lognormal(0, 1.5, 2000)
    write_table("rows.csv", {"x": np.arange(1000) / 7, "y": y[:1000]})
    write_table("test.csv", {"x": np.arange(1000) / 7 + 0.01, "y": y[1000:]})
    baseline = train("{train: rows.csv, target: y, test: test.csv, validation: 0}")[1]["baseline"]
    assert baseline["test"]["mae"] == pytest.approx(np.abs(y[1000:] - np.median(y[:1000])).mean())
    assert baseline["test"]["rmse"] == pytest.approx(
        np.sqrt(np.mean((y[1000:] - y[:1000].mean()) ** 2))
    )


@pytest.mark.parametrize(("kind", "rmse"), [("season", 2**0.5), ("walk", 3**0.5), ("noise", 1)])
def test_a_series_has_the_best_of_its_naive_forecasts(kind, rmse):
    noise = np.random.default_rng(0).normal(size=6000)
    season = np.resize([0, 30, 5, -20, 8, 40, -9], 6000)
    write_table(
        "rows.csv", {"y": {"season": season + noise, "walk": noise.cumsum(), "noise": noise}[kind]}
    )
    data = "{train: rows.csv, target: y, test: 0.3, window: {length: 4, horizon: [1, 5]}}"
    _, result = train(data, "[flatten, head]")
    assert result["baseline"]["test"]["rmse"] == pytest.approx(rmse, rel=0.06)

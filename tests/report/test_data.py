"""The report's data agrees with the data files and with other commands."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from netcli.report import collector, importance
from netcli.report.differences import differences
from tests.report.support import REFERENCE, Page, report_data, trained, write_table
from tests.support import netcli_json

LEARN = "train: {epochs: 15, optimizer: {adam: 0.1}}"


def noise(rows=200):
    return np.random.default_rng(0).normal(size=rows).round(3)


@pytest.mark.parametrize("test", ["0.5", "rows.csv"])
def test_the_worst_rows_are_the_mislabelled_ones_with_their_raw_values(test):
    x, flipped = np.sign(noise()) * 2 + noise(), range(3, 200, 20)
    labels = ["up" if (value > 0) != (n in flipped) else "down" for n, value in enumerate(x)]
    labels[0] = ""  # a row that is dropped moves all the others
    write_table({"id": [f"{n:04}" for n in range(200)], "x": x.round(3), "y": labels})
    result = trained(f"data: {{train: rows.csv, target: y, id: id, test: {test}}}\n{LEARN}")
    found, lines = report_data(), Path("rows.csv").read_text().splitlines()
    assert {name: score.metrics for name, score in found.scores.items()} == result["metrics"]
    worst = found.worst_rows[0].rows
    wrong = (1 - result["metrics"]["test"]["accuracy"]) * found.scores["test"].rows
    assert (found.split, len(worst)) == ("test", round(wrong)) and worst
    for each in worst:
        assert int(each.ids["id"]) in flipped
        cells = [each.ids["id"], each.values["x"], each.outcome["actual"]]
        assert lines[int(each.ids["line"]) - 1] == ",".join(cells)
    confidences = [float(each.outcome["confidence"].rstrip("%")) for each in worst]
    assert confidences == sorted(confidences, reverse=True) and confidences[0] > confidences[-1]


def test_the_important_columns_are_found_among_many(monkeypatch):
    monkeypatch.setattr(importance, "MAX_COLUMNS", 9)
    values = np.random.default_rng(0).normal(size=(30, 400)).round(3)
    columns = {f"c{at}": column for at, column in enumerate(values)}
    write_table(columns | {"y": 2 * columns["c17"] + columns["c26"]})
    trained(f"data: {{train: rows.csv, target: y, validation: 0.5}}\n{LEARN}")
    ranked = list(report_data().importance.increases)
    assert (ranked[:2], len(ranked)) == (["c17", "c26"], 9)


def test_importance_is_by_the_users_columns_and_residuals_in_their_units(monkeypatch):
    city = np.random.default_rng(1).integers(4, size=400)
    columns = {"noise": noise(400), "city": np.array(list("abcd"))[city], "weak": noise(800)[400:]}
    write_table(columns | {"y": 5000 + 1000 * (city % 2) + 200 * columns["weak"]})
    trained(f"data: {{train: rows.csv, target: y, validation: 0.5}}\n{LEARN}")
    found = report_data()
    increases = {name: rise for name, (rise, _) in found.importance.increases.items()}
    # Shuffling a term of a sum raises the squared error by twice that term's variance.
    total = 500**2 + 200**2
    expected = {"city": 2 * 500**2 / total, "weak": 2 * 200**2 / total, "noise": 0}
    assert list(increases) == list(expected) and increases == pytest.approx(
        expected, rel=0.3, abs=0.01
    )
    assert report_data().importance == found.importance
    errors = found.residuals[0].predicted - found.residuals[0].actual
    assert np.abs(errors).mean() == pytest.approx(found.scores["validation"].metrics["mae"])
    worst = float(found.worst_rows[0].rows[0].outcome["error"])
    assert abs(worst) == pytest.approx(np.abs(errors).max(), abs=0.06)
    monkeypatch.setattr(collector, "MAX_SAMPLED_ROWS", 50)
    assert report_data().importance.rows == 50


def test_series_rows_are_identified_by_time_and_known_columns_are_shuffled_whole():
    promotion = (noise() > 0).astype(int)
    sales = 10.0 * promotion + noise(400)[200:] / 10
    sales[-1] = 99
    write_table({"day": range(1000, 1200), "promotion": promotion, "sales": sales})
    window = "{length: 3, horizon: 1, time: day, known: [promotion], plain: true}"
    data = f"data: {{train: rows.csv, target: sales, window: {window}, test: 0.2}}"
    trained(f"{data}\nmodel: [flatten, head]\n{LEARN}")
    found = report_data()
    worst = found.worst_rows[0].rows[0]
    assert (worst.ids, float(worst.outcome["actual"])) == ({"day": "1198", "line": "200"}, 99)
    assert found.importance.increases["promotion"][0] > 1 > found.importance.increases["sales"][0]


def test_each_image_matches_its_path():
    for number in range(24):
        Path(folder := f"photos/{'ab'[number % 2]}").mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(number).integers(200, size=(6, 6, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(f"{folder}/{number}.png")
    trained("data: {train: photos, test: 0.5}\nmodel: [flatten, head]\ntrain: {steps: 1}")
    found = report_data()
    assert found.worst_rows[0].rows and not found.importance
    for each in found.worst_rows[0].rows:
        assert each.ids["path"].startswith(each.outcome["actual"])
        np.testing.assert_equal(each.image, np.array(Image.open(f"photos/{each.ids['path']}")))


def test_array_rows_are_identified_by_index():
    np.savez("rows.npz", x=noise().reshape(100, 2), y=noise(100) * 50)
    trained("data: {train: rows.npz, test: 0.3}\ntrain: {steps: 1}")
    for each in report_data().worst_rows[0].rows:
        expected = noise(100)[int(each.ids["index"])] * 50
        assert float(each.outcome["actual"]) == pytest.approx(expected, abs=0.01)


def test_labels_match_those_of_predict():
    labels = {"a": [1, 1, 0, 0] * 10, "b": [1, 0, 1, 0] * 10}
    write_table({"id": range(40), "x": noise(40), **labels})
    data = "data: {train: rows.csv, target: [a, b], id: id, task: multilabel, test: 0.5}"
    trained(data + "\ntrain: {steps: 2}")
    answers = netcli_json("predict", "run", "rows.csv", *REFERENCE)["predictions"]
    worst = report_data().worst_rows[0].rows
    assert worst and "false alarms" in Page("run").texts
    for each in worst:
        row = int(each.ids["id"])
        predicted = answers[row]["prediction"].replace(";", "; ") or "(none)"
        assert each.outcome == {
            "actual": ["a; b", "a", "b", "(none)"][row % 4],
            "predicted": predicted,
        }
        assert predicted != each.outcome["actual"]


def test_differences_between_configs():
    first = {"data": {"ignore": ["a"]}, "model": [{"dense": {"units": 4}}, "head"], "seed": 0}
    second = {"data": {"ignore": []}, "model": [{"dense": {"units": 8}}, "relu", "head"], "seed": 0}
    first["optimizer"], second["optimizer"] = {"adam": {"lr": 1}}, {"sgd": {"lr": 1}}
    assert {key: list(values) for key, values in differences([first, second])} == {
        "data.ignore": [["a"], []],
        "model.0.dense.units": [4, 8],
        "model.1": ["head", "relu"],
        "model.2": [None, "head"],
        "optimizer": [{"adam": {"lr": 1}}, {"sgd": {"lr": 1}}],
    }

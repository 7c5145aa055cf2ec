import csv
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from netcli.inference.csv_output import escape_formula
from tests.model.support import refusal, trained
from tests.support import ROOT, netcli, netcli_json

REFERENCE = "--device", "reference"
QUICK = "\ntrain: {steps: 40, optimizer: {adam: 0.1}}"


def table(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows] if header else rows)
    return name


def predicted(run, data, *flags):
    return list(
        csv.DictReader(io.StringIO(netcli("predict", run, data, *flags, *REFERENCE).stdout))
    )


def column(rows, name):
    return [float(row[name]) for row in rows]


ROWS = [(i % 3, ["Oslo", "Lima"][i % 2], [-1, 2, 10][i % 3]) for i in range(90)]


@pytest.fixture
def run():
    table("train.csv", "a,b,y", ROWS)
    return trained("data: {train: train.csv, target: y, features: [a, b]}" + QUICK)["run"]


def test_predictions_are_in_the_users_labels_and_need_only_the_checkpoint(run):
    Path("train.csv").rename("moved.csv")
    rows = predicted(run, "moved.csv")
    assert list(rows[0]) == ["prediction", "probability_-1", "probability_2", "probability_10"]
    assert [row["prediction"] for row in rows] == [str(y) for _, _, y in ROWS]
    assert sum(float(cell) for cell in list(rows[0].values())[1:]) == pytest.approx(1)


def test_columns_match_by_name_or_else_by_position(run):
    expected = predicted(run, "train.csv")
    assert (
        predicted(run, table("new.csv", "b,extra,a", [(b, "?", a) for a, b, _ in ROWS])) == expected
    )
    assert predicted(run, table("new.csv", "", [row[:2] for row in ROWS])) == expected
    assert predicted(run, table("new.csv", "", ROWS)) == expected
    assert predicted(run, table("new.csv", "a,b", [ROWS[4][:2]])) == [expected[4]]
    lacking = table("new.csv", "a", [[1], [2]])
    assert "lacks `b`" in netcli("predict", run, lacking, *REFERENCE, status=2).stderr


def test_unseen_and_missing_values_get_a_prediction(run):
    rows = predicted(run, table("new.csv", "a,b", [(1, "Pune"), ("", "Oslo"), (1e30, "")]))
    assert np.isfinite(column(rows, "probability_2")).tolist() == [True] * 3


def test_ids_are_written_back_as_given_and_stay_text():
    ids = ["007", "07", "7", "=1+1", "-2", "@a", "a,b", "größe"]
    table("train.csv", "=key,a,y", [(key, i, ["+x", "-"][i % 2]) for i, key in enumerate(ids)])
    run = trained("data: {train: train.csv, target: y, id: =key}" + QUICK)["run"]
    rows = predicted(run, "train.csv")
    assert [row["'=key"] for row in rows] == [*ids[:3], "'=1+1", "-2", "'@a", *ids[6:]]
    assert {row["prediction"] for row in rows} <= {"'+x", "-"}
    records = netcli_json("predict", run, "train.csv", *REFERENCE)["predictions"]
    assert [record["=key"] for record in records] == ids


@pytest.mark.parametrize("cell", ["=A1", "+A1", "-1+1", "@SUM(A1)", "\t=1", "\r=1"])
def test_a_spreadsheet_formula_is_escaped(cell):
    assert escape_formula(cell) == f"'{cell}"


def test_a_threshold_applies_to_both_predict_and_eval():
    random = np.random.default_rng(0)
    rows = [(x, "yes" if x + random.normal() > 1 else "no") for x in random.normal(size=200)]
    run = trained(f"data: {{train: {table('t.csv', 'x,y', rows)}, target: y}}" + QUICK)["run"]
    found = predicted(run, "t.csv", "--threshold", 0.1)
    chosen = [row["prediction"] == "yes" for row in found]
    assert chosen == [share >= 0.1 for share in column(found, "probability_yes")]
    assert sum(chosen) > 2 * sum(row["prediction"] == "yes" for row in predicted(run, "t.csv"))
    scores = netcli_json("eval", run, "--data", "t.csv", "--threshold", 0.1, *REFERENCE)
    assert np.sum(scores["confusion_matrix"], 0)[1] == sum(chosen)
    assert scores["by_class"]["yes"]["rows"] == sum(y == "yes" for _, y in rows)
    printed = netcli("eval", run, *REFERENCE).stdout
    assert "precision   recall" in printed
    assert "true classes down" in printed


def test_options_that_do_not_apply_are_refused(run):
    for flags, words in [
        (["--threshold", 0.3], "between two classes"),
        (["--history"], "`window`"),
        (["--output", "hed_1"], "did you mean `head_1`?"),
        (["-o", "train.csv"], "would overwrite"),
        (["-o", "nowhere/out.csv"], "cannot write"),
    ]:
        assert words in netcli("predict", run, "train.csv", *flags, *REFERENCE, status=2).stderr


def test_a_failure_leaves_the_old_output_intact(run):
    Path("out.csv").write_text("old")
    bad = table("new.csv", "a,b", [(1, "Oslo"), ("one", "Oslo"), (2, "Lima")])
    netcli("predict", run, bad, "-o", "out.csv", *REFERENCE, status=2)
    assert [path.read_text() for path in Path().glob("out.*")] == ["old"]


def test_several_targets_in_their_own_units():
    data = ROOT / "data/penguins.csv"
    run = trained(f"data: {{train: {data}, target: [species, body_mass_g]}}" + QUICK)["run"]
    rows = predicted(run, data)
    assert list(rows[0])[:2] == ["species_prediction", "species_probability_Adelie"]
    assert len(rows) == 344
    assert np.mean(column(rows, "body_mass_g_prediction")) == pytest.approx(4200, rel=0.05)


def test_labels_are_joined():
    rows = [(a, b, a, b) for a in (0, 1) for b in (0, 1)] * 10
    data = f"data: {{train: {table('t.csv', 'a,b,p,q', rows)}, target: [p, q], task: multilabel}}"
    found = predicted(trained(data + QUICK)["run"], "t.csv")
    assert [row["prediction"] for row in found[:4]] == ["", "q", "p", "p;q"]


def test_named_outputs_keep_their_shapes_and_random_layers_give_their_mean():
    np.save("rows.npy", x := np.random.default_rng(0).normal(size=(9, 2, 3)).astype("float32"))
    text = """data: {train: rows.npy}
model:
  - {expr: "x + random_normal(x.shape, mean=2) + random_uniform(x.shape)", as: file}
  - {dense: 3, as: rebuilt}
  - {expr: "mean((rebuilt - x)**2, axis=[1, 2])", as: anomaly}
loss: anomaly"""
    run = trained(text + QUICK)["run"]
    netcli(
        "predict", run, "rows.npy", "--output=file", "--output=rebuilt", "-o", "o.npz", *REFERENCE
    )
    with np.load("o.npz") as arrays:
        np.testing.assert_allclose(arrays["file"], x + 2.5, rtol=1e-5)
        expected = np.mean((arrays["rebuilt"] - x) ** 2, (1, 2))
    assert column(predicted(run, "rows.npy"), "prediction") == pytest.approx(expected, rel=1e-5)
    assert list(predicted(run, "rows.npy", "--output", "file")[0]) == [
        f"file_{i}" for i in range(6)
    ]


def test_a_series_is_forecast_past_its_end():
    days = np.datetime64("2024-01-01") + np.arange(40)
    rows = [
        (shop, day, base + i) for shop, base in (("a", 0), ("b", 99)) for i, day in enumerate(days)
    ]
    window = "{length: 2, horizon: [1, 3], time: day, series: shop}"
    table("t.csv", "shop,day,y", rows)
    text = f"data: {{train: t.csv, target: y, window: {window}, validation: 0}}\n"
    text += "model: [flatten, head]\ntrain: {steps: 400, optimizer: {adam: 0.1}, schedule: cosine}"
    run = trained(text)["run"]
    found = predicted(run, "t.csv")
    assert [(row["series"], row["origin"], row["time"], row["horizon"]) for row in found] == [
        (shop, "2024-02-09", day, horizon)
        for shop in "ab"
        for day, horizon in (("2024-02-10", "1"), ("2024-02-12", "3"))
    ]
    assert column(found, "prediction") == pytest.approx([40, 42, 139, 141], abs=0.3)
    assert len(predicted(run, "t.csv", "--history")) == 2 * 39 * 2


def test_a_dates_format_reaches_the_window():
    rows = [(f"{day:02}/01/2024", day) for day in range(1, 12)]
    keys = "window: {length: 2, time: day}, columns: {day: {type: date, format: '%d/%m/%Y'}}"
    data = f"data: {{train: {table('t.csv', 'day,y', rows)}, target: y, validation: 0, {keys}}}"
    run = trained(data + "\nmodel: [gru: 2, head]" + QUICK)["run"]
    assert predicted(run, "t.csv")[0]["time"] == "2024-01-12"


def test_images_are_predicted_upright_by_their_folders_names():
    upright = np.zeros((8, 8), np.uint8)
    upright[:4] = 255
    for name, pixels in (("1", upright), ("2", upright[::-1]), ("10", upright.T)):
        Path("images", name).mkdir(parents=True)
        Image.fromarray(pixels).save(f"images/{name}/a.png")
    text = "data: {train: images, validation: 0}\nmodel: [flatten, head]" + QUICK
    run, sideways = trained(text)["run"], Image.Exif()
    sideways[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save("photo.jpg", exif=sideways)
    found = [(row["path"], row["prediction"]) for row in predicted(run, "images")]
    assert sorted(found) == [(f"{name}/a.png", name) for name in ("1", "10", "2")]
    assert predicted(run, "photo.jpg")[0]["prediction"] == "1"
    assert "is for a table" in refusal(text.replace("validation", "target: label, validation"))

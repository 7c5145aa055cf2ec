"""Which windows each split gets, and what they are scored against."""

import numpy as np
import polars as pl
import pytest

from netcli.data import backtest
from netcli.errors import InputError
from tests.data.support import load, load_new, prediction_chunks, table
from tests.forecasts.support import REFERENCE, WINDOW, fit, shops
from tests.support import netcli, netcli_json


def scored(dataset, split):
    """Each window's targets in the user's units, with None for those that do not count."""
    (target,) = dataset.preprocessor.targets
    values, is_known = target.observed(split.targets[target.name].at(split.positions))
    return np.where(is_known, target.inverse_transform(values).round(), None).tolist()


def counting(count, **keys):
    window = {"length": 4, "horizon": "1..2", "season": 1}
    return load(table("y", [[x] for x in range(count)]), target="y", window=window, **keys)


def test_only_a_splits_own_targets_count_and_a_refit_learns_them_all():
    dataset = counting(20, validation=0.15, test=0.15)
    assert scored(dataset, dataset.train)[-2:] == [[12, 13], [13, None]]
    assert scored(dataset, dataset.validation) == [[14, 15], [15, 16], [16, None]]
    assert scored(dataset, dataset.test) == [[17, 18], [18, 19], [19, None]]
    assert scored(dataset, dataset.whole)[-7:] == [[x, x + 1] for x in range(13, 19)] + [[19, None]]


def test_with_enough_windows_only_whole_ones_are_scored():
    dataset = counting(400, test=0.1)
    assert scored(dataset, dataset.test) == [[x, x + 1] for x in range(360, 399)]


def test_every_series_is_held_out_from_its_own_end_even_when_thinned(monkeypatch):
    monkeypatch.setattr(backtest, "MAX_SCORED_VALUES", 10)
    rows = [[shop, t, t % 5] for shop in range(1, 41) for t in range(30 + 7 * shop)]
    window = {"horizon": "1..3", "time": "t", "series": "shop"}
    dataset = load(table("shop,t,y", rows), target="y", window=window, test=0.1)
    origins = dataset.test.origins.at(dataset.test.positions)
    assert 40 <= len(origins) < 60 and dataset.warnings == []
    by_name = sorted(rows, key=lambda row: str(row[0]))
    assert len({by_name[at][0] for at in origins}) == 40


@pytest.mark.parametrize("before", [[0] * 30, list(range(30))], ids=["constant", "changing"])
def test_test_rows_have_no_say_in_training_or_validation(before):
    def arrays(latest):
        values = [*before, 3, 1, 4, 1, 5, *latest]
        path = table("y", [[x] for x in values])
        dataset = load(path, target="y", window={"horizon": "1..3"}, validation=0.125, test=0.125)
        return [
            field.at(split.positions).tolist()
            for split in (dataset.train, dataset.validation)
            for field in (*split.inputs.values(), *split.targets.values())
        ]

    assert arrays([1, 2, 1, 2, 1]) == arrays([900, 0, 500, -70, 1])


def test_a_missing_date_is_a_gap():
    rows = [[f"2024-01-{day:02}", day] for day in range(1, 31) if day != 28]
    window = {"length": 4, "horizon": "1..2", "time": "day"}
    dataset = load(table("day,y", rows), target="y", window=window)
    assert scored(dataset, dataset.train)[-3:] == [[27, None], [None, 29], [30, None]]
    assert ("gaps", "1 missing time, not read as 0") in dataset.summary
    (chunk,) = prediction_chunks("train.csv", dataset)
    values, flags = chunk.split.inputs_at(chunk.split.positions)["x"][0].T
    assert flags.tolist() == [0, 1, 0, 0]
    assert (values * dataset.preprocessor.targets[0].std).round().tolist() == [27, 27, 29, 30]


def test_a_long_gap_takes_little_room():
    rows = [[t, t % 3] for t in (*range(50), *range(10**8, 10**8 + 50))]
    dataset = load(table("t,y", rows), target="y", window={"length": 6, "time": "t"})
    assert dataset.train.source_rows < 130


def test_a_file_without_the_history_gets_no_score():
    dataset = counting(40)
    with pytest.raises(InputError, match="a score takes 3 rows of a series"):
        load_new(table("y", [[40], [41]], "new.csv"), dataset.preprocessor)


def test_scores_by_horizon_and_series_agree_with_the_forecasts():
    frame = shops(days=100).drop("holiday")
    model = fit(frame, window={"known": [], "length": 21}, test=0.2, steps=2)
    found = netcli_json("eval", model.run, "--device", "reference")
    made = model.predict(frame, history=True, **REFERENCE).to_polars()
    actual = frame.select(series="shop", time=pl.col("day").cast(str), sales="sales")
    made = made.filter(pl.col("origin").is_between(pl.lit("2024-03-20"), pl.lit("2024-04-02")))
    scales = frame.group_by(series="shop").agg(scale=pl.col("sales").head(80).diff(7).abs().mean())
    error = (pl.col("prediction") - pl.col("sales")).abs()
    made = made.join(actual, ["series", "time"]).join(scales, "series")
    made = made.with_columns(
        mase=error / pl.col("scale"), smape=200 * error / (pl.col("prediction") + pl.col("sales"))
    )
    for name in ("mase", "smape"):
        assert found["metrics"][name] == pytest.approx(made[name].mean(), 1e-4)
        for key in ("horizon", "series"):
            wanted = {str(x): y for x, y in made.group_by(key).agg(pl.mean(name)).rows()}
            assert {x: y[name] for x, y in found[f"by_{key}"].items()} == pytest.approx(
                wanted, 1e-4
            )
    by_series = [*found["by_series"].values()]
    assert by_series == sorted(by_series, key=lambda each: -each["mase"])
    assert np.mean([x["baseline_mase"] for x in by_series]) == pytest.approx(
        found["baseline"]["mase"]
    )
    assert (
        "a repeat of the last 7 rows" in netcli("eval", model.run, "--device", "reference").output
    )


@pytest.mark.parametrize("folds", [1, 2])
def test_after_a_refit_no_row_of_the_file_is_unseen(folds):
    model = fit(
        shops(),
        steps=2,
        ensemble={"folds": folds, "refit": 1},
        test=0.1,
        validation=0.1 * (folds == 1),
    )
    found = netcli_json("eval", model.run, "--data", "train.csv", "--device", "reference")
    assert found["seen_rows"] == found["rows"]


@pytest.mark.parametrize("horizon", ["1..3", ["1..2", 3], [1, 2, 3]])
def test_horizons_as_ranges(horizon):
    shops().write_csv("train.csv")
    dataset = load("train.csv", target="sales", window=WINDOW | {"horizon": horizon})
    assert dataset.preprocessor.window.horizons == (1, 2, 3)

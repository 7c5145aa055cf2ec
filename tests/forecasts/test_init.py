"""What `netcli init` writes for a forecast, and the layouts that it reads."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.autoconfig.support import init, train
from tests.forecasts.support import shops, without_future
from tests.support import netcli

VALUES = (np.arange(120).reshape(3, 40) % 7 + [[1], [100], [10_000]]).tolist()
MONTHS = (np.datetime64("2020-01") + np.arange(40)).astype(str).tolist()


def write(rows, separator=","):
    Path("table.csv").write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return "table.csv"


def forecasts(file):
    netcli("train", "config.yaml", "--set=train.steps=2", "--device=reference", "--out=run")
    netcli("predict", "run", file, "-o", "ahead.csv", "--device=reference")
    return (
        pl.read_csv("ahead.csv", infer_schema=False).group_by("series", maintain_order=True).first()
    )


def test_the_calendar_and_the_columns_that_go_on_are_known():
    without_future(shops()).with_columns(site=pl.col("shop").str.len_chars() % 2).write_csv(
        "shops.csv"
    )
    report, data = init("shops.csv", "--target", "sales", "--horizon", "1..7")
    assert (data.window.known, data.window.series) == (("day", "holiday"), "shop")
    assert (data.window.season, data.window.horizon) == (7, tuple(range(1, 8)))
    assert report["roles"]["site"] == "input" and "horizon: 1..7" in Path("config.yaml").read_text()
    assert "mase" in train()


def test_a_series_with_no_target_does_not_make_a_column_known():
    frame = shops().with_columns(pl.when(pl.col("shop") != "shop 5").then("sales").alias("sales"))
    frame.write_csv("shops.csv")
    options = "shops.csv", "--target", "sales", "--horizon", "1..7", "--force"
    report, data = init(*options)
    assert data.window.known == ("day",) and "--known" in report["notes"][-1]
    assert init(*options, "--known", "holiday")[1].window.known == ("day", "holiday")


@pytest.mark.parametrize("horizon", ["0", "5..1", "1..", "1..9999999", "a"])
def test_a_bad_horizon(horizon):
    assert "such as 1..48" in netcli("init", "x.csv", "--horizon", horizon, status=2).stderr


@pytest.mark.parametrize(
    ("rows", "time"),
    [
        ([["month", *"abc"], *zip(MONTHS, *VALUES, strict=True)], "2023-05"),
        ([["month", "a", "b", "value"], *zip(MONTHS, *VALUES, strict=True)], "2023-05"),
        ([[*"abc"], *zip(*VALUES, strict=True)], "41"),
        ([["name", *MONTHS], *([x, *y] for x, y in zip("abc", VALUES, strict=True))], "2023-05"),
        (
            [
                ["name", *(f"d_{x}" for x in range(1, 41))],
                *([x, *y] for x, y in zip("abc", VALUES, strict=True)),
            ],
            "41",
        ),
    ],
    ids=["columns", "one named value", "no times", "rows", "numbered steps"],
)
def test_a_column_or_a_row_for_each_series(rows, time):
    init(write(rows), "--horizon", "1..3")
    found = forecasts("table.csv")
    assert found["series"][:2].to_list() == ["a", "b"] and set(found["time"]) == {time}
    np.testing.assert_allclose(found["prediction"].cast(float), [4, 103, 10_003], atol=4)


def test_rows_of_unequal_length_with_decimal_commas_and_facts():
    cells = [[f"{x},5" for x in row] for row in VALUES]
    cells[1][30:] = [""] * 10
    rows = [[x, kind, *y] for x, kind, y in zip("abc", ["big", "big", "small"], cells, strict=True)]
    report, data = init(write([["name", "kind", *MONTHS], *rows], ";"), "--horizon", "1..3")
    assert (data.window.series, report["roles"]["kind"]) == ("name", "input")
    assert forecasts("table.csv")["time"].to_list() == ["2023-05", "2022-07", "2023-05"]


def test_a_wide_model_also_reads_a_row_for_each_series_and_time():
    init(write([["month", *"abc"], *zip(MONTHS, *VALUES, strict=True)]), "--horizon", "1..3")
    pl.DataFrame({"month": MONTHS, "series": "new", "value": 55}).write_csv("long.csv")
    assert forecasts("long.csv").row(0) == ("new", "2023-04", "2023-05", "1", "55.0")


def test_intermittent_demand_is_forecast_by_its_mean():
    demand = np.random.default_rng(0).poisson(0.3, (200, 1)).tolist()
    init(write([["demand"], *demand]), "--horizon", "1..3")
    assert "loss: mse" in Path("config.yaml").read_text()


def test_series_keep_the_files_order_and_a_column_of_notes_is_left_out():
    init(write([["month", *"cab"], *zip(MONTHS, *VALUES, strict=True)]), "--horizon", "1..3")
    write([["month", *"cab", "notes"], *zip(MONTHS, *VALUES, ["week 1"] * 40, strict=True)])
    assert forecasts("table.csv")["series"].to_list() == [*"cab"]


def test_free_text_stays_an_input():
    words = np.random.default_rng(0).choice(["rain", "busy", "late", "van", "quiet"], (200, 8))
    shops([20]).with_columns(note=pl.Series(map(" ".join, words))).write_csv("shops.csv")
    report, _ = init("shops.csv", "--target", "sales", "--horizon", "1..3")
    assert (report["columns"][-1]["type"], report["roles"]["note"]) == ("text", "input")
    assert "mase" in train()

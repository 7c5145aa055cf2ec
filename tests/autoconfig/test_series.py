"""When `netcli init` takes a table for a series, and what it then writes."""

import numpy as np
import pytest

from tests.autoconfig.support import ROWS, days, init, noise, table, train, walk
from tests.support import netcli, netcli_json

SHUFFLED = np.random.default_rng(0).permutation(ROWS)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["rising", "falling"])
def test_dates_and_a_target_that_follows_itself(order):
    report, data = init(table({"day": days()[order], "level": walk(0)[order]}))
    assert (report["kind"], data.window.time, data.window.horizon) == ("series", "day", (1,))
    assert "--kind table" in " ".join(report["notes"])
    assert "rmse" in train()


def test_calendar_columns():
    hours = np.arange(ROWS)
    columns = {"No": hours + 1, "month": 1 + hours // 744, "day": 1 + hours // 24}
    columns |= {"hour": hours % 24, "level": ["NA", *walk(0)[1:]], "wind": noise(1)}
    report, data = init(table(columns), "--target", "level")
    assert (report["kind"], data.window.time) == ("series", None)
    assert [name for name, role in report["roles"].items() if role == "input"] == ["hour", "wind"]
    assert "rmse" in train()


@pytest.mark.parametrize("options", [[], ["--time", "Date"]])
def test_a_date_and_a_time_of_day_in_separate_columns(options):
    hours = (np.datetime64("2004-03-10T18") + np.arange(ROWS)).tolist()
    columns = {"Date": [f"{x:%d/%m/%Y}" for x in hours], "Time": [f"{x:%H.%M.%S}" for x in hours]}
    report, data = init(table(columns | {"level": walk(0)}), *options)
    assert (report["kind"], data.window.time, data.window.series) == ("series", None, None)
    assert (report["columns"][1]["type"], report["roles"]["Time"]) == ("time", "input")


def test_series_may_follow_one_another_in_the_file():
    columns = {"day": [*days(), *days()], "shop": ["a"] * ROWS + ["b"] * ROWS}
    assert init(table(columns | {"sales": [*walk(0), *walk(1)]}))[1].window.series == "shop"


def test_several_series_are_told_apart():
    columns = {"day": days().repeat(2), "rain": np.arange(2 * ROWS) // 7 % 2}
    columns |= {"shop": ["a", "b"] * ROWS, "sales": np.column_stack([walk(0), walk(1)]).ravel()}
    _, data = init(table(columns), "--horizon", "1", "--horizon", "3")
    assert (data.window.series, data.window.horizon) == ("shop", (1, 3))
    assert netcli_json("check", "config.yaml")["layers"][-1]["shape"] == [2]
    assert "rmse" in train()


@pytest.mark.parametrize(
    "columns",
    [
        {"day": days(), "level": noise(0)},
        {"day": days()[SHUFFLED], "level": walk(0)[SHUFFLED]},
        {"day": days()[np.argsort(walk(0))], "level": np.sort(walk(0))},
        {"size": noise(1), "level": np.sort(noise(0))},
        {"day": days(), "level": np.where(walk(0) > 0, "high", "low")},
        {"day": days(20_000)[np.cumsum(1 + np.arange(ROWS) % 3 * 40)], "level": walk(0)},
        {"day": days().repeat(2), "shop": ["a", "b"] * ROWS, "level": noise(0, 400) + [0, 9] * 200},
    ],
    ids=[
        "noise",
        "shuffled",
        "ranked",
        "sorted by target",
        "classes",
        "uneven steps",
        "shops that only differ",
    ],
)
def test_what_is_no_series(columns):
    assert init(table(columns))[0]["kind"] == "table"


def test_the_user_has_the_last_word():
    assert init(table({"day": days(), "level": walk(0)}), "--kind", "table")[1].window is None
    _, data = init(table({"level": noise(0)}), "--kind", "series", "--force")
    assert data.window.length > 1
    file = table({"step": np.arange(ROWS)[::-1], "state": ["on", "off", "off", "on"] * 50})
    assert init(file, "--time", "step", "--force")[1].window.time == "step"
    assert "accuracy" in train()


def test_uneven_dates_still_order_a_series_that_is_asked_for():
    uneven = days(20_000)[np.cumsum(1 + np.arange(ROWS) % 3 * 40)][::-1]
    assert init(table({"day": uneven, "level": walk(0)}), "--horizon", "2")[1].window.time == "day"


def test_a_horizon_beyond_the_rows():
    file = table({"day": days(), "level": walk(0)})
    assert "too short" in netcli("init", file, "--horizon", "100", status=2).stderr

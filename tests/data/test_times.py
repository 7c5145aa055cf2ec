"""The forms of dates, in training and in new rows, and the times of forecasts."""

from datetime import date, timedelta

import numpy as np
import pytest

from netcli.checkpoints.migrations import migrate
from netcli.data.kinds import independent
from netcli.errors import InputError
from tests.data.support import (
    column_summary,
    inputs,
    load,
    load_error,
    load_new,
    prediction_chunks,
    table,
)

WINDOW = {"length": 2, "time": "t"}


def days(count, form="%Y-%m-%d", first=date(2023, 1, 1), step=1):
    return [(first + timedelta(step * row)).strftime(form) for row in range(count)]


def months(count, form):
    return [date(2000 + row // 12, 1 + row % 12, 1).strftime(form) for row in range(count)]


def file_of(times, name="train.csv"):
    return table("t,y", [(time, row % 7 / 4) for row, time in enumerate(times)], name)


def series(times, **keys):
    return load(file_of(times), target="y", window=WINDOW, **keys)


def predicted(dataset, times):
    return prediction_chunks(file_of(times, "new.csv"), dataset)


def features(dataset, times):
    return np.concatenate([inputs(chunk.split) for chunk in predicted(dataset, times)])


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (days(151, "%Y%m%d"), "20230601"),
        (months(24, "%Y%m"), "200201"),
        (range(44_927, 44_958), "2023-02-01"),
        ([44_927, 44_958, 44_986, 45_017], "2023-05-01"),
        ([44_927 + hour / 24 for hour in range(30)], "2023-01-02 06:00:00"),
        (range(1_672_531_200, 1_672_567_200, 3600), "1672567200"),
        ([1_672_531_200_000, 1_675_209_600_000, 1_677_628_800_000], "1680307200000"),
        (days(30, "%m/%d/%y", date(1969, 12, 20)), "1970-01-19"),
        (months(14, "%b-%y"), "2001-03"),
        (range(100001, 100013), "100013"),
        (range(20230101, 20230140), "20230140"),
        (months(24, "%b %Y"), "2002-01"),
        (months(14, "%B %Y"), "2001-03"),
        (days(20, "%d %b %Y"), "2023-01-21"),
        ([f"{1980 + row // 4}-Q{1 + row % 4}" for row in range(7)], "1981-Q4"),
        (["Q3 1960", "Q4 1960", "Q1 1961"], "1961-Q2"),
        (["1901-12-29", "1901-12-30", "1901-12-31"], "1902-01-01"),
        ([f"1950-06-01T0{hour}:30:00-05:00" for hour in range(4)], "1950-06-01T04:30:00-05:00"),
        (["3500-01-01", "3500-01-02", "3500-01-03"], "3500-01-04"),
        (["0850-10", "0850-11", "0850-12"], "0851-01"),
        (["0850-Q1", "0850-Q2", "0850-Q3"], "0850-Q4"),
        (["2023-11-30", "2023-12-30", "2024-01-30"], "2024-02-29"),
        (np.busday_offset("2023-01-02", np.arange(15)), "2023-01-23"),
        (days(5, first=date(2023, 1, 2)), "2023-01-07"),
    ],
)
def test_a_forecast_continues_the_calendar(times, following):
    dataset = series(times)
    (chunk,) = predicted(dataset, times)
    assert (chunk.times, chunk.warnings, dataset.warnings) == ([[following]], [], [])


@pytest.mark.parametrize("year", ["2023", "0850"])
def test_digits_with_a_format_are_continued_as_digits(year):
    times = [f"{year}01{day:02}" for day in range(1, 32)]
    dataset = series(times, columns={"t": {"type": "date", "format": "%Y%m%d"}})
    assert predicted(dataset, times)[0].times == [[f"{year}0201"]]


def test_a_time_that_is_typed_as_a_number_is_one():
    times = range(44_927, 44_958)
    assert predicted(series(times, columns={"t": "number"}), times)[0].times == [["44958"]]


@pytest.mark.parametrize("keys", [{}, {"columns": {"t": {"type": "date", "format": "%d/%m/%y"}}}])
def test_a_split_by_time_follows_the_century(keys):
    path = table(
        "t,x,y", [(f"25/12/{year % 100:02}", year, 0.5 * year) for year in range(1960, 2010)]
    )
    dataset = load(path, target="y", shape=1, split={"time": "t"}, test=0.04, **keys)
    assert inputs(dataset.test).tolist() == [[2008], [2009]]


def test_a_released_checkpoint_keeps_the_century_of_its_times():
    stored = {"inputs": {}, "targets": [], "layout": {"time_format": "%d/%m/%y"}}
    migrate({"format_version": 3, "encoders": stored, "spec": {}})
    assert stored["layout"]["time_format"] == "%d/%m/%y from 1970"


def test_working_days_in_a_zone_have_no_gaps():
    times = [f"{day}T00:00+01:00" for day in np.busday_offset("2023-01-02", np.arange(15))]
    assert series(times).warnings == []


def test_times_that_were_numbers_stay_numbers():
    weeks = range(202301, 202353)
    assert predicted(series(weeks), weeks[:12])[0].times == [["202313"]]


@pytest.mark.parametrize(
    ("trained", "form", "first"),
    [
        ("%d/%m/%Y", "%d/%m/%Y", 3),
        ("%m/%d/%Y", "%m/%d/%Y", 3),
        ("%d/%m/%Y", "%m/%d/%Y", 11),
        ("%d/%m/%Y", "%Y-%m-%d", 3),
        ("%Y-%m-%d", "%d.%m.%Y", 11),
        ("%Y-%m-%d", "%Y%m%d", 3),
    ],
)
def test_a_series_keeps_its_format_unless_new_rows_show_another(trained, form, first):
    dataset = series(days(40, trained))
    assert dataset.preprocessor.layout.time_format == trained
    (chunk,) = predicted(dataset, days(4, form, date(2023, 4, first)))
    assert date.fromisoformat(chunk.times[0][0]) == date(2023, 4, first + 4)
    assert load_new("new.csv", dataset.preprocessor)[1] == []


def test_new_dates_are_read_in_their_own_format_whatever_their_block(monkeypatch):
    dataset = load(file_of(days(60)), target="y")
    monkeypatch.setattr(independent, "MAX_CHUNK_ROWS", 4)
    expected = features(dataset, days(40))
    for form in ("%d.%m.%Y", "%m/%d/%Y", "%Y%m%d"):
        np.testing.assert_array_equal(features(dataset, days(40, form)), expected)


@pytest.mark.parametrize(
    ("trained", "new", "keys"),
    [
        ("%Y-%m-%d", days(4, "%d/%m/%Y"), {}),
        ("%Y-%m-%d", days(4, "%d/%m/%Y"), {"window": WINDOW}),
        ("%Y-%m-%d", ["25.04.2023", "04.26.2023"], {}),
        ("%d/%m/%Y", ["04/25/2023", "26/04/2023"], {}),
    ],
)
def test_ambiguous_new_dates_get_a_hint_that_needs_no_config(trained, new, keys):
    dataset = load(file_of(days(60, trained)), target="y", **keys)
    with pytest.raises(InputError) as caught:
        predicted(dataset, new)
    assert "save the dates as `2023-04-25`" in caught.value.problems[0].help


def test_another_step_than_in_training_is_reported():
    dataset = series(days(40))
    assert dataset.preprocessor.window.step == 86_400
    (warning,) = predicted(dataset, days(5, step=7))[0].warnings
    assert "steps by 7 days, but by 1 day in training" in warning
    with pytest.raises(InputError, match="no target to forecast"):  # each row is alone in a gap
        load_new("new.csv", dataset.preprocessor)


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d/%m/%Y"])
def test_regular_steps_settle_which_number_is_the_day(form):
    dataset = series(months(30, form), features=["t"])
    assert f"first (`{form}`)" in dict(dataset.summary)["read"]
    assert column_summary(dataset)[0][:2] == ("t", "date")
    assert predicted(dataset, months(5, form))[0].times == [["2000-06-01"]]
    assert "day first" in load_error(file_of(months(12, form)), target="y", window=WINDOW).message


def test_a_few_cells_that_are_no_dates_do_not_hide_drift():
    noise = np.random.default_rng(0).normal(size=300)
    cells = ["TBD", *days(299, "%d/%m/%y")]
    path = table("t,x,y", [(t, noise[at], at / 50 + noise[-at]) for at, t in enumerate(cells)])
    assert "the rows drift over t" in dict(load(path, target="y", test=0.2).summary)["split"]

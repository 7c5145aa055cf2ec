"""Dates as people write them: their spellings, centuries, orders, zones and mistakes."""

from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from netcli.encoders import centuries
from netcli.encoders.dates import read_dates
from netcli.encoders.encoder import detect_type
from netcli.errors import InputError
from tests.data.support import (
    inputs,
    load,
    load_error,
    load_new,
    make_column,
    prediction_chunks,
    set_block_bytes,
)
from tests.export.support import write_table

RANDOM = np.random.default_rng(0)
DAYS = [date(2022, 1, 1) + timedelta(int(x)) for x in RANDOM.permutation(700)[:60]]
EARLY = [day for day in DAYS if day.day <= 12]  # which do not show their order
SERIALS = [(day - date(1899, 12, 30)).days for day in DAYS]
BERLIN = ZoneInfo("Europe/Berlin")


def spelled(days, form):
    return [day.strftime(form) for day in days]


def file_of(cells, name="train.csv", **others):
    return write_table(name, {"x": cells, **others, "y": np.arange(len(cells)) / 2})


def trained(cells, options=None, **others):
    return load(file_of(cells, **others), target="y", columns={"x": options} if options else {})


def fitted(dataset):
    return dataset.preprocessor.inputs["x"].encoders[0]


def decisions(dataset):
    return "\n".join(text for heading, text in dataset.summary if heading == "read")


def features(dataset, cells, **others):
    chunks = prediction_chunks(file_of(cells, "new.csv", **others), dataset)
    return np.concatenate([inputs(chunk.split) for chunk in chunks])


def days_read(cells, name="x"):
    column = make_column(cells, name)
    assert detect_type(column).kind == "date"
    return read_dates(column, None).local.astype("M8[s]").astype("M8[D]").tolist()


@pytest.fixture(autouse=True)
def fixed_year(monkeypatch):
    monkeypatch.setattr(centuries, "this_year", lambda: 2026)


def test_repeated_dates_predict_later_ones():
    days = np.arange(400).repeat(3)
    cells = np.datetime64("2022-01-01") + days
    dataset = trained(cells[:900])
    target = days / 100 + (days % 7 == 1)
    weights = np.linalg.lstsq(features(dataset, cells[:900]), target[:900])[0]
    np.testing.assert_allclose(features(dataset, cells[900:]) @ weights, target[900:], atol=1e-4)


@pytest.mark.parametrize(
    "form",
    [
        *["%b %dth, %Y", "%dth of %B %Y", "%A, %B %d, %Y", "%d-%b-%y", "%d%b%Y", "%b %d, '%y"],
        *["%Y年%m月%d日", "%Y년 %m월 %d일", "%Y. %m. %d.", "%Y-%b-%d", "%a %d/%m/%Y"],
        *["%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%y/%m/%d", "%d.%m.%y", "%Y%m%d", "%Y%m%d.0"],
    ],
)
def test_a_day_in_any_usual_spelling(form):
    assert days_read(spelled(DAYS, form)) == DAYS


@pytest.mark.parametrize(
    "text",
    [
        *["Thu, 05 Jan 2023 10:00:00 GMT", "Thu Jan  5 10:00:00 2023", "20230105T100000Z"],
        *["Thu Jan 05 11:00:00 +0100 2023", "Thu Jan 05 02:00:00 PST 2023", "05JAN2023:10:00:00"],
        *["05/Jan/2023:03:00:00 -0700", "Jan 5, 2023 at 10:00\u202fa.m.", "5 Jan 2023 10 AM"],
        *["2023-01-05 10.00.00", "2023-01-05 10:00:00,000", "2023年1月5日 10時00分", "1672912800"],
        *["5. Januar 2023, 10:00", "5 janv. 2023 10h00", "5 de enero de 2023 10:00"],
        *["Thu Jan 05 2023 11:00:00 GMT+0100 (CET)", "2023-01-05T11:00+01:00[Europe/Berlin]"],
        *["44931.4166667", "44931,4166667", "20230105100000", "1672912800000"],
    ],
)
def test_an_instant_in_any_usual_spelling(text):
    assert read_dates(make_column([text], "date"), None).utc.tolist() == [1672912800]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.2.10", "1.3.11", "2.1.12"],
        ["20-45-67", "30-96-26", "10-11-12"],
        ["SET-01", "SET-02", "OUT-03"],
        ["GEN 1001", "MAR 1010"],
        ["1234-05", "1235-11"],
        [*(f"{year}-{(year + 1) % 100:02}" for year in range(2005, 2020))],
        [*(f"note {number}" for number in range(5)), "2023-01-05"],
    ],
)
def test_codes_are_no_dates(cells):
    assert detect_type(make_column(cells * 10)).kind != "date"


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("birth", [1958, 2005]),
        ("x", [1958, 2005]),
        ("x", [1950, 2005]),
        ("x", range(1930, 2006)),
        ("DOB", range(1921, 2015)),
        ("DateOfBirth", [1930, 1958, 2005, 2024]),
        ("born", range(1930, 1941)),
        ("x", range(2019, 2025)),
        ("x", range(2025, 2033)),
        ("x", range(2029, 2036)),
        ("maturity", range(2030, 2060)),
        ("x", range(1965, 2000)),
        ("x", range(1945, 1961)),
        ("x", range(1955, 2031)),
        ("x", range(1900, 1961)),
        ("x", range(1900, 1961, 10)),
        ("x", [2024, 2029]),
    ],
)
def test_two_digit_years_get_their_century(name, years):
    days = [date(year, 3, 14) for year in years]
    assert days_read(spelled(days, "%m/%d/%y"), name) == days


def test_the_century_is_recorded_and_does_not_follow_the_clock(monkeypatch):
    days = [date(year, 3, 14) for year in (1958, 2005, 1940, 1999)]
    dataset = trained(spelled(days, "%m/%d/%y"))
    assert "years from 1923 to 2022 (`%m/%d/%y from 1923`)" in decisions(dataset)
    monkeypatch.setattr(centuries, "this_year", lambda: 2070)
    assert features(dataset, ["03/14/58"]).tolist() == features(dataset, days[:1]).tolist()


def test_new_rows_that_shorten_their_years_keep_the_trained_century():
    dataset = trained(days := [date(year, 3, 14) for year in range(1935, 2005)])
    assert features(dataset, spelled(days, "%m/%d/%y")).tolist() == features(dataset, days).tolist()


def test_years_that_fill_a_century_need_their_first():
    cells = [f"03/14/{year:02}" for year in range(100)]
    problem = load_error(file_of(cells), target="y")
    assert "may be recent, or a hundred years old" in problem.message
    assert (
        fitted(trained(cells, {"type": "date", "format": "%m/%d/%y from 1910"})).first_year == 1910
    )


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("OrderDate", SERIALS),
        ("valid_to_date", SERIALS),
        ("sale_date", [serial + 0.75 for serial in SERIALS]),
        ("date_key", spelled(DAYS, "%Y%m%d")),
        ("created_at", [(serial - 25_569) * 86_400 + 17 for serial in SERIALS]),
        ("ts", [(serial - 25_569) * 86_400_000 + 17 for serial in SERIALS]),
        ("x", [(serial - 25_569) * 86_400 for serial in SERIALS]),
        ("x", [*DAYS[:50], *SERIALS[50:55], *spelled(DAYS[55:], "%Y%m%d")]),
        ("x", [*SERIALS[:50], *DAYS[50:]]),
    ],
)
def test_numbers_that_are_plainly_dates(name, cells):
    assert days_read(cells, name) == DAYS


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *[(name, SERIALS) for name in ("x", "price", "time", "candidates", "update", "per_day")],
        *[(name, SERIALS) for name in ("sales_to_date", "days_since_date", "YearToDate")],
        ("price", [*SERIALS, "2023-01-05"]),
        ("x", RANDOM.integers(10**7, 10**8, 60)),
        ("x", range(20230101, 20230161)),
        ("x", range(20230101, 20230128)),
        ("student_no", spelled(DAYS, "%Y%m%d")),
        ("x", [201901, 201905, 202011]),
        ("x", RANDOM.integers(10**9, 2 * 10**9, 60)),
        ("elapsed_time", RANDOM.integers(10**9, 2 * 10**9, 60)),
        ("date", range(1, 32)),
    ],
)
def test_numbers_that_only_lie_where_dates_do(name, cells):
    assert detect_type(make_column(cells, name)).kind != "date"


def test_a_column_of_serials_says_so_and_can_stay_numbers():
    path = write_table("train.csv", {"date": [*SERIALS, 0], "y": RANDOM.normal(size=61)})
    dataset = load(path, target="y")
    assert "`date`: dates as `excel`; `type: number`" in decisions(dataset)
    assert (fitted(dataset).flagged, dataset.warnings) == (True, [])
    assert fitted(load(path, target="y", columns={"date": "number"})).kind == "number"


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y"])
def test_new_rows_may_give_dates_as_numbers(form):
    dataset = trained(spelled(DAYS, form))
    for cells in (SERIALS, spelled(DAYS, "%Y%m%d"), [*SERIALS[:30], *DAYS[30:]]):
        assert features(dataset, cells).tolist() == features(dataset, DAYS).tolist()


@pytest.mark.parametrize("trained_form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_a_late_row_settles_the_order_of_a_whole_file(monkeypatch, trained_form, form):
    set_block_bytes(monkeypatch, 200)
    days = [*EARLY * 10, date(2023, 2, 25), *EARLY * 3]
    dataset = trained(spelled(days, trained_form))
    expected = features(dataset, days)
    assert expected.tolist() == features(trained(days), days).tolist()
    assert features(dataset, spelled(days, form)).tolist() == expected.tolist()
    split, warnings = load_new("new.csv", dataset.preprocessor)
    assert inputs(split).tolist() == expected.tolist()
    assert len(warnings) == (trained_form not in (form, "%Y-%m-%d"))


@pytest.mark.parametrize("others", [1, 30])
def test_both_orders_in_one_column_are_an_error(monkeypatch, others):
    set_block_bytes(monkeypatch, 200)
    cells = [*spelled(DAYS, "%d/%m/%Y"), *["02/25/2023"] * others]
    problem = load_error(file_of(cells), target="y")
    assert problem.place.line == 62
    assert "the month first in `02/25/2023`, but the day first in" in problem.message
    with pytest.raises(InputError, match="the month first in `02/25/2023`"):
        features(trained(cells[:60]), cells)


@pytest.mark.parametrize("order", [list, sorted], ids=["shuffled", "sorted as text"])
def test_an_order_that_nothing_settles_is_an_error(order):
    cells = order(spelled((day for day in EARLY if day.year == 2022), "%d/%m/%Y"))
    problem = load_error(file_of(cells), target="y")
    assert "may give the day first, or the month" in problem.message
    assert 'format: "%d/%m/%Y"' in problem.help


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_other_evidence_settles_the_order(form):
    months = [date(2020 + at // 12, 1 + at % 12, 1) for at in RANDOM.permutation(40)[:30].tolist()]
    hours = [datetime(2023, 3, 1) + timedelta(hours=at) for at in range(0, 100, 3)]
    for cells in (
        spelled(sorted(EARLY), form),
        spelled(months, form),
        spelled(hours, form + " %R"),
    ):
        assert fitted(trained(cells)).format == form
    dataset = trained(spelled(EARLY, form), z=spelled(DAYS[: len(EARLY)], form))
    assert f"`x` and `z`: dates with the {'day' if 'd' in form[1] else 'month'}" in decisions(
        dataset
    )
    assert fitted(trained(spelled(EARLY, "%d.%m.%Y"))).format == "%d/%m/%Y"


def test_another_column_shows_that_a_new_file_has_the_other_order():
    late = DAYS[: len(EARLY)]
    dataset = trained(spelled(EARLY, "%d/%m/%Y"), z=spelled(late, "%d/%m/%Y"))
    found = features(dataset, spelled(EARLY, "%m/%d/%Y"), z=spelled(late, "%m/%d/%Y"))
    assert found.tolist() == features(dataset, EARLY, z=late).tolist()


def test_a_slip_does_not_put_the_year_first():
    assert days_read([*spelled(DAYS, "%d/%m/%y"), "31/02/23"]) == [*DAYS, None]


def instants(year):
    return [datetime(year, 1, 1, tzinfo=UTC) + timedelta(hours=37 * at) for at in range(230)]


def in_zones(moments, *zones):
    zones = [timezone(timedelta(hours=x)) if isinstance(x, int | float) else x for x in zones]
    return [x.astimezone(zones[at % len(zones)]).isoformat() for at, x in enumerate(moments)]


@pytest.mark.parametrize(
    ("zones", "name"), [([1], "+01:00"), ([BERLIN], "Europe/Berlin"), ([-5, -5, 9], "-05:00")]
)
def test_an_instant_is_the_same_in_any_offset(zones, name):
    dataset, later = trained(in_zones(instants(2023), *zones)), instants(2025)
    assert f"times in {name}; `zone`" in decisions(dataset)
    on_the_clock = [text[:19] for text in in_zones(later, zones[0])]
    expected = features(dataset, on_the_clock).tolist()
    for cells in (in_zones(later, 5.5, -8), spelled(later, "%FT%TZ"), in_zones(later, *zones)):
        assert features(dataset, cells).tolist() == expected
    frame = pl.DataFrame({"x": later}).with_columns(pl.all().dt.convert_time_zone("Asia/Tokyo"))
    frame.write_parquet("new.parquet")
    assert inputs(prediction_chunks("new.parquet", dataset)[0].split).tolist() == expected


def test_a_zone_can_be_given_or_left_to_each_cell():
    cells = in_zones(instants(2023), 0)
    dataset = trained(cells, {"type": "date", "zone": "Europe/Berlin"})
    np.testing.assert_array_equal(*features(dataset, ["2024-07-01 10:00Z", "2024-07-01 12:00"]))
    dataset = trained(cells, {"type": "date", "zone": "written"})
    np.testing.assert_array_equal(*features(dataset, ["2024-07-01 10:00+09", "2024-07-01 10:00Z"]))
    with pytest.raises(ValidationError, match="not a time zone"):
        trained(cells, {"type": "date", "zone": "Europe/Atlantis"})


@pytest.mark.parametrize(
    "others", [["unknown", "TBD", "0000-00-00", "2023-02-30", "99999999"], ["never"] * 100]
)
def test_cells_that_are_no_dates_are_missing(others):
    dataset = trained([*DAYS, *others])
    assert (fitted(dataset).kind, dataset.warnings) == ("date", [])
    assert f"no date in {len(others)} rows (`{others[0]}`" in decisions(dataset)
    found = features(dataset, [*DAYS, *others, "pending", ""])
    assert found[len(DAYS) :].tolist() == [found[-1].tolist()] * (len(others) + 2)
    assert "read as missing" in load_new("new.csv", dataset.preprocessor)[1][0]


def test_new_rows_in_an_unknown_form_are_an_error():
    with pytest.raises(InputError, match="`2023-W05` is not one"):
        features(trained(DAYS), ["2023-W05", "2023-W06"])

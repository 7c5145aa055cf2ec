import math

import numpy as np
import pytest

from netcli.encoders.columns.time import parse_time
from netcli.encoders.conformance import sample_column
from netcli.encoders.encoder import detect_type
from tests.data.support import inputs, load, load_error, load_new, table


@pytest.mark.parametrize(
    "text",
    ["18.00.00", "18:00", "6:00 PM", "6pm", "6:00:00 p.m.", "18h00", "18 h 00", "1800", "0.75"],
)
def test_six_in_the_evening(text):
    assert parse_time(text) == 64_800


@pytest.mark.parametrize("text", ["12:00 AM", "24:00", "00.00.00", "0"])
def test_midnight(text):
    assert parse_time(text) == 0


@pytest.mark.parametrize("text", ["", "25:00", "18:60", "13:00 PM", "1875", "noon", "-1"])
def test_other_text_is_no_time(text):
    assert math.isnan(parse_time(text))


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("Time", [f"{hour:02}.00.00" for hour in range(24)], "time"),
        ("x", ["9:00", "12:30", "17:45", "TBD"], "time"),
        ("x", ["08:00", "09:30", "11:00"], "time"),
        ("x", ["1:30 AM", "2:00 AM"], "time"),
        ("x", ["8h30", "18h00"], "time"),
        ("x", ["22:30", "01:00", "02:00"], "time"),
        ("sunrise", ["5:10", "6:30"], "time"),
        ("time", ["1:30:00", "2:10:05", "0:45:00"], "duration"),
        ("x", ["7:45", "8:10", "9:05"], "duration"),
        ("x", ["18:30", "19:45", "21:10", "22:00", "23:00", "25:10"], "duration"),
        ("x", ["1h30", "2h05"], "duration"),
        ("x", ["8h", "20h"], "duration"),
        ("arrival_delay", ["10:00", "18:00"], "duration"),
        ("x", ["01.03.04", "01.04.04", "19.05.04"], "date"),
        ("x", ["18.30", "19.45"], "number"),
        ("x", ["16:9", "4:3"], "category"),
    ],
)
def test_a_time_of_day_is_told_from_a_duration(name, cells, kind):
    assert detect_type(sample_column(cells, name)).kind == kind


def test_midnight_is_no_jump():
    dataset = load(table("x,y", [(f"{hour}:00", hour % 5 / 2) for hour in range(24)]), target="y")
    assert "times of day; `type: duration`" in dict(dataset.summary)["read"]
    new = table("x,y", [("23:59", 0), ("12:01 AM", 0), ("06.00.00", 0), ("soon", 0)], "new.csv")
    split, (warning,) = load_new(new, dataset.preprocessor)
    np.testing.assert_allclose(inputs(split), [[0, 1], [0, 1], [1, 0], [0, 0]], atol=0.005)
    assert "no time in 1 row (`soon`)" in warning


def test_a_cell_that_is_no_time_is_named():
    problem = load_error(
        table("x,y", [("9:00", 0), ("26:00", 1)]), target="y", columns={"x": "time"}
    )
    assert (problem.place.line, "`26:00` is not one" in problem.message) == (3, True)

import math

import numpy as np
import polars as pl
import pytest

from netcli.encoders.columns.duration import parse_duration
from netcli.encoders.conformance import sample_column
from netcli.encoders.encoder import detect_type
from tests.data.support import inputs, load, load_error, load_new, table


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *[("1:30:00", 5400), ("100:00:01.5", 360_001.5), ("-0:05:00", -300), ("2:30", 9000)],
        *[("PT1H30M", 5400), ("P1DT2S", 86_402), ("P2W", 1_209_600), ("-PT1.5S", -1.5)],
        *[("1h 30m", 5400), ("1h30m15s", 5415), ("90 min", 5400), ("2 Hours, 1 sec", 7201)],
        *[("2 days 04:00:00", 187_200), ("1 day, 0:00:01", 86_401), ("250ms", 0.25), ("45", 45)],
        *[("-1 day, 23:00:00", -3600), ("-1 days +23:00:00", -3600), ("-1h 30m", -5400)],
        *[("P3M", 7_889_400), ("1 year 6 months", 47_336_400), ("P1MT1M", 2_629_860)],
        *[("1h30", 5400), ("1.30.05", 5405)],
    ],
)
def test_a_duration_is_read_as_seconds(text, seconds):
    assert parse_duration(text, "h:m") == seconds


@pytest.mark.parametrize("text", ["", "P", "1:75:00", "3:1", "5 miles", "soon"])
def test_other_text_is_no_duration(text):
    assert math.isnan(parse_duration(text, "h:m"))


@pytest.mark.parametrize("cells", [["5m", "10m"], ["1980s", "1990s"], ["2D", "3D"], ["5", "10"]])
def test_a_lone_letter_does_not_make_a_duration(cells):
    assert detect_type(sample_column(cells)).kind != "duration"


def durations(cells, **keys):
    rows = [(cell, row % 2) for row, cell in enumerate(cells * 10)]
    return load(table("took,y", rows), target="y", **keys)


@pytest.mark.parametrize(
    ("cells", "keys", "mean"),
    [
        (["58:00", "59:00", "1:03:00"], {}, 3600),
        (["17:00", "18:00", "19:00:00"], {}, 64_800),
        (["1:00", "2:00", "3:00"], {}, 7200),
        (
            ["1:00", "2:00", "3:00"],
            {"columns": {"took": {"type": "duration", "format": "m:s"}}},
            120,
        ),
    ],
)
def test_two_parts_follow_the_other_cells_or_the_format(cells, keys, mean):
    assert durations(cells, **keys).preprocessor.inputs["x"].encoders[0].mean == mean


def test_it_takes_the_options_for_numbers():
    dataset = durations(["1h", "2h", "5h", "9h", ""], numbers={"scaling": "robust", "bins": 3})
    (fitted,) = dataset.preprocessor.inputs["x"].encoders
    assert (fitted.scaling.median, len(fitted.edges), fitted.flagged) == (7200, 4, True)


def test_any_notation_and_a_typed_file_give_the_same_features():
    dataset = durations(["0:30:00", "1:00:00", "1:30:00"])
    text, _ = load_new(
        table("took,y", [("30 min", 0), ("PT1H", 1), ("5400", 0)], "new.csv"), dataset.preprocessor
    )

    took = np.array([30, 60, 90], "m8[m]").astype("m8[us]")
    pl.DataFrame({"took": took, "y": [0, 1, 0]}).write_parquet("new.parquet")
    typed, _ = load_new("new.parquet", dataset.preprocessor)
    assert inputs(text).tolist() == inputs(typed).tolist()
    assert inputs(text).ravel() == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])


def test_a_cell_that_is_no_duration_is_named():
    file = table("took,y", [("1:00:00", 0), ("1:75", 1), ("2:00:00", 0)])
    problem = load_error(file, target="y", columns={"took": "duration"})
    assert (problem.place.line, problem.message) == (
        3,
        "`took` is a column of durations, but `1:75` is not one",
    )


def test_a_word_among_durations_is_missing():
    dataset = durations(["1:00:00", "2:00:00", "3:00:00", "DNF", "2:00:00"])
    (fitted,) = dataset.preprocessor.inputs["x"].encoders
    assert (fitted.kind, fitted.mean, fitted.flagged, dataset.warnings) == (
        "duration",
        7200,
        True,
        [],
    )
    assert "no duration in 10 rows (`DNF`)" in dict(dataset.summary)["read"]


def test_a_few_labels_with_an_open_end_stay_categories():
    cells = [*(f"{years} years" for years in range(2, 10)), "10+ years"]
    assert detect_type(sample_column(cells)).kind == "category"


def test_a_name_makes_lone_letters_durations():
    assert detect_type(sample_column(["5m", "10m"], "wait_time")).kind == "duration"
    assert detect_type(sample_column(["5m", "10m"], "length")).kind == "category"


@pytest.mark.parametrize(
    ("text", "hours"), [("1900-01-01 02:00:00", 26), ("1900-03-01 00:00:00", 61 * 24)]
)
def test_a_workbook_counts_long_durations_from_1900(text, hours):
    assert parse_duration(text, "h:m") == hours * 3600


def test_a_target_of_durations_is_regressed_in_seconds():
    rows = [(row, f"1:{row:02}:00") for row in range(41)]
    (target,) = load(table("x,took", rows), target="took").preprocessor.targets
    assert (target.kind, target.mean) == ("number", 4800)


def test_a_target_of_times_is_regressed_without_the_rows_that_have_none():
    rows = [*((row, f"18:{row:02}") for row in range(41)), (41, "DNF")]
    dataset = load(table("x,arrival", rows), target="arrival")
    assert (len(dataset.train), dataset.preprocessor.targets[0].mean) == (41, 66_000)

"""Each type of column: when it is inferred, and how it is encoded."""

from datetime import date, timedelta

import numpy as np
import pytest
from pydantic import ValidationError

from netcli.data import Preprocessor
from netcli.data.leaks import find_leaks
from netcli.data.rows import Rows
from netcli.data.schema import is_constant
from netcli.data.tasks import infer_targets
from netcli.encoders.date_formats import parse_dates
from netcli.encoders.dates import read_dates
from netcli.encoders.encoder import detect_type
from netcli.errors import InputError
from tests.data.support import (
    column_summary,
    inputs,
    load,
    load_error,
    load_new,
    locate,
    make_column,
    spec,
    table,
    write,
)

ROWS = 40
NOISE = np.random.default_rng(0).normal(1, 0.3, 200).round(4).tolist()
DAYS = [date(2023, 1, 2) + timedelta(days=10 * row) for row in range(ROWS)]
SENTENCES = [f"parcel {row} came {'late' if row % 2 else 'early'} again" for row in range(ROWS)]
CODES = [f"A-{row:03}" for row in range(ROWS)]


def file_of(cells, name="train.csv", header="x"):
    """The column, beside another input and a target."""
    rows = [(f'"{cell}"', row % 3, "pq"[row % 2]) for row, cell in enumerate(cells)]
    return table(f"{header},z,y", rows, name)


def trained(cells, options=None, **keys):
    return load(file_of(cells), target="y", columns={"x": options} if options else {}, **keys)


def fitted(dataset):
    return dataset.preprocessor.inputs["x"].columns[0]


def encoded(dataset, cells):
    """New cells of `x` under the preprocessor as a checkpoint holds it, and any warnings."""
    preprocessor = Preprocessor.model_validate_json(dataset.preprocessor.model_dump_json())
    split, warnings = load_new(file_of(cells, "new.csv"), preprocessor)
    return inputs(split)[np.argsort(split.positions), :-1], warnings


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", [1.5, "NA", 3], "number"),
        ("x", [0, 1, 1], "number"),
        ("x", ["EU", "NA", "SA"], "category"),
        ("x", ["Yes", "no", "", "Y", "FALSE"], "boolean"),
        ("x", DAYS[:3], "date"),
        ("x", ["31.01.2024", "01.02.2024"], "date"),
        ("x", ["3 Mar 2024", "NA", "14 April 2024"], "date"),
        ("x", SENTENCES, "text"),
        ("x", [f"今日は{row}番の天気がいい" for row in range(ROWS)], "text"),
        ("x", ["very good indeed", "not so good"] * 20, "category"),
        ("x", CODES, "id"),
        ("x", CODES[:5], "category"),
        ("PassengerId", range(7, 700, 7), "id"),
        ("No", range(ROWS), "id"),
        ("paid", range(7, 700, 7), "number"),
        ("year", range(1980, 2020), "number"),
    ],
)
def test_a_type_is_inferred(name, cells, expected):
    assert detect_type(make_column(cells, name)).kind == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [([1, "1.0", "NA", 2], False), ([1, "1.0"], True), (["a", "a"], True), (["a", ""], False)],
)
def test_a_constant_column_has_one_value_and_none_missing(cells, expected):
    column = make_column(cells)
    assert is_constant(column, detect_type(column)) == expected


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["yes", "no", "no"] * 10, "boolean"),
        (["yes", "no", "Yes"] * 10, "boolean"),
        (DAYS[:4] * 10, "date"),
        (DAYS, "date"),
        ([day.strftime("%d.%m.%Y") for day in DAYS[:4]] * 10, "date"),
        (SENTENCES, "text"),
        (["007", "012", "150"] * 10, "category"),
    ],
)
def test_a_column_gets_its_type_however_few_values_it_has(cells, kind):
    assert fitted(trained(cells)).kind == kind


def test_two_truth_values_are_reported_as_boolean():
    assert column_summary(trained(["yes", "no", "no"]))[0][:3] == ("x", "boolean", "0%")


@pytest.mark.parametrize(
    "cells", [NOISE, [0] * 199 + [1], [0] * 180 + [1000 * value for value in NOISE[:20]]]
)
def test_ordinary_numbers_are_exactly_standardised(cells):
    dataset = trained(cells)
    values = np.array(cells, dtype=float)
    expected = ((values - fitted(dataset).mean) / fitted(dataset).std).astype(np.float32)
    np.testing.assert_array_equal(encoded(dataset, cells)[0][:, 0], expected)
    assert dataset.warnings == []


@pytest.mark.parametrize("cells", [[*NOISE, 1e9], [*[0, 0, 1, 1] * 25, -1e30], np.exp(NOISE) ** 20])
def test_a_column_that_standardising_would_crush_is_scaled_robustly(cells):
    dataset = trained(cells)
    values = inputs(dataset.train)[:, 0]
    assert np.abs(values).max() <= 3
    assert np.subtract(*np.quantile(values, [0.75, 0.25])) > 0.5
    assert dict(dataset.summary)["read"].startswith("robust scaling for `x`")
    assert dataset.warnings == []
    assert fitted(trained(cells, numbers={"scaling": "standard"})).scaling is None


def test_a_wild_value_in_new_rows_is_clipped_and_reported():
    values, (warning,) = encoded(trained(NOISE), [1, 1e9, -3e38])
    assert values[1:, 0].tolist() == [20, -20]
    assert warning.startswith("new.csv: clipped 2 values of `x`")
    assert warning.endswith("`1000000000.0` on line 3")


def test_quantile_scaling_makes_a_long_tail_normal():
    dataset = trained([*np.exp(NOISE) ** 10, ""], {"type": "number", "scaling": "quantile"})
    values = inputs(dataset.train)[:, 0]
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.05)
    assert "1 number filled with the training median and flagged" in dict(dataset.summary).values()


def test_bins_leave_the_stored_rows_narrow_and_are_not_spent_on_one_value():
    dataset = trained([0] * 800 + NOISE, numbers={"bins": 8})
    assert inputs(dataset.train).shape == (1000, 2)
    assert len(fitted(dataset).edges) >= 6


def test_many_categories_are_stored_as_indices_with_zero_for_the_unseen():
    dataset = trained([f"c{row % 1001:04}" for row in range(3003)])
    assert encoded(dataset, ["c0000", "c1000", "new"])[0][:, 0].tolist() == [1, 1001, 0]
    assert column_summary(dataset)[0][3].startswith("embedded in 16 units")


@pytest.mark.parametrize(
    ("options", "defaults", "units"),
    [
        ({"embedding": 4}, {"most_one_hot": 10}, 4),
        ({"most_one_hot": 2}, {}, 16),
        ({}, {"embedding": 5}, 5),
        ({}, {"embedding": 5, "most_one_hot": 3}, 0),
    ],
)
def test_a_columns_own_options_override_the_defaults(options, defaults, units):
    assert (
        fitted(trained("abc", {"type": "category", **options}, categories=defaults)).units == units
    )


def test_numbers_as_categories_match_however_they_are_written():
    assert encoded(trained([7, 8], "category"), ["8.0", "07"])[0].tolist() == [[2], [0]]


def test_a_boolean_is_one_feature_and_a_flag():
    dataset = trained(["TRUE", "n", "NA"], "boolean")
    assert encoded(dataset, ["Yes", "0", ""])[0].tolist() == [[1, 0], [0, 0], [0, 1]]
    values, warnings = encoded(dataset, ["y", "maybe"])
    assert values.tolist() == [[1, 0], [0, 1]]
    assert warnings == [
        "new.csv: `x` is neither true nor false in 1 row (`maybe`), read as missing"
    ]
    with pytest.raises(InputError, match=r"train.csv:3: the boolean `x` must be .* `maybe`"):
        trained(["y", "maybe"], "boolean")


def test_a_date_is_a_trend_and_its_place_in_the_calendar():
    dataset = trained([*DAYS, ""])
    assert fitted(dataset).cycles == ("year", "month", "week")
    (monday, sunday, missing), _ = encoded(dataset, ["2024-01-01", "2024-09-01", ""])
    assert 0 < monday[0] < sunday[0]
    assert monday[1:].tolist() == [0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0]
    assert sunday[-2:].tolist() == [1, 0]
    assert missing.tolist() == [0] * 12 + [1]


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("2024-01-31T18:30:00.000Z", None),
        ("2024/1/31 18:30", None),
        ("2024-01-31 20:30:00+02:00", None),
        ("31.01.2024 18:30", None),
        ("1/31/24 6:30 PM", None),
        ("31-Jan-24 18:30", None),
        ("January 31, 2024 6:30 pm", None),
        ("202401311830", "%Y%m%d%H%M"),
        ("2024-01-31 18:30", "%d/%m/%Y"),
    ],
)
def test_dates_are_read_as_people_write_them(text, form):
    assert read_dates(make_column([text]), form).utc.tolist() == [1706725800]


@pytest.mark.parametrize(
    ("text", "form", "seconds"),
    [
        ("12:30", "%H:%M", -62135551800),
        ("05/03", "%d/%m", -62130153600),
        ("Mar 05 12:30:01", "%b %d %H:%M:%S", -62130108599),
        ("1700000000000", "%s", 1.7e12),
        ("1970-01-01 00:01 +09", "%F %R %Z", 60),
        ("1970-01-01 00:00:01.5", "%F %T%.f", 1.5),
        ("1970-01-01 00:00:01.500000", "%F %T.%6f", 1.5),
        ("1970-01-01 00:00:01.500000", "%F %T.%f", 1.5),
        ("1970-01-01 00:00:01.500000", "%F %T.%N", 1.0005),
        ("2046-08-21 02:11:41.123", "%F %T%.3f", 2418430301.1229997),
        ("9148", "%d%m%y", np.nan),
    ],
)
def test_a_stored_format_gives_the_same_seconds_in_every_release(text, form, seconds):
    np.testing.assert_array_equal(parse_dates([text], form), [[seconds, seconds]])


def test_a_date_that_stands_for_never_leaves_the_others_apart():
    (early, late), _ = encoded(trained([*DAYS, "9999-12-31"]), ["1 Feb 2023", "Sept 1, 2023"])
    assert late[0] - early[0] > 0.5


def test_ambiguous_dates_need_a_format_which_new_rows_then_follow():
    cells = [f"{1 + row * 5 % 12}/{1 + row // 12}/2024" for row in range(ROWS)]
    problem = load_error(file_of(cells), target="y", columns={"x": "date"})
    assert (problem.place.line, "day first" in problem.message) == (3, True)
    assert 'format: "%d/%m/%Y"' in problem.help
    dataset = trained(cells, {"type": "date", "format": "%d/%m/%Y"})
    values, _ = encoded(dataset, ["02/03/2024", "2024-03-02"])
    np.testing.assert_array_equal(*values)


def test_a_format_settles_the_order_of_a_split_by_time():
    path = table(
        "day,x,y", [(f"{5 - month}/{month}/2024", month, month % 2) for month in (3, 1, 2)]
    )
    keys = {"target": "y", "shape": 1, "split": {"time": "day"}, "test": 0.3}
    for form, last in (("%d/%m/%Y", 3), ("%m/%d/%Y", 1)):
        dataset = load(path, columns={"day": {"type": "date", "format": form}}, **keys)
        assert inputs(dataset.test).tolist() == [[last]]


@pytest.mark.parametrize(
    ("cells", "form", "words"),
    [
        ([*DAYS[:3], "week 7"], None, "train.csv:5: `x` is a column of dates"),
        (["soon", "later"], None, "`soon` is not one"),
        ([131, 201], None, "`131` is not one"),
        (DAYS, "%H", "the `format` of `x` cannot be used"),
    ],
)
def test_what_is_no_date_is_named(cells, form, words):
    with pytest.raises(InputError, match=words):
        trained(cells, {"type": "date", "format": form})


def test_words_are_hashed_alike_in_every_run():
    dataset = trained(SENTENCES, {"type": "text", "length": 3, "buckets": 100})
    values, _ = encoded(dataset, ["A, b!", "", "a b c d", "..."])
    assert values.tolist() == [[8, 82, 72], [0, 0, 0], [8, 82, 56], [0, 0, 0]]


def test_tokens_are_indices_after_padding():
    options = {"type": "text", "tokens": "characters", "length": 4}
    dataset = trained(["ab", "b"], options, features="x", test=file_of(["bz", ""], "new.csv"))
    assert dataset.preprocessor.inputs["x"].vocabulary == 4
    assert sorted(inputs(dataset.test).tolist()) == [[0, 0, 0, 0], [0, 0, 3, 1]]


@pytest.mark.parametrize(
    ("options", "line"),
    [("image", "inputs: {image: [x]}"), ({"type": "text", "tokens": "words"}, "{text: [x]}")],
)
def test_an_image_or_a_sequence_needs_an_input_of_its_own(options, line):
    assert line in load_error(file_of("ab"), target="y", columns={"x": options}).help


@pytest.mark.parametrize("keys", [{}, {"id": "x"}, {"columns": {"0": "id"}}])
def test_an_id_is_passed_through_and_is_no_input(keys):
    dataset = load(file_of(CODES), target="y", **keys)
    assert dataset.preprocessor.layout.ids == (0,)
    assert inputs(dataset.train).shape == (ROWS, 1)
    assert [row[:2] for row in column_summary(dataset)] == [("x", "id"), ("z", "number")]
    assert dataset.warnings == []
    assert ("unused" in dict(dataset.summary)) == (not keys)


def test_a_column_that_is_asked_for_is_not_taken_for_an_id():
    assert fitted(trained(CODES, features=["x", "z"])).kind == "category"


def test_numbers_that_look_like_ids_are_left_out_unless_they_are_asked_for():
    path = file_of(range(7, 700, 7), header="user_id")
    dataset = load(path, target="y")
    assert dataset.preprocessor.ids == ["user_id"]
    assert dict(dataset.summary)["unused"].startswith("user_id: too few repeated values")
    dataset = load(path, target="y", features=["user_id", "z"])
    assert fitted(dataset).kind == "number"
    assert dataset.warnings[0].startswith("`user_id` is an input, but should not be")


@pytest.mark.parametrize(
    ("cells", "target", "expected"),
    [
        (NOISE, NOISE, True),
        ([round(32 - 1.8 * value, 4) for value in NOISE], NOISE, True),
        ("abc" * 10, [2, 3, 1] * 10, True),
        ("abc" * 10, [2, 3, 3] * 10, False),
        (NOISE, NOISE[::-1], False),
        (CODES, NOISE[:ROWS], False),
        ("ab", "pq", False),
    ],
)
def test_a_copy_of_the_target_is_found(cells, target, expected):
    column, values = make_column(cells), [make_column(target, "y")]
    rows = Rows("train.csv", column.lines, {}, {"y": values}, str)
    leaks = find_leaks([column], rows, infer_targets(rows, spec("train.csv"), locate))
    assert ("x" in leaks and leaks["x"].reason.startswith("a copy")) == expected


def test_a_copy_of_the_target_is_left_out_unless_it_has_a_type():
    dataset = trained(["stay", "go"] * 20)
    assert (fitted(dataset).name, dataset.warnings) == ("z", [])
    assert dict(dataset.summary)["unused"].startswith("x: a copy of the target `y`")
    (warning,) = trained(["stay", "go"] * 20, "category").warnings
    assert warning.startswith("`x` gives the target away (a copy of the target `y`)")


def test_a_wild_target_is_reported_and_leaves_the_others_apart():
    dataset = load(
        table("x,y", [(1 + row % 3, y) for row, y in enumerate([*NOISE, 1e9])]), target="y"
    )
    assert "`1000000000.0` on line 202" in dataset.warnings[0]
    assert "`loss: huber`" in dataset.warnings[0]
    assert dataset.preprocessor.targets[0].std < 2


def test_digits_are_a_name_before_they_are_a_position():
    path = write("a,0,y\n1,2,p\n3,4,q\n")
    for key, types in (("0", ["number", "category"]), ("-3", ["category", "number"])):
        dataset = load(path, target="y", columns={key: "category"})
        assert [row[1] for row in column_summary(dataset)] == types


@pytest.mark.parametrize(
    ("keys", "place", "words"),
    [
        ({"columns": {"ex": "date"}}, "data.columns.ex", "no column `ex`"),
        ({"columns": {"y": "number"}}, "data.columns.y", "follows from `task`"),
        ({"columns": {"x": "number", "0": "id"}}, "data.columns.0", "a type twice"),
        ({"numbers": {"bins": 4}, "shape": 2}, "data.numbers", "these rows are tensors"),
    ],
)
def test_a_type_that_cannot_apply_is_shown_in_the_config(keys, place, words):
    problem = load_error(file_of([1, 2]), target="y", **keys)
    assert (problem.place.file, words in problem.message) == (place, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("numbr", "a column's type must be"),
        ({"bins": 3}, "needs a `type`"),
        ({"type": "date", "bins": 3}, "Extra inputs"),
        ({"type": "text", "tokens": "words", "buckets": 9}, "is for hashed words"),
    ],
)
def test_wrong_options_are_rejected(options, words):
    with pytest.raises(ValidationError, match=words):
        spec("train.csv", columns={"x": options})


def test_columns_with_similar_names_keep_their_own_encodings():
    names = ["a.b", "a b", "a_b", "cost ($)", "größe"]
    path = table(",".join([*names, "y"]), [(1, 2, 3, 4, 5, "p"), (2, 4, 6, 8, 10, "q")])
    columns = load(path, target="y").preprocessor.inputs["x"].columns
    assert {each.name: each.std for each in columns} == dict(
        zip(names, [0.5, 1, 1.5, 2, 2.5], strict=True)
    )


def test_a_test_file_has_no_say_in_the_encoding():
    files = (file_of([scale * value for value in NOISE], f"{scale}.csv") for scale in (1, 1000))
    plain, scaled = (trained(NOISE, test=file, numbers={"bins": 4}) for file in files)
    assert plain.preprocessor == scaled.preprocessor
    np.testing.assert_array_equal(inputs(plain.train), inputs(scaled.train))

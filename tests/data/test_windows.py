"""Series cut into plain windows."""

import numpy as np
import pytest
from pydantic import ValidationError

from netcli.data.kinds.windows import LAST_VALUE
from tests.data import support
from tests.data.support import (
    column_summary,
    inputs,
    labels,
    load_new,
    npz,
    spec,
    table,
    targets,
    write,
)


def load(train, **keys):
    return support.load(train, **keys | {"window": keys["window"] | {"plain": True}})


def load_error(train, **keys):
    return support.load_error(train, **keys | {"window": keys["window"] | {"plain": True}})


def series(values, name="train.csv"):
    return write("\n".join(["v", *map(str, values), ""]), name)


def restored(values, fitted):
    return np.round(values * fitted.std + fitted.mean).astype(int).tolist()


def windows(dataset, name="train"):
    """Each window's past values of its first column, and its targets, as the file wrote them."""
    split, preprocessor = getattr(dataset, name), dataset.preprocessor
    past = restored(inputs(split)[..., 0], preprocessor.inputs["x"].columns[0])
    return list(zip(past, restored(targets(split), preprocessor.targets[0]), strict=True))


def test_ten_rows_give_seven_windows():
    dataset = load(series(range(10)), target="v", window={"length": 3, "horizon": 1})
    assert windows(dataset) == [([i, i + 1, i + 2], [i + 3]) for i in range(7)]
    assert dataset.preprocessor.inputs["x"].row_shape == (3, 1)
    assert dataset.warnings == []


@pytest.mark.parametrize(("rows", "fraction", "name"), [(3, 0, "train"), (10, 0.3, "test")])
def test_a_split_too_short_for_a_window_says_how_many_rows_it_needs(rows, fraction, name):
    problem = load_error(series(range(rows)), target="v", window={"length": 3}, test=fraction)
    assert "needs 4 rows" in problem.message
    assert f"the {name} split has 3" in problem.message


@pytest.mark.parametrize("marker", ["", "NA", "-200"])
def test_a_missing_past_value_is_carried_forward_and_a_missing_target_is_skipped(marker):
    dataset = load(series([0, 1, 2, marker, 4, 5]), target="v", window={"length": 2}, missing=-200)
    assert windows(dataset) == [([0, 1], [2]), ([2, 2], [4]), ([2, 4], [5])]
    latest = dataset.train.earlier["v", LAST_VALUE].at(dataset.train.positions)
    assert restored(latest, dataset.preprocessor.targets[0]) == [[1], [2], [4]]
    assert dataset.warnings == ["train.csv: skipped 1 window with no target"]
    assert ("missing", "1 past value carried forward") in dataset.summary


def test_several_horizons_and_a_stride():
    window = {"length": 2, "horizon": [1, 3], "stride": 2}
    dataset = load(series(range(8)), target="v", window=window)
    assert windows(dataset) == [([0, 1], [2, 4]), ([2, 3], [4, 6])]
    latest = dataset.train.earlier["v", LAST_VALUE].at(dataset.train.positions)
    assert restored(latest, dataset.preprocessor.targets[0]) == [[1, 1], [3, 3]]
    assert dataset.preprocessor.targets[0].shape == (2,)


def test_the_last_rows_are_held_out_and_have_no_say_in_the_encoding():
    dataset = load(series(range(20)), target="v", window={"length": 2}, validation=0.2, test=0.2)
    assert windows(dataset)[-1] == ([9, 10], [11])
    assert windows(dataset, "validation") == [([12, 13], [14]), ([13, 14], [15])]
    assert windows(dataset, "test") == [([16, 17], [18]), ([17, 18], [19])]
    assert (
        dataset.preprocessor.targets[0].mean
        == dataset.preprocessor.inputs["x"].columns[0].mean
        == 5.5
    )


@pytest.mark.parametrize("keys", [{}, {"time": "t"}])
def test_no_window_or_carried_value_crosses_a_series(keys):
    rows = [(t, shop, t + base) for t in range(6) for shop, base in (("a", 0), ("b", 100))]
    rows[1] = (0, "b", "")
    window = {"length": 2, "series": "shop", **keys}
    dataset = load(table("t,shop,v", rows), target="v", features="v", window=window, test=0.5)
    assert windows(dataset) == [([0, 1], [2]), ([41, 101], [102])]  # 41 is the training mean
    assert windows(dataset, "test") == [([3, 4], [5]), ([103, 104], [105])]


def test_whole_series_can_be_held_out():
    path = table("shop,v", [(shop, 10 * shop + t) for shop in range(4) for t in range(3)])
    window = {"length": 2, "series": "shop"}
    dataset = load(path, target="v", window=window, split={"group": "shop"}, test=0.25)
    assert len(dataset.test) == 1
    expected = [([base, base + 1], [base + 2]) for base in (0, 10, 20, 30)]
    assert sorted(windows(dataset) + windows(dataset, "test")) == expected


def test_known_columns_are_also_given_at_the_horizon():
    path = table("v,price", [(t, t * t) for t in range(5)])
    dataset = load(path, target="v", window={"length": 2, "horizon": 2, "known": "price"})
    fitted = dataset.preprocessor.inputs["x"]
    assert fitted.features == ("v", "price", "price ahead")
    prices = restored(inputs(dataset.train)[..., 1:], fitted.columns[1])
    assert prices == [[[0, 4], [1, 9]], [[1, 9], [4, 16]]]


@pytest.mark.parametrize(
    "form", ["2024-01-{:02}", "2024/1/{} 9:30", "{}.01.2024", "1/{}/2024", "2024-01-01T{}:00Z"]
)
def test_dates_that_run_newest_first_are_sorted_or_rejected(form):
    path = table("date,v", [(form.format(day), day) for day in range(16, 8, -1)])
    dataset = load(path, target="v", window={"length": 1, "time": "date"}, test=0.25)
    assert windows(dataset, "test") == [([15], [16])]
    assert [name for name, *_ in column_summary(dataset)] == ["v"]
    problem = load_error(path, target="v", ignore="date", window={"length": 1})
    assert "`date` runs newest first" in problem.message
    assert "time: date" in problem.help


def test_gaps_in_time_are_reported_but_months_of_unequal_length_are_not():
    path = table("month,v", [(f"2024-{month:02}", month) for month in (1, 2, 3, 4, 6, 7)])
    (warning,) = load(path, target="v", window={"length": 1, "time": "month"}).warnings
    assert "`month` has 1 gap, first from `2024-04` to `2024-06` (line 6)" in warning


def test_words_are_classes_and_their_past_is_renamed_with_them():
    window = {"length": 2}
    dataset = load({"path": series("ababa"), "header": True}, target="v", window=window)
    source = {"path": series("Aba", "new.csv"), "labels": {"A": "a"}}
    split, warnings = load_new(source, dataset.preprocessor)
    assert inputs(split).tolist() == [[[1], [2]]]
    assert (labels(split, dataset.preprocessor), warnings) == (["a"], [])
    assert split.earlier["v", LAST_VALUE].at(split.positions).tolist() == [1]


def test_windows_need_no_target():
    dataset = load(series(range(4)), needs_target=False, window={"length": 3})
    assert (inputs(dataset.train).shape, dataset.train.targets) == ((2, 3, 1), {})


@pytest.mark.parametrize(
    ("text", "window", "words"),
    [
        ("t,v\n1,1\n2,2\n1,3\n", {"time": "t"}, "train.csv:4 `t` is `1` both here and on line 2"),
        ("t,v\n1,1\n,2\n", {"time": "t"}, "train.csv:3 `t` gives each row's time, but has no"),
        ("t,v\n2024-02-01,1\n2024-02-30,2\n", {"time": "t"}, "`2024-02-30` is not one"),
        ("t,v\n1/2/2024,1\n1/3/2024,2\n", {"time": "t"}, "the day first, or the month"),
        ("t,v\na,1\n,2\n", {"series": "t"}, "train.csv:3 `t` gives each row's series"),
        ("t,v\n1,1\n2,2\n", {"known": "v"}, "data.window.known.0 the target cannot be known"),
        ("t,v\n1,1\n2,2\n", {"time": "day"}, "data.window.time train.csv has no column `day`"),
        ("t,v\n1,a\n2,b\n", {"horizon": [1, 2]}, "several horizons need a number"),
        ("t,v\n1,1\n2,2\n3,\n4,\n", {"horizon": 2}, "every train window aims at a missing"),
    ],
)
def test_an_unusable_series_is_rejected(text, window, words):
    problem = load_error(write(text), target="v", window={"length": 1, **window})
    assert words in f"{problem.place} {problem.message}"


def test_windows_are_cut_from_tables_in_order():
    assert "needs a table" in load_error(npz(x=[1, 2], y=[1, 2]), window={"length": 1}).message
    with pytest.raises(ValidationError, match="windows overlap"):
        spec("train.csv", window={"length": 1}, split="random")

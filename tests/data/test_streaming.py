"""Rows to predict arrive in order, encoded as the training rows were."""

import numpy as np
import pytest
from PIL import Image

from netcli.errors import InputError
from tests.data.support import (
    inputs,
    load,
    npz,
    prediction_chunks,
    set_block_bytes,
    table,
    write,
)

TRAIN = "id,a,note,b,y\n007,1,u,Oslo,p\n07,2,v,Lima,q\n7,4,u,Oslo,p\n"
KEYS = {"target": "y", "id": "id", "ignore": "note", "split": "time"}


def chosen(*positions, header=True):
    rows = [line.split(",") for line in TRAIN.splitlines()[not header :]]
    return table("", ([row[at] for at in positions] for row in rows), "new.csv")


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("positions", [(0, 1, 2, 3, 4), (0, 1, 2, 3), (0, 1, 3), (1, 3)])
def test_targets_and_unused_columns_are_optional_and_ids_keep_their_text(positions, header):
    dataset = load(write(TRAIN), **KEYS)
    (chunk,) = prediction_chunks(
        {"path": chosen(*positions, header=header), "header": header}, dataset
    )
    np.testing.assert_array_equal(inputs(chunk.split), inputs(dataset.train))
    assert chunk.ids == ({"id": ["007", "07", "7"]} if 0 in positions else {})
    assert (chunk.split.targets, chunk.warnings) == ({}, [])


def test_columns_match_by_name_and_a_missing_one_is_named():
    dataset = load(write(TRAIN), **KEYS)
    (chunk,) = prediction_chunks(chosen(3, 2, 1), dataset)
    np.testing.assert_array_equal(inputs(chunk.split), inputs(dataset.train))
    with pytest.raises(InputError, match="lacks `b`"):
        prediction_chunks(chosen(1), dataset)


def test_an_empty_line_of_a_lone_column_is_a_row():
    (chunk,) = prediction_chunks(
        write("a\n1\n\n2\n\n", "new.csv"), load(write(TRAIN), target="y", features="a")
    )
    assert len(chunk.split) == 3


def test_a_long_file_comes_in_order_with_its_warnings_summed_at_the_end(monkeypatch):
    dataset = load(write(TRAIN), **KEYS)
    path = table(
        "id,a,b", ([i, i, f"Pune {i}" if i % 2 else "Oslo"] for i in range(200)), "new.csv"
    )
    (whole,) = prediction_chunks(path, dataset)
    set_block_bytes(monkeypatch, 100)
    *others, last = chunks = prediction_chunks(path, dataset)
    assert len(others) > 5
    assert not any(chunk.warnings for chunk in others)
    assert [text.split()[:3] for text in sorted(last.warnings)] == [
        text.split()[:3] for text in sorted(whole.warnings)
    ]
    assert any("never saw in 100 rows (`Pune 1`" in warning for warning in last.warnings)
    assert [each for chunk in chunks for each in chunk.ids["id"]] == whole.ids["id"]
    np.testing.assert_array_equal(np.vstack([inputs(c.split) for c in chunks]), inputs(whole.split))


def test_arrays_need_no_targets():
    x = np.float32([[1, 2], [3, 4], [5, 6]])
    dataset = load(npz(x=x, y=[0, 1, 0]))
    np.save("x.npy", x)
    for source in ("x.npy", {"inputs": "x.npy"}, npz(x=x, y=[np.nan]), table("", x)):
        np.testing.assert_array_equal(inputs(prediction_chunks(source, dataset)[0].split), x)


def test_images_come_from_a_folder_a_file_or_a_table_of_paths(tmp_path):
    for shade, name in enumerate(["cat", "dog"]):
        (tmp_path / "pets" / name).mkdir(parents=True)
        Image.new("L", (2, 2), 255 * shade).save(tmp_path / "pets" / name / "1.png")
    dataset = load("pets")
    sources = {
        "pets/dog": "1.png",
        "pets/dog/1.png": "1.png",
        write("path\npets/dog/1.png"): "pets/dog/1.png",
    }
    for source, path in sources.items():
        (chunk,) = prediction_chunks(source, dataset)
        assert chunk.ids == {"path": [path]}
        assert inputs(chunk.split).ravel().tolist() == [255] * 4


def past(chunk, dataset):
    """The target's own past in each window, in the user's units."""
    column = dataset.preprocessor.inputs["x"].columns[0]
    return (inputs(chunk.split)[..., 0] * column.std + column.mean).round().tolist()


def test_each_series_gives_its_last_window_and_with_history_all():
    rows = [[shop, t, t + base] for t in range(1, 6) for shop, base in (("z", 0), ("a", 10))]
    window = {"length": 2, "horizon": [1, 3], "time": "t", "series": "shop", "plain": True}
    dataset = load(table("shop,t,y", [*rows, ["new", 5, 0]]), target="y", window=window)
    assert any("left out 1 series (`new`)" in warning for warning in dataset.warnings)
    (chunk,) = prediction_chunks("train.csv", dataset)
    assert past(chunk, dataset) == [[4, 5], [14, 15]]
    assert chunk.ids == {"series": ["z", "a"], "time": ["5", "5"]}
    assert chunk.times == [["6", "8"]] * 2
    assert "series `new` has 1 row" in chunk.warnings[0]
    (chunk,) = prediction_chunks("train.csv", dataset, history=True)
    assert chunk.ids["time"] == ["2", "3", "4", "5"] * 2
    assert chunk.times[:2] == [["3", "5"], ["4", "6"]]


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (["2024-02-27", "2024-02-28", "2024-02-29"], "2024-03-01"),
        (["2023-10", "2023-11", "2023-12"], "2024-01"),
        (["2023-11-30", "2023-12-31", "2024-01-31"], "2024-02-29"),
        (["2021-01-01", "2022-01-01", "2023-01-01"], "2024-01-01"),
        ([f"2024-01-31 {hour}:00" for hour in (21, 22, 23)], "2024-02-01 00:00"),
        ([f"2024-01-31T0{hour}:00:00+02:00" for hour in (1, 2, 3)], "2024-01-31T04:00:00+02:00"),
        (["29.01.2024", "30.01.2024", "31.01.2024"], "2024-02-01"),
        (["0.1", "0.2", "0.3"], "0.4"),
        (["1", "2", "3.5"], None),
    ],
)
@pytest.mark.parametrize("plain", [True, False])
def test_a_regular_step_gives_the_time_that_a_forecast_aims_at(times, following, plain):
    path = table("t,y", zip(times, range(3), strict=True))
    (chunk,) = prediction_chunks(
        path, load(path, target="y", window={"length": 2, "time": "t", "plain": plain})
    )
    assert chunk.ids == {"time": [times[-1]]}
    assert chunk.times == ([[following or ""]] if following or not plain else None)


def test_known_columns_come_from_the_rows_after_the_last_target():
    rows = [[t, t % 2] for t in range(6)]
    window = {"length": 2, "horizon": 2, "known": ["sale"]}
    dataset = load(table("y,sale", rows), target="y", window=window)
    (chunk,) = prediction_chunks(table("y,sale", [*rows[:4], ["", 0], ["", 1]], "new.csv"), dataset)
    np.testing.assert_array_equal(inputs(chunk.split), inputs(dataset.train)[-1:])
    assert (chunk.ids, chunk.times) == ({"time": ["4"]}, [["6"]])
    with pytest.raises(InputError, match="needs `sale` for the 2 rows after"):
        prediction_chunks(table("y,sale", [*rows[:4], ["", 0]], "new.csv"), dataset)

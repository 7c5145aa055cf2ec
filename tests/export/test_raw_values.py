"""Each kind of column, target and input, exported both ways, against `netcli predict`."""

import csv
import json
import re
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.export.support import (
    Onnx,
    assert_both_match,
    assert_matches,
    predicted,
    python,
    train,
    write_table,
)

ROWS = 120
MODEL = [{"dense": {"units": 8, "activation": "tanh"}, "as": "hidden"}, "head"]
SENTENCES = [
    "A fine day",
    "not so FINE, é",
    "東京 タワー x²",
    "नमस्ते दुनिया",
    "ΟΔΟΣ_1 b c d e f",
    "!",
    "",
]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def with_gaps(cells, every, marker=""):
    return [marker if row % every == 1 else str(cell) for row, cell in enumerate(cells)]


def moments(random, count):
    return np.datetime64("1968-12-25") + random.integers(2 * 10**9, size=count).astype("m8[s]")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_type_of_column(random, dtype):
    numbers = ("plain", "gappy", "robust", "quantile", "binned", "constant", "large")
    columns = {name: with_gaps(random.normal(3, 2, ROWS), 7) for name in numbers}
    columns |= {
        "plain": random.normal(size=ROWS),
        "constant": [4] * ROWS,
        "large": 1.7e9 + random.normal(size=ROWS),  # which float32 cannot tell apart
        "colour": with_gaps(random.choice(["red", "green", "NA"], ROWS), 5, "unknown"),
        "code": random.choice(["7", "8.0", "007"], ROWS),
        "answer": random.choice(["Yes", "No"], ROWS),
        "city": random.choice(list("abcdef"), ROWS),
        "flag": with_gaps(random.choice(["true", "false"], ROWS), 6),
        "when": with_gaps(moments(random, ROWS), 9),
        "key": [f"row {row}" for row in range(ROWS)],
        "kind": random.choice(["010", "b", "c"], ROWS),
    }
    types = {
        "robust": {"type": "number", "scaling": "robust"},
        "quantile": {"type": "number", "scaling": "quantile"},
        "binned": {"type": "number", "bins": 4},
        "constant": {"type": "number", "scaling": "quantile"},
        "city": {"type": "category", "embedding": 3},
        **{"code": "category", "answer": "category", "flag": "boolean", "key": "id"},
    }
    data = {"train": write_table("rows.csv", columns), "target": "kind", "columns": types}
    train({"data": data | {"missing": ["unknown", "-200"]}, "model": MODEL, "dtype": dtype})

    new = {name: [0.5, "", -200, 1e30, -1e30, "NA", 3] for name in numbers} | {
        "large": 1.7e9 + random.normal(size=7),
        "colour": ["red", "", "unknown", "purple", "NA", "Red", "-200.0"],
        "code": ["7.0", "8", "007", "9", "", "8.0", "7"],
        "answer": ["yes", "NO", "Yes", "maybe", "", "nO", "true"],
        "city": ["a", "zz", "", "f", "b", "A", "c"],
        "flag": ["TRUE", "n", "", "N/A", "1.0", "unknown", "0"],
        "when": [
            *("2000-02-29", "", "1900-12-31 23:59", "2024-03-01T06:30:15.5"),
            *("NA", "1969-12-31 12:00:00", "2100-03-01"),
        ],
    }
    onnx, numpy = assert_both_match(new, predicted(write_table("new.csv", new)))
    assert [x.name for x in onnx.session.get_inputs()] == list(columns)[:-2]
    assert json.loads(onnx.metadata["classes"]) == ["010", "b", "c"]
    for name, cell in [("when", "2023-02-29"), ("when", "week 7")]:
        for model in (onnx, numpy):
            with pytest.raises(Exception, match=f"{name}.*(must be a date|is not one)"):
                model(new | {name: [cell] * 7})


def test_python_reads_cells_as_they_were_written(random):
    columns = {
        "day": [x.strftime("%d/%m/%Y %H:%M") for x in moments(random, ROWS).tolist()],
        "price": [f"${x:,.2f}" for x in random.uniform(0, 5000, ROWS)],
        "size": random.choice(["1", "2", "é"], ROWS),
        "y": random.normal(size=ROWS),
    }
    data = {
        "train": write_table("rows.csv", columns),
        "target": "y",
        "columns": {"size": "category"},
    }
    train({"data": data, "model": MODEL})
    new = {
        "day": ["03/04/2020 10:30", "25.12.1999", "2020-04-03T10:30:00+02:00", ""],
        "price": ["$1,200.50", "$3", "", "n/a"],
        "size": ["2.00", " 1 ", "e\u0301", ""],
    }
    expected, predict = predicted(write_table("new.csv", new)), python()
    assert_matches(predict(new), expected)
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(
                ["2020-04-03 10:30", "1999-12-25 00:00", "2020-04-03 10:30", None]
            ),
            "price": [1200.5, 3, None, None],
            "size": [2.0, 1, "é", None],
        }
    )
    for rows in (frame, frame.to_dict("records")):
        assert_matches(predict(rows), expected)
    with pytest.raises(ValueError, match=r"`price` .* `cheap` is not a number"):
        predict(new, price=["cheap"] * 4)
    with pytest.raises(ValueError, match="`1e39` is not a number"):
        predict(new, price=["1e39"] * 4)
    with pytest.raises(ValueError, match="give the input 'day'"):
        predict(price=[1], size=["1"])
    with pytest.raises(ValueError, match="one number of rows"):
        predict(new, price=[1])


def test_python_gives_two_digit_years_the_century_that_training_did(random):
    days = [f"25/12/{year:02}" for year in range(60, 80)]
    rows = write_table("rows.csv", {"day": days, "y": random.normal(size=len(days))})
    train({"data": {"train": rows, "target": "y"}, "model": MODEL})
    assert_matches(python()(day=days), predicted(rows))


def test_the_script_reads_a_long_cell_and_refuses_an_unclosed_quote(random):
    def script(text):
        Path("new.csv").write_bytes(text.encode())
        command = [sys.executable, "model.py", "new.csv"]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)

    notes = random.choice(["a fine day", "not so fine"], ROWS)
    rows = write_table("rows.csv", {"note": notes, "x": range(ROWS), "y": random.normal(size=ROWS)})
    train({"data": {"train": rows, "target": "y", "columns": {"note": "text"}}, "model": ["head"]})
    limit = csv.field_size_limit()
    python()
    assert csv.field_size_limit() == limit
    found = script('note,x\n"' + 'a ""fine"",\r\nday ' * 20_000 + '" ,1\nnot so,2\n').stdout
    assert_matches({"prediction": np.array(found.split()[1:], float)}, predicted("new.csv"))
    for end in ("", '3,"fine"\n'):
        refused = script('x,note\n1,"fine\n' + "2,day\n" * 30_000 + end)
        assert refused.returncode == 2
        assert refused.stderr.startswith("error: new.csv:2: a quote does not close where its cell")


def test_words_are_hashed_or_looked_up(random):
    columns = {name: random.choice(SENTENCES, ROWS) for name in ("note", "title", "word")}
    types = {
        "note": {"type": "text", "length": 4, "ngrams": False},
        "title": {"type": "text", "tokens": "words", "length": 3},
        "word": {"type": "text", "tokens": "characters", "length": 5},
    }
    data = {
        "train": write_table("rows.csv", columns | {"y": random.choice(["a", "b"], ROWS)}),
        **{"target": "y", "columns": types, "inputs": {"title": ["title"], "word": ["word"]}},
    }
    model = [
        *(
            {"embedding": 4, "from": "title"},
            {"gru": {"units": 3, "bidirectional": True}, "as": "a"},
        ),
        *({"embedding": 4, "from": "word"}, {"flatten": {}, "as": "b"}),
        *({"concat": {}, "from": ["x", "a", "b"]}, "head"),
    ]
    train({"data": data, "model": model})
    new = dict.fromkeys(columns, ("Fine new day", *SENTENCES)) | {"row": range(8)}
    expected = predicted(write_table("new.csv", new))
    assert_matches(python()(new), expected)

    onnx = Onnx()
    (note,) = (x for x in json.loads(onnx.metadata["inputs"]) if x["name"] == "note")
    words = re.findall(note["pattern"], "Fine new day".lower())
    buckets = [1 + zlib.crc32(word.encode()) % note["buckets"] for word in words]
    found = onnx({"note": [[0, *buckets]], "title": [words], "word": [list("Fine ")]})
    assert_matches(found, expected, slice(1))
    mark = 1 + zlib.crc32(b"!") % note["buckets"]
    found = onnx({"note": [[0, 0, 0, mark]], "title": [["", "", "!"]], "word": [[""] * 4 + ["!"]]})
    assert_matches(found, expected, slice(6, 7))


def test_labels_that_may_all_hold(random):
    columns = {name: random.normal(size=ROWS) for name in "uv"}
    columns |= {name: random.integers(2, size=ROWS) for name in "abcde"}
    data = {"train": write_table("rows.csv", columns), "target": [*"abcde"], "task": "multilabel"}
    train({"data": data, "model": [*MODEL[:1], {"expr": "9 * _"}, "head"]})
    expected = predicted("rows.csv")
    assert any(text.count(";") > 1 for text in expected["prediction"])
    assert_both_match(columns, expected)


def test_a_series_with_gaps_known_columns_and_horizons(random):
    columns = {
        "day": np.datetime64("2020-01-01") + np.arange(ROWS),
        "sales": with_gaps(random.normal(50, 9, ROWS), 4),
        "weather": with_gaps(random.choice(["sun", "rain"], ROWS), 3),
        "shop": with_gaps(random.choice(["a", "b", "c"], ROWS), 6),
        "offer": random.normal(size=ROWS),
    }
    window = {"length": 6, "horizon": [1, 3], "time": "day", "known": ["offer"]}
    data = {"train": write_table("rows.csv", columns), "target": "sales", "window": window}
    model = [
        *({"embedding": 2, "from": "shop"}, {"concat": {}, "from": ["x", "_"]}),
        *({"conv1d": {"filters": 4, "padding": "causal"}}, {"lstm": 4}, "head"),
    ]
    train({"data": data | {"inputs": {"shop": ["shop"]}, "validation": 0}, "model": model})
    new = {name: np.array(cells[1:10], str) for name, cells in columns.items()}  # from a gap
    new["offer"][2], new["sales"][6:] = "", ""
    expected = predicted(write_table("new.csv", new))["prediction"]
    windows = {name: x[None, : 9 if name == "offer" else 6] for name, x in new.items()}
    for model in (Onnx(), python()):
        assert_matches(model(windows), {"prediction": expected[None]})


def test_image_files_as_pixels_in_float64(random):
    pixels = random.integers(256, size=(12, 6, 5, 3), dtype=np.uint8)
    for number, image in enumerate(pixels):
        (folder := Path("photos", "cat" if number < 6 else "dog")).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(image).save(folder / f"{number:02}.png")
    scale = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]}
    model = [{"conv2d": {"filters": 4, "activation": "gelu"}}, {"avg_pool2d": 2}, "flatten", "head"]
    data = {"train": "photos", "scale": scale, "validation": 0}
    train({"data": data, "model": model, "dtype": "float64"})
    assert_both_match({"x": pixels}, predicted("photos"))


@pytest.mark.parametrize("unit", ["characters", "words"])
def test_a_language_model_takes_text_or_tokens(unit):
    Path("text.txt").write_text("it's a cat, and a dog\n" * 30)
    data = {"train": "text.txt", "context": 4, "tokens": unit}
    train({"data": data, "model": [{"embedding": 4}, "flatten", "head"]})
    onnx, predict = Onnx(), python()
    tokens = ["it's", "a", "bird", ","] if unit == "words" else list("a do")
    found = predict(["and it's a bird," if unit == "words" else "and a do"])
    assert_matches(onnx({"x": [tokens]}), found)
    assert_matches(predict([tokens]), found)
    with pytest.raises(ValueError, match=f"needs 4 {unit}, but has 1"):
        predict(["a"])
    if unit == "characters":
        for model in (onnx, predict):
            with pytest.raises(Exception, match="never saw"):
                model({"x": [list("a z!")]})


def test_named_outputs_and_widths_that_equal_the_probes(random):
    columns = {name: random.normal(size=ROWS) for name in ("u", "hidden", "y")}
    model = [
        *({"dense": width} for width in (5, 101, 103, 107)),
        MODEL[0],
        {"expr": "argmax(hidden, axis=1)", "as": "best"},
        {"head": {}, "from": "hidden"},
    ]
    train({"data": {"train": write_table("rows.csv", columns), "target": "y"}, "model": model})
    options = ("--output", "hidden", "--output", "best")
    renamed = columns | {"hidden_input": columns["hidden"]}
    onnx, _ = assert_both_match(renamed, predicted("rows.csv", *options), *options)
    assert [x.shape for x in onnx.session.get_outputs()] == [["batch", 8], ["batch"]]

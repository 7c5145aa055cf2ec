"""Preprocessor other files, and a run's held-out rows, as the training rows were."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from netcli.checkpoints.migrations import is_same_split, migrate
from netcli.data import Preprocessor
from netcli.data.fingerprint import digest_arrays
from netcli.data.split_record import SplitRecord
from netcli.errors import InputError
from netcli.spec.data import DataSpec
from tests.data.support import (
    assert_same_rows,
    held_out_rows,
    inputs,
    load,
    load_new,
    set_block_bytes,
    spec,
    table,
    targets,
    write,
)

TRAIN = "a,b,y\n1,Oslo,p\n5,Lima,q\n"
FORMAT_1 = """{
    "shape": [3], "divisor": 1.0, "missing": [],
    "inputs": {"kind": "columns", "columns": [
        {"kind": "number", "name": "a", "mean": 3.0, "std": 2.0, "flagged": false},
        {"kind": "category", "name": "b", "categories": ["Lima", "Oslo"]}]},
    "target": {"kind": "classes", "name": "y", "classes": ["p", "q"], "frequencies": [0.5, 0.5]},
    "layout": {"header": ["a", "b", "y"], "width": 3, "inputs": [0, 1], "target": 2}
}"""
FORMAT_2 = """{
    "inputs": {"x": {"kind": "columns", "steps": [], "known": [], "columns": [
        {"kind": "number", "name": "a", "mean": 3.0, "std": 2.0, "flagged": false},
        {"kind": "category", "name": "b", "categories": ["Lima", "Oslo"]}]}},
    "targets": [{"kind": "classes", "name": "y", "classes": ["p", "q"], "frequencies": [0.5, 0.5],
        "positive": 1, "dense": false, "shape": []}],
    "layout": {"header": ["a", "b", "y"], "width": 3, "inputs": {"x": [0, 1]},
        "targets": {"y": [2]}, "keys": {}, "known": []},
    "text": null, "window": null, "missing": [], "labels": {"r": "q"}
}"""


def from_format_1(encoders):
    migrate(header := {"format_version": 1, "encoders": encoders})
    return Preprocessor.model_validate(header["encoders"])


def encode(text):
    return load_new(write(text, "new.csv"), from_format_1(json.loads(FORMAT_1)))


def many_rows():
    return table("x,y", [(row * row, ["p", "q", "q", ""][row % 4]) for row in range(40)])


def test_an_encoding_stored_by_an_earlier_release_keeps_its_meaning():
    dataset = load({"path": write(TRAIN), "labels": {"r": "q"}}, target="y", split="time")
    split, _ = load_new("train.csv", Preprocessor.model_validate_json(FORMAT_2))
    assert_same_rows(split, dataset.train)


@pytest.mark.parametrize(
    "text",
    [
        "a,b,y\n7,Lima,q\n3,Lima,q\n",
        "y,b,extra,a\nq,Lima,?,7\nq,Lima,?,3\n",
        "7,Lima,q\n3,Lima,q\n",
    ],
)
def test_columns_match_by_name_or_else_by_position(text):
    split, warnings = encode(text)
    assert inputs(split).tolist() == [[2, 1], [0, 1]]
    assert targets(split).tolist() == [1, 1]
    assert warnings == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,y\n1,p\n", "lacks `b`"),
        ("a,b\n1,Oslo\n", "lacks `y`"),
        ("1,p\n2,p\n", "2 columns, but the training data had 3"),
        ("a,b,y\nten,Oslo,p\n", "new.csv:2: `a` is a column of numbers, but `ten`"),
        ("a,b,y\n1,Oslo,\n", "no row has a value for `y`"),
    ],
)
def test_a_file_that_does_not_match_is_rejected(text, words):
    with pytest.raises(InputError, match=words):
        encode(text)


def test_unseen_categories_and_new_missing_values_are_zeros_and_are_counted():
    split, warnings = encode("a,b,y\nNA,Pune,p\n")
    assert inputs(split).tolist() == [[0, 0]]
    assert warnings == [
        "new.csv: `a` is filled with the training mean in 1 row",
        "new.csv: `b` has a value that training never saw in 1 row (`Pune`)",
    ]


def test_the_test_file_has_no_effect_on_training():
    plain, scaled = (
        load(many_rows(), target="y", test=table("x,y", [(factor, "p")], "test.csv"))
        for factor in (1, 1000)
    )
    assert plain.preprocessor == scaled.preprocessor
    assert_same_rows(plain.train, scaled.train)


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"validation": 0.2}, "validation"),
        ({"validation": 0.2, "test": 0.001}, "validation"),
        ({"validation": 0.2, "test": 0.3, "split": "random"}, "test"),
        ({"validation": 0.2, "test": "train.csv"}, "validation"),
        ({"validation": "train.csv"}, "validation"),
    ],
)
def test_held_out_rows_are_found_again(keys, name):
    keys = {"target": "y", "root": Path.cwd(), **keys}
    dataset = load(many_rows(), 5, **keys)
    found, split, warnings = held_out_rows(spec("train.csv", **keys), 5, dataset)
    assert found == name
    assert not any("changed" in warning for warning in warnings)
    assert_same_rows(split, getattr(dataset, name))


def test_a_test_file_is_scored_without_the_training_file():
    keys = {"target": "y", "test": write("a,b,y\n7,Lima,q\n", "test.csv")}
    dataset = load(write(TRAIN), **keys)
    Path("train.csv").unlink()
    _, split, _ = held_out_rows(spec("train.csv", **keys), 0, dataset)
    assert_same_rows(split, dataset.test)


@pytest.mark.parametrize(("test", "words"), [(0.2, "changed since training"), (None, "neither")])
def test_rows_that_cannot_be_found_again_are_rejected(test, words):
    dataset = load(many_rows(), target="y", test=test)
    write(Path("train.csv").read_text().replace("\n4,", "\n5,"))
    with pytest.raises(InputError, match=words):
        held_out_rows(spec("train.csv", target="y", test=test), 0, dataset)


@pytest.mark.parametrize("name", ["validation", "test"])
@pytest.mark.parametrize(
    ("text", "has_changed"),
    [
        ("y;b;a;note\r\nq;Lima;7.0;new\r\n", False),
        ("a,b,y\n8,Lima,q\n", True),
        ("a,b,y\n7,Lima,p\n", True),
        ("a,b,y\n7,Lima,q\n7,Lima,q\n", True),
    ],
)
def test_a_held_out_file_whose_rows_have_changed_is_reported(name, text, has_changed):
    keys = {"target": "y", name: write("a,b,y\n7,Lima,q\n", "new.csv")}
    dataset = load(write(TRAIN), **keys)
    write(text, "new.csv")
    *_, warnings = held_out_rows(spec("train.csv", **keys), 0, dataset)
    warning = (
        f"new.csv has changed since training, so these are not the {name} rows that the run scored"
    )
    assert warnings == [warning] * has_changed


def test_a_fingerprint_of_the_training_source_alone_still_serves():
    dataset = load(write(TRAIN), target="y")
    data = spec("train.csv", target="y", test=write("a,b,y\n7,Lima,q\n", "new.csv"))
    assert held_out_rows(data, 0, dataset)[2] == []


@pytest.mark.parametrize("name", ["validation", "test"])
@pytest.mark.parametrize(
    ("make", "is_reused"),
    [
        (lambda: "train.csv", True),
        (lambda: {"path": "train.csv", "skip": 2, "header": False}, True),
        (lambda: write("y,a,b\np,1,Oslo\nq,5,Lima\n", "copy.csv"), True),
        (lambda: write(TRAIN.replace("5", "6"), "other.csv"), False),
    ],
)
def test_holding_out_the_training_rows_is_reported(name, make, is_reused):
    warnings = load(write(TRAIN), target="y", **{name: make()}).warnings
    assert any(f"the {name} rows are all copies" in text for text in warnings) == is_reused


@pytest.mark.parametrize(("test", "file"), [(0.2, "train.csv"), ("test.csv", "test.csv")])
def test_a_file_that_has_gone_suggests_naming_the_data(test, file):
    table("x,y", [(1, "p")], "test.csv")
    dataset = load(many_rows(), target="y", test=test)
    Path(file).unlink()
    with pytest.raises(InputError, match=f"{file} does not exist") as caught:
        held_out_rows(spec("train.csv", target="y", test=test), 0, dataset)
    assert "`--data`" in caught.value.problems[0].help


def test_tables_and_arrays_that_cannot_stand_for_each_other_are_rejected():
    np.savez("data.npz", x=np.eye(2, 3), y=["p", "q"])
    with pytest.raises(InputError, match="training data were a table"):
        load(write(TRAIN), target="y", test="data.npz")
    with pytest.raises(InputError, match="training data were arrays"):
        load("data.npz", test=write(TRAIN))


@pytest.mark.parametrize("held_out", [{"test": 0.3}, {"validation": "train.csv"}])
@pytest.mark.parametrize(
    "keys",
    [
        {"context": 4},
        {"context": 4, "tokens": "words"},
        {"target": "x", "window": {"length": 2, "horizon": [1, 2], "known": "y"}},
        {"target": "x", "inputs": {"kind": "y"}, "window": {"length": 2}},
        {"target": "y", "features": "x", "split": {"group": "x"}},
        {},
    ],
)
def test_every_kind_of_data_is_found_again_from_its_stored_form(keys, held_out):
    dataset = load(many_rows(), needs_target=False, **held_out, **keys)
    data = DataSpec.model_validate(spec("train.csv", **held_out, **keys).model_dump(mode="json"))
    preprocessor = Preprocessor.model_validate_json(dataset.preprocessor.model_dump_json())
    _, split, warnings = held_out_rows(data, 0, replace(dataset, preprocessor=preprocessor))
    assert_same_rows(split, dataset.test or dataset.validation)
    assert not any("changed" in warning for warning in warnings)
    for name, fitted in preprocessor.inputs.items():
        assert inputs(split, name).shape[1:] == fitted.row_shape


def test_a_released_checkpoint_finds_the_test_rows_of_a_new_run(monkeypatch):
    root = Path(__file__).parents[2]
    with np.load(root / "tests/training/format_1.npz") as checkpoint:
        meta = json.loads(str(checkpoint["meta"]))
    stored = SimpleNamespace(
        preprocessor=from_format_1(meta["encoders"]),
        fingerprint=meta["data_fingerprint"],
        record=SplitRecord(),
    )
    penguins = (root / "data/penguins.csv").read_text()
    keys = {"target": "species", "validation": 0.1, "test": 0.2}
    dataset = load(write(penguins), **keys)
    set_block_bytes(monkeypatch, 1000)
    assert_same_rows(held_out_rows(spec("train.csv", **keys), 0, stored)[1], dataset.test)
    with pytest.raises(InputError, match="changed since training"):
        held_out_rows(spec(write(penguins.replace("39.1", "39.2")), **keys), 0, stored)


def test_a_lone_category_matches_the_old_digest_of_its_one_hot_rows():
    test = write("b,y\nOslo,p\nPune,q\n", "new.csv")
    dataset = load(write(TRAIN), target="y", features="b", test=test)
    one_hot = digest_arrays(np.float32([[0, 1], [0, 0]]), np.int32([0, 1]))
    assert is_same_split(one_hot, dataset.test, dataset.preprocessor)

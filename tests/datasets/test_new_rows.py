"""Encoding other files, and a run's held-out rows, as the training rows were."""

import json
from pathlib import Path

import numpy as np
import pytest

from netcli.datasets import Encoding, load_held_out, load_source
from netcli.errors import InputError
from netcli.spec.data import parse_source
from tests.datasets.support import assert_same_rows, load, spec, table, write

TRAIN = "a,b,y\n1,Oslo,p\n5,Lima,q\n"
STORED = """{
    "shape": [3], "divisor": 1.0, "missing": [],
    "inputs": {"kind": "columns", "columns": [
        {"kind": "number", "name": "a", "mean": 3.0, "std": 2.0, "flagged": false},
        {"kind": "category", "name": "b", "categories": ["Lima", "Oslo"]}]},
    "target": {"kind": "classes", "name": "y", "classes": ["p", "q"], "frequencies": [0.5, 0.5]},
    "layout": {"header": ["a", "b", "y"], "width": 3, "inputs": [0, 1], "target": 2}
}"""


def encode(text):
    encoding = Encoding.model_validate(json.loads(STORED))
    return load_source(parse_source(write(text, "new.csv")), encoding)


def many_rows():
    return table("x,y", [(row * row, ["p", "q", "q", ""][row % 4]) for row in range(40)])


def test_the_stored_form_of_an_encoding_does_not_change():
    assert load(write(TRAIN), target="y").encoding.model_dump(mode="json") == json.loads(STORED)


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
    assert split.inputs.tolist() == [[2, 1, 0], [0, 1, 0]]
    assert split.targets.tolist() == [1, 1]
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
def test_a_file_that_does_not_match_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        encode(text)


def test_unseen_categories_and_new_gaps_are_zeros_and_are_counted():
    split, warnings = encode("a,b,y\nNA,Pune,p\n")
    assert split.inputs.tolist() == [[0, 0, 0]]
    assert warnings == [
        "new.csv: `a` is filled with the training mean in 1 row",
        "new.csv: `b` has a value that training never saw in 1 row (`Pune`)",
    ]


def test_the_test_file_has_no_effect_on_training():
    plain, scaled = (
        load(many_rows(), target="y", test=table("x,y", [(factor, "p")], "test.csv"))
        for factor in (1, 1000)
    )
    assert plain.encoding == scaled.encoding
    assert_same_rows(plain.train, scaled.train)


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"validation": 0.2}, "validation"),
        ({"validation": 0.2, "test": 0.001}, "validation"),
        ({"validation": 0.2, "test": 0.3, "split": "random"}, "test"),
        ({"validation": 0.2, "test": "train.csv"}, "test"),
        ({"validation": "train.csv"}, "validation"),
    ],
)
def test_held_out_rows_are_found_again(keys, name):
    keys = {"target": "y", "root": Path.cwd(), **keys}
    dataset = load(many_rows(), 5, **keys)
    found, split, _ = load_held_out(
        spec("train.csv", **keys), 5, dataset.encoding, dataset.fingerprint
    )
    assert found == name
    assert_same_rows(split, getattr(dataset, name))


def test_a_test_file_is_scored_without_the_training_file():
    keys = {"target": "y", "test": write(TRAIN, "test.csv")}
    dataset = load(write(TRAIN), **keys)
    Path("train.csv").unlink()
    _, split, _ = load_held_out(spec("train.csv", **keys), 0, dataset.encoding, dataset.fingerprint)
    assert_same_rows(split, dataset.test)


@pytest.mark.parametrize(("test", "words"), [(0.2, "changed since training"), (None, "neither")])
def test_rows_that_cannot_be_found_again_are_refused(test, words):
    dataset = load(many_rows(), target="y", test=test)
    write(Path("train.csv").read_text().replace("\n4,", "\n5,"))
    with pytest.raises(InputError, match=words):
        load_held_out(
            spec("train.csv", target="y", test=test), 0, dataset.encoding, dataset.fingerprint
        )


def test_tables_and_arrays_that_cannot_stand_for_each_other_are_refused():
    np.savez("data.npz", x=np.eye(2, 3), y=["p", "q"])
    with pytest.raises(InputError, match="training data were a table"):
        load(write(TRAIN), target="y", test="data.npz")
    with pytest.raises(InputError, match="training data were arrays"):
        load("data.npz", test=write(TRAIN))

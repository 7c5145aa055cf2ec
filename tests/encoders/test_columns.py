"""Column types, their encodings, and the choice of columns."""

import numpy as np
import pytest

from netcli.encoders.columns.category import CategoryEncoder
from netcli.encoders.columns.number import NumberEncoder
from netcli.errors import InputError
from tests.data.support import (
    column_summary,
    inputs,
    load,
    load_error,
    table,
    write,
)


def one_feature(cells):
    return table("x,y", [(cell, "pq"[row % 2]) for row, cell in enumerate(cells)])


def test_numbers_are_standardised_and_flagged_and_categories_are_one_hot():
    path = write("size,city,y\n1,Oslo,p\n5,Lima,q\nNA,,p\n")
    dataset = load(path, target="y", validation=path)
    assert dataset.preprocessor.inputs["x"].columns == (
        NumberEncoder(name="size", missing_share=1 / 3, mean=3, std=2, flagged=True, limit=20),
        CategoryEncoder(
            name="city", missing_share=1 / 3, categories=("", "Lima", "Oslo"), matching="loose"
        ),
    )
    assert inputs(dataset.validation).tolist() == [[-1, 0, 3], [1, 0, 2], [0, 1, 1]]
    assert inputs(dataset.validation).dtype == np.float32
    assert dataset.summary == [
        ("data", "train.csv, 3 rows: 3 train; train.csv: 3 validation"),
        ("target", "y, 2 classes: p 67%, q 33%"),
        ("inputs", "1 number (standardised), 1 category (one-hot)"),
        (
            "missing",
            "1 number filled with the training mean and flagged; "
            "1 value of city given its own category",
        ),
    ]
    assert column_summary(dataset) == [
        (
            "size",
            "number",
            "33.3%",
            "standardised (mean 3, standard deviation 2), flagged where missing",
        ),
        ("city", "category", "33.3%", "one-hot: missing, `Lima` and `Oslo`"),
    ]


def test_among_words_na_and_none_are_words_unless_listed_as_missing():
    path = write("region,y\nEU,None\nNA,Mild\nSA,Severe\nNA,Severe\n")
    dataset = load(path, target="y")
    assert dataset.preprocessor.targets[0].classes == ("Mild", "None", "Severe")
    assert dataset.preprocessor.inputs["x"].encoders[0].categories == ("EU", "NA", "SA")
    assert len(dataset.train) == 4

    dataset = load(path, target="y", missing=["NA", "None"])
    assert dataset.preprocessor.targets[0].classes == ("Mild", "Severe")
    assert dataset.preprocessor.inputs["x"].encoders[0].categories == ("", "SA")


def test_a_question_mark_among_categories_is_missing_unless_missing_is_set():
    path = one_feature(["Oslo", "?", "Lima"])
    for keys, marker in (({}, ""), ({"missing": []}, "?")):
        (column,) = load(path, target="y", **keys).preprocessor.inputs["x"].encoders
        assert column.categories == (marker, "Lima", "Oslo")


def test_a_constant_column_beside_others_is_left_out_if_there_is_a_target():
    path = write("a,same,y\n1,5,p\n2,5,q\n3,5,q\n4,5,p\n")
    dataset = load(path, target="y")
    assert (dataset.preprocessor.columns_of("x"), dataset.warnings) == (["a"], [])
    assert dict(dataset.summary)["unused"].startswith("same: the same in every row")
    assert "same" in load(path, needs_target=False).preprocessor.columns_of("x")


def test_a_numeric_marker_matches_by_value():
    dataset = load(one_feature(["1", "-200.0", "3", "-200"]), target="y", missing=-200)
    assert dataset.preprocessor.inputs["x"].columns == (
        NumberEncoder(name="x", missing_share=0.5, mean=2, std=1, flagged=True, limit=20),
    )


@pytest.mark.parametrize("value", ["5", "0.1", "same", "NA"])
def test_a_constant_column_is_reported_and_stays_finite(value):
    dataset = load(one_feature([value] * 30), target="y")
    assert dataset.warnings == ["`x`: the same in every training row, and so of no use"]
    assert set(inputs(dataset.train).flat) <= {0, 1}


@pytest.mark.parametrize("stray", ["oops", "inf", "1e39", "12 kg"])
def test_a_stray_cell_among_numbers_is_named_if_the_type_is_given(stray):
    path = one_feature([1.5, 2.5, stray, 4.5, 5.5])
    problem = load_error(path, target="y", columns={"x": "number"})
    assert problem.place.line == 4
    assert f"`{stray}`" in problem.message
    assert column_summary(load(path, target="y", missing=stray))[0][1] == "number"


def test_codes_that_mix_numbers_and_words_are_categories_and_are_reported():
    dataset = load(one_feature(["1", "2", "3+"] * 4), target="y")
    assert dataset.preprocessor.inputs["x"].encoders[0].categories == ("1", "2", "3+")
    assert "`x`, where numbers stand among text such as `3+`" in dict(dataset.summary)["read"]


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ([f"id{row}" for row in range(30)], "too few repeated values"),
    ],
)
def test_a_suspect_column_is_reported(cells, warning):
    (given,) = load(one_feature(cells), target="y").warnings
    assert warning in given


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({"target": "yes", "ignore": ["no", "on"]}, ["7"]),
        ({"target": "yes", "features": ["7", 1]}, ["7", "no"]),
        ({"target": "yes", "features": ["on", "no"], "ignore": -2}, ["no"]),
    ],
)
def test_columns_are_chosen_by_name_or_position(keys, names):
    dataset = load(write("yes,no,on,7\np,1,2,3\nq,4,5,6\n"), **keys)
    assert [name for name, *_ in column_summary(dataset)] == names


@pytest.mark.parametrize(
    ("keys", "place", "words"),
    [
        ({}, "data", "`target: species`"),
        ({"target": "speces"}, "data.target", "did you mean `species`?"),
        ({"target": 2}, "data.target", "from 0 to 1"),
        ({"target": 1, "ignore": "size"}, "data.ignore", "left as an input"),
        ({"target": 1, "features": ["size", "species"]}, "data.features.1", "cannot be a feature"),
        ({"target": 1, "scale": 2}, "data.scale", "`shape: [1]`"),
        ({"target": 1, "shape": [2, 2]}, "data.shape", "needs 4 inputs a row, but train.csv has 1"),
    ],
)
def test_a_wrong_key_is_shown_in_the_config(keys, place, words):
    problem = load_error(write("size,species\n1,p\n2,q\n"), **keys)
    assert problem.place.file == place
    assert words in problem.message + problem.help


def test_all_unknown_columns_come_at_once():
    with pytest.raises(InputError) as caught:
        load(write("a,y\n1,p\n2,q\n"), target="z", ignore=["a", "b"])
    assert [p.place.file for p in caught.value.problems] == ["data.target", "data.ignore.1"]

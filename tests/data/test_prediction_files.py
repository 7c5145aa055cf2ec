"""A file to predict is read as the training file was, however it was saved."""

import numpy as np
import pytest

from netcli.errors import InputError
from tests.data.support import (
    decisions,
    inputs,
    labels,
    load,
    load_error,
    prediction_chunks,
    read_cells,
    set_block_bytes,
    table,
    write,
)

COMMAS = "p;q;y\n8.500;3,5;hi\n2.250;3;lo\n9;1,5;lo\n"
PLAIN = "a,b,y\n1,2,p\n3,4,q\n"


def predicted(dataset, content, name="new.csv", **options):
    """The encoded rows, and all that is said about them."""
    chunks = prediction_chunks({"path": write(content, name), **options}, dataset)
    said = " ".join([*chunks[-1].warnings, *chunks[-1].decisions])
    return np.vstack([inputs(chunk.split) for chunk in chunks]), said


def first_number(dataset, rows):
    fitted = dataset.preprocessor.inputs["x"].columns[0]
    return pytest.approx(rows[0, 0] * fitted.std + fitted.mean, abs=0.01)


def help_for(dataset, content, name="new.csv"):
    with pytest.raises(InputError) as caught:
        predicted(dataset, content, name)
    return caught.value.problems[0].help


@pytest.mark.parametrize(
    ("content", "options", "value", "warning"),
    [
        ("p;q\n8.500;3\n", {}, 8500, "training data's decimal mark"),
        ('p,q\n"1,234",3\n', {}, 1.234, "training data's decimal mark"),
        ("p,q\n8.500,3\n", {}, 8500, "training data's decimal mark"),
        ("p,q\n9,3.500\n", {}, 9, "unlike the training data"),
        ("p;q\n8.500;3.5\n", {}, 8.5, ""),
        ("p;q\n8.500;3\n", {"decimal": "."}, 8.5, ""),
        ("p,q\n8.500,3\n", {"decimal": ","}, 8500, ""),
        ('{"p": 8.500, "q": 3}\n', {"name": "new.jsonl"}, 8.5, ""),
    ],
)
def test_a_silent_file_follows_the_trained_decimal_mark(content, options, value, warning):
    dataset = load(write(COMMAS), target="y")
    rows, warnings = predicted(dataset, content, **options)
    assert first_number(dataset, rows) == value
    assert warning in warnings if warning else not warnings


def test_a_given_decimal_mark_is_remembered():
    dataset = load({"path": write('p,y\n"1,200",a\n900,b\n'), "decimal": "."}, target="y")
    assert first_number(dataset, predicted(dataset, 'p\n"1,234"\n')[0]) == 1234


def test_truth_words_match_in_any_case():
    test = write("a,y\nTRUE,YES\nfalse,no\n", "test.csv")
    dataset = load(write("a,y\nTrue,Yes\nFalse,No\nTrue,No\n"), target="y", test=test)
    assert inputs(dataset.test).tolist() == [[1], [0]]
    as_categories = load("train.csv", target="y", test=test, columns={"a": "category"})
    assert inputs(as_categories.test).tolist() == [1, 0]
    assert labels(dataset.test, dataset.preprocessor) == ["Yes", "No"]


def test_zero_padded_codes_are_categories_but_months_are_numbers():
    path = table("zip,month,y", ([f"0{1000 + i % 9}", f"0{1 + i % 7}", i % 2] for i in range(40)))
    dataset = load(path, target="y")
    assert [x.kind for x in dataset.preprocessor.inputs["x"].columns] == ["category", "number"]
    assert not dataset.warnings
    assert not load(path, target="y", columns={"zip": "number"}).warnings


@pytest.mark.parametrize("block_bytes", [8, 2**20])
def test_empty_rows_between_others_are_counted(block_bytes, monkeypatch):
    dataset = load(write(PLAIN), target="y")
    set_block_bytes(monkeypatch, block_bytes)
    rows, warnings = predicted(dataset, "a,b\n1,2\n,\n3,4\n\n1,4\n,\n\n")
    assert len(rows) == 3
    assert "2 empty rows (line 3 and 5)" in warnings
    assert not predicted(dataset, "a,b\n1,2\n,\n\n")[1]


def test_a_lone_column_is_not_split():
    dataset = load(write('text,y\ngood; slow,p\n"bad, late",q\n'), target="y")
    rows, _ = predicted(dataset, "text\ngood; slow\nbad, late\n")
    assert rows.ravel().tolist() == [1, 0]
    dataset = load(write("x,y\n1,p\n3,q\n"), target="y")
    assert predicted(dataset, "x\n1,5\n2,5\n")[0].ravel().tolist() == [-0.5, 0.5]


def test_only_a_name_in_use_must_be_unique():
    dataset = load(write(PLAIN), target="y")
    assert predicted(dataset, "a,b,n,n\n1,4,u,v\n")[0].tolist() == [[-1, 1]]
    assert "name of its own" in help_for(dataset, "a,b,b\n1,2,3\n")


def test_the_help_suits_predict():
    dataset = load(write(PLAIN), target="y")
    assert '`"b": null`' in help_for(dataset, '{"a": 1}\n', "new.jsonl")
    assert "`missing`" not in help_for(dataset, "a,b\n1,oops\n")


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["55%", "NA", "-2.5 %"], ["0.55", "NA", "-0.025"]),
        (["$85.50", "-$1,200.25", ""], ["85.50", "-1200.25", ""]),
        (["3,5 €", "1.200 €", "7 €"], ["3.5", "1200", "7"]),
    ],
)
def test_a_shared_unit_is_dropped(written, read):
    path = write("a;y\n" + "".join(f"{cell};{'pq'[i % 2]}\n" for i, cell in enumerate(written)))
    assert read_cells(path, target="y")["a"] == read
    assert f"`{written[0]}` as {read[0]} in `a`" in decisions(load(path, target="y"))[0]


def test_classes_keep_their_unit():
    path, test = write("a,y\n1,5%\n2,10%\n"), write("a,y\n3,5%\n", "test.csv")
    dataset = load(path, target="y", task="classification", test=test)
    assert labels(dataset.test, dataset.preprocessor) == ["5%"]


def test_mixed_units_are_rejected_in_any_block(monkeypatch):
    path = write("a,y\n" + "55%,p\n45%,q\n" * 20 + "0.5,p\n")
    cause = "`a` holds percentages, so `0.5` may be 0.5% or 50%"
    for size in (2**20, 50):
        set_block_bytes(monkeypatch, size)
        problem = load_error(path, target="y")
        assert (problem.message, problem.place.line) == (cause, 42)
    dataset = load(write("a,y\n55%,p\n45%,q\n", "small.csv"), target="y")
    with pytest.raises(InputError, match=f"train.csv:42: {cause}"):
        prediction_chunks(path, dataset)


@pytest.mark.parametrize("content", ["AGE,First Name\n3,Al\n", " first-name , age \nAl,3\n"])
def test_names_match_in_any_case_and_spacing(content):
    dataset = load(write("Age,first_name,y\n1,Jo,p\n3,Al,q\n"), target="Y", split="time")
    rows, said = predicted(dataset, content)
    assert rows.tolist() == inputs(dataset.train)[1:].tolist()
    assert "as `Age`" in said


def test_an_ambiguous_name_matches_nothing():
    dataset = load(write("Age,AGE,y\n1,5,p\n3,2,q\n"), target="y", ignore="AGE")
    assert "its columns are" in help_for(dataset, "age,aGe\n1,2\n")
    assert "its columns are" in help_for(dataset, "AGE,n\n1,2\n")


def test_repeated_names_are_numbered_in_every_file():
    dataset = load(write("x,x,y\n1,4,p\n3,2,q\n"), target="y")
    assert dataset.preprocessor.layout.header == ("x", "x.1", "y")
    assert predicted(dataset, "x,x\n1,4\n")[0].tolist() == [[-1, 1]]


def test_a_joined_name_matches_one_of_its_parts():
    dataset = load(write("mass,length,y\nkg,cm,\n1,4,p\n3,2,q\n"), target="y")
    assert predicted(dataset, "length,mass\n4,1\n")[0].tolist() == [[-1, 1]]


def test_dots_are_in_doubt_only_if_training_had_thousands():
    content = "a;b\n78.990;1\n"
    dataset = load(write("a,b,y\n70.5,1,p\n80,2,q\n"), target="y")
    assert first_number(dataset, predicted(dataset, content)[0]) == 78.99
    assert "decimal" in help_for(load(write("a,b,y\n70500,1,p\n80000,2,q\n"), target="y"), content)

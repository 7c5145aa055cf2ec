"""Classes and numbers as targets."""

import numpy as np
import pytest

from netcli.data import Preprocessor
from netcli.encoders import NumberTarget
from tests.data.support import (
    labels,
    load,
    load_error,
    load_new,
    table,
    targets,
    write,
)


def with_targets(cells, name="train.csv"):
    return table("x,y", [(row * row, cell) for row, cell in enumerate(cells)], name)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["3", "1", "2"], ("1", "2", "3")),
        (["10", "-1", "2"], ("-1", "2", "10")),
        (["7", "07", "007"], ("007", "07", "7")),
        (["b", "10", "a", "9", "c"], ("10", "9", "a", "b", "c")),
        (["1.0", "0.0"], ("0.0", "1.0")),
    ],
)
def test_classes_keep_their_text_and_sort_by_value(cells, classes):
    path = with_targets(cells)
    dataset = load(path, target="y", validation=path)
    assert dataset.preprocessor.targets[0].classes == classes
    assert labels(dataset.validation, dataset.preprocessor) == cells
    assert targets(dataset.validation).dtype == np.int32


def test_a_whole_number_is_one_class_however_it_is_written():
    dataset = load(with_targets(["1", "1.0", "1e0", "2"]), target="y")
    assert dataset.preprocessor.targets[0].classes == ("1", "2")
    assert dataset.preprocessor.targets[0].frequencies == (0.75, 0.25)


@pytest.mark.parametrize(
    ("cells", "task", "kind"),
    [
        (range(20), None, "classes"),
        (range(21), None, "number"),
        ([0.5, 1.5], None, "number"),
        (range(21), "classification", "classes"),
        ([0, 1], "regression", "number"),
    ],
)
def test_the_task_follows_the_values_unless_it_is_given(cells, task, kind):
    assert load(with_targets(cells), target="y", task=task).preprocessor.targets[0].kind == kind


def test_a_number_is_standardised():
    test = with_targets([16.5], "test.csv")
    dataset = load(with_targets([8.5, 12.5]), target="y", validation=test)
    fitted = NumberTarget(name="y", mean=10.5, std=2, median=10.5, extremes=(8.5, 12.5))
    assert dataset.preprocessor.targets[0] == fitted
    np.testing.assert_array_equal(targets(dataset.validation), np.float32([[3]]), strict=True)


@pytest.mark.parametrize(
    ("values", "marker"), [(["p", "q"], ""), (["0", "1"], "NA"), (["0.5", "1.5"], "?")]
)
def test_rows_without_a_target_are_counted_and_left_out(values, marker):
    dataset = load(with_targets([marker] * 4 + values * 48), target="y")
    assert len(dataset.train) == 96
    assert dataset.warnings == ["train.csv: left out 4 rows with no target (line 2, 3, 4 and 5)"]


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["p", "q", "q", "p", "r"], "`r` has only one row"),
    ],
)
def test_a_suspect_target_is_reported(cells, warning):
    (given,) = load(with_targets(cells), target="y").warnings
    assert warning in given


@pytest.mark.parametrize(
    ("cells", "keys", "words"),
    [
        (["p", "p"], {}, "only the value `p`"),
        ([2.5, 2.5], {}, "only the value `2.5`"),
        (["", ""], {}, "no values"),
        ([1.5, 2.5, "high"], {}, "`high` is not a number"),
        (["p", "q"], {"task": "regression"}, "`p` is not a number"),
        ([1.5, 2.5], {"split": "stratified"}, "needs classes"),
        ([f"id{row}" for row in range(1001)], {}, "1,001 different values"),
    ],
)
def test_an_unusable_target_is_rejected(cells, keys, words):
    assert words in load_error(with_targets(cells), target="y", **keys).message


def test_labels_that_training_never_saw_are_named_and_can_be_mapped():
    train, test = with_targets(["low", "high"]), with_targets(["low", "hi"], "test.csv")
    problem = load_error(train, target="y", validation=test)
    assert str(problem.place) == "test.csv:3"
    assert "`hi` (1 row)" in problem.message
    assert "`labels`" in problem.help

    dataset = load(train, target="y", validation={"path": test, "labels": {"hi": "high"}})
    assert labels(dataset.validation, dataset.preprocessor) == ["low", "high"]


@pytest.mark.parametrize(
    ("renames", "own", "expected"),
    [
        ({"p": "q", "q": "p"}, {}, ["q", "p", "r"]),
        ({"r": "p"}, {}, ["p", "q", "p"]),
        ({"p": "q", "q": "p"}, {"labels": {"r": "p"}}, ["p", "q", "p"]),
        ({"p": "q", "q": "p"}, {"labels": {}}, ["p", "q", "r"]),
    ],
)
def test_training_labels_apply_to_a_source_with_none_of_its_own(renames, own, expected):
    source = {"path": with_targets("pqr")}
    dataset = load(source | {"labels": renames}, target="y", validation=source | own)
    stored = Preprocessor.model_validate_json(dataset.preprocessor.model_dump_json())
    later, _ = load_new(source | own, stored)
    assert labels(dataset.validation, stored) == labels(later, stored) == expected


@pytest.mark.parametrize(
    ("key", "hint"), [("Adelei", "did you mean `Adelie`?"), ("Emperor", "it has `7` and `Adelie`")]
)
def test_a_labels_key_that_matches_nothing_is_reported_for_its_own_file(key, hint):
    path = with_targets(["Adelie", "Adelie", "7", "7"])
    train = {"path": path, "labels": {key: "A", "7.0": "B"}}
    dataset = load(train, target="y", test=write("x,y\n0.5,Adelie\n", "test.csv"))
    assert dataset.warnings == [
        f"train.csv: `labels` renames `{key}`, which `y` does not have; {hint}"
    ]


@pytest.mark.parametrize(
    ("sizes", "line"),
    [
        ([100, 101, 99, 100], "4 classes: 0, 1, 2 and 3 (25% each)"),
        ([99, 200, 101], "3 classes: 1 50%, 0 25%, 2 25%"),
        ([1, 2, 397], "3 classes: 2 99%, 0 <1%, 1 <1%"),
        ([2] * 20, "20 classes: 0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 10 more (5% each)"),
    ],
)
def test_classes_whose_frequencies_print_alike_keep_their_order(sizes, line):
    dataset = load(with_targets(np.repeat(range(len(sizes)), sizes)), target="y")
    assert ("target", f"y, {line}") in dataset.summary

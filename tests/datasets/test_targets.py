"""Classes and numbers as targets."""

import numpy as np
import pytest

from netcli.datasets import NumberTarget
from tests.datasets.support import labels, load, refusal, table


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
    dataset = load(path, target="y", test=path)
    assert dataset.encoding.target.classes == classes
    assert labels(dataset.test, dataset.encoding) == cells
    assert dataset.test.targets.dtype == np.int32


def test_a_whole_number_is_one_class_however_it_is_written():
    dataset = load(with_targets(["1", "1.0", "1e0", "2"]), target="y")
    assert dataset.encoding.target.classes == ("1", "2")
    assert dataset.encoding.target.frequencies == (0.75, 0.25)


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
    assert load(with_targets(cells), target="y", task=task).encoding.target.kind == kind


def test_a_number_is_standardised():
    test = with_targets([16.5], "test.csv")
    dataset = load(with_targets([8.5, 12.5]), target="y", test=test)
    assert dataset.encoding.target == NumberTarget(name="y", mean=10.5, std=2)
    np.testing.assert_array_equal(dataset.test.targets, np.float32([[3]]), strict=True)


@pytest.mark.parametrize(
    ("values", "gap"), [(["p", "q"], ""), (["0", "1"], "NA"), (["0.5", "1.5"], "?")]
)
def test_rows_without_a_target_are_counted_and_left_out(values, gap):
    dataset = load(with_targets([gap] * 4 + values * 48), target="y")
    assert len(dataset.train) == 96
    assert dataset.warnings == ["train.csv: left out 4 rows with no target (line 2, 3, 4 and 5)"]


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["p", "q", "NA"] * 2, "`NA` is read as a class"),
        (["Yes", "yes", "no"] * 2, "both `Yes` and `yes`"),
        (range(30), "task: classification"),
        ([1.5, 2, 3, 4, 10.5], "line 6 holds the sum"),
    ],
)
def test_a_suspect_target_is_pointed_out(cells, warning):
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
def test_an_unusable_target_is_refused(cells, keys, words):
    assert words in refusal(with_targets(cells), target="y", **keys).message


def test_labels_that_training_never_saw_are_named_and_can_be_mapped():
    train, test = with_targets(["low", "high"]), with_targets(["low", "high."], "test.csv")
    problem = refusal(train, target="y", test=test)
    assert str(problem.place) == "test.csv:3"
    assert "`high.` (1 row)" in problem.message
    assert "`labels`" in problem.help

    dataset = load(train, target="y", test={"path": test, "labels": {"high.": "high"}})
    assert labels(dataset.test, dataset.encoding) == ["low", "high"]

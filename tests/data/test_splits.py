"""Splitting rows into training, validation and test."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcli.data.splits import split_rows
from tests.data.support import (
    assert_same_rows,
    inputs,
    labels,
    load,
    load_error,
    table,
)
from tests.fuzz.support import campaign


def sorted_classes(**sizes):
    return table("x,y", enumerate(label for label, size in sizes.items() for _ in range(size)))


def test_sorted_classes_are_shuffled_and_split_in_proportion():
    dataset = load(sorted_classes(a=75, b=50, c=25), target="y", validation=0.2, test=0.2)
    train = labels(dataset.train, dataset.preprocessor)
    assert Counter(train) == {"a": 45, "b": 30, "c": 15}
    assert train != sorted(train)
    for split in (dataset.validation, dataset.test):
        assert Counter(labels(split, dataset.preprocessor)) == {"a": 15, "b": 10, "c": 5}


@pytest.mark.parametrize("split", ["stratified", "random"])
def test_a_lone_row_of_a_class_is_kept_for_training(split):
    dataset = load(sorted_classes(a=60, b=39, rare=1), target="y", validation=0.9, split=split)
    assert "rare" in labels(dataset.train, dataset.preprocessor)
    assert "the class `rare` has only one row, which is kept for training" in dataset.warnings


def test_the_seed_decides_the_split():
    path = sorted_classes(a=20, b=20)
    first, again, other = (load(path, seed, target="y", validation=0.5) for seed in (1, 1, 2))
    assert_same_rows(first.validation, again.validation)
    assert not np.array_equal(inputs(first.validation), inputs(other.validation))


def test_a_split_is_the_same_in_every_release():
    parts = split_rows(np.arange(10) % 2, {"test": 0.2, "validation": 0.2}, True, seed=0)
    assert {name: rows.tolist() for name, rows in parts.items()} == {
        "train": [7, 5, 4, 0, 3, 6],
        "test": [9, 2],
        "validation": [1, 8],
    }


def test_statistics_come_from_the_training_rows_alone():
    dataset = load(sorted_classes(a=20, b=20), target="y", validation=0.3, test=0.3)
    assert inputs(dataset.train).mean() == pytest.approx(0, abs=1e-6)
    assert inputs(dataset.train).std() == pytest.approx(1)


def test_a_fraction_of_no_rows_is_no_split():
    dataset = load(sorted_classes(a=2, b=2), target="y", validation=0.1, test=0)
    assert (dataset.validation, dataset.test) == (None, None)
    assert dataset.warnings == ["4 rows are too few to spare any for validation"]


@campaign(100)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.floats(0, 0.49), st.booleans())
def test_every_row_is_in_one_split_and_every_class_trains(sizes, fraction, stratified):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    parts = split_rows(classes, {"test": fraction, "validation": 0.5}, stratified, seed=3)
    assert sorted(np.concatenate(list(parts.values()))) == list(range(len(classes)))
    assert set(classes[parts["train"]]) == set(classes)
    alone = split_rows(classes, {"test": fraction}, stratified, seed=3)
    assert alone["test"].tolist() == parts["test"].tolist()


def days(split):
    return inputs(split).ravel().tolist()


def test_a_split_by_time_holds_out_the_last_rows():
    path = sorted_classes(a=4, b=4, late=2)
    dataset = load(path, target="y", shape=1, split="time", validation=0.2, test=0.2)
    assert (days(dataset.validation), days(dataset.test)) == ([6, 7], [8, 9])
    assert min(dataset.preprocessor.targets[0].frequencies) > 0
    assert "no training row has `late`" in dataset.warnings[0]


def test_dates_that_run_newest_first_are_rejected_until_they_are_named():
    path = table("date,x,y", [(f"2024-01-0{day}", day, day % 2) for day in (5, 4, 4, 3, 2, 1)])
    keys = {"target": "y", "shape": 1, "test": 0.3}
    problem = load_error(path, split="time", ignore="date", **keys)
    assert "`date` runs newest first" in problem.message
    assert "`split: {time: date}`" in problem.help
    assert days(load(path, split={"time": "date"}, **keys).test) == [5, 4, 4]


@pytest.mark.parametrize("seed", range(3))
def test_a_group_stays_within_one_split(seed):
    path = table("patient,x,y", [(f"p{row % 10}", row % 10, row % 3) for row in range(50)])
    keys = {"shape": 1, "split": {"group": "patient"}, "validation": 0.01, "test": 0.3}
    dataset = load(path, seed, target="y", **keys)
    groups = [set(days(split)) for split in (dataset.train, dataset.validation, dataset.test)]
    assert [len(group) for group in groups] == [6, 1, 3]
    assert set.union(*groups) == set(range(10))


def folds(path, count, **keys):
    for fold in range(1, count + 1):
        yield load(path, target="y", shape=1, validation={"fold": fold, "of": count}, **keys)


@pytest.mark.parametrize("split", ["stratified", "random"])
def test_folds_partition_the_rows_that_are_not_test_rows(split):
    path = sorted_classes(a=40, b=20)
    test = days(load(path, target="y", shape=1, test=0.2, split=split).test)
    held_out = []
    for dataset in folds(path, 4, test=0.2, split=split):
        assert sorted(days(dataset.test)) == sorted(test)
        others = days(dataset.train) + days(dataset.stopping) + days(dataset.validation)
        assert sorted(others + test) == list(range(60))
        if split == "stratified":
            assert Counter(labels(dataset.validation, dataset.preprocessor)) == {"a": 8, "b": 4}
        held_out += days(dataset.validation)
    assert sorted(held_out + test) == list(range(60))


def test_folds_keep_groups_whole():
    path = table("patient,x,y", [(f"p{row % 7}", row % 7, row % 3) for row in range(50)])
    held_out = []
    for dataset in folds(path, 3, split={"group": "patient"}):
        assert not set(days(dataset.train)) & set(days(dataset.validation))
        held_out += set(days(dataset.validation))
    assert sorted(held_out) == list(range(7))
    problem = load_error(
        path, target="y", split={"group": "patient"}, validation={"fold": 1, "of": 8}
    )
    assert problem.message == "there are too few different groups for 8 folds"


def test_folds_in_time_train_on_what_precedes_them():
    path = table("x,y", [(row, row % 2) for row in range(8)])
    found = [(days(d.train), days(d.validation)) for d in folds(path, 2, split="time", test=0.25)]
    assert found == [([0, 1], [2, 3]), ([0, 1, 2, 3], [4, 5])]

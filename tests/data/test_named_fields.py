"""Several inputs, several targets, and none."""

import numpy as np
import pytest
from pydantic import ValidationError

from tests.data.support import (
    inputs,
    load,
    load_error,
    load_new,
    npz,
    spec,
    table,
    targets,
    write,
)

SHOPS = """\
city,size,a,b,kind,price
Oslo,1,0,yes,p,1.5
Lima,3,1,TRUE,q,2.5
Oslo,5,1.0,no,p,
Oslo,5,0,no,p,2
"""
X = np.arange(8.0).reshape(4, 2)


def array(values):
    np.save("data.npy", values)
    return "data.npy"


def test_each_target_has_its_own_task_and_a_row_needs_them_all():
    dataset = load(write(SHOPS), target=["kind", "price", "size"], task={"size": "regression"})
    kinds = [(target.name, target.kind) for target in dataset.preprocessor.targets]
    assert kinds == [("kind", "classes"), ("price", "number"), ("size", "number")]
    assert [targets(dataset.train, name).shape for name, _ in kinds] == [(3,), (3, 1), (3, 1)]
    assert dataset.warnings[0] == "train.csv: left out 1 row with a target missing (line 4)"


def test_the_first_class_target_is_stratified():
    path = table("x,price,kind", [(row, row / 3, "pq"[row < 10]) for row in range(50)])
    dataset = load(path, target=["price", "kind"], test=0.2)
    assert np.bincount(targets(dataset.test, "kind")).tolist() == [8, 2]


def test_columns_of_truths_are_one_multilabel_target():
    dataset = load(write(SHOPS), target=["a", "b"], task="multilabel", validation="train.csv")
    (target,) = dataset.preprocessor.targets
    assert (target.name, target.classes, target.frequencies) == ("labels", ("a", "b"), (0.5, 0.5))
    expected = np.float32([[0, 1], [1, 1], [1, 0], [0, 0]])
    np.testing.assert_array_equal(targets(dataset.validation), expected, strict=True)


@pytest.mark.parametrize(
    ("cells", "positive", "index"), [("pqq", None, 0), ("pq", None, 1), ("122", "2.0", 1)]
)
def test_the_positive_class_is_the_rarer_unless_it_is_given(cells, positive, index):
    dataset = load(table("x,y", enumerate(cells)), target="y", positive=positive)
    assert dataset.preprocessor.targets[0].positive == index


@pytest.mark.parametrize(
    ("y", "task", "kind"),
    [
        (np.eye(3)[[0, 1, 1, 0]], None, "classes"),
        (np.full((4, 3), 0.3333), None, "classes"),
        (np.tri(4, 3, dtype=bool), None, "labels"),
        (np.eye(4), "multilabel", "labels"),
        (np.eye(4), "regression", "number"),
        (X, None, "number"),
        (np.ones((4, 2, 3)).cumsum(axis=0), None, "number"),
    ],
)
def test_an_array_target_keeps_its_shape(y, task, kind):
    dataset = load(npz(x=X, y=y), task=task, validation="data.npz")
    (target,) = dataset.preprocessor.targets
    values = targets(dataset.validation)
    assert (target.kind, target.row_shape, values.dtype) == (kind, y.shape[1:], np.float32)
    if kind == "number":
        values = values * target.std + target.mean
    else:
        assert all(0 < frequency < 1 for frequency in target.frequencies)
    np.testing.assert_allclose(values, y, atol=1e-6)


def test_plain_labels_can_be_scored_against_one_hot_training_rows():
    dataset = load(npz(x=X, y=np.eye(4)), validation=npz("test.npz", x=X[:1], y=[2]))
    assert targets(dataset.validation).tolist() == [[0, 0, 1, 0]]


def test_groups_are_inputs_of_their_own_and_x_holds_the_rest():
    groups = {"city": "city", "grid": {"columns": ["size", "a"], "shape": [2, 1], "scale": 5}}
    preprocessor = load(write(SHOPS), target="kind", inputs=groups).preprocessor
    described = {
        name: (fitted.kind, fitted.feature_shape, fitted.vocabulary)
        for name, fitted in preprocessor.inputs.items()
    }
    assert list(described.items()) == [
        ("x", ("columns", (3,), None)),
        ("city", ("category", (), 3)),
        ("grid", ("tensor", (2, 1), None)),
    ]
    assert preprocessor.inputs["x"].features == ("b", "price", "price is missing")
    assert preprocessor.inputs["grid"].divisor == 5
    new = write("kind,a,b,size,price,city\np,1,no,7,2,Pune\nq,0,no,2,2,Oslo\n", "new.csv")
    split, _ = load_new(new, preprocessor)
    np.testing.assert_array_equal(inputs(split, "city"), np.int32([2, 1]), strict=True)
    assert inputs(split, "grid").tolist() == [[[7], [1]], [[2], [0]]]


def test_a_lone_category_may_have_many_values_and_x_may_be_absent():
    path = table("user,y", [(f"id{row}", row % 2) for row in range(1001)])
    preprocessor = load(path, target="y", inputs={"user": "user"}).preprocessor
    assert {name: fitted.vocabulary for name, fitted in preprocessor.inputs.items()} == {
        "user": 1002
    }


@pytest.mark.parametrize(
    ("keys", "shapes"),
    [
        ({"target": "z"}, {"left": (2,), "right": (1,)}),
        ({"target": "z", "ignore": "right"}, {"x": (2,)}),
        ({"target": ["z", "left"]}, {"x": (1,)}),
        ({"target": "z", "inputs": {"both": ["left", "right"]}}, {"both": (3,)}),
        ({"target": "z", "split": {"group": "right"}}, {"x": (2,)}),
    ],
)
def test_named_arrays_are_chosen_like_columns(keys, shapes):
    train = npz(left=X, right=X[:, 0], z=list("pqpq"))
    test = npz("test.npz", z=list("pqpq"), extra=[1], right=X[:, 0], left=X)
    dataset = load(train, validation=test, **keys)
    assert {
        name: inputs(dataset.validation, name).shape[1:] for name in dataset.validation.inputs
    } == shapes
    assert targets(dataset.validation, "z").tolist() == [0, 1, 0, 1]


def test_arrays_beside_x_and_y_are_inputs_only_on_request():
    path = npz(x=X, y=[0, 1, 0, 1], depth=X)
    assert "not `depth`" in dict(load(path).summary)["read"]
    assert list(load(path, target="y").preprocessor.inputs) == ["x", "depth"]


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: table("a,b", X), (2,)),
        (lambda: array(X[:, 0]), (1,)),
        (lambda: array(X), (2,)),
        (lambda: array(X.reshape(4, 2, 1)), (2, 1)),
        (lambda: npz(x=X), (2,)),
        (lambda: npz(images=X), (2,)),
        (lambda: {"inputs": array(X)}, (2,)),
    ],
)
def test_rows_load_without_a_target_only_where_none_is_needed(make, shape):
    dataset = load(make(), needs_target=False, validation=make())
    assert (dataset.preprocessor.targets, dataset.validation.targets) == ((), {})
    assert inputs(dataset.validation).shape == (4, *shape)
    assert "`loss` formula" in load_error(make()).help


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"task": {"knd": "regression"}},
            "data.task.knd `knd` is not a target did you mean `kind`",
        ),
        ({"task": "multilabel"}, "train.csv:2 the label `kind` must be 0 or 1"),
        ({"positive": "r"}, "data.positive `positive` names a class"),
        ({"target": ["kind", "cost"]}, "data.target.1 train.csv has no column `cost`"),
        ({"inputs": {"own": ["kind"]}}, "data.inputs.own.0 the target cannot be a feature"),
        ({"inputs": {"own": ["a"]}, "ignore": "a"}, "also listed under `ignore`"),
        ({"inputs": {"own": {"columns": "a", "scale": 2}}}, "data.inputs.own.scale `scale`"),
        ({"inputs": {"own": "a"}, "features": "a", "shape": 1}, "data.shape `shape` is for"),
    ],
)
def test_a_wrong_choice_of_columns_is_rejected(keys, words):
    problem = load_error(write(SHOPS), **{"target": "kind", **keys})
    assert words in f"{problem.place} {problem.message} {problem.help}"


@pytest.mark.parametrize(
    ("arrays", "keys", "words"),
    [
        ({"a": X, "b": X[:2], "y": X}, {}, "differ in their number of rows"),
        ({"a": X, "b c": X, "y": X}, {}, "`b c` of data.npz cannot be an input"),
        ({"x": X, "y": X}, {"task": "classification"}, "sum to 1, but row 1"),
        ({"x": X, "y": X}, {"task": "multilabel"}, "only 0 and 1, but row 1"),
        ({"x": X, "y": X[..., None]}, {"task": "multilabel"}, "a value or a vector a row"),
        ({"x": X, "y": X}, {"test": "test.npz"}, "has shape [1] here, but had [2]"),
        ({"a": X, "b": X, "y": X}, {"test": "test.npz"}, "lacks `a` and `b`"),
        ({"a": X, "b": X, "y": X}, {"split": {"group": "b"}}, "one value a row"),
    ],
)
def test_unusable_arrays_are_rejected(arrays, keys, words):
    npz("test.npz", x=X, y=X[:, 0])
    assert words in load_error(npz(**arrays), **keys).message


@pytest.mark.parametrize("name", ["y", "batch", "_", "class", "two words"])
def test_an_input_needs_a_name_that_formulas_can_use(name):
    with pytest.raises(ValidationError, match="cannot name an input"):
        spec("train.csv", inputs={name: ["a"]})

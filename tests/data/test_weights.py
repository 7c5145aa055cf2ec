"""Columns that are never inputs: weights and ids."""

import numpy as np
import pytest

from netcli.data.loading import Loader
from netcli.data.weights import row_weights
from netcli.errors import InputError
from tests.data.support import (
    load,
    load_error,
    locate,
    spec,
    table,
)


def weighted(*cells):
    return table("key,w,x,y", [(f"k{i}", w, i % 3, i % 2) for i, w in enumerate(cells)])


def weights_of(path, training, **keys):
    rows = Loader(spec(path, target="y", **keys), 0, locate).read_training(needs_target=True)
    return row_weights(rows.keys["weight"], np.array(training))


def test_weights_have_mean_one_over_the_training_rows():
    path = weighted(1, 3, 0, 8)
    assert weights_of(path, [0, 1], weight="w").tolist() == [0.5, 1.5, 0, 4]
    assert load(path, target="y").train.weights is None


@pytest.mark.parametrize(
    ("cells", "line", "words"),
    [
        ((1, -1, 2, -3), 3, "is negative here and on line 5"),
        ((1, 2, "NA"), 4, "has no value here"),
        ((0, 0, 5), 2, "is 0 in every training row"),
        ((1, "heavy", 5), 3, "`heavy` is not a number"),
    ],
)
def test_a_bad_weight_is_rejected_with_its_line(cells, line, words):
    with pytest.raises(InputError) as caught:
        weights_of(weighted(*cells), [0, 1], weight="w")
    (problem,) = caught.value.problems
    assert problem.place.line == line
    assert words in problem.message


def test_ids_and_weights_are_not_inputs():
    layout = load(weighted(1, 2, 3), target="y", id="key", weight="w").preprocessor.layout
    assert (layout.inputs, layout.ids, layout.keys) == ({"x": (2,)}, (0,), {"weight": 1})
    assert sorted(layout.used) == [0, 1, 2, 3]


@pytest.mark.parametrize("key", ["id", "weight"])
def test_an_id_or_a_weight_has_no_other_role(key):
    path = weighted(1, 2, 3)
    assert "never an input" in load_error(path, target="y", features="w", **{key: "w"}).message
    assert "the target cannot be" in load_error(path, target="y", **{key: "y"}).message

"""What the model makes of stored columns."""

import numpy as np

from netcli.backends import load_backend
from netcli.encoders import ColumnsInput
from netcli.encoders.columns.category import CategoryEncoder
from netcli.encoders.columns.number import NumberEncoder
from netcli.encoders.columns.text import TextEncoder
from netcli.graph import Program, variable
from netcli.nn.scope import Scope, VariableRegistry


def number(*edges):
    return NumberEncoder(name="n", mean=0, std=1, flagged=False, edges=edges)


def category(count, units=0):
    return CategoryEncoder(name="c", categories=tuple("abcde"[:count]), units=units)


def expanded(rows, *columns, **keys):
    """The features of `rows`, where each table's vectors are all 10, all 20 and so on."""
    scope, rows = Scope(VariableRegistry(), np.dtype("float32")), np.float32(rows)
    stored = ColumnsInput(columns=columns, **keys)
    assert stored.row_shape == rows.shape[1:]
    output = stored.embed(scope, variable("rows", rows.shape, rows.dtype), "x")
    assert scope.variables.embedding_and_head_weights == set(scope.variables.parameters)
    tables = {
        table.attributes["name"]: np.float32(10 + 10 * np.indices(table.shape)[0])
        for table in scope.variables.parameters
    }
    (program,) = load_backend("reference").compile([Program((output,))])
    return program.run({"rows": rows, **tables})[0].tolist(), list(tables)


def test_plain_columns_are_left_as_they_are():
    values = variable("rows", (2, 3), np.float32)
    stored = ColumnsInput(columns=(number(), number(), number()))
    assert stored.embed(Scope(VariableRegistry(), values.dtype), values, "x") is values


def test_a_category_is_expanded_to_one_hot_in_its_place_and_the_unseen_are_zeros():
    columns = category(2), number(), category(3)
    rows, tables = expanded([[2, 1, 1], [0, 0, 3]], *columns)
    assert (rows, tables) == ([[0, 1, 1, 1, 0, 0], [0, 0, 0, 0, 0, 1]], [])
    assert ColumnsInput(columns=columns).feature_shape == (6,)


def test_bins_fill_up_in_turn():
    rows, _ = expanded([[2, 9, 0.5], [-1, 9, 7]], number(0, 1, 3, 4), number(), number(0, 1, 2))
    assert rows == [[2, 9, 0.5, 1, 0.5, 0, 0.5, 0, 0], [-1, 9, 7, 0, 0, 0, 1, 1, 0]]


def test_categories_share_a_table_and_the_unseen_have_no_vector():
    rows, tables = expanded([[2, 5, 1], [0, 6, 3]], category(2, 2), number(), category(3, 2))
    assert rows == [[5, 20, 20, 30, 30], [6, 0, 0, 50, 50]]
    assert tables == ["x_0"]


def test_words_are_averaged_without_their_padding():
    text = TextEncoder(name="t", length=3, buckets=4, units=1)
    assert expanded([[0, 1, 4], [0, 0, 0]], text)[0] == [[25], [0]]


def test_a_column_known_ahead_keeps_its_vectors():
    rows, _ = expanded([[[7, 1, 2], [8, 2, 1]]], number(), category(2, 1), steps=(2,), known=(1,))
    assert rows == [[[7, 10, 20], [8, 20, 10]]]

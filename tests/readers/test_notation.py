"""Decimal commas and grouped thousands are read where the file shows which is meant."""

import pytest

from tests.data.support import (
    load,
    load_error,
    read_cells,
    write,
)


def saved(*columns):
    rows = (";".join([*cells, "pq"[i % 2]]) for i, cells in enumerate(zip(*columns, strict=True)))
    return write("\n".join([";".join([*"ab"[: len(columns)], "y"]), *rows]))


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["1,5", "2", "-0,25"], ["1.5", "2", "-0.25"]),
        (["1,200", "0,125"], ["1.200", "0.125"]),
        (["1.234,5", "1.200", "7"], ["1234.5", "1200", "7"]),
        (["1,234.5", "1,200", "7"], ["1234.5", "1200", "7"]),
        (["1,234,567", "12,34,567"], ["1234567", "1234567"]),
        (["1 200", "1\u00a0234,5", "1'000"], ["1200", "1234.5", "1000"]),
        (["1,5E-3", "NA", "", "NA"], ["1.5E-3", "NA", "", "NA"]),
        (["1.200", "850"], ["1.200", "850"]),
        (["1,2", "red", "blue"], ["1,2", "red", "blue"]),
    ],
)
def test_a_column_shows_its_own_decimal_mark(written, read):
    assert read_cells(saved(written), target="y")["a"] == read


@pytest.mark.parametrize(
    ("other", "ambiguous", "read"),
    [("0,5", "1,200", "1.200"), ("0.5", "1,200", "1200"), ("0,5", "1.200", "1200")],
)
def test_an_ambiguous_column_follows_the_others_and_says_so(other, ambiguous, read):
    path = saved([ambiguous, "850"], [other, "2"])
    assert read_cells(path, target="y")["a"] == [read, "850"]
    assert f"read `{ambiguous}` as {read} in `a`" in load(path, target="y").warnings[0]


@pytest.mark.parametrize(("decimal", "read"), [(",", "1.200"), (".", "1200")])
def test_with_no_evidence_decimal_settles_it(decimal, read):
    path = saved(["1,200", "850"])
    assert 'decimal: ","' in load_error(path, target="y").help
    source = {"path": path, "decimal": decimal}
    assert read_cells(source, target="y")["a"] == [read, "850"]
    assert not any("confirm" in warning for warning in load(source, target="y").warnings)


@pytest.mark.parametrize("keys", [{"id": "a"}, {"columns": {"a": "category"}}])
def test_names_keep_their_commas(keys):
    cells = read_cells(saved(["1,5", "2,5"], ["1,5", "2,5"]), target="y", **keys)
    assert (cells["a"], cells["b"]) == (["1,5", "2,5"], ["1.5", "2.5"])

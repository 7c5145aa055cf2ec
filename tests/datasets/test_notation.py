"""Decimal commas and grouped thousands are read where the file shows which is meant."""

import pytest

from tests.datasets.support import cells_of, load, refusal, write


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
    assert cells_of(saved(written), target="y")["a"] == read


@pytest.mark.parametrize(
    ("other", "doubtful", "read"),
    [("0,5", "1,200", "1.200"), ("0.5", "1,200", "1200"), ("0,5", "1.200", "1200")],
)
def test_a_doubtful_column_follows_the_others_and_says_so(other, doubtful, read):
    path = saved([doubtful, "850"], [other, "2"])
    assert cells_of(path, target="y")["a"] == [read, "850"]
    assert f"read `{doubtful}` as {read} in `a`" in load(path, target="y").warnings[0]


@pytest.mark.parametrize(("decimal", "read"), [(",", "1.200"), (".", "1200")])
def test_with_no_evidence_decimal_settles_it(decimal, read):
    path = saved(["1,200", "850"])
    assert 'decimal: ","' in refusal(path, target="y").help
    source = {"path": path, "decimal": decimal}
    assert cells_of(source, target="y")["a"] == [read, "850"]
    assert not any("confirm" in warning for warning in load(source, target="y").warnings)


@pytest.mark.parametrize("keys", [{"id": "a"}, {"columns": {"a": "category"}}])
def test_names_keep_their_commas(keys):
    cells = cells_of(saved(["1,5", "2,5"], ["1,5", "2,5"]), target="y", **keys)
    assert (cells["a"], cells["b"]) == (["1,5", "2,5"], ["1.5", "2.5"])

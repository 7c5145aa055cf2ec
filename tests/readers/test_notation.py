"""Decimal commas and grouped thousands are read where the file shows which is meant."""

import pytest

from tests.data.support import (
    decisions,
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
        (["1.200", "0.850"], ["1.200", "0.850"]),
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
    assert f"`{ambiguous}` as {read} in `a`" in decisions(load(path, target="y"))[0]


@pytest.mark.parametrize(("decimal", "read"), [(",", "1.200"), (".", "1200")])
def test_with_no_evidence_decimal_settles_it(decimal, read):
    path = saved(["1,200", "850"])
    assert 'decimal: ","' in load_error(path, target="y").help
    source = {"path": path, "decimal": decimal}
    assert read_cells(source, target="y")["a"] == [read, "850"]
    assert not any("`decimal`" in line for line in decisions(load(source, target="y")))


@pytest.mark.parametrize("keys", [{"id": "a"}, {"columns": {"a": "category"}}])
def test_names_keep_their_commas(keys):
    cells = read_cells(saved(["1,5", "2,5"], ["1,5", "2,5"]), target="y", **keys)
    assert (cells["a"], cells["b"]) == (["1,5", "2,5"], ["1.5", "2.5"])


@pytest.mark.parametrize(
    "text",
    [
        "a;y\n78.990;p\n12.345;q\n",
        "a;b;y\n78.990;1;p\n85;2;q\n",
        "a,y\n78.990,p\n850,q\n",
        "a\ty\n78.990\tp\n850\tq\n",
        "a;y\n78.990 €;p\n12.345 €;q\n",
    ],
)
def test_dots_that_may_all_mark_thousands_need_decimal(text):
    problem = load_error(path := write(text), target="y")
    assert "`78.990` in `a` may be 78.99 or 78,990" in problem.message
    assert (problem.place.line, "decimal" in problem.help) == (2, True)
    for mark, read in {",": "78990", ".": "78.990"}.items():
        assert read_cells({"path": path, "decimal": mark}, target="y")["a"][0] == read


@pytest.mark.parametrize(
    "text",
    [
        "a,y\n78.990,p\n12.345,q\n",
        "a\ty\n78.990\tp\n0\tq\n",
        "a,y\n" + "".join(f"78.99{i},p\n" for i in range(9)) + "-999,q\n",
        "a;y\n78.990;p\n0.125;q\n",
        "a;y\n78.990;p\n1200;q\n",
        "a;b;y\n78.990;0.125;p\n850;1;q\n",
        "a;left out;y\n78.990;2.5;p\n850;1;q\n",
    ],
)
def test_three_decimals_are_otherwise_plain(text):
    assert read_cells(write(text), target="y", features="a")["a"][0] == "78.990"


@pytest.mark.parametrize("other", ["850", "$7"])
def test_commas_mark_thousands_beside_hundreds_or_dollars(other):
    assert read_cells(write(f'a,y\n"1,200",p\n{other},q\n'), target="y")["a"][0] == "1200"

"""Polars splits a large file's later blocks into the cells that the csv module would give."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcli.readers import delimited
from netcli.readers.table import TableOptions, concatenate
from tests.data.support import set_block_bytes, write
from tests.fuzz.support import campaign

INTEGERS = st.integers(-20, 2000).map(str)
DECIMALS = st.floats(-1e6, 1e6).map(str)
WORDS = st.text("ab1 ,;\t\"\n#'\\é\u00a0\u2028\x0c\x1c\x85\ufeff", max_size=4)
UNUSUAL = st.sampled_from(
    [
        *["", " ", "NA", "nan", "inf", "-inf", "null", "true", "?", "1e99", "1e-400", "1_0", "0x1"],
        *["-0", "-0.0", "+1", " 7", "7 ", "007", "1.", ".5", "1e3", "1.200", "1,5", "1e", "\u0663"],
        *["9007199254740993", "12345678901234567890", "7\u00a0", "1 2", "--1", "1.5f", "1d3"],
    ]
)


@st.composite
def tables(draw):
    """The rows. The first block holds usual cells alone, so that it sets the types."""
    kinds = draw(st.lists(st.sampled_from([INTEGERS, DECIMALS, WORDS]), min_size=1, max_size=3))
    first = draw(st.lists(st.tuples(*kinds), min_size=3, max_size=3))
    later = st.tuples(*(kind | UNUSUAL for kind in kinds))
    rows = first * 5 + draw(st.lists(later, min_size=1, max_size=8))
    return [[f"c{at}" for at in range(len(kinds))], *rows]


def read_columns(path, options, as_text):
    opened = delimited.open_delimited(path, options)
    positions = range(opened.width)
    table = concatenate(opened.read(positions, positions if as_text else ()))
    return [table.column(at, "", "") for at in positions]


@campaign(80)
@given(
    tables(),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, 30]),
    st.booleans(),
)
def test_polars_and_the_csv_module_give_the_same_cells(
    tmp_path, rows, separator, quoting, block_bytes, as_text
):
    text = io.StringIO()
    last = ["1"] * len(rows[0])  # so that some row has a value
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([*rows, last])
    path = tmp_path / write(text.getvalue())
    options = TableOptions(separator, header=True, encoding="utf-8", allows_one_column=True)
    by_csv = read_columns(path, options, as_text)
    with pytest.MonkeyPatch.context() as monkeypatch:
        set_block_bytes(monkeypatch, block_bytes)
        by_polars = read_columns(path, options, as_text)
    for found, expected in zip(by_polars, by_csv, strict=True):
        assert found.lines.tolist() == expected.lines.tolist()
        assert found.missing.tolist() == expected.missing.tolist()
        np.testing.assert_array_equal(found.numbers, expected.numbers)
        # A column that is read as numbers keeps the spelling of its other cells alone.
        spelled = slice(None) if as_text else expected.word_rows
        assert found.take(spelled).texts() == expected.take(spelled).texts()


@pytest.mark.parametrize("cell", ["-0", "-00", "-0 ", '"-0"'])
def test_a_negative_zero_among_integers_keeps_its_sign(tmp_path, monkeypatch, cell):
    set_block_bytes(monkeypatch, 30)
    rows = [f"{at},2024-01-05" for at in range(40)] + [f"{cell},2024-01-05", "7,2024-01-05"]
    path = tmp_path / write("\n".join(["n,day", *rows, ""]))
    numbers = read_columns(path, TableOptions(), as_text=False)[0].numbers
    assert np.flatnonzero(np.signbit(numbers)).tolist() == [40]

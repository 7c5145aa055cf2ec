"""Quotes that are only text, and cells in other quotes."""

import pytest
from pydantic import ValidationError

from netcli.readers.text import BLOCK_BYTES
from tests.data.support import (
    decisions,
    inputs,
    load,
    prediction_chunks,
    read_cells,
    set_block_bytes,
    write,
)


@pytest.mark.parametrize("size", [1, 30, BLOCK_BYTES])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "messages",
    [['"Hello'], ['"Hi" she said'], ['"'], ['"Hello', "there", 'bye"'], ['a 5" nail', '"a "b" c']],
)
def test_a_lone_quote_between_tabs_is_text(messages, order, size, monkeypatch):
    set_block_bytes(monkeypatch, size)
    messages = [*["fine"] * 12, *messages, "last"]
    rows = [("y", "text"), *(("p", message) for message in messages)]
    path = write("".join("\t".join(row[::order]) + "\n" for row in rows))
    assert read_cells(path, target="y")["text"] == messages


def test_a_lone_quote_is_named():
    (decision,) = decisions(load(write('y\ttext\np\t"Hi\nq\tBye\n'), target="y"))
    assert 'the lone quote in `"Hi` as text' in decision


@pytest.mark.parametrize("size", [1, BLOCK_BYTES])
def test_quoted_cells_between_tabs_may_still_span_lines(size, monkeypatch):
    set_block_bytes(monkeypatch, size)
    path = write("y\ttext\n" + 'p\t"one\ntwo ""2"""\nq\t"a\tb"\n' * 9)
    assert read_cells(path, target="y")["text"] == ['one\ntwo "2"', "a\tb"] * 9


@pytest.mark.parametrize("other", ["two\nlines", "a\ttab", 'a "quote"'])
def test_a_cell_that_looks_like_rows_stays_whole_where_other_cells_are_quoted(other):
    messages = ["fine", "if x:\n\treturn", other, "last"]
    cells = (x if x.isalpha() else '"{}"'.format(x.replace('"', '""')) for x in messages)
    path = write("y\ttext\n" + "".join(f"p\t{cell}\n" for cell in cells))
    assert read_cells(path, target="y")["text"] == messages


@pytest.mark.parametrize("size", [1, BLOCK_BYTES])
@pytest.mark.parametrize(
    ("quote", "written", "read"),
    [
        ("none", '"a"', '"a"'),
        ("none", '"a', '"a'),
        ("none", "'a'", "'a'"),
        ('"', "'a'", "'a'"),
        ("'", "'a,\nb'", "a,\nb"),
        ("'", "'it''s \"so\"'", 'it\'s "so"'),
        ("'", '"a"', '"a"'),
        ("~", "~a,b~", "a,b"),
        (None, "'-1'", "-1"),
        (None, " 'a, b'", "a, b"),
        (None, r"'it\'s'", "it's"),
        (None, "'tis", "'tis"),
        (None, "'a' or 'b'", "'a' or 'b'"),
        (None, "\"'a', 'b', 'c'\"", "'a', 'b', 'c'"),
    ],
)
def test_the_quote_is_given_or_detected(quote, written, read, size, monkeypatch):
    set_block_bytes(monkeypatch, size)
    path = write("y,a\n" + f"p,{written}\nq,z\n" * 9)
    assert read_cells({"path": path, "quote": quote}, target="y")["a"] == [read, "z"] * 9


def test_a_file_to_predict_has_the_quote_that_training_was_given():
    path = write('y,a\np,"x\nq,"z"\n')
    dataset = load({"path": path, "quote": "none"}, target="y", split="time")
    (chunk,) = prediction_chunks(path, dataset)
    assert inputs(chunk.split).tolist() == inputs(dataset.train).tolist()


@pytest.mark.parametrize("option", [{"quote": "no"}, {"quote": "é"}, {"header": -1}])
def test_an_unusable_option_is_rejected(option):
    with pytest.raises(ValidationError, match=next(iter(option))):
        load({"path": "a.csv", **option}, target="y")

"""Tables as people save them give the clean file's result, or a message that says why not."""

import csv
import gzip
import io
import re
import unicodedata
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from netcli.readers import records
from netcli.readers.delimited import open_delimited
from netcli.readers.separator import detect_separator
from netcli.readers.table import TableOptions, concatenate
from netcli.readers.text import BLOCK_BYTES
from tests.data.support import (
    assert_same_rows,
    column_summary,
    decisions,
    labels,
    load,
    load_error,
    read_cells,
    set_block_bytes,
    table,
    write,
)
from tests.fuzz.support import campaign

CLEAN = """\
label,größe,city
yes,1.5,Zürich
no,-2,São Paulo
yes,,Oslo
no,40,Zürich
"""
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": QUOTED,
    "spaces around quotes": QUOTED.replace(",", " , "),
    "empty lines": "\n" + CLEAN.replace("\n", "\n \n"),
    "empty rows": CLEAN.replace("\n", "\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("city,", "city"),
    "no final newline": CLEAN.rstrip(),
    "a title": "Sales report\n\n" + CLEAN,
    "a padded title": "Sales report,,\nFrom,2024,\n,,\n" + CLEAN,
    "a title with commas": "Sales, by city, 2024\n" + CLEAN.replace(",", ";"),
    "a separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": QUOTED.replace(".", ","),
    "single quotes": QUOTED.replace('"', "'"),
    "two files joined": CLEAN.replace("yes,,", "\ufefflabel,größe,city\nyes,,"),
    "a trailing separator on some rows": CLEAN.replace("Zürich", "Zürich,"),
    "a source line": CLEAN + "\nSource: Eurostat, 2024\n",
    "a typeset minus": CLEAN.replace("-", "\u2212"),
}


def read(content, separator=None):
    """The cells and the lines of a table's rows."""
    opened = open_delimited(Path(write(content)), TableOptions(separator, header=False))
    positions = range(opened.width)
    rows = concatenate(opened.read(positions, as_text=positions))
    columns = (rows.column(at, "", "").texts() for at in positions)
    return list(zip(*columns, strict=True)), rows.lines.tolist()


def without_notation(preprocessor):
    """A preprocessor keeps only the decimal mark and the encoding of how its file was saved."""
    return preprocessor.model_dump(exclude={"layout": {"decimal", "encoding"}})


@pytest.mark.parametrize("form", SAVED)
def test_any_way_of_saving_gives_the_clean_result(form):
    clean = load(write(CLEAN), target="label")
    saved = load(write(SAVED[form]), target="label")
    assert clean.preprocessor.layout.header == ("label", "größe", "city")
    assert without_notation(saved.preprocessor) == without_notation(clean.preprocessor)
    assert saved.fingerprint == clean.fingerprint
    assert_same_rows(saved.train, clean.train)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("cell", ["£5 €4", "°C", "é", "naïve—no", "½×¾", "Ærø"])  # noqa: RUF001
def test_a_lone_accented_cell_is_decoded(cell, encoding):
    cells, _ = read(("1,2\n" * 500 + f"{cell},3\n").encode(encoding))
    assert cells[-1] == (cell, "3")


@pytest.mark.parametrize("cell", ["\u22122", "\u22655", "\u2191"])
def test_valid_utf_8_is_never_taken_for_another_encoding(cell):
    cells, _ = read(f"1,1\r\n{cell},1\r\n1 200,1\r\n".encode())
    assert cells[1] == (cell, "1")


CELLS = st.text('ab1 ,;\t"\n', max_size=4).map(lambda text: f"<{text}>")


@campaign(60)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_written_cells_come_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    # Lines that are all whole rows, with no doubled quote, are also a file that has no quoting.
    lines = [line for line in text.getvalue().splitlines() if line]
    is_ambiguous = len(lines) > len(rows) and all(line.count("\t") == 1 for line in lines)
    assume(separator != "\t" or not is_ambiguous or '""' in text.getvalue())
    assert read(text.getvalue(), separator)[0] == rows


def test_inch_marks_and_line_breaks_stay_in_their_cells():
    cells, lines = read('5" nail,a\n"two\nlines",b\n\n7" nail, "c, d"\n')
    assert cells == [('5" nail', "a"), ("two\nlines", "b"), ('7" nail', "c, d")]
    assert lines == [1, 2, 5]


@pytest.mark.parametrize("words", ["one line, ", 'two\n"lines"; '])
@pytest.mark.parametrize("size", [2**15, BLOCK_BYTES])
def test_a_cell_may_exceed_the_limit_of_the_csv_module(words, size, monkeypatch):
    set_block_bytes(monkeypatch, size)
    limit, cell = csv.field_size_limit(), words * 30_000 + "end"
    written = cell.replace('"', '""')
    cells, lines = read(f'5" nail,1\n"{written}" ,2\nlast,3\n')
    assert cells == [('5" nail', "1"), (cell, "2"), ("last", "3")]
    assert lines == [1, 2, 3 + cell.count("\n")]
    assert csv.field_size_limit() == limit < len(cell)


@pytest.mark.parametrize("end", ["", '3,"r"\n4,s\n'])
def test_the_rows_below_an_unclosed_quote_are_not_parsed(end, monkeypatch):
    parsed, repair = [], records._with_regular_quotes
    set_block_bytes(monkeypatch, 1000)
    monkeypatch.setattr(
        records, "_with_regular_quotes", lambda x, *rest: parsed.append(len(x)) or repair(x, *rest)
    )
    problem = load_error(write('a,y\n0,o\n1,"p\n' + '2,q\n2,""\n' * 20_000 + end), target="y")
    assert problem.message == 'a quote does not close where its cell ends: `1,"p`'
    assert problem.place.line == 3
    assert len(parsed) <= 2  # where the quote opens, and where it might close


def test_the_separator_is_found_among_other_candidates():
    assert read("name;y\nDoe, Jo, Dr;1\nRoe, Al;2\nPoe;3\n")[0][1] == ("Doe, Jo, Dr", "1")


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("1,5;2,5\n3,5;4,5\n", ("3,5", "4,5")),
        ("20,5%|98,1%\n77,5%|3,50 €\n", ("77,5%", "3,50 €")),
        ("-1,5; 2,5\n3,5; -4,5\n", ("3,5", "-4,5")),
        ("Doe, Jo;1\nRoe, Al;2\n", ("Roe, Al", "2")),
        ("a|b,1\nc|d,2\n", ("c|d", "2")),
        ("a,b,c\t1\nd,e,f\t2\n", ("d,e,f", "2")),
        ("1,http://a.b/?c;d\n2,http://a.b/?e;f\n", ("2", "http://a.b/?e;f")),
        ('"a,b,c";1\n"d,\ne,f";2\n', ("d,\ne,f", "2")),
        ('a;y\n5" nail, flat;1\n7" nail, round;2\n', ('7" nail, round', "2")),
        ("tags,y\na|b|c|d,1\ne|f|g|h,2\n", ("e|f|g|h", "2")),
        ("a;y\n1,5;2,5;\n3,5;4,5;\n", ("3,5", "4,5")),
    ],
)
def test_cells_may_hold_another_separator(text, last):
    assert read(text)[0][-1] == last


@pytest.mark.parametrize(
    ("text", "separator"),
    [
        ("u,v,y\t\n1,2,p\t\n3,4,q\t\n", ","),
        ("u,\tv,\ty\n1,\t2,\tp\n3,\t4,\tq\n", ","),
        ("a,b,c;\n1,2,3;\n4,5,6;\n", ","),
        ("u;v;y\n" + "1;2,5;p\n" * 9 + "1;2,5\n" + "1;2,5;p\n" * 9, ";"),
        ("u\tv\ty\n" + "1\tno, sir\tp\n" * 9 + "1\tyes, sir\n" + "2\tno, sir\tq\n", "\t"),
        ("By Doe, Jo\nu;v;y\n" + "1;2,5;p\n" * 9, ";"),
    ],
)
def test_padding_a_title_or_a_short_row_hides_no_separator(text, separator):
    assert detect_separator(text, ()) == separator


@pytest.mark.parametrize(
    ("text", "separator"),
    [
        ("By Doe, Jo\nOslo, 2024\nDraft, unchecked\na;b;y\n1;2,5;p\n2;3,5;q\n", ";"),
        ("width,height;y\n1;p\n2;q\n", ";"),
        ("a|b,c|y\nd|e,f|g\nh|i,j|k\n", "|"),
        ('sep=|\n"y"\n"1,5"\n"2,5"\n', "|"),
    ],
)
def test_a_header_shows_the_separator(text, separator):
    assert detect_separator(text, ["y"]) == separator


@pytest.mark.parametrize("target", ["label", 0])
def test_a_skipped_title_is_named_until_skip_confirms_it(target):
    path = write(SAVED["a title"])
    (decision,) = decisions(load(path, target=target))
    assert "skipped 1 row above the header, starting with `Sales report`; `skip`" in decision
    assert decisions(load({"path": path, "skip": 2}, target=target)) == []


def test_rows_above_a_value_that_looks_like_a_name_are_no_title():
    assert "no header" in load_error(write("1,u,n\n2,v,y\n3,u,n\n4,v,n\n"), target="y").label


def long_table():
    """Most of its oddities come late, after the first blocks have set expectations."""
    odd = {150: " 7 ,NA,u", 170: '7,,"two\nlines\nor, three"', 190: "nan,1e2,Zürich", 210: ",,"}
    rows = [odd.get(i, f"{i / 8},{i % 7:03},{'uv'[i % 2]}") for i in range(240)]
    return "a,b,c,y\n" + "".join(f"{row},{i % 3}\n" for i, row in enumerate(rows))


@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: text.encode("cp1252"),
        lambda text: gzip.compress(text.encode("utf-16")),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",v,", ',"v",').replace("0\n", "0\n\n,,,\n"),
        lambda text: re.sub(r"(\d)\n", r"\1,\n", text),
        lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    ],
)
@pytest.mark.parametrize("size", [100, 332])
def test_the_size_of_a_block_makes_no_difference(save, size, monkeypatch):
    keys = {"target": "y", "columns": {"b": "category"}}
    whole = load(write(long_table()), **keys)
    set_block_bytes(monkeypatch, size)
    cut = load(write(save(long_table())), **keys)
    assert "003" in cut.preprocessor.inputs["x"].columns[1].categories
    assert without_notation(cut.preprocessor) == without_notation(whole.preprocessor)
    assert cut.fingerprint == whole.fingerprint
    assert_same_rows(cut.train, whole.train)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,2,u\n1,2,u,0,0", "3 cells"),
        ('1,"2,u",0', "3 cells"),
        ("oops,2,u,0", "`oops` is not a number"),
        ("1e99,2,u,0", "`1e99` is not a number"),
        ('1,2,"u,0', "does not close"),
    ],
)
def test_a_fault_in_a_later_block_is_given_its_line(row, cause, monkeypatch):
    set_block_bytes(monkeypatch, 100)
    usual = "1.5,2,u,0\n2,3,v,1\n" * 30
    problem = load_error(
        write(f"a,b,c,y\n{usual}{row}\n{usual}"), target="y", columns={"a": "number"}
    )
    assert cause in problem.message
    assert problem.place.line == 62


@pytest.mark.parametrize(
    ("text", "line", "cause", "hint"),
    [
        ("a,b,y\n1,2,p\n\n3,q\n5,6,p\n", 4, "2 cells, where most have 3: `3,q`", "remove"),
        ("a,b,y\n1,2,p\n3,4,5,q\n5,6,p\n", 3, "4 cells", "quotes"),
        ("a,b,y,\n1,2,p,\n3,q,\n5,6,p,\n", 3, "3 cells", "remove"),
        ("Report\n\n1,2,p\n3,4,q\n", 1, "`Report`", "skip: 2"),
        ('a,y\n1,"p\n2,q\n3,p\n', 2, "quote", '`""`'),
        ("a;y\n1,5;p\n2.5;q\n", 2, "`1,5`", "decimal comma"),
        ('a,y\n9,p\n"1,200",q\n', 3, "`1,200`", "thousands separator"),
        ("a y\n1 p\n2 q\n", 1, "only one column", "separator"),
        ("y,y,x\n1,2,p\n3,4,q\n", 1, "`y` at positions 0 and 1", "name"),
        ("a,y\n", 0, "no rows", ""),
        ("\n,,\n", 0, "no rows", ""),
        ("a,y\n1,\0\n", 0, "not text", "UTF-8"),
    ],
)
def test_an_ambiguous_table_is_rejected_with_its_line(text, line, cause, hint):
    problem = load_error(write(text), target="y")
    assert (problem.place.file, problem.place.line) == ("train.csv", line)
    assert cause in problem.message
    assert hint in problem.help


def test_skip_and_separator_settle_a_file_and_keep_its_line_numbers():
    source = {"path": write("Report\na y\n1 p\n2 q\n"), "skip": 1, "separator": " "}
    assert len(load(source, target="y").train) == 2
    write("Report\na y\n1 p\n2 q\noops q\n")
    assert load_error(source, target="y", columns={"a": "number"}).place.line == 5


@pytest.mark.parametrize(
    ("first", "header"), [("a,b,y", ("a", "b", "y")), ("7,u,p", None), ("NA,u,p", None)]
)
def test_a_header_is_recognised(first, header):
    dataset = load(write(f"{first}\n1,u,p\n2,v,q\n3,u,p\n4,v,q\n"), target=-1)
    assert dataset.preprocessor.layout.header == header
    assert len(dataset.train) == (4 if header else 5)


@pytest.mark.parametrize("first", ["2023,7,y", "oops,5,p", "0,1,2"])
def test_an_ambiguous_first_row_is_never_inferred(first):
    path = write(f"{first}\n1,5,p\n2,6,q\n3,7,p\n4,8,q\n")
    assert "header: true" in load_error(path, target=-1).help
    dataset = load({"path": path, "header": True}, target=-1)
    assert sorted(labels(dataset.train, dataset.preprocessor)) == ["p", "p", "q", "q"]


def test_a_named_target_shows_that_there_is_a_header():
    assert len(load(write("2023,2024,y\n1,5,p\n2,6,q\n"), target="y").train) == 2


def test_similar_names_stay_distinct():
    names = ["a.b", "a b", "a_b", "cost ($)", "größe", "^a.*$", "*"]
    path = table(",".join([*names, "y"]), [[*range(7), "p"], [*range(1, 8), "q"]])
    assert [name for name, *_ in column_summary(load(path, target="y"))] == names


def test_a_last_column_that_is_empty_at_the_top_is_kept(monkeypatch):
    text = "".join(f"{i % 2},{i},{i if i > 90 else ''}\n" for i in range(99))
    whole = load(write(text), target=0)
    set_block_bytes(monkeypatch, 100)
    assert load(write(text), target=0).preprocessor == whole.preprocessor
    assert whole.preprocessor.layout.width == 3


@pytest.mark.parametrize("size", [30, BLOCK_BYTES])
def test_rows_may_leave_off_their_empty_last_cells(size, monkeypatch):
    set_block_bytes(monkeypatch, size)
    path = write("y,a,note\n" + "p,1\nq,2,late\np\n" * 9)
    assert read_cells(path, target="y") == {
        "a": ["1", "2", ""] * 9,
        "note": ["", "late", ""] * 9,
        "y": ["p", "q", "p"] * 9,
    }
    assert "short rows" in decisions(load(path, target="y"))[0]


@pytest.mark.parametrize(
    "rows", ["p,late\nq,2,late\n", "p,1\nq,2,late\nq,3,\n", "p,1,\nq,2,late\nq,3,5,\n"]
)
def test_rows_whose_cells_may_have_slipped_are_refused(rows):
    assert "cells, where most have" in load_error(write("y,a,b\n" + rows * 9), target="y").message


def test_row_numbers_need_no_name():
    path = write('"a","y"\n' + "".join(f'"{i}",{i * 5},"p"\n' for i in range(1, 9)))
    assert read_cells(path, target="y")["a"][:2] == ["5", "10"]

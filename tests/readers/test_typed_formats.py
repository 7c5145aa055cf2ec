"""Parquet, JSON Lines and Excel files give the result of the clean CSV file."""

import bz2
import gzip
import json
import lzma
import sys
import zipfile
from datetime import date, datetime
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from netcli.readers import files
from tests.data.support import (
    assert_same_rows,
    decisions,
    load,
    load_error,
    read_cells,
    write,
)

CLEAN = """\
id,size,count,day,moment,paid,region,y
007,0.1234567890123,3,2024-01-31,2024-01-31 00:00:00,true,NA,None
07,1e-12,,2024-02-01,2024-01-31 18:30:05,false,EU,Mild
7,,40,2024-02-02,,true,Zürich,None
"""
NAMES = CLEAN.splitlines()[0].split(",")
ROWS = [
    ["007", 0.1234567890123, 3, date(2024, 1, 31), datetime(2024, 1, 31), True, "NA", "None"],
    ["07", 1e-12, None, date(2024, 2, 1), datetime(2024, 1, 31, 18, 30, 5), False, " EU", "Mild"],
    ["7", None, 40, date(2024, 2, 2), None, True, "Zürich", "None"],
]
KEYS = {"target": "y", "id": "id"}


def parquet(name="data[1].parquet", **others):
    pl.DataFrame(ROWS, NAMES, orient="row").with_columns(**others).write_parquet(name)
    return name


def json_lines():
    records = (dict(zip(NAMES, row, strict=True)) for row in ROWS)
    return write("\n\n".join(json.dumps(record, default=str) for record in records), "data.jsonl")


def json_document(form):
    records = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
    return write(json.dumps(form(records), default=str, indent=1), "data.json")


def columns_of(records):
    return {name: [record[name] for record in records] for name in NAMES}


def zipped(members, name="data.zip"):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def workbook(merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in (sheets or {"data": [NAMES, *ROWS]}).items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save("data.xlsx")
    return "data.xlsx"


def gzipped(path):
    return write(gzip.compress(Path(path).read_bytes()), f"{path}.gz")


SAVED = {
    "parquet": parquet,
    "parquet from pandas": lambda: parquet(
        count=pl.col("count").cast(float).fill_null(float("nan")),
        day=pl.col("day").cast(pl.Datetime),
        y=pl.col("y").cast(pl.Categorical),
        __index_level_0__=pl.int_range(3),
    ),
    "json lines": json_lines,
    "gzipped json lines": lambda: gzipped(json_lines()),
    "json lines named .json": lambda: write(Path(json_lines()).read_text(), "data.json"),
    "json records named .jsonl": lambda: write(Path(json_document(list)).read_text(), "a.jsonl"),
    "json records": lambda: json_document(list),
    "json in an object": lambda: json_document(lambda x: {"count": 3, "page": {"people": x}}),
    "json with a schema": lambda: json_document(lambda x: {"schema": [{"name": "y"}], "data": x}),
    "json by index": lambda: json_document(lambda x: dict(enumerate(x))),
    "json lists": lambda: json_document(columns_of),
    "json by column": lambda: json_document(
        lambda x: {name: dict(enumerate(cells)) for name, cells in columns_of(x).items()}
    ),
    "json split": lambda: json_document(lambda _: {"columns": NAMES, "data": ROWS}),
    "zip": lambda: zipped({"a/rows.csv": CLEAN, "__MACOSX/a/._rows.csv": "", "README.txt": "Hi"}),
    "zipped parquet": lambda: zipped({"rows.parquet": Path(parquet()).read_bytes()}),
    "zipped excel": lambda: zipped({"rows.xlsx": Path(workbook()).read_bytes(), "about.txt": "Hi"}),
    "bzip2": lambda: write(bz2.compress(CLEAN.encode()), "data.csv.bz2"),
    "xz": lambda: write(lzma.compress(Path(json_lines()).read_bytes()), "data.jsonl.xz"),
    "excel": workbook,
    "excel with a title": lambda: workbook(empty=[], data=[["Sales"], [], NAMES, [], *ROWS]),
}


@pytest.mark.parametrize("form", SAVED)
def test_any_format_gives_the_clean_result(form):
    path = SAVED[form]()
    assert read_cells(path, **KEYS) == read_cells(write(CLEAN), **KEYS)
    clean, saved = load("train.csv", **KEYS), load(path, **KEYS)
    assert (saved.preprocessor, saved.fingerprint) == (clean.preprocessor, clean.fingerprint)
    assert_same_rows(saved.train, clean.train)


def test_json_keys_may_come_late_and_numbers_keep_their_text():
    path = write('{"id": 12345678901234567890, "y": 1}\n{"y": 0, "a": 1.10}', "data.jsonl")
    assert read_cells(path, **KEYS) == {
        "id": ["12345678901234567890", ""],
        "a": ["", "1.10"],
        "y": ["1", "0"],
    }


@pytest.mark.parametrize(("cell", "read"), [(1.234, "1.234"), ("1.200", "1200")])
def test_beside_decimal_commas_only_text_is_taken_for_thousands(cell, read):
    path = workbook(data=[["a", "y"], [cell, "p"], ["2,5", "q"]])
    assert read_cells(path, target="y")["a"] == [read, "2.5"]
    assert f"`{cell}` as {read} in `a`" in decisions(load(path, target="y"))[0]


def test_nested_values_matter_only_where_they_are_used():
    path = parquet(tags=pl.concat_list("count"))
    assert "`tags` hold lists" in load_error(path, features="tags", **KEYS).message
    assert "left out `tags`" in " ".join(decisions(load(path, **KEYS)))
    assert len(load(path, ignore="tags", **KEYS).train) == 3


def test_the_first_sheet_with_a_table_is_read_unless_sheet_names_another():
    path = workbook(notes=[["From Jo"]], first=[NAMES, *ROWS], second=[NAMES, *ROWS[:2]])
    assert "the sheet `first`; `sheet` chooses `second`" in " ".join(decisions(load(path, **KEYS)))
    for sheet in ("second", 2, -1):
        assert len(load({"path": path, "sheet": sheet}, **KEYS).train) == 2
    assert "`second`" in load_error({"path": path, "sheet": "secnd"}, **KEYS).help


def test_a_cell_is_placed_by_its_row_in_the_sheet():
    path = workbook(data=[[], ["a", "y"], [1, "p"], [2, "q"], ["oops", "q"]])
    assert load_error(path, target="y", columns={"a": "number"}).place.line == 5


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    assert 'pip install "netcli[excel]"' in load_error(workbook(), **KEYS).help


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lambda: write(Path(parquet()).read_bytes()[:-20], "cut.parquet"), "not a whole Parquet"),
        (lambda: write(Path(workbook()).read_bytes()[:-20], "cut.xlsx"), "not a whole Excel"),
        (lambda: write('{"y": 1}\n{"y": ', "data.jsonl"), "not a JSON object"),
        (lambda: write("[1, 2]", "data.jsonl"), "not a JSON object"),
        (lambda: write("{}", "data.jsonl"), "no rows"),
        (lambda: write('[{"y": 1},', "data.json"), "not valid JSON"),
        (lambda: write("[]", "data.json"), "no rows"),
        (lambda: write('{"a": [{"y": 1}], "b": [{"y": 2}]}', "data.json"), "under `a` and `b`"),
        (lambda: zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "holds `a.csv` and `b.csv`"),
        (lambda: zipped({"README.md": "Hi"}), "holds no data"),
        (lambda: write(CLEAN, "data.zip"), "zip file is cut short or damaged"),
        (lambda: write(CLEAN, "data.csv.bz2"), "bzip2 file is cut short or damaged"),
        (lambda: write(lzma.compress(CLEAN.encode())[:-30], "data.xz"), "xz file is cut short"),
        (lambda: workbook(empty=[]), "no rows"),
        (lambda: {"path": parquet(), "skip": 1}, "`skip` does not apply"),
        (lambda: {"path": write(CLEAN), "sheet": 0}, "`sheet` does not apply"),
    ],
)
def test_a_bad_file_is_rejected_with_its_cause(source, cause):
    assert cause in load_error(source(), target="y").message


def test_a_file_may_unpack_to_no_more_than_a_gzip_file_could(monkeypatch):
    monkeypatch.setattr(files, "MIN_UNPACKED_LIMIT", 1000)
    path = write(bz2.compress(b"a,y\n" + b"1,1\n" * 200_000), "data.csv.bz2")
    assert "1,032 times its size" in load_error(path, target="y").message


def test_merged_cells_fill_their_range():
    rows = [["Sales"], ["region", "size", None, "y"], [None, "w", "h"]]
    rows += [["north", 1, 2, "p"], [None, 3, 4, "q"], [None, 5, 6, "p"], ["south", 7, 8, "q"]]
    merged = ["B1:E1", "B2:B3", "C2:D2", "E2:E3", "B4:B5"]
    path = workbook(merged, data=[[None, *row] for row in rows])
    cells = read_cells(path, target="y")
    assert list(cells) == ["region", "size / w", "size / h", "y"]
    assert cells["region"] == ["north", "north", "", "south"]
    assert "4 merged cells" in decisions(load(path, target="y"))[0]


def test_only_a_text_cell_with_three_decimals_is_in_doubt():
    assert (
        "may be 1.2 or 1,200"
        in load_error(workbook(data=[["y", "a"], [1, "1.200"], [2, 850]]), target="y").message
    )
    assert read_cells(workbook(data=[["y", "a"], [1, 1.234], [2, 850]]), target="y")["a"] == [
        "1.234",
        "850",
    ]

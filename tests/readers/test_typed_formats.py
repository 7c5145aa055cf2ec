"""Parquet, JSON Lines and Excel files give the result of the clean CSV file."""

import gzip
import json
import sys
from datetime import date, datetime
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from tests.data.support import (
    assert_same_rows,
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


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in (sheets or {"data": [NAMES, *ROWS]}).items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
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
    assert f"read `{cell}` as {read} in `a`" in load(path, target="y").warnings[0]


def test_nested_values_matter_only_where_they_are_used():
    path = parquet(tags=pl.concat_list("count"))
    assert "`tags` hold lists" in load_error(path, **KEYS).message
    assert len(load(path, ignore="tags", **KEYS).train) == 3


def test_the_first_sheet_with_a_table_is_read_unless_sheet_names_another():
    path = workbook(notes=[["From Jo"]], first=[NAMES, *ROWS], second=[NAMES, *ROWS[:2]])
    assert "read the sheet `first`; `sheet` chooses `second`" in load(path, **KEYS).warnings[0]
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
        (lambda: workbook(empty=[]), "no rows"),
        (lambda: {"path": parquet(), "skip": 1}, "`skip` does not apply"),
        (lambda: {"path": write(CLEAN), "sheet": 0}, "`sheet` does not apply"),
    ],
)
def test_a_bad_file_is_rejected_with_its_cause(source, cause):
    assert cause in load_error(source(), target="y").message

import csv
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from netcli.data.kinds import independent
from netcli.inference import excel_output
from tests.inference.support import customers, fit
from tests.support import netcli, netcli_json

IDS = [
    "+44 20",
    "007",
    "=1+1",
    "@home",
    "1e5",
    "<r>&</r>",
    "https://a.example",
    "2024-01-02",
    "企鵝",
]
ROWS = customers(len(IDS), seed=1).with_columns(pl.Series("=id", IDS))
OPTIONS = ["rows.csv", "--explain", "--interval", "0.8", "--device", "reference"]


def read_workbook(path):
    cells = list(openpyxl.load_workbook(path).active.iter_rows())
    assert {cell.data_type for row in cells for cell in row} <= {"s", "n"}
    names, *rows = ([cell.value for cell in row] for row in cells)
    return pl.DataFrame(rows, names, orient="row")


READERS = {"parquet": pl.read_parquet, "jsonl": pl.read_ndjson, "xlsx": read_workbook}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    frame = customers(200).with_row_index("=id")
    return fit(frame, "value", out=tmp_path_factory.mktemp("run"), id="=id").run


@pytest.fixture(autouse=True)
def _rows_in_several_chunks(_in_an_empty_folder, monkeypatch):
    monkeypatch.setattr(independent, "MAX_CHUNK_ROWS", 4)
    ROWS.write_csv("rows.csv")


@pytest.mark.parametrize("suffix", READERS)
def test_ids_stay_as_given_and_numbers_are_numbers(run, suffix):
    wanted = netcli_json("predict", run, *OPTIONS)["predictions"]
    for _ in range(2):  # the second replaces the first
        assert netcli_json("predict", run, *OPTIONS, "-o", f"out.{suffix}")["rows"] == len(IDS)
    found = READERS[suffix](f"out.{suffix}")
    assert found["=id"].to_list() == IDS
    assert found.to_dicts() == [pytest.approx(row) for row in wanted]


def test_csv_keeps_its_guard(run):
    for _ in range(2):
        netcli("predict", run, *OPTIONS, "-o", "out.csv")
    with Path("out.csv").open(encoding="utf-8") as file:
        assert [row[0] for row in csv.reader(file)][:4] == ["'=id", "'+44 20", "007", "'=1+1"]


@pytest.mark.parametrize("suffix", READERS)
def test_other_data_is_not_replaced(run, suffix):
    path = Path(f"mine.{suffix}")
    {"parquet": ROWS.write_parquet, "jsonl": ROWS.write_ndjson, "xlsx": ROWS.write_excel}[suffix](
        path
    )
    for content in (path.read_bytes(), b"not what its name says"):
        path.write_bytes(content)
        assert "not recognised" in netcli("predict", run, *OPTIONS, "-o", path, status=2).stderr
        assert path.read_bytes() == content


def test_a_workbook_that_has_gained_a_sheet_is_not_replaced(run):
    netcli("predict", run, *OPTIONS, "-o", "out.xlsx")
    (book := openpyxl.load_workbook("out.xlsx")).create_sheet("notes")
    book.save("out.xlsx")
    netcli("predict", run, *OPTIONS, "-o", "out.xlsx", status=2)


def test_too_many_rows_for_a_sheet(run, monkeypatch):
    monkeypatch.setattr(excel_output, "MAX_ROWS", 5)
    assert "at most 5 rows" in netcli("predict", run, *OPTIONS, "-o", "out.xlsx", status=2).stderr
    assert not Path("out.xlsx").exists()

"""Reading one of several consecutive parts of a table."""

import datetime
import gzip
from pathlib import Path

import polars as pl
import pytest

from netcli.readers import joined, text
from netcli.readers.column import NumberCells
from netcli.readers.formats import open_table
from netcli.readers.records import Records
from netcli.readers.table import TableOptions, concatenate
from tests.readers.test_joined import sales, write

ROWS = 1200


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(joined, "FIRST_BLOCK_BYTES", 2000)


def read(path, *part):
    opened = open_table(Path(path), TableOptions(part=part))
    return opened, list(opened.read(range(opened.width), ()))


def rows_of(blocks):
    columns = (
        [
            x.lines.tolist(),
            *(x.column(at, "", "").numbers.astype(str) for at in (0, 1)),
            x.column(3, "", "").texts(),
        ]
        for x in blocks
    )
    return [row for block in columns for row in zip(*block, strict=True)]


def write_sources():
    frame = sales(ROWS).with_columns(pl.col("city").replace({"Bern": "Zürich,\nBern"}))
    csv = frame[:900].write_csv() + "\n" + frame[900:].write_csv() + "Source: a survey\n"
    write({"a.csv": csv, "a.csv.gz": gzip.compress(csv.encode()), "wide.csv": csv.encode("utf-16")})
    write({"a.parquet": frame, "a.jsonl": frame.write_ndjson()})
    for start, end in ((0, 3), (3, 3), (3, 800), (800, 1190), (1190, ROWS)):
        piece = frame[start:end]
        write({f"csv/{start}-{end}.csv": piece.write_csv() + "\n", f"pq/{start}-{end}.pq": piece})


@pytest.mark.parametrize("count", [2, 7])
@pytest.mark.parametrize(
    "path", ["a.csv", "a.csv.gz", "wide.csv", "a.parquet", "a.jsonl", "csv", "pq"]
)
def test_the_parts_make_up_the_whole(path, count):
    write_sources()
    whole, blocks = read(path, 0, 1)
    parts = [read(path, index, count) for index in range(count)]
    assert len(expected := rows_of(blocks)) == ROWS
    assert [row for _, own in parts for row in rows_of(own)] == expected
    assert {x for own, _ in parts for x in own.decisions} == set(whole.decisions)
    assert {x for own, _ in parts for x in own.empty_lines} == set(whole.empty_lines)
    assert [None, *(own.encoding for own, _ in parts if own.encoding)][-1] == whole.encoding
    types = list(map(type, concatenate(blocks).cells.values()))
    for own, own_blocks in parts:
        assert (own.header, own.width, own.sample) == (whole.header, whole.width, whole.sample)
        if own_blocks:
            assert list(map(type, concatenate(own_blocks).cells.values())) == types
        if path not in ("a.jsonl", "pq"):  # which is not divided; whose bytes are mostly metadata
            assert sum(map(len, own_blocks)) == pytest.approx(ROWS / count, rel=0.15)
            assert own.estimated_rows == pytest.approx(ROWS / count, rel=0.6)


def test_more_parts_than_rows():
    write({"a.csv": "x,y\n1,2\n3,4\n"})
    blocks = [x for index in range(9) for x in read("a.csv", index, 9)[1]]
    assert [x.lines.tolist() for x in blocks] == [[2], [3]]


def test_times_are_spelled_as_in_the_whole():
    times = [datetime.datetime(2024, 1, 1, hour) for hour in (0, 6)]
    write({"a.parquet": pl.DataFrame({"time": times})})
    blocks = [x for index in range(2) for x in read("a.parquet", index, 2)[1]]
    assert concatenate(blocks).column(0, "", "").texts() == list(map(str, times))


def test_a_part_reads_no_further_and_splits_only_its_own_rows(monkeypatch):
    rows = sales(ROWS).write_csv()
    write({"a.csv": rows + '"unclosed\n', "p/1.csv": rows, "p/2.csv": "other,names\n1,2\n"})
    assert read("p", 0, 2)[1]
    opened, split = open_table(Path("a.csv"), TableOptions(part=(1, 3))), []
    monkeypatch.setattr(Records, "columns", _noting(Records.columns, split))
    blocks = list(opened.read([0], ()))
    assert all(isinstance(x.cells[0], NumberCells) for x in blocks)
    assert split == [2]  # the first block, which gives the columns their types


def _noting(method, first_lines):
    return lambda self, *rest: first_lines.append(self.lines[0]) or method(self, *rest)

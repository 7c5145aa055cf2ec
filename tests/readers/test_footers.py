"""Totals and notes below a table are left out, and ordinary last rows are not."""

import json

import polars as pl
import pytest

from netcli.readers.text import BLOCK_BYTES
from tests.data.support import (
    decisions,
    load,
    load_new,
    prediction_chunks,
    read_cells,
    set_block_bytes,
    write,
)

ROWS = """\
shop,region,staff,y
Ames,north,3,10.5
Bray,south,8,20.25
Cork,north,2,7
Deal,south,5,31
Eton,north,9,12
Fife,south,4,19
"""


def count_rows(source):
    return len(read_cells(source, target="y")["y"])


@pytest.mark.parametrize("size", [40, BLOCK_BYTES])
@pytest.mark.parametrize(
    "footer",
    [
        "Total,,31,99.75",
        "GRAND TOTAL:,,,99.75",
        ",Total,31,99.75",
        "Total,All,31,99.75",
        "Total,,40,120",
        "Total,6,2,3",
        "Total (6 shops),,31,99.75",
        "Итого,,31,99.75",
        "合計,,31,99.75",
        "Average,,5.17,16.6",
        "Everything,,31,99.75",
        ",,31,99.75",
        ",,,99.75",
        "Count,,6,6\nSum,,31,99.75\nMean,,5.2,16.63\nMax,,9,31",
        "\nTotal,,31,99.75\n,,,\nSource: our own books,,,",
        "Source: Eurostat",
        "Source: Eurostat, 2024, table 7, page 3, line 9",
        "* provisional,,,\nDraft,,,",
        ",,,\nPrinted on Monday,,,",
        "Figures for the last year are not yet audited,,,",
        "(6 rows)",
    ],
)
def test_a_footer_is_left_out_and_named(footer, size, monkeypatch):
    set_block_bytes(monkeypatch, size)
    clean, dataset = load(write(ROWS), target="y"), load(write(f"{ROWS}{footer}\n"), target="y")
    assert (dataset.preprocessor, dataset.fingerprint) == (clean.preprocessor, clean.fingerprint)
    assert "as totals or notes; `footer: 0`" in decisions(dataset)[0]


@pytest.mark.parametrize(
    "last",
    [
        "Total,north,4,11",
        "Total Wine,east,4,11",
        "Max,,9,31",
        "Average,south,5,17",
        "All Saints,,5,17",
        "Note: closed,north,4,11",
        "Gort,north,31,12",
        "St Ives,,,",
        ",,4,11",
        "Total,,1,2\nGort,north,3,4\nTotal,,32,105.75",
    ],
)
def test_an_ordinary_last_row_stays(last):
    assert count_rows(write(f"{ROWS}{last}\n")) == 7 + last.count("\n")


@pytest.mark.parametrize("last", ["Total waste of money,3", "Note: it broke,1", "All good,3"])
def test_a_last_message_stays(last):
    assert count_rows(write(f"text,y\nso so,3\nvery bad,1\nvery good,5\nfine,3\n{last}\n")) == 5


def test_a_long_table_is_summed_in_any_notation():
    rows = "".join(f"{1000 + i}; {i},5 €\n" for i in range(1000))
    assert count_rows(write(f"a;y\n{rows}1.499.500;500.000,00 €\n")) == 1000
    assert count_rows(write(f"a;y\n{rows}1.499.501;500.100,00 €\n")) == 1001


def test_a_label_may_have_occurred_far_above():
    rows = "".join(f"shop {i},{i % 7},{i % 5}\n" for i in range(900))
    assert count_rows(write(f"shop,a,y\nTotal,1,2\n{rows}Total,,2\n")) == 902


def test_the_option_says_how_many_rows_to_leave_out():
    path = write(f"{ROWS}Total,,31,99.75\n")
    assert [count_rows({"path": path, "footer": count}) for count in (0, 3)] == [7, 4]


def test_typed_formats_lose_their_totals_too():
    frame = pl.read_csv(write(f"{ROWS}Total,,31,99.75\n"))
    frame.write_parquet("a.parquet")
    assert count_rows("a.parquet") == count_rows(write(json.dumps(frame.to_dicts()), "a.json")) == 6


def test_files_to_score_and_to_predict_lose_theirs():
    dataset = load(write(ROWS), target="y", ignore="shop")
    path = write(f"{ROWS}Total,,31,99.75\n", "new.csv")
    (chunk,) = prediction_chunks(path, dataset)
    assert len(chunk.split) == len(load_new(path, dataset.preprocessor)[0]) == 6
    assert "left out line 8 (`Total 31 99.75`)" in chunk.decisions[0]


def test_a_category_from_training_is_no_label():
    dataset = load(write("kind,a,y\n" + "Total,1,p\nPart,2,q\n" * 3), target="y")
    (chunk,) = prediction_chunks(write("kind,a\nPart,1\nPart,2\nPart,3\nTotal,6\n", "b"), dataset)
    assert len(chunk.split) == 4

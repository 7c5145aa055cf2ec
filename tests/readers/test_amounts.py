"""Percentages, money and accountants' negatives have one value, whichever file holds them."""

import numpy as np
import openpyxl
import polars as pl
import pytest

from netcli.errors import InputError
from tests.data.support import inputs, load, load_error, prediction_chunks, read_cells, write


def saved(cells, name="train.csv"):
    return write("a;y\n" + "".join(f"{x};{'pq'[i % 2]}\n" for i, x in enumerate(cells)), name)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["(1,200.00)", "5.50", "(3)"], ["-1200.00", "5.50", "-3"]),
        (["1200-", "7", "1.234,50-"], ["-1200", "7", "-1234.50"]),
        (["($1,200)", "$ (4)", "-$5", "$-6"], ["-1200", "-4", "-5", "-6"]),
        (["$ -", "$ 7", "8", "-"], ["0", "7", "8", "-"]),
        (["(2.5%)", "0", "60", "7 %"], ["-0.025", "0.00", "0.60", "0.07"]),
        (["12,5%", "100%"], ["0.125", "1.00"]),
        (["R$ 1.200,50", "R$ 3"], ["1200.50", "3"]),
        (["12 zł", "1 200 zł"], ["12", "1200"]),
        (["\uff15\uff0e\uff12", "7"], ["5.2", "7"]),
        (["$5", "$6", "ask"], ["5", "6", "ask"]),
    ],
)
def test_an_amount_is_a_plain_number(written, read):
    assert read_cells(saved(written), target="y")["a"] == read


@pytest.mark.parametrize(
    "written",
    [
        ["1-", "2", "2+", "3"],
        ["(1)", "(2)", "(3)"],
        ["$", "$$", "$$$"],
        ["10-20", "20-30", "30-"],
        ["(555) 123", "(555) 124"],
        ["5%", "red", "blue"],
        ["(5", "-5-", "--5"],
    ],
)
def test_a_label_is_left_as_written(written):
    assert read_cells(saved(written), target="y")["a"] == written


def test_two_currencies_are_refused():
    problem = load_error(saved(["$5", "€6"]), target="y")
    assert (problem.message, problem.place.line) == ("`a` mixes `$` with `€6`", 3)


def percent_files(fractions):
    book = openpyxl.Workbook()
    book.active.append(["a", "y"])
    for row, fraction in enumerate(fractions):
        book.active.append([fraction, "pq"[row % 2]])
        book.active.cell(row + 2, 1).number_format = "0.0%"
    book.save("a.xlsx")
    pl.DataFrame({"a": fractions, "y": list("pqpq")}).write_parquet("a.parquet")
    return [saved(f"{100 * x:.1f}%" for x in fractions), "a.xlsx", "a.parquet"]


@pytest.mark.parametrize(
    ("fractions", "trainers"), [([0.55, 0.07, 0.125, 1.0], 3), ([5.5, 2.07, 1.25, 9.0], 2)]
)
def test_any_file_of_percentages_trains_or_predicts(fractions, trainers):
    files = percent_files(fractions)
    for trained in files[:trainers]:
        dataset = load(trained, target="y", split="time")
        assert dataset.preprocessor.inputs["x"].columns[0].mean == np.mean(fractions)
        for file in files:
            (chunk,) = prediction_chunks(file, dataset)
            np.testing.assert_array_equal(inputs(chunk.split), inputs(dataset.train))


def test_a_target_in_percent_is_a_fraction():
    (target,) = load(saved(["10%", "20%", "60%"]), target="a").preprocessor.targets
    assert target.mean == pytest.approx(0.3)


def test_a_model_trained_on_plain_per_cents_takes_them_with_a_sign():
    dataset = load(saved(["55", "45"]), target="y", split="time")
    (chunk,) = prediction_chunks(saved(["55%", "45%"], "new.csv"), dataset)
    np.testing.assert_array_equal(inputs(chunk.split), inputs(dataset.train))


def test_a_percentage_that_lost_its_sign_is_no_fraction():
    dataset = load(saved(["55%", "45%"]), target="y")
    with pytest.raises(InputError, match="`55` would be 5500%"):
        prediction_chunks(saved(["55"], "new.csv"), dataset)

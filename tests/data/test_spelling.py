"""Cells that look like numbers keep their spelling where their type needs it."""

import pytest

from tests.data.support import (
    assert_same_rows,
    held_out_rows,
    load,
    read_cells,
    set_block_bytes,
    spec,
    table,
)


def categories(dataset):
    return set(dataset.preprocessor.inputs["x"].encoders[0].categories)


@pytest.mark.parametrize("block_bytes", [60, 2**20])
def test_codes_are_the_same_in_a_file_of_many_blocks(monkeypatch, block_bytes):
    set_block_bytes(monkeypatch, block_bytes)
    codes = ["1.10", "1.1", "2.50"] * 10 + ["beta", "alpha"] * 40
    keys = {"target": "y", "validation": 0.2}
    file = table("code,y", ((code, row % 2) for row, code in enumerate(codes)))
    dataset = load(file, **keys)
    assert categories(dataset) == set(codes)
    _, again, _ = held_out_rows(spec(file, **keys), 0, dataset)
    assert_same_rows(dataset.validation, again)


def test_categories_keep_their_thousands_marks():
    cells = ['"1,000"', "unlimited", "basic", "trial"] * 10
    dataset = load(table("plan,y", ((x, row % 2) for row, x in enumerate(cells))), target="y")
    assert categories(dataset) == {"1,000", "unlimited", "basic", "trial"}


def test_long_integers_keep_every_digit(monkeypatch):
    set_block_bytes(monkeypatch, 200)
    cells = [str(1_234_567_890_123_456_001 + row % 7) for row in range(100)]
    file = table("code,y", ((cell, row % 2) for row, cell in enumerate(cells)))
    assert read_cells(file, target="y")["code"] == cells

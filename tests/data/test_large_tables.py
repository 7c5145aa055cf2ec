"""Rows that do not fit in memory are encoded once, to a file that later runs reuse."""

import gc
from pathlib import Path

import numpy as np
import pytest
from netcli.data.memory import Allocator
allocate = Allocator(1)
rows = allocate((9,), np.float64)
rows[:] = 1
assert allocate.has_spilled
os._exit(int(rows.sum() != 9))
""",
    )
    assert cache_files() == []


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[: len(old) // 2], lambda old: b"\x7f" + old[1:], lambda old: old[:-1] + b"\x7f"]
)
@pytest.mark.parametrize("name", ["index.json", "0.npy"])
def test_a_damaged_entry_is_made_again(name, damage, no_memory):
    load(sales(), **KEYS)
    (entry,) = cache_files()
    path = entry / name
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    assert "kept in" in load("train.csv", **KEYS).summary[-1][1]
    assert path.read_bytes() == whole


def test_a_cache_that_cannot_be_written_changes_nothing(no_memory, monkeypatch):
    usual = load(sales(), **KEYS)
    monkeypatch.setenv("NETCLI_CACHE_DIR", write("not a folder", "file"))
    assert_same(usual, dataset := load("train.csv", **KEYS))
    assert "scratch file" in dataset.summary[-1][1]


def test_rows_go_to_a_file_where_memory_is_short(monkeypatch):
    monkeypatch.setattr("netcli.data.memory.free_memory", lambda with_swap: 100)
    assert "kept in" in load(sales(), **KEYS).summary[-1][1]

"""Rows that do not fit in memory are encoded once, to a file that later runs reuse."""

import gc
from pathlib import Path

import numpy as np
import pytest

from netcli.data import cache
from netcli.data.memory import MEMORY_VARIABLE, Allocator
from netcli.data.training_source import TrainingSource
from netcli.encoders.inputs import columns
from tests.data.support import (
    assert_same_rows,
    column_summary,
    held_out_rows,
    inputs,
    load,
    set_block_bytes,
    spec,
    table,
    write,
)
from tests.support import in_new_process

KEYS = {"target": "y", "weight": "w", "validation": 0.2}


def sales(name="train.csv", count=60):
    return table("a,b,w,y", ([i / 4, "uvw"[i % 3], 1 + i % 5, i % 2] for i in range(count)), name)


def cache_files():
    gc.collect()  # Windows deletes a scratch file only once no array maps it
    return sorted(Path("cache/data").iterdir())


@pytest.fixture
def no_memory(monkeypatch, tmp_path):
    monkeypatch.setenv("NETCLI_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv(MEMORY_VARIABLE, "0")
    monkeypatch.setattr(columns, "TILE_ROWS", 7)
    set_block_bytes(monkeypatch, 100)


def assert_same(first, second):
    for name in ("train", "validation", "test"):
        if getattr(first, name):
            assert_same_rows(getattr(first, name), getattr(second, name))
    np.testing.assert_array_equal(first.train.weights.values, second.train.weights.values)
    assert (first.preprocessor, first.fingerprint) == (second.preprocessor, second.fingerprint)
    np.testing.assert_equal(first.record.to_arrays(), second.record.to_arrays())
    assert (column_summary(first), first.warnings) == (column_summary(second), second.warnings)


def test_the_splits_share_one_array_and_only_training_has_weights():
    dataset = load(sales(), **KEYS)
    train, validation = dataset.train, dataset.validation
    assert train.inputs["x"].values is validation.inputs["x"].values
    assert validation.weights is None
    weights = 1 + train.positions % 5
    np.testing.assert_allclose(train.weights.at(train.positions), weights / weights.mean(), 1e-6)


@pytest.mark.parametrize("others", [{"test": "test.csv"}, {"window": {"length": 3}}])
def test_a_mapped_run_and_its_reuse_match_a_run_in_memory(others, request, monkeypatch):
    sales("test.csv", 20)
    in_memory = load(sales(), **KEYS, **others)
    request.getfixturevalue("no_memory")
    first = load("train.csv", **KEYS, **others)
    _, held_out, _ = held_out_rows(spec("train.csv", **KEYS, **others), 0, first)
    assert_same_rows(held_out, in_memory.test or in_memory.validation)
    monkeypatch.delattr(TrainingSource, "read_training")
    second = load("train.csv", **KEYS, **others)
    for dataset, words in ((first, "kept in"), (second, "reusing")):
        assert_same(in_memory, dataset)
        assert not dataset.train.inputs["x"].values.flags.owndata
        assert words in dataset.summary[-1][1]
    del first, second, dataset, held_out
    assert len(cache_files()) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda: load(sales(count=61), **KEYS),
        lambda: load("train.csv", seed=1, **KEYS),
        lambda: load("train.csv", ignore="b", **KEYS),
    ],
)
def test_any_change_replaces_the_entry(change, no_memory):
    load(sales(), **KEYS)
    before = cache_files()
    assert "kept in" in change().summary[-1][1]
    assert len(cache_files()) == 1
    assert cache_files() != before


def test_only_a_few_files_are_kept(no_memory):
    for index in range(cache.MAX_ENTRIES + 2):
        load(sales(f"{index}.csv"), **KEYS)
    assert len(cache_files()) == cache.MAX_ENTRIES


def test_other_files_in_the_folder_do_not_count_as_entries(no_memory):
    for index in range(cache.MAX_ENTRIES):
        load(sales(f"{index}.csv"), **KEYS)
        write("", "cache/data/Thumbs.db")
    assert sum(path.is_dir() for path in cache_files()) == cache.MAX_ENTRIES


def test_an_entry_in_use_stays_readable_and_is_removed_later(no_memory):
    expected = np.array(inputs(load(sales(), **KEYS).train))
    in_use = load("train.csv", **KEYS)
    assert "kept in" in load("train.csv", seed=1, **KEYS).summary[-1][1]
    np.testing.assert_array_equal(inputs(in_use.train), expected)
    del in_use
    gc.collect()
    load("train.csv", seed=2, **KEYS)
    assert len(cache_files()) == 1


def test_a_later_array_does_not_overwrite_a_mapped_one(no_memory):
    allocate = Allocator(1)
    arrays = [allocate((9,), np.float64) for _ in range(3)]
    for value, array in enumerate(arrays, 1):
        array[:] = value
    np.testing.assert_array_equal(arrays, np.repeat([[1], [2], [3]], 9, axis=1))


def test_a_scratch_file_is_gone_when_its_process_ends_abruptly(no_memory):
    in_new_process(
        "-c",
        """
import os
import numpy as np
from netcli.data.memory import Allocator
allocate = Allocator(1)
rows = allocate((9,), np.float64)
rows[:] = 1
assert isinstance(rows.base, np.memmap)
os._exit(int(rows.sum() != 9))
""",
    )
    assert cache_files() == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda old: b"",
        lambda old: old[: len(old) // 2],
        lambda old: b"\x7f" + old[1:],
        lambda old: old[:-1] + b"\x7f",
    ],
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

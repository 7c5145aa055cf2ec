"""Texts that are packed into arrays give the same results as texts in a list."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from netcli.data import fingerprint
from netcli.data.hashing import cell_keys
from netcli.data.memory import Allocator
from netcli.readers import frames, packed_texts
from netcli.readers.column import Column, TextCells, factorize
from netcli.readers.formats import open_table
from netcli.readers.packed_texts import PackedTexts, TextCollector
from netcli.readers.table import Table, TableOptions, concatenate
from tests.support import config_file, netcli

ODD_TEXTS = ["b", "", "NA", "é", "\ud800", "😀", "\uffff", "b", "a\0", "a", "-9.0", "7", "", "B."]


@pytest.fixture(autouse=True)
def _small_sizes(tmp_path, monkeypatch):
    monkeypatch.setenv("NETCLI_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(packed_texts, "MIN_CHUNK_BYTES", 10)
    monkeypatch.setattr(packed_texts, "SORTED_AT_ONCE", 4)


def always_pack(monkeypatch):
    monkeypatch.setattr(packed_texts, "should_pack", lambda count, characters: True)
    monkeypatch.setenv("NETCLI_MEMORY_MB", "0")


def packed(texts):
    collector = TextCollector(Allocator(1))
    collector.extend(texts)
    assert isinstance(collector.texts(), PackedTexts)
    return collector.texts()


@pytest.mark.parametrize("rows", [slice(None), slice(2, 9), np.array([12, 7, 2, 0, 10])])
@pytest.mark.parametrize("markers", [[], ["NA", "-9"]])
def test_a_packed_column_reads_like_a_listed_one(rows, markers, monkeypatch):
    always_pack(monkeypatch)
    columns = [
        Column.from_texts(texts).with_missing(markers).take(rows)
        for texts in (ODD_TEXTS, packed(ODD_TEXTS))
    ]

    def results(column):
        texts, codes = column.factorize()
        arrays = codes, column.missing, column.word_rows, cell_keys(column)
        digest = fingerprint.digest_columns([column], [column])
        return list(texts), list(column.lazy_texts()), digest, [x.tolist() for x in arrays]

    assert results(columns[1]) == results(columns[0])
    assert columns[1].texts() == columns[0].texts()
    assert isinstance(columns[1].lazy_texts(), PackedTexts)


def test_a_pickled_slice_holds_only_its_own_texts(monkeypatch):
    always_pack(monkeypatch)
    assert pickle.loads(pickle.dumps(packed(ODD_TEXTS)[2:5])) == ODD_TEXTS[2:5]


@pytest.mark.parametrize(("length", "count"), [(2000, 10), (10, 10_000)])
def test_few_or_short_texts_stay_in_a_list(length, count, monkeypatch):
    monkeypatch.setattr(packed_texts, "MIN_PACKED_CHARACTERS", 50_000)
    collector = TextCollector(np.empty)
    collector.extend(["x" * length] * count)
    assert isinstance(collector.texts(), list)


def test_joining_and_hashing_hold_few_texts_at_once(monkeypatch):
    always_pack(monkeypatch)
    monkeypatch.setattr(packed_texts, "SORTED_AT_ONCE", 50)
    monkeypatch.setattr(fingerprint, "TEXTS_AT_ONCE", 50)
    blocks = (
        Table({0: TextCells(*factorize(f"{x} {y} " * 2000 for y in range(50)))}, np.arange(50))
        for x in range(40)
    )
    tracemalloc.start()
    try:
        column = concatenate(blocks, allocate=Allocator(1)).column(0, "", "").with_missing(["?"])
        fingerprint.digest_columns([column], [])
        cell_keys(column)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < sum(map(len, column.lazy_texts())) / 4


def write_texts(source):
    """Write some texts, of which a few are copies, empty or `NA`."""
    random = np.random.default_rng(0)
    words = [*map("w{}".format, range(40)), "café", "荷物"]
    texts = [" ".join(random.choice(words, random.integers(30, 90))) for _ in range(150)]
    texts = [*texts, *texts[:20], "", "NA"]
    frame = pl.DataFrame({"text": texts, "class": ["ab"[at % 2] for at in range(len(texts))]})
    if source == "texts.parquet":
        frame.write_parquet(source)
    elif source == "texts.csv":
        frame.write_csv(source)
    else:
        for at, (text, name) in enumerate(frame.rows()):
            (folder := Path(source, name)).mkdir(parents=True, exist_ok=True)
            (folder / f"{at}.txt").write_text(text, "utf-8" if at % 9 else "utf-16")


def test_a_parquet_file_of_long_texts_is_read_in_smaller_blocks(monkeypatch):
    write_texts("texts.parquet")
    monkeypatch.setattr(frames, "MIN_BLOCK_ROWS", 10)
    monkeypatch.setattr(frames, "MIN_LONG_TEXT_BYTES", 100)
    monkeypatch.setattr(frames, "TEXT_BLOCK_BYTES", 10_000)
    blocks = list(open_table(Path("texts.parquet"), TableOptions()).read([0], []))
    assert len(blocks) > 2
    expected = pl.read_parquet("texts.parquet")["text"].to_list()
    assert concatenate(blocks).column(0, "", "").texts() == expected


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("texts.csv", "{type: text, max_ngrams: 64}"),
        ("texts.csv", "{type: text, tokens: words, length: 40}"),
        ("texts.parquet", "{type: text, ngrams: false}"),
        ("texts", "text"),
    ],
)
def test_packed_texts_give_the_same_run(source, options, monkeypatch):
    write_texts(source)
    monkeypatch.setattr("netcli.readers.text.FIRST_BLOCK_BYTES", 4000)
    monkeypatch.setattr("netcli.readers.text.BLOCK_BYTES", 8000)
    monkeypatch.setattr(frames, "BLOCK_CELLS", 100)
    monkeypatch.setattr(frames, "MIN_BLOCK_ROWS", 10)
    model = "[embedding: 2, global_average_pool, head]" if "tokens" in options else "[head]"
    config = config_file(
        f"data: {{train: {source}, target: class, columns: {{text: {options}}}}}\n"
        f"model: {model}\ntrain: {{steps: 2}}"
    )

    def results(out):
        checked = netcli("check", config)
        netcli("train", config, "--out", out, "--device", "reference")
        with np.load(f"{out}/last.npz") as saved:  # the weights, the split and the row hashes
            arrays = dict(saved)
        meta = json.loads(arrays.pop("meta").item())
        return checked.output, arrays, meta["encoders"], meta["data_fingerprint"]

    expected = results("listed")
    monkeypatch.setattr(packed_texts, "should_pack", lambda count, characters: True)
    stores, first_ids = [], packed_texts.TextStore.first_ids
    monkeypatch.setattr(
        packed_texts.TextStore, "first_ids", lambda x: stores.append(x) or first_ids(x)
    )
    np.testing.assert_equal(results("packed"), expected)
    assert stores

"""Rows that are divided among ranks are those of one process, and each rank holds its part."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from netcli.data import load_dataset
from netcli.data.kinds import corpus
from netcli.data.sources import table_parts
from netcli.errors import InputError
from netcli.model import step
from netcli.model.batch import fields_of
from netcli.readers import text
from netcli.spec import load_config
from netcli.system import sharded_rows
from netcli.system.ranks import SINGLE_PROCESS, RootRankError
from netcli.system.remote import Remote
from netcli.system.sharded_rows import ShardedRows
from tests.ranks.support import assert_matches_one_process, on_ranks
from tests.support import config_file

ROWS = 6000
MODEL = "model: [flatten, dense: 4, tanh, head]\n"


@pytest.fixture(autouse=True)
def _everything_is_large(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sharded_rows, "MIN_SHARDED_BYTES", 1000)
    monkeypatch.setattr(step, "STAGED_BYTES", 1)
    monkeypatch.setattr(text, "FIRST_BLOCK_BYTES", 8000)


def table():
    """Sorted so that no part is like the whole, with what only the whole can decide."""
    random, row = np.random.default_rng(0), np.arange(ROWS)
    x = np.sort(random.normal(size=ROWS)).round(4)
    noisy = x + random.normal(size=ROWS)
    late = row > 0.9 * ROWS
    return pl.DataFrame(
        {
            "id": [f"row-{at}" for at in row],
            "x": x,
            "gaps": np.where(
                late & (row % 7 == 0), "NA", random.normal(size=ROWS).round(3).astype(str)
            ),
            "words": np.where(
                late & (row % 50 == 0), "<5", random.integers(9, 99, ROWS).astype(str)
            ),
            "price": [f"${value:,}" for value in random.integers(900, 1100, ROWS)],
            "shop": [f"shop {at * 40 // ROWS + random.integers(30)}" for at in row],
            "day": (np.datetime64("2020-01-01") + random.integers(900, size=ROWS)).astype(str),
            "note": [" ".join(random.choice([*"abcdefghij"], 9)) + " and so on" for _ in row],
            "y": np.where(row % 97 == 0, "", np.where(noisy > 0, "up", "down")),
        }
    )


def write_source(kind):
    frame = table()
    if kind == "csv":
        frame.write_csv("rows.csv")
        return "rows.csv"
    if kind == "parquet":
        frame.write_parquet("rows.parquet")
        return "rows.parquet"
    Path("parts").mkdir()
    for at, part in enumerate(frame.iter_slices(1100)):
        part.write_csv(f"parts/part-{at}.csv")
    return "parts"


def load(ranks=SINGLE_PROCESS):
    spec = load_config(Path("config.yaml")).spec
    return load_dataset(spec.data, spec.seed, ranks=ranks)


def contents(dataset):
    arrays = {
        (name, key): field.at(split.positions)
        for name, split in dataset.splits.items()
        for key, field in fields_of(split).items()
    }
    record = {("record", name): x for name, x in dataset.record.to_arrays().items()}
    return arrays | record


def assert_same_dataset(data, count=3):
    """Return the fraction of the inputs that each rank holds."""
    config_file(f"data: {data}\n{MODEL}")
    expected = load()

    def run(ranks):
        dataset = load(ranks)
        for name in ("preprocessor", "fingerprint", "summary", "warnings"):
            assert getattr(dataset, name) == getattr(expected, name)
        found, wanted = contents(dataset), contents(expected)
        assert found.keys() == wanted.keys()
        for key in wanted:
            np.testing.assert_array_equal(found[key], wanted[key], key, strict=True)
        (field,) = dataset.train.inputs.values()
        return field.local_values.nbytes / field.values.nbytes

    return on_ranks(count, run)


@pytest.mark.parametrize("kind", ["csv", "parquet", "folder"])
def test_a_table_gives_the_encoders_split_and_rows_of_one_process(kind):
    source = write_source(kind)
    held = assert_same_dataset(f"{{train: {source}, target: y, test: 0.1, target_encoding: true}}")
    assert held == pytest.approx([1 / 3] * 3, abs=0.05)


def test_held_out_files_are_divided_too():
    table()[:4000].write_csv("rows.csv")
    table()[3500:].write_csv("later.csv")
    assert_same_dataset("{train: rows.csv, target: y, test: later.csv}")
    assert on_ranks(2, lambda ranks: load(ranks).test.inputs["x"].is_sharded) == [True] * 2


def test_a_rank_may_have_no_rows_of_a_file():
    table().write_json("rows.json")
    assert_same_dataset("{train: rows.json, target: y}")


def write_images():
    random = np.random.default_rng(0)
    for at in range(40):
        (folder := Path("images", "ab"[at % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8)).save(
            folder / f"{at}.png"
        )


OTHERS = {
    "images": "{train: images}",
    "arrays": "{train: {random: {rows: 200, shape: [6], classes: 3}}}",
    "a text": "{train: text.txt, context: 5}",
    "a series": "{train: series.csv, target: y, window: {length: 6, horizon: [1, 3]}}",
}


@pytest.fixture
def sources():
    write_images()
    Path("text.txt").write_text("".join(np.random.default_rng(0).choice([*"abc d"], 4000)))
    pl.DataFrame({"y": np.sin(np.arange(900) / 5).round(4)}).write_csv("series.csv")


@pytest.mark.parametrize("name", OTHERS)
def test_other_data_are_divided(name, sources):
    assert max(assert_same_dataset(OTHERS[name])) < 0.4


@pytest.mark.parametrize(
    ("name", "mode", "train"),
    [
        ("images", "weights", "{accumulate: 2}"),
        ("arrays", "pipeline", "{}"),
        ("a text", "optimizer", "{}"),
        ("a series", "optimizer", "{}"),
    ],
)
def test_training_on_divided_rows_matches_one_process(name, mode, train, sources):
    model = "model: [embedding: 3, head]\n" if name == "a text" else MODEL
    text = f"data: {OTHERS[name]}\n{model}train: {train}\ndtype: float64"
    config = load_config(Path(config_file(text)), ["train.batch_size=7", "train.optimizer=sgd"])
    trainer = assert_matches_one_process(config, 2, steps=4, mode=mode)
    assert trainer.batching.staged_steps == 1


@pytest.mark.parametrize("name", ["images", "a text"])
def test_each_rank_caches_its_own_rows(name, sources, tmp_path, monkeypatch):
    monkeypatch.setenv("NETCLI_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(corpus, "MAX_TEXT_BYTES", 100)
    config_file(f"data: {OTHERS[name][:-1]}, validation: 0}}\n{MODEL}")
    expected = contents(load())
    monkeypatch.setenv("NETCLI_MEMORY_MB", "0")

    def run(ranks):
        dataset = load(ranks)
        np.testing.assert_equal(contents(dataset), expected)
        assert dataset.train.inputs["x"].is_sharded
        return dataset.summary[-1][1]

    assert "kept in" in on_ranks(2, run)[0]
    assert "reusing" in on_ranks(2, run)[0]
    shutil.rmtree("cache/data-1")
    assert "kept in" in on_ranks(2, run)[0]
    assert "kept in" in on_ranks(3, run)[0]


def test_a_host_with_other_data_of_the_same_size_is_refused(monkeypatch):
    table().write_csv("rows.csv")
    table().reverse().write_csv("other.csv")
    config_file(f"data: {{train: rows.csv, target: y}}\n{MODEL}")
    read = table_parts._read

    def on_another_host(remote, path, *arguments):
        return read(remote, path if remote.ranks.is_root else Path("other.csv"), *arguments)

    on_another_host.__module__, on_another_host.__qualname__ = read.__module__, "_read"
    monkeypatch.setattr(table_parts, "_read", on_another_host)

    def run(ranks):
        with pytest.raises(InputError if ranks.is_root else RootRankError) as raised:
            load(ranks)
        return str(raised.value)

    assert "ranks 0 and 1 do not have the same data" in on_ranks(2, run)[0]


def test_an_error_names_its_file_and_line_whichever_rank_read_it():
    write_source("folder")
    lines = Path("parts/part-5.csv").read_text().splitlines(True)
    Path("parts/part-5.csv").write_text("".join([*lines[:300], "1,2\n", *lines[300:]]))
    config_file(f"data: {{train: parts, target: y}}\n{MODEL}")

    def run(ranks):
        with pytest.raises(InputError if ranks.is_root else RootRankError) as raised:
            load(ranks)
        return str(raised.value)

    assert "part-5.csv:301: this row has 2 cells" in on_ranks(3, run)[0]


@pytest.mark.parametrize("is_leading", [False, True])
def test_sharded_rows_are_indexed_like_an_array(is_leading):
    whole, bounds = np.arange(60).reshape(20, 3), [0, 7, 7, 20]
    keys = [np.s_[:], np.s_[5:9], np.s_[12:], np.s_[3:3], 8, np.array([[19, 0], [7, 7]])]
    keys += [np.s_[np.array([9, 2]), 1], np.s_[np.array([], int), 1:]]

    def run(ranks):
        own = whole[slice(*bounds[ranks.index :][:2])].copy()
        rows = ShardedRows(remote := Remote(ranks), own, bounds)

        def read():
            found = [rows[key] for key in keys]
            rows[np.array([1, 15]), 2:] = np.array([[-1], [-2]])
            return found, np.asarray(rows)[[1, 15]]

        return remote.lead(read) if is_leading else read()

    for found, changed in on_ranks(3, run):
        for key, array in zip(keys, found, strict=True):
            np.testing.assert_array_equal(array, whole[key], strict=True)
        assert changed.tolist() == [[3, 4, -1], [45, 46, -2]]

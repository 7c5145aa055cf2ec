"""Images and texts that do not fit in memory are decoded once, and train as they do in memory."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from netcli.data.kinds import corpus
from netcli.encoders import ImageInput
from netcli.model import step
from netcli.system import mapped
from tests.support import config_file, netcli, saved_arrays

TRAIN = "train: {epochs: 2, batch_size: 4, accumulate: 2}"
IMAGES = "model: [conv2d: 2, global_average_pool, head]\n" + TRAIN
CONFIGS = {
    "folder": "data: {train: images}\n" + IMAGES,
    "table": "data: {train: images.csv, target: y}\n" + IMAGES,
    "tables": "data: {train: parts, target: y}\n" + IMAGES,
    "masks": "data: {train: {inputs: images/a, targets: masks}}\nmodel: [dense: 2, head]\n" + TRAIN,
    "text": "data: {train: text.txt, context: 300}\nmodel: [embedding: 3, head]\n" + TRAIN,
}


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch):
    monkeypatch.setenv("NETCLI_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(step, "STAGED_BYTES", 30_000)  # a few steps
    monkeypatch.setattr(mapped, "READ_BYTES", 20_000)
    monkeypatch.setattr(corpus, "MAX_TEXT_BYTES", 1000)
    random, lines = np.random.default_rng(0), ["path,y"]
    for number in range(60):
        pixels = random.integers(256, size=(20, 20, 3), dtype=np.uint8)
        save(pixels, path := f"images/{'ab'[number % 2]}/{number}.png")
        if not number % 2:
            save((pixels[..., 0] > 99).astype(np.uint8), f"masks/{number}.png")
        lines.append(f"{path},{'ab'[number % 2]}")
    Path("images.csv").write_text("\n".join(lines))
    Path("parts").mkdir()
    Path("parts/a.csv").write_text("\n../".join(lines))
    Path("text.txt").write_text("".join(random.choice([*"abcde \n"], 40_000)))


def save(pixels, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def train(name, out):
    return netcli("train", config_file(CONFIGS[name]), "--out", out, "--device", "reference").stderr


@pytest.mark.parametrize("name", CONFIGS)
def test_rows_on_disk_give_the_same_weights_and_are_decoded_once(name, monkeypatch):
    assert "too large" not in train(name, "in_memory")
    monkeypatch.setenv("NETCLI_MEMORY_MB", "0")
    assert "too large for memory, so the rows are kept in" in train(name, "first")
    monkeypatch.delattr(ImageInput, "transform")
    monkeypatch.delattr(corpus.Corpus, "make_splits")
    assert "reusing the rows" in train(name, "second")
    expected = saved_arrays("in_memory/last.npz")
    for run in ("first", "second"):
        for key, array in saved_arrays(f"{run}/last.npz").items():
            np.testing.assert_array_equal(array, expected[key], key)


@pytest.mark.parametrize("name", ["folder", "table", "tables"])
def test_a_changed_image_is_decoded_again(name, monkeypatch):
    monkeypatch.setenv("NETCLI_MEMORY_MB", "0")
    train(name, "first")
    save(np.zeros((20, 20, 3), np.uint8), "images/a/0.png")
    assert "kept in" in train(name, "second")


def test_mapped_rows_are_taken_like_an_array(tmp_path):
    whole = np.arange(30_000, dtype=np.int32).reshape(-1, 3)
    np.save(tmp_path / "rows.npy", whole)
    on_disk = np.asarray(np.load(tmp_path / "rows.npy", "r"))
    for rows in (np.array([9999, 0, 0, 512]), np.array([[7, 5], [9998, 9999]]), np.zeros(0, int)):
        np.testing.assert_array_equal(mapped.take_mapped(on_disk, rows), whole[rows], strict=True)
    with pytest.raises(IndexError):
        mapped.take_mapped(on_disk, np.array([10_000]))

"""Both exports read deep images, large numbers and symbols as `predict` does."""

import json
import re
import zlib
from pathlib import Path

import numpy as np
import pytest

from netcli.checkpoints.checkpoint import Checkpoint
from tests.export.support import (
    Onnx,
    assert_both_match,
    assert_matches,
    predicted,
    python,
    train,
    write_table,
)
from tests.readers.test_pixels import drawing, image

MODEL = ["flatten", "head"]
STEPS = np.arange(24)


def test_deep_images_as_files_or_as_their_values():
    values = np.random.default_rng(0).integers(100, 400, (12, 6, 5, 1))
    paths = [image(x[..., 0], f"scans/{at // 6}/{at:02}.png") for at, x in enumerate(values)]
    train({"data": {"train": "scans", "validation": 0}, "model": MODEL})
    values[1] *= 3
    image(values[1, ..., 0], paths[1])
    _, script = assert_both_match({"x": values}, expected := predicted("scans"))
    assert_matches(script(paths), expected)
    assert_matches(script(values[..., 0]), expected)


def test_drawings_keep_their_background():
    paths = [drawing(255 - at, f"icons/{at // 3}/{at}.png") for at in range(6)]
    train({"data": {"train": "icons", "validation": 0}, "model": MODEL})
    assert_matches(python()(paths), predicted("icons"))
    assert "black where transparent" in Onnx().metadata["inputs"]


@pytest.mark.parametrize(
    "x",
    [
        np.column_stack([1.7e9 + STEPS, STEPS % 5]),
        np.column_stack([10**18 + STEPS, STEPS % 5]),
        np.stack([np.column_stack([1.7e9 + STEPS, STEPS % 5])] * 2, axis=-1),
        np.random.default_rng(0).integers(256, size=(24, 3, 8, 9), dtype=np.uint8),
    ],
    ids=["float64", "int64", "by position", "channels first"],
)
def test_arrays_as_they_were_saved(x):
    np.savez("rows.npz", x=x, y=STEPS // 12)
    train({"data": {"train": "rows.npz"}, "model": MODEL})
    expected = predicted("rows.npz")
    assert len(np.unique(expected["probabilities"], axis=0)) > 5
    assert_both_match({"x": x}, expected)


def test_a_model_that_moves_the_channels_itself_gets_them_first():
    np.savez("rows.npz", x=np.zeros((24, 3, 8, 9)), y=STEPS // 12)
    train({"data": {"train": "rows.npz"}, "model": [{"permute_dims": [1, 2, 0]}, *MODEL]})
    assert Checkpoint.read(Path("run/best.npz")).preprocessor.inputs["x"].shape == (3, 8, 9)


def test_large_numbers_in_a_table_with_a_shape():
    columns = {"time": 1_700_000_000 + STEPS, "size": STEPS % 5}
    path = write_table("rows.csv", columns | {"y": STEPS // 12})
    train({"data": {"train": path, "target": "y", "shape": 2}, "model": MODEL})
    _, script = assert_both_match({"x": np.column_stack([*columns.values()])}, predicted(path))
    assert_matches(script(columns), predicted(path))


def test_the_pattern_finds_symbols():
    texts = [f"Parcel {at} came {'👍👎'[at % 2]}" for at in STEPS]
    path = write_table("rows.csv", {"review": texts, "y": STEPS % 2})
    columns = {"review": {"type": "text", "ngrams": False}}
    train({"data": {"train": path, "target": "y", "columns": columns}, "model": ["head"]})
    assert_matches(python()(texts), expected := predicted(path))
    (port,) = json.loads((onnx := Onnx()).metadata["inputs"])
    words = [re.findall(port["pattern"], text.lower()) for text in texts]
    buckets = [[1 + zlib.crc32(x.encode()) % port["buckets"] for x in own] for own in words]
    assert_matches(onnx({"review": buckets}), expected)

"""Whole runs of each kind, with everything sharded, write the checkpoints of one process."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from netcli.backends import load_backend
from netcli.checkpoints.run_folder import RunFolder
from netcli.compiler import collectives
from netcli.errors import InputError
from netcli.evaluation.monitor import numbers_in
from netcli.model import lengths
from netcli.spec import load_config
from netcli.system import archives, sharded_rows
from netcli.system.ranks import SINGLE_PROCESS
from netcli.training import frozen
from netcli.training.launch import prepare_loop
from tests.pretrained.models import publish, write_reviews
from tests.ranks.support import MODES, on_ranks
from tests.support import config_file, saved_arrays, slow

SHOPS = "data: {train: shops.csv, target: y, test: 0.2, target_encoding: true, weight: w}\n"
REVIEWS = "data: {train: reviews.csv, target: label, test: 0.2}\n"
RUNS = {
    "fine-tuning": REVIEWS + "model: [pretrained: bert, head]",
    "adapters": REVIEWS + "model: [pretrained: {name: bert, lora: 2}, head]",
    "frozen": REVIEWS + "model: [{pretrained: bert, as: e}, dense: 9, head]\ntrain: {freeze: e}",
    "language model": "data: {train: reviews.txt, context: 8}\nmodel: [pretrained: llama]",
    "ensemble": SHOPS + "model: [dense: 9, relu, head]\n"
    "ensemble: {folds: 2, refit: 1, members: {deep: , linear: {model: [head]}}}",
    "warm start": SHOPS.replace("shops", "later") + "model: [dense: 9, relu, head]\n"
    "train: {init_from: first}",
    "forecast": "data: {train: series.csv, target: y, window: {length: 8, horizon: 1..3}}\n"
    "model: [flatten, dense: 9, head]",
    "segmentation": "data: {train: {inputs: images, targets: masks}}\n"
    "model: [conv2d: {filters: 4, padding: same}, relu, head]",
}
SETTINGS = [
    "dtype=float64",
    "train.optimizer={momentum: 1.0e-4}",
    "train.epochs=2",
    "train.batch_size=16",
]


@pytest.fixture(autouse=True)
def _everything_is_large(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module, name in [
        (collectives, "LARGE_BYTES"),
        (archives, "MIN_STREAMED_BYTES"),
        (sharded_rows, "MIN_SHARDED_BYTES"),
    ]:
        monkeypatch.setattr(module, name, 200)
    monkeypatch.setattr(lengths, "MIN_SAVED_TOKENS", 1)
    monkeypatch.setattr(frozen, "MAX_REMEMBERED_BYTES", 0)  # these ranks share one process


def write_data(name):
    random = np.random.default_rng(0)
    for file, first in (("shops.csv", 0), ("later.csv", 15)):
        shop, x = first + random.integers(30, size=400), random.normal(size=400).round(3)
        y = (shop % 3 + x + random.normal(size=400)).round(2)
        rows = {"shop": [f"s{at}" for at in shop], "x": x, "w": 1 + shop % 2, "y": y}
        pl.DataFrame(rows).write_csv(file)
    pl.DataFrame({"y": np.sin(np.arange(200) / 3).round(3)}).write_csv("series.csv")
    for number in range(24):
        pixels = random.integers(256, size=(6, 6), dtype=np.uint8)
        for folder, image in (("images", pixels), ("masks", (pixels > 99).astype(np.uint8))):
            Path(folder).mkdir(exist_ok=True)
            Image.fromarray(image).save(f"{folder}/{number}.png")
    if "pretrained" in RUNS[name]:
        publish("llama" if name == "language model" else "bert"), write_reviews()
        Path("reviews.txt").write_text(Path("reviews.csv").read_text()[:2000])
    if name == "warm start":
        train(SHOPS + "model: [dense: 9, relu, head]", "first")


def train(text, out, count=1, mode="optimizer"):
    config_file(text)

    def run(ranks):
        config, backend = load_config(Path("config.yaml"), SETTINGS), load_backend("reference")
        folder = RunFolder(Path(out), ranks)
        loop = prepare_loop(config, folder, False, lambda: backend, lambda _: None, MODES[mode])
        list(loop.run())
        assert count == 1 or all(x.is_sharded for x in loop.project.dataset.train.inputs.values())
        return {name: numbers_in(x.metrics) for name, x in loop.final_scores().items()}

    Path(out).mkdir(exist_ok=True)
    return on_ranks(count, run)[-1] if count > 1 else run(SINGLE_PROCESS)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *((name, "optimizer" if name == "ensemble" else "weights") for name in RUNS),
        ("fine-tuning", "pipeline"),
        slow("fine-tuning", "optimizer"),
        slow("adapters", "pipeline"),
        slow("language model", "pipeline"),
        slow("forecast", "pipeline"),
    ],
)
def test_a_run_matches_one_process(name, mode):
    write_data(name)
    expected, found = train(RUNS[name], "alone"), train(RUNS[name], "run", 2, mode)
    assert found == {split: pytest.approx(x, rel=1e-6) for split, x in expected.items()}
    for file in ("best.npz", "last.npz"):
        found, expected = saved_arrays(f"run/{file}"), saved_arrays(f"alone/{file}")
        assert found.keys() == expected.keys()
        for key, array in expected.items():
            np.testing.assert_allclose(found[key], array, 1e-6, 1e-9, err_msg=key)


def test_an_ensemble_keeps_its_weights_whole():
    write_data("ensemble")
    with pytest.raises(InputError, match="the weights of an ensemble cannot be divided"):
        train(RUNS["ensemble"], "run", 2, "weights")

"""On targets that are pure noise, no score beats chance by more than sampling allows."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.export.support import write_table
from tests.honesty import layouts
from tests.support import config_file, netcli, netcli_json

# Enough to learn the training rows by heart. The kernels are shared by tables of one width.
MEMORISE = "model: [dense: 256, relu, head]\ntrain: {epochs: 60, optimizer: {adam: 0.02}}\n"


def assert_chance(accuracy, independent_rows):
    assert accuracy < 0.5 + 3 * math.sqrt(0.25 / independent_rows)


def train(data, *options, out="run"):
    return netcli_json("train", config_file(f"data: {data}\n{MEMORISE}"), "--out", out, *options)


@pytest.mark.parametrize(
    ("layout", "units"),
    [
        (layouts.independent, 120),
        (layouts.copies, 60),
        (layouts.copies_of_coarse_rows, 35),
        (layouts.copies_of_texts, 60),
        (layouts.entities, 40),
        (layouts.unnamed_entities, 80),
        (layouts.sampled_index, 120),
        (layouts.near_copy, 120),
        (layouts.filled_for_one_class, 120),
    ],
)
def test_init_then_train(layout, units):
    netcli("init", layouts.written(layout))
    result = netcli_json("train", "config.yaml")
    assert_chance(result["metrics"]["test"]["accuracy"], units)
    assert result["beats_baseline"]["test"] is False


def test_the_score_of_dated_rows_is_that_of_later_ones():
    netcli("init", layouts.written(layouts.drifting_level))
    assert netcli_json("train", "config.yaml")["beats_baseline"]["test"] is False


def test_a_random_split_would_flatter_so_these_tests_can_fail():
    layouts.written(layouts.copies)
    result = train("{train: rows.csv, target: y, test: 0.2, split: random}")
    assert result["metrics"]["test"]["accuracy"] > 0.9


def test_copies_of_images():
    random = np.random.default_rng(0)
    for number in range(100):
        (folder := Path("images", "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(random.integers(256, size=(3, 3), dtype=np.uint8))
        for copy, suffix in enumerate(["png", "bmp", "png", "tif"]):
            image.save(folder / f"{copy}_{number}.{suffix}")
    netcli("init", "images")
    assert_chance(netcli_json("train", "config.yaml")["metrics"]["test"]["accuracy"], 20)


def test_a_test_file_that_is_partly_cut_from_training():
    columns = layouts.independent(np.random.default_rng(0), 400)
    write_table("rows.csv", layouts.take(columns, slice(300)))
    write_table("test.csv", layouts.take(columns, slice(100, 400)))
    result = train("{train: rows.csv, target: y, test: test.csv}")
    assert_chance(result["metrics"]["test"]["accuracy"], 100)
    again = netcli_json("eval", "run")
    assert (again["rows"], again["metrics"]) == (100, result["metrics"]["test"])

    Path("rows.csv").unlink()  # the checkpoint alone knows its rows
    given = netcli("eval", "run/last.npz", "--data", "test.csv")
    assert "of them seen in training" in given.stdout and "\nunseen " in given.stdout
    given = netcli_json("eval", "run/last.npz", "--data", "test.csv")
    assert 160 < given["seen_rows"] <= 200 and given["metrics"]["accuracy"] > 0.7
    assert_chance(given["unseen"]["metrics"]["accuracy"], 100)


def test_folds_do_not_choose_their_own_epoch():
    layouts.written(layouts.independent, rows=200)
    options = "--folds", 20, "--set", "train.monitor=accuracy", "--set", "train.epochs=30"
    result = train("{train: rows.csv, target: y}", *options)
    assert_chance(result["metrics"]["validation"]["accuracy"], 200)
    assert (
        netcli_json("eval", "run/fold_3")["metrics"] == result["folds"][2]["metrics"]["validation"]
    )


def test_a_sweep_is_scored_on_rows_that_chose_nothing():
    layouts.written(layouts.independent, rows=200)
    ranges = "sweep: {train.optimizer.adam.lr: {low: 0.001, high: 0.1}}"
    config = config_file(f"data: {{train: rows.csv, target: y}}\n{MEMORISE}{ranges}")
    result = netcli_json("sweep", config, "--trials", 6, "--set", "train.monitor=accuracy")
    assert_chance(result["metrics"]["test"]["accuracy"], 40)
    assert netcli_json("train", result["config"])["metrics"]["test"] == result["metrics"]["test"]


@pytest.mark.parametrize("changes", ["", ", ignore: [f5]"])
def test_an_earlier_run_has_not_seen_the_test_rows(changes):
    layouts.written(layouts.independent)
    train(f"{{train: rows.csv, target: y, test: 0.2{changes}}}", out="first")
    options = ["--set", "train.init_from=first/last.npz", "--set", "train.epochs=1"]
    options += ["--set", "train.optimizer.adam=1e-4"]
    if changes:  # as wide, but of other columns
        changes = ", ignore: [f4]"
    for seed in (1, 2):  # the second starts from a run that itself started from another
        data = f"{{train: rows.csv, target: y, test: 0.15{changes}}}"
        result = train(data, *options, "--set", f"seed={seed}", out="second")
        assert_chance(result["metrics"]["test"]["accuracy"], 90)
        assert netcli_json("eval", "second")["metrics"] == result["metrics"]["test"]
        shutil.rmtree("first")
        Path("second").rename("first")

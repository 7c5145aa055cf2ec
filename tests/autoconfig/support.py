import csv
from pathlib import Path

import numpy as np
from PIL import Image

from netcli.spec import load_config
from tests.support import netcli_json

ROWS = 200


def noise(seed, rows=ROWS):
    return np.random.default_rng(seed).normal(size=rows).round(3)


def walk(seed, rows=ROWS):
    return noise(seed, rows).cumsum().round(3)


def days(rows=ROWS):
    return (np.datetime64("2020-01-01") + np.arange(rows)).astype(str)


def table(columns, name="table.csv", header=True):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [list(columns)] * header + [*zip(*columns.values(), strict=True)]
        )
    return name


def pictures(folder, count=20, side=12):
    """Paths of dark and of light images, in a folder each."""
    paths = [Path(folder, ("dark", "light")[n % 2], f"{n}.png") for n in range(count)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (side, side), (200 * (number % 2), number, 0)).save(path)
    return paths


def init(*arguments):
    """What init reports, with each column's role, and the `data` section that it wrote."""
    report = netcli_json("init", *arguments)
    report["roles"] = {column["name"]: column["role"] for column in report["columns"]}
    return report, load_config(Path(report["config"])).spec.data


def train(steps=2, config="config.yaml"):
    """The test metrics after a few steps."""
    quick = ["--device", "reference", "--set", f"train.steps={steps}"]
    metrics = netcli_json("train", config, *quick)["metrics"]["test"]
    assert metrics["loss"] is not None
    return metrics

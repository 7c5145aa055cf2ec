from pathlib import Path

import numpy as np

from tests.support import config_file, netcli, netcli_json

REFERENCE = ("--device", "reference")
FOLDER = Path("runs/config-sweep")
RATES = "train.optimizer.sgd.lr: {low: 1e-4, high: 0.3, log: true}"


def rows(name="rows.csv", seed=0):
    a, b = np.random.default_rng(seed).normal(size=(2, 40)).round(3)
    lines = [f"{x},{y},{2 * x - y:.3f}\n" for x, y in zip(a, b, strict=True)]
    Path(name).write_text("a,b,c\n" + "".join(lines))


def config(*ranges, data="test: 0.2", train="epochs: 2", more="", name="config.yaml"):
    """Write the data and a config. The first range is on line 6."""
    rows()
    text = (
        f"data: {{train: rows.csv, target: c, validation: 0.2, {data}}}\n"
        "model: [dense: 4, head]\n"
        f"train: {{optimizer: {{sgd: 0.1}}, {train}}}\n{more}\nsweep:\n"
    )
    return config_file(text + "".join(f"  {each}\n" for each in ranges), name)


def sweep(trials, *arguments, status=0):
    return netcli_json(
        "sweep", "config.yaml", "--trials", trials, *REFERENCE, *arguments, status=status
    )


def refusal(*arguments):
    return netcli("sweep", "config.yaml", "--trials", 2, *REFERENCE, *arguments, status=2).stderr


def states(result):
    return [trial["state"] for trial in result["trials"]]

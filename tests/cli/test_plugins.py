"""The column type and the metric of `docs/extending.md`, through every command."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from netcli.encoders import ENCODERS
from netcli.extend import check_encoder, check_metric
from netcli.metrics import METRICS
from tests.export.support import REFERENCE, train, write_table
from tests.support import netcli, netcli_json
from tests.test_docs import blocks

PLUGIN = ("--plugin", "colours.py")


@pytest.fixture(autouse=True)
def _plugin():
    Path("colours.py").write_text(blocks("extending.md", "python")[1])
    channels = np.random.default_rng(0).integers(256, size=(200, 3), dtype=np.uint8)
    colours = [f"#{row.tobytes().hex()}" for row in channels]
    write_table("rows.csv", {"paint": colours, "y": channels @ [0.3, 0.6, 0.1]})
    yield
    ENCODERS.pop("colour", None)
    METRICS.pop("max_error", None)


def test_a_plugin_works_in_every_command():
    found = netcli_json("init", "rows.csv", *PLUGIN)["columns"]
    assert (found[0]["type"], found[0]["role"]) == ("colour", "input")
    assert "3 features" in netcli("check", "config.yaml", *PLUGIN).stdout
    assert '"colour"' in netcli("schema", *PLUGIN).stdout
    settings = [
        "model=[head]",
        "train.steps=300",
        "train.optimizer={adam: 0.2}",
        "train.monitor=max_error",
    ]
    options = [word for setting in settings for word in ("--set", setting)]
    scores = netcli_json("train", "config.yaml", "--out", "run", *options, *PLUGIN, *REFERENCE)
    test = scores["metrics"]["test"]
    assert test["rmse"] < test["max_error"] < scores["baseline"]["test"]["max_error"] / 10
    assert netcli_json("eval", "run", *PLUGIN, *REFERENCE)["metrics"] == test
    netcli("report", "run", "--no-timing", *PLUGIN, *REFERENCE)

    netcli("export", "run", "-o", "model.onnx", *PLUGIN)
    netcli("export", "run", "-o", "model.py", *PLUGIN)
    expected = netcli("predict", "run", "rows.csv", *PLUGIN, *REFERENCE).stdout.split()[1:]
    Path("colours.py").unlink()
    written = subprocess.check_output([sys.executable, "model.py", "rows.csv"], text=True)
    assert np.array(written.split()[1:], float) == pytest.approx(
        np.array(expected, float), abs=1e-3
    )

    check_encoder(ENCODERS["colour"])
    check_metric(METRICS["max_error"].function)
    del ENCODERS["colour"]
    error = netcli("predict", "run", "rows.csv", status=2).stderr
    assert "`colour`" in error and "--plugin" in error


def test_a_run_opens_without_the_plugin_of_its_metric():
    data = {"train": "rows.csv", "target": "y", "columns": {"paint": "category"}}
    train({"data": data, "model": ["head"], "train": {"steps": 2, "monitor": "max_error"}}, *PLUGIN)
    del METRICS["max_error"]
    assert len(netcli("predict", "run", "rows.csv", *REFERENCE).stdout.split()) == 201
    assert "`max_error` too" in netcli("eval", "run", *REFERENCE).stderr

import json
import shutil

import numpy as np
import pytest

from tests.report.support import trained, write_table
from tests.support import ROOT, in_new_process, netcli, netcli_json, saved_arrays


@pytest.mark.parametrize(("version", "words"), [(1, "Gentoo"), (2, "price"), (3, "first epoch")])
def test_every_format_with_no_data(version, words):
    path = shutil.copy(ROOT / f"tests/training/format_{version}.npz", ".")
    found = netcli_json("inspect", path)
    with np.load(path) as file:
        meta = json.loads(str(file["meta"]))
    for key in ("format_version", "netcli_version", "epoch", "step"):
        assert found[key] == meta[key]
    shapes = {name: list(array.shape) for name, array in saved_arrays(path).items()}
    assert {each["name"]: each["shape"] for each in found["arrays"]} == shapes
    assert words in netcli("inspect", path).stdout


def test_inspect_skips_numba_and_escapes_control_characters():
    write_table({"a\x1b[2J": range(20), "y": ["no", "\x1b]0;yes\x07"] * 10})
    result = trained("data: {train: rows.csv, target: y}\ntrain: {steps: 1}")
    found = netcli_json("inspect", "run")
    assert found["parameters"] == result["parameters"]
    assert found["inputs"] == [{"name": "x", "shape": [1], "columns": ["a\x1b[2J"]}]
    script = "import sys; from netcli.cli import main; main(standalone_mode=False)\n"
    text = in_new_process("-c", script + "assert 'numba' not in sys.modules", "inspect", "run")
    assert "\\x1b]0;yes\\x07" in text and "\x1b" not in text


def test_a_damaged_checkpoint_is_reported():
    with np.load(ROOT / "tests/training/format_1.npz") as file:
        np.savez("bad.npz", **{**file, "weights/head_1/bias": np.full(3, np.nan, "float32")})
    assert "head_1/bias is not finite" in netcli("inspect", "bad.npz").stderr
    assert "not a netcli checkpoint" in netcli("inspect", ROOT / "README.md", status=2).stderr

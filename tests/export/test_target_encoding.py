"""Target statistics in both exports, against `netcli predict`."""

import numpy as np
import pytest

from tests.data.test_target_encoding import columns_with_effects
from tests.export.support import assert_both_match, predicted, train, write_table
from tests.support import netcli


@pytest.mark.parametrize("classes", [0, 3])
def test_codes_categories_and_pairs(classes):
    columns = columns_with_effects(np.random.default_rng(0))
    y = columns.pop("y")
    columns["lane"] = [str(2**40 + lane) for lane in columns["lane"]]  # alike in float32
    columns["lane"][5:8] = ["", "-1", "2.5"]
    write_table("train.csv", columns | {"y": np.digitize(y, [0, 1]) if classes else y})
    data = {"train": "train.csv", "target": "y", "split": "random", "missing": ["-1"]}
    data["columns"] = {"lane": {"type": "number", "scaling": "robust"}}
    train({"data": data, "model": [{"dense": {"units": 8, "activation": "tanh"}}, "head"]})
    assert "`shop` and `lane`, and of 1 pair" in netcli("check", "config.yaml").output
    new = {name: list(cells[:40]) for name, cells in columns.items()}
    new["shop"][0], new["a"][1], new["b"][2] = "new", "new", ""
    new["lane"][3:5] = ["7", "1e30"]
    assert_both_match(new, predicted(write_table("new.csv", new)))

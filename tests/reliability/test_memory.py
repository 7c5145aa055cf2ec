"""A model that cannot fit is refused before training, under a real cap on memory."""

import re
import resource

import pytest

from netcli.system.machine import free_memory
from tests.reliability.support import ended, limited, started
from tests.support import config_file, netcli

WIDE = """
data: {train: {random: {rows: 20000, shape: 4}}}
model: [dense: {units: 20000, activation: tanh}, dense: 2, head]
train: {steps: 1, batch_size: 16000}
"""
FEW_THREADS = dict.fromkeys(["OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "NUMBA_NUM_THREADS"], 1)


def capped(*arguments, status):
    cap = limited(resource.RLIMIT_AS, 2 * 10**9)
    return ended(started("train", config_file(WIDE), *arguments, before=cap, **FEW_THREADS), status)


def test_the_suggested_batch_size_fits():
    printed = capped(status=2)
    assert re.search(r"training needs [\d.]+ GB of memory, and [\d.]+ [MG]B is free", printed)
    assert "config.yaml:4:" in printed
    (fitting,) = re.findall(r"`batch_size: (\d+)` would fit", printed)
    assert 100 < int(fitting) < 16000
    capped("--set", f"train.batch_size={fitting}", status=0)


@pytest.mark.parametrize("command", ["train", "bench"])
def test_weights_that_cannot_fit_name_their_layer(command):
    huge = ["--set", "model=[dense: 1000000, dense: 10000000, head]"]
    printed = netcli(command, config_file(WIDE), *huge, status=2).stderr
    assert "training needs over 240.0 TB of memory" in printed
    assert "10,000,010,000,000 of the model's" in printed
    assert "no batch size would fit" in printed


@pytest.mark.parametrize(
    ("own", "file"),
    [
        ("0::/\n", "memory.max"),
        ("0::/jobs/7/task\n", "jobs/7/memory.max"),
        ("5:cpu:/other\n4:memory:/jobs/7\n", "memory/jobs/7/memory.limit_in_bytes"),
    ],
)
def test_free_memory_respects_cgroup_limits(own, file, tmp_path):
    (tmp_path / "own").write_text(own)
    (limit := tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    limit.write_text("max\n")
    assert free_memory(tmp_path, tmp_path / "own") > 0
    limit.write_text("1000\n")
    assert free_memory(tmp_path, tmp_path / "own") == 0

"""A run continues when another program has its files open, which blocks writes on Windows."""

import os
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from netcli.training import saver
from tests.reliability.support import assert_same_run
from tests.support import config_file, netcli, netcli_json

CONFIG = """
data: {train: {random: {rows: 40, shape: 3}}}
model: [head]
train: {epochs: 6, optimizer: {sgd: 0.001}}
"""
NAMES = ["last.npz", "best.npz", "metrics.csv", "config.yaml"]


@contextmanager
def held_open(paths):
    """Hold files open as Excel does. On other systems, simulate Windows' errors."""

    def refusing(function, is_refused):
        def call(*arguments, **options):
            if is_refused(*arguments):
                raise PermissionError(13, "Permission denied")
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch, ExitStack() as handles:
        if sys.platform == "win32":
            import _winapi as api

            for path in paths:
                shares_reading = 1
                arguments = api.GENERIC_READ, shares_reading, 0, api.OPEN_EXISTING, 0, 0
                handles.callback(api.CloseHandle, api.CreateFile(str(path), *arguments))
        else:
            patch.setattr(os, "replace", refusing(os.replace, lambda _, to: Path(to) in paths))
            opening = refusing(Path.open, lambda x, mode="r", *_: x in paths and mode[0] != "r")
            patch.setattr(Path, "open", opening)
        yield


def train(out, *flags):
    return netcli("train", config_file(CONFIG), "--out", out, "--device=reference", *flags)


@pytest.mark.parametrize("names", [*([name] for name in NAMES), NAMES], ids="+".join)
def test_a_run_continues_and_updates_its_files_once_they_are_closed(names, monkeypatch):
    monkeypatch.setattr(saver, "MAX_DELAY_SECONDS", 0)
    train("straight")
    train("run", "--set", "train.epochs=2")
    with held_open([Path("run", name) for name in names]):
        assert f"{names[0]}.pending" in train("run", "--resume", "--set", "train.epochs=4").stderr
        assert netcli_json("inspect", "run/last.npz")["epoch"] == 4
        train("run", "--resume")
    assert "pending" not in train("run", "--resume").stderr
    assert_same_run("run", "straight")

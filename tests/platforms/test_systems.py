"""What differs between operating systems and Python versions, with the other systems mocked."""

import dataclasses
import importlib
import os
import pkgutil
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import netcli
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.data import Field, Split
from netcli.data.dataset import position_dtype
from netcli.errors import shell_quote
from netcli.graph import Program, variable
from netcli.model.batch import Batch
from netcli.system import atomic, machine
from netcli.training.trainer import Trainer
from tests.support import config_file, in_new_process, posix_only
from tests.support import netcli as command

GB = 10**9
M1_PRO = """
hw.ncpu: 10
hw.perflevel0.logicalcpu: 8
hw.perflevel0.name: Performance
hw.perflevel1.logicalcpu: 2
hw.perflevel1.name: Efficiency
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_no_dataclass_compares_nodes_field_by_field():
    """From Python 3.13 that calls each field's `==`, which on a node builds a graph op."""
    found = []
    for module in pkgutil.walk_packages(netcli.__path__, "netcli."):
        if re.match(r"netcli\.(graph|ops|nn|compiler|model|api)\b", module.name):
            for each in vars(importlib.import_module(module.name)).values():
                is_own = isinstance(each, type) and each.__module__ == module.name
                if is_own and dataclasses.is_dataclass(each) and each.__dataclass_params__.eq:
                    fields = [x for x in dataclasses.fields(each) if x.compare]
                    kinds = " ".join(str(x.type).partition("[")[0] for x in fields)
                    found += [each] * bool(re.search(r"\bNode\b", kinds))
    assert not found


@pytest.mark.parametrize(("listing", "cores"), [(M1_PRO, 8), ("hw.ncpu: 10", 10)])
def test_a_macs_efficiency_cores_do_not_count(listing, cores, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(os, "cpu_count", lambda: 10)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=listing))
    monkeypatch.setattr(machine, "_efficiency_cores", machine._efficiency_cores.__wrapped__)
    assert machine.usable_cores() == cores


def test_a_mac_counts_the_memory_that_it_can_compress(monkeypatch):
    memory = SimpleNamespace(total=16 * GB, available=1 * GB, wired=3 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    used = psutil.Process().memory_info().rss
    monkeypatch.setattr(sys, "platform", "darwin")
    assert machine.free_memory() == pytest.approx(13 * GB - used, rel=0.01)


def test_free_memory_works_when_windows_cannot_report_swap(monkeypatch):
    def swap_memory():
        raise RuntimeError("PdhAddEnglishCounterW failed")

    monkeypatch.setattr(psutil, "swap_memory", swap_memory)
    assert 0 < machine.free_memory() <= psutil.virtual_memory().total


@posix_only
@pytest.mark.parametrize("is_offered", [True, False])
def test_a_mac_flushes_the_drives_cache(is_offered, monkeypatch):
    import fcntl

    calls = []

    def control(descriptor, request):
        calls.append(request)
        if not is_offered:
            raise OSError

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "full", raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("plain"))
    monkeypatch.setattr(sys, "platform", "darwin")
    with atomic.atomic_write(Path("file")) as file:
        file.write(b"whole")
    assert calls == 2 * (["full"] if is_offered else ["full", "plain"])  # the file, and its folder


@pytest.mark.parametrize(("system", "quoted"), [("win32", '"my run"'), ("linux", "'my run'")])
def test_hints_are_quoted_for_the_systems_shell(system, quoted, monkeypatch):
    monkeypatch.setattr(sys, "platform", system)
    assert (shell_quote("my run"), shell_quote("runs/a-1")) == (quoted, "runs/a-1")


def train():
    Path("rows.csv").write_text("a,y\n" + "1,\u732b\n2,\u72ac\n" * 9, "utf-8")
    config = config_file("data: {train: rows.csv, target: y}\ntrain: {epochs: 1}")
    command("train", config, "--out", "run", "--device=reference")


def test_the_data_may_be_on_another_drive(monkeypatch):
    def relpath(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(os.path, "relpath", relpath)
    train()
    assert Checkpoint.read(Path("run/best.npz")).config.spec.data.root == Path.cwd()


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has it")
def test_ctrl_break_saves_as_ctrl_c_does(monkeypatch):
    def run(self, steps, run=Trainer.run):
        signal.raise_signal(signal.SIGBREAK)
        return run(self, steps)

    monkeypatch.setattr(Trainer, "run", run)
    config = config_file("data: {train: {random: {rows: 99, shape: 2}}}")
    command("train", config, "--out", "run", "--device=reference", status=130)
    assert Checkpoint.read(Path("run/last.npz")).step == 1


def test_piped_predictions_are_utf_8_whatever_the_code_page():
    train()
    arguments = "-m", "netcli", "predict", "run", "rows.csv", "--device=reference"
    assert "probability_\u732b" in in_new_process(*arguments, PYTHONIOENCODING="cp1252")


@posix_only  # where pages of zeros take no memory
def test_a_batch_is_gathered_from_past_2_31_elements(cpu):
    values = np.zeros(2**31 + 8, np.uint8)
    values[-10:] = range(10)
    starts = np.array([2**31 - 2, 2**31 + 4], position_dtype(len(values)))
    split = Split({"x": Field(values, range(4))}, {}, starts).only(starts)
    rows = variable("rows", starts.shape, split.positions.dtype)
    (executable,) = cpu.compile([Program([Batch.gathered(split, rows, rows, None).inputs["x"]])])
    (found,) = executable.run({"rows": split.positions, "data/inputs/x": values})
    assert found.tolist() == [[0, 1, 2, 3], [6, 7, 8, 9]]

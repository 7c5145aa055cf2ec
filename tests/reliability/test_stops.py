"""Signals, kills, full disks and competing runs, on real processes.

`NETCLI_TEST_KILLS=200 pytest tests/reliability/test_stops.py` repeats the kill test 200 times.
"""

import os
import random
import resource
import signal
import time
from pathlib import Path

import pytest

from netcli.checkpoints.checkpoint import Checkpoint
from tests.reliability.support import (
    assert_same_run,
    drop_root_override,
    ended,
    files_of,
    limited,
    started,
    wait_until,
)
from tests.support import epochs, netcli, slow

RUN = Path("run")
# So that checkpoints fall within epochs too, and much of the run is spent in writing them.
FREQUENT_SAVES = """
from netcli.training import loop, saver
loop.CALL_SECONDS, saver.MAX_UNSAVED_SECONDS, saver.MAX_DELAY_SECONDS = 0.001, 0.004, 0
"""
ENDLESS = ["--set", "train.epochs=1000000", "--set", "train.early_stopping=null"]


@pytest.fixture
def train(images):
    return ["train", images, "--out", RUN]


def rows_written():
    metrics = RUN / "metrics.csv"
    return metrics.read_text().count("\n") - 1 if metrics.exists() else 0


def test_the_thread_count_changes_nothing(train, uninterrupted_run):
    for threads in (1, 3):
        counts = dict.fromkeys(["NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"], threads)
        ended(started(*train[:-1], f"on_{threads}", "--threads", threads, **counts))
        assert_same_run(f"on_{threads}", uninterrupted_run)


@pytest.mark.parametrize("seed", range(int(os.environ.get("NETCLI_TEST_KILLS", "3"))))
def test_a_killed_run_finishes_identically(seed, train, uninterrupted_run):
    """Half the kills are aimed at the writing of a checkpoint. Some precede the first."""
    rng = random.Random(seed)
    process = started(*train, "--threads", 1 + seed % 2, prelude=FREQUENT_SAVES)
    wait_until((RUN / "config.yaml").exists, process)
    row = rng.randrange(-2, len(epochs(uninterrupted_run)) - 8)
    wait_until(lambda: rows_written() >= row, process)
    time.sleep(rng.uniform(0, 0.03))
    if seed % 4 < 2:
        wait_until((RUN / "last.npz.partial").exists, process)
        time.sleep(rng.uniform(0, 0.004))
    process.kill()
    printed = ended(process, -signal.SIGKILL)

    saved = {path.name: Checkpoint.read(path) for path in RUN.glob("*.npz")}
    where = {name: (each.epoch, each.step) for name, each in saved.items()}
    print(f"killed with {where} saved, among {sorted(files_of(RUN))}")
    shown = printed.count("/40 ")
    assert not shown or saved["last.npz"].epoch >= shown
    netcli(*train, "--resume")
    assert_same_run(RUN, uninterrupted_run)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, slow(signal.SIGHUP)], ids=repr)
def test_a_signal_saves_the_run(stop, train, uninterrupted_run):
    process = started(
        *train, prelude=FREQUENT_SAVES, before=lambda: signal.signal(stop, signal.SIG_DFL)
    )
    wait_until(lambda: rows_written() >= 3, process)
    process.send_signal(stop)
    assert "--resume" in ended(process, 130)
    assert set(files_of(RUN)) == {"config.yaml", "metrics.csv", "best.npz", "last.npz"}
    assert (
        Checkpoint.read(RUN / "last.npz").epoch == len(epochs(RUN)) < len(epochs(uninterrupted_run))
    )
    netcli(*train, "--resume")
    assert_same_run(RUN, uninterrupted_run)


def test_a_run_under_nohup_outlives_its_terminal(train, uninterrupted_run):
    process = started(*train, before=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    wait_until(lambda: rows_written() >= 3, process)
    process.send_signal(signal.SIGHUP)
    ended(process)
    assert_same_run(RUN, uninterrupted_run)


def test_two_processes_cannot_write_one_folder(train):
    first = started(*train, *ENDLESS)
    try:
        wait_until((RUN / "last.npz").exists, first)
        for flags in ([], ["--resume"]):
            printed = netcli(*train, *ENDLESS, *flags, status=2).stderr
            assert "another process is training in run" in printed
        seen = rows_written()
        wait_until(lambda: rows_written() > seen, first)
    finally:
        first.terminate()
    ended(first, 130)
    assert [row["epoch"] for row in epochs(RUN)] == list(range(1, len(epochs(RUN)) + 1))


def test_a_full_disk_leaves_the_checkpoints_intact(train, uninterrupted_run):
    netcli(*train, "--set", "train.epochs=2")
    before = files_of(RUN)
    no_room = limited(resource.RLIMIT_FSIZE, len(before["last.npz"]) // 2)
    printed = ended(started(*train, "--resume", before=no_room), 2)
    assert "cannot write to run: File too large" in printed
    assert files_of(RUN) | {"config.yaml": b""} == before | {"config.yaml": b""}
    netcli(*train, "--resume")
    assert_same_run(RUN, uninterrupted_run)


def test_a_read_only_folder_is_refused_and_left_alone(train):
    netcli(*train, "--set", "train.epochs=2")
    before = files_of(RUN)
    RUN.chmod(0o555)
    printed = ended(started(*train, "--resume", before=drop_root_override), 2)
    assert "cannot write to run: Permission denied" in printed
    assert files_of(RUN) == before


def test_a_folder_that_turns_read_only_ends_the_run(train):
    process = started(*train, *ENDLESS, before=drop_root_override)
    wait_until((RUN / "last.npz").exists, process)
    RUN.chmod(0o555)
    assert "cannot write to run: Permission denied" in ended(process, 2)
    assert Checkpoint.read(RUN / "last.npz").epoch >= 1


def test_each_file_is_synced_before_it_is_renamed(train, monkeypatch):
    events = []
    fsync, replace = os.fsync, os.replace

    def synced(descriptor):
        events.append(Path(f"/proc/self/fd/{descriptor}").readlink().name)
        fsync(descriptor)

    def replaced(source, target):
        events.append(f"-> {Path(target).name}")
        replace(source, target)

    monkeypatch.setattr(os, "fsync", synced)
    monkeypatch.setattr(os, "replace", replaced)
    netcli(*train, "--set", "train.epochs=1")
    order = ["last.npz.partial", "best.npz.partial", "metrics.csv", "-> best.npz", "-> last.npz"]
    assert [event for event in dict.fromkeys(events) if event in order] == order
    assert events[-1] == "run"

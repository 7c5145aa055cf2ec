"""The loss curve, the next commands and TensorBoard's logs."""

import math
import shutil
import signal
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from netcli.cli.curve import HEIGHT, WIDTH, loss_curve
from tests.reliability.support import ended, started
from tests.support import ROOT, epochs, netcli, posix_only

TRAIN = ["train", ROOT / "configs/penguins.yaml", "--out", "run", "--device", "reference"]
# Killed when the fourth epoch's row is in metrics.csv, but its checkpoint is not yet in place.
KILL = """
import os, signal
from netcli.checkpoints import run_folder
from netcli.training import saver
saver.MAX_DELAY_SECONDS, append = 0, run_folder.RunFolder._append
def appended(self, rows):
    append(self, rows)
    if rows[-1]["epoch"] == 4:
        os.kill(os.getpid(), signal.SIGKILL)
run_folder.RunFolder._append = appended
"""


def curve_of(*losses):
    return loss_curve([{"epoch": n, "train_loss": x} for n, x in enumerate(losses, 1)])


def logged(run="run"):
    """Return the logged values, without the reader's removal of repeated steps."""
    reader = EventAccumulator(f"{run}/tensorboard", purge_orphaned_data=False).Reload()
    tags = reader.Tags()["scalars"]
    return {tag: [(x.step, x.value) for x in reader.Scalars(tag)] for tag in tags}


def assert_logged(count, run="run"):
    rows, tags = epochs(run), ["epoch", "train/loss", "validation/loss", "validation/accuracy"]
    assert len(rows) == count
    assert logged(run) == {
        tag: [(row["step"], pytest.approx(row[tag.replace("/", "_")])) for row in rows]
        for tag in tags
    }


def test_the_curve_follows_the_loss():
    _, *rows, _ = curve_of(8.0, 1.0, 8.0).splitlines()
    assert (rows[0].split()[0], len(rows)) == ("8.000", HEIGHT)
    cells = [row.partition("|")[2] for row in rows]
    assert cells[0][0] == cells[0][WIDTH - 1] == cells[-1][WIDTH // 2] == "."
    assert "".join(cells).count(".") == WIDTH


@pytest.mark.parametrize(
    ("losses", "words"),
    [
        ((1.0, math.nan, math.inf, 0.5), "2 values not finite"),
        ((2.0, 2.0), "2.000"),
        ((-3.0, 1e38), "1.00e+38"),
        ((1e3, 1e-3), "log scale"),
    ],
)
def test_the_curve_of_odd_losses(losses, words):
    assert words in (curve := curve_of(*losses)) and curve.isascii()


def test_too_few_losses_make_no_curve():
    assert curve_of() == curve_of(1.0) == curve_of(math.nan, 1.0) == ""


def test_the_next_commands_suit_the_model():
    text = netcli(*TRAIN, "--set", "train.steps=1").stdout
    assert "netcli report run\n" in text and "netcli export run -o model.onnx\n" in text
    assert "tensorboard" not in text and not Path("run/tensorboard").exists()
    vae = ["train", ROOT / "configs/vae.yaml", "--set", "train.steps=1", "--out", "my vae"]
    text = netcli(*vae, "--device", "reference").stdout
    quote = '"' if sys.platform == "win32" else "'"
    assert f"netcli report {quote}my vae{quote}\n" in text
    assert "generate" in text and "export" not in text


@posix_only
def test_the_log_and_the_curve_are_complete_after_a_kill():
    command = [*TRAIN, "--tensorboard", "--set", "train.epochs=6"]
    ended(started(*command, prelude=KILL), -signal.SIGKILL)
    assert (len(epochs("run")), len(logged()["epoch"])) == (4, 3)
    (events,) = Path("run/tensorboard").iterdir()
    events.write_bytes(events.read_bytes()[:-9])  # as a power cut might leave it
    printed = ended(started(*command, "--resume", PYTHONIOENCODING="ascii"))
    assert_logged(6)
    assert ["epoch", "1", "6"] in [line.split() for line in printed.splitlines()]
    assert "tensorboard --logdir run" in printed


def test_resuming_continues_the_log_and_replaces_a_rescored_epoch():
    netcli(*TRAIN, "--tensorboard", "--set", "train.steps=11")
    netcli(*TRAIN, "--resume", "--set", "train.steps=24")
    assert_logged(3)


def test_a_finished_run_gains_a_log_and_a_link_is_not_written_through():
    netcli(*TRAIN, "--set", "train.epochs=2")
    Path("elsewhere").mkdir()
    Path("run/tensorboard").symlink_to("../elsewhere")
    netcli(*TRAIN, "--set", "train.epochs=2", "--resume", "--tensorboard")
    assert_logged(2)
    assert not any(Path("elsewhere").iterdir())


def test_each_fold_has_a_log():
    text = netcli(*TRAIN, "--set", "train.epochs=2", "--folds", 2, "--tensorboard").stdout
    assert_logged(2, "run/fold_2")
    assert "netcli report run\n" in text and "tensorboard --logdir run" in text


def test_a_missing_extra_is_refused_before_training(monkeypatch):
    netcli(*TRAIN, "--tensorboard", "--set", "train.epochs=1")
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    assert "netcli[tensorboard]" in netcli(*TRAIN, "--resume", status=2).stderr
    assert len(epochs("run")) == 1
    shutil.rmtree("run")
    assert "netcli[tensorboard]" in netcli(*TRAIN, "--tensorboard", status=2).stderr
    assert not Path("run").exists()

"""The real command, under a real `mpiexec`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from filelock import FileLock

from netcli.mpi import launched_ranks
from tests.reliability.support import assert_same_run, ended, files_of, wait_until
from tests.support import config_file, epochs, netcli, netcli_json, saved_arrays

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
RUN = Path("run")
# Batches of 8 fall on three ranks as 2, 3 and 3, and the validation rows end in half a batch.
CONFIG = """
data: {train: {random: {rows: 52, shape: [5], classes: 3}}, validation: 0.4, test: 0.15}
model: [dense: {units: 6, bias: false}, batch_norm, relu, dropout: 0.2, head]
train:
  epochs: 4
  batch_size: 8
  optimizer: {adam: 0.02}
  schedule: {reduce_on_plateau: 0}
  metrics: [roc_auc, f1]
dtype: float64
"""
TRAIN = ["train", "config.yaml", "--out", RUN]
ENDLESS = ["--set", "train.epochs=1000000"]
REFERENCE = ["--device", "reference"]


@pytest.fixture(autouse=True)
def _config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config_file(CONFIG)


def job(count, *arguments, prelude=""):
    """`prelude` is Python that each rank runs first, and may read `rank`."""
    script = f"import os; rank = int(os.environ['PMI_RANK'])\n{prelude}\n"
    script += "from netcli.cli import main; main(prog_name='netcli')"
    command = [MPIEXEC, "-n", count, sys.executable, "-c", script, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(list(map(str, command)), text=True, **pipes)


def alone(*arguments):
    return netcli_json("train", "config.yaml", "--out", "alone", *REFERENCE, *arguments)


def assert_as_alone():
    for name in ("best.npz", "last.npz"):
        found, expected = saved_arrays(RUN / name), saved_arrays(f"alone/{name}")
        for key in expected.keys() - {"meta"}:
            np.testing.assert_allclose(found[key], expected[key], 1e-7, 1e-10, err_msg=key)
    assert epochs(RUN) == [pytest.approx(row, rel=1e-7) for row in epochs("alone")]


def ranks_of(process):
    children = psutil.Process(process.pid).children(recursive=True)
    return [each for each in children if each.cmdline()[:2] == [sys.executable, "-c"]]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_any_number_of_ranks_gives_the_results_of_one_process(count):
    printed = ended(job(count, *TRAIN, "--json", *REFERENCE * (count == 1)))
    (result,) = (json.loads(line) for line in printed.splitlines() if line.startswith("{"))
    expected = alone()
    for split in ("validation", "test"):
        assert result["metrics"][split] == pytest.approx(expected["metrics"][split], rel=1e-7)
    assert_as_alone()
    assert printed.count("4/4") == 1
    assert set(files_of(RUN)) == {"config.yaml", "metrics.csv", "best.npz", "last.npz"}
    threads = max(1, len(os.sched_getaffinity(0)) // count)
    assert count == 1 or threads > 1 or f"for {count} ranks of 1 thread" in printed


def test_a_checkpoint_resumes_under_another_number_of_ranks():
    ended(job(3, *TRAIN, *REFERENCE, "--set", "train.steps=5"))
    ended(job(2, *TRAIN, *REFERENCE, "--resume", "--set", "train.epochs=3"))
    netcli(*TRAIN, *REFERENCE, "--resume")
    alone()
    assert epochs(RUN) == [pytest.approx(row, rel=1e-7) for row in epochs("alone")]


@pytest.mark.parametrize(
    ("stop", "words"), [(signal.SIGKILL, "BAD TERMINATION"), (signal.SIGTERM, "--resume")], ids=repr
)
def test_a_signal_to_one_rank_ends_the_job_and_it_resumes_exactly(stop, words):
    device = REFERENCE * (stop == signal.SIGTERM)  # which starts sooner
    process = job(2, *TRAIN, *ENDLESS, *device)
    wait_until((RUN / "last.npz").exists, process)
    ranks = ranks_of(process)
    max(ranks, key=lambda rank: rank.environ()["PMI_RANK"]).send_signal(stop)
    printed, _ = process.communicate()
    assert process.returncode == 130 if stop == signal.SIGTERM else process.returncode
    assert words in printed
    assert not psutil.wait_procs(ranks, timeout=30)[1]
    length = ["--set", f"train.epochs={len(epochs(RUN)) + 2}", *device]
    ended(job(2, *TRAIN, *length, "--resume"))
    ended(job(2, *TRAIN[:-1], "unbroken", *length))
    assert_same_run(RUN, "unbroken")


def test_the_others_wait_while_the_first_rank_saves():
    prelude = """
import signal, time
from netcli import mpi
from netcli.training.loop import Loop
mpi.GRACE_SECONDS, train, save = 0.01, Loop._train, Loop._save_steps
Loop._train = lambda *x: (rank and signal.raise_signal(signal.SIGTERM), train(*x))[1]
Loop._save_steps = lambda self: (time.sleep(0.5 * (rank == 0)), save(self))
"""
    printed = ended(job(2, *TRAIN, *REFERENCE, prelude=prelude), 130)
    assert "cannot go on" not in printed
    assert netcli_json("inspect", RUN / "last.npz")["step"] == 1


def test_a_rank_that_fails_alone_says_why_and_ends_the_job():
    prelude = """
from netcli import mpi
from netcli.training.trainer import Trainer
mpi.GRACE_SECONDS, shuffle = 0.1, Trainer.shuffle
def failing(self, epoch):
    if (rank, epoch) == (1, 3):
        raise OSError("the disk is gone")
    shuffle(self, epoch)
Trainer.shuffle = failing
"""
    printed = ended(job(2, *TRAIN, *REFERENCE, prelude=prelude), 2)
    assert "the disk is gone" in printed
    assert "Rank 1 of 2 cannot go on" in printed
    with FileLock(RUN / ".lock", timeout=30):  # mpiexec returns as it kills the other, not after
        pass
    netcli(*TRAIN, *REFERENCE, "--resume")
    alone()
    assert_as_alone()


PATIENT = "from netcli import mpi; mpi.GRACE_SECONDS = 60\n"  # as a busy machine delays a rank
OTHER_SEED = "import sys; sys.argv += ['--set', f'seed={rank}']"
DIVERGING = "model=[dense: 4, expr: 'sqrt(_ + 2.5)', head]"


@pytest.mark.parametrize(
    ("arguments", "prelude", "status", "words"),
    [
        (["--set", "train.batch_size=1"], "", 2, "1 row cannot be shared by 2 ranks"),
        (["--out", "."], "", 2, "already holds a config.yaml"),
        ([], OTHER_SEED, 2, "ranks 0 and 1 do not have the same config"),
        (["--set", DIVERGING, "--set", "train.optimizer={adam: 0.5}"], "", 1, "`sqrt` gave nan"),
    ],
    ids=["a small batch", "a taken folder", "two configs", "a divergence"],
)
def test_what_stops_every_rank_is_said_once(arguments, prelude, status, words):
    printed = ended(job(2, *TRAIN, *REFERENCE, *arguments, prelude=PATIENT + prelude), status)
    assert printed.count(words) == 1
    assert "cannot go on" not in printed


def test_a_launch_without_mpi4py_names_the_extra(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert 'pip install "netcli[mpi]"' in netcli(*TRAIN, status=2).stderr


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({"PMI_SIZE": "3"}, 3),
        ({"PMIX_RANK": "0", "SLURM_STEP_NUM_TASKS": "4"}, 4),
        ({"SLURM_STEP_NUM_TASKS": "4"}, 1),
    ],
)
def test_each_launcher_is_recognised(variables, count, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert launched_ranks() == count

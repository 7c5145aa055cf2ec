"""The real command, under a real `mpiexec`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from filelock import FileLock

from netcli.system.mpi.launchers import min_ranks, needs_mpi
from tests.reliability.support import assert_same_run, ended, files_of, wait_until
from tests.support import config_file, epochs, netcli, netcli_json, saved_arrays

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
RUN = Path("run")
# Batches of 8 split over three ranks as 2, 3 and 3, and the validation rows end in half a batch.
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


def job(count, *arguments, prelude="", options=()):
    """Start netcli on `count` ranks. Each first runs `prelude`, Python that may read `rank`."""
    script = f"import os; rank = int(os.getenv('PMI_RANK') or os.environ['PMI_ID'])\n{prelude}\n"
    script += "from netcli.cli import main; main(prog_name='netcli')"
    command = [MPIEXEC, *options, "-n", count, sys.executable, "-c", script, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(list(map(str, command)), text=True, **pipes)


def train_in_one_process(*arguments):
    return netcli_json("train", "config.yaml", "--out", "alone", *REFERENCE, *arguments)


def assert_matches_one_process():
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
    expected = train_in_one_process()
    for split in ("validation", "test"):
        assert result["metrics"][split] == pytest.approx(expected["metrics"][split], rel=1e-7)
    assert_matches_one_process()
    assert printed.count("4/4") == 1
    assert set(files_of(RUN)) == {"config.yaml", "metrics.csv", "best.npz", "last.npz"}
    threads = max(1, len(os.sched_getaffinity(0)) // count)
    assert count == 1 or threads > 1 or f"for {count} ranks of 1 thread" in printed


def test_ranks_train_the_ensemble_of_one_process():
    members = "{folds: 2, refit: 1, members: {deep: , linear: {model: [head]}}}"
    settings = ["--set", f"ensemble={members}", "--set", "data.validation=0"]
    settings += ["--set", "train.schedule=cosine"]
    ended(job(2, *TRAIN, *REFERENCE, *settings, prelude=ALL_LARGE))
    train_in_one_process(*settings)
    assert_matches_one_process()


def test_a_checkpoint_resumes_under_another_number_of_ranks():
    ended(job(3, *TRAIN, *REFERENCE, "--set", "train.steps=5"))
    ended(job(2, *TRAIN, *REFERENCE, "--resume", "--set", "train.epochs=3"))
    netcli(*TRAIN, *REFERENCE, "--resume")
    train_in_one_process()
    assert epochs(RUN) == [pytest.approx(row, rel=1e-7) for row in epochs("alone")]


# Every weight but the smallest is sharded, and streamed in several blocks, and so are the rows.
ALL_LARGE = """
from netcli.system import streamed
streamed.BLOCK_ELEMENTS = 7
from netcli.compiler import collectives, overlap
from netcli.system import archives, sharded_rows
collectives.LARGE_BYTES = archives.MIN_STREAMED_BYTES = sharded_rows.MIN_SHARDED_BYTES = 64
overlap.MIN_OVERLAPPED_WORK = 0
"""
NETWORK = "os.environ['MPIR_CVAR_NOLOCAL'] = '1'"  # so that MPICH sees a host for each rank
WEIGHTS = ["--shard", "weights", "--no-pipeline"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "--shard weights divides"),
        (WEIGHTS, "and optimizer state\n"),
        (["--pipeline"], "stage"),
    ],
    ids=["optimizer", "weights", "pipeline"],
)
def test_each_partition_gives_the_checkpoints_of_one_process(options, words):
    prelude = ALL_LARGE + NETWORK * (options == WEIGHTS)
    assert words in ended(job(2, *TRAIN, *options, prelude=prelude))
    train_in_one_process()
    assert_matches_one_process()


def test_a_sharded_run_resumes_under_another_partition():
    ended(job(3, *TRAIN, *REFERENCE, *WEIGHTS, "--set", "train.steps=5", prelude=ALL_LARGE))
    resumed = [*TRAIN, *REFERENCE, "--resume", "--set"]
    ended(job(2, *resumed, "train.epochs=3", "--pipeline", prelude=ALL_LARGE))
    ended(job(2, *resumed, "train.epochs=4", prelude=ALL_LARGE))
    train_in_one_process()
    assert_matches_one_process()


def test_a_damaged_weight_is_reported_once_while_it_is_dealt_out():
    netcli(*TRAIN, *REFERENCE, "--set", "train.epochs=1")
    arrays = dict(np.load(RUN / "last.npz"))
    arrays["weights/dense_1/weight"][-1, -1] = np.nan
    np.savez(RUN / "last.npz", **arrays)
    process = job(2, *TRAIN, *REFERENCE, *WEIGHTS, "--resume", prelude=PATIENT + ALL_LARGE)
    assert ended(process, 2).count("weights/dense_1/weight is not finite") == 1


@pytest.mark.parametrize(
    ("action", "hung"),
    [("os.kill(os.getpid(), signal.SIGSTOP)", 2), ("time.sleep(1e6)", 0)],
    ids=["stopped", "blocked"],
)
def test_a_silent_rank_ends_the_job_within_the_timeout_and_it_resumes(action, hung):
    prelude = f"""{ALL_LARGE}
import pathlib, signal, time
from netcli.training.trainer import Trainer
shuffle = Trainer.shuffle
def silent(self, epoch):
    if (rank, epoch) == ({hung}, 3):
        {action}
    shuffle(self, epoch)
Trainer.shuffle = silent
"""
    process = job(3, *TRAIN, *REFERENCE, *WEIGHTS, "--rank-timeout", 8, prelude=prelude)
    printed = ended(process, 1)
    assert printed.count("not respond") == 1
    assert f"Rank {hung} of 3 does not respond within --rank-timeout" in printed
    with FileLock(RUN / ".lock", timeout=30):
        assert len(epochs(RUN)) == 2
    netcli(*TRAIN, *REFERENCE, "--resume")
    train_in_one_process()
    assert_matches_one_process()


def test_a_rank_that_never_joins_ends_the_job_within_the_timeout():
    process = job(2, *TRAIN, "--rank-timeout", 2, prelude="import time; time.sleep(1e6 * rank)")
    assert "Some rank has not joined within --rank-timeout" in process.communicate()[0]
    assert process.returncode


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


def test_the_other_ranks_wait_while_rank_0_saves():
    prelude = """
import signal, time
from netcli.system.mpi import ranks, watchdog
from netcli.training.loop import Loop
ranks.GRACE_SECONDS, train, save = 0.01, Loop._train, Loop._save_mid_epoch
Loop._train = lambda *x: (rank and signal.raise_signal(signal.SIGTERM), train(*x))[1]
Loop._save_mid_epoch = lambda self: (time.sleep(0.5 * (rank == 0)), save(self))
"""
    printed = ended(job(2, *TRAIN, *REFERENCE, prelude=ALL_LARGE + prelude), 130)
    assert "cannot go on" not in printed
    assert netcli_json("inspect", RUN / "last.npz")["step"] == 1


# Rank 1 gets the signal in the third epoch, and then each rank runs `action`.
SIGNALLED = """
import signal, time
from netcli.system.mpi import ranks, watchdog
from netcli.checkpoints.run_folder import RunFolder
from netcli.training.trainer import Trainer
watchdog.HEARTBEAT_SECONDS, watchdog.MAX_IDLE_SECONDS, shuffle = 0.05, 1, Trainer.shuffle
def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass
def slow_saves(seconds, record=RunFolder.record):
    RunFolder.record = lambda *x: (time.sleep(seconds * (rank == 0)), record(*x))[1]
def signalled(self, epoch):
    if epoch == 3:
        if rank == 1:
            signal.raise_signal(signal.SIGTERM)
        {action}
    shuffle(self, epoch)
Trainer.shuffle = signalled
"""


@pytest.mark.parametrize(
    ("action", "hung"),
    [
        ("rank == 0 and os.kill(os.getpid(), signal.SIGSTOP)", 0),
        ("rank == 1 and time.sleep(1e6)", 1),
        ("watchdog.MAX_WAIT_SECONDS = 1; rank == 1 and compute(1e6)", 1),
        ("watchdog.MAX_SAVE_SECONDS = 0.1; slow_saves(1e6)", 0),
    ],
    ids=["stopped", "blocked", "in an endless loop", "in a save"],
)
def test_a_signal_ends_a_job_with_a_hung_rank_and_it_resumes(action, hung):
    process = job(2, *TRAIN, *REFERENCE, prelude=SIGNALLED.format(action=action))
    assert f"Rank {hung} of 2 does not respond" in ended(process, 1)
    with FileLock(RUN / ".lock", timeout=30):
        assert epochs(RUN)
    netcli(*TRAIN, *REFERENCE, "--resume")
    train_in_one_process()
    assert_matches_one_process()


@pytest.mark.parametrize("action", ["rank == 1 and compute(2)", "slow_saves(2)"])
def test_a_long_step_or_a_slow_save_is_not_taken_for_a_hang(action):
    printed = ended(job(2, *TRAIN, *REFERENCE, prelude=SIGNALLED.format(action=action)), 130)
    assert "does not respond" not in printed
    assert netcli_json("inspect", RUN / "last.npz")["step"] > epochs(RUN)[1]["step"]


def test_a_signal_ends_a_job_whose_rank_never_joins():
    prelude = """
import pathlib, sys, time
def on_event(event, arguments):
    if event == "import" and arguments[0] == "mpi4py.MPI":
        pathlib.Path(f"joining-{os.getpid()}").touch()
time.sleep(1e6) if rank else sys.addaudithook(on_event)
"""
    process = job(2, *TRAIN, *REFERENCE, prelude=prelude)
    wait_until(lambda: any(Path().glob("joining-*")), process)
    time.sleep(0.5)  # for it to block in MPI_Init
    (marker,) = Path().glob("joining-*")
    os.kill(int(marker.name.removeprefix("joining-")), signal.SIGTERM)
    assert "BAD TERMINATION" in process.communicate()[0]
    assert process.returncode


def test_a_rank_that_fails_alone_says_why_and_ends_the_job():
    prelude = """
from netcli.system.mpi import ranks, watchdog
from netcli.training.trainer import Trainer
ranks.GRACE_SECONDS, shuffle = 0.1, Trainer.shuffle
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
    train_in_one_process()
    assert_matches_one_process()


# A busy machine may delay a rank.
PATIENT = "from netcli.system.mpi import ranks; ranks.GRACE_SECONDS = 60\n"
OTHER_SEED = "import sys; sys.argv += ['--set', f'seed={rank}']"
DIVERGING = "model=[dense: 4, expr: 'sqrt(_ + 2.5)', head]"
DIVERGES = ["--set", DIVERGING, "--set", "train.optimizer={adam: 0.5}"]


@pytest.mark.parametrize(
    ("arguments", "prelude", "status", "words"),
    [
        (["--set", "train.batch_size=1"], "", 2, "1 row cannot be shared by 2 ranks"),
        (["--out", "."], "", 2, "already holds a config.yaml"),
        ([], OTHER_SEED, 2, "ranks 0 and 1 do not have the same config"),
        (DIVERGES, "", 1, "`sqrt` gave nan"),
        ([*DIVERGES, "--pipeline"], ALL_LARGE, 1, "`sqrt` gave nan"),
        (["--pipeline", "--set", "model=[head]"], "", 2, "needs a layer with weights for each"),
        (["--set", "data.train=absent.csv"], "", 2, "absent.csv does not exist"),
    ],
    ids=["batch", "folder", "configs", "divergence", "stage's divergence", "stages", "file"],
)
def test_an_error_on_every_rank_is_printed_once(arguments, prelude, status, words):
    printed = ended(job(2, *TRAIN, *REFERENCE, *arguments, prelude=PATIENT + prelude), status)
    assert printed.count(words) == 1
    assert "cannot go on" not in printed


def test_a_launch_without_mpi4py_names_the_extra(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert 'pip install "netcli[mpi]"' in netcli(*TRAIN, status=2).stderr


@pytest.mark.parametrize("count", [1, 2])
def test_a_launcher_that_sets_no_world_size_works(count):
    printed = ended(job(count, *TRAIN, *REFERENCE, options=["-pmi-port"]))
    assert printed.count("4/4") == 1
    train_in_one_process()
    assert_matches_one_process()


@pytest.mark.parametrize("variable", ["PALS_RANKID=1", "PALS_LOCAL_SIZE=2"])
def test_a_launcher_of_another_library_is_refused(variable):
    process = job(1, *TRAIN, prelude=f"os.environ.update([{variable.split('=')}])")
    assert "at least 2 ranks were launched, but MPI has joined 1" in ended(process, 2)


@pytest.mark.parametrize(
    ("variables", "is_needed", "count"),
    [
        ("", False, 1),
        ("PMI_RANK=0 PMI_SIZE=1", False, 1),
        ("PMI_RANK=0 PMI_SIZE=3", True, 3),
        ("PMI_ID=0 MPI_LOCALNRANKS=1", True, 1),
        ("PMI_ID=0 PMI_RANK=0 PMI_SIZE=1", True, 1),
        ("PMI_ID=0 MV2_COMM_WORLD_RANK=0 MV2_COMM_WORLD_SIZE=3", True, 3),
        ("MVP_COMM_WORLD_RANK=0 MVP_COMM_WORLD_SIZE=3", True, 3),
        ("PMIX_RANK=0 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1", False, 1),
        ("PMI_RANK=0 PMI_SIZE=1 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=3", True, 3),
        ("PMIX_RANK=0", True, 1),
        ("PMIX_RANK=0 PMIX_NAMESPACE=prterun SLURM_STEP_NUM_TASKS=1", True, 1),
        ("PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0 SLURM_STEP_NUM_TASKS=1", False, 1),
        ("PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0 SLURM_STEP_NUM_TASKS=4", True, 4),
        ("PALS_RANKID=0 PALS_LOCAL_SIZE=1", True, 1),
        ("ALPS_APP_PE=2", True, 3),
        ("PMI_CONTROL_PORT=1 SLURM_STEP_NUM_TASKS=4", True, 4),
        ("I_MPI_PMI_LIBRARY=libpmi.so SLURM_STEP_NUM_TASKS=4", True, 4),
        ("I_MPI_PMI_LIBRARY=libpmi.so", False, 1),
        ("SLURM_STEP_NUM_TASKS=4", False, 1),
    ],
)
def test_each_launcher_is_recognised(variables, is_needed, count, monkeypatch):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    assert (needs_mpi(), min_ranks()) == (is_needed, count)


def test_slurm_tasks_without_mpi_get_a_warning(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert "srun started 4 tasks without MPI" in netcli(*TRAIN, *REFERENCE).stderr


def test_a_non_numeric_launcher_variable_is_rejected(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "many")
    assert "PMI_SIZE is 'many'" in netcli(*TRAIN, status=2).stderr

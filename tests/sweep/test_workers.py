"""Real processes that share one study."""

import re
import signal
from pathlib import Path

from tests.reliability.support import ended, started, wait_until
from tests.support import posix_only
from tests.sweep.support import FOLDER, RATES, REFERENCE, config, states, sweep

# Each waits for the other, before it opens the study and again in its first trial.
TOGETHER = """
import os, pathlib, time
from netcli.sweep import trials, worker

def meeting(method, name):
    def met(*arguments):
        pathlib.Path(f"{name}-{os.getpid()}").touch()
        for _ in range(60_000):
            if len(list(pathlib.Path().glob(f"{name}-*"))) == 2:
                return method(*arguments)
            time.sleep(0.001)
        raise TimeoutError
    return met

worker.Worker.__init__ = meeting(worker.Worker.__init__, "start")
trials.TrialRunner.run = meeting(trials.TrialRunner.run, "trial")
"""
STUCK = """
import os, pathlib, time
from netcli.training.trainer import Trainer

def shuffle(*_):
    pathlib.Path(f"stuck-{os.getpid()}").touch()
    time.sleep(120)

Trainer.shuffle = shuffle
"""


def workers(trials, prelude):
    command = ("sweep", "config.yaml", "--trials", trials, *REFERENCE)
    return [started(*command, prelude=prelude) for _ in range(2)]


def test_workers_that_start_at_once_share_the_trials():
    config(RATES)
    trials_by_worker = [
        re.findall(r"^trial (\d+)", ended(x), re.MULTILINE) for x in workers(5, TOGETHER)
    ]
    assert all(trials_by_worker)
    assert sorted(trials_by_worker[0] + trials_by_worker[1]) == list("01234")
    result = sweep(5)
    assert states(result) == ["complete"] * 5
    assert len({trial["score"] for trial in result["trials"]}) == 5
    assert (FOLDER / "best.yaml").read_text().startswith(f"# Trial {result['best']['number']},")


@posix_only
def test_the_trials_of_interrupted_and_killed_workers_are_rerun():
    config("train.l2: [0, 0.1]")
    interrupted, killed = processes = workers(2, STUCK)
    try:
        for process in processes:
            wait_until(Path(f"stuck-{process.pid}").exists, process)
        assert states(sweep(2)) == ["running", "running"]
        interrupted.send_signal(signal.SIGINT)
        assert "run the same command" in ended(interrupted, 130)
    finally:
        for process in processes:
            process.kill()
    ended(killed, -signal.SIGKILL)
    result = sweep(2)
    assert states(result) == ["stopped", "stopped", "complete", "complete"]
    assert {trial["values"]["train.l2"] for trial in result["trials"][2:]} == {0, 0.1}

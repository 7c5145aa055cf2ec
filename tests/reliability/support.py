"""Helpers to run the real command in processes that can be signalled, limited and killed."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support import ROOT

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1

# Everything that a resumed run must get right, in one small model.
IMAGES = f"""
data:
  train: {ROOT / "data/digits.csv"}
  target: -1
  shape: [8, 8, 1]
  test: 0.1
  augment: [flip, shift: 1]
model: [conv2d: 8, batch_norm, relu, flatten, dropout: 0.3, head]
train:
  epochs: 40
  batch_size: 16
  optimizer: {{adamw: 0.02}}
  schedule: {{reduce_on_plateau: {{patience: 1, factor: 0.8}}}}
  ema: 0.9
  early_stopping: 25
"""


def drop_root_override():
    """A `preexec_fn` that makes file permissions apply to root too."""
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0) == 0


def limited(kind, limit):
    """Return a `preexec_fn` that caps a resource."""
    import resource

    return lambda: resource.setrlimit(kind, (limit, limit))


def started(*arguments, before=None, prelude="", **environment):
    """Start netcli in a new process. `prelude` is Python code that runs first."""
    script = f"{prelude}\nfrom netcli.cli import main\nmain(prog_name='netcli')"
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=before,
    )


def ended(process, status=0):
    """Wait for the process, check its exit status, and return its output."""
    printed, _ = process.communicate()
    assert process.returncode == status, printed
    assert "Traceback" not in printed
    return printed


def wait_until(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.0002)


def files_of(run):
    """Return a run's files by name. Runs of one config at the same folder depth are identical."""
    files = (path for path in Path(run).rglob("*") if path.is_file())
    return {str(path.relative_to(run)): path.read_bytes() for path in files}


def assert_same_run(run, other):
    found, expected = files_of(run), files_of(other)
    differing = [name for name in found | expected if found.get(name) != expected.get(name)]
    assert not differing, differing

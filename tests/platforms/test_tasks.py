"""`tasks.py`, which sets up the environment for the README's two commands."""

import ast
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT


def outcome(folder, prelude, task="train"):
    """Run a task in a copy, after `prelude`. Return its error, and the files left."""
    shutil.copy(ROOT / "tasks.py", folder)
    script = f"import platform, runpy, subprocess, sys\n{prelude}\nsys.argv[1:] = [{task!r}]\n"
    script += "runpy.run_path('tasks.py', run_name='__main__')"
    options = {"cwd": folder, "capture_output": True, "text": True}
    result = subprocess.run([sys.executable, "-c", script], check=False, **options)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    return result.stderr, {path.name for path in folder.iterdir()} - {"tasks.py"}


@pytest.fixture(autouse=True)
def _with_the_usual_folder(monkeypatch):
    monkeypatch.delenv("NETCLI_VENV", raising=False)


@pytest.mark.parametrize("file", ["tasks.py", "netcli/__main__.py", "netcli/__init__.py"])
def test_an_old_python_can_parse_the_version_checks(file):
    assert ast.parse((ROOT / file).read_text("utf-8"), feature_version=(3, 7)).body


@pytest.mark.parametrize(
    ("prelude", "message"),
    [
        ("sys.version_info = (3, 9, 6)", "needs Python 3.11 or later"),
        ("sys.platform, platform.machine = 'darwin', lambda: 'x86_64'", "Intel Macs"),
        (
            "import os\n"
            "def fail(command):\n"
            "    os.mkdir('.venv')\n"
            "    raise subprocess.CalledProcessError(1, command)\n"
            "subprocess.check_call = fail",
            "did not finish",
        ),
    ],
    ids=["old", "Intel Mac", "failed install"],
)
def test_a_failed_setup_prints_an_error_and_leaves_no_files(prelude, message, tmp_path):
    error, left = outcome(tmp_path, prelude)
    assert message in error and not left


def test_a_broken_environment_is_reported_and_not_deleted(tmp_path):
    (tmp_path / ".venv").mkdir()
    error, left = outcome(tmp_path, "")
    assert "Delete it" in error and left == {".venv"}


def test_the_gpu_check_stops_before_installing_if_there_is_no_gpu(tmp_path):
    (tmp_path / "benchmarks").mkdir()
    for name in ("__init__.py", "gpu_check.py"):
        shutil.copy(ROOT / "benchmarks" / name, tmp_path / "benchmarks")
    error, left = outcome(tmp_path, "import os; os.environ['PATH'] = ''", "gpu-check")
    assert "lists no GPU" in error and left == {"benchmarks"}

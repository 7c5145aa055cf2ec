"""Set up `.venv` and train or test there, on any system: `python tasks.py train [CONFIG]`.

This runs before anything is installed. It keeps to Python 3.6, so that an old one can be told so.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

MIN_PYTHON = (3, 11)
ROOT = Path(__file__).resolve().parent
VENV = ROOT / os.environ.get("NETCLI_VENV", ".venv")
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def require_support() -> None:
    if sys.version_info < MIN_PYTHON:
        command = "py -3.13 tasks.py train" if os.name == "nt" else "make train PYTHON=python3.13"
        sys.exit(
            f"netcli needs Python 3.11 or later, but {sys.executable} is "
            f"{platform.python_version()}.\nInstall a newer one, and name it as in: {command}"
        )
    if sys.platform == "darwin" and platform.machine() == "x86_64":
        sys.exit(
            "netcli needs Numba, which is not built for Intel Macs.\n"
            "On Apple silicon, use a Python for arm64, not one that runs under Rosetta."
        )


def has_usable_venv() -> bool:
    check = f"import pip, sys; sys.exit(sys.version_info < {MIN_PYTHON})"
    try:
        return subprocess.call([str(PYTHON), "-Bc", check], stderr=subprocess.DEVNULL) == 0
    except OSError:
        return False


def install(extra: str = "") -> None:
    """Install netcli and an extra, if that is not done. A failure leaves no new environment."""
    is_new = not has_usable_venv()
    marker = VENV / f"installed-{extra or 'base'}"
    if is_new:
        require_support()
        if VENV.exists():
            sys.exit(f"{VENV} has no working Python of 3.11 or later. Delete it, and try again.")
    elif marker.exists() and marker.stat().st_mtime >= (ROOT / "pyproject.toml").stat().st_mtime:
        return
    print(f"Installing into {VENV.name}, which takes a minute.", file=sys.stderr, flush=True)
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    try:
        if is_new:
            subprocess.check_call([sys.executable, "-m", "venv", str(VENV)])
        target = f".[{extra}]" if extra else "."
        subprocess.check_call([*pip, "--no-compile", "--editable", target], cwd=ROOT)
    except (subprocess.CalledProcessError, KeyboardInterrupt):
        if is_new:
            shutil.rmtree(VENV, ignore_errors=True)
        sys.exit("The install did not finish.")
    marker.touch()
    (VENV / "installed-base").touch()


def run(*arguments: str) -> int:
    """Run a module in the environment, and return its exit status."""
    # Modules are compiled as they are first imported, once for the many processes in the tests.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [str(PYTHON), "-m", *arguments]
    if os.name != "nt":
        os.execve(PYTHON, command, environment)  # so that signals reach it
    process = subprocess.Popen(command, env=environment)
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:  # it has had the same Ctrl-C, and is saving its run
            continue


def main() -> int:
    parser = argparse.ArgumentParser(description="Set up .venv, and train or test there.")
    parser.add_argument("task", choices=["train", "test", "install", "gpu-check"])
    parser.add_argument(
        "rest", nargs=argparse.REMAINDER, help="for `netcli train`, for pytest, or an extra"
    )
    given = parser.parse_args()
    if given.task == "install":
        install(",".join(given.rest))
        return 0
    if given.task == "gpu-check":
        require_support()
        from benchmarks import gpu_check  # which an old Python cannot parse

        return gpu_check.main()
    if given.task == "train":
        install()
        return run("netcli", "train", *given.rest or [str(ROOT / "configs/fashion_cnn.yaml")])
    install("dev")
    os.chdir(ROOT)
    return run("pytest", "-n", "auto", "--dist", "worksteal", "-q", *given.rest)


if __name__ == "__main__":
    sys.exit(main())

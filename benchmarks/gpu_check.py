"""Check and time the CUDA backend on a card, in one log: `python tasks.py gpu-check`.

This makes its own environment, so it imports only the standard library.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv-gpu"
LOG = ROOT / "runs/gpu-check.log"
# `===` rules out a build for the CPU, such as 2.13.0+cpu, which `==` would accept.
PEERS = {"torch": "torch===2.13.0", "jax": "jax[cuda13]"}
VARIABLES = {"NUMBA_ENABLE_CUDASIM": "0", "PYTHONUNBUFFERED": "1"}
PASSED, INTERRUPTED = "passed", "interrupted"


@dataclass(frozen=True)
class Step:
    name: str
    command: list[str]
    minutes: float
    """The time limit."""
    required: str = ""
    """A pattern that the output must match, where a status of 0 does not prove success."""
    forbidden: str = ""
    """A pattern that the output must not match."""


@dataclass(frozen=True)
class Outcome:
    name: str
    seconds: float
    status: int | None
    verdict: str


def steps(python: str, scratch: str) -> Iterator[Step]:
    """Yield the steps. Each must have run before the next is asked for."""
    install = [python, "-m", "pip", "install", "--progress-bar", "off", "--editable", ".[cuda]"]
    packages = [python, "-m", "pip", "list"]
    netcli, cuda = [python, "-m", "netcli"], ["--device", "cuda"]
    benchmarks = [python, "-m", "benchmarks", "yardsticks", "--only"]
    failed_cell = r"\| failed "  # the benchmarks go on after a contender fails, and exit with 0

    yield Step("GPU and driver", ["nvidia-smi"], 1)
    yield Step("processor", ["lscpu"], 1)
    if (ROOT / ".git").exists():
        yield Step("commit", ["git", "describe", "--always", "--dirty", "--abbrev=40"], 1)
    yield Step("environment", [sys.executable, "-m", "venv", str(VENV)], 5)
    yield Step("install netcli", [*install, "pytest"], 30)
    yield Step("packages", packages, 1)
    yield Step("gradcheck", [*netcli, "gradcheck", "--all", *cuda], 45)
    tests = ["env", "NETCLI_TEST_GPU=1", python, "-m", "pytest", "tests/cuda", "-v", "-ra"]
    yield Step("tests", tests, 60, required=r"\b[1-9]\d* passed")
    train = [*netcli, "train", "configs/fashion_cnn.yaml", "--set", "train.epochs=2", *cuda]
    yield Step("train", [*train, "--out", f"{scratch}/run"], 10)
    # The peers come late, since they bring their own versions of NVIDIA's libraries.
    for peer, requirement in PEERS.items():
        yield Step(f"install {peer}", [*install, requirement], 30)
    yield Step("packages with peers", packages, 1)
    peers = [peer for peer in PEERS if _is_installed(peer, python)] or ["none"]
    on_gpu = [*benchmarks, "gpu", *(f"--peers={peer}" for peer in peers)]
    yield Step("GPU benchmarks", on_gpu, 60, forbidden=failed_cell)
    yield Step("CPU scaling", [*benchmarks, "scaling"], 45, forbidden=failed_cell)


def _is_installed(package: str, python: str) -> bool:
    return _output([python, "-m", "pip", "show", package]) != ""


def _output(command: list[str]) -> str:
    """Return a quick command's output, or nothing if it fails."""
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return ""


def run_steps(steps: Iterable[Step], log: Path) -> int:
    """Run every step into a new log, whatever fails. Return 0 if all passed, and otherwise 1."""
    log.parent.mkdir(exist_ok=True)
    log.write_text("")
    _say(log, f"{time.strftime('%Y-%m-%d %H:%M %Z')}, Python {sys.version}\nLogging to {log}")
    outcomes = []
    for step in steps:
        _say(log, f"\n## {step.name} (limit {step.minutes:g} min)\n$ {shlex.join(step.command)}")
        outcomes.append(outcome := _run(step, log))
        _say(log, f"{outcome.verdict}: status {outcome.status} after {outcome.seconds:.1f} s")
        if outcome.verdict == INTERRUPTED:
            break
    failures = sum(outcome.verdict != PASSED for outcome in outcomes)
    _say(log, f"\n## Summary\n\n{_summary(outcomes)}\n")
    _say(log, f"{failures} of {len(outcomes)} steps failed. The log is {log}")
    return 1 if failures else 0


def _run(step: Step, log: Path) -> Outcome:
    start, offset = time.monotonic(), log.stat().st_size
    status, verdict = _execute(step, log)
    output = log.read_bytes()[offset:].decode(errors="replace")
    if verdict == PASSED and not re.search(step.required, output):
        verdict = "failed, with no pass in its output"
    if verdict == PASSED and step.forbidden and re.search(step.forbidden, output):
        verdict = "failed in part"
    return Outcome(step.name, time.monotonic() - start, status, verdict)


def _execute(step: Step, log: Path) -> tuple[int | None, str]:
    """Run a step with its output appended to the log. Return its status and a verdict."""
    with log.open("a") as file:
        try:
            process = subprocess.Popen(
                step.command,
                cwd=ROOT,
                env=os.environ | VARIABLES,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # so that its children can be ended with it
            )
        except OSError as error:
            print(error, file=file)
            return None, "did not start"
    try:
        verdict = "failed" if process.wait(60 * step.minutes) else PASSED
    except subprocess.TimeoutExpired:
        verdict = "timed out"
    except KeyboardInterrupt:
        verdict = INTERRUPTED
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    return process.wait(), verdict


def _summary(outcomes: list[Outcome]) -> str:
    rows = [["step", "seconds", "status", "result"]]
    rows += [[x.name, f"{x.seconds:.1f}", str(x.status), x.verdict] for x in outcomes]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _say(log: Path, text: str) -> None:
    with log.open("a") as file:
        print(text, file=file)
    print(text, flush=True)


def main() -> int:
    if sys.platform != "linux" or "GPU" not in _output(["nvidia-smi", "--list-gpus"]):
        sys.exit(
            "gpu-check needs Linux, an NVIDIA GPU and its driver, and `nvidia-smi` lists no GPU.\n"
            "Nothing was installed."
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to end the running step too
    with TemporaryDirectory() as scratch:
        return run_steps(steps(str(VENV / "bin/python"), scratch), LOG)

"""Run a contender in a process of its own, on equal terms with the others."""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

PROJECT = Path(__file__).parent.parent

# These override OpenBLAS's detection of the processor, and can hold it to slower kernels.
UNSET_VARIABLES = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}
# An installed peer comes with bytecode, and an editable netcli must be free to write its own.
UNSET_VARIABLES |= {"PYTHONDONTWRITEBYTECODE"}

# By default glibc hands large freed blocks back to the system, and a framework that allocates its
# activations in every step then pays for their page faults in every step.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
UNSET_VARIABLES |= KEEP_FREED_MEMORY.keys()  # a measure that wants them sets them


class ProcessFailure(click.ClickException):
    def __init__(self, command: list[str], problem: str, log: str) -> None:
        super().__init__(f"`{shlex.join(command)}` {problem}\n{log}".rstrip())


@dataclass(frozen=True)
class Launcher:
    threads: int
    variables: Mapping[str, str] = field(default_factory=dict)
    """Environment variables to set for every process."""

    def read_json(self, command: list[str], variables: Mapping[str, str]) -> Any:
        """Run the command, and parse its standard output as JSON."""
        with self._spawn(command, variables, stdout=subprocess.PIPE) as process:
            output, log = process.communicate()
        _check_status(process, command, log)
        return json.loads(output)

    def seconds_until(self, marker: str, command: list[str], variables: Mapping[str, str]) -> float:
        """Return the time from launch until a line of standard error starts with `marker`."""
        start = time.perf_counter()
        with self._spawn(command, variables, stdout=subprocess.DEVNULL) as process:
            assert process.stderr
            lines = [(time.perf_counter() - start, line) for line in process.stderr]
        log = "".join(line for _, line in lines)
        _check_status(process, command, log)
        for seconds, line in lines:
            if line.lstrip().startswith(marker):
                return seconds
        raise ProcessFailure(command, f"printed no line that starts with {marker}", log)

    def peak_megabytes(self, command: list[str]) -> float:
        """Run the command, and return its peak resident memory. Unix only."""
        return self.peak_megabytes_and_log(command)[0]

    def peak_megabytes_and_log(self, command: list[str]) -> tuple[float, str]:
        """Like `peak_megabytes`, with the command's standard error."""
        with self._spawn(command, {}, stdout=subprocess.DEVNULL) as process:
            assert process.stderr
            log = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        _check_status(process, command, log)
        return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, log

    def _spawn(
        self, command: list[str], variables: Mapping[str, str], stdout: int
    ) -> subprocess.Popen[str]:
        inherited = {name: os.environ[name] for name in os.environ.keys() - UNSET_VARIABLES}
        return subprocess.Popen(
            [*command, "--threads", str(self.threads)],
            cwd=PROJECT,
            env={**inherited, **self.variables, **variables},
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        )


def on_ranks(count: int, command: list[str]) -> list[str]:
    """Wrap `command` in the `mpiexec` that the `mpich` package installs beside this Python."""
    return [str(Path(sys.executable).with_name("mpiexec")), "-n", str(count), *command]


def _check_status(process: subprocess.Popen[str], command: list[str], log: str) -> None:
    if process.returncode:
        raise ProcessFailure(command, f"ended with status {process.returncode}", log)

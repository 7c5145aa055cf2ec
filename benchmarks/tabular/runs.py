"""Run one contender on one table, and measure its test error and CPU time."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.processes import PROJECT, UNSET_VARIABLES, ProcessFailure
from benchmarks.tabular.cases import CASES, Case
from benchmarks.tabular.peers import read_table

MIN_PROBABILITY = 1e-15
THREAD_VARIABLES = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"]


@dataclass(frozen=True)
class Result:
    error: float
    """Log loss for classes, and RMSE for a number."""
    cpu: float
    """User and system seconds of every process, from its launch."""


@dataclass(frozen=True)
class Runner:
    folder: Path
    """Holds `NAME/train.csv` and `NAME/test.csv`."""
    threads: int = 1
    warm: bool = False
    """Whether netcli keeps its usual kernel cache, in place of an empty one."""
    time_limit: str | None = None

    def run(self, contender: str, name: str) -> Result:
        files = self.folder.resolve() / name
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "predictions.csv")
            variables = dict.fromkeys(THREAD_VARIABLES, str(self.threads))
            if not self.warm:
                variables["NETCLI_CACHE_DIR"] = f"{scratch}/cache"
            if contender == "netcli":
                commands = self._netcli_commands(CASES[name], files, output)
            else:
                peer = ["benchmarks.tabular.peers", contender, name, str(files), str(output)]
                commands = [[*peer, f"--threads={self.threads}"]]
            cpu = sum(_cpu_seconds([sys.executable, "-m", *each], variables) for each in commands)
            return Result(prediction_error(CASES[name], files / "test.csv", output), cpu)

    def _netcli_commands(self, case: Case, files: Path, output: Path) -> list[list[str]]:
        config, run = str(output.with_name("config.yaml")), str(output.with_name("run"))
        limit = [f"--time-limit={self.time_limit}"] if self.time_limit else []
        threads = f"--threads={self.threads}"
        return [
            ["netcli", "init", f"{files}/train.csv", "--target", case.target, "-o", config, *limit],
            ["netcli", "train", config, "--out", run, threads],
            ["netcli", "predict", run, f"{files}/test.csv", "-o", str(output), threads],
        ]


def prediction_error(case: Case, test_file: Path, predictions_file: Path) -> float:
    """Return the RMSE or the log loss of predictions in the format of `netcli predict`."""
    actual = read_table(test_file, [case.target])[case.target]
    predictions = pd.read_csv(predictions_file).rename(columns=str.lower)
    if case.task == "regression":
        residuals = predictions["prediction"].to_numpy(float) - actual.to_numpy(float)
        return float(np.sqrt(np.mean(residuals**2)))
    columns = "probability_" + actual.str.lower()
    probabilities = predictions[columns.unique()].to_numpy(float)
    of_actual = probabilities[np.arange(len(actual)), pd.factorize(columns)[0]]
    return float(-np.log(of_actual.clip(MIN_PROBABILITY, 1)).mean())


def _cpu_seconds(command: list[str], variables: dict[str, str]) -> float:
    """Run the command, and return its CPU time with its waited-for children's. Unix only."""
    inherited = {name: os.environ[name] for name in os.environ.keys() - UNSET_VARIABLES}
    before = os.times()
    process = subprocess.run(
        command, cwd=PROJECT, env=inherited | variables, capture_output=True, text=True
    )
    after = os.times()
    if process.returncode:
        raise ProcessFailure(command, f"ended with status {process.returncode}", process.stderr)
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )

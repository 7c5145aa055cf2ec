"""The frameworks that are compared, and the commands that run them."""

import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Netcli:
    name: str = "netcli"

    def bench(self, workload: Workload) -> list[str]:
        return [sys.executable, "-m", "netcli", "bench", str(workload.config), "--json"]

    def train(self, workload: Workload, steps: int, scratch: Path) -> list[str]:
        options = ["--set", f"train.steps={steps}", "--out", str(scratch / "run"), "--json"]
        options += ["--set", "data.validation=0"]  # the peers score nothing either
        return [sys.executable, "-m", "netcli", "train", str(workload.config), *options]


@dataclass(frozen=True)
class Peer:
    name: str
    key: str
    package: str

    def bench(self, workload: Workload) -> list[str]:
        return self._command("bench", workload)

    def train(self, workload: Workload, steps: int, scratch: Path) -> list[str]:
        return [*self._command("train", workload), "--steps", str(steps)]

    def _command(self, task: str, workload: Workload) -> list[str]:
        return [sys.executable, "-m", "benchmarks.peers", task, self.key, workload.name]


Contender = Netcli | Peer

NETCLI = Netcli()
PYTORCH = Peer("PyTorch", key="torch", package="torch")
TORCH_COMPILE = Peer("torch.compile", key="torch.compile", package="torch")
JAX = Peer("JAX", key="jax", package="jax")
PEERS = [PYTORCH, TORCH_COMPILE, JAX]

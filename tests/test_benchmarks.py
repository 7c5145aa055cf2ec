"""The peers' workloads mirror the benchmark's configs, and the harnesses report what ran."""

import json
import math
import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from benchmarks import gpu_check, network, sharding
from benchmarks.gpu_check import Step
from benchmarks.peers import timing
from benchmarks.processes import Launcher, ProcessFailure
from benchmarks.suites import SUITES, WORKLOADS
from benchmarks.workloads import CONFIGS
from netcli.spec import load_config
from netcli.training.project import Project
from tests.support import posix_only


@pytest.mark.parametrize("suite", SUITES)
def test_every_config_has_a_workload(suite):
    configs = [path.stem for path in (CONFIGS / suite).glob("*.yaml")]
    assert sorted(configs) == sorted(workload.name for workload in SUITES[suite])


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_has_the_batch_of_its_config(name):
    workload = WORKLOADS[name]
    (inputs,) = Project.load(load_config(workload.config)).training.forward.inputs.values()
    assert inputs.shape[0] == workload.batch_size
    assert math.prod(inputs.shape[1:]) == math.prod(workload.shape)


def stand_in(name, script, minutes=1, **checks):
    return Step(name, [sys.executable, "-c", script], minutes, **checks)


@posix_only
def test_the_gpu_check_logs_every_step_and_goes_on_after_a_failure(tmp_path):
    real = {step.name: step for step in gpu_check.steps("no-such-python", "scratch")}
    tests, table = real["tests"].required, real["GPU benchmarks"].forbidden
    verdicts = {
        "a": "3 | failed",
        "b": "-9 | timed out",
        "c": "None | did not start",
        "d": "0 | passed",
        "e": "0 | failed, with no pass in its output",
        "f": "0 | failed in part",
    }
    steps = [
        stand_in("a", "raise SystemExit(3)"),
        stand_in("b", "import time; time.sleep(60)", minutes=0.002),
        Step("c", ["no-such-program"], 1),
        stand_in("d", "print(2 * 5, 'passed, 2 skipped')", required=tests),
        stand_in("e", "print('12 skipped')", required=tests),
        stand_in("f", "print('| mlp | failed | 1.00 (2%) |')", forbidden=table),
    ]
    log = tmp_path / "log"
    assert gpu_check.run_steps(steps, log) == 1
    output, summary = log.read_text().split("## Summary")
    assert "$ no-such-program" in output and "10 passed" in output
    rows = [[cell.strip() for cell in line.split("|")] for line in summary.splitlines()[4:10]]
    assert {row[1]: " | ".join(row[3:5]) for row in rows} == verdicts
    assert gpu_check.run_steps([steps[3]], log) == 0
    assert "--peers=none" in real["GPU benchmarks"].command


def test_a_peer_takes_six_slow_steps(monkeypatch):
    steps = []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: 2.0 * sum(steps))
    trainer = timing.Trainer(1, lambda count: steps.append(count) or -len(steps))
    assert timing.median_step_ms(trainer) == 2000
    assert sum(steps) == 6


def test_sharding_shows_estimates_and_the_choice_beside_measurements(monkeypatch, tmp_path):
    def read_json(self, command, variables):
        assert "train.batch_size=4" in command  # the model's 2 rows, rounded up for 4 ranks
        if "--pipeline" in command:
            raise ProcessFailure(command, "ended with status 2", "")
        step_ms = 30 if "--shard" in command else 20
        return {"step_ms": step_ms, "parameters": 1, "estimated_ms": 25, "chosen": "weights"}

    monkeypatch.setattr(Launcher, "read_json", read_json)
    saved = tmp_path / "saved.json"
    arguments = ["transformer", "--ranks", "4", "--peers", "none", "--json", str(saved)]
    last_row = CliRunner().invoke(sharding.main, arguments).stdout.splitlines()[-1]
    cells = [cell.strip() for cell in last_row.split("|")[5:-1]]
    assert cells == ["25.0 / 20.0", "25.0 / 30.0", "none / failed", "weights", "optimizer", "1.50"]
    (case,) = json.loads(saved.read_text())["cases"]
    assert case["figures"]["weights"]["rounds"] == [30] * 3


@pytest.mark.parametrize("link", ["fast", "0gbit", "1gb", "-1mbit"])
def test_a_link_must_be_a_rate(link):
    result = CliRunner().invoke(sharding.main, [f"--link={link}"])
    assert result.exit_code == 2 and "not a rate" in result.stderr


def test_hosts_need_root(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000, raising=False)
    with pytest.raises(click.ClickException, match="root"), network.hosts(2, "1gbit"):
        pass


@pytest.mark.slow
def test_ranks_send_over_their_limited_links_which_are_then_removed():
    try:
        network.require_support()
    except click.ClickException as error:
        pytest.skip(error.message)
    script = "from mpi4py.MPI import COMM_WORLD as c, Wtime; c.Barrier(); start = Wtime(); "
    script += "c.allgather(bytes(10**6)); assert Wtime() - start > 0.07"
    with pytest.raises(KeyboardInterrupt), network.hosts(2, "100mbit") as hosts:
        subprocess.run(hosts.on_ranks([sys.executable, "-c", script]), check=True, timeout=60)
        assert min(hosts.sent_bytes()) > 10**6
        raise KeyboardInterrupt
    assert hosts.prefix not in subprocess.check_output(["ip", "netns"], text=True)

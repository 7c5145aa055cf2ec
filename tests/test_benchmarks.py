"""The peers' workloads mirror the benchmark's configs."""

import math

import pytest

from benchmarks.suites import SUITES, WORKLOADS
from benchmarks.workloads import CONFIGS
from netcli.spec import load_config
from netcli.training.project import Project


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

"""Shipped configs train as on the reference backend. `NETCLI_TEST_CUDA=all` runs every one."""

import os

import numpy as np
import pytest

from netcli.backends import load_backend
from netcli.backends.cuda.backend import CudaBackend
from netcli.training.trainer import Trainer
from tests.cuda.support import CONFIGS, OneThread, project_of
from tests.support import ROOT

# Adam would magnify the rounding of a gradient that should be zero.
EXACT = ["train.batch_size=4", "train.steps=200", "train.optimizer={sgd: 0.01}", "dtype=float64"]
NARROW = {  # for the simulator, which takes some microseconds for each operation
    "linear_regression": [],
    "two_targets": [],
    "forecaster": ["data.window.length=3", "model=[lstm: 3, head]"],
    "gpt": ["data.context=4", "model.0.embedding=4", "model.2={transformer: 4}"],
}


def assert_steps_alike(project, backend):
    trainers = [Trainer(project, each) for each in (backend, load_backend("reference"))]
    for trainer in trainers:
        trainer.shuffle(1)
        trainer.run(2)
    found, expected = (trainer.updated_arrays for trainer in trainers)
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, 1e-7, 1e-10, err_msg=name)


@pytest.mark.parametrize("name", NARROW)
def test_a_narrow_config(name, cuda, all_products_are_large):
    assert_steps_alike(project_of(ROOT / f"configs/{name}.yaml", *EXACT, *NARROW[name]), cuda)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_a_config_at_its_full_width(path, cuda):
    if not os.environ.get("NETCLI_TEST_GPU"):
        if not os.environ.get("NETCLI_TEST_CUDA"):
            pytest.skip("slow; set NETCLI_TEST_CUDA=all")
        cuda = CudaBackend(OneThread())
    assert_steps_alike(project_of(path, *EXACT), cuda)

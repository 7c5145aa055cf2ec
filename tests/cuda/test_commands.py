"""The commands with `--device cuda`."""

import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from netcli.backends.cuda import simulator
from netcli.spec import load_config
from netcli.training.project import Project
from netcli.training.trainer import Trainer
from tests.reliability.support import ended, started
from tests.support import config_file, epochs, netcli, netcli_json, saved_arrays

CUDA, REFERENCE = ["--device", "cuda"], ["--device", "reference"]
CONFIG = """
data: {train: {random: {rows: 16, shape: [3], classes: 2}}, validation: 0.25}
model: [dense: {units: 3, bias: false}, batch_norm, tanh, dropout: 0.2, head]
train: {epochs: 3, batch_size: 4, optimizer: {adam: 0.05}, schedule: {reduce_on_plateau: 0}}
"""
simulated = pytest.mark.skipif("NETCLI_TEST_GPU" in os.environ, reason="it watches the simulator")


def test_a_run_moves_between_devices():
    train = ["train", config_file(CONFIG), "--out"]
    netcli(*train, "expected", *REFERENCE)
    netcli(*train, "run", "--set", "train.epochs=1", *REFERENCE)
    assert "for the GPU" in netcli(*train, "run", "--set=train.epochs=2", "--resume", *CUDA).stderr
    netcli(*train, "run", "--resume", *REFERENCE)
    assert epochs("run") == [pytest.approx(row, rel=1e-4) for row in epochs("expected")]
    found, expected = saved_arrays("run/last.npz"), saved_arrays("expected/last.npz")
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, 1e-3, 1e-6, err_msg=name)
    scores = [netcli_json("eval", "run", *device)["metrics"] for device in (CUDA, REFERENCE)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-5)


def test_gradcheck_of_ops_and_of_a_config():
    assert netcli_json("gradcheck", "softmax", "--order", 2, *CUDA)["passed"]
    assert netcli_json("gradcheck", config_file(CONFIG), *CUDA)["passed"]


def test_a_divergence_is_explained():
    model = "model=[dense: 2, expr: 'log(_)', head]"
    printed = netcli("train", config_file(CONFIG), "--set", model, *CUDA, status=1).stderr
    assert "diverged at step 1: `log` gave nan in expr_1" in printed


@simulated
def test_data_and_state_stay_on_the_device_and_a_step_is_one_launch(cuda, monkeypatch):
    calls = Counter()

    def counted(name, function):
        def call(*arguments):
            calls[name] += 1
            return function(*arguments)

        return call

    capture_graph = simulator.Simulator.capture_graph
    monkeypatch.setattr(simulator._Buffer, "write", counted("write", simulator._Buffer.write))
    monkeypatch.setattr(simulator._Buffer, "read", counted("read", simulator._Buffer.read))
    monkeypatch.setattr(
        simulator.Simulator, "capture_graph", lambda *x: counted("step", capture_graph(*x))
    )
    trainer = Trainer(Project.load(load_config(Path(config_file(CONFIG)))), cuda)
    trainer.shuffle(1)
    trainer.run(1)
    calls.clear()
    trainer.run(2)
    assert calls == {"step": 2, "read": 1}  # of the fault word
    assert trainer.steps_done == 3
    assert {cost.origin.layer for cost in trainer.step.profile(trainer.arrays)} >= {"head_1"}


@pytest.mark.parametrize(
    ("prelude", "words"),
    [
        ("", "needs an NVIDIA GPU and its driver, and found no"),
        ("import sys; sys.modules['numba_cuda'] = None", 'pip install "netcli[cuda]"'),
    ],
    ids=["no GPU", "no extra"],
)
def test_a_missing_gpu_or_extra_is_reported(prelude, words):
    hidden = {"NUMBA_ENABLE_CUDASIM": 0, "CUDA_VISIBLE_DEVICES": ""}
    process = started("train", config_file(CONFIG), *CUDA, prelude=prelude, **hidden)
    assert words in ended(process, 2)
    assert not Path("runs").exists()


def test_tf32_is_only_for_a_gpu_and_is_off_by_default(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "netcli.backends.cuda.backend._device",
        lambda uses_tf32: asked.append(uses_tf32) or sys.exit(0),
    )
    netcli("gradcheck", "exp", *CUDA)
    netcli("gradcheck", "exp", *CUDA, "--tf32")
    assert asked == [False, True]
    assert "is for --device cuda" in netcli("gradcheck", "exp", "--tf32", status=2).stderr

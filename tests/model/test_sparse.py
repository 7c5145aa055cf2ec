"""`train.sparse_embeddings`."""

import numpy as np
import pytest

from netcli.backends import load_backend
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.training.trainer import Trainer
from tests.model.support import project, refusal, trained
from tests.support import assert_close

TABLE, STATE = "weights/embedding_1/weight", "optimizer/embedding_1/weight/mean"


@pytest.fixture
def config(tmp_path, monkeypatch):
    """Its batches repeat some of 500 tokens, and miss most."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    np.savez("data.npz", x=random.integers(60, size=(48, 5)), y=random.integers(2, size=48))
    return """
data: {train: data.npz, validation: 0}
model: [embedding: {units: 12, vocabulary: 500}, flatten, head]
train: {batch_size: 8, steps: 6, sparse_embeddings: true}
"""


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
def test_an_optimizer_that_leaves_idle_rows_alone_gives_the_dense_result(config, optimizer):
    options = f"train.optimizer={optimizer}", "train.clip_norm=0.01"
    sparse = trained(config, *options, device="cpu")["arrays"]
    dense = trained(config, *options, "train.sparse_embeddings=false")["arrays"]
    assert sparse.keys() == dense.keys()
    for name, array in dense.items():
        assert_close(sparse[name], array)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_adam_moves_only_the_rows_of_each_batch(config, device):
    trainer = Trainer(project(config, "train.optimizer=adamw"), load_backend(device))
    trainer.start_epoch(1)
    for rows in trainer.arrays["data/order"][:3]:
        before = {name: trainer.arrays[name].copy() for name in (TABLE, STATE)}
        trainer.run(1)
        for name, old in before.items():
            moved = np.flatnonzero((trainer.arrays[name] != old).any(1))
            assert set(moved) == set(trainer.arrays["data/inputs/x"][rows].ravel())


def test_the_table_is_edited_in_place(config):
    plan = make_plan(project(config).training.program, cpu_target())
    whole = [x for kernel in plan.kernels for x in kernel.results if x.size == 500 * 12]
    assert (
        [x.op.name for x in whole if x in plan.overwrites] == ["_put"] * len(whole) == ["_put"] * 3
    )


@pytest.mark.parametrize("rival", ["accumulate: 2", "optimizer: lamb"])
def test_what_needs_whole_tables_is_refused(config, rival):
    assert "works on whole tables" in refusal(config.replace("steps: 6", rival))

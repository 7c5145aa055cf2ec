"""`train.sparse_embeddings`."""

from pathlib import Path

import numpy as np
import pytest

from netcli.backends import load_backend
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.training.trainer import Trainer
from tests.model.support import project, refusal, trained
from tests.support import assert_close

TABLE, STATE = "weights/embedding_1/weight", "optimizer/embedding_1/weight/mean"


def save_tokens(count):
    random = np.random.default_rng(0)
    np.savez("data.npz", x=random.integers(count, size=(48, 5)), y=random.integers(2, size=48))


@pytest.fixture
def config(tmp_path, monkeypatch):
    """A config whose batches repeat some of its 500 tokens and miss most of them."""
    monkeypatch.chdir(tmp_path)
    save_tokens(60)
    return """
data: {train: data.npz, validation: 0}
model: [embedding: {units: 12, vocabulary: 500}, flatten, head]
train: {batch_size: 8, steps: 6, sparse_embeddings: true}
"""


@pytest.mark.parametrize(
    ("optimizer", "tokens", "vocabulary", "l2", "device"),
    [
        ("adagrad", 60, 500, 0, "cpu"),
        ("sgd", 40, 40, 0, "reference"),  # as many rows as a batch has lookups
        ("adamw", 3, 3, 0.5, "reference"),  # each row is in every batch, many times
    ],
)
def test_sparse_equals_dense_if_unused_rows_would_not_change(
    config, optimizer, tokens, vocabulary, l2, device
):
    save_tokens(tokens)
    config = config.replace("500", str(vocabulary))
    options = f"train.optimizer={optimizer}", "train.clip_norm=0.1", f"train.l2={l2}"
    sparse = trained(config, *options, device=device)["arrays"]
    dense = trained(config, *options, "train.sparse_embeddings=false")["arrays"]
    assert sparse.keys() == dense.keys()
    for name, array in dense.items():
        assert_close(sparse[name], array)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_adam_moves_only_the_rows_of_each_batch(config, device):
    trainer = Trainer(project(config, "train.optimizer=adamw"), load_backend(device))
    trainer.shuffle(1)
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


@pytest.mark.parametrize("option", ["accumulate: 2", "optimizer: lamb"])
def test_options_that_need_dense_updates_are_rejected(config, option):
    assert "works on whole tables" in refusal(config.replace("steps: 6", option))


def test_the_embedded_column_of_a_table_is_sparse_too(config):
    rows = (f"place {number % 90},{'ab'[number % 2]}" for number in range(900))
    Path("table.csv").write_text("\n".join(["town,y", *rows]))
    text = "data: {train: table.csv, target: y, columns: {town: {type: category, embedding: 8}}}"
    updates = project(
        text + "\nmodel: [head]", "train.sparse_embeddings=true"
    ).training.program.updates
    assert [new.op.name for new in updates.values()].count("_put") == 3

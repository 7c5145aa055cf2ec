"""A step that is sharded among ranks gives the results of one process, whatever the model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from netcli.backends.cpu.target import cpu_target
from netcli.compiler import collectives, overlap
from netcli.compiler.exchanges import Exchange
from netcli.compiler.plan import LoopKernel, make_plan
from netcli.compiler.sharding import SHARD_START, DataParallel, mark_batch, pipeline
from netcli.compiler.sharding.step_time import Speeds
from netcli.gradcheck.cases import Case
from netcli.graph import Program, gradients, registry, substitute
from netcli.ops.gather_scatter import gather, positions
from netcli.spec import load_config
from netcli.training.parallelism import fastest_partition, partitioned
from netcli.training.project import Project
from tests.ranks.support import (
    MODES,
    Rendezvous,
    ThreadRanks,
    assert_matches_one_process,
    on_ranks,
    run_steps,
)
from tests.support import ROOT, config_file, slow

pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in:RuntimeWarning")  # in padding

TABLE = "data: {train: {random: {rows: 40, shape: [6], classes: 3}}}\n"
SERIES = "data: {train: {random: {rows: 40, shape: [4, 3]}}}\n"
IMAGES = """data:
  train: {random: {rows: 40, shape: [6, 6, 2], classes: 3}}
  augment: [flip, rotate, shift: 1]
"""
TOKENS = "data: {train: text.txt, context: 5}\n"
GAN = """networks:
  artist: [dense: 4, batch_norm, relu, dense: 6]
  critic: [dense: 4, batch_norm, tanh, dense: 1]
model: [random_normal: [3], {artist: {}, as: fake}]
train:
  phases:
    - {updates: critic, repeat: 2, loss: mean(critic(fake) - critic(x))}
    - {updates: artist, loss: -mean(critic(fake))}
"""
ROW_BY_ROW = {
    "batch norm": IMAGES + "model: [conv2d: 4, batch_norm, relu, flatten, dropout: 0.3, head]",
    "a width that equals the batch": TABLE + "model: [dense: 7, tanh, dense: 7, head]",
    "accumulation": TABLE
    + "model: [dense: 4, batch_norm, dropout: 0.2, head]\ntrain: {accumulate: 2}",
    "adversarial phases": TABLE + GAN,
    "recurrence": SERIES + "model: [gru: {units: 3, sequence: true}, lstm: 3, head]",
    "a tied head": TOKENS
    + "model: [{embedding: 4, as: e}, attention: {heads: 2, causal: true}, head: {tie: e}]",
    "attention in blocks": TOKENS.replace("5", "9")
    + "model: [embedding: 4, attention: {heads: 2, causal: true, dropout: 0.3, mask: x > 1}, head]",
    "the root of a mean": SERIES + "model: [flatten, head]\nloss: sqrt(mean((_ - y)**2))",
}
ACROSS_ROWS = {
    "pairs of rows": TABLE + "model: [dense: 4]\nloss: mean(logsumexp(_ @ transpose(_), axis=1))",
    "the largest in a batch": TABLE + "model: [dense: 4, expr: '_ / max(abs(_), axis=0)', head]",
    "a neighbour's row": TABLE + "model: [dense: 4, expr: '_ * flip(_ > 0, axis=0)', head]",
    "sparse embeddings": TOKENS + "model: [embedding: 4, head]\ntrain: {sparse_embeddings: true}",
}
DEEP = TABLE + "model: [dense: 12, tanh, dense: 12, tanh, head]\n"
LOOKUPS = TOKENS + "model: [embedding: {units: 4, vocabulary: 90}, position_embedding, head]\n"
OPTIMIZERS = {
    "clipping and averaging": DEEP
    + "train: {clip_norm: 0.1, l2: 0.01, ema: 0.9, optimizer: adamw}",
    "norms": DEEP + "train: {optimizer: lamb, schedule: cosine}",
    "whole matrices": DEEP + "train: {optimizer: muon}",
    "state of no weight": DEEP + "train: {optimizer: barzilai_borwein}",
    "a frozen layer": DEEP + "train: {freeze: dense_1}",
    "a large table": LOOKUPS,
    "a large table, updated sparsely": LOOKUPS + "train: {sparse_embeddings: true, l2: 0.01}",
}
MODELS = ROW_BY_ROW | ACROSS_ROWS | OPTIMIZERS
ONE_PASS = MODELS.keys() - {"accumulation", "adversarial phases"}
STAGED = sorted(ONE_PASS - {"the root of a mean", "pairs of rows"})  # these have one layer
COMPILED = ["attention in blocks", slow("adversarial phases"), "pairs of rows"]
# Adam would magnify the rounding of a gradient that should be zero, as a bias's is before a norm.
EXACT = ["dtype=float64", "train.optimizer={sgd: 0.01}", "train.batch_size=7"]


@pytest.fixture(autouse=True)
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_text("to be or not to be, that is the question. " * 20)


@pytest.fixture
def small_is_large(monkeypatch):
    """Shard all but the smallest arrays."""
    monkeypatch.setattr(collectives, "LARGE_BYTES", 64)
    monkeypatch.setattr(overlap, "MIN_OVERLAPPED_WORK", 0)


@pytest.mark.parametrize("count", [2, 4])  # with seven rows, four ranks leave one with a single row
@pytest.mark.parametrize("name", ROW_BY_ROW | ACROSS_ROWS)
def test_a_sharded_step_matches_one_process(name, count):
    config = load_config(Path(config_file((ROW_BY_ROW | ACROSS_ROWS)[name])), EXACT)
    trainer = assert_matches_one_process(config, count)
    assert bool(trainer.project.training.all_gather_origins) == (name in ACROSS_ROWS)


@pytest.mark.parametrize("name", COMPILED)
def test_a_compiled_sharded_step_matches_one_process(name):
    config = load_config(Path(config_file((ROW_BY_ROW | ACROSS_ROWS)[name])), EXACT)
    assert_matches_one_process(config, 2, "cpu")


def config_of(name):
    """With momentum, so that the optimizer has state."""
    text = MODELS[name]
    optimizer = [] if "optimizer" in text else ["train.optimizer={momentum: 0.01}"]
    return load_config(Path(config_file(text)), [EXACT[0], EXACT[2], *optimizer])


@pytest.mark.parametrize("mode", ["optimizer", "weights"])
@pytest.mark.parametrize("name", MODELS)
def test_sharded_state_matches_one_process(name, mode, small_is_large):
    trainer = assert_matches_one_process(config_of(name), 3, mode=mode)
    kinds = {name.partition("/")[0] for name in trainer.project.training.partition.bounds}
    assert kinds == {"optimizer"} | ({"weights"} if mode == "weights" else set())


@pytest.mark.parametrize("micro_batches", [1, 3])
@pytest.mark.parametrize("name", STAGED)
def test_a_pipeline_matches_one_process(name, micro_batches, monkeypatch):
    monkeypatch.setattr(pipeline, "MICRO_BATCHES", (1, micro_batches))
    monkeypatch.setattr(pipeline, "MIN_GAIN", 0)
    count = 3 if name in ("batch norm", "recurrence", "a width that equals the batch") else 2
    trainer = assert_matches_one_process(config_of(name), count, mode="pipeline")
    assert trainer.project.training.partition.micro_batches == micro_batches


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("clipping and averaging", "optimizer"),
        ("clipping and averaging", "pipeline"),
        ("a large table, updated sparsely", "weights"),
        ("accumulation", "weights"),
        slow("adversarial phases", "weights"),
        slow("batch norm", "pipeline"),
        slow("attention in blocks", "weights"),
    ],
)
def test_compiled_partitions_match_one_process(name, mode, small_is_large, monkeypatch):
    monkeypatch.setattr(pipeline, "MICRO_BATCHES", (1, 2))
    monkeypatch.setattr(pipeline, "MIN_GAIN", 0)
    assert_matches_one_process(config_of(name), 2, "cpu", mode=mode)


def operations_of(plan):
    """Count the floating-point operations in the plan's matrix products."""
    loops = [each for each in plan.kernels if isinstance(each, LoopKernel)]
    inner = sum(len(loop.iterations) * operations_of(loop.body) for loop in loops)
    return inner + sum(kernel.code.operations for kernel in plan.kernels)


@pytest.mark.parametrize("name", ["two_targets", "forecaster", "vae", "wgan_gp"])
def test_a_rank_computes_only_its_shard_of_a_shipped_config(name):
    config = load_config(ROOT / f"configs/{name}.yaml", [*EXACT, "train.steps=200"])
    training = assert_matches_one_process(config, 2, steps=1).project.training
    assert not training.all_gather_origins
    whole, local = (make_plan(x, cpu_target(2)) for x in (training.unsharded, training.program))
    assert operations_of(local) <= operations_of(whole) * 3 / 7


@pytest.mark.parametrize("accumulate", [1, 3])
def test_the_gradients_are_all_reduced_once_in_one_bucket(accumulate):
    text = TABLE + "model: [dense: 16, relu, head]"
    settings = [*EXACT, "train.batch_size=4", f"train.accumulate={accumulate}"]
    config = load_config(Path(config_file(text)), settings)
    trainer = on_ranks(2, lambda ranks: run_steps(config, ranks, "cpu", steps=1))[0]
    *losses, gradients = trainer.ranks.sent
    assert losses == [64] * (accumulate if accumulate > 1 else 0)
    assert 0 <= gradients - 8 * trainer.project.training.parameters < 7 * 64


def wide_step(
    mode, train="{}", model="[{dense: {units: 512, activation: relu}, repeat: 16}, head]"
):
    """Return the step of the first of four ranks on a network, without running it."""
    data = "data: {train: {random: {rows: 64, shape: [512], classes: 3}}}"
    config = load_config(Path(config_file(f"{data}\nmodel: {model}\ntrain: {train}")))
    ranks = ThreadRanks(0, Rendezvous(4), is_lazy=True)
    project = Project.load(config)
    model = replace(project.model, ranks=ranks)
    project = replace(project, model=model, training=model.training_step(project.dataset.train))
    return partitioned(project, None, MODES[mode]).training


@pytest.mark.parametrize("train", ["{}", "{accumulate: 2}", "{clip_norm: 1}"])
def test_sharded_weights_are_never_all_gathered_at_once(train):
    training = wide_step("weights", train.replace("{", "{batch_size: 8, "))
    weights = 4 * training.parameters
    assert training.state_bytes < 0.26 * 3 * weights
    # A rank's part of the gradients is a quarter, and twice that while they accumulate.
    assert make_plan(training.program, cpu_target(2)).arena.size < 0.9 * weights


def test_gradients_are_exchanged_during_the_backward_pass():
    kernels = make_plan(wide_step("optimizer").program, cpu_target(2)).kernels
    starts = [at for at, x in enumerate(kernels) if isinstance(x, Exchange) and x.is_overlapped]
    products = [at for at, x in enumerate(kernels) if x.code.operations]
    assert len(starts) > 24
    assert sum(at > starts[0] for at in products) > len(products) / 2


@pytest.mark.parametrize("sparse", [False, True])
def test_only_the_rows_of_a_table_that_a_batch_touches_are_exchanged(sparse):
    text = TOKENS + "model: [embedding: {units: 16, vocabulary: 50000}, head]"
    settings = ["train.batch_size=8", f"train.sparse_embeddings={sparse}"]
    config = load_config(Path(config_file(text)), settings)

    def run(ranks):
        trainer = run_steps(config, ranks, mode="weights")
        before = ranks.traffic + sum(ranks.sent)
        trainer.run(1)
        return ranks.traffic + sum(ranks.sent) - before, trainer.weights[
            "weights/embedding_1/weight"
        ]

    for sent, table in on_ranks(2, run):
        assert table.shape == (25000, 16)
        assert sent < table.nbytes / 50


@pytest.mark.parametrize(
    ("bandwidth", "model", "name"),
    [
        (1e8, "[{dense: 512, repeat: 8}, head]", "pipeline"),
        (1e11, "[{dense: 512, repeat: 8}, head]", "weights"),
        (1e8, "[dense: 4096, dense: 4, dense: 4, dense: 4, head]", "weights"),  # unevenly held
    ],
)
def test_a_pipeline_is_chosen_on_a_slow_link(bandwidth, model, name):
    training = wide_step("weights", "{batch_size: 64}", model)
    speeds = Speeds(1e10, 1e11, bandwidth, latency=1e-6, copy_rate=1e11)
    training.partition.ranks.run_and_broadcast = lambda function: function()
    assert fastest_partition(training, training.partition, speeds).name == name


@pytest.mark.parametrize("op", [op for op in registry.values() if op.samples], ids=str)
def test_every_op_and_its_gradient_with_any_axis_sharded(op, reference):
    for case in (Case(op, sample) for sample in op.samples):
        outputs, inputs = case.build(np.float64)
        arrays = {x.attributes["name"]: array for x, array in inputs.items()}
        floats = [x for x in inputs if x.is_float]
        results = [*outputs, *gradients([x * x for x in outputs if x.is_float], floats)]
        expected = reference.compile([Program(results)])[0].run(arrays)
        for x, axis in [(y, i) for y in inputs for i, n in enumerate(y.shape) if n > 1][:3]:
            rows = gather("rows", x, mark_batch(positions(x.shape[axis])), axis)
            program = Program(substitute(results, {x: rows}))

            def run(ranks, program=program, batch=x.shape[axis], arrays=arrays):
                first = {SHARD_START.attributes["name"]: np.array(ranks.shard_range(batch).start)}
                local, _ = DataParallel(ranks).local_program(program, batch)
                return reference.compile([local])[0].run(arrays | first)

            for found, wanted in zip(on_ranks(2, run)[1], expected, strict=True):
                np.testing.assert_allclose(found, wanted, 1e-9, 1e-10, err_msg=f"{case}, {axis}")

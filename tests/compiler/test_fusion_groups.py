"""Fusion groups and barriers: what stays in cache, and what is computed only once."""

import numpy as np
import pytest

from netcli import ops
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.compiler.blocks import count_blocks
from netcli.compiler.plan import LoopKernel
from netcli.graph import Program, variable
from netcli.graph.index import Counter, Index
from netcli.spec import load_config
from netcli.training.project import Project
from tests.support import ROOT, Inputs, assert_close

ROW, COLUMN = Counter("row", 12), Counter("column", 5)
row, column = Index.of(ROW), Index.of(COLUMN)


def yardstick(name, *overrides):
    return Project.load(load_config(ROOT / f"benchmarks/models/yardsticks/{name}.yaml", overrides))


def training_plan(name, threads=2):
    return make_plan(yardstick(name).training.program, cpu_target(threads))


def sources(plan):
    return {kernel.code.source for kernel in plan.distinct_kernels}


@pytest.mark.parametrize(
    ("position", "size", "blocks"),
    [
        (row * 5 + column, 60, 12),
        (row * 9 + column + 2, 108, 12),
        (row // 4 * 30 + row % 4 * 5 + column * 2, 90, 3),  # windows that overlap within an image
        (row * 5 + column + 1, 61, 1),
        (row * 5 + column, 65, 1),
        (column * 12 + row, 60, 1),
        ((row * -1 + 11) * 5 + column, 60, 1),
        (row // 5 * 5 + column, 15, 1),
        (column, 5, 1),
    ],
)
def test_the_block_count_of_an_access(position, size, blocks):
    assert count_blocks(position, size, [ROW]) == blocks


def test_attention_scores_are_never_materialised():
    query, key, value = (variable(name, (8, 4, 256, 32), "float32") for name in "qkv")
    y = ops.attention(query, key, value, causal=True)
    plan = make_plan(Program([y]), cpu_target(2))
    (block_loop,) = plan.block_loops.values()
    assert plan.arena.size == y.nbytes
    assert block_loop.scratch.size < 4 * 256 * 256 * 4  # a few of the 32 matrices


def test_a_convolutions_output_is_not_materialised_before_pooling():
    assert (128, 28, 28, 32) not in {x.shape[-4:] for x in training_plan("cnn").arena.offsets}


def test_a_small_model_has_three_barriers():
    assert len(training_plan("tabular").barrier_groups) == 3


def test_a_recurrence_has_no_barrier_and_repeats_no_product():
    loops = [kernel for kernel in training_plan("lstm").kernels if isinstance(kernel, LoopKernel)]
    assert [loop.is_one_fusion_group for loop in loops] == [True, True]
    operations = [sum(kernel.code.operations for kernel in loop.body.kernels) for loop in loops]
    assert operations == [2 * 64 * (8 + 128) * 512, 2 * 64 * 512 * 128]


@pytest.mark.parametrize("name", ["mlp", "lstm"])
def test_threads_rates_and_epochs_change_no_kernel(name):
    other = yardstick(name, "train.optimizer={adam: {lr: 0.5}}", "train.epochs=77")
    assert sources(make_plan(other.training.program, cpu_target(16))) == sources(
        training_plan(name)
    )


def test_evaluation_packs_weights_and_folds_batch_norm_once():
    plan = make_plan(yardstick("resnet").model.prediction_program(64).program, cpu_target(2))
    every_run = [
        kernel for groups in plan.barrier_groups for group in groups for kernel in group.kernels
    ]
    assert not any(kernel.stages[0].main.op.name == "_panels" for kernel in every_run)
    names = [x.attributes["name"] for kernel in every_run for x in kernel.loads if x.op is variable]
    assert not any(name.endswith(("variance", "scale")) for name in names)


def test_the_setup_is_reused_only_with_reuse_setup(cpu):
    inputs = Inputs()
    x, weight = inputs.normal(9, 40), inputs.normal(30, 40)
    (executable,) = cpu.compile([Program([x @ weight.T], invariant={weight})])
    (first,) = executable.run(inputs)
    inputs["input 0"] *= 2
    inputs["input 1"] *= 4
    np.testing.assert_array_equal(executable.run(inputs, reuse_setup=True)[0], 2 * first)
    assert_close(executable.run(inputs)[0], inputs["input 0"] @ inputs["input 1"].T)

import itertools

import numpy as np
import pytest

from netcli import ops
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.compiler.fusion import MAX_OPERATIONS
from netcli.graph import Program, variable
from netcli.spec import load_config
from netcli.training.project import Project
from tests.support import ROOT, Inputs, slow


@pytest.fixture(autouse=True)
def _with_vectors_of_256_bits(monkeypatch):
    """Fix the width, as wider vectors would add a kernel to pack these narrow operands."""
    monkeypatch.setenv("NETCLI_VECTOR_BITS", "256")


def floats(name, *shape):
    return variable(name, shape, "float32")


def kernels(*outputs):
    return make_plan(Program(outputs), cpu_target()).kernels


def training_plan(name):
    project = Project.load(load_config(ROOT / f"benchmarks/models/yardsticks/{name}.yaml"))
    return make_plan(project.training.program, cpu_target()), project.training


def test_elementwise_work_and_views_are_one_loop():
    x = floats("x", 300, 200)
    (kernel,) = kernels(ops.tanh(ops.permute_dims(x)[::2] * 2 + floats("b", 300)))
    assert len(kernel.results) == 1


def test_bias_and_activation_are_the_epilogue_of_a_product():
    (kernel,) = kernels(ops.relu(floats("x", 64, 30) @ floats("w", 30, 50) + floats("b", 50)))
    assert len(kernel.results) == 1


def test_a_softmax_is_one_kernel_of_many_chunks():
    (kernel,) = kernels(ops.softmax(floats("x", 500, 100)))
    assert kernel.code.chunks > 1


def test_rows_that_read_each_other_are_not_one_kernel():
    x = floats("x", 200, 200)
    assert len(kernels(x - ops.max(x, axis=1))) == 2


def test_an_expensive_value_with_two_uses_is_computed_once():
    shared = ops.exp(floats("x", 300, 300))
    found = kernels(ops.sum(shared, 0), ops.sum(shared, 1))
    assert sum(shared in stage.computed for kernel in found for stage in kernel.stages) == 1


def test_convolution_makes_no_copy_of_its_windows():
    x = floats("x", 8, 16, 16, 8)
    y = ops.conv2d(x, floats("k", 5, 5, 8, 8), padding="same")
    plan = make_plan(Program([y]), cpu_target())
    assert max(x.size for kernel in plan.kernels for x in kernel.results) == 8 * 20 * 20 * 8
    assert plan.arena.size == y.nbytes


def test_a_long_chain_is_split_and_reuses_its_buffers():
    y = x = floats("x", 5000)
    for _ in range(1000):
        y = ops.tanh(y)
    plan = make_plan(Program([y]), cpu_target())
    assert len(plan.kernels) == 1000 // MAX_OPERATIONS
    assert plan.arena.size < 2.1 * x.nbytes


def test_a_training_step_updates_everything_in_place():
    plan, training = training_plan("cnn")
    assert set(plan.overwrites.values()) == set(training.program.updates)
    assert [x for x in plan.overwrites if x.op.name == "_copy"] == []


def test_live_buffers_never_overlap():
    plan, _ = training_plan("resnet")
    spans = {}
    for time, groups in enumerate(plan.barrier_groups):
        used = (x for group in groups for kernel in group.kernels for x in kernel.code.arguments)
        for node in (x for x in used if x in plan.arena.offsets):
            spans[node] = range(spans[node].start if node in spans else time, time + 1)
    for a, b in itertools.combinations(spans, 2):
        first, second = sorted((a, b), key=plan.arena.offsets.get)
        if set(spans[a]) & set(spans[b]):
            assert plan.arena.offsets[first] + first.nbytes <= plan.arena.offsets[second]
    assert plan.arena.size < 0.7 * sum(node.nbytes for node in spans)


def test_updates_apply_simultaneously_after_the_step(backend):
    arrays = Inputs()
    a, b, c, square = (
        arrays.normal(5000),
        arrays.normal(5000),
        arrays.normal(5000),
        arrays.normal(90, 90),
    )
    before = [array.copy() for array in arrays.values()]
    updates = {a: b, b: a, c: ops.flip(c), square: ops.permute_dims(square) + 1}
    (step,) = backend.compile([Program([a, a - c], updates)])
    old, difference = step.run(arrays, steps=3)
    np.testing.assert_array_equal(old, before[0])
    np.testing.assert_array_equal(difference, before[0] - before[2])
    expected = before[1], before[0], before[2][::-1], before[3].T + 1 + 1 + 1
    for found, wanted in zip(arrays.values(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: ops.reshape(ops.permute_dims(x), x.shape),
        lambda x: ops.pad(x, [[1, 0], [1, 1]])[:-1, 2:],
        slow(lambda x: ops.take(x, ops.astype(x[0] > 0, "int32"), axis=1)),
    ],
    ids=["transposes", "pads", "gathers"],
)
def test_a_long_chain_of_views(view, cpu, reference):
    inputs = Inputs()
    y = inputs.normal(5, 14)
    for _ in range(200):
        y = view(y)
    np.testing.assert_array_equal(inputs.run(cpu, y), inputs.run(reference, y))


def test_max_pooling_computes_its_argmax_in_the_forward_pass():
    plan, _ = training_plan("cnn")
    pools = [kernel for kernel in plan.kernels if kernel.origin.layer.startswith("max_pool2d")]
    anchors = [[stage.main.op.name for stage in kernel.stages[:2]] for kernel in pools]
    assert anchors[:2] == [["_reduce_maximum", "_reduce_minimum"]] * 2

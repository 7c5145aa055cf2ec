"""Products and convolutions of random shapes, large enough for packing, split-K and Winograd.

`NETCLI_TEST_PRODUCTS=30 pytest -n 2 tests/backends/test_products.py` runs a long campaign.
"""

import os

import numpy as np
import pytest

from netcli import ops, scan
from netcli.backends import load_backend
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.graph import Program, gradients, variable
from netcli.ops.attention import attend
from tests.backends.support import assert_same_for_any_threads
from tests.support import Inputs, assert_close, slow

SEEDS = range(int(os.environ.get("NETCLI_TEST_PRODUCTS", "0"))) or [0, slow(1)]


def one_of(inputs, *choices):
    return choices[inputs.random.integers(len(choices))]


def few_rows(inputs):
    rows, depth, columns = (
        one_of(inputs, 1, 2),
        one_of(inputs, 37, 250),
        one_of(inputs, 3, 100, 128),
    )
    return ops.matmul, [(rows, depth), (depth, columns)]


def wide(inputs):
    """A product whose columns are split among threads."""
    rows, columns = one_of(inputs, 7, 33, 49), one_of(inputs, 250, 512, 1000)
    return lambda x, w, b: ops.tanh((x @ w) / 30 + b), [(rows, 700), (700, columns), (columns,)]


def tall(inputs):
    """A product whose weight gradient uses split-K and a packed left operand."""
    rows, depth, columns = (
        one_of(inputs, 768, 1001),
        one_of(inputs, 512, 1024),
        one_of(inputs, 200, 250),
    )
    return ops.matmul, [(rows, depth), (depth, columns)]


def attention(inputs):
    shape = one_of(inputs, 2, 7), one_of(inputs, 17, 40), 3, one_of(inputs, 5, 16, 24)

    def build(*xs):
        return ops.attention(*(ops.permute_dims(x, (0, 2, 1, 3)) for x in xs), causal=True)

    return build, [shape] * 3


def grouped_attention(inputs):
    """Attention with shared keys, several blocks of queries, a mask and dropout."""
    queries, keys, depth = (
        one_of(inputs, 9, 70, 130),
        one_of(inputs, 11, 150),
        one_of(inputs, 6, 80),
    )
    ends = inputs.random.integers(keys + 1, size=(2, one_of(inputs, 1, queries), 1))
    is_seen = (np.arange(keys) < ends) & (np.arange(keys) > ends - one_of(inputs, 20, 200))
    mask, causal = inputs.of(is_seen, bool), one_of(inputs, True, False)
    noise = one_of(inputs, (inputs.of(7, np.int64), inputs.of([3, 4], np.int64)), (None, None))

    def build(*xs):
        return attend(*xs, mask, *noise, causal, 0.3, 0.25)

    return build, [(2, queries, 4, depth), *[(2, keys, 2, depth)] * 2]


def winograd(inputs):
    size, channels, filters = (
        one_of(inputs, 3, 4, 5),
        one_of(inputs, 37, 48),
        one_of(inputs, 40, 43),
    )
    padding = one_of(inputs, "same", "valid", size)
    image = 5, one_of(inputs, 23, 24), one_of(inputs, 19, 28), channels
    return lambda x, k: ops.conv2d(x, k, padding=padding), [image, (size, size, channels, filters)]


def strided(inputs):
    size, stride, channels = one_of(inputs, 1, 3, 4), one_of(inputs, 2, 3), one_of(inputs, 3, 32)
    shapes = [(6, 17, 20, channels), (size, size, channels, one_of(inputs, 20, 64))]
    return lambda x, k: ops.conv2d(x, k, stride=stride, padding="same"), shapes


def depthwise(inputs):
    channels = one_of(inputs, 5, 24, 32)
    window = one_of(inputs, 1, 2), one_of(inputs, "same", "valid"), one_of(inputs, 1, 2)
    shapes = [(3, 11, 12, channels), (3, 3, 1, channels)]
    return lambda x, k: ops.conv2d(x, k, None, *window, channels), shapes


def wide_winograd(inputs):
    """More filters than tiles, so that the kernel is transformed a panel at a time."""
    shapes = [(one_of(inputs, 9, 16), 7, 8, 128), (3, 3, 128, one_of(inputs, 128, 192))]
    return lambda x, k: ops.conv2d(x, k, padding="same"), shapes


def groups(inputs):
    count, reads, writes = (
        one_of(inputs, 3, 16),
        one_of(inputs, 1, 2, 4, 5),
        one_of(inputs, 2, 4, 8),
    )
    window = one_of(inputs, 1, 2), one_of(inputs, "same", "valid"), 1
    shapes = [(3, 9, 8, count * reads), (3, 3, reads, count * writes)]
    return lambda x, k: ops.conv2d(x, k, None, *window, count), shapes


def ragged(inputs):
    """Parts that start and end inside vectors."""
    widths = inputs.random.integers(1, 40, 3).tolist()
    ends = inputs.random.integers(20, size=2).tolist()
    return lambda *xs: ops.pad(ops.concat(xs, -1), [(0, 1), ends]), [(9, x) for x in widths]


def shuffled(inputs):
    """Reads whose lanes are at constant distances."""
    step, repeats = one_of(inputs, 2, 3, -1, -2), one_of(inputs, 2, 4)

    def build(x):
        repeated = ops.broadcast_to(ops.tanh(x[:, ::step, None]), (5, 32, repeats))
        return ops.reshape(repeated, (5, -1)) * ops.tile(x[:, :32], (1, repeats))

    return build, [(5, 32 * abs(step))]


def recurrence(inputs):
    batch, units, reverse = (
        one_of(inputs, 7, 48),
        one_of(inputs, 37, 64),
        one_of(inputs, True, False),
    )

    def build(xs, weight, bias):
        def step(state, x):
            return (state := ops.tanh(state @ weight / 10 + x + bias)), state

        return scan(step, xs[0], xs, reverse=reverse)[1]

    return build, [(5, batch, units), (units, units), (units,)]


def concatenation(inputs):
    """A concatenation, mostly at multiples of the vector width, which loads whole vectors."""
    widths = [one_of(inputs, 16, 32, 48), one_of(inputs, 16, 64), one_of(inputs, 32, 32, 20)]

    def build(*xs):
        return ops.tanh(ops.pad(ops.concat(xs, -1), [(1, 0), (0, 0), (16, 32)]))

    return build, [(5, 7, width) for width in widths]


def lookup(inputs):
    """A gather from a table large enough that its rows are prefetched."""
    indices = inputs.of(inputs.random.integers(3000, size=one_of(inputs, 7, 300)), np.int32)
    return lambda table: ops.take(table, indices, 0), [(3000, one_of(inputs, 37, 200))]


FAMILIES = [
    few_rows,
    wide,
    tall,
    attention,
    grouped_attention,
    winograd,
    strided,
    depthwise,
    wide_winograd,
    groups,
    ragged,
    shuffled,
    recurrence,
    concatenation,
    lookup,
]


def case(family, seed):
    inputs = Inputs(seed=seed)
    build, shapes = family(inputs)
    xs = [inputs.normal(*shape) for shape in shapes]
    y = build(*xs)
    return inputs, [y, *gradients([y], xs, [inputs.normal(*y.shape)])]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_values_and_gradients(family, seed, reference, monkeypatch, checked):
    monkeypatch.setenv("NETCLI_VECTOR_BITS", str(128 << (seed + FAMILIES.index(family)) % 3))
    inputs, outputs = case(family, seed)
    found = inputs.run(load_backend("cpu"), *outputs)
    for pair in zip(found, inputs.run(reference, *outputs), strict=True):
        assert_close(*pair, tolerance=1e-5)
    assert_same_for_any_threads(inputs, outputs, found)


@pytest.mark.parametrize(
    ("family", "reached"),
    [
        (winograd, lambda node: node.op.name == "_transform"),
        (attention, lambda node: node.op.name == "_blocked_attention"),
        (grouped_attention, lambda node: node.op.name == "_blocked_attention"),
        (
            wide_winograd,
            lambda node: node.op.name == "_contraction" and node.shape[1] == 36 > node.shape[0] > 1,
        ),
        (wide, lambda node: "tiling" in node.attributes and node.attributes["tiling"].by_columns),
        (tall, lambda node: "tiling" in node.attributes and node.inputs[0].op.name == "_panels"),
        (few_rows, lambda node: node.op.name == "_reduce_add"),
    ],
)
def test_each_family_exercises_its_intended_kernel(family, reached):
    for seed in range(2):
        kernels = make_plan(Program(case(family, seed)[1]), cpu_target()).kernels
        assert any(reached(kernel.stages[0].main) for kernel in kernels)


@pytest.mark.parametrize(("family", "call"), [(ragged, "load_between("), (shuffled, "load_near(")])
def test_irregular_reads_load_whole_vectors(family, call):
    for seed in range(4):
        kernels = make_plan(Program(case(family, seed)[1]), cpu_target()).kernels
        assert any(call in kernel.code.source for kernel in kernels)


def test_the_memory_of_attention_is_linear_in_the_context():
    def bytes_for(context):
        xs = [variable(name, (2, context, 4, 16), np.float32) for name in "qkv"]
        y = attend(*xs, None, None, None, True, 1.0, 0.0)
        return make_plan(Program(gradients([y * y], xs)), cpu_target(2)).bytes_for(2)

    assert bytes_for(16384) < 8.5 * bytes_for(2048)


def test_attention_does_not_hide_an_overflow(cpu):
    inputs = Inputs()
    query = inputs.of(np.where(np.arange(12)[:, None] == 3, -np.inf, np.ones((12, 4))))
    (found,) = inputs.run(
        cpu, ops.attention(query, inputs.of(np.ones((9, 4))), inputs.normal(9, 4))
    )
    assert np.isnan(found).any(1).tolist() == [row == 3 for row in range(12)]

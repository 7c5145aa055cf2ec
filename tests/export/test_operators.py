"""Every op, as ONNX Runtime and the NumPy runtime compute it, against its own meaning."""

import itertools

import numpy as np
import onnxruntime
import pytest

from netcli import ops
from netcli.backends.reference.backend import Interpreter
from netcli.errors import InputError
from netcli.gradcheck.cases import cases_of
from netcli.graph import Node, Op, Program, gradients, registry, substitute, variable
from netcli.graph.forms import Elementwise, Tuned
from netcli.graph.op import internal
from netcli.interchange.onnx_export import runtime
from netcli.interchange.onnx_export.dynamic_batch import PROBE_BATCH_SIZES, with_dynamic_batch
from netcli.interchange.onnx_export.graph import to_onnx_graph
from netcli.interchange.onnx_export.operators import RULES
from netcli.interchange.onnx_export.writer import as_onnx
from netcli.ops.gather_scatter import gather, put_rows
from netcli.ops.loops import scan
from tests.support import Inputs, assert_close

OPS = [op for op in registry.values() if op.samples]


def by_onnx_runtime(listing, arrays):
    inputs, outputs = (
        {f"value {x}": [None] * listing.types[x][1] for x in side}
        for side in (listing.block.inputs, listing.block.outputs)
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    model = as_onnx(listing, inputs, outputs, {}).SerializeToString()
    session = onnxruntime.InferenceSession(model, options)
    return session.run(None, dict(zip(inputs, arrays, strict=True)))


def by_numpy(listing, arrays):
    return runtime.run(listing.block, arrays, listing.arrays)


def assert_exports(outputs, arrays, tolerance=None):
    """Returns the listing."""
    program = Program(outputs).stabilised()
    expected = Interpreter(program).run(arrays)
    inputs = [variable(name, array.shape, array.dtype) for name, array in arrays.items()]
    listing = to_onnx_graph(inputs, program.outputs, {})
    for run in (by_numpy, by_onnx_runtime):
        for found, wanted in zip(run(listing, [*arrays.values()]), expected, strict=True):
            assert_close(found, wanted, tolerance)
    return listing


def built(op, dtype):
    """All of an op's samples as one graph, since a session costs more than its work."""
    inputs, outputs = Inputs(), []
    for case in cases_of(op):
        results, arrays = case.build(dtype)
        own = {x: inputs.of(array, array.dtype) for x, array in arrays.items()}
        results = substitute(results, own)
        floats = [x for x in own.values() if x.is_float]
        outputs += results
        if op.differentiable and floats and results[0].is_float:
            outputs += gradients(
                results[:1], floats, [inputs.of(_ramp(results[0]), results[0].dtype)]
            )
    return outputs, inputs


def _ramp(like):
    return np.linspace(-1, 2, like.size).reshape(like.shape)


@pytest.mark.parametrize("op", OPS, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_sample_and_its_gradient(op, dtype):
    assert_exports(*built(op, dtype), tolerance=3e-5)


@pytest.mark.parametrize("op", [op for op in OPS if op.edges], ids=str)
def test_awkward_arguments(op):
    count = len(op.samples[0].arguments)
    inputs = Inputs()
    operands = [inputs.of(x) for x in zip(*itertools.product(op.edges, repeat=count), strict=True)]
    (expected,) = Interpreter(Program([op(*operands)])).run(inputs)
    listing = to_onnx_graph(operands, [op(*operands)], {})
    for run in (by_numpy, by_onnx_runtime):
        np.testing.assert_allclose(run(listing, [*inputs.values()])[0], expected, 1e-5, 1e-6)


def test_every_primitive_has_a_rule_or_a_kernel_expression():
    lacking = {
        op.name
        for op in (registry | internal).values()
        if op.form and not isinstance(op.form, Elementwise) and op.name not in RULES
    }
    assert lacking == {"_loop", "_part"}  # which are `Scan`


def test_what_no_sample_reaches():
    inputs = Inputs()
    odd = inputs.of([[np.nan, np.inf, 3e9, -3e9, 2.5, np.inf, -np.inf, np.nan]])
    small = inputs.of([200, 7, 0], np.uint8)
    lowest = inputs.of([-(2**31), 5], np.int32)
    singular = inputs.of([[1, 2], [2, 4]])
    outputs = [
        *(ops.astype(odd, dtype) for dtype in ("int32", "uint8", "bool")),
        *(ops.argsort(odd), ops.argsort(odd, descending=True), ops.max(odd), ops.argmin(odd)),
        *(small + small, small // small, ops.maximum(small, small[::-1]), ops.sum(small)),
        *(lowest % -1, lowest[1:] // -1, ops.relu(lowest), ops.det(singular)),
        put_rows(inputs.normal(4, 2), inputs.of([3, 0, 3], np.int32), inputs.normal(3, 2)),
    ]
    assert_exports(outputs, inputs)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_is_scan(reverse):
    inputs = Inputs()
    xs, weight = inputs.normal(5, 3, 2), inputs.normal(2, 2)

    def step(state, x):
        inner, _ = scan(lambda total, _: (ops.tanh(total @ weight), None), state, length=2)
        return inner + x, ops.sum(inner)

    last, sums = scan(step, ops.zeros((3, 2)), xs, reverse=reverse)
    listing = assert_exports([last, sums, *gradients([ops.sum(sums)], [xs, weight])], inputs)
    assert "Scan" in [step.operator for step in listing.block.steps]


def test_a_negative_index_is_a_fault_as_in_netcli():
    inputs = Inputs()
    x, indices = inputs.normal(3), inputs.of([-1, 0], np.int32)
    listing = to_onnx_graph([x, indices], [gather("test", x, indices)], {})
    for run in (by_numpy, by_onnx_runtime):
        with pytest.raises(Exception, match=r"outside an axis|out of data bounds"):
            run(listing, [*inputs.values()])


def test_ops_without_a_rule_are_named_all_at_once():
    x = variable("x", (3,), np.float32)
    y = x
    for name in ("first", "second"):
        y = Node.of(Op(name, "", None, np.sort, Tuned()), [y], x.shape, x.dtype)
    with pytest.raises(InputError, match=r"`first` cannot be exported\n.*`second` cannot"):
        to_onnx_graph([x], [y], {})


def free(function, width=4):
    def build(size):
        x = variable("x", (size, width), np.float32)
        return to_onnx_graph([x], [function(x)], {})

    return with_dynamic_batch(build)


def with_widths_like_the_probes(x):
    """Each `arange` and `ones` is one node with the batch's own, at one of the probes."""
    rows = ops.arange(x.shape[0])[:, None] + ops.ones(x.shape[0])[:, None]
    wide = [x[:, :1] * ops.cumsum(ops.arange(n) + ops.ones(n)) for n in PROBE_BATCH_SIZES[:4]]
    return ops.concat([x + rows, *wide], 1)


@pytest.mark.parametrize(
    "function",
    [
        with_widths_like_the_probes,
        lambda x: x - ops.mean(x, 0),
        lambda x: ops.reshape(ops.flip(ops.reshape(x, -1)), (-1, 2, 2)),
        lambda x: ops.take_along_axis(x, ops.argsort(x)),
        lambda x: scan(lambda total, row: (total + row, total), ops.zeros(4), x)[1],
        lambda x: ops.cumprod(ops.slice_update(x, np.s_[:, ::2], x[:, :2])),
    ],
)
def test_a_free_batch_is_right_at_every_size(function):
    listing = free(function)
    for size in (1, 2, 4, PROBE_BATCH_SIZES[0], 300):
        inputs = Inputs()
        (expected,) = Interpreter(Program([function(inputs.normal(size, 4))])).run(inputs)
        for run in (by_numpy, by_onnx_runtime):
            assert_close(run(listing, [*inputs.values()])[0], expected)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: ops.add(*ops.unstack(x)), "operators change"),
        (lambda x: x * x.shape[0] ** 2, "is not linear in"),
        (lambda x: x * (1 / x.shape[0]), "is not linear in"),
        (lambda x: x + np.arange(x.shape[0], dtype=np.float32)[:, None], "is not linear in"),
    ],
)
def test_a_batch_that_cannot_be_freed_is_refused(function, cause):
    with pytest.raises(InputError, match=cause):
        free(function)

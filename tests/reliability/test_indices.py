"""Every index from the data or a formula is bounds-checked. These tests run in checked mode."""

import re
from dataclasses import replace

import numpy as np
import pytest

from netcli import IndexFault, ops
from netcli.backends import load_backend
from netcli.backends.cpu.rendering.code import Code
from netcli.graph import Program, gradients
from netcli.ops.gather_scatter import put_rows
from tests.support import Inputs, config_file, netcli

pytestmark = pytest.mark.usefixtures("checked")

OUT_OF_RANGE = [5, -6, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63)]  # for an axis of 5
USES = {
    "take": lambda x, i: ops.take(x, i, 0),
    "take_along_axis": lambda x, i: ops.take_along_axis(x, i[:, None], 1),
    "labels": lambda x, i: ops.cross_entropy(x, i),
    "one_hot": lambda x, i: ops.one_hot(i, 5) * x,
    "scatter_add": lambda x, i: ops.scatter_add(x, i, x),
    "scatter": lambda x, i: ops.scatter(x, i, x),
    "from a float": lambda x, i: ops.take(x, ops.astype(i * 1e20, "int64"), 0),
}


@pytest.mark.parametrize("use", USES)
def test_an_out_of_range_index_is_an_error_in_the_value_and_in_the_gradient(use, cpu):
    inputs = Inputs()
    x, indices = inputs.normal(5, 5), inputs.of([0] * 5, np.int64)
    y = USES[use](x, indices)
    for executable in cpu.compile([Program([y]), Program(gradients([y * y], [x]))]):
        for index in OUT_OF_RANGE:
            inputs["input 1"][3] = index
            with pytest.raises(IndexFault):
                executable.run(inputs)
        inputs["input 1"][3] = 0
        executable.run(inputs)


def test_routines_stay_in_bounds_whatever_they_are_given(cpu):
    inputs = Inputs()
    x = inputs.of(inputs.random.choice([np.nan, np.inf, -np.inf, 0, 1], (3, 9, 9)))
    integers = inputs.of([1, -(2**63), 7], np.int64)
    divisor = inputs.of([0, -1, 0], np.int64)
    rows = put_rows(x[0], inputs.of([-1, 9, 2**31 - 1], np.int32), x[1, :3])
    sorts = ops.sort(x), ops.argmax(x, -1), ops.det(x), ops.cumsum(x, axis=1)
    found = inputs.run(cpu, *sorts, integers // divisor, integers % divisor, rows)
    np.testing.assert_array_equal(found[0], np.sort(inputs["input 0"]))
    np.testing.assert_array_equal(found[-1], inputs["input 0"][0])


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_training_names_the_step_the_layer_and_the_index(device):
    tokens = np.arange(64).reshape(32, 2) % 10
    tokens[5, 1] = 12
    np.savez("rows.npz", x=tokens.astype(np.float32), y=np.arange(32) / 7)
    text = """data: {train: rows.npz, validation: 0, scale: 1}
model:
  - {dense: 10, as: table}
  - expr: take(table.bias, astype(x, 'int32'))
  - head
train: {batch_size: 4}
"""
    train = ["train", config_file(text), "--device", device]
    printed = netcli(*train, status=2).stderr
    message = r"at step (\d), in expr_1, the index 12 lies outside an axis of length 10"
    step = int(re.search(message, printed)[1])
    netcli(*train, "--set", f"train.steps={step - 1}")
    assert re.search(message, netcli(*train, "--set", f"train.steps={step}", status=2).stderr)
    assert re.search(message, netcli("bench", *train[1:], status=2).stderr)
    assert "config.yaml:4:5" in printed


@pytest.mark.parametrize(
    ("build", "right", "wrong"),
    [
        (lambda x: x + 1, "load(p0, ", "load(p0, 1 + "),
        (lambda x: x + 1, "store(p1, ", "store(p1, -1 + "),
        (lambda x: x + 1, "store(p1, ", "store(p1, 2**40 + "),
        (lambda x: x @ x, "tile(sums, p0 ", "tile(sums, p0 + 1 "),
        (lambda x: ops.cumsum(x, axis=1), "(task, p0", "(task + 1, p0"),
    ],
)
def test_checked_mode_catches_an_out_of_bounds_access(build, right, wrong, monkeypatch):
    def rendered_wrongly(*arguments, rendered=Code.rendered, **keywords):
        code = rendered(*arguments, **keywords)
        return replace(code, source=code.source.replace(right, wrong))

    monkeypatch.setenv("NETCLI_CHECKED", "1")
    monkeypatch.setattr(Code, "rendered", rendered_wrongly)
    inputs = Inputs()
    with pytest.raises(AssertionError, match="accessed memory out of bounds"):
        inputs.run(load_backend("cpu"), build(inputs.normal(16, 16)))

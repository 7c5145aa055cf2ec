import shlex
import subprocess
import sys

import numpy as np
import pytest

from netcli import ops
from netcli.gradcheck import Settings
from netcli.gradcheck.weights import check_weights
from netcli.graph import registry, variable
from netcli.graph.samples import Sample, normal
from netcli.ops.declare import elementwise
from tests.support import netcli, netcli_json


@pytest.fixture
def declare():
    """Declares the op `twice`, with some part of it replaced."""

    def declare(**changes):
        parts = {
            "meaning": lambda x: 2 * x,
            "derivative": lambda x, result: 2,
            "kernel": "2 * {x}",
            "samples": [Sample(normal(3, 4))],
        }
        elementwise(name="twice", summary="`2 * x`.", **parts | changes)

    yield declare
    registry.pop("twice")


def test_a_correct_op_passes(declare):
    declare()
    report = netcli_json("gradcheck", "twice")
    assert report["passed"]
    assert [(each["op"], each["passed"]) for each in report["results"]] == [("twice", True)]
    assert 0 < report["results"][0]["max_error"] < 1e-8


def test_a_slightly_wrong_derivative_fails(declare):
    declare(derivative=lambda x, result: 2.001)
    output = netcli("gradcheck", "twice", "--seed", 3, status=1).stdout
    assert "FAILED twice([3,4])\n  gradient of input 1 at [" in output
    assert "repeat with: netcli gradcheck twice --step 1e-06 --tolerance 1e-06 --seed 3" in output
    assert netcli_json("gradcheck", "twice", "--tolerance", 0.01)["passed"]


def test_the_printed_command_reproduces_a_plugins_failure(tmp_path):
    (tmp_path / "my ops.py").write_text(
        "from netcli.extend import Sample, elementwise, normal\n"
        "elementwise(name='thrice', summary='', meaning=lambda x: 3 * x, kernel='3 * {x}',\n"
        "    derivative=lambda x, result: 2, samples=[Sample(normal(3))])"
    )

    def failure(command):
        words = [sys.executable, "-m", *shlex.split(command)]
        result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 1, result.stderr
        return result.stdout

    first = failure("netcli gradcheck thrice --plugin 'my ops.py' --device reference --threads 1")
    command = first.split("repeat with: ")[1].splitlines()[0]
    assert "--threads 1" in command
    assert failure(command) == first


def test_a_wrong_second_derivative_fails_only_at_that_order(declare):
    from netcli import ops

    declare(
        meaning=np.square,
        kernel="{x} * {x}",
        derivative=lambda x, result: x + ops.stop_gradient(x),
    )
    assert netcli_json("gradcheck", "twice")["passed"]
    assert not netcli_json("gradcheck", "twice", "--order", 2, status=1)["passed"]


def test_nan_fails_at_any_tolerance(declare):
    declare(derivative=lambda x, result: x * np.nan)
    report = netcli_json("gradcheck", "twice", "--tolerance", 1e300, status=1)
    assert report["results"][0]["max_error"] is None


def test_the_compiled_kernel_is_checked(declare):
    declare(kernel="3 * {x}")
    assert netcli_json("gradcheck", "twice", "--device", "reference")["passed"]
    output = netcli("gradcheck", "twice", status=1).stdout
    assert "float64 result 1" in output
    assert "float32 result 1" in output


def test_an_op_without_a_gradient_has_its_kernel_checked(declare):
    declare(kernel="3 * {x}", derivative=None)
    assert "result 1" in netcli("gradcheck", "twice", status=1).stdout


def test_an_op_without_samples_does_not_pass(declare):
    declare(samples=[])
    assert "no samples" in netcli("gradcheck", "twice", status=2).stderr


def test_one_wrong_element_of_a_large_input_is_found(declare):
    derivatives = np.full((50, 50), 2.0)
    derivatives[31, 7] = 0
    declare(derivative=lambda x, result: x * 0 + derivatives.astype(x.dtype))
    netcli("gradcheck", "twice", "--shape", "50,50", "--device", "reference", status=1)


def test_a_long_step_shows_its_truncation_error():
    assert not netcli_json("gradcheck", "exp", "--step", 0.1, status=1)["passed"]


def test_given_shapes():
    output = netcli("gradcheck", "matmul", "--shape", "9,11", "--shape", "11,3").stdout
    assert "1 of 1 op passed, over 1 sample." in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["conv2"], "did you mean `conv2d`?"),
        ([], "name the ops or the config to check, or give --all"),
        (["matmul", "--shape", "2,3"], "matmul takes 2 shapes, not 1"),
        (["matmul", "--shape", "2,3", "--shape", "4,5"], "(2, 3) by (4, 5)"),
        (["exp", "--shape", "two"], "not a shape"),
        (["exp", "--tolerance", "nan"], "not a finite number"),
    ],
)
def test_bad_usage(arguments, message):
    assert message in netcli("gradcheck", *arguments, status=2).stderr


def test_a_kink_within_one_step_of_a_weight_does_not_fail(reference):
    weight = variable("weight", (), np.float64)
    inputs = {weight: np.array(1e-9)}
    (mismatch,) = check_weights([ops.relu(weight)], inputs, [weight], reference, Settings())
    assert mismatch.found != 0
    assert mismatch.error < 1e-6

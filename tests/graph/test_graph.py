import numpy as np
import pytest

from netcli import ops
from netcli.graph import (
    Origin,
    Program,
    ShapeError,
    constant,
    gradients,
    made_by,
    variable,
)
from tests.support import Inputs


def test_equal_nodes_are_interned():
    x = variable("x", (3,), "float32")
    assert ops.softmax(x * 2 + 1) is ops.softmax(x * 2 + 1)
    assert constant([0.0, 1.0]) is not constant([-0.0, 1.0])
    assert x + np.nan is x + np.nan


def test_a_node_has_no_truth_value():
    with pytest.raises(TypeError, match="where"):
        bool(variable("x", (), "float32") > 0)


@pytest.mark.parametrize(
    ("build", "dtype"),
    [
        (lambda f, i: f * 0.1, "float32"),
        (lambda f, i: f + i, "float32"),
        (lambda f, i: f + np.float64(1), "float64"),
        (lambda f, i: i + 1, "int32"),
        (lambda f, i: i + 2**40, "int64"),
        (lambda f, i: i / i, "float32"),
        (lambda f, i: ops.sum(f > 0), "int64"),
    ],
)
def test_dtypes(build, dtype):
    assert build(variable("f", (2,), "float32"), variable("i", (2,), "int32")).dtype == dtype


def test_a_shape_error_names_the_op_and_the_shapes():
    a, b = variable("a", (2, 3), "float32"), variable("b", (4, 5), "float32")
    with pytest.raises(ShapeError, match=r"add cannot broadcast \(2, 3\) with \(4, 5\)"):
        a + b
    with pytest.raises(ShapeError, match=r"matmul .* \(2, 3\) by \(4, 5\)"):
        a @ b
    with pytest.raises(ShapeError, match="next value"):
        Program(updates={a: b})


def test_a_gradient_has_the_origin_of_its_forward_node():
    x = variable("origin", (3,), "float32")
    with made_by(Origin("dense_7")):
        y = ops.exp(x)
    assert gradients([y], [x])[0].origin.layer == "dense_7"


def test_several_outputs_with_cotangents(reference):
    inputs = Inputs()
    x, unused = inputs.of([1, 2]), inputs.of([3])
    grads = gradients([x * x, 3 * x], [x, unused], [inputs.of([1, 10]), inputs.of([100, 0])])
    assert [gradient.tolist() for gradient in inputs.run(reference, *grads)] == [[302, 40], [0]]


def test_a_dense_target_keeps_the_precision_of_its_logits():
    assert (
        ops.cross_entropy(variable("x", (2,), "float64"), [0.1, 0.9]).inputs[1].dtype == "float64"
    )


def test_an_unknown_dtype():
    with pytest.raises(ShapeError, match="the dtype x is not one of"):
        ops.zeros(3, "x")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("large", [1e39, [1e39, 1e300]])
def test_a_number_too_large_for_its_dtype_is_quietly_infinite(reference, large):
    inputs = Inputs()
    (found,) = inputs.run(reference, inputs.of([1, -1]) * large)
    assert found.tolist() == [np.inf, -np.inf]

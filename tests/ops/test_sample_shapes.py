"""Samples keep within their ops' domains when `gradcheck --shape` gives them other shapes."""

import pytest

from tests.support import netcli, netcli_json


def arguments(op, shapes):
    return ["gradcheck", op, "--device=reference", *(f"--shape={shape}" for shape in shapes)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("cross_entropy", ["4,2", "4"]),
        ("take", ["2,1,2", "9"]),
        ("take_along_axis", ["2,2", "2,2"]),
        ("scatter", ["2,2", "2", "2"]),
        ("scatter_add", ["1,1", "7", "1"]),
        ("sparse_matmul", ["5", "5", "5", "1"]),
        ("mean", ["0,3"]),  # only along the last axis is it defined
        ("var", ["1,3"]),
        ("prod", ["2,3000"]),
        ("det", ["7,7"]),
    ],
)
def test_other_shapes_pass(op, shapes, seed):
    assert netcli_json(*arguments(op, shapes), "--seed", seed)["passed"]


def test_shapes_with_no_finite_result_are_refused():
    assert "is not finite" in netcli(*arguments("logsumexp", ["0"]), status=2).output

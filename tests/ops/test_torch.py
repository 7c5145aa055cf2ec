"""Every op's values and gradients against PyTorch's, in float64."""

import itertools
import math

import numpy as np
import pytest

from netcli import ops
from netcli.gradcheck import Case, Settings, cases_of
from netcli.gradcheck.check import GradientCheck
from netcli.graph.samples import Draw, Sample, booleans, distinct, indices, integers, normal
from tests.support import assert_close

torch = pytest.importorskip("torch")
in_torch = pytest.importorskip("tests.ops.torch_ops")

# No peer draws the same numbers. `test_random.py` checks their distributions.
RANDOM = {"random_normal", "random_uniform", "random_bernoulli", "random_integers", "dropout"}
OPS = [getattr(ops, name) for name in ops.__all__ if name not in RANDOM]


def every(*arguments, **choices):
    """A sample for each combination of the keywords' choices."""
    combinations = itertools.product(*choices.values())
    return [Sample(*arguments, **dict(zip(choices, each, strict=True))) for each in combinations]


def tied(*shape):
    """Small integers, including 0, which hit the kinks and ties that an op's samples avoid."""
    return Draw(shape, lambda random, shape: random.integers(-2, 3, shape).astype(float))


BOTH = (False, True)
AXES = {"axis": (None, 0, -1, (0, -1)), "keepdims": BOTH}
LINES = {"stride": (1, 2, 3), "dilation": (1, 2), "padding": ("valid", "same", "causal", 1, (0, 2))}
PLANES = {"stride": (1, (2, 3)), "dilation": (1, (2, 1))}
PLANES["padding"] = ("valid", "same", 1, (1, 0), ((0, 1), (2, 0)))

EXTRA_SAMPLES = {
    (ops.add, ops.multiply): [Sample(normal(2, 1), normal(3), normal())],
    (ops.maximum, ops.minimum, ops.l1_loss, ops.huber_loss, ops.quantile_loss): [
        Sample(tied(40), tied(40))
    ],
    (ops.relu, ops.leaky_relu, ops.elu, ops.abs, ops.softplus, ops.sign, ops.frac): [
        Sample(tied(20))
    ],
    (ops.clip,): [Sample(tied(20), -1, 1), Sample(normal(9), 1, -1)],
    (ops.sum, ops.mean, ops.prod, ops.max, ops.min, ops.logsumexp, ops.any, ops.all): every(
        tied(3, 2, 4), **AXES
    ),
    (ops.var, ops.std): every(normal(3, 2, 4), correction=(0, 1, 1.5), **AXES),
    (ops.norm, ops.normalize): every(normal(3, 4), axis=(None, 0), ord=(1, 1.5, 2, 3, math.inf)),
    (ops.cumsum, ops.cumprod): every(tied(4, 5), axis=(0, -1), exclusive=BOTH, reverse=BOTH),
    (ops.sort, ops.argsort): every(tied(9, 21), axis=(0, -1), descending=BOTH),
    (ops.argmax, ops.argmin): every(tied(5, 6), axis=(None, 0, -1), keepdims=BOTH),
    (ops.top_k,): every(tied(6, 7), k=(0, 3, 6), axis=(0, -1)),
    (ops.softmax, ops.log_softmax): every(normal(2, 3, 4), axis=(0, -2)),
    (ops.pad,): every(
        normal(3, 1, 2),
        widths=(1, (0, 2), ((7, 0), (2, 1), (0, 5))),
        mode=("constant", "reflect", "symmetric", "edge"),
    ),
    (ops.scatter, ops.scatter_add): [Sample(normal(2, 3, 2), indices(9, axis=1), normal(), axis=1)],
    (ops.tril, ops.triu): every(normal(3, 4), k=(-5, -1, 2, 5)),
    (ops.matmul,): [
        *every(normal(2, 3, 3), normal(4, 1, 3, 3), transpose_a=BOTH, transpose_b=BOTH),
        Sample(normal(3), normal(3)),
        Sample(normal(3), normal(2, 3, 4)),
        Sample(integers(-9, 9, 3, 4), integers(-9, 9, 4, 2)),
    ],
    (ops.tensordot,): every(normal(2, 3), normal(3, 2), axes=(0, 1, ((0, 1), (1, 0)))),
    (ops.einsum,): [
        Sample("ii", normal(3, 3)),
        Sample("iii->i", normal(3, 3, 3)),
        Sample("ba", normal(2, 3)),
        Sample("i,j,", normal(2), normal(3), normal()),
        Sample("i...j,j...->...i", normal(2, 5, 1, 3), normal(3, 4)),
        Sample("ij,jk,kl,li->", normal(2, 3), normal(3, 4), normal(4, 5), normal(5, 2)),
        Sample("bi,bi,bj->b", normal(2, 3), normal(2, 3), normal(1, 4)),
    ],
    (ops.det, ops.inv): [Sample(normal(3, 2, 5, 5))],
    (ops.conv1d,): every(normal(2, 8, 4), normal(3, 2, 6), groups=[2], **LINES),
    (ops.conv_transpose1d,): [
        *every(normal(2, 5, 6), normal(3, 2, 6), groups=[2], **LINES),
        *every(normal(1, 3, 2), normal(2, 1, 2), stride=[3], padding=["same"], output_size=(7, 9)),
    ],
    (ops.conv2d,): every(normal(2, 6, 7, 3), normal(2, 3, 3, 2), **PLANES),
    (ops.conv_transpose2d,): every(normal(2, 4, 3, 2), normal(2, 3, 3, 2), **PLANES),
    (ops.max_pool1d, ops.avg_pool1d): every(
        tied(2, 7, 2), size=(2, 3), stride=(None, 1, 4), padding=("valid", "same", 1, (0, 1))
    ),
    (ops.max_pool2d, ops.avg_pool2d): every(
        tied(1, 5, 7, 2), size=(2, (3, 2)), stride=(None, (1, 3)), padding=("valid", "same", 1)
    ),
    (ops.resize,): every(
        normal(1, 4, 5, 2), size=(1, (4, 9), (3, 2), (11, 5)), method=("nearest", "bilinear")
    ),
    (ops.layer_norm, ops.rms_norm): every(
        normal(2, 3, 4), normal(2, 4), axis=[(0, 2)], epsilon=(1e-5, 0.3)
    ),
    (ops.group_norm,): every(normal(2, 3, 6), groups=(1, 3, 6), epsilon=[0.1]),
    (ops.attention,): [
        *every(normal(2, 3, 4), normal(2, 5, 4), normal(2, 5, 2), causal=BOTH),
        *every(normal(2, 6, 4), normal(2, 3, 4), normal(2, 3, 2), booleans(2, 6, 3), causal=BOTH),
    ],
    (ops.cross_entropy,): [
        Sample(normal(4), indices()),
        Sample(normal(2, 3, 4), distinct(2, 3, 4), label_smoothing=0.2),
    ],
}

CASES = [case for op in OPS for case in cases_of(op)]
CASES += [
    Case(op, each) for group, samples in EXTRA_SAMPLES.items() for op in group for each in samples
]


def by_torch(case, check):
    """Return PyTorch's results, and then its gradients for the check's cotangents."""
    names = (f"input {number}" for number in itertools.count(1))
    inputs = []

    def bind(draw):
        array = check.arrays[next(names)]
        inputs.append(torch.tensor(array, requires_grad=array.dtype.kind == "f"))
        return inputs[-1]

    call = case.sample.map(bind)
    results = in_torch.PEERS[case.op.name](*call.arguments, **call.keywords)
    results = [*map(in_torch.tensor, results if isinstance(results, tuple | list) else [results])]
    for result, cotangent in zip(results, check.cotangents, strict=True):
        if result.requires_grad and case.op.differentiable:
            weight = torch.tensor(check.arrays[cotangent.attributes["name"]])
            result.backward(weight, retain_graph=True)
    floats = [x for x in inputs if x.requires_grad]
    grads = [x.grad if x.grad is not None else 0 * x for x in floats]
    return [x.detach().numpy() for x in results + grads]


def assert_agrees(case, backend):
    check = GradientCheck.of(case, np.float64, Settings())
    found = backend.compile([check.program])[0].run(check.arrays)
    for ours, theirs in zip(found, by_torch(case, check), strict=True):
        assert_close(ours, theirs, tolerance=1e-11)


def test_every_op_has_a_peer():
    assert set(in_torch.PEERS) == set(ops.__all__) - RANDOM


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_reference_matches_torch(case, reference):
    assert_agrees(case, reference)


@pytest.mark.parametrize("op", OPS, ids=str)
def test_the_kernels_match_torch(op, cpu):
    assert_agrees(cases_of(op)[0], cpu)

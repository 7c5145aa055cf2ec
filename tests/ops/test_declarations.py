"""Every op is tested from its own declaration, as soon as it exists."""

import pytest

from netcli import ops
from netcli.gradcheck import Settings, cases_of, check_cases
from netcli.graph import registry
from tests.support import assert_matches_at_its_edges, slow

CASES = [case for op in registry.values() for case in cases_of(op)]


def assert_passes(case, backend, order):
    (result,) = check_cases([case], backend, Settings(order=order))
    assert not result.failures, "\n".join(map(str, result.failures))


def test_every_op_is_exported_documented_and_sampled():
    assert set(registry) == set(ops.__all__)
    assert [name for name, op in registry.items() if not (op.summary and op.samples)] == []


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("case", [case for case in CASES if case.op.differentiable], ids=str)
def test_derivative_matches_differences(case, order, reference):
    assert_passes(case, reference, order)


@pytest.mark.parametrize("op", [slow(op, unless=op.form) for op in registry.values()], ids=str)
def test_kernels_match_the_reference(op, cpu):
    assert_passes(cases_of(op)[0], cpu, order=1)


@pytest.mark.parametrize("op", [op for op in registry.values() if op.edges], ids=str)
def test_kernels_match_the_reference_on_edge_cases(op, cpu, reference):
    assert_matches_at_its_edges(op, cpu, reference)

"""The onnx package's node tests. `NETCLI_TEST_ONNX=all` compiles every one that is supported."""

import os

import pytest

from tests.onnx_import.node_cases import all_cases, check, operators_in, supported_cases

SHARDS = 4  # the cases are made only once a test runs, since that takes seconds


def failures(cases, backend):
    found = {}
    for case in cases:
        try:
            check(case, backend)
        except (AssertionError, ValueError) as error:
            found[case.name] = str(error)
    return found


def one_for_each_operator():
    """Return, for each operator, the first case that uses no other operator."""
    chosen = {}
    for case in supported_cases():
        if len(operators := operators_in(case)) == 1:
            chosen.setdefault(operators.pop(), case)
    return list(chosen.values())


def test_most_cases_are_supported():
    assert len(one_for_each_operator()) >= 150
    assert len(supported_cases()) > 0.6 * len(all_cases())


def test_every_supported_case_on_the_reference(reference):
    assert failures(supported_cases(), reference) == {}


@pytest.mark.parametrize("shard", range(SHARDS))
def test_cases_on_the_compiled_backend(cpu, shard):
    is_all = os.environ.get("NETCLI_TEST_ONNX") == "all"
    cases = supported_cases() if is_all else one_for_each_operator()
    assert failures(cases[shard::SHARDS], cpu) == {}

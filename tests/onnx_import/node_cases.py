"""The onnx package's own node tests, and the rules by which some are left out.

`python -m tests.onnx_import.node_cases` prints the counts that `docs/onnx-import.md` gives.
"""

import functools
import warnings
from collections import Counter

import numpy as np
import onnx
from onnx import TensorProto
from onnx.backend.test.case.node import collect_testcases

from netcli.graph import Program, constant, variable
from netcli.graph.leaves import DTYPES
from netcli.interchange.onnx_import.constants import NotStatic
from netcli.interchange.onnx_import.functions import Functions
from netcli.interchange.onnx_import.mode import Mode
from netcli.interchange.onnx_import.protos import all_nodes, operator_of, opsets_of, tensors_in
from netcli.interchange.onnx_import.translation import OperatorError, translate

CODES = {onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in DTYPES}
TYPE_ATTRIBUTES = ("to", "dtype", "output_datatype", "softmax_precision")
RANDOM = ("Bernoulli", "RandomUniformLike")


@functools.cache
def all_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def operators_in(case):
    return {operator_of(node) for node in all_nodes(case.model.graph.node)}


def unsupported_in(case):
    return Functions(case.model).unsupported(case.model.graph.node, opsets_of(case.model))


def why_left_out(case):
    """Return why a case is unsupported, or None. No rule depends on running the case."""
    graph = case.model.graph
    ends = [*graph.input, *graph.output]
    if not all(each.type.HasField("tensor_type") for each in ends):
        return "a sequence or an optional as an input or an output"
    attributes = [each for node in all_nodes(graph.node) for each in node.attribute]
    codes = {each.type.tensor_type.elem_type for each in ends}
    codes |= {each.data_type for each in [*graph.initializer, *tensors_in(graph.node)]}
    codes |= {each.i for each in attributes if each.name in TYPE_ATTRIBUTES}
    if codes - CODES:
        return "a dtype"
    if _is_random(case):
        return "random draws"
    return "an operator" if unsupported_in(case) else None


def _is_random(case):
    if operators_in(case) == {"Dropout"} and len(inputs := case.data_sets[0][0]) == 3:
        _, ratio, is_training = inputs
        return bool(ratio and is_training)
    return not operators_in(case).isdisjoint(RANDOM)


def supported_cases():
    return [case for case in all_cases() if not why_left_out(case)]


def _array(value):
    is_proto = isinstance(value, TensorProto)
    return np.array(onnx.numpy_helper.to_array(value) if is_proto else value, order="C")


def program_of(case, inputs):
    """Return a case's program and its input arrays.

    Inputs that decide a shape or a setting become constants, as an exporter would write them.
    """
    graph = case.model.graph
    arrays = {each.name: _array(x) for each, x in zip(graph.input, inputs, strict=True)}
    given = {name: variable(name, x.shape, x.dtype) for name, x in arrays.items()}
    while True:
        try:
            values = translate(case.model, given, Mode())
        except OperatorError as error:
            if not isinstance(error.__cause__, NotStatic):
                raise
            for name in (x.attributes["name"] for x in error.__cause__.variables):
                given[name] = constant(arrays.pop(name))
        else:
            return Program([values[each.name] for each in graph.output]).stabilised(), arrays


def check(case, backend):
    """Run a case on `backend`, and compare with the case's own tolerances."""
    for inputs, outputs in case.data_sets:
        program, arrays = program_of(case, inputs)
        results = backend.compile([program])[0].run(arrays)
        for found, expected in zip(results, map(_array, outputs), strict=True):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, case.rtol, case.atol)
            else:
                np.testing.assert_array_equal(found, expected)


if __name__ == "__main__":
    cases = supported_cases()
    print(f"onnx {onnx.__version__}: {len(cases)} of {len(all_cases())} cases are supported")
    print(
        len(operators := set().union(*map(operators_in, cases))), "operators:", *sorted(operators)
    )
    print("left out:", dict(Counter(filter(None, map(why_left_out, all_cases())))))
    lacking = [case for case in all_cases() if why_left_out(case) == "an operator"]
    print("by operator:", dict(Counter(unsupported_in(case)[0] for case in lacking)))

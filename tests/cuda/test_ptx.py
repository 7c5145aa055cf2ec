"""Kernels compile to PTX. `NETCLI_TEST_CUDA=all` compiles those of every op and config."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from netcli import ops
from netcli.backends.cuda.gpu import GRID
from netcli.backends.cuda.target import cuda_target
from netcli.compiler import make_plan
from netcli.gradcheck import cases_of
from netcli.graph import Program, gradients, registry
from netcli.graph.forms import Elementwise
from netcli.ops.gather_scatter import put_rows
from tests.cuda.support import CONFIGS, needs_compiler, project_of
from tests.support import Inputs, in_new_process

pytestmark = needs_compiler

IS_THOROUGH = bool(os.environ.get("NETCLI_TEST_CUDA"))
# With the elementwise ops, these have every routine, reduction and view.
KINDS = ["softmax", "argsort", "cumsum", "cumprod", "det", "scatter", "scatter_add", "any", "pad"]


def sources_of(*programs):
    plans = (make_plan(program, cuda_target(GRID)) for program in programs)
    return list({k.code.source: None for plan in plans for k in plan.distinct_kernels})


def assert_compile(sources):
    Path("sources.json").write_text(json.dumps(sources))
    script = Path(__file__).with_name("compile_sources.py")
    assert int(in_new_process(script, "sources.json", NUMBA_ENABLE_CUDASIM=0)) == len(sources) > 0


def programs_of(op):
    for case in cases_of(op)[: None if IS_THOROUGH else 1]:
        outputs, inputs = case.build(np.float32)
        wanted = [x for x in inputs if x.is_float and IS_THOROUGH]
        yield Program([*outputs, *gradients([x for x in outputs if x.is_float], wanted)])


def every_function(dtype):
    """Return a program of a few kernels that together use every elementwise op."""
    inputs = Inputs(dtype)
    x, y, total = inputs.normal(300), inputs.normal(300), 0
    for op in (op for op in registry.values() if isinstance(op.form, Elementwise)):
        if op not in (ops.astype, ops.where):
            total += ops.astype(op(*[x, y][: len(op.samples[0].draws)]), dtype)
    return Program([total, ops.astype(x, np.uint8), ops.where(x > y, x > 0, y > 0)])


def test_multiply_and_add_are_not_fused():
    inputs = Inputs()
    (source,) = sources_of(Program([inputs.normal(9) * inputs.normal(9) - inputs.normal(9)]))
    script = "from netcli.backends.cuda import gpu; import sys; "
    script += "print(gpu.toolchain.compile_ptx(sys.argv[1], gpu.GRID, (9, 0)))"
    ptx = in_new_process("-c", script, source, NUMBA_ENABLE_CUDASIM=0)
    assert "mul.rn.f32" in ptx and "fma" not in ptx


def test_every_kind_of_kernel_compiles():
    inputs = Inputs()
    put = put_rows(inputs.normal(6, 3), inputs.of([4, 1], np.int32), inputs.normal(2, 3))
    programs = [*map(every_function, (np.float32, np.float64, np.int32)), Program([put])]
    names = registry if IS_THOROUGH else [*KINDS, "dropout", "conv2d"]
    assert_compile(sources_of(*programs, *(x for n in names for x in programs_of(registry[n]))))


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_a_shipped_config_compiles(path):
    if not IS_THOROUGH and path.stem != "linear_regression":
        pytest.skip("slow; set NETCLI_TEST_CUDA=all")
    project = project_of(path)
    scoring = project.model.scoring_program(
        project.dataset.train, project.training.batching.batch_size
    )
    assert_compile(sources_of(project.training.program, scoring.program))

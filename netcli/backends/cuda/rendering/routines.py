"""Renders a routine: the body of the op's own Python function, with a thread for each task."""

import ast
import math

from netcli.backends.cuda.rendering.code import Code, Grid
from netcli.backends.rendering.source import definition_of
from netcli.compiler.fusion import storage
from netcli.compiler.kernels import RenderedKernel
from netcli.graph import Node
from netcli.graph.forms import Routine


def render_routine(node: Node, grid: Grid) -> RenderedKernel:
    form, code = node.op.form, Code(grid)
    assert isinstance(form, Routine)
    tasks, *sizes = map(int, (form.gpu_sizes or form.sizes)(*node.inputs, **node.attributes))
    blocks = min(math.ceil(tasks / grid.threads), grid.max_blocks)
    definition = definition_of(form.function)
    task, *names = (argument.arg for argument in definition.args.args)
    arrays = [code.pointer(storage(x)) for x in (node, *node.inputs)]
    # An input that is edited in place is still copied onto itself, which is cheap on a GPU.
    for name, value in zip(names, [*arrays, *sizes, *[False] * form.may_alias_input], strict=True):
        code.line(f"{name} = {value}")
    first = code.let("{} * {} + {}", code.block_number, grid.threads, code.thread)
    with code.loop(task, first, tasks, blocks * grid.threads):
        for line in ast.unparse(ast.Module(definition.body, [])).splitlines():
            code.line(line)
    return code.rendered(blocks)

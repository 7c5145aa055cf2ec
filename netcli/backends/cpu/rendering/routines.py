"""Renders a routine: the op's own Python function, called for each task of a chunk."""

import ast

from netcli.backends.cpu.rendering.code import Code
from netcli.backends.rendering.source import Value, definition_of
from netcli.compiler.fusion import Stage, storage
from netcli.compiler.kernels import RenderedKernel
from netcli.graph.forms import Routine
from netcli.graph.index import Counter

WORK_PER_ELEMENT = 4  # a guess: scalar code, with several steps for each element


def render_routine(stage: Stage) -> RenderedKernel:
    node = stage.main
    form = node.op.form
    assert isinstance(form, Routine)
    tasks, *sizes = map(int, form.sizes(*node.inputs, **node.attributes))
    code = Code([Counter("task", tasks)])
    code.preamble.append(f"@routine\n{ast.unparse(definition_of(form.function))}\n")
    arrays = [code.pointer(storage(x), None) for x in (node, *node.inputs)]
    flags = ["arguments[0] == arguments[1]"] * form.may_alias_input
    with code.loop("task", Value("start"), Value("stop")) as task:
        code.line(
            f"{form.function.__name__}({', '.join(map(str, [task, *arrays, *sizes, *flags]))})"
        )
    work = WORK_PER_ELEMENT * sum(x.size for x in (node, *node.inputs))
    return code.rendered(work)

"""Generate `netcli/ops/__init__.pyi`, which gives type checkers and editors each op's signature.

A stub is needed because an op's definition receives nodes, but callers may also pass arrays and
numbers.
"""

import inspect
import re
import sys
from typing import Any

from netcli.graph import Op, registry

PREFACE = """\
# Written by `make docs`, from the ops' declarations.
from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from netcli.graph import Node, Op

_Operand: TypeAlias = Node | ArrayLike
"""


def _annotation(annotation: Any) -> str:
    text = re.sub(r"\b[a-z_.]+\.(?=[A-Z])", "", inspect.formatannotation(annotation))
    text = text.replace("Annotated[Node, 'exact']", "Node")
    return re.sub(r"Optional\[(\w+)\]", r"\1 | None", text)


def _parameter(parameter: inspect.Parameter) -> str:
    is_unannotated = parameter.annotation is parameter.empty
    kind = (
        "_Operand"
        if is_unannotated
        else _annotation(parameter.annotation).replace("Node", "_Operand")
    )
    star = "*" * (parameter.kind is parameter.VAR_POSITIONAL)
    return f"{star}{parameter.name}: {kind}" + " = ..." * (parameter.default is not parameter.empty)


def _declaration(op: Op[Any]) -> str:
    signature = inspect.signature(op.build)
    parameters = list(signature.parameters.values())
    formatted = [_parameter(parameter) for parameter in parameters]
    formatted.insert(sum(each.kind is each.POSITIONAL_ONLY for each in parameters), "/")
    returned = signature.return_annotation
    result = "Node" if returned is signature.empty else _annotation(returned)
    return (
        f"class _{op.name}(Op[{result}]):\n"
        f"    def __call__(self, {', '.join(formatted)}) -> {result}: ...\n"
        f"{op.name}: _{op.name}\n"
    )


def stub() -> str:
    return "\n".join([PREFACE, *(_declaration(registry[name]) for name in sorted(registry))])


if __name__ == "__main__":
    sys.stdout.write(stub())

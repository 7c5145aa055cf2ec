"""The reference of ops and layers, made from their declarations. Run this for `docs/ops.md`."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from netcli.graph import Op, registry
from netcli.nn.declare import Doc
from netcli.ops.declare import families
from netcli.spec.calls import parameters_of

PREFACE = """\
# Ops

`make docs` writes this page from the ops' declarations, which `netcli ops` also prints. Each op is
`netcli.ops.NAME` in [Python](python.md).

Ops broadcast and take negative axes as NumPy does, and work in float32 and float64. Unlike in
NumPy, an integer array never widens a float one. An op marked † passes back a gradient of zero.
"""


def by_family() -> dict[str, list[Op[Any]]]:
    grouped = defaultdict(list)
    for op in sorted(registry.values(), key=lambda op: (families[op], op.name)):
        grouped[families[op].removeprefix("netcli.ops.").replace("_", " ")].append(op)
    return grouped


def _written(parameter: inspect.Parameter) -> str:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return f"*{parameter.name}"
    if parameter.default is parameter.empty:
        return parameter.name
    return f"{parameter.name}={'float' if parameter.default is float else repr(parameter.default)}"


def signature_of(op: Op[Any]) -> str:
    return f"{op.name}({', '.join(map(_written, inspect.signature(op.build).parameters.values()))})"


def describe_op(op: Op[Any]) -> str:
    gradient = (
        f"Differentiable: netcli gradcheck {op.name}" if op.differentiable else "No gradient."
    )
    samples = [f"  {op.name}({sample})" for sample in op.samples]
    lines = [f"op {signature_of(op)}", "", op.summary, "", gradient]
    return "\n".join([*lines, "Samples, with an array written as its shape:", *samples])


def describe_layer(name: str, function: Callable[..., Any]) -> str:
    lines = [f"layer {name}", "", inspect.getdoc(function) or ""]
    for parameter in parameters_of(function):
        notes = getattr(parameter.annotation, "__metadata__", ())
        meanings = [note.text for note in notes if isinstance(note, Doc)]
        lines.append("  " + ": ".join([_written(parameter), *meanings]))
    return "\n".join(lines)


def page() -> str:
    lines = [PREFACE]
    for family, members in by_family().items():
        lines += [f"## {family.capitalize()}\n", "| op | meaning |", "| --- | --- |"]
        for op in members:
            mark = "" if op.differentiable else " †"
            lines.append(f"| `{signature_of(op)}`{mark} | {' '.join(op.summary.split())} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())

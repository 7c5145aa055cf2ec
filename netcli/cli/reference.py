"""Generate the op and layer references from their declarations."""

import inspect
import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

from netcli.errors import listed
from netcli.graph import Op, registry
from netcli.nn import LAYERS, LOSSES, OPTIMIZERS, SCHEDULES
from netcli.ops.declare import families
from netcli.spec.calls import parameters_of
from netcli.spec.type_schemas import description_of

OPS_PREFACE = """\
# Ops

`make docs` writes this page from the ops' declarations, which `netcli ops` also prints. Each op is
a [layer](model.md#ops-as-layers), a function in a [formula](model.md#formulas), and
`netcli.ops.NAME` in [Python](python.md).

Ops broadcast and take negative axes as NumPy does, and work in float32 and float64. Unlike in
NumPy, an integer array never widens a float one. An op marked † passes back a gradient of zero.
"""
LAYERS_PREFACE = """\
# Layers, losses, optimizers and schedules

`make docs` writes this page from their declarations, which `netcli ops NAME` also prints. The first
argument is the one that a short form such as `dense: 64` gives. An argument with no default is
required. Shapes leave out the batch, and channels come last.
"""

REGISTRIES = {"layer": LAYERS, "loss": LOSSES, "optimizer": OPTIMIZERS, "schedule": SCHEDULES}


def ops_by_family() -> dict[str, list[Op[Any]]]:
    grouped = defaultdict(list)
    for op in sorted(registry.values(), key=lambda op: (families[op], op.name)):
        grouped[families[op].removeprefix("netcli.ops.").replace("_", " ")].append(op)
    return grouped


def _format_parameter(parameter: inspect.Parameter) -> str:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return f"*{parameter.name}"
    if parameter.default is parameter.empty:
        return parameter.name
    return f"{parameter.name}={'float' if parameter.default is float else repr(parameter.default)}"


def signature_of(op: Op[Any]) -> str:
    parameters = inspect.signature(op.build).parameters.values()
    return f"{op.name}({', '.join(map(_format_parameter, parameters))})"


def describe_op(op: Op[Any]) -> str:
    gradient = (
        f"Differentiable: netcli gradcheck {op.name}" if op.differentiable else "No gradient."
    )
    samples = [f"  {op.name}({sample})" for sample in op.samples]
    lines = [f"op {signature_of(op)}", "", op.summary, "", gradient]
    return "\n".join([*lines, "Samples, with an array written as its shape:", *samples])


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [str(choice) for choice in get_args(annotation)]
    return [choice for member in get_args(annotation) for choice in _choices(member)]


def _arguments(function: Callable[..., Any]) -> list[tuple[str, str, str]]:
    """Return each parameter's name, its default as written in a config, and its description."""
    arguments = []
    for each in parameters_of(function):
        parts = [description_of(getattr(each.annotation, "__metadata__", ()))]
        if choices := [c for c in _choices(each.annotation) if f"`{c}`" not in "".join(parts)]:
            parts.append(f"Takes {listed(choices, 'or')}.")
        default = "" if each.default is each.empty else json.dumps(each.default, default=repr)
        arguments.append((each.name, default.strip('"'), " ".join(parts).strip()))
    return arguments


def describe(kind: str, name: str) -> str:
    function = REGISTRIES[kind][name]
    lines = [f"{kind} {name}", "", inspect.getdoc(function) or ""]
    for argument, default, text in _arguments(function):
        lines.append("  " + ": ".join(filter(None, [f"{argument}={default}".rstrip("="), text])))
    return "\n".join(lines)


def layers_page() -> str:
    """Return `docs/layers.md`. An argument that several entries share is described once."""
    lines = [LAYERS_PREFACE]
    for kind, functions in REGISTRIES.items():
        lines += [f"## {kind.capitalize()}{'es' if kind == 'loss' else 's'}\n"]
        lines += [f"| {kind} | arguments | does |", "| --- | --- | --- |"]
        users: dict[tuple[str, str], list[str]] = defaultdict(list)
        for function in sorted(set(functions.values()), key=lambda each: each.__name__.lower()):
            names = [name for name in functions if functions[name] is function]
            arguments = _arguments(function)
            formatted = ", ".join(
                f"`{a}`" + f" ({default})" * bool(default) for a, default, _ in arguments
            )
            summary = " ".join((inspect.getdoc(function) or "").split())
            lines.append(
                f"| {', '.join(f'`{name}`' for name in names)} | {formatted} | {summary} |"
            )
            for argument, _, text in arguments:
                users[argument, text].append(names[0])
        lines += ["", "| argument | of | meaning |", "| --- | --- | --- |"]
        lines += [f"| `{a}` | {', '.join(users[a, text])} | {text} |" for a, text in sorted(users)]
        lines.append("")
    return "\n".join(lines)


def ops_page() -> str:
    lines = [OPS_PREFACE]
    for family, members in ops_by_family().items():
        lines += [f"## {family.capitalize()}\n", "| op | meaning |", "| --- | --- |"]
        for op in members:
            mark = "" if op.differentiable else " †"
            lines.append(f"| `{signature_of(op)}`{mark} | {' '.join(op.summary.split())} |")
        lines.append("")
    return "\n".join(lines)

"""A layer or an optimizer as a config writes it: `relu`, `dense: 64` or `dense: {units: 64}`."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import create_model

from netcli.errors import did_you_mean, listed
from netcli.spec.section import Mistake, Section

Functions = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Call:
    name: str
    function: Callable[..., Any]
    arguments: dict[str, Any]  # all of them, defaults included

    def __call__(self, *inputs: Any) -> Any:
        return self.function(*inputs, **self.arguments)

    def written(self) -> Any:
        return {self.name: self.arguments} if self.arguments else self.name


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those that a config may give."""
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [each for each in parameters if each.kind is not each.POSITIONAL_ONLY]


def long_form(function: Callable[..., Any], written: Any) -> Any:
    """What follows a name, as a mapping of arguments."""
    if written is None or isinstance(written, dict):
        return written or {}
    parameters = parameters_of(function)
    return {parameters[0].name: written} if parameters else written


@functools.cache
def _call_section(name: str, function: Callable[..., Any]) -> type[Section]:
    """Validates `{name: arguments}`, so that the location of an error includes the name."""
    fields: dict[str, Any] = {
        each.name: (
            Any if each.annotation is each.empty else each.annotation,
            ... if each.default is each.empty else each.default,
        )
        for each in parameters_of(function)
    }
    arguments = create_model(name, __base__=Section, **fields)
    arguments.owner, arguments.noun = name, "argument"
    only: dict[str, Any] = {name: (arguments, ...)}
    section = create_model(name, __base__=Section, **only)
    section.owner = name
    return section


def parse_call(written: Any, functions: Functions, kind: str) -> Call:
    """The call of one of `functions`, each of which is a `kind`."""
    mapping = {written: None} if isinstance(written, str) else written
    if not isinstance(mapping, dict) or not mapping:
        example = next(iter(functions))
        raise Mistake(
            f"expected the name of {_a(kind)} here", help=f"write one such as `{example}`"
        )
    name = next((key for key in mapping if key in functions), None)
    if name is None:
        first = next(iter(mapping))
        cure = (
            did_you_mean(first, functions)
            or f"the {kind}s are {listed(sorted(functions), most=40)}"
        )
        label = "if a plugin declares it, add --plugin FILE" if kind == "layer" else ""
        raise Mistake(f"there is no {kind} `{first}`", first, label, cure)
    for other in (key for key in mapping if key != name):
        raise _stray(other, name, functions, kind)
    arguments = long_form(functions[name], mapping[name])
    if not isinstance(arguments, dict):
        raise Mistake(f"{name} takes no arguments", name, help=f"write `{name}` alone")
    validated = _call_section(name, functions[name]).model_validate({name: arguments})
    return Call(name, functions[name], dict(getattr(validated, name)))


def _a(kind: str) -> str:
    return f"an {kind}" if kind[0] in "aeiou" else f"a {kind}"


def _stray(key: str, name: str, functions: Functions, kind: str) -> Mistake:
    if key in functions:
        cure = "give each its own line, starting with `-`" if kind == "layer" else "keep one"
        return Mistake(f"`{name}` and `{key}` stand where one {kind} should", key, help=cure)
    names = [each.name for each in parameters_of(functions[name])]
    if key in names:
        cure = f"arguments go inside: `{name}: {{{key}: ...}}`"
    else:
        cure = did_you_mean(key, [*names, "repeat"] if kind == "layer" else names)
    return Mistake(f"`{key}` cannot stand beside `{name}`", key, help=cure)

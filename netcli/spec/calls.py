"""Parses a call by name in a config: `relu`, `dense: 64` or `dense: {units: 64}`."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import create_model

from netcli.documents.section import FieldError, Section
from netcli.errors import did_you_mean, listed
from netcli.ops.signatures import takes_array

Functions = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Call:
    name: str
    function: Callable[..., Any]
    arguments: dict[str, Any]  # all of them, defaults included

    def __call__(self, *inputs: Any) -> Any:
        return self.function(*inputs, **self.arguments)

    def written(self) -> Any:
        """Return the call in the form that a config uses."""
        return {self.name: self.arguments} if self.arguments else self.name


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Return the parameters that a config can set: all but the positional-only ones."""
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [each for each in parameters if each.kind is not each.POSITIONAL_ONLY]


def long_form(function: Callable[..., Any], written: Any) -> Any:
    """Expand a shorthand argument, such as the `64` of `dense: 64`, to a mapping."""
    if written is None or isinstance(written, dict):
        return written or {}
    firsts = [each for each in parameters_of(function)[:1] if each.kind is not each.KEYWORD_ONLY]
    return {firsts[0].name: written} if firsts else written


@functools.cache
def _call_section(name: str, function: Callable[..., Any]) -> type[Section]:
    """Return a model that validates `{name: arguments}`, so that error paths include the name."""
    fields: dict[str, Any] = {
        each.name: (
            Any if each.annotation is each.empty or takes_array(each) else each.annotation,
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
    """Parse a call to one of `functions`. `kind`, such as "layer", names them in errors."""
    mapping = {written: None} if isinstance(written, str) else written
    if not isinstance(mapping, dict) or not mapping:
        example = next(iter(functions))
        raise FieldError(
            f"expected the name of {_with_article(kind)} here",
            help=f"write one such as `{example}`",
        )
    name = next((key for key in mapping if key in functions), None)
    if name is None:
        raise unknown_name_error(next(iter(mapping)), functions, kind, functions)
    if others := [key for key in mapping if key != name]:
        raise unexpected_key_error(others[0], name, functions, kind, functions)
    arguments = long_form(functions[name], mapping[name])
    if not isinstance(arguments, dict):
        names = listed(_names(functions[name]))
        message = (
            f"{name} takes only named arguments: {names}" if names else f"{name} takes no arguments"
        )
        raise FieldError(
            message, name, inspect.getdoc(functions[name]) or "", f"write `{name}` alone"
        )
    validated = _call_section(name, functions[name]).model_validate({name: arguments})
    return Call(name, functions[name], dict(getattr(validated, name)))


def _with_article(kind: str) -> str:
    return f"an {kind}" if kind[0] in "aeiou" else f"a {kind}"


def _names(function: Callable[..., Any]) -> list[str]:
    return [each.name for each in parameters_of(function)]


def unknown_name_error(
    name: str, functions: Functions, kind: str, known: Collection[str]
) -> FieldError:
    """Return the error for a name that is not among `functions`."""
    owners = [owner for owner in sorted(functions) if name in _names(functions[owner])]
    if owners:
        owner = next((each for each in owners if each in ("adam", "dense")), owners[0])
        hint = f"arguments go inside, as in `{owner}: {{{name}: ...}}`"
    else:
        hint = did_you_mean(name, known) or f"choose among {listed(sorted(functions), most=40)}"
    label = "if a plugin declares it, add --plugin FILE" if kind == "layer" else ""
    return FieldError(f"there is no {kind} `{name}`", name, label, hint)


def unexpected_key_error(
    key: str,
    name: str,
    functions: Functions,
    kind: str,
    known: Collection[str],
    allowed: Collection[str] = (),
) -> FieldError:
    """Return the error for an extra `key` next to `name`. Only `allowed` keys may appear there."""
    if name in functions and key in _names(functions[name]):
        hint = f"arguments go inside: `{name}: {{{key}: ...}}`"
    elif key in known:
        hint = "give each its own line, starting with `-`" if kind == "layer" else "keep one"
        return FieldError(
            f"`{name}` and `{key}` are both given, but one {kind} is expected", key, help=hint
        )
    else:
        meant = {"name": "as", "input": "from", "inputs": "from"}.get(key, key)
        hint = did_you_mean(meant, allowed) or f"if it is an argument, put it inside `{name}`"
    return FieldError(f"`{key}` cannot stand beside `{name}`", key, help=hint)

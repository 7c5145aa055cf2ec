"""Expands blocks, which are lists of items with `$name` placeholders for arguments."""

import ast
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from netcli.errors import InputError, Place, did_you_mean, input_error, listed
from netcli.spec.formula import MAX_CHARACTERS, MAX_DEPTH, calculate, parse_formula
from netcli.spec.located import Located

CountCharacters = Callable[[int, Place | None], None]  # called with a size before it is expanded

_ARGUMENT = re.compile(r"\$([^\W\d]\w*)")


def defaults_of(block: Located) -> dict[str, Located | None]:
    """Return each argument's default, in order, with None for a required argument."""
    arguments = block.get("args")
    if arguments.value is None or arguments.entries:
        return dict(arguments.entries)
    return {str(each.plain()): None for each in arguments.as_list if each.value}


def expand_block(
    name: str, block: Located, given: Located, count_characters: CountCharacters
) -> Located:
    """Return the block's items with the `given` arguments substituted."""
    count_characters(block.get("args").size, given.key_place)
    defaults, arguments = defaults_of(block), given.entries
    takes = f"{name} takes {listed(defaults) or 'no arguments'}"
    if given.value is not None and not isinstance(given.value, dict):
        if not defaults:
            raise input_error(takes, given.place, help=f"write `{name}` alone")
        arguments = {next(iter(defaults)): given}
    for key, value in arguments.items():
        if key not in defaults:
            message, hint = f"{name} has no argument `{key}`", did_you_mean(key, defaults)
            raise input_error(message, value.key_place, label=takes, help=hint)
    values = {}
    for key, default in defaults.items():
        if (found := arguments.get(key, default)) is None:
            raise input_error(f"{name} needs `{key}`", given.key_place, help=f"add `{key}: ...`")
        if found.depth > MAX_DEPTH:
            raise input_error(f"an argument nests at most {MAX_DEPTH} deep", given.key_place)
        values[key] = found
    return _substitute(
        block if isinstance(block.value, list) else block.get("layers"), values, count_characters
    )


def _substitute(
    written: Located, values: Mapping[str, Located], count_characters: CountCharacters
) -> Located:
    if isinstance(written.value, list):
        return replace(
            written, value=[_substitute(each, values, count_characters) for each in written.value]
        )
    if written.entries:
        entries = {
            key: _substitute(each, values, count_characters)
            for key, each in written.entries.items()
        }
        return replace(written, value=entries)
    if not isinstance(text := written.value, str) or not (names := _ARGUMENT.findall(text)):
        return written
    for name in names:
        if name not in values:
            hint = did_you_mean(name, values) or f"add it: `args: {{{name}: DEFAULT}}`"
            raise input_error(f"this block has no argument `{name}`", written.place, help=hint)
        count_characters(values[name].size, written.place)
    if _ARGUMENT.fullmatch(text):
        return replace(values[names[0]], key_place=written.key_place)
    texts = {name: str(values[name].plain())[: MAX_CHARACTERS + 1] for name in set(names)}
    texts = {name: word if word.isidentifier() else f"({word})" for name, word in texts.items()}
    text = _ARGUMENT.sub(lambda match: texts[match[1]], text[: MAX_CHARACTERS + 1])
    formula = replace(written, value=text[: MAX_CHARACTERS + 1])
    with suppress(InputError, ArithmeticError, TypeError):  # `units: 4 * $width` is a number
        return replace(written, value=_number(parse_formula(formula).tree))
    return formula


def _number(part: ast.expr) -> Any:
    match part:
        case ast.Constant(int() | float() as number):
            return number
        case ast.UnaryOp(operation, operand):
            return calculate(operation, _number(operand))
        case ast.BinOp(left, operation, right):
            return calculate(operation, _number(left), _number(right))
    raise TypeError("not plain arithmetic")

"""Converts pydantic's errors to plain messages with source positions, one per mistake."""

import re
from collections import defaultdict

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from netcli.documents.document import MAX_PROBLEMS, Document, Location
from netcli.documents.section import FieldError, UnknownKey
from netcli.errors import Problem, did_you_mean, listed
from netcli.spec.suggestions import hint_for_key

# pydantic puts the member of a union that it was trying into the location.
_UNION_MEMBER = re.compile(r"(constrained-)?(int|float|str|bool)|\w+\[.*\]")

_EXPECTED = {
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "finite_number": "a finite number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "string_type": "text",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "too_short": "a list of at least {min_length}",
    "too_long": "a list of at most {max_length}",
    "string_too_short": "at least {min_length} character long",
    "string_too_long": "at most {max_length} character long",
    "greater_than": "above {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "less_than": "below {lt:,}",
    "less_than_equal": "at most {le:,}",
    "int_parsing_size": "a smaller whole number",
}


def validation_problems(error: ValidationError, document: Document) -> list[Problem]:
    by_location: dict[Location, list[ErrorDetails]] = defaultdict(list)
    for details in error.errors():
        if len(by_location) > 2 * MAX_PROBLEMS:  # a misspelt key takes two locations
            break
        by_location[_location(details)].append(details)
    problems = {where: _problem(where, found, document) for where, found in by_location.items()}
    # A misspelt key is one mistake, though it also leaves the right key missing.
    for location, (details, *_) in by_location.items():
        if details["type"] == "missing" and any(
            other[:-1] == location[:-1] and problem.help.endswith(f"mean `{location[-1]}`?")
            for other, problem in problems.items()
        ):
            del problems[location]
    return list(dict.fromkeys(problems.values()))  # an alias repeats the mistakes of its anchor


def _location(details: ErrorDetails) -> Location:
    location = details["loc"]
    if isinstance(details["input"], UnknownKey):
        return location
    members = [i for i, part in enumerate(location) if _UNION_MEMBER.fullmatch(str(part))]
    return location[: members[0]] if members else location


def _problem(location: Location, found: list[ErrorDetails], document: Document) -> Problem:
    first = found[0]
    names = [part for part in location if isinstance(part, str)] or ["the config"]
    if isinstance(unknown := first["input"], UnknownKey):
        return Problem(
            f"{unknown.owner} has no {unknown.noun} `{names[-1]}`",
            document.key_place(*location),
            f"{unknown.owner} takes {listed(unknown.known) or 'none'}",
            hint_for_key(names[-1], unknown.known),
        )
    if first["type"] == "missing" and len(found) == 1:
        owner = names[-2] if len(names) > 1 else "the config"
        place = document.key_place(*location[:-1])
        return Problem(f"{owner} needs `{names[-1]}`", place, help=f"add `{names[-1]}: ...`")
    if isinstance(mistake := first.get("ctx", {}).get("error"), FieldError):
        at_key = mistake.key and document.key_places.get((*location, mistake.key))
        place = at_key or document.place(*location)
        return Problem(str(mistake), place, mistake.label, mistake.help)
    return _wrong_value(f"`{names[-1]}`" if location else names[0], location, found, document)


def _wrong_value(
    name: str, location: Location, found: list[ErrorDetails], document: Document
) -> Problem:
    # The union member that failed deepest inside the value is most likely the intended one.
    deepest = max(len(details["loc"]) for details in found)
    found = [details for details in found if len(details["loc"]) == deepest]
    # Likewise prefer a member that accepted the type but found the value out of range.
    found = [details for details in found if "_than" in details["type"]] or found
    needs, choices = [], []
    for details in found:
        context = details.get("ctx", {})
        if details["type"] == "literal_error":
            choices += re.findall(r"'(\w+)'", context["expected"])
        elif details["type"] == "value_error":
            return Problem(f"{name} {context['error']}", document.place(*location))
        elif details["type"] == "missing":
            needs.append("one number, or a list of two")
        else:
            needs.append(_EXPECTED.get(details["type"], "another kind of value").format(**context))
    value = found[0]["input"]
    given = _describe(value)
    message = f"{name} must be {listed(dict.fromkeys([*choices, *needs]), 'or')}, but is {given}"
    hint = did_you_mean(str(value), choices)
    if isinstance(value, str) and re.search(r"\w:\S", value):
        hint = "put a space after each colon"
    elif isinstance(value, dict) and found[0]["type"] == "list_type":
        hint = "start each item's line with `- `"
    return Problem(message, document.place(*location), help=hint)


def _describe(value: object) -> str:
    if isinstance(value, list | dict):
        return f"a {'list' if isinstance(value, list) else 'mapping'} of {len(value)}"
    return "empty" if value is None else f"`{str(getattr(value, 'text', value))[:60]}`"

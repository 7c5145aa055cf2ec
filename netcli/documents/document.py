"""Parsing YAML into plain values with their source positions, and writing it back."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import yaml

from netcli.errors import InputError, Place, Problem, input_error, os_cause

Location = tuple[str | int, ...]

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000  # counted after aliases are expanded
MAX_EXPANDED_CHARACTERS = 2_000_000  # after expanding aliases, blocks or repeats
MAX_DEPTH = 50
MAX_PROBLEMS = 100  # each may search every name for a suggestion
MAX_LINE_LENGTH = 1000  # characters of a source line shown in an error

SURROGATE = re.compile("[\ud800-\udfff]")  # a lone surrogate, or an undecoded byte

_TOO_MANY_VALUES = f"a config holds at most {MAX_VALUES:,} values"
_QUOTE_HINT = "inside `{}` or `[]`, put quotes around a formula that has a comma or a `[`"

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Number(float):
    """A number that keeps its spelling, since `010` or `1.50` may turn out to be a label."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class CommandLineText(str):
    """Text from the command line. As a path, it is relative to the working folder."""


@dataclass
class Document:
    """Nested dicts, lists and scalars, with the place of every key and value."""

    value: Any = None
    key_places: dict[Location, Place] = field(default_factory=dict)
    value_places: dict[Location, Place] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)  # errors that did not stop the parser

    def place(self, *location: str | int) -> Place | None:
        """Return the position of the value at `location`, or else of its nearest parent."""
        for length in range(len(location), -1, -1):
            if location[:length] in self.value_places:
                return self.value_places[location[:length]]
        return None

    def key_place(self, *location: str | int) -> Place | None:
        """Return the position of the key at `location`, falling back to `place`."""
        return self.key_places.get(location) or self.place(*location)


def combined_error(problems: Iterable[Problem]) -> InputError:
    """Return an `InputError` with at most `MAX_PROBLEMS` distinct problems.

    Duplicates are dropped, since each use of an alias or a block repeats its errors.
    """
    shown = list(dict.fromkeys(problems))
    if len(shown) > MAX_PROBLEMS:
        shown[MAX_PROBLEMS:] = [Problem(f"only the first {MAX_PROBLEMS} errors are shown")]
    return InputError(*shown)


def read_document(path: Path) -> Document:
    """Read and parse a YAML file."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise input_error(f"cannot read {path}: {os_cause(error)}") from None
    if len(content) > MAX_BYTES:
        raise input_error(f"a config holds at most {MAX_BYTES:,} bytes", Place(str(path)))
    return parse_document(content, str(path))


def parse_document(content: bytes | str, file: str, text_type: type[str] = str) -> Document:
    """Parse YAML. Only numbers and null are typed here; the spec decides what `no` means."""
    try:
        root = yaml.compose(content, Loader=_Loader)
    except _TooManyValues:
        raise input_error(_TOO_MANY_VALUES, Place(file)) from None
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_problem(error, file)) from None
    except yaml.reader.ReaderError as error:
        raise input_error(
            f"this is not UTF-8 text: {error.reason}",
            Place(file, _line_at(content, error.position)),
            help="a config is a YAML file saved as UTF-8",
        ) from None
    except RecursionError:
        raise input_error(f"nested more than {MAX_DEPTH} deep", Place(file)) from None
    converter = _Converter(file, text_type)
    converter.document.value_places[()] = Place(file)
    if root is not None:
        converter.document.value = converter.convert(root, ())
    return converter.document


class _TooManyValues(Exception):
    pass


class _Loader(yaml.BaseLoader):
    """A loader that stops at `MAX_VALUES`, since PyYAML is slow on many tiny values."""

    nodes = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.nodes += index is not None  # keys have no index, and are not counted
        if self.nodes > MAX_VALUES:
            raise _TooManyValues
        return super().compose_node(parent, index)

    def fetch_more_tokens(self) -> None:
        try:
            super().fetch_more_tokens()
        except (ValueError, OverflowError):  # PyYAML raises these for `"\UFFFFFFFF"`
            mark = self.get_mark()
            raise yaml.MarkedYAMLError(None, None, "this code is out of range", mark) from None


class _Dumper(yaml.SafeDumper):
    """A dumper that quotes any text that would be read back as a number, such as `1e3`."""

    def text(self, text: str) -> yaml.ScalarNode:
        """Represent a string. Quote U+0085, or PyYAML would read it back as a line break."""
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if "\x85" in text else None)


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(f"(?:{_NUMBER.pattern})$"), list("-+.0123456789")
)
_Dumper.add_representer(str, _Dumper.text)


def as_yaml(value: Any, is_flow: bool | None = None) -> str:
    return yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, default_flow_style=is_flow, allow_unicode=True
    )


def _line_at(content: bytes | str, position: int) -> int:
    return len(content[: position + 1].splitlines())


def _syntax_problem(error: yaml.MarkedYAMLError, file: str) -> Problem:
    mark = error.problem_mark or error.context_mark
    place = _place(file, mark, mark) if mark else Place(file)
    context = error.context or ""
    if error.context_mark and error.context_mark.line != place.line - 1:
        context += f" that starts on line {error.context_mark.line + 1}"
    if "\t" in place.text:
        hint = "this line has a tab; YAML takes only spaces"
    elif place.text.startswith("---"):
        return Problem("a config is one YAML document", place, help="remove this `---`")
    elif re.search(r"[{\[].*\w(\([^)]*)?\[", place.text[: place.column]):
        hint = _QUOTE_HINT
    else:
        hint = "check the indentation, the brackets, and that a space follows each colon"
    return Problem(f"this is not valid YAML: {error.problem}", place, context, hint)


def _name(key: yaml.Node) -> object:
    return key.value if isinstance(key, yaml.ScalarNode) else key


def _unclosed_formula(child: Any) -> yaml.ScalarNode | None:
    """Return the last value of a pair or mapping if it is unquoted and has an unclosed `(`."""
    if isinstance(child, yaml.MappingNode) and child.value:
        child = child.value[-1]
    value = child[1] if isinstance(child, tuple) else None
    is_plain = isinstance(value, yaml.ScalarNode) and value.style is None
    return value if value and is_plain and value.value.count("(") > value.value.count(")") else None


def _place(file: str, start: Any, end: Any) -> Place:
    if start.column >= MAX_LINE_LENGTH:
        return Place(file, start.line + 1, start.column + 1)
    buffer: str = start.buffer or ""
    line_start = buffer.rfind("\n", 0, start.pointer) + 1
    line = buffer[line_start : line_start + MAX_LINE_LENGTH].partition("\n")[0].strip("\0\r\ufeff")
    stop = min(end.column, MAX_LINE_LENGTH) if end.line == start.line else len(line)
    return Place(file, start.line + 1, start.column + 1, max(1, stop - start.column), line)


@dataclass
class _Converter:
    """Converts PyYAML's nodes into a `Document`, and enforces the size limits."""

    file: str
    text_type: type[str]
    document: Document = field(default_factory=Document)
    merges: int = 0
    characters: int = 0

    def convert(self, node: yaml.Node, location: Location) -> Any:
        place = self.place(node)
        if len(location) > MAX_DEPTH:
            raise input_error(f"nested more than {MAX_DEPTH} deep", place)
        if len(self.document.value_places) > MAX_VALUES:
            raise input_error(_TOO_MANY_VALUES, place)
        if location:
            self.document.value_places[location] = place
        if not node.tag.endswith((":str", ":seq", ":map")):
            self.report(Problem("YAML tags are not allowed", place, help="remove the tag"))
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, location)
        if isinstance(node, yaml.SequenceNode):
            items = self.rejoin_formulas(node.value) if node.flow_style else node.value
            return [self.convert(item, (*location, i)) for i, item in enumerate(items)]
        assert isinstance(node, yaml.ScalarNode)
        return self.scalar(node)

    def mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in self.entries(node, len(location)):
            inner = (*location, key.value)
            if not isinstance(key, yaml.ScalarNode):
                self.report(Problem("a key must be a name", self.place(key)))
            elif key.value in result:
                self.report(
                    Problem(
                        f"`{key.value}` is given twice",
                        self.place(key),
                        f"first given on line {self.document.key_places[inner].line}",
                        "keep one of the two, or merge them",
                    )
                )
            else:
                self.document.key_places[inner] = self.place(key)
                result[self.text(key)] = self.convert(value, inner)
        return result

    def entries(self, node: yaml.MappingNode, depth: int) -> list[tuple[yaml.Node, yaml.Node]]:
        """Return a mapping's own pairs, then the pairs merged by `<<` that it does not override."""
        pairs = self.rejoin_formulas(node.value) if node.flow_style else node.value
        own = [(key, value) for key, value in pairs if key.value != "<<"]
        merged = [(key, value) for key, value in node.value if key.value == "<<"]
        seen = {_name(key) for key, _ in own}
        for key, value in merged:
            for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                self.merges += 1
                if depth > MAX_DEPTH or self.merges > MAX_VALUES:
                    raise input_error("`<<` merges too much, or merges itself", self.place(key))
                if not isinstance(other, yaml.MappingNode):
                    raise input_error("`<<` merges a mapping, as in `<<: *name`", self.place(key))
                self.count(other.end_mark.index - other.start_mark.index, key)
                new = [x for x in self.entries(other, depth + 1) if _name(x[0]) not in seen]
                seen.update(_name(name) for name, _ in new)
                own += new
        return own

    def rejoin_formulas(self, children: list[Any]) -> list[Any]:
        """Report and rejoin formulas that YAML split at a comma inside `{}` or `[]`."""
        kept: list[Any] = []
        for child in children:
            piece = child[0] if isinstance(child, tuple) and not child[1].value else child
            formula = _unclosed_formula(kept[-1]) if kept else None
            if formula and isinstance(piece, yaml.ScalarNode):
                problem = Problem(
                    "YAML splits this formula at its comma", self.place(formula), help=_QUOTE_HINT
                )
                self.report(problem)
                formula.value += f", {piece.value}"
            else:
                kept.append(child)
        return kept

    def scalar(self, node: yaml.ScalarNode) -> Any:
        text = self.text(node)
        if node.style is None:  # not quoted
            if text in ("", "~", "null"):
                return None
            if _INTEGER.fullmatch(text):
                return int(text)
            if _NUMBER.fullmatch(text) and math.isfinite(float(text)):  # JSON has no infinity
                return Number(text)
        return self.text_type(text)

    def text(self, node: yaml.ScalarNode) -> str:
        text: str = node.value
        self.count(len(text), node)
        if SURROGATE.search(text):
            hint = "write the character itself, or its whole code, as in `\\U0001F600`"
            raise input_error("this escape is only half a character", self.place(node), help=hint)
        return text

    def count(self, characters: int, node: yaml.Node) -> None:
        self.characters += characters
        if self.characters > MAX_EXPANDED_CHARACTERS:
            limit = MAX_EXPANDED_CHARACTERS
            message = f"a config holds at most {limit:,} characters, with aliases expanded"
            raise input_error(message, self.place(node))

    def report(self, problem: Problem) -> None:
        self.document.problems.append(problem)
        if len(self.document.problems) > MAX_PROBLEMS:
            raise combined_error(self.document.problems)

    def place(self, node: yaml.Node) -> Place:
        return _place(self.file, node.start_mark, node.end_mark)

"""The base class of config sections, and the field types that they share."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    PlainSerializer,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema

from netcli.documents.document import CommandLineText, Number

REF_PLACEHOLDER = "defined"  # a placeholder for `$ref`, which pydantic would try to resolve


@dataclass(frozen=True)
class UnknownKey:
    """A placeholder for an unknown key's value, so that its error can list the known keys."""

    owner: str
    noun: str
    known: tuple[str, ...]


class FieldError(ValueError):
    """A validation error with its own message, optionally about one `key` of the section."""

    def __init__(
        self, message: str, key: str | None = None, label: str = "", help: str = ""
    ) -> None:
        super().__init__(message)
        self.key, self.label, self.help = key, label, help


class Section(BaseModel):
    """A config mapping that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    owner: ClassVar[str]  # what errors call this section
    noun: ClassVar[str] = "key"

    @model_validator(mode="before")
    @classmethod
    def _mark_unknown_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        known = tuple(cls.model_fields)
        unknown = UnknownKey(cls.owner, cls.noun, known)
        return {key: item if key in known else unknown for key, item in value.items()}


def _written_text(value: Any) -> Any:
    if isinstance(value, Number):
        return value.text
    return str(value) if isinstance(value, int) else value


def _label(value: Any) -> Any:
    if value is None or isinstance(value, dict | list):
        kind = "a list" if isinstance(value, list) else "a mapping"
        kind, example = ("no value", "null") if value is None else (kind, "?")
        raise FieldError(
            f"expected text here, but YAML reads this as {kind}",
            help=f'put the text in quotes, as in `"{example}"`',
        )
    return _written_text(value)


def _column(value: Any) -> Any:
    if not isinstance(value, int | str | Number):
        raise ValueError("must be a column's name or position")
    return value if isinstance(value, int) else _written_text(value)


def _path(value: Any) -> Any:
    if not isinstance(text := _written_text(value), str | Path) or "\0" in str(text):
        raise ValueError("must be a path")
    path = Path(text)
    # `~$book.csv` is an ordinary name if there is no such user, which Windows does not check.
    with suppress(RuntimeError):
        if (first := Path(*path.parts[:1])).name == "~" or first.expanduser().exists():
            path = path.expanduser()
    return path.absolute() if isinstance(value, CommandLineText) else path


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class _OneOrMore(BeforeValidator):
    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        array_schema = handler(core)
        return {"anyOf": [array_schema["items"], array_schema]}


def schema_ref(name: str) -> WithJsonSchema:
    """Annotate a field whose JSON schema is one of the definitions that `schema.py` adds."""
    return WithJsonSchema({REF_PLACEHOLDER: name})


_ANY_TEXT = WithJsonSchema({"type": ["string", "number", "boolean"]})  # editors type `no` as bool

Label = Annotated[str, BeforeValidator(_label), _ANY_TEXT]
Column = Annotated[int | str, BeforeValidator(_column), _ANY_TEXT]  # an integer is a position
# Paths are stored with `/`, which works on every system.
FilePath = Annotated[Path, BeforeValidator(_path), PlainSerializer(Path.as_posix, when_used="json")]
OneOrMore = _OneOrMore(_as_list)

"""Where rows come from: the sources that `data` and `--data` can name."""

import string
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    InstanceOf,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from netcli.documents.section import Column, FieldError, FilePath, Label, OneOrMore, Section
from netcli.errors import quoted
from netcli.nn.declare import Doc
from netcli.readers.quotes import NO_QUOTE
from netcli.readers.table import TableFile
from netcli.readers.wide import Wide

Shape = Annotated[tuple[PositiveInt, ...], OneOrMore, Field(min_length=1, max_length=8)]
Labels = dict[str, Label] | None  # None inherits from the training source; `{}` renames nothing


def _text_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise FieldError(
            f"there is no text encoding {quoted(name)}",
            help="give one of Python's names, such as `utf-8`, `cp1252` or `shift_jis`",
        ) from None
    return name


def _header_rows(value: Any, parse: ValidatorFunctionWrapHandler) -> Any:
    try:
        return parse(value)
    except ValidationError:
        raise FieldError(
            f"`header` must be true, false or a number of rows, not {quoted(str(value))}",
            help="`header: true` takes the names from the first row",
        ) from None


def _quote(text: str) -> str:
    if text != NO_QUOTE and (len(text) != 1 or text not in set(string.punctuation) - {"\\"}):
        raise FieldError(
            f"{quoted(text)} cannot be a `quote`", help='give a mark such as `"\'"`, or `none`'
        )
    return text


class FileSource(Section):
    """One file: a table, a text, an `.npy` or an `.npz`; or a folder of tables, images or texts."""

    owner = "a data file"

    path: Annotated[FilePath, Doc("The file or folder, or a glob of tables such as `parts/*.csv`.")]
    separator: Annotated[
        Annotated[str, Field(min_length=1, max_length=1)] | None,
        Doc(
            "The character between cells. By default it is detected among comma, semicolon, tab "
            "and `|`."
        ),
    ] = None
    header: Annotated[
        bool | Annotated[int, Field(ge=2)] | None,
        WrapValidator(_header_rows),
        Doc(
            "Whether the first row names the columns, or how many rows do. By default it is "
            "detected; in doubt, netcli stops and asks."
        ),
    ] = None
    skip: Annotated[
        NonNegativeInt, Doc("Lines to pass over first. A clear title is skipped anyway.")
    ] = 0
    footer: Annotated[
        NonNegativeInt | None,
        Doc("Rows to leave out at the end. By default those that are clearly totals or notes."),
    ] = None
    quote: Annotated[
        Annotated[str, AfterValidator(_quote)] | None,
        Doc(
            "The character around cells, or `none` to read quotation marks as text. By default it "
            "is detected."
        ),
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None,
        Doc("The decimal mark; the other then marks thousands. By default it is detected."),
    ] = None
    sheet: Annotated[
        Column | None,
        Doc(
            "A sheet's name, or its position from 0. By default the first visible one with a table."
        ),
    ] = None
    encoding: Annotated[
        Annotated[Label, AfterValidator(_text_encoding)] | None,
        Doc("The encoding of the text, such as `utf-8` or `cp1251`. By default it is detected."),
    ] = None
    labels: Annotated[
        Labels, Doc("Renames target values. By default as for the training source.")
    ] = None
    wide: Annotated[
        Wide | None,
        Doc(
            "Reads each of the `columns`, or of the `rows`, as a series. They become the columns "
            "`series`, `value` and, for rows, `time`."
        ),
    ] = None
    keep: Annotated[
        Annotated[tuple[Column, ...], OneOrMore],
        Doc("With `wide`, the columns that hold no values, such as the dates or the names."),
    ] = ()

    @property
    def table_options(self) -> list[str]:
        """The names of the table options that are set."""
        options = ("separator", "header", "skip", "footer", "quote", "decimal", "wide", "keep")
        return [o for o in options if getattr(self, o)] + ["sheet"] * (self.sheet is not None)


@dataclass(frozen=True, eq=False)
class InMemory:
    """Data from Python: a data frame, an array (like `.npy`) or named arrays (like `.npz`).

    A request to the server gives a `table` that is already open.
    """

    frame: Any = None
    array: Any = None
    named: dict[str, Any] | None = None
    table: TableFile | None = None


class MemorySource(FileSource):
    """Rows from Python. A run records only their `path`, which is a label like `<train data>`."""

    content: InstanceOf[InMemory] = Field(exclude=True)


class PairSource(Section):
    """Inputs and targets in a file each, IDX or `.npy`; or folders of images and of masks."""

    owner = "a pair of data files"

    inputs: Annotated[FilePath, Doc("The array of inputs, or a folder of images.")]
    targets: Annotated[
        FilePath | None, Doc("The array of targets or the folder of masks, if there are any.")
    ] = None
    labels: Annotated[
        Labels, Doc("Renames target values. By default as for the training source.")
    ] = None


class RandomRows(Section):
    """Normal inputs, with uniform classes or, without `classes`, a normal target."""

    owner = "random"

    rows: Annotated[PositiveInt, Doc("How many rows to make.")]
    shape: Annotated[Shape, Doc("The shape of each row.")]
    classes: Annotated[
        Annotated[int, Field(ge=2)] | None, Doc("How many classes the target has.")
    ] = None


class RandomSource(Section):
    """Made-up rows, for benchmarks."""

    owner = "a random source"

    random: Annotated[RandomRows, Doc("What to make up.")]


Source = FileSource | PairSource | RandomSource


def paths_of(source: Source) -> dict[str, Path]:
    """Return the files and folders that a source names, by their keys."""
    return {key: value for key, value in source if isinstance(value, Path)}


def parse_source(value: Any) -> Source:
    """Parse a source, choosing its kind from the keys of `value`."""
    if not isinstance(value, dict):
        return FileSource.model_validate({"path": value})
    if "random" in value:
        return RandomSource.model_validate(value)
    if "path" not in value and value.keys() & {"inputs", "targets"}:
        return PairSource.model_validate(value)
    return FileSource.model_validate(value)

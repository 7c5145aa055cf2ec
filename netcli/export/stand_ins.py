"""What an exported script has in place of libraries that may not be installed where it runs."""

import codecs
import importlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from netcli.readers.column import Cells
from netcli.readers.records import Records
from netcli.readers.table import TableOptions
from netcli.readers.text import WESTERN, detect_encoding


class LazyModule:
    """A library that is imported on first use, since only some formats need it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self._name), attribute)


class PlainModel:
    """Holds fields, as a pydantic model does. They were validated before the export."""

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return ((name, value) for name, value in vars(self).items() if not name.startswith("_"))

    @classmethod
    def model_construct(cls, **fields: Any) -> Self:
        return cls(**fields)

    def model_copy(self, update: dict[str, Any]) -> Self:
        return self.model_construct(**dict(iter(self)) | update)


def split_with_csv(
    head: dict[int, Cells], as_text: Collection[int], options: TableOptions
) -> tuple[dict[int, Cells], Callable[[Records], dict[int, Cells]]]:
    """Split every block of a file as the first was, without Polars."""
    return head, lambda block: block.columns(list(head))


def keep_text(options: TableOptions) -> Callable[[int, Cells], Cells]:
    """Leave the cells of several files as they were split, without Polars."""
    return lambda _, cells: cells


def guess_encoding(content: bytes) -> str | None:
    """Without chardet, text that is not Unicode is in the training data's encoding, or Western."""
    with suppress(ImportError):
        return detect_encoding(content)
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in content:
        return "utf-16-be" if content.index(b"\0") % 2 == 0 else "utf-16-le"
    try:
        codecs.utf_8_decode(content)
    except UnicodeDecodeError:
        return WESTERN
    return "utf-8"


@contextmanager
def without_extras(*arguments: object) -> Iterator[None]:
    """Let a failed import name its own library, rather than one of netcli's extras."""
    yield

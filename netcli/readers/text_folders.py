"""Reading a folder of text files as a table with the columns `path`, `text` and `class`."""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from netcli.errors import InputError, Place, counted, input_error, listed
from netcli.readers.column import Column, DocumentCells, factorize
from netcli.readers.files import read_bytes
from netcli.readers.folders import (
    FolderContents,
    class_of,
    class_warnings,
    list_folder,
    listed_names,
    require_classes,
)
from netcli.readers.packed_texts import Allocate, TextCollector, take_texts
from netcli.readers.text import FIRST_BLOCK_BYTES, TextFile, detect_encoding, is_unicode, normalise

TEXT_HEADER = ("path", "text", "class")
TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst", ".tex", ".eml", ".html", ".htm")
OTHER_DOCUMENT_SUFFIXES = (".doc", ".docx", ".msg", ".odt", ".pdf", ".rtf")
UNLABELLED_NAMES = frozenset({"unsup", "unsupervised", "unlabeled", "unlabelled"})
MIN_TEXTS_AN_IMAGE = 4  # with fewer, the texts may be the images' captions or boxes
MIN_TEXT_FRACTION = 0.25  # of the files that are not images
MAX_STRAY_READMES = 8  # more may be the very texts to classify
MAX_CONTROL_FRACTION = 0.05  # of a text's characters; random bytes have a tenth

_FORMAT_SUFFIX = re.compile(r"\.([a-z][a-z0-9]{0,7}|7z)")  # unlike `.2001` or a hash
_ABOUT_THE_DATA = re.compile(r"(read.?me|licen[cs]e|copying|changelog|citation)(\..*)?")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


class TextTable(NamedTuple):
    columns: list[Column]  # those of `TEXT_HEADER`, perhaps without the class
    encoding: str | None  # the code page of the files that are not Unicode, if they share one
    warnings: list[str]
    decisions: list[str]


def is_text_name(name: str) -> bool:
    """Whether a file is named as a text is, or has no suffix that names a format."""
    suffix = PurePosixPath(name.lower()).suffix
    return suffix in TEXT_SUFFIXES or not _FORMAT_SUFFIX.fullmatch(suffix)


def text_names(contents: FolderContents) -> list[str]:
    """Return the text files, without any READMEs and licences that stand among them."""
    names = list(filter(is_text_name, contents.others))
    rest = [x for x in names if not _ABOUT_THE_DATA.fullmatch(x.rpartition("/")[2].lower())]
    return names if len(names) - len(rest) > max(len(rest), MAX_STRAY_READMES) else rest


def holds_texts(contents: FolderContents) -> bool:
    """Whether a folder is one of texts, and not of images or of tables with a note or two."""
    count = len(text_names(contents))
    is_common = count >= MIN_TEXT_FRACTION * len(contents.others)
    return is_common and count > max(MIN_TEXTS_AN_IMAGE * len(contents.images), 1)


def is_text_folder(path: Path) -> bool:
    return path.is_dir() and holds_texts(list_folder(path))


def read_text_folder(
    path: Path,
    needs_classes: bool | None,
    encoding: str | None,
    trained_encoding: str | None,
    allocate: Allocate | None = None,
) -> TextTable:
    """Return a row for each text file. `path` may also be one file.

    If `needs_classes` is None, there is a column of classes only if there are folders for them.
    """
    is_folder = path.is_dir()
    contents = list_folder(path) if is_folder else FolderContents(others=[path.name])
    names = text_names(contents) if is_folder else contents.others
    skipped = sorted({*contents.images, *contents.others, *contents.hidden} - set(names))
    if not names:
        raise input_error(
            "this folder has no texts" + (f", only {listed_names(skipped)}" if skipped else ""),
            Place(str(path)),
            help=f"a folder is read for {listed(TEXT_SUFFIXES)} files, and those with no suffix; "
            "for other data, name the file",
        )
    warnings, decisions = _describe_skipped(skipped)
    if needs_classes is None:
        needs_classes = len({class_of(name) for name in names if "/" in name}) > 1
    if needs_classes:
        unlabelled = {x for x in map(class_of, names) if x.lower() in UNLABELLED_NAMES}
        loose = [name for name in names if "/" not in name]
        names = [name for name in names if "/" in name and class_of(name) not in unlabelled]
        require_classes(names, path, "text")
        decisions += _describe_unlabelled(sorted(unlabelled), loose)
        contents = FolderContents(folders=[x for x in contents.folders if x not in unlabelled])
    collector, indices = TextCollector(allocate), dict[str, int]()
    unread: dict[str, str | None] = dict.fromkeys(names)
    code_pages: Counter[str] = Counter()
    root = path if is_folder else path.parent
    for name, text, code_page in _decode(root, names, encoding, trained_encoding):
        if text:
            del unread[name]
            indices[name] = collector.count
            collector.extend([text])
            code_pages.update([code_page] if code_page else [])
        else:
            unread[name] = text
    if not (kept := [name for name in names if name in indices]):
        subject = "every file in this folder is" if is_folder else "this file is"
        raise input_error(f"{subject} empty, or is not text", Place(str(path)))
    warnings += _describe_unread(unread)
    warnings += class_warnings(contents, kept, "text") if needs_classes else ()
    if code_pages and not encoding:
        found = listed(f"{counted(count, 'file')} as {name}" for name, count in code_pages.items())
        decisions.append(f"{found}; `encoding` names another")
    paths = Column.from_texts(kept, "path", str(path))
    texts = take_texts(collector.texts(), np.array([indices[name] for name in kept]))
    cells = DocumentCells(*factorize(texts))
    columns = [paths, Column("text", str(path), cells, paths.lines)]
    if needs_classes:
        columns.append(Column.from_texts([*map(class_of, kept)], "class", str(path)))
    shared = next(iter(code_pages)) if len(code_pages) == 1 else None
    return TextTable(columns, shared, warnings, decisions)


def _decode(
    root: Path, names: Sequence[str], encoding: str | None, trained_encoding: str | None
) -> Iterator[tuple[str, str | None, str | None]]:
    """Yield each readable file's name, its text or None if it is binary, and any code page."""
    undecoded: dict[str, dict[str, bytes]] = defaultdict(dict)  # by folder
    for name in filter(lambda name: not (root / name).is_fifo(), names):
        path = root / name
        content = b"" if path.is_file() and not path.stat().st_size else read_bytes(path)
        text = None
        with suppress(UnicodeDecodeError):
            text = _document(name, content.decode("utf-8-sig"), content)
        if text is None:
            undecoded[name.rpartition("/")[0]][name] = content
        else:
            yield name, text, None
    for files in undecoded.values():
        # One short text fits many code pages, so a folder's files are judged together.
        legacy = {name: x for name, x in files.items() if _may_be_in_code_page(x)}
        sample = b"\n".join(legacy.values())[:FIRST_BLOCK_BYTES]
        shared = encoding or trained_encoding or (detect_encoding(sample) if sample else None)
        for name, content in files.items():
            for own in dict.fromkeys([shared if name in legacy else encoding, None]):
                with suppress(InputError):
                    text = (file := TextFile(root / name, own)).read()
                    is_legacy = file.encoding and not is_unicode(file.encoding)
                    yield name, _document(name, text, content), file.encoding if is_legacy else None
                    break


def _may_be_in_code_page(content: bytes) -> bool:
    has_mark = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return not has_mark and b"\0" not in content and not _is_binary(content.decode("latin-1"))


def _is_binary(text: str) -> bool:
    return len(_CONTROL.findall(text)) > max(MAX_CONTROL_FRACTION * len(text), 1)


def _document(name: str, text: str, content: bytes) -> str | None:
    if _is_binary(text):
        return None
    if name.lower().endswith(".eml"):
        text = _subject_and_body(content) or text
    return normalise(text.replace("\0", "")).strip()


def _subject_and_body(content: bytes) -> str:
    """Return what a reader of an email sees, or nothing if it is not a well-formed one."""
    from email import message_from_bytes, policy

    with suppress(Exception):  # a malformed header raises many kinds
        message = message_from_bytes(content, policy=policy.default)
        if (body := message.get_body(("plain", "html"))) is not None and message.keys():
            charset = body.get_content_charset() or "utf-8"
            payload = body.get_payload(decode=True)
            assert isinstance(payload, bytes)
            return f"{message['subject'] or ''}\n\n{payload.decode(charset)}"
    return ""


def _describe_skipped(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the warnings and the decisions about files that are not named as texts are."""
    warnings, decisions = [], []
    if unread := [name for name in names if name.lower().endswith(OTHER_DOCUMENT_SUFFIXES)]:
        warnings.append(
            f"skipped {counted(len(unread), 'document')} in other formats: "
            f"{listed_names(unread)}; save such files as plain text"
        )
    if others := sorted(set(names) - set(unread)):
        count = counted(len(others), "file or folder", "files or folders")
        decisions.append(f"skipped {count} as hidden, READMEs or not texts: {listed_names(others)}")
    return warnings, decisions


def _describe_unlabelled(folders: Sequence[str], loose: Sequence[str]) -> Iterator[str]:
    if folders:
        yield f"skipped {listed_names(folders)}, whose texts have no class; rename it if it is one"
    if loose:
        count = counted(len(loose), "text")
        yield f"skipped {count} outside any class folder: {listed_names(loose)}"


def _describe_unread(texts: Mapping[str, str | None]) -> Iterator[str]:
    for noun, value in (("empty file", ""), ("binary file", None)):
        if names := [name for name, text in texts.items() if text == value]:
            yield f"skipped {counted(len(names), noun)}: {listed_names(names)}"

"""Finding the files of a table that is given as a folder or a glob."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from netcli.errors import Place, input_error, quoted
from netcli.readers.files import DOCUMENT_NAME, is_system_name, suffix_of
from netcli.readers.folder_layouts import SPLIT_WORDS, words_of
from netcli.readers.folders import IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES, FolderContents
from netcli.readers.globs import glob_matches, glob_root, is_glob
from netcli.readers.json_tables import clean_text
from netcli.readers.text_folders import holds_texts

PARQUET_SUFFIXES = (".parquet", ".pq")
FOLDER_SUFFIXES = (".csv", ".tsv", ".tab", *PARQUET_SUFFIXES)  # a glob may match any others
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

_ROLE_WORDS = {**SPLIT_WORDS, "submission": {"submission", "submissions"}}


def table_files(path: Path) -> list[Path]:
    """Return the files of a folder or glob of tables, in order; none for any other path."""
    if is_glob(path):
        found = {file for match in glob_matches(path) for file in _matched_files(match)}
    else:
        found = set(_folder_tables(path))
    root = glob_root(path)
    names = (file.relative_to(root) for file in found)
    return [root / name for name in sorted(filter(_is_data, names), key=_natural_key)]


def is_joined_source(path: Path) -> bool:
    """Whether a path is a folder of tables, or a glob, even one that matches nothing."""
    return is_glob(path) or bool(table_files(path))


def partition_keys(name: str) -> dict[str, str]:
    """Return the Hive partitions in a file's relative path, such as `year=2024/part-0.csv`."""
    pairs = (folder.partition("=") for folder in name.split("/")[:-1])
    return {
        clean_text(unquote(key)): "" if value == HIVE_NULL else clean_text(unquote(value))
        for key, equals, value in pairs
        if key and equals
    }


def check_joinable(path: Path, names: Sequence[str]) -> None:
    """Raise if joining these files would leak held-out rows, or repeat rows."""
    root, place = glob_root(path), Place(str(path))
    by_role = {_role(name): name for name in reversed(names)}
    if root != path:  # a glob is also the way to join files that have such a word by chance
        by_role.pop("", None)
    if len(by_role) > 1:
        first, second, *_ = (by_role[role] for role in (*_ROLE_WORDS, "") if role in by_role)
        raise input_error(
            f"{quoted(first)} and {quoted(second)} look like different splits, so joining them "
            "could leak held-out rows",
            place,
            help=f"name one split's file, folder or glob, such as {root / first.split('/')[0]}; "
            "`train`, `validation` and `test` each take their own",
        )
    if (root / "_delta_log").is_dir():
        message = "this is a Delta Lake table, whose files also hold its deleted and replaced rows"
        raise input_error(message, place, help="export it as plain Parquet files")
    by_format = {suffix_of(root / name) in PARQUET_SUFFIXES: name for name in reversed(names)}
    if root == path and len(by_format) > 1:
        raise input_error(
            f"this folder holds both {quoted(by_format[True])} and {quoted(by_format[False])}, "
            "which may be the same rows in two formats",
            place,
            help=f"choose the files with a glob, such as {path / '*.parquet'}",
        )


def _matched_files(match: Path) -> list[Path]:
    if match.is_dir():
        return _folder_tables(match)
    return [] if DOCUMENT_NAME.match(match.name) else [match]


def _folder_tables(folder: Path) -> list[Path]:
    """Return the tables at any depth of a folder, unless it is one of images or of texts."""
    names = []
    for file in _walk(folder):
        if file.name.lower().endswith(IMAGE_SUFFIXES + OTHER_IMAGE_SUFFIXES):
            return []
        names.append(file.relative_to(folder))
    names = list(filter(_is_data, names))
    if holds_texts(FolderContents(others=[name.as_posix() for name in names])):
        return []
    return [folder / name for name in names if suffix_of(folder / name) in FOLDER_SUFFIXES]


def _walk(root: Path) -> Iterator[Path]:
    """Yield the files lazily, unlike `list_folder`, so that a folder of images is left at once."""

    def refuse(error: OSError) -> None:
        if os.path.isdir(error.filename):  # noqa: PTH112 (it never raises)
            raise input_error(f"cannot read {error.filename}: {error.strerror}")

    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        if any(x.is_relative_to(root) and x.samefile(folder) for x in Path(folder).parents):
            folders.clear()  # a link that leads back up
            continue
        folders[:] = [x for x in folders if not (is_system_name(x) or _is_run(Path(folder, x)))]
        yield from (Path(folder, name) for name in files if not is_system_name(name))


def _is_run(folder: Path) -> bool:
    """Whether netcli trains in a folder, whose `metrics.csv` is then no part of the data."""
    return all((folder / name).is_file() for name in ("config.yaml", "metrics.csv"))


def _is_data(name: Path) -> bool:
    """Whether a relative path is neither hidden nor a writer's own, as `_SUCCESS` is."""
    is_hidden = any(is_system_name(x) or (x[0] == "_" and "=" not in x) for x in name.parts)
    return not is_hidden and name.suffix not in (".crc", ".md5")


def _natural_key(name: Path) -> tuple[list[list[str | int]], str]:
    """Order `part-2` before `part-10`, whatever the system's case rules and form of accents."""
    text = unicodedata.normalize("NFC", name.as_posix())
    parts = (re.split(r"([0-9]+)", part) for part in text.casefold().split("/"))
    return [[int(x) if at % 2 else x for at, x in enumerate(part)] for part in parts], text


def _role(name: str) -> str:
    """Return the split that a relative path names, if any. A file's name outranks its folder's."""
    words = (word.removesuffix("data") for word in reversed(words_of(name)))
    return next((role for x in words for role, own in _ROLE_WORDS.items() if x in own), "")

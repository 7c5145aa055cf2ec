"""Reading a folder of images as a table with the columns `path` and `class`."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.readers.column import Column
from netcli.readers.files import is_system_name, read_bytes

FORMATS = {  # by Pillow's names; it reads many more, some by running other programs
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "PPM": (".ppm", ".pgm", ".pbm"),
}
IMAGE_SUFFIXES = tuple(suffix for suffixes in FORMATS.values() for suffix in suffixes)
MAX_PIXELS = 120_000_000  # in a file, and in a `shape`
OTHER_IMAGE_SUFFIXES = (".avif", ".cr2", ".dcm", ".dng", ".heic", ".heif", ".jp2", ".nef", ".svg")
SPLIT_NAMES = frozenset({"train", "training", "val", "valid", "validation", "test", "testing"})
NO_TARGET_HINT = "a `loss` formula trains without a target"


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_image_source(path: Path) -> bool:
    return path.is_dir() or is_image_name(path.name)


def image_paths(source: str, texts: Sequence[str]) -> list[Path]:
    """Resolve paths from a folder, or from beside a table, which may have come from Windows."""
    if Path(source).is_dir():
        return [Path(source, text) for text in texts]
    folder = Path(source).parent
    return [folder / text.replace("\\", "/") for text in texts]


@dataclass(frozen=True)
class FolderContents:
    """What a folder holds at any depth, as sorted paths relative to it, with `/` between parts."""

    images: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # the other files
    hidden: list[str] = field(default_factory=list)  # with links that lead back up


class FolderTable(NamedTuple):
    paths: Column
    classes: Column
    warnings: list[str]
    decisions: list[str]


def list_folder(root: Path) -> FolderContents:
    contents = FolderContents()
    _add_entries(contents, root, "", ancestors=())
    return contents


def read_folder(path: Path, needs_classes: bool) -> FolderTable:
    """Return each image's path and its class. `path` may also be one image.

    An image's class is the name of the folder just under `path` that holds it.
    """
    if not path.exists():
        read_bytes(path)  # raises, with a suggestion
    contents = list_folder(path) if path.is_dir() else FolderContents([path.name])
    names, skipped = contents.images, sorted(contents.others + contents.hidden)
    if not names:
        raise input_error(
            "this folder has no images" + (f", only {_listed(skipped)}" if skipped else ""),
            Place(str(path)),
            help=f"a folder is read for {listed(FORMATS)} files; for other data, name the file",
        )
    warnings, decisions = [], []
    if unread := [name for name in contents.others if name.lower().endswith(OTHER_IMAGE_SUFFIXES)]:
        warnings.append(
            f"skipped {counted(len(unread), 'image')} in other formats: {_listed(unread)}; "
            "convert such files to PNG or JPEG"
        )
    if skipped := sorted(set(skipped) - set(unread)):
        count = counted(len(skipped), "file or folder", "files or folders")
        decisions.append(f"skipped {count} as hidden or not images: {_listed(skipped)}")
    if needs_classes:
        names = [name for name in names if "/" in name]
        _require_classes(names, path)
        warnings += _class_warnings(contents, names)
    return FolderTable(
        Column.from_texts(names, "path", str(path)),
        Column.from_texts([*map(_class_of, names)], "class", str(path)),
        warnings,
        decisions,
    )


def _add_entries(
    contents: FolderContents, folder: Path, prefix: str, ancestors: tuple[Path, ...]
) -> None:
    ancestors = (*ancestors, folder.resolve())
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        raise input_error(f"cannot read {folder}: {error.strerror}") from None
    # macOS decomposes accents, which would change the order.
    for path in sorted(entries, key=lambda entry: unicodedata.normalize("NFC", entry.name)):
        name = prefix + path.name
        if is_system_name(path.name):
            contents.hidden.append(name)
        elif not os.path.isdir(path):  # noqa: PTH112 (it never raises, unlike `Path.is_dir`)
            (contents.images if is_image_name(name) else contents.others).append(name)
        elif any(ancestor.is_relative_to(path.resolve()) for ancestor in ancestors):
            contents.hidden.append(name)  # a link that leads back here
        else:
            contents.folders.append(name)
            _add_entries(contents, path, f"{name}/", ancestors)


def _class_of(name: str) -> str:
    return unicodedata.normalize("NFC", name.partition("/")[0])


def _require_classes(names: Sequence[str], path: Path) -> None:
    if not names:
        raise input_error(
            "images take their classes from folders, but here are no folders of images",
            Place(str(path)),
            help="give a folder that holds one folder for each class, or a table of paths and "
            f"targets; {NO_TARGET_HINT}",
        )
    folders = sorted(set(map(_class_of, names)))
    if {name.lower() for name in folders} <= SPLIT_NAMES and all(n.count("/") > 1 for n in names):
        raise input_error(
            f"this folder holds splits, not classes: {_listed(folders)}",
            Place(str(path)),
            help=f"name one of them, such as {path / folders[-1]}",
        )


def _class_warnings(contents: FolderContents, labelled: Sequence[str]) -> Iterator[str]:
    if loose := [name for name in contents.images if "/" not in name]:
        yield f"skipped {counted(len(loose), 'image')} outside any class folder: {_listed(loose)}"
    classes = set(map(_class_of, labelled))
    if empty := [f for f in contents.folders if "/" not in f and _class_of(f) not in classes]:
        yield f"skipped {counted(len(empty), 'class folder')} with no images: {_listed(empty)}"


def _listed(names: Sequence[str]) -> str:
    return listed(map(quoted, names), most=4)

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
from netcli.readers.globs import glob_root, is_glob
from netcli.readers.places import JoinedName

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
IMAGE_HEADER = ("path", "class")
SPLIT_NAMES = frozenset({"train", "training", "val", "valid", "validation", "test", "testing"})
NO_TARGET_HINT = "a `loss` formula trains without a target"


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_image_source(path: Path) -> bool:
    return path.is_dir() or is_image_name(path.name)


def image_paths(source: str, texts: Sequence[str]) -> list[Path]:
    """Resolve paths from a folder, or from beside a table, which may have come from Windows."""
    if Path(source).is_dir() and not isinstance(source, JoinedName):
        return [Path(source, text) for text in texts]
    path = Path(source)
    folder = glob_root(path) if is_glob(path) or path.is_dir() else path.parent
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
    targets: Column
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
            "this folder has no images" + (f", only {listed_names(skipped)}" if skipped else ""),
            Place(str(path)),
            help=f"a folder is read for {listed(FORMATS)} files, or for texts; for other data, "
            "name the file",
        )
    warnings, decisions = [], []
    if unread := [name for name in contents.others if name.lower().endswith(OTHER_IMAGE_SUFFIXES)]:
        warnings.append(
            f"skipped {counted(len(unread), 'image')} in other formats: {listed_names(unread)}; "
            "convert such files to PNG or JPEG"
        )
    if skipped := sorted(set(skipped) - set(unread)):
        count = counted(len(skipped), "file or folder", "files or folders")
        decisions.append(f"skipped {count} as hidden or not images: {listed_names(skipped)}")
    if needs_classes:
        names = [name for name in names if "/" in name]
        require_classes(names, path, "image")
        warnings += class_warnings(contents, names, "image")
    return FolderTable(
        Column.from_texts(names, "path", str(path)),
        Column.from_texts([*map(class_of, names)], "class", str(path)),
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


def class_of(name: str) -> str:
    return unicodedata.normalize("NFC", name.partition("/")[0])


def require_classes(names: Sequence[str], path: Path, noun: str) -> None:
    """Raise unless these files lie in folders that may be classes. `noun` says what one is."""
    if not names:
        masks = " or the folders `images` and `masks`" * (noun == "image")
        raise input_error(
            f"{noun}s take their classes from folders, but here are no folders of {noun}s",
            Place(str(path)),
            help=f"give a folder that holds one folder for each class{masks}, or a table with a "
            f"column of targets; {NO_TARGET_HINT}",
        )
    folders = sorted(set(map(class_of, names)))
    if {name.lower() for name in folders} <= SPLIT_NAMES and all(n.count("/") > 1 for n in names):
        raise input_error(
            f"this folder holds splits, not classes: {listed_names(folders)}",
            Place(str(path)),
            help=f"name one of them, such as {path / folders[-1]}",
        )


def class_warnings(contents: FolderContents, labelled: Sequence[str], noun: str) -> Iterator[str]:
    if loose := [name for name in contents.images if "/" not in name]:
        yield f"skipped {counted(len(loose), noun)} outside any class folder: {listed_names(loose)}"
    classes = set(map(class_of, labelled))
    if empty := [f for f in contents.folders if "/" not in f and class_of(f) not in classes]:
        count = counted(len(empty), "class folder")
        yield f"skipped {count} with no {noun}s: {listed_names(empty)}"


def listed_names(names: Sequence[str]) -> str:
    return listed(map(quoted, names), most=4)

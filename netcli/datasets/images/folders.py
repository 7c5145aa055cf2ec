"""A folder of images as rows: a table with the columns `path` and `class`."""

import hashlib
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netcli.datasets.column import Column, in_order, quoted
from netcli.datasets.encoding import MAIN_INPUT, Layout
from netcli.datasets.fingerprint import digest
from netcli.datasets.images.files import FORMATS, Listing, is_image_name, list_folder
from netcli.datasets.images.fitting import fit_image
from netcli.datasets.images.stored import ImageShape
from netcli.datasets.reading.files import read_bytes
from netcli.datasets.reading.layout import NO_TARGET_HINT
from netcli.datasets.reading.rows import Rows
from netcli.errors import Place, counted, input_error, listed

PATH, CLASS = "path", "class"
SPLIT_NAMES = frozenset({"train", "training", "val", "valid", "validation", "test", "testing"})
MAX_NAMED = 4
MAX_SURVEYED = 500


def is_image_source(path: Path) -> bool:
    return path.is_dir() or is_image_name(path.name)


def folder_rows(path: Path, needs_target: bool) -> Rows:
    """A row for each image. Its class is the name of the folder just under `path` that holds it."""
    listing = _listing(path)
    names, warnings = listing.images, list(_about_strays(listing.strays))
    if needs_target:
        names = [name for name in names if "/" in name]
        _require_classes(names, path)
        warnings += _about_classes(listing, names)

    file = str(path)
    paths = _column(PATH, file, names)
    return Rows(
        file=file,
        lines=paths.lines,
        inputs={MAIN_INPUT: [paths]},
        targets={CLASS: [_column(CLASS, file, list(map(_class_of, names)))]}
        if needs_target
        else {},
        keys={},
        ids=[paths],
        layout=Layout(
            header=(PATH, CLASS),
            width=2,
            inputs={MAIN_INPUT: (0,)},
            targets={CLASS: (1,)} if needs_target else {},
            ids=(0,),
        ),
        fingerprint=lambda: _fingerprint(path if path.is_dir() else path.parent, names),
        warnings=tuple(f"{path.name or path}: {warning}" for warning in warnings),
    )


@dataclass(frozen=True)
class Survey:
    """What `netcli init` needs to know of a folder."""

    count: int
    classes: tuple[str, ...]  # none in a flat folder
    shape: ImageShape  # what the images are read as by default


def survey(path: Path) -> Survey:
    """Judges the shape by the headers of a sample, so that it is quick."""
    images = _listing(path).images
    labelled = [name for name in images if "/" in name]
    names = labelled or images
    sample = np.arange(0, len(names), 1 + len(names) // MAX_SURVEYED)
    fitted = fit_image(_column(PATH, str(path), names), sample, shape=None, scale=None)
    return Survey(len(names), in_order(set(map(_class_of, labelled))), fitted.shape)


def _listing(path: Path) -> Listing:
    if not path.exists():
        read_bytes(path, None)  # raises, with a suggestion
    listing = list_folder(path) if path.is_dir() else Listing([path.name], [], [])
    if not listing.images:
        raise input_error(
            "this folder has no images"
            + (f", only {_named(listing.strays)}" * bool(listing.strays)),
            Place(str(path)),
            help=f"a folder is read for {listed(FORMATS)} files; for other data, name the file",
        )
    return listing


def _class_of(name: str) -> str:
    return unicodedata.normalize("NFC", name.partition("/")[0])


def _column(name: str, file: str, texts: Sequence[str]) -> Column:
    return Column.of_texts(name, file, np.zeros(len(texts), dtype=np.int64), texts)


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
            f"this folder holds splits, not classes: {_named(folders)}",
            Place(str(path)),
            help=f"name one of them, such as {path / folders[-1]}",
        )


def _about_strays(strays: Sequence[str]) -> Iterator[str]:
    if strays:
        count = counted(len(strays), "file or folder", "files or folders")
        yield f"skipped {count} as hidden or not images: {_named(strays)}"


def _about_classes(listing: Listing, labelled: Sequence[str]) -> Iterator[str]:
    if loose := [name for name in listing.images if "/" not in name]:
        yield f"skipped {counted(len(loose), 'image')} outside any class folder: {_named(loose)}"
    classes = set(map(_class_of, labelled))
    if empty := [f for f in listing.folders if "/" not in f and _class_of(f) not in classes]:
        yield f"skipped {counted(len(empty), 'class folder')} with no images: {_named(empty)}"


def _named(names: Sequence[str]) -> str:
    return listed(map(quoted, names), most=MAX_NAMED)


def _fingerprint(folder: Path, names: Sequence[str]) -> str:
    return digest(*(os.fsencode(name) + _content_digest(folder / name) for name in names))


def _content_digest(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # decoding will name it
        return b""

"""Recognising folders of images that are not classes: splits, wrappers and masks."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from netcli.readers.folders import FolderContents, is_image_name

SPLIT_WORDS = {
    "train": {"train", "training", "trainset"},
    "validation": {"val", "valid", "validation", "validate", "valset", "validset", "dev"},
    "test": {"test", "testing", "testset", "eval", "evaluation", "holdout"},
    "predict": {"pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled"},
}
IMAGE_WORDS = {"image", "images", "img", "imgs", "photos", "frames", "scans", "inputs", "rgb"}
MASK_WORDS = {
    *("mask", "masks", "label", "labels", "annotation", "annotations", "ann", "targets"),
    *("seg", "segmentation", "segmentations", "gt", "groundtruth", "truth", "trimaps"),
}
FILLER_WORDS = {"set", "data", "dataset", "split", *IMAGE_WORDS}
MIN_PAIRED_FRACTION = 0.5  # of the masks, which must be named after an image

_WORD = re.compile(r"[0-9]+|[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")


@dataclass
class Folder:
    """A folder's files and subfolders. `path` is relative to the root, with `/` between parts."""

    path: str = ""
    files: list[str] = field(default_factory=list)
    folders: dict[str, "Folder"] = field(default_factory=dict)

    @staticmethod
    def of(contents: FolderContents) -> "Folder":
        root = Folder()
        for path in (*contents.images, *contents.others):
            (*parents, name), folder = path.split("/"), root
            for parent in parents:
                if parent not in folder.folders:
                    folder.folders[parent] = Folder(f"{folder.path}/{parent}".lstrip("/"))
                folder = folder.folders[parent]
            folder.files.append(name)
        return root

    @property
    def name(self) -> str:
        return unicodedata.normalize("NFC", self.path.rpartition("/")[2])

    @cached_property
    def children(self) -> list["Folder"]:
        """The subfolders that hold images, at any depth."""
        return [x for x in self.folders.values() if any(map(is_image_name, x.all_files()))]

    def walk(self) -> Iterator["Folder"]:
        yield self
        for folder in self.folders.values():
            yield from folder.walk()

    def all_files(self) -> Iterator[str]:
        return (name for folder in self.walk() for name in folder.files)

    def unwrapped(self, classes: Collection[str] = ()) -> "Folder":
        """Skip each lone subfolder that only holds others, unless it is one of `classes`."""
        match self.children:
            case [only] if only.children and only.name not in classes:
                return only.unwrapped(classes)
        return self

    def has_classes(self, classes: Iterable[str]) -> bool:
        return not {x.name.casefold() for x in self.children}.isdisjoint(map(str.casefold, classes))


def find_splits(parent: Folder) -> dict[str, Folder]:
    """Return the subfolders by the keys of `SPLIT_WORDS`, if they are splits and not classes.

    A class may be called `train` too, so there must be a second split, named in the same way.
    """
    named = [(split, rest, x) for x in parent.children for split, rest in _split_names(x.name)]
    named.sort(key=lambda each: len(each[2].name))
    for affixes in (rest for split, rest, _ in named if split == "train"):
        splits = {split: x for split, rest, x in reversed(named) if rest == affixes}
        if len(splits) > 1 and (
            len(splits) == len(parent.children) or len(splits["train"].unwrapped().children) > 1
        ):
            return splits
    return {}


def find_masks(root: Folder, are_images: bool) -> tuple[Folder, Folder] | None:
    """Return a folder of images, and one beside it with a mask, or else any file, for each."""
    for parent in root.walk():
        named = [(x, set(_words(x.name))) for x in parent.folders.values()]
        for masks in (x for x, words in named if words & MASK_WORDS):
            names = [name for name in masks.all_files() if is_image_name(name) or not are_images]
            paired = [
                (x, words) for x, words in named if not words & MASK_WORDS and _go_with(names, x)
            ]
            images = [x for x, words in paired if words & IMAGE_WORDS]
            # Classes often number their files alike, but then many folders would match.
            if images and len(paired) - len(images) <= 1:
                return images[0], masks
    return None


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _split_names(name: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the split that a name such as `seg_train` gives, with its other words."""
    words = [word for word in _words(name) if not word.isdigit() and word not in FILLER_WORDS]
    for split, spellings in SPLIT_WORDS.items():
        if spellings.intersection(words):
            yield split, [word for word in words if word not in spellings]


def _go_with(names: Collection[str], images: Folder) -> bool:
    """Whether names such as `07.png`, `mask_07.png` or `07_left.png` mostly match `img_07.jpg`."""

    def key(name: str) -> tuple[str, ...]:
        words = _words(PurePosixPath(name).stem)
        return tuple(word for word in words if word not in IMAGE_WORDS and word not in MASK_WORDS)

    known = set(map(key, filter(is_image_name, images.all_files()))) - {()}
    paired = sum(any(x[: end + 1] in known for end in range(len(x))) for x in map(key, names))
    return paired > MIN_PAIRED_FRACTION * len(names)

"""Recognising folders of images or texts that are not classes: splits, wrappers and masks."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from netcli.readers.folders import FolderContents, is_image_name

SPLIT_WORDS = {
    "train": {"train", "training", "trainset"},
    "validation": {"val", "valid", "validation", "validate", "valset", "validset", "dev"},
    "test": {"test", "testing", "testset", "eval", "evaluation", "holdout"},
    "predict": {"pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled"},
}
IMAGE_WORDS = {"image", "images", "img", "imgs", "photos", "frames", "scans", "inputs", "rgb"}
MASK_WORDS = {
    *("mask", "masks", "label", "labels", "annotation", "annotations", "ann", "annot", "targets"),
    *("seg", "segmentation", "segmentations", "gt", "groundtruth", "truth", "trimaps"),
}
FILLER_WORDS = {"set", "data", "dataset", "split", *IMAGE_WORDS}
MIN_PAIRED_FRACTION = 0.5  # of the masks, which must be named after an image

_JOINED = re.compile(r"^(train|val|test)(?=annot|mask|label)")  # as in `trainannot`
_WORD = re.compile(r"[0-9]+|[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")


@dataclass
class Folder:
    """A folder's files and subfolders. `path` is relative to the root, with `/` between parts."""

    path: str = ""
    files: list[str] = field(default_factory=list)
    folders: dict[str, "Folder"] = field(default_factory=dict)
    has_samples: bool = False  # at any depth

    @staticmethod
    def of(contents: FolderContents, samples: Iterable[str] | None = None) -> "Folder":
        """`samples` are the files that are rows: by default, the images."""
        root, wanted = Folder(), set(contents.images if samples is None else samples)
        for path in (*contents.images, *contents.others):
            (*parents, name), folder = path.split("/"), root
            for parent in parents:
                if parent not in folder.folders:
                    folder.folders[parent] = Folder(f"{folder.path}/{parent}".lstrip("/"))
                folder = folder.folders[parent]
                folder.has_samples |= path in wanted
            folder.files.append(name)
        return root

    @property
    def name(self) -> str:
        return unicodedata.normalize("NFC", self.path.rpartition("/")[2])

    @cached_property
    def children(self) -> list["Folder"]:
        """The subfolders that hold samples, at any depth."""
        return [x for x in self.folders.values() if x.has_samples]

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


class MaskFolders(NamedTuple):
    images: Folder
    masks: Folder
    split: str  # a key of `SPLIT_WORDS`, or empty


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


def find_masks(root: Folder, are_images: bool) -> Iterator[tuple[Folder, Folder]]:
    """Yield each folder of images with one beside it that has a mask, or any file, for each."""
    for parent in root.walk():
        named = [(x, set(words_of(x.name))) for x in parent.folders.values()]
        for masks, own in ((x, words) for x, words in named if words & MASK_WORDS):
            names = [name for name in masks.all_files() if is_image_name(name) or not are_images]
            split = _split_of(masks.name)
            paired = [
                (x, words)
                for x, words in named
                if not words & MASK_WORDS
                and (not split or _split_of(x.name) in ("", split))
                and _go_with(names, x)
            ]
            # `train_labels` may stand beside plain `train`.
            images = [x for x, words in paired if words & IMAGE_WORDS or (split and words < own)]
            # Classes often number their files alike, but then many folders would match.
            if images and len(paired) - len(images) <= 1:
                yield max(images, key=lambda x: _split_of(x.name) == split), masks


def find_mask_folders(root: Folder) -> list[MaskFolders]:
    """Return each folder of images that has masks, with its split. Splits may lie within both."""
    found = []
    for images, masks in find_masks(root, are_images=True):
        outer = _split_of(images.path) or _split_of(masks.name)
        inner, theirs = ({_split_of(x.name): x for x in each.children} for each in (images, masks))
        if outer or "" in inner or "train" not in inner.keys() & theirs.keys():
            found.append(MaskFolders(images, masks, outer))
        else:
            found += [MaskFolders(inner[x], theirs[x], x) for x in inner if x in theirs]
    return found


def pair_names(images: Sequence[str], masks: Sequence[str]) -> dict[str, str]:
    """Return the image that each mask is named after, for those that name just one.

    The closest likeness is tried first, and an image that has a mask by then gets no other.
    """

    def stem(name: str) -> tuple[str, ...]:
        return (unicodedata.normalize("NFC", str(PurePosixPath(name).with_suffix(""))),)

    def within(name: str) -> tuple[str, ...]:
        folder = " ".join(_shared_words(name.rpartition("/")[0]))
        return (f"{folder}/", *own) if (own := _name_key(name)) else ()

    owners: dict[str, str] = {}
    likenesses: list[tuple[Callable[[str], tuple[str, ...]], bool]]
    likenesses = [
        (stem, False),
        (within, False),
        (_name_key, False),
        (within, True),
        (_name_key, True),
    ]
    for key, may_be_longer in likenesses:
        by_key, taken = defaultdict(list), set(owners.values())
        for image in images:
            by_key[key(image)].append(image)
        for mask in (name for name in masks if name not in owners):
            own = key(mask)
            starts = (
                own[:end] for end in range(len(own), 0, -1) if may_be_longer or end == len(own)
            )
            found = next((by_key[start] for start in starts if start in by_key), [])
            if len(found) == 1 and found[0] not in taken:
                owners[mask] = found[0]
    return owners


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(_JOINED.sub(r"\1_", name))]


def _split_names(name: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the split that a name such as `seg_train` gives, with its other words."""
    words = [word for word in words_of(name) if not word.isdigit() and word not in FILLER_WORDS]
    for split, spellings in SPLIT_WORDS.items():
        if spellings.intersection(words):
            yield split, [word for word in words if word not in spellings]


def _split_of(path: str) -> str:
    """Return the split that the last part of `path` to name one names, or nothing."""
    parts = reversed(path.split("/"))
    return next((split for part in parts for split, _ in _split_names(part)), "")


def _name_key(name: str) -> tuple[str, ...]:
    """Return the words of a file's name that an image and its mask share."""
    return _shared_words(PurePosixPath(name).stem)


def _shared_words(text: str) -> tuple[str, ...]:
    words = words_of(unicodedata.normalize("NFC", text))
    return tuple(word for word in words if word not in IMAGE_WORDS and word not in MASK_WORDS)


def _go_with(names: Collection[str], images: Folder) -> bool:
    """Whether names such as `07.png`, `mask_07.png` or `07_left.png` mostly match `img_07.jpg`."""
    known = set(map(_name_key, filter(is_image_name, images.all_files()))) - {()}
    keys = map(_name_key, names)
    paired = sum(any(x[: end + 1] in known for end in range(len(x))) for x in keys)
    return paired > MIN_PAIRED_FRACTION * len(names)

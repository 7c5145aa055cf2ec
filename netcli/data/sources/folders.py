"""Finding the sources within a folder of images that holds splits, or wraps its classes."""

import os
from collections.abc import Collection
from pathlib import Path

from netcli.errors import Place, input_error, listed, quoted
from netcli.readers.folder_layouts import Folder, find_masks, find_splits
from netcli.readers.folders import list_folder
from netcli.spec.data import DataSpec
from netcli.spec.sources import FileSource

VERBS = {"train": "training", "validation": "validating", "test": "testing"}


def resolve_folders(data: DataSpec) -> tuple[DataSpec, list[str]]:
    """Return `data` with each source as a folder of classes, and what was decided.

    A run records the result, so it never looks for a layout again.
    """
    source = data.train
    if not isinstance(source, FileSource) or not (path := data.root / source.path).is_dir():
        return data, []
    top = (root := Folder.of(list_folder(path))).unwrapped()
    splits = find_splits(top)
    train = splits.get("train", top).unwrapped()
    has_classes = len(classes := [folder.name for folder in train.children]) > 1
    _reject_masks(train if has_classes else root, path, has_classes)
    if splits and not has_classes:
        raise input_error(
            f"this folder holds splits, but {quoted(train.path)} has no folder for each class",
            Place(str(path)),
            help="sort its images into such folders, or list their paths and classes in a table",
        )
    if not train.path:
        return data, []
    chosen, left_out = {"train": train}, []
    keys = {folder.path: key for key, folder in splits.items()}
    for folder in (x for x in top.children if splits and x is not splits["train"]):
        key, inner = keys.get(folder.path, ""), folder.unwrapped(classes)
        if reason := _reason_to_leave_out(inner, key, classes, data):
            left_out.append(f"{quoted(folder.path)} is left out, {reason}")
        else:
            chosen[key] = inner
    sources = {
        key: source.model_copy(update={"path": source.path / folder.path})
        for key, folder in chosen.items()
    }
    roles = listed(f"{VERBS[key]} on {quoted(chosen[key].path)}" for key in VERBS if key in chosen)
    decision = f"{path.name}: {roles}; `train`, `validation` and `test` can each name a folder"
    return data.model_copy(update=sources), [decision, *left_out]


def labelled_folder(path: Path, classes: Collection[str]) -> Path:
    """Return the folder that holds `classes`: `path`, or a test split or lone folder in it."""
    if not path.is_dir() or any(os.path.isdir(path / name) for name in classes):  # noqa: PTH112
        return path
    top = Folder.of(list_folder(path)).unwrapped(classes)
    splits = find_splits(top)
    found = [top, *(splits[x].unwrapped(classes) for x in ("test", "validation") if x in splits)]
    return path / next((folder.path for folder in found if folder.has_classes(classes)), "")


def _reason_to_leave_out(folder: Folder, key: str, classes: Collection[str], data: DataSpec) -> str:
    if not folder.has_classes(classes):
        return "as its images are not in folders of these classes; `netcli predict` reads it"
    if key not in data.holdouts:
        return "unless `validation` or `test` names it"
    return f"as `{key}` is set" if key in data.model_fields_set else ""


def _reject_masks(folder: Folder, root: Path, has_classes: bool) -> None:
    """Files of other types, such as boxes, do no harm beside images that have classes."""
    if pair := find_masks(folder, are_images=has_classes):
        images, masks = (quoted(each.path) for each in pair)
        raise input_error(
            f"{masks} annotates {images} file by file, as for segmentation or detection, and "
            "such targets cannot be read from folders",
            Place(str(root)),
            help="to segment, save the images as `x` and integer masks as `y` in an .npz, and set "
            "`task: classification`; to classify, list the images and their classes in a table",
        )

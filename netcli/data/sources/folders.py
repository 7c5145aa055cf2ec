"""Finding the sources within a folder that holds splits or masks, or wraps its classes."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from netcli.data.sources.masks import mask_splits
from netcli.errors import Place, input_error, listed, quoted
from netcli.readers.folder_layouts import Folder, find_masks, find_splits
from netcli.readers.folders import is_image_name, list_folder, listed_names
from netcli.readers.table_folders import table_files
from netcli.readers.text_folders import holds_texts, text_names
from netcli.spec.data import DataSpec
from netcli.spec.sources import FileSource, PairSource, Source

VERBS = {"train": "training", "validation": "validating", "test": "testing"}


def resolve_folders(data: DataSpec) -> tuple[DataSpec, list[str]]:
    """Return `data` with each source as a folder of classes or a pair, and what was decided.

    A run records the result, so it never looks for a layout again.
    """
    source = data.train
    if not isinstance(source, FileSource) or not (path := data.root / source.path).is_dir():
        return data, []
    if table_files(path):
        return data, []
    are_texts = holds_texts(contents := list_folder(path))
    root = Folder.of(contents, text_names(contents) if are_texts else None)
    top, noun = root.unwrapped(), "texts" if are_texts else "images"
    splits = find_splits(top)
    train = splits.get("train", top).unwrapped()
    has_classes = len(classes := [folder.name for folder in train.children]) > 1
    if not are_texts and _has_masks(train if has_classes else root, path, has_classes):
        return _resolve_masks(data, source, root, path)
    if splits and not has_classes:
        raise input_error(
            f"this folder holds splits, but {quoted(train.path)} has no folder for each class",
            Place(str(path)),
            help=f"sort its {noun} into such folders, or list them and their classes in a table",
        )
    if not train.path:
        return data, []
    chosen, left_out = {"train": train}, []
    keys = {folder.path: key for key, folder in splits.items()}
    for folder in (x for x in top.children if splits and x is not splits["train"]):
        key, inner = keys.get(folder.path, ""), folder.unwrapped(classes)
        if reason := _reason_to_leave_out(key, data, inner.has_classes(classes), noun):
            left_out.append(f"{quoted(folder.path)} is left out, {reason}")
        else:
            chosen[key] = inner
    sources = {
        key: source.model_copy(update={"path": source.path / folder.path})
        for key, folder in chosen.items()
    }
    names = {key: quoted(folder.path) for key, folder in chosen.items()}
    return data.model_copy(update=sources), [_describe_roles(path, names, "a folder"), *left_out]


def labelled_folder(path: Path, classes: Collection[str], are_texts: bool = False) -> Path:
    """Return the folder that holds `classes`: `path`, or a test split or lone folder in it."""
    if not path.is_dir() or any(os.path.isdir(path / name) for name in classes):  # noqa: PTH112
        return path
    contents = list_folder(path)
    top = Folder.of(contents, text_names(contents) if are_texts else None).unwrapped(classes)
    splits = find_splits(top)
    found = [top, *(splits[x].unwrapped(classes) for x in ("test", "validation") if x in splits)]
    return path / next((folder.path for folder in found if folder.has_classes(classes)), "")


def _resolve_masks(
    data: DataSpec, source: FileSource, root: Folder, path: Path
) -> tuple[DataSpec, list[str]]:
    splits, left_out = mask_splits(root, path)
    if "train" not in splits:
        raise input_error(
            "this folder holds splits of images and masks, but none for training",
            Place(str(path)),
            help="name the folders, as `train: {inputs: IMAGES, targets: MASKS}`",
        )
    sources: dict[str, Source] = {}
    names, labels = {}, {"labels": source.labels} if source.labels else {}
    for key, (images, masks, _) in splits.items():
        if key != "train" and (reason := _reason_to_leave_out(key, data)):
            left_out.append(f"{quoted(images.path)} is left out, {reason}")
            continue
        folders = {"inputs": source.path / images.path, "targets": source.path / masks.path}
        sources[key] = PairSource.model_validate(folders | (labels if key == "train" else {}))
        names[key] = f"{quoted(images.path)} with the masks in {quoted(masks.path)}"
    used = tuple(
        f"{folder.path}/" for pair in splits.values() for folder in (pair.images, pair.masks)
    )
    used += tuple(f"{masks.path}/" for _, masks in find_masks(root, are_images=True) if masks.files)
    others = (x for x in root.walk() if x.path and any(map(is_image_name, x.files)))
    if unused := [x.path for x in others if not f"{x.path}/".startswith(used)]:
        left_out.append(f"left out {listed_names(unused)}, for lack of masks")
    decision = _describe_roles(path, names, "`{inputs: IMAGES, targets: MASKS}`")
    return data.model_copy(update=sources), [decision, *left_out]


def _describe_roles(path: Path, names: Mapping[str, str], form: str) -> str:
    roles = listed(f"{VERBS[key]} on {names[key]}" for key in VERBS if key in names)
    return f"{path.name}: {roles}; `train`, `validation` and `test` can each name {form}"


def _reason_to_leave_out(key: str, data: DataSpec, has_classes: bool = True, noun: str = "") -> str:
    if not has_classes:
        return f"as its {noun} are not in folders of these classes; `netcli predict` reads it"
    if key not in data.holdouts:
        return "unless `validation` or `test` names it"
    return f"as `{key}` is set" if key in data.model_fields_set else ""


def _has_masks(folder: Folder, root: Path, has_classes: bool) -> bool:
    """Raise for annotations of other types, such as boxes, unless the images have classes."""
    if any(find_masks(folder, are_images=True)):
        return True
    for pair in () if has_classes else find_masks(folder, are_images=False):
        images, masks = (quoted(each.path) for each in pair)
        raise input_error(
            f"{masks} annotates {images} file by file, as for segmentation or detection, but its "
            "files are not images",
            Place(str(root)),
            help="to segment, save each mask as a PNG; to classify, list the images and their "
            "classes in a table",
        )
    return False

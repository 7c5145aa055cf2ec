"""Images beside their masks: finding each split's two folders, and reading them as `Rows`."""

from collections.abc import Mapping
from pathlib import Path

from netcli.data.fingerprint import digest, digest_files
from netcli.data.layout import MAIN_INPUT, Layout
from netcli.data.rows import Rows
from netcli.errors import Place, input_error, quoted
from netcli.readers.folder_layouts import Folder, MaskFolders, find_mask_folders
from netcli.readers.folders import list_folder, listed_names
from netcli.readers.masks import MASK_HEADER, read_mask_folders

PAIR_HINT = "name the two folders, as `{inputs: IMAGES, targets: MASKS}`"


def mask_splits(root: Folder, path: Path) -> tuple[dict[str, MaskFolders], list[str]]:
    """Return the folders by split, of which a lone pair is `train`, and what was left out."""
    splits: dict[str, MaskFolders] = {}
    left_out = []
    for pair in find_mask_folders(root):
        first = splits.setdefault(pair.split or "train", pair)
        if first.images is not pair.images:
            raise input_error(
                "several folders of images have masks, and they are not splits: "
                + listed_names([first.images.path, pair.images.path]),
                Place(str(path)),
                help=f"gather the images in one folder and the masks in another, or {PAIR_HINT}",
            )
        if first is not pair:
            left_out.append(f"{quoted(pair.masks.path)} is left out, as a second set of masks")
    return {"train": splits.popitem()[1]} if len(splits) == 1 else splits, left_out


def folders_to_score(path: Path) -> tuple[Path, Path]:
    """Return the images and the masks in `path`: those of its test split, if it has splits."""
    splits, _ = mask_splits(Folder.of(list_folder(path)), path) if path.is_dir() else ({}, [])
    if not (
        pair := next((splits[x] for x in ("test", "validation", "train") if x in splits), None)
    ):
        raise input_error(
            "scoring needs a mask for each image, but here is no `masks` beside `images`",
            Place(str(path)),
            help=f"give the folder that holds both, or {PAIR_HINT}",
        )
    return path / pair.images.path, path / pair.masks.path


def without_masks(rows: Rows) -> Rows:
    """Return the rows of a folder of images to predict, without any masks among them."""
    path = Path(rows.file)
    pairs = find_mask_folders(Folder.of(list_folder(path))) if path.is_dir() else []
    if not (folders := list(dict.fromkeys(pair.masks.path for pair in pairs))):
        return rows
    prefixes = tuple(f"{folder}/" for folder in folders)
    is_image = [not name.startswith(prefixes) for name in rows.ids[0].texts()]
    kept = rows.take(rows.source_indices[is_image])
    return kept.with_decisions(f"skipped the masks in {listed_names(folders)}")


def mask_rows(images: Path, masks: Path, labels: Mapping[str, str]) -> Rows:
    """Return a row for each image, as in a table with the columns `path` and `mask`."""
    paths, targets, warnings, decisions = read_mask_folders(images, masks, labels)

    def digest_both() -> str:
        both = digest_files(images, paths.texts()), digest_files(masks, targets.texts())
        return digest(map(str.encode, both))

    inputs: dict[str, tuple[int, ...]] = {MAIN_INPUT: (0,)}
    return Rows(
        file=str(images),
        lines=paths.lines,
        inputs={MAIN_INPUT: [paths]},
        targets={targets.name: [targets]},
        digest=digest_both,
        layout=Layout(
            header=MASK_HEADER, width=2, inputs=inputs, targets={targets.name: (1,)}, ids=(0,)
        ),
        ids=[paths],
        labels=dict(labels),
        decisions=tuple(decisions),
    ).with_warnings(*warnings)

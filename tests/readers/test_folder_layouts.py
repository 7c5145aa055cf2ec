"""Folders of images that hold splits, a wrapper or masks."""

from pathlib import Path

import pytest

from netcli.data.sources.folders import resolve_folders
from netcli.errors import InputError
from netcli.spec import load_config
from netcli.spec.data import DataSpec
from tests.autoconfig.support import init, pictures
from tests.readers.test_images import plain
from tests.support import config_file, netcli, netcli_json


def make(folders):
    """A `*` stands for two classes."""
    for folder in folders.split():
        for name in {folder.replace("*", each) for each in ("cat", "dog")}:
            plain(f"all/{name}/1.png")


def resolved(**keys):
    data, decisions = resolve_folders(DataSpec.model_validate({"train": "all", **keys}))
    sources = (data.train, data.validation, data.test)
    return [x.path.as_posix()[4:] if hasattr(x, "path") else x for x in sources], decisions


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("train/* test", ["train", 0.1, None]),
        ("train/* test/unknown", ["train", 0.1, None]),
        ("train/* val/* test/*", ["train", "val", "test"]),
        ("train/* valid/* test/cat", ["train", "valid", "test"]),
        ("Training/* Testing/*", ["Training", 0.1, "Testing"]),
        ("TrainingSet/* test_set/* single_prediction", ["TrainingSet", 0.1, "test_set"]),
        ("a_train/a_train/* a_test/a_test/* a_pred/a", ["a_train/a_train", 0.1, "a_test/a_test"]),
        ("pets/train/* pets/validation/*", ["pets/train", "pets/validation", None]),
        ("train/*/images test1 samples", ["train", 0.1, None]),
        ("train/train train/car test/train test/car", ["train", 0.1, "test"]),
        ("pets/*", ["pets", 0.1, None]),
    ],
)
def test_splits_and_wrappers_are_found(folders, expected):
    make(folders)
    assert resolved()[0] == expected


@pytest.mark.parametrize(
    "folders",
    [
        "train car bus",
        "train/* car/* bus/*",
        "train test car",
        "freight_train/* test_tube/*",
        "valid invalid",
        "mask no_mask",
        "masks photos hats shoes",
        "*/train */test",
        "*/images",
    ],
)
def test_classes_that_only_sound_like_a_layout_stay_classes(folders):
    make(folders)
    assert resolved() == (["", 0.1, None], [])


def test_the_config_keeps_its_own_holdouts_and_is_told_what_is_left_out():
    make("train/* val/* test")
    sources, (_, test, validation) = resolved(validation=0.3)
    assert sources == ["train", 0.3, None]
    assert test.startswith("`test` is left out, as its images are not in folders")
    assert validation == "`val` is left out, as `validation` is set"


def test_splits_without_classes_are_refused():
    make("train test")
    with pytest.raises(InputError, match="`train` has no folder for each class"):
        resolved()


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/a7.jpg", "masks/a7.png"),
        ("set/Images/img_7.jpg", "set/Labels/mask_7.png"),
        ("train/images/7.jpg", "train/annotations/7_left.png"),
        ("JPEGImages/7.jpg", "SegmentationClass/7.png"),
        ("images/train/7.jpg", "labels/train/7.png"),
        ("train/7.jpg", "trainannot/7.png"),
        ("train_images/7.jpg", "train_masks/7.gif"),
    ],
)
def test_masks_are_never_a_class(image, mask):
    plain(f"all/{image}")
    plain(f"all/{mask}", format="PNG")
    data, _ = resolve_folders(DataSpec.model_validate({"train": "all"}))
    assert (data.train.inputs, data.train.targets) == tuple(
        Path("all", x).parent for x in (image, mask)
    )


def test_boxes_are_neither_masks_nor_a_class():
    plain("all/images/train/7.jpg")
    plain("all/labels/train/7.txt", format="PNG")
    assert "as for segmentation" in netcli("init", "all", status=2).stderr


def test_unrelated_names_or_boxes_beside_classes_are_no_masks():
    plain("all/photos/beach.png")
    plain("all/masks/venice.png")
    assert resolved()[0][0] == ""
    Path("all").rename("other")
    make("images/*")
    plain("all/annotations/1.xml", format="PNG")
    assert resolved()[0][0] == "images"


def test_a_run_records_the_folders_that_it_found():
    for name, count in {"train/train": 20, "val": 6, "test/test": 8}.items():
        pictures(f"all/{name}", count, side=10 + count)
    assert init("all", "-o", "init.yaml")[0]["rows"] == {"train": 20, "validation": 6, "test": 8}
    config = config_file("{data: {train: all}, model: [flatten, head], train: {epochs: 1}}")
    command = "train", config, "--out", "run", "--device", "reference"
    netcli(*command)
    netcli(*command, "--resume", "--set", "train.epochs=2")
    assert load_config(Path("run/config.yaml")).spec.data.test.path == Path("all/test/test")
    for data in ([], ["--data", "all"], ["--data", "all/test"]):
        assert netcli_json("eval", "run", *data, "--device", "reference")["rows"] == 8


def test_the_best_config_of_a_sweep_keeps_the_test_folder():
    pytest.importorskip("optuna")
    for name in ("train", "test"):
        pictures(f"all/{name}")
    text = "{data: {train: all}, model: [flatten, head], sweep: {train.l2: [0, 1]}}"
    netcli("sweep", config_file(text), "--out", "sweep", "--device", "reference")
    assert load_config(Path("sweep/best.yaml")).spec.data.test.path == Path("all/test")

"""Images beside masks, as segmentation."""

import base64
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.metrics import jaccard_score

import netcli as api
from netcli.backends import load_backend
from netcli.checkpoints.trained import TrainedModel
from netcli.data.sources.folders import resolve_folders
from netcli.encoders import ClassTarget
from netcli.inference.options import PLAIN
from netcli.metrics import MetricTotals
from netcli.readers.folder_layouts import pair_names
from netcli.serving.service import Service
from netcli.spec.data import DataSpec
from tests.autoconfig.support import init
from tests.data.support import load, load_error
from tests.support import config_file, epochs, netcli, netcli_json

REFERENCE = ("--device", "reference")
PAIR = {"inputs": "all/images", "targets": "all/masks"}
COLOURS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)
CONFIG = """
data: {train: all, shape: [24, 32], scale: {mean: 0.5, std: 0.25}, validation: 0.25, %s}
model: [head]
train: {epochs: 25, batch_size: 4, optimizer: {adam: 0.3}}
"""


def regions(seed, classes=3, size=(48, 64)):
    """Class indices: a box of each class but the first, on an even grid."""
    random, indices = np.random.default_rng(seed), np.zeros(size, np.uint8)
    for label in range(1, classes):
        top, left = 2 * random.integers(0, 12), 2 * random.integers(0, 6) + 32 * (label - 1)
        indices[top : top + 20, left : left + 18] = label
    return indices


def grey(*values):
    return lambda indices: Image.fromarray(np.array(values, np.uint8)[indices])


def colour(indices):
    return Image.fromarray(COLOURS[indices])


def palette(indices):
    image = Image.fromarray(indices)
    image.putpalette([*COLOURS.ravel().tolist(), *[9, 9, 9] * 252, 224, 224, 192])
    return image


def renumbered(indices):
    order = np.random.default_rng(int(indices.argmax())).permutation(3).astype(np.uint8)
    image = Image.fromarray(order[indices])
    image.putpalette(COLOURS[order.argsort()].tobytes())
    return image


def transparent(indices):
    return Image.fromarray(np.dstack([0 * indices] * 3 + [255 * indices]))


def save(image, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    image.save(name)


def pairs(mask=None, classes=3, suffix="png", count=8, folder="all/{}", start=0):
    truth = np.stack([regions(start + number, classes) for number in range(count)])
    for number, indices in enumerate(truth):
        save(Image.fromarray(COLOURS[indices] + 60), f"{folder.format('images')}/{number}.png")
        save((mask or Image.fromarray)(indices), f"{folder.format('masks')}/{number}.{suffix}")
    return truth


def encoded(**keys):
    dataset = load(keys.pop("train", PAIR), **keys)
    return dataset.preprocessor.targets[0], dataset.train.targets["mask"].values, dataset


def train(keys="", *options, status=0):
    config = config_file(CONFIG % keys)
    return netcli("train", config, "--out", "run", *REFERENCE, *options, status=status)


@pytest.mark.parametrize(
    ("mask", "suffix", "classes"),
    [
        (grey(0, 255), "png", "0 255"),
        (grey(0, 1), "png", "0 1"),
        (grey(0, 255), "gif", "0 255"),
        (lambda x: Image.fromarray(x > 0), "png", "0 255"),
        (lambda x: grey(0, 255)(x).convert("RGB"), "bmp", "0 255"),
        (lambda x: grey(0, 255 if x.argmax() % 4 else 1)(x), "png", "0 255"),
        (transparent, "png", "0 255"),
        (grey(1, 2, 3), "png", "1 2 3"),
        (grey(0, 128, 255), "png", "0 128 255"),
        (lambda x: Image.fromarray(x * np.uint16(300)), "png", "0 300 600"),
        (lambda x: Image.fromarray(x.astype(np.float32)), "tif", "0 1 2"),
        (palette, "png", "0 1 2"),
    ],
)
def test_masks_as_people_save_them(mask, suffix, classes):
    truth = pairs(mask, len(classes.split()), suffix)
    target, found, dataset = encoded()
    assert (target.classes, dataset.warnings) == (tuple(classes.split()), [])
    np.testing.assert_array_equal(found, truth)
    np.testing.assert_array_equal(encoded(shape=[24, 32])[1], truth[:, ::2, ::2])


@pytest.mark.parametrize("mask", [colour, renumbered])
def test_colours_are_classes_whatever_their_indices(mask):
    truth = pairs(mask)
    target, found, _ = encoded()
    assert target.classes == ("#000000", "#008000", "#800000")
    np.testing.assert_array_equal(found, np.array([0, 2, 1])[truth])


@pytest.mark.parametrize(
    ("mask", "classes"), [(grey(0, 255), 2), (grey(0, 128, 255), 3), (colour, 3)]
)
def test_jpeg_noise_makes_no_classes(mask, classes):
    truth = pairs(mask, classes, "jpg")
    target, found, _ = encoded()
    assert len(target.classes) == classes
    assert np.mean(found == (np.array([0, 2, 1])[truth] if mask is colour else truth)) > 0.98


@pytest.mark.parametrize("width", [5, 40])
def test_antialiased_edges_go_to_the_nearer_class(width):
    pairs(count=2)
    large = Image.new("L", (256, 192))
    ImageDraw.Draw(large).line((0, 10, 256, 170), 255, width)
    for number in range(2):
        save(small := large.reduce(4), f"all/masks/{number}.png")
    target, found, _ = encoded()
    assert target.classes == ("0", "255")
    np.testing.assert_array_equal(found[0], np.asarray(small) > 127)


@pytest.mark.parametrize("mask", [Image.fromarray, palette])
def test_255_among_small_indices_is_ignored(mask):
    truth = pairs(lambda x: mask(np.where(np.arange(64) < 4, 255, x).astype(np.uint8)))
    target, found, dataset = encoded()
    assert target.classes == ("0", "1", "2")
    np.testing.assert_array_equal(found, np.where(np.arange(64) < 4, -1, truth.astype(int)))
    assert any("255 (6.2%) are ignored" in line for _, line in dataset.summary)
    assert encoded(missing=[])[0].classes == ("0", "1", "2", "255")
    assert encoded(missing=[0, 255])[0].classes == ("1", "2")


def test_labels_name_and_merge_classes():
    truth = pairs(colour)
    labels = {"#000000": "ground", "#800000": "box", "#008000": "box", "#123456": "sky"}
    target, found, dataset = encoded(train=PAIR | {"labels": labels})
    assert target.classes == ("ground", "box")
    np.testing.assert_array_equal(found, truth > 0)
    assert "`#123456`" in dataset.warnings[0]


def test_masks_that_hold_no_classes_are_refused():
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    pairs(lambda _: Image.fromarray(noise))
    assert "do not look like classes" in load_error(PAIR).message
    pairs(grey(0, 0, 0))
    assert "only the class `0`" in load_error(PAIR).message
    pairs(suffix="jpg", folder="lossy/{}")
    assert "JPEG" in load_error({"inputs": "lossy/images", "targets": "lossy/masks"}).message


def test_files_that_do_not_pair_are_counted_or_refused():
    truth = pairs()
    Path("all/masks/0.png").rename("all/masks/lost.png")
    save(Image.fromarray(truth[1, ::2, ::2]), "all/masks/1.png")
    _, found, dataset = encoded()
    np.testing.assert_array_equal(found, truth[1:])
    assert [x.split(": ")[1] for x in dataset.warnings] == [
        "scaled 1 mask to fit an image of another size",
        "skipped 1 image with no mask",
        "skipped 1 mask with no image",
    ]
    save(Image.fromarray(truth[1].T), "all/masks/1.png")
    assert "64 high and 48 wide" in (problem := load_error(PAIR)).message
    assert problem.place.file == str(Path("all/masks/1.png"))
    Path("all/masks/1.png").write_bytes(b"broken")
    assert "this mask is damaged" in load_error(PAIR).message
    save(Image.fromarray(truth[2]), "all/masks/2.bmp")
    assert "several masks" in load_error(PAIR).message


def test_a_value_that_training_never_saw_is_named():
    pairs()
    pairs(grey(0, 1, 7), folder="new/{}", start=20)
    assert "holds `7`, which training never saw" in load_error(PAIR, test="new").message


def test_names_pair_by_their_closest_likeness():
    images = ["1.jpg", "1_2.jpg", "img_3.jpg", "a/4.jpg", "b/4.jpg", "5.jpg", "10.jpg"]
    masks = ["1.png", "1_2_L.png", "mask_3.png", "a/4_gt.png", "b/4.png", "x/5.png", "1_9.png"]
    assert pair_names(images, masks) == dict(zip(masks[:6], images, strict=False))


@pytest.mark.parametrize("form", ["all/SPLIT/{}", "all/{}/SPLIT", "all/set/SPLIT_{}"])
def test_splits_lie_around_or_within_the_two_folders(form):
    splits = {"train": "train", "validation": "val", "test": "test"}
    for name in splits.values():
        pairs(count=2, folder=form.replace("SPLIT", name))
    data, _ = resolve_folders(DataSpec.model_validate({"train": "all"}))
    for key, name in splits.items():
        own, source = form.replace("SPLIT", name), getattr(data, key)
        assert (source.inputs, source.targets) == (
            Path(own.format("images")),
            Path(own.format("masks")),
        )


def test_a_split_without_masks_is_left_out_and_several_pairs_are_refused():
    pairs(count=2, folder="all/train/{}")
    save(colour(regions(0)), "all/test/images/0.png")
    data, decisions = resolve_folders(DataSpec.model_validate({"train": "all"}))
    assert data.test is None and "left out `test/images`" in decisions[1]
    for name in "ab":
        pairs(count=2, folder=f"cases/{name}/{{}}")
    assert "not splits" in netcli("init", "cases", status=2).stderr


def test_iou_matches_scikit_learn_and_leaves_out_ignored_pixels():
    pairs()
    target, random = encoded()[0], np.random.default_rng(0)
    outputs, expected = random.normal(size=(4, 48, 64, 3)), random.integers(-1, 3, (4, 48, 64))
    (totals := MetricTotals(target, ["iou"])).add(outputs, expected)
    actual, predicted = expected[expected >= 0], outputs.argmax(-1)[expected >= 0]
    assert totals.result()["iou"] == pytest.approx(
        jaccard_score(actual, predicted, average="macro")
    )
    assert ClassTarget.from_array("y", expected + 1, "").default_metrics == ("iou", "accuracy")


def test_init_writes_a_u_net_that_trains():
    pairs(count=10)
    report, data = init("all")
    assert (report["kind"], data.shape) == ("images", (48, 64))
    scores = netcli_json("train", "config.yaml", "--set", "train.epochs=1", *REFERENCE)
    assert {"iou", "accuracy"} <= scores["metrics"]["test"].keys() & scores["baseline"][
        "test"
    ].keys()


@pytest.mark.parametrize(
    "augment", ["[flip: both, shift: 8]", "[crop: 6, cutout: 8]", "[crop: 0.5]"]
)
def test_masks_move_with_their_images(augment):
    """Each pixel's colour gives its class, so the loss only vanishes if they stay together."""
    pairs()
    train(f"augment: {augment}")
    assert epochs("run")[-1]["train_loss"] < 0.05


@pytest.mark.parametrize(
    ("mask", "classes", "mode"), [(grey(0, 255), 2, "L"), (palette, 3, "P"), (colour, 3, "RGB")]
)
def test_predicted_masks_are_like_those_in_training(mask, classes, mode):
    pairs(mask, classes)
    train()
    large = regions(50, classes).repeat(2, 0).repeat(3, 1)
    for name in ("new/a/1.png", "new/a/1.bmp"):
        save(Image.fromarray(COLOURS[large] + 60), name)
    netcli("predict", "run", "new", "-o", "out", *REFERENCE)
    assert sorted(x.name for x in Path("out/a").iterdir()) == ["1.png", "1_png.png"]
    with Image.open("out/a/1.png") as found:
        assert (found.mode, found.size) == (mode, (192, 96))
        for convert in (lambda x: x, lambda x: x.convert("RGB")):
            assert np.mean(np.asarray(convert(found)) == np.asarray(convert(mask(large)))) > 0.97


def test_predict_writes_no_table_and_replaces_only_its_own_masks():
    pairs()
    pairs(folder="other/{}")
    train()

    def predict(*arguments, status=2):
        return netcli("predict", "run", *arguments, *REFERENCE, status=status).stderr

    for options in ([], ["-o", "out.csv"]):
        assert "-o FOLDER" in predict("all/images", *options)
    assert "not an earlier prediction" in predict("all/images", "-o", "other/masks")
    assert "not an earlier" in predict("all/images/0.png", "-o", "other/masks/0.png")
    assert "would be read as data" in predict("other/images", "-o", "all/masks/new")
    for _ in range(2):
        assert "Wrote 8 masks" in predict("all", "-o", "out", status=0)
    predict("all/images/0.png", "-o", "one.png", status=0)
    assert Path("one.png").read_bytes() == Path("out/images/0.png").read_bytes()
    save(grey(0, 1, 2)(regions(9)), "out/images/3.png")
    assert "3.png, which is not an earlier prediction" in predict("all", "-o", "out")
    predict("all/images", "-o", "out.npz", status=0)


def test_a_run_with_ignored_pixels_is_scored_reported_served_and_exported():
    def with_void(indices):
        return Image.fromarray(np.where(np.arange(64) < 8, 255, indices).astype(np.uint8))

    pairs(with_void)
    save(grey(255, 255, 255)(regions(0)), "all/masks/0.png")
    truth = pairs(with_void, folder="new/{}", start=20)[:, ::2, ::2]
    train("class_weight: balanced")
    scores = netcli_json("eval", "run", "--data", "new", *REFERENCE)
    assert (
        scores["intervals"]["iou"][1] >= scores["metrics"]["iou"] > 0.9 > scores["baseline"]["iou"]
    )
    assert sum(x["rows"] for x in scores["by_class"].values()) == 8 * 24 * 28
    assert all(x["iou"] > 0.8 for x in scores["by_class"].values())
    assert "iou   pixels" in netcli("eval", "run", *REFERENCE).stdout
    assert "no `masks`" in netcli("eval", "run", "--data", "new/images", status=2).stderr
    netcli("report", "run", "-o", "report.html", *REFERENCE)
    expected = api.load("run").predict("new/images", device="reference")["prediction"]
    assert np.mean(expected == truth) > 0.95
    service = Service(TrainedModel.read(Path("run")), load_backend("reference", 1))
    image = {"b64": base64.b64encode(Path("new/images/0.png").read_bytes()).decode()}
    reply = json.loads(service.answer(json.dumps({"instances": [image]}).encode(), PLAIN))
    assert reply["predictions"][0]["prediction"] == expected[0].astype(str).tolist()
    netcli("export", "run", "-o", "model.py")
    exported = runpy.run_path("model.py")["predict"](["new/images/0.png"])
    np.testing.assert_array_equal(exported["prediction"][0], expected[0].astype(str))
    command = subprocess.run(
        [sys.executable, "model.py", "new/images"], capture_output=True, check=False
    )
    assert b"CSV cannot hold" in command.stderr


def test_resuming_notices_a_changed_mask():
    pairs()
    train()
    train("", "--resume", "--set", "train.epochs=26")
    save(grey(0, 1, 2)(regions(99)), "all/masks/3.png")
    assert "changed" in train("", "--resume", "--set", "train.epochs=27", status=2).stderr


@pytest.mark.parametrize(("before", "after"), [(3, 2), (2, 3)])
def test_a_warm_start_keeps_the_earlier_classes(before, after):
    pairs(grey(0, 50, 99), before)
    train()
    Path("run").rename("earlier")
    pairs(grey(0, 50, 99), after, start=20)
    train("", "--set", "train.init_from=earlier")
    assert TrainedModel.read(Path("run")).model.preprocessor.targets[0].classes == ("0", "50", "99")


def test_a_model_of_format_7_scores_as_it_did():
    for number in range(8):
        for folder in PAIR.values():
            save(colour(regions(number)), f"{folder}/{number}.png")
    path = Path(__file__).with_name("format_7_masks.npz")
    scores = netcli_json("eval", path, "--data", "all", *REFERENCE)["metrics"]
    assert scores == pytest.approx({"loss": 0.01003624, "iou": 1, "accuracy": 1}, rel=1e-4)

"""Augmentation gives only the allowed results, and each about equally often."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from pydantic import ValidationError

import netcli
from netcli.graph import ShapeError
from netcli.model.augmentation import augment
from netcli.spec.images import AugmentSpec, Moments
from tests.model.support import project

ROWS = 2000


def apply_augment(images, changes, device="reference"):
    spec = AugmentSpec.model_validate(changes)
    return netcli.jit(lambda x: augment(x, {}, spec)[0], device=device)(images)


def numbered(height, width, channels=2):
    """Return an image of distinct non-zero values, so that each can be traced in a result."""
    return np.arange(1, 1 + height * width * channels, dtype=np.float32).reshape(height, width, -1)


def windows(image, height, width):
    tops, lefts = range(len(image) - height + 1), range(image.shape[1] - width + 1)
    return [image[y : y + height, x : x + width] for y, x in itertools.product(tops, lefts)]


def moved(image, max_shift, mode):
    return windows(
        np.pad(image, [(max_shift, max_shift), (max_shift, max_shift), (0, 0)], mode),
        *image.shape[:2],
    )


def cut_out(image, side):
    height, width, _ = image.shape
    square = np.pad(np.ones((side, side, 1)), [(height - side,) * 2, (width - side,) * 2, (0, 0)])
    return [np.where(hole, 0, image) for hole in windows(square, height, width)]


def turns(image):
    return [np.rot90(image, count) for count in range(4)]


def assert_evenly_drawn(image, changes, allowed):
    gains = np.arange(1, ROWS + 1, dtype=np.float32).reshape(-1, 1, 1, 1)  # tell the rows apart
    results = apply_augment(image * gains, changes) / gains
    found = Counter(result.tobytes() for result in results)
    ways = Counter(outcome.tobytes() for outcome in allowed)
    assert found.keys() == ways.keys()
    for outcome, count in found.items():
        expected = ROWS * ways[outcome] / len(allowed)
        assert count == pytest.approx(expected, abs=4.5 * math.sqrt(expected))


@pytest.mark.parametrize(
    ("changes", "allowed"),
    [
        ({}, lambda x: [x]),
        ({"flip": True}, lambda x: [x, x[:, ::-1]]),
        ({"flip": "vertical"}, lambda x: [x, x[::-1]]),
        ({"flip": "both"}, lambda x: [x, x[::-1], x[:, ::-1], x[::-1, ::-1]]),
        ({"shift": 2}, lambda x: moved(x, 2, "edge")),
        ({"crop": 2}, lambda x: moved(x, 2, "constant")),
        ({"crop": 0.5}, lambda x: [w.repeat(2, 0).repeat(2, 1) for w in windows(x, 2, 3)]),
        ({"cutout": 3}, lambda x: cut_out(x, 3)),
        (
            {"shift": 1, "crop": 1},
            lambda x: [z for y in moved(x, 1, "edge") for z in moved(y, 1, "constant")],
        ),
        (
            {"crop": 1, "cutout": 3},
            lambda x: [z for y in moved(x, 1, "constant") for z in cut_out(y, 3)],
        ),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_each_allowed_result_is_equally_likely(changes, allowed):
    image = numbered(4, 6)
    assert_evenly_drawn(image, changes, allowed(image))


def test_quarter_turns_never_mirror_and_with_a_flip_give_all_eight_views():
    image = numbered(3, 3)
    assert_evenly_drawn(image, ["rotate"], turns(image))
    assert_evenly_drawn(image, ["rotate", "flip"], turns(image) + turns(image[::-1]))


@pytest.mark.parametrize(("dtype", "crop"), [(np.uint8, 2), (np.float32, 0.7)])
def test_the_compiled_backend_agrees(dtype, crop):
    images = np.random.default_rng(0).integers(1, 256, (9, 11, 11, 3)).astype(dtype)
    changes = ["flip", "rotate", "shift", "cutout", {"crop": crop}]
    compiled = apply_augment(images, changes, "cpu")
    assert compiled.dtype == dtype
    np.testing.assert_array_equal(compiled, apply_augment(images, changes))


@pytest.mark.parametrize(("name", "pixels"), [("crop", 4), ("shift", 2), ("cutout", 8)])
def test_default_amounts_follow_the_shorter_side(name, pixels):
    images = np.stack([numbered(32, 40)] * 20)
    np.testing.assert_array_equal(
        apply_augment(images, [name]), apply_augment(images, {name: pixels})
    )


@pytest.mark.parametrize(
    ("shape", "changes", "message"),
    [
        ((2, 6), ["flip"], r"needs images .* is \(6,\)"),
        ((2, 4, 6, 1), ["rotate"], "square images, but these are 4 by 6"),
        ((2, 4, 6, 1), {"shift": 4}, "shift must be below 4"),
        ((2, 4, 6, 1), {"cutout": 5}, "cutout must be below 4"),
        ((2, 4, 6, 1), {"crop": 32}, "crop must be below 4"),
    ],
)
def test_an_augmentation_that_does_not_fit_the_images_is_rejected(shape, changes, message):
    with pytest.raises(ShapeError, match=message):
        apply_augment(np.zeros(shape, np.float32), changes)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("flip", {"flip": "horizontal"}),
        (["flip", {"shift": 4}], {"flip": "horizontal", "shift": 4}),
        (["crop", {"cutout": None}, {"shift": 1}], {"crop": True, "cutout": True, "shift": 1}),
        ("off", {}),
        ({"crop": 0.8, "flip": False}, {"crop": 0.8, "flip": False}),
    ],
)
def test_the_spec_reads_lists_and_survives_a_checkpoint(written, expected):
    spec = AugmentSpec.model_validate(written)
    assert spec.model_dump(exclude_unset=True) == expected
    assert repr(AugmentSpec.model_validate(spec.model_dump(mode="json"))) == repr(spec)


@pytest.mark.parametrize(
    ("section", "written", "message"),
    [
        (AugmentSpec, ["flip", "flip"], "twice"),
        (AugmentSpec, ["mirror"], "mirror"),
        (AugmentSpec, [4], "by name"),
        (AugmentSpec, "true", "by name"),
        (AugmentSpec, {"flip": "sideways"}, "horizontal, vertical or both"),
        (AugmentSpec, {"shift": 0.1}, "whole number of pixels"),
        (AugmentSpec, {"crop": 1.5}, "fraction to keep"),
        (AugmentSpec, {"rotate": 15}, "quarter turns"),
        (Moments, {"mean": [0.5, 0.5], "std": [1, 1, 1]}, "2 values of `mean`, but 3"),
        (Moments, {"std": 0}, "greater than 0"),
    ],
)
def test_an_invalid_spec_is_rejected(section, written, message):
    with pytest.raises(ValidationError, match=message):
        section.model_validate(written)


def test_yaml_booleans_are_parsed():
    built = project(
        "data:\n"
        "  train: {random: {rows: 8, shape: [8, 8, 1], classes: 2}}\n"
        "  augment: {flip: true, rotate: yes, crop: 0.75, shift: false, cutout: true}\n"
        "model: [flatten, head]"
    )
    expected = AugmentSpec(flip="horizontal", rotate=True, crop=0.75, cutout=True)
    assert built.config.spec.data.augment.model_dump() == expected.model_dump()

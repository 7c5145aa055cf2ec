"""Images of more than 8 bits, dark ones, and drawings on transparency."""

import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.data.support import inputs, load, table, write
from tests.readers.test_images import column_of, fitted_to, pixels_of, plain, save

RAMP = np.arange(100, 401, 20).reshape(4, 4)
SHADES = (RAMP - 100) * 255 / 300


def image(values, name, dtype=np.uint16, **options):
    return save(Image.fromarray(np.asarray(values, dtype)), name, **options)


def colour_png(values, name):
    """Pillow cannot write 16-bit colour."""
    height, width, channels = values.shape
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 16, {3: 2, 4: 6}[channels], 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        b"IEND": b"",
    }
    parts = (
        struct.pack(">I", len(x)) + kind + x + struct.pack(">I", zlib.crc32(kind + x))
        for kind, x in chunks.items()
    )
    return write(b"\x89PNG\r\n\x1a\n" + b"".join(parts), name)


def drawing(colour, name, mode="RGBA"):
    pixels = np.zeros((8, 8, 4), np.uint8)
    pixels[..., :3], pixels[2:6, 2:6, 3] = colour, 255
    return save(Image.fromarray(pixels).convert(mode), name)


def listed(*names):
    return table("photo,y", zip(names, np.arange(len(names)) + 0.5, strict=True))


@pytest.mark.parametrize(
    ("values", "name", "dtype"),
    [
        (RAMP, "a.png", np.uint16),
        (RAMP, "a.pgm", np.uint16),
        (RAMP, "a.tiff", ">u2"),
        (RAMP + 30_000, "a.png", np.uint16),
        (RAMP * 1000, "a.tiff", np.int32),
        (RAMP - 1000, "a.tiff", np.int32),
        (RAMP / 1e5, "a.tiff", np.float32),
        (RAMP, "a.tiff", np.float32),
        (RAMP // 20 - 5, "a.png", np.uint8),
    ],
)
def test_the_values_in_use_run_from_black_to_white(values, name, dtype):
    np.testing.assert_allclose(pixels_of(image(values, name, dtype))[0, ..., 0], SHADES, atol=1e-3)


def test_colour_of_sixteen_bits_keeps_its_low_bytes():
    name = colour_png(np.dstack([RAMP, RAMP.T, RAMP]), "a.png")
    np.testing.assert_allclose(pixels_of(name)[0], np.dstack([SHADES, SHADES.T, SHADES]), atol=1e-3)
    name = colour_png(np.dstack([RAMP, RAMP, RAMP, RAMP * 0 + 65535]), "b.png")
    expected = np.dstack([SHADES, SHADES, SHADES, RAMP * 0 + 255])
    np.testing.assert_allclose(pixels_of(name, shape=(4, 4, 4))[0], expected, atol=1e-3)
    np.testing.assert_allclose(pixels_of(name, shape=(4, 4, 1))[0, ..., 0], SHADES, atol=1e-3)


def test_one_range_from_the_training_images_serves_all():
    names = [image(np.full((4, 4), value), f"{value}.png") for value in (100, 250, 400, 700, 4000)]
    dataset = load(listed(*names), target="y", split="time", test=0.4)
    assert inputs(dataset.train)[:, 0, 0, 0].tolist() == [0, 127.5, 255]
    np.testing.assert_allclose(inputs(dataset.test)[:, 0, 0, 0] / 255, 1 + np.log([2, 13]), 1e-6)
    assert any("from 100 to 400" in text for _, text in dataset.summary)


@pytest.mark.parametrize(("odd", "dtype"), [(65535, "u2"), (np.nan, "f4"), (-3.4e38, "f4")])
def test_a_hot_or_missing_pixel_does_not_set_the_range(odd, dtype):
    values = np.tile(RAMP, (4, 4)).astype(dtype)
    values[0, 0] = odd
    pixels = pixels_of(image(values, "a.tiff", dtype))[0, ..., 0]
    np.testing.assert_allclose(pixels[4:8, :4], SHADES, atol=1e-3)
    assert 0 <= pixels[0, 0] < 7 * 255


def test_a_thin_line_in_a_mask_survives_shrinking():
    mask = np.zeros((64, 64))
    mask[:, 30] = 1
    assert pixels_of(image(mask, "a.png", np.uint8), shape=(8, 8)).max() > 16


def test_a_mixed_collection_is_read_as_it_looks():
    grey = np.array([[102, 153]])
    names = image(grey, "a.png", "u1"), image(257 * grey, "b.png"), image(grey / 255, "c.tif", "f4")
    assert pixels_of(*names)[:, 0, :, 0].tolist() == [[102, 153]] * 3
    assert pixels_of(names[0], image([[100, 400]], "d.png"))[..., 0].tolist() == [
        [[102, 153]],
        [[0, 255]],
    ]


def test_a_dark_image_among_ordinary_ones_changes_nothing():
    names = [plain(f"{number}.png", 3, mode="L") for number in range(20)]
    assert fitted_to(*names, plain("bright.png", 90, mode="L")).pixel_range is None


def test_deep_images_are_turned_upright():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in ("a.png", "a.tiff"):
        pixels = pixels_of(image(np.rot90(RAMP[:, :3]), name, exif=exif))[0, ..., 0]
        np.testing.assert_allclose(pixels, (RAMP[:, :3] - 100) * 255 / 280, atol=1e-3)


@pytest.mark.parametrize("keys", [{"images": {"range": [0, 1000]}}, {"scale": 1000}], ids=str)
def test_a_given_range_is_obeyed(keys):
    dataset = load(listed(*[image(RAMP, "a.png")] * 2), target="y", **keys)
    np.testing.assert_allclose(inputs(dataset.train)[0, ..., 0], RAMP * 0.255, rtol=1e-6)
    assert dataset.preprocessor.inputs["x"].divisor == 255


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(
    ("inks", "background"), [([255], 0), ([0], 255), ([90], 255), ([0, 255], 128)], ids=str
)
def test_a_drawing_shows_against_its_background(inks, background, mode):
    pixels = pixels_of(*(drawing(ink, f"{ink}.png", mode) for ink in inks))
    assert pixels[:, 0, 0, 0].tolist() == [background] * len(inks)
    assert pixels[:, 3, 3, 0].tolist() == inks


def test_the_background_is_recorded_and_can_be_given():
    white, black = drawing(255, "white.png"), drawing(0, "black.png")
    assert fitted_to(white).transform([column_of(black)], "").max() == 0
    assert fitted_to(plain("opaque.png", "white", mode="RGBA")).background == 255
    dataset = load(listed(white, white), target="y", images={"background": "grey"})
    assert inputs(dataset.train)[0, 0, 0, 0] == 128


def test_lab_colour_can_be_read_as_grey():
    name = save(Image.new("RGB", (2, 2), (90, 90, 90)).convert("LAB"), "a.tiff")
    np.testing.assert_allclose(pixels_of(name, shape=(1, 1, 1)), 90, atol=2)

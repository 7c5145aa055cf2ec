"""Image files as people have them: in folders by class, or named in a table."""

import struct
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from netcli.data.sources.reading import folder_rows
from netcli.encoders import ImageInput, InputOptions
from netcli.encoders.columns.image import ImageEncoder
from netcli.errors import InputError
from tests.data.support import (
    inputs,
    labels,
    load,
    load_error,
    load_new,
    make_column,
    table,
    write,
)
from tests.support import in_new_process


def save(image, name, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    image.save(name, **options)
    return name


def plain(name, colour="red", size=(6, 4), mode="RGB", **options):
    """`size` is width and height, as Pillow has it."""
    return save(Image.new(mode, size, colour), name, **options)


def pets():
    for name in ("cat/1.png", "cat/2.png", "dog/1.png", "dog/2.png"):
        plain(f"pets/{name}")
    return "pets"


def column_of(*names):
    return make_column(names, "photo", "table.csv")


def fitted_to(*names, **options):
    return ImageInput.fit(column_of(*names), InputOptions(**options))


def pixels_of(*names, shape=None):
    return fitted_to(*names, shape=shape).transform([column_of(*names)], "table.csv")


def problems_with(*names):
    with pytest.raises(InputError) as caught:
        pixels_of(*names)
    return caught.value.problems


def paths_in(folder, needs_target=True):
    return folder_rows(Path(folder), needs_target).inputs["x"][0].texts()


def test_other_files_are_skipped_with_a_count():
    pets()
    plain("pets/.ipynb_checkpoints/1.png")
    plain("pets/__MACOSX/cat/1.png")
    plain("pets/System Volume Information/1.png")
    for name in (".DS_Store", "cat/Thumbs.db", "cat/._1.png", "cat/~$1.png", "dog/notes.txt"):
        write("stray", f"pets/{name}")
    dataset = load("pets")
    assert sorted(labels(dataset.train, dataset.preprocessor)) == ["cat", "cat", "dog", "dog"]
    assert any("skipped 8 files or folders" in line for _, line in dataset.summary)
    assert dataset.warnings == []


def test_images_in_other_formats_are_reported():
    write("photo", f"{pets()}/cat/3.HEIC")
    (warning,) = load("pets").warnings
    assert "skipped 1 image in other formats: `cat/3.HEIC`" in warning


def test_loose_images_and_empty_classes_are_reported():
    pets()
    plain("pets/cover.png")
    Path("pets/fish").mkdir()
    rows = folder_rows(Path("pets"), needs_classes=True)
    assert len(rows) == 4
    assert rows.warnings == (
        "pets: skipped 1 image outside any class folder: `cover.png`",
        "pets: skipped 1 class folder with no images: `fish`",
    )


@pytest.mark.parametrize("numbers", [[1, 2, 10], range(30), [0.5, 1.5]], ids=str)
def test_numbered_folders_are_classes_under_their_own_names(numbers):
    for shade, number in enumerate(numbers):
        plain(f"numbers/{number}/image.png", 100 + shade, mode="L")
    dataset = load("numbers")
    names = [str(number) for number in numbers]
    assert list(dataset.preprocessor.targets[0].classes) == names
    shades = inputs(dataset.train)[:, 0, 0, 0] - 100
    assert labels(dataset.train, dataset.preprocessor) == [names[shade] for shade in shades]


def test_the_order_and_the_fingerprint_are_the_same_on_every_platform():
    names = ["Dog/B.png", "Dog/a.png", "cat/1.png", "cat/2024/may/A.JPG", "cat/\xe9.png"]
    for name in names:
        Path("pets", name).parent.mkdir(parents=True, exist_ok=True)
        write(name, f"pets/{name}")
    assert paths_in("pets") == names
    assert folder_rows(Path("pets"), needs_classes=True).digest() == (
        "61fe8ea6d7240babdb80ddaba39fa8bf0d74e198aae0a8f444fcdd3def36e3d6"
    )


def test_links_are_followed_and_loops_end():
    pets()
    plain("elsewhere/1.png")
    with suppress(OSError):
        Path("pets/bird").symlink_to(Path("../elsewhere"), target_is_directory=True)
    if sys.platform == "win32" and not Path("pets/bird").is_symlink():
        pytest.skip("this account cannot make symbolic links")
    for name, target in [("up", ".."), ("above", "../.."), ("self", "self")]:
        Path("pets/dog", name).symlink_to(Path(target), target_is_directory=True)
    cats = ["cat/1.png", "cat/2.png"]
    assert paths_in("pets") == ["bird/1.png", *cats, "dog/1.png", "dog/2.png"]


def test_without_a_target_a_flat_folder_or_one_file_will_do():
    pets()
    assert paths_in("pets/cat", needs_target=False) == ["1.png", "2.png"]
    assert inputs(load("pets/cat", needs_target=False).train).shape == (2, 4, 6, 3)
    assert inputs(load("pets/cat/1.png", needs_target=False).train).shape == (1, 4, 6, 3)
    assert "no folders of images" in load_error("pets/cat").message


def test_folders_that_are_not_by_class_are_explained():
    for name in ("train/cat", "train/dog", "test/cat"):
        plain(f"all/{name}/1.png")
    assert load_error("all").help.endswith(str(Path("all", "train")))
    Path("tables").mkdir()
    write("a,b", "tables/sales.pdf")
    assert load_error("tables").message == "this folder has no images, only `sales.pdf`"


def test_the_fingerprint_follows_names_and_content_but_not_the_place():
    def fingerprint(folder):
        return folder_rows(Path(folder), needs_classes=True).digest()

    first = fingerprint(pets())
    Path("pets").rename("moved")
    assert fingerprint("moved") == first
    plain("moved/cat/1.png", "blue")
    second = fingerprint("moved")
    Path("moved/cat/2.png").rename("moved/dog/0.png")
    assert len({first, second, fingerprint("moved")}) == 3


def test_a_table_may_list_images_with_backslashes():
    plain("pets/cat/1.png", "blue")
    assert (
        pixels_of("pets\\cat\\1.png", ".\\pets/cat\\1.png")[:, 0, 0].tolist() == [[0, 0, 255]] * 2
    )


def test_a_folder_gives_its_count_classes_and_shape():
    for folder, count, classes in ((pets(), 4, [("cat", "dog")]), ("pets/cat", 2, [])):
        dataset = load(folder, needs_target=bool(classes))
        assert inputs(dataset.train).shape == (count, 4, 6, 3)
        assert [target.classes for target in dataset.preprocessor.targets] == classes


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_an_image_stored_sideways_is_upright_in_training_and_later(suffix):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in ("a", "b"):
        save(Image.fromarray(np.rot90(upright)), f"photos/{name}/1.{suffix}", exif=exif)
    dataset = load("photos")
    later, _ = load_new("photos", dataset.preprocessor)
    for split in (dataset.train, later):
        np.testing.assert_allclose(inputs(split)[0], upright, atol=8)


def test_mixed_sizes_and_modes_are_all_used_at_the_commonest_size():
    expected = {
        plain("grey.png", 100, mode="L"): [100, 100, 100],
        plain("bits.png", 1, mode="1"): [255, 255, 255],
        plain("large.png", (10, 20, 30), size=(20, 30)): [10, 20, 30],
        plain("veiled.png", (0, 0, 255, 51), mode="RGBA"): [204, 204, 255],
        plain("veiled_grey.png", (0, 51), mode="LA"): [204, 204, 204],
        plain("palette.gif", (0, 200, 0), mode="P"): [0, 200, 0],
        plain("clear.png", (0, 200, 0), mode="P", transparency=0): [255, 255, 255],
        plain("print.jpg", (255, 0, 0, 0), mode="CMYK"): [0, 255, 255],
    }
    pixels = pixels_of(*expected)
    assert (pixels.shape, pixels.dtype) == ((8, 4, 6, 3), np.uint8)
    np.testing.assert_allclose(pixels[:, 2, 3], list(expected.values()), atol=1)


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_sixteen_bits_are_scaled_not_clipped(suffix):
    names = [plain(f"{value}.{suffix}", value, mode="I;16") for value in (13107, 52428)]
    np.testing.assert_allclose(pixels_of(*names)[:, 0, 0] / 255, [[0.2], [0.8]])


def test_floats_beyond_1_are_refused_after_training_on_bytes():
    fitted = fitted_to(plain("red.png"))
    assert fitted.transform([column_of(plain("fine.tiff", 0.2, mode="F"))], "").max() == 51
    with pytest.raises(InputError, match="values outside 0 to 1, unlike the training images"):
        fitted.transform([column_of(plain("heights.tiff", 1500.0, mode="F"))], "")


def test_shrinking_averages_rather_than_skips():
    stripes = np.tile(np.uint8([255, 0, 0, 0]), (64, 16))
    pixels = pixels_of(save(Image.fromarray(stripes), "stripes.png"), shape=(8, 8))
    np.testing.assert_allclose(pixels, 64, atol=10)


def test_large_images_are_capped_unless_shape_says_otherwise():
    name = plain("large.jpg", size=(400, 300))
    assert fitted_to(name).shape == (96, 128, 3)
    assert "resized from 300 by 400" in fitted_to(name).describe()
    assert pixels_of(name, shape=(200, 150)).shape == (1, 200, 150, 3)
    assert pixels_of(name, shape=(2, 2, 1)).shape == (1, 2, 2, 1)
    assert pixels_of(name, shape=(1, 1, 4)).ravel().tolist() == pytest.approx(
        [255, 0, 0, 255], abs=1
    )


def test_only_the_training_rows_decide_the_shape():
    names = plain("grey.png", 9, mode="L"), *[plain("colour.png", size=(9, 9))] * 2
    path = table("photo,y", zip(names, [0.5, 1.5, 2.5], strict=True))
    dataset = load(path, target="y", split="time", test=0.6)
    assert dataset.preprocessor.inputs["x"].shape == (4, 6, 1)


def test_scale_is_a_divisor_or_moments_by_channel():
    assert load(pets(), scale=127.5).preprocessor.inputs["x"].divisor == 127.5
    fitted = load("pets", scale={"mean": [0.1, 0.2, 0.3], "std": 0.5}).preprocessor.inputs["x"]
    assert (fitted.divisor, fitted.mean, fitted.std) == (255, (0.1, 0.2, 0.3), (0.5,))
    with pytest.raises(InputError, match="for 2 channels, but these images have 3"):
        load("pets", scale={"mean": [0.1, 0.2]})


@pytest.mark.parametrize("shape", [(64,), (3, 32, 32), (2, 2, 2, 2)], ids=str)
def test_a_shape_that_no_image_has(shape):
    with pytest.raises(InputError, match="cannot have the shape"):
        fitted_to(plain("red.png"), shape=shape)


def test_a_jpeg_cut_in_half_is_named():
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)
    path = Path(save(Image.fromarray(noise), f"{pets()}/dog/cut.jpg"))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert f"{path}` is cut short or damaged" in load_error("pets").message


def test_every_bad_row_is_named_with_its_line_up_to_a_limit():
    Path("folder.png").mkdir()
    names = plain("fine.png"), "absent.png", write("<html>", "page.jpg"), "", "folder.png"
    absent, page, empty, folder = problems_with(*names)
    assert (str(absent.place), absent.message) == (
        "table.csv:3",
        "the image `absent.png` does not exist",
    )
    assert "`page.jpg` is damaged, or is not PNG" in page.message
    assert (empty.place.line, empty.message) == (5, "`photo` names no image here")
    assert "`folder.png` cannot be read" in folder.message

    *named, rest = problems_with(*(f"{number}.png" for number in range(25)))
    assert (len(named), rest.message) == (10, "15 more images cannot be read")


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_a_huge_image_is_rejected_by_its_header(side):
    content = Path(plain("small.png")).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    write(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:], "huge.png")
    (problem,) = problems_with("small.png", "huge.png")
    assert "`huge.png` has more than 120,000,000 pixels" in problem.message


def test_a_tables_paths_start_beside_it_and_may_come_from_windows():
    shades = [10, 20, 30]
    for shade in shades:
        plain(f"set/photos/{shade}.png", shade, mode="L")
    paths = ["photos/10.png", r"photos\20.png", Path("set/photos/30.png").absolute()]
    dataset = load(table("file,kind", zip(paths, "aba", strict=True), "set/a.csv"), target="kind")
    assert sorted(inputs(dataset.train)[:, 0, 0, 0]) == shades


def test_only_names_of_images_that_exist_look_like_images():
    assert ImageEncoder.detect(column_of(plain("a.png"), "absent.JPG", ""))
    assert not ImageEncoder.detect(column_of("absent.png"))
    assert not ImageEncoder.detect(column_of("a.png", "Oslo", "Lima"))
    assert not ImageEncoder.detect(column_of("", ""))


def test_a_table_never_loads_pillow():
    table("a,y", [(1, "p"), (2, "q")])
    script = (
        "import sys, netcli.cli; from netcli.data import load_dataset;"
        "from netcli.spec.data import DataSpec;"
        "load_dataset(DataSpec(train='train.csv', target='y'), 0, lambda *_: None);"
        "print('PIL' in sys.modules)"
    )
    assert in_new_process("-c", script) == "False\n"

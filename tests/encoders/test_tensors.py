"""Arrays, random rows, and tables read as one tensor."""

import gzip
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.data.support import (
    assert_same_rows,
    inputs,
    labels,
    load,
    load_error,
    npz,
    table,
    targets,
    write,
)

IMAGES = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
DIGITS = np.array([7, 10, 7, 2], dtype=np.uint8)


def idx(array, code=0x08):
    return (
        bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    )


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def pair(x, y):
    return {"inputs": write(x, "inputs"), "targets": write(y, "targets")}


def pixel_table(images=IMAGES):
    return table("", np.column_stack([images.reshape(4, -1), DIGITS]).tolist())


@pytest.mark.parametrize(
    "make",
    [
        lambda: pair(idx(IMAGES), idx(DIGITS)),
        lambda: pair(gzip.compress(idx(IMAGES)), idx(DIGITS.astype(">i4"), 0x0C)),
        lambda: pair(npy(np.asfortranarray(IMAGES)), npy(DIGITS[:, None].astype(float))),
        lambda: npz(x=IMAGES, y=DIGITS.astype(str)),
    ],
)
def test_byte_images_gain_a_channel_and_a_divisor(make):
    dataset = load(make(), validation=make())
    assert (dataset.preprocessor.inputs["x"].shape, dataset.preprocessor.inputs["x"].divisor) == (
        (2, 3, 1),
        255,
    )
    assert dataset.preprocessor.targets[0].classes == ("2", "7", "10")
    assert labels(dataset.validation, dataset.preprocessor) == ["7", "10", "7", "2"]
    np.testing.assert_array_equal(inputs(dataset.validation), IMAGES[..., None], strict=True)
    for split in (dataset.train, dataset.validation):
        assert inputs(split).flags.c_contiguous
        assert inputs(split).flags.writeable


@pytest.mark.parametrize(("scale", "divisor"), [(None, 1), (16, 16)])
def test_other_arrays_pass_unchanged(scale, divisor):
    path = npz(x=IMAGES.astype(np.int64), y=DIGITS)
    dataset = load(path, validation=path, scale=scale)
    assert dataset.preprocessor.inputs["x"].divisor == divisor
    np.testing.assert_array_equal(
        inputs(dataset.validation), IMAGES.astype(np.float32), strict=True
    )


def test_a_lone_matrix_has_its_target_at_a_position():
    path = write(npy(np.array([[1, 0.5, 9, 2], [0, 1.5, 9, 4]])), "data.npy")
    dataset = load(path, target=0, ignore=2, validation=path)
    assert inputs(dataset.validation).tolist() == [[0.5, 2], [1.5, 4]]
    assert labels(dataset.validation, dataset.preprocessor) == ["1", "0"]


@pytest.mark.parametrize("table_trains", [True, False])
def test_a_table_of_pixels_and_an_idx_pair_are_the_same_rows(table_trains):
    sources = [pixel_table(), pair(idx(IMAGES), idx(DIGITS))]
    train, test = sources if table_trains else reversed(sources)
    dataset = load(train, test=test, target=-1, shape=[2, 3, 1], scale=255)
    assert inputs(dataset.train).dtype == np.uint8
    np.testing.assert_array_equal(inputs(dataset.test), IMAGES[..., None], strict=True)
    assert labels(dataset.test, dataset.preprocessor) == ["7", "10", "7", "2"]
    assert ("inputs", "2 x 3 x 1 numbers, divided by 255") in dataset.summary


@pytest.mark.parametrize("offset", [0.5, -1, 250])
def test_a_table_beyond_bytes_is_float32_and_not_standardised(offset):
    images = IMAGES.astype(np.float32) + offset
    dataset = load(pixel_table(images), validation="train.csv", target=-1, shape=[2, 3])
    assert dataset.preprocessor.inputs["x"].divisor == 1
    np.testing.assert_array_equal(inputs(dataset.validation), images, strict=True)


STEPS = np.arange(50)
CLOSE = np.column_stack([STEPS % 2, STEPS / 7, 1e9 + STEPS])


SCORES = (STEPS - 24.5) / STEPS.std()


def decisions(dataset):
    return [text for heading, text in dataset.summary if heading == "read"]


@pytest.mark.parametrize(
    ("make", "keys", "words"),
    [
        (lambda: npz(x=CLOSE, y=STEPS % 2), {}, "feature 2,"),
        (lambda: npz(x=CLOSE.reshape(10, 5, 3), y=STEPS[:10] % 2), {}, "feature 2,"),
        (lambda: npz(x=10**18 + STEPS, y=STEPS % 2), {}, "feature 0,"),
        (lambda: npz(x=STEPS - 10**18, y=STEPS % 2), {}, "feature 0,"),
        (lambda: npz(x=np.uint64(2**64 - 50) + STEPS.astype("u8"), y=STEPS % 2), {}, "feature 0,"),
        (lambda: npz(x=(10**9 + STEPS).astype(">i4"), y=STEPS % 2), {}, "feature 0,"),
        (lambda: npz(x=1e9 + 1e6 * STEPS, y=STEPS % 2), {}, "feature 0,"),
        (lambda: npz(x=1e-50 * STEPS, y=STEPS % 2), {}, "feature 0,"),
        (lambda: write(npy(CLOSE), "data.npy"), {"target": 0}, "`column 2`,"),
        (lambda: table("y,a,time", CLOSE), {"target": 0, "shape": 2}, "`time`,"),
    ],
)
def test_large_numbers_keep_their_digits(make, keys, words):
    dataset = load(make(), **keys)
    np.testing.assert_allclose(np.sort(inputs(dataset.train)[..., -1].ravel()), SCORES, rtol=1e-5)
    assert dataset.warnings == []
    assert words in decisions(dataset)[0]


def test_only_large_features_change_and_only_by_the_training_rows():
    dataset = load(npz(x=CLOSE, y=STEPS % 2), split="time", test=0.2)
    found = np.concatenate([inputs(dataset.train), inputs(dataset.test)])
    np.testing.assert_array_equal(found[:, :2], CLOSE[:, :2].astype(np.float32))
    np.testing.assert_allclose(found[:, 2], (STEPS - 19.5) / STEPS[:40].std(), rtol=1e-6)


def test_unlike_features_that_share_a_channel_are_standardised_apart():
    path = npz(x=np.stack([CLOSE, CLOSE], axis=-1), y=STEPS % 2)
    found = inputs(load(path, validation=path).validation)
    np.testing.assert_array_equal(found[:, 0, 1], STEPS % 2)
    np.testing.assert_allclose(found[:, 2, 1], SCORES, rtol=1e-6)


def test_scale_is_obeyed_for_large_numbers():
    path = npz(x=1e9 + STEPS, y=STEPS % 2)
    assert inputs(load(path, validation=path, scale=1).validation)[:2, 0].tolist() == [1e9, 1e9]
    dataset = load(path, validation=path, scale={"mean": 1e9, "std": 2})
    assert inputs(dataset.validation)[:, 0].tolist() == (STEPS / 2).tolist()
    assert dataset.preprocessor.inputs["x"].mean == ()


@pytest.mark.parametrize(
    "x",
    [STEPS / 7, 2**24 - STEPS, 2000 + STEPS, np.full(50, 0.1), (0.3 + STEPS) - STEPS],
    ids=["small", "exact", "years", "constant", "constant but for noise"],
)
def test_ordinary_numbers_are_read_as_they_are(x):
    dataset = load(path := npz(x=x, y=STEPS % 2), validation=path)
    np.testing.assert_array_equal(inputs(dataset.validation)[:, 0], x.astype(np.float32))
    assert decisions(dataset) == []


def test_table_numbers_and_targets_are_standardised_before_they_are_rounded():
    values = 1e9 + STEPS
    from_table = load(table("x,y", zip(values, values, strict=True)), target="y").train
    from_array = load(npz(x=STEPS, y=values)).train
    for found in (inputs(from_table), targets(from_table), targets(from_array)):
        np.testing.assert_allclose(np.sort(found.ravel()), (STEPS - 24.5) / STEPS.std(), rtol=1e-6)


@pytest.mark.parametrize(
    ("row", "keys", "is_moved"),
    [
        ((3, 32, 20), {}, True),
        ((3, 32, 20), {"shape": [32, 20, 3]}, True),
        ((1, 28, 20), {}, True),
        ((3, 32, 32), {"shape": [3, 32, 32]}, False),
        ((3, 32, 32), {"shape": 3072}, False),
        ((32, 32, 3), {}, False),
        ((3, 5, 6), {}, False),
        ((3, 32), {}, False),
    ],
)
def test_images_with_channels_first_are_transposed(row, keys, is_moved):
    x = np.random.default_rng(0).random((4, *row), np.float32)
    dataset = load(npz(x=x, y=[0, 1, 0, 1]), split="time", **keys)
    expected = x.transpose(0, 2, 3, 1) if is_moved else x.reshape(inputs(dataset.train).shape)
    np.testing.assert_array_equal(inputs(dataset.train), expected)
    assert (len(decisions(dataset)), dataset.warnings) == (is_moved, [])


def test_splits_share_one_dtype_and_a_change_of_it_is_reported():
    dataset = load(npz(x=IMAGES, y=DIGITS), test=npz("test.npz", x=IMAGES / 255, y=DIGITS))
    assert inputs(dataset.train).dtype == inputs(dataset.test).dtype == np.float32
    assert "test.npz: this holds float64, unlike the training data" in dataset.warnings[-1]


@pytest.mark.parametrize(
    ("make", "keys", "words"),
    [
        (lambda: "absent.csv", {}, "absent.csv does not exist"),
        (lambda: ".", {}, "folder has no images"),
        (lambda: write(b""), {}, "empty"),
        (lambda: write(gzip.compress(b"a,y\n1,2\n")[:-9]), {}, "gzip file is cut short"),
        (lambda: write(b"ARROW1", "data.feather"), {}, ".feather files are not supported"),
        (lambda: pair(idx(IMAGES)[:-1], idx(DIGITS)), {}, "39 bytes, but its header promises 40"),
        (lambda: pair(idx(IMAGES)[:6], idx(DIGITS)), {}, "6 bytes"),
        (lambda: pair(npy(IMAGES)[:-1], npy(DIGITS)), {}, "cut short"),
        (lambda: pair(idx(IMAGES), b"7\n10\n"), {}, "neither an IDX nor an .npy"),
        (lambda: pair(idx(IMAGES), idx(DIGITS[:3])), {}, "4 rows of inputs need shape (4,)"),
        (lambda: write(idx(IMAGES), "images"), {}, "{inputs: FILE, targets: FILE}"),
        (lambda: write(b"PK\3\4", "data.npz"), {}, "cut short"),
        (lambda: npz(X=IMAGES, Y=DIGITS), {}, "holds `X` and `Y`"),
        (lambda: npz(x=IMAGES, y=DIGITS.astype(object)), {}, "Python objects"),
        (lambda: npz(x=IMAGES, y=np.eye(3)), {}, "need shape (4, 3)"),
        (lambda: npz(x=IMAGES[:0], y=DIGITS[:0]), {}, "no rows"),
        (lambda: npz(x=IMAGES * 1j, y=DIGITS), {}, "real numbers"),
        (lambda: npz(x=[[1, 2], [np.nan, 3]], y=[0, 1]), {}, "nan at index [1, 0]"),
        (lambda: npz(x=[1, 2], y=[0, np.inf]), {}, "targets hold inf at index [1]"),
        (lambda: npz(x=IMAGES, y=DIGITS), {"shape": [3, 2]}, "scramble"),
        (lambda: npz(x=IMAGES, y=DIGITS), {"ignore": 0}, "remove `ignore`"),
        (lambda: {"path": npz(x=IMAGES, y=DIGITS), "skip": 1}, {}, "`skip` is for tables"),
        (lambda: write("1,2,0\n3,,1\n"), {"target": 2, "shape": 2}, "`column 1` has no value"),
        (lambda: {"random": {"rows": 2, "shape": 1, "classes": 3}}, {}, "do not fit in 2 rows"),
        (lambda: {"random": {"rows": 10**17, "shape": 10**6}}, {}, "do not fit in memory"),
    ],
)
def test_a_bad_source_is_rejected_with_its_cause(make, keys, words):
    problem = load_error(make(), **keys)
    assert words in f"{problem.message} {problem.help}"
    assert problem.place is not None


def test_random_rows_follow_the_seed_and_have_every_class():
    source = {"random": {"rows": 60, "shape": [2, 3], "classes": 30}}
    first, again, other = (load(source, seed, test=source) for seed in (1, 1, 2))
    assert first.preprocessor.targets[0].classes == tuple(map(str, range(30)))
    assert (inputs(first.train).shape, inputs(first.train).dtype) == ((60, 2, 3), np.float32)
    assert_same_rows(first.train, again.train)
    assert not np.isin(inputs(first.train), [inputs(other.train), inputs(first.test)]).any()


def test_random_rows_without_classes_are_a_regression():
    assert targets(load({"random": {"rows": 5, "shape": 2}}).train).shape == (5, 1)


def test_arrays_load_without_the_slow_libraries():
    script = f"""
import sys
from netcli.data import load_dataset
from netcli.spec.data import DataSpec
for train in {npz(x=IMAGES, y=DIGITS)!r}, dict(random=dict(rows=9, shape=2)):
    load_dataset(DataSpec(root={str(Path.cwd())!r}, train=train), 0, lambda *key: None)
assert not {{"polars", "chardet", "numba"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])

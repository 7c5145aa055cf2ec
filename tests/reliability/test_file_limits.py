"""A file that declares a huge size is refused, by a process with too little memory to load it."""

import gzip
import io
import os
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from netcli.checkpoints.checkpoint import CHECKPOINT
from netcli.errors import InputError
from netcli.system import archives
from tests.support import ROOT, config_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")

MEMORY, SECONDS, MEBIBYTE = 2**30, 20, 2**20
CAPPED = f"""
import resource, runpy
resource.setrlimit(resource.RLIMIT_AS, ({MEMORY}, {MEMORY}))
resource.setrlimit(resource.RLIMIT_CPU, ({SECONDS}, {SECONDS}))
runpy.run_module("netcli", run_name="__main__")
"""
# Each thread reserves address space of its own.
FEW_THREADS = {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1", "MALLOC_ARENA_MAX": "1"}


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(*arguments):
    result = subprocess.run(
        [sys.executable, "-c", CAPPED, *arguments],
        env=os.environ | FEW_THREADS | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 2, result.stderr
    return result.stderr


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npy_header(*shape):
    fields = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


def idx_header(*shape):
    return struct.pack(f">2xBB{len(shape)}I", 8, len(shape), *shape)


META = {"meta.npy": npy('{"format_version": 2}')}


def zipped(members, method=zipfile.ZIP_STORED, **claims):
    """Return a zip file whose directory entry for the last member is overridden by `claims`."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        for field, value in claims.items():
            setattr(archive.infolist()[-1], field, value)
    return file.getvalue()


def zeros_in_a_zip(mebibytes):
    """A true zip bomb. One deflated block is repeated, since deflating them all takes seconds."""
    header, zeros = npy_header(mebibytes, MEBIBYTE), bytes(MEBIBYTE)
    deflater, crc = zlib.compressobj(wbits=-15), zlib.crc32(header)
    first, block = (
        deflater.compress(x) + deflater.flush(zlib.Z_FULL_FLUSH) for x in (header, zeros)
    )
    for _ in range(mebibytes):
        crc = zlib.crc32(zeros, crc)
    members = META | {"a.npy": first + block * mebibytes + deflater.flush()}
    size = len(header) + mebibytes * MEBIBYTE
    return zipped(members, compress_type=zipfile.ZIP_DEFLATED, file_size=size, CRC=crc)


SMALL = META | {"a.npy": npy(np.ones(3))}
CHECKPOINTS = {
    "bomb": (lambda: zeros_in_a_zip(1024), "bytes packed into"),
    "total": (lambda: zipped(SMALL, file_size=2**36), "unpacked, and the limit is 68,719,476,736"),
    "meta": (lambda: zipped(META, file_size=2**30 + 1), "`meta`, and the limit is 1,073,741,824"),
    "arrays": (
        lambda: zipped(META | dict.fromkeys(map(str, range(100_000)), b"")),
        "100,001 arrays, and the limit is 100,000",
    ),
    "shape": (lambda: zipped(META | {"a.npy": npy_header(2**40)}), "promises 1,099,511,627,904"),
    "header": (
        lambda: zipped(META | {"a.npy": b"\x93NUMPY\2\0\xff\xff\xff\xff"}),
        "cannot be read",
    ),
    "overlap": (lambda: zipped(SMALL, header_offset=8), "damaged: its arrays overlap"),
    "not npy": (lambda: zipped(META | {"a.txt": "words"}), "'a.txt', it is not an .npy array"),
    "bzip2": (lambda: zipped(SMALL, zipfile.ZIP_BZIP2), "a way that NumPy never uses"),
}


@pytest.mark.parametrize(("content", "words"), CHECKPOINTS.values(), ids=CHECKPOINTS)
def test_a_checkpoint_past_a_limit_is_refused(content, words):
    Path("best.npz").write_bytes(content())
    assert words in refusal("predict", "best.npz", "rows.csv")


def test_a_large_checkpoint_may_be_compressed(monkeypatch):
    monkeypatch.setattr(archives, "SMALL_BYTES", 0)
    weights = np.random.default_rng(0).standard_normal(10**5, np.float32)
    state = {"meta": '{"format_version": 2}', "mean": 0 * weights, "mean_square": 0 * weights}
    np.savez_compressed("real.npz", weights=weights, **state)
    np.testing.assert_array_equal(CHECKPOINT.read(Path("real.npz"))[1]["weights"], weights)
    np.savez_compressed("hollow.npz", weights=np.zeros(10**6), meta=state["meta"])
    with pytest.raises(InputError, match="too large"):
        CHECKPOINT.read(Path("hollow.npz"))


def gzipped_with_zeros(start):
    return gzip.compress(start) + gzip.compress(bytes(MEBIBYTE)) * 2048


DATA_FILES = {
    "short.npy": (lambda: npy_header(2**20, 2**20), "promises 1,099,511,627,904"),
    "short.npz": (
        lambda: zipped({"x.npy": npy_header(2**20, 2**20)}, file_size=2**40 + 128),
        "promises 1,099,511,627,904",
    ),
    "short.idx": (lambda: idx_header(2**20, 2**20), "promises 1,099,511,627,788"),
    "short.idx.gz": (lambda: gzipped_with_zeros(idx_header(2**20, 2**20)), "its header promises"),
    "long.idx.gz": (lambda: gzipped_with_zeros(idx_header(2, 2)), "more than the 16 bytes"),
}


@pytest.mark.parametrize("name", DATA_FILES)
def test_a_data_file_with_a_wrong_size_in_its_header_is_refused(name):
    content, words = DATA_FILES[name]
    Path(name).write_bytes(content())
    assert words in refusal("check", config_file(f"data: {{train: {name}}}\nmodel: [head]"))


def png_claiming(side):
    Image.new("RGB", (2, 2)).save(file := io.BytesIO(), "PNG")
    content = bytearray(file.getvalue())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return content


@pytest.mark.parametrize(
    ("side", "shape"), [(11_000, "null"), (10**6, "null"), (2, "[11000, 11000]")]
)
def test_an_image_or_a_shape_with_too_many_pixels_is_refused(side, shape):
    for label in "ab":
        Path("images", label).mkdir(parents=True)
        Path("images", label, "1.png").write_bytes(png_claiming(side))
    config = config_file(f"data: {{train: images, shape: {shape}}}\nmodel: [flatten, head]")
    assert "has more than 120,000,000 pixels" in refusal("check", config)

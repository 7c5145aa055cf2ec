"""Whatever an IDX file claims, reading it gives its array or a clean error."""

import gzip
import math
import struct
from contextlib import suppress

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st

from netcli.cli import main
from netcli.errors import InputError
from netcli.readers.arrays import read_array
from tests.fuzz.support import campaign

TYPES = {8: ">u1", 9: ">i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
SIZES = st.integers(0, 4) | st.sampled_from([255, 2**16, 2**31 - 1, 2**31, 2**32 - 1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("idx")


def header(code, shape, axes=None):
    return struct.pack(f">2xBB{len(shape)}I", code, len(shape) if axes is None else axes, *shape)


@st.composite
def honest_files(draw, shapes=None):
    """The content, and its array."""
    code = draw(st.sampled_from(list(TYPES)))
    shape = draw(st.lists(st.integers(0, 4), max_size=4) if shapes is None else shapes)
    size = math.prod(shape) * np.dtype(TYPES[code]).itemsize
    body = draw(st.binary(min_size=size, max_size=size))
    return header(code, shape) + body, np.frombuffer(body, TYPES[code]).reshape(shape)


HEADERS = st.builds(
    header,
    st.sampled_from([*TYPES, 0, 10, 255]),
    st.lists(SIZES, max_size=4) | st.builds(lambda n, k: [n] * k, SIZES, st.integers(0, 255)),
    st.none() | st.integers(0, 255),
)
ANY_FILES = st.builds(bytes.__add__, HEADERS, st.binary(max_size=40))
PACKINGS = st.sampled_from([bytes, lambda content: gzip.compress(content, mtime=0)])


def read(content, folder):
    (path := folder / "array").write_bytes(content)
    return read_array(path, None)


def facts(array):
    return array.dtype, array.shape, array.tobytes()


@campaign(100)
@given(honest_files(), PACKINGS, st.data())
def test_a_file_is_read_whole_and_at_no_other_length(folder, file, pack, data):
    content, array = file
    assert facts(read(pack(content), folder)) == facts(array)
    cut = content[: data.draw(st.integers(0, len(content) - 1))]
    for wrong in pack(cut), pack(content + b"\0"), pack(content)[: len(pack(content)) - 1]:
        with pytest.raises(InputError):
            read(wrong, folder)


@campaign(200)
@given(ANY_FILES, PACKINGS)
@example(header(8, [2**32 - 1] * 255), bytes)  # a size of thousands of digits
@example(header(14, [0, 2**32 - 1, 2**32 - 1]), bytes)  # empty, but too large for NumPy
@example(header(8, [1] * 65) + b"\0", bytes)  # too many axes
def test_any_header_gives_the_files_own_bytes_or_an_error(folder, content, pack):
    with suppress(InputError):
        array = read(pack(content), folder)
        assert header(content[2], array.shape) + array.tobytes() == content


@campaign(100)
@given(honest_files(), st.data())
def test_a_flipped_bit_in_a_gzip_file_is_rejected_or_harmless(folder, file, data):
    content, array = file
    packed = bytearray(gzip.compress(content, mtime=0))
    packed[data.draw(st.integers(0, len(packed) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with suppress(InputError):
        assert facts(read(packed, folder)) == facts(array)


ROWS = honest_files(st.lists(st.integers(0, 3), max_size=3).map(lambda row: [4, *row]))
SOURCES = ROWS.map(lambda file: file[0])


@campaign(25)
@given(SOURCES | ANY_FILES, SOURCES | ANY_FILES, PACKINGS)
@example(header(8, [4]) + bytes(4), header(8, [4, 2]) + bytes(8), bytes)  # a constant target
def test_the_command_ends_cleanly(folder, inputs, targets, pack):
    (folder / "inputs").write_bytes(pack(inputs))
    (folder / "targets").write_bytes(targets)
    config = folder / "config.yaml"
    config.write_text("data: {train: {inputs: inputs, targets: targets}}\nmodel: [flatten, head]")
    result = CliRunner().invoke(main, ["check", str(config)], catch_exceptions=False)
    assert result.exit_code in (0, 2), result.output

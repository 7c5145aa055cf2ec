"""Large arrays, side by side in a file that is mapped into memory."""

import json
import math
import mmap
import os
import shutil
import struct
import sys
import tempfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from netcli.datasets.storage import no_room, usable_memory, writable_data_folder
from netcli.system.atomic import atomic_write

MEMORY_SHARE = 0.4  # for encoded rows; the rest is for reading them, and for the model
ALIGNMENT = 64
PARTIAL_SUFFIX = ".partial"
FOOTER = struct.Struct("<QI")  # the length of the index, and the checksum of all before the footer
READ_BYTES = 2**22

Spot = tuple[int, str, tuple[int, ...]]  # an array's offset, dtype and shape


class Shelf:
    """Holds arrays in memory while they fit, and then in a file, which `keep` makes lasting."""

    def __init__(self) -> None:
        self._room = MEMORY_SHARE * usable_memory()
        self._file: IO[bytes] | None = None
        self._checksum = 0
        self._spots: dict[int, tuple[np.ndarray, Spot]] = {}  # by the array's id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            # This deletes the file: on Windows, once the last array that maps it is gone.
            with suppress(OSError):
                self._file.close()

    @property
    def has_file(self) -> bool:
        return self._file is not None

    @property
    def scratch_path(self) -> Path:
        return Path(self._opened().name)

    def join(
        self, blocks: Iterable[np.ndarray], shape: tuple[int, ...], dtype: np.dtype
    ) -> np.ndarray:
        """One array of `blocks` of rows."""
        if (size := math.prod(shape) * dtype.itemsize) > self._room:
            try:
                spot = self._append(blocks), dtype.str, shape
                array = array_at(_mapped(self._opened()), spot)
            except OSError as error:
                raise no_room(error) from None
            self._spots[id(array)] = array, spot
            return array
        self._room -= size
        array, start = np.empty(shape, dtype), 0
        for block in blocks:
            array[start : start + len(block)] = block
            start += len(block)
        return array

    def spot(self, array: np.ndarray) -> Spot:
        """Where `array` lies in the file. It is written now, if need be."""
        if id(array) not in self._spots:
            self._spots[id(array)] = array, (self._append([array]), array.dtype.str, array.shape)
        return self._spots[id(array)][1]

    def keep(self, path: Path, index: dict[str, Any]) -> None:
        """Give the file its lasting name, all at once."""
        file, written = self._opened(), json.dumps(index).encode()
        file.write(written + FOOTER.pack(len(written), zlib.crc32(written, self._checksum)))
        file.flush()
        if sys.platform == "win32":  # which deletes a temporary file under any new name too
            file.seek(0)
            with atomic_write(path) as copy:
                shutil.copyfileobj(file, copy)
        else:
            self.scratch_path.replace(path)

    def _opened(self) -> IO[bytes]:
        self._file = self._file or tempfile.NamedTemporaryFile(  # noqa: SIM115
            suffix=PARTIAL_SUFFIX, dir=writable_data_folder()
        )
        return self._file

    def _append(self, blocks: Iterable[np.ndarray]) -> int:
        file = self._opened()

        def write(array: np.ndarray) -> None:
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            file.write(content)
            self._checksum = zlib.crc32(content, self._checksum)

        write(np.zeros(-file.tell() % ALIGNMENT, np.uint8))
        offset = file.tell()
        for block in blocks:
            write(block)
        file.flush()
        return offset


def read_shelf(path: Path) -> tuple[dict[str, Any], mmap.mmap]:
    """A kept shelf's index and content. Kernels check no bounds, so any damage is a ValueError."""
    with path.open("rb") as file:
        if (size := os.fstat(file.fileno()).st_size - FOOTER.size) < 0:
            raise ValueError("cut short")
        checksum = 0
        for start in range(0, size, READ_BYTES):
            checksum = zlib.crc32(file.read(min(READ_BYTES, size - start)), checksum)
        length, expected = FOOTER.unpack(file.read())
        if checksum != expected:
            raise ValueError("damaged")
        content = _mapped(file)
    return json.loads(content[size - length : size]), content


def array_at(content: mmap.mmap, spot: Spot) -> np.ndarray:
    offset, dtype, shape = spot
    return np.frombuffer(content, dtype, math.prod(shape), offset).reshape(shape)


def _mapped(file: IO[bytes]) -> mmap.mmap:
    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    file.seek(0, os.SEEK_END)  # on Windows, mapping rewinds the file
    if hasattr(mmap, "MADV_RANDOM"):  # batches are shuffled, so reading ahead is wasted
        content.madvise(mmap.MADV_RANDOM)
    return content

"""netcli's npz files: arrays, and a JSON header with a format version. They never hold code."""

import json
import weakref
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from netcli.errors import InputError, Place, input_error, os_cause
from netcli.system.npy import (
    ZIP_MAGIC,
    CorruptFileError,
    Npz,
    TruncatedFileError,
    UnsupportedFormatError,
)
from netcli.system.streamed import BLOCK_ELEMENTS, StreamedArray

MIN_STREAMED_BYTES = 2**18
MAX_ARRAYS = 100_000
MAX_BYTES = 2**36  # unpacked: five billion float32 weights, with Adam's state
MAX_HEADER_BYTES = 2**30  # at four bytes a character, enough for millions of categories
# Weights hardly compress, so only a small file has reason to unpack to many times its size.
MAX_COMPRESSION_RATIO, SMALL_BYTES = 100, 2**27


def write_npz(file: IO[bytes], arrays: Mapping[str, np.ndarray | StreamedArray]) -> None:
    """Write an npz file. Unlike `numpy.savez`, this accepts an array named `file`."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if isinstance(array, StreamedArray):
                    array.save(member)
                else:
                    np.save(member, array, allow_pickle=False)


@dataclass(frozen=True, eq=False)
class StoredArray(StreamedArray):
    """An array in a file that rank 0 keeps open. The other ranks know only its shape and dtype."""

    read: Callable[[], Iterator[np.ndarray]] | None = None

    def blocks(self) -> Iterator[np.ndarray]:
        return self.read() if self.read else iter(())

    def __reduce__(self) -> tuple[object, ...]:
        return StoredArray, (self.shape, self.dtype)


@dataclass(frozen=True)
class Archive:
    """One kind of netcli npz file, such as a checkpoint or a saved graph."""

    noun: str
    header: str  # the name of the array that holds the JSON
    version: int  # the newest format version
    hint: str  # shown for a file of another kind

    def write(
        self, file: IO[bytes], header: str, arrays: Mapping[str, np.ndarray | StreamedArray]
    ) -> None:
        write_npz(file, {self.header: np.array(header), **arrays})

    def read(self, path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the parsed header and the other arrays."""
        header, arrays, _ = self.read_lazily(path, ())
        return header, arrays

    def read_lazily(
        self, path: Path, prefixes: tuple[str, ...]
    ) -> tuple[dict[str, Any], dict[str, np.ndarray], dict[str, StoredArray]]:
        """Like `read`, but leave the large arrays whose names have these prefixes in the file.

        It stays open for as long as they are in use, so they outlast a newer file of its name.
        """
        with self._reporting_errors(path), ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            if not ZIP_MAGIC.startswith(file.read(len(ZIP_MAGIC))):
                raise self._wrong_format_error(path, "it is not an npz file")
            npz = Npz(file)
            self._check_limits(npz, path, prefixes)
            header = self._header(npz, path)  # first, since a newer format may hold anything
            stored = {
                name: StoredArray(own.shape, own.dtype, partial(self._blocks, npz, name, path))
                for name, size in npz.sizes.items()
                if name.startswith(prefixes) and size > MIN_STREAMED_BYTES
                if not (own := npz.header(name)).is_fortran
            }
            names = (name for name in npz.sizes if name != self.header and name not in stored)
            arrays = {name: np.asarray(npz[name], order="C") for name in names}
            if stored:
                weakref.finalize(npz, stack.pop_all().close)
            return header, arrays, stored

    def _blocks(self, npz: Npz, name: str, path: Path) -> Iterator[np.ndarray]:
        with self._reporting_errors(path):
            yield from npz.blocks(name, BLOCK_ELEMENTS)

    @contextmanager
    def _reporting_errors(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise input_error(f"cannot read {path}: {os_cause(error)}") from None
        except CorruptFileError as error:
            fault = "cut short" if isinstance(error, TruncatedFileError) else "damaged"
            message = f"this {self.noun} is {fault}: {error}"
            raise input_error(message, Place(str(path)), help="copy or download it again") from None
        except UnsupportedFormatError as error:
            reason = f"it holds something other than plain arrays ({error})"
            raise self._wrong_format_error(path, reason) from None

    def _check_limits(self, npz: Npz, path: Path, streamed: tuple[str, ...]) -> None:
        sizes, packed = npz.sizes, npz.packed_bytes
        total, header = sum(sizes.values()), sizes.get(self.header, 0)
        held = sum(size for name, size in sizes.items() if not name.startswith(streamed))
        limits = [
            (len(sizes), MAX_ARRAYS, "arrays"),
            (held, MAX_BYTES, "bytes when unpacked"),
            (header, MAX_HEADER_BYTES, f"bytes of `{self.header}`"),
            (
                total,
                max(SMALL_BYTES, MAX_COMPRESSION_RATIO * packed),
                f"bytes packed into {packed:,}",
            ),
        ]
        for found, limit, what in limits:
            if found > limit:
                message = f"this {self.noun} is too large: it has {found:,} {what}"
                raise input_error(f"{message}, and the limit is {limit:,}", Place(str(path)))

    def _header(self, npz: Npz, path: Path) -> dict[str, Any]:
        try:
            header: dict[str, Any] = json.loads(str(npz[self.header]))
            version = header["format_version"]
            json.dumps(header, ensure_ascii=False).encode()  # rejects lone surrogates
        except UnicodeError:
            raise CorruptFileError(f"its `{self.header}` is not Unicode") from None
        except (ValueError, TypeError, KeyError, RecursionError):
            version = None
        if type(version) is not int:
            raise self._wrong_format_error(path, f"it has no `{self.header}` with a format version")
        if version > self.version:
            message = (
                f"this {self.noun} has format {version}, and this netcli reads up to {self.version}"
            )
            raise input_error(message, Place(str(path)), help="upgrade netcli")
        return header

    def _wrong_format_error(self, path: Path, reason: str) -> InputError:
        message = f"this is not a netcli {self.noun}: {reason}"
        return input_error(message, Place(str(path)), help=self.hint)

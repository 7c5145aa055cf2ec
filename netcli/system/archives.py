"""netcli's npz files: arrays, and a JSON header with a format version. They never hold code."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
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

MAX_ARRAYS = 100_000
MAX_BYTES = 2**36  # unpacked: five billion float32 weights, with Adam's state
MAX_HEADER_BYTES = 2**30  # at four bytes a character, enough for millions of categories
# Weights hardly compress, so only a small file has reason to unpack to many times its size.
MAX_COMPRESSION_RATIO, SMALL_BYTES = 100, 2**27


def write_npz(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    """Write an npz file. Unlike `numpy.savez`, this accepts an array named `file`."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@dataclass(frozen=True)
class Archive:
    """One kind of netcli npz file, such as a checkpoint or a saved graph."""

    noun: str
    header: str  # the name of the array that holds the JSON
    version: int  # the newest format version
    hint: str  # shown for a file of another kind

    def write(self, file: IO[bytes], header: str, arrays: Mapping[str, np.ndarray]) -> None:
        write_npz(file, {self.header: np.array(header), **arrays})

    def read(self, path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the parsed header and the other arrays."""
        try:
            with path.open("rb") as file:
                if not ZIP_MAGIC.startswith(file.read(len(ZIP_MAGIC))):
                    raise self._wrong_format_error(path, "it is not an npz file")
                npz = Npz(file)
                self._check_limits(npz, path)
                header = self._header(npz, path)  # first, since a newer format may hold anything
                names = (name for name in npz.sizes if name != self.header)
                return header, {name: np.asarray(npz[name], order="C") for name in names}
        except OSError as error:
            raise input_error(f"cannot read {path}: {os_cause(error)}") from None
        except CorruptFileError as error:
            fault = "cut short" if isinstance(error, TruncatedFileError) else "damaged"
            message = f"this {self.noun} is {fault}: {error}"
            raise input_error(message, Place(str(path)), help="copy or download it again") from None
        except UnsupportedFormatError as error:
            reason = f"it holds something other than plain arrays ({error})"
            raise self._wrong_format_error(path, reason) from None

    def _check_limits(self, npz: Npz, path: Path) -> None:
        sizes, packed = npz.sizes, npz.packed_bytes
        total, header = sum(sizes.values()), sizes.get(self.header, 0)
        limits = [
            (len(sizes), MAX_ARRAYS, "arrays"),
            (total, MAX_BYTES, "bytes when unpacked"),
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

"""Our npz files: arrays, and one string of JSON with a format version. None holds code."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from netcli.errors import InputError, Place, input_error


def write_npz(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    """`numpy.savez` would take an array that is named `file` for its own argument."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@dataclass(frozen=True)
class Archive:
    """A kind of file."""

    noun: str
    header: str  # the name of the array that holds the JSON
    version: int  # the newest
    cure: str  # for a file of another kind

    def write(self, file: IO[bytes], header: str, arrays: Mapping[str, np.ndarray]) -> None:
        write_npz(file, {self.header: np.array(header), **arrays})

    def read(self, path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The parsed header, and the other arrays."""
        arrays = self._arrays(path)
        try:
            header = json.loads(str(arrays.pop(self.header)))
            version = int(header["format_version"])
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            raise self._foreign(path, f"it has no `{self.header}` with a format version") from None
        if version > self.version:
            message = (
                f"this {self.noun} has format {version}, and this netcli reads up to {self.version}"
            )
            raise input_error(message, Place(str(path)), help="upgrade netcli")
        return header, arrays

    def _arrays(self, path: Path) -> dict[str, np.ndarray]:
        try:
            with path.open("rb") as file:
                if file.read(2) != b"PK":
                    raise self._foreign(path, "it is not an npz file")
                file.seek(0)
                with np.load(file, allow_pickle=False) as archive:
                    return {name: np.asarray(archive[name], order="C") for name in archive.files}
        except OSError as error:
            raise input_error(f"cannot read {path}: {error.strerror}") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            message = f"this {self.noun} is cut short or damaged: {error}"
            raise input_error(message, Place(str(path))) from None
        except ValueError:
            raise self._foreign(path, "it holds something other than plain arrays") from None

    def _foreign(self, path: Path, reason: str) -> InputError:
        message = f"this is not a netcli {self.noun}: {reason}"
        return input_error(message, Place(str(path)), help=self.cure)

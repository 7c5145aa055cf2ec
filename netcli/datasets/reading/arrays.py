"""Binary arrays: IDX, `.npy` and `.npz`."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tokenize import TokenError

import numpy as np

from netcli.datasets.column import LARGEST_NUMBER
from netcli.errors import Place, counted, input_error

NPY_MAGIC = b"\x93NUMPY"

# An IDX file opens with two zero bytes, its type, its number of axes, and then their sizes.
_IDX_TYPES = {
    b"\0\0\x08": ">u1",
    b"\0\0\x09": ">i1",
    b"\0\0\x0b": ">i2",
    b"\0\0\x0c": ">i4",
    b"\0\0\x0d": ">f4",
    b"\0\0\x0e": ">f8",
}


def is_array(content: bytes) -> bool:
    return content.startswith((NPY_MAGIC, *_IDX_TYPES))


def parse_array(content: bytes, file: str) -> np.ndarray:
    """The array in an IDX or `.npy` file."""
    if not is_array(content):
        raise input_error(
            "this is neither an IDX nor an .npy file",
            Place(file),
            help="`inputs` and `targets` each name an array; a table or an .npz stands alone",
        )
    if not content.startswith(NPY_MAGIC):
        return _parse_idx(content, file)
    with _numpy_errors(file):
        return np.asarray(np.load(io.BytesIO(content), allow_pickle=False))


def archive_names(content: bytes, file: str) -> tuple[str, ...]:
    with _numpy_errors(file), np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:
        if not archive.files:
            raise input_error("this .npz holds no arrays", Place(file))
        return tuple(archive.files)


def parse_archive(content: bytes, names: Iterable[str], file: str) -> dict[str, np.ndarray]:
    """These arrays of an `.npz`."""
    with _numpy_errors(file), np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:
        return {name: np.asarray(archive[name]) for name in names}


def checked_inputs(array: np.ndarray, file: str) -> np.ndarray:
    """Rows of finite numbers, with at least one axis each."""
    _require_numbers(array, "inputs", file)
    return array[:, np.newaxis] if array.ndim == 1 else array


def checked_targets(array: np.ndarray, rows: int, file: str) -> np.ndarray:
    """A label, a finite number or an array of such numbers for each of `rows` rows."""
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "replace")
    if array.shape[:1] != (rows,):
        raise input_error(
            f"the targets have shape {array.shape}, but {counted(rows, 'row')} of inputs "
            f"need shape {(rows, *array.shape[1:])}",
            Place(file),
        )
    array = array.ravel() if array.shape == (rows, 1) else array
    if array.dtype.kind != "U" or array.ndim > 1:
        _require_numbers(array, "targets", file)
    return array.astype(np.uint8) if array.dtype == bool else array


def _require_numbers(array: np.ndarray, role: str, file: str) -> None:
    if array.dtype.kind not in "buif":
        raise input_error(f"the {role} must be real numbers, not {array.dtype}", Place(file))
    if not array.ndim or not array.size:
        raise input_error(f"the {role} hold no rows: their shape is {array.shape}", Place(file))
    if not -LARGEST_NUMBER <= float(array.min()) <= float(array.max()) <= LARGEST_NUMBER:
        faults = np.argwhere(~(np.abs(array) <= np.float64(LARGEST_NUMBER)))
        raise input_error(
            f"the {role} hold {array[tuple(faults[0])]} at index {faults[0].tolist()}; "
            f"{counted(len(faults), 'value')} in all cannot be used",
            Place(file),
            help="every value must be finite and below 3.4e38: fill or remove the others",
        )


def _parse_idx(content: bytes, file: str) -> np.ndarray:
    dtype = np.dtype(_IDX_TYPES[content[:3]])
    start = 4 + 4 * int.from_bytes(content[3:4])
    shape = tuple(int.from_bytes(content[offset : offset + 4]) for offset in range(4, start, 4))
    size = start + math.prod(shape) * dtype.itemsize
    if len(content) != size:
        raise input_error(
            f"this IDX file has {counted(len(content), 'byte')}, but its header promises {size:,}",
            Place(file),
            help="it is cut short or damaged: copy or download it again",
        )
    with _numpy_errors(file):
        return np.frombuffer(content, dtype, offset=start).reshape(shape)


@contextmanager
def _numpy_errors(file: str) -> Iterator[None]:
    """NumPy lets through the errors of every parser that it calls on."""
    try:
        yield
    except (
        EOFError,
        MemoryError,
        OSError,
        RuntimeError,
        SyntaxError,
        TokenError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        if "allow_pickle" in str(error):
            raise input_error(
                "this array holds Python objects, which are unsafe to load",
                Place(file),
                help="convert it with `astype(float)` or `astype(str)`, and save it again",
            ) from None
        raise input_error(f"this file is cut short or damaged: {error}", Place(file)) from None

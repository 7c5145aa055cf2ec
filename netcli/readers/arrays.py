"""Reading binary arrays: IDX, `.npy` and `.npz`."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from netcli.errors import Place, counted, input_error
from netcli.readers.column import MAX_NUMBER
from netcli.readers.files import empty_file_error, max_bytes, open_file, read_bytes, suffix_of
from netcli.system.npy import (
    NPY_MAGIC,
    CorruptFileError,
    Header,
    Npz,
    PickledArrayError,
    Stream,
    UnsupportedFormatError,
    read_more,
    read_npy_header,
)

# An IDX file opens with two zero bytes, its type, its number of axes, and then their sizes.
_IDX_TYPES = {
    b"\0\0\x08": ">u1",
    b"\0\0\x09": ">i1",
    b"\0\0\x0b": ">i2",
    b"\0\0\x0c": ">i4",
    b"\0\0\x0d": ">f4",
    b"\0\0\x0e": ">f8",
}


def is_array_file(path: Path, named_at: Place | None = None) -> bool:
    """Whether a file holds arrays, by its suffix or by its first bytes."""
    start = read_bytes(path, named_at, len(NPY_MAGIC))
    return suffix_of(path) in (".npy", ".npz") or start.startswith((NPY_MAGIC, *_IDX_TYPES))


def read_array(path: Path, named_at: Place | None) -> np.ndarray:
    """Return the array in an IDX or `.npy` file. No more is unpacked than its header promises."""
    with open_file(path, named_at) as stream, _array_errors(str(path)):
        if not (start := stream.peek(len(NPY_MAGIC))):
            raise empty_file_error(path)
        if not start.startswith((NPY_MAGIC, *_IDX_TYPES)):
            raise input_error(
                "this is neither an IDX nor an .npy file",
                Place(str(path)),
                help="`inputs` and `targets` each name an array; a table or an .npz stands alone",
            )
        is_idx = not start.startswith(NPY_MAGIC)
        header = _read_idx_header(stream) if is_idx else read_npy_header(stream)
        header.check_size(max_bytes(path, stream))
        array = header.read(stream)
        # Reading on also checks a gzip file's CRC. NumPy lets more arrays follow the first.
        if stream.read(1) and is_idx:
            raise CorruptFileError(
                f"it has more than the {header.expected_bytes:,} bytes in its header"
            )
        return array


def archive_names(content: bytes, file: str) -> tuple[str, ...]:
    with _array_errors(file):
        if not (names := tuple(Npz(io.BytesIO(content)).sizes)):
            raise input_error("this .npz holds no arrays", Place(file))
        return names


def parse_archive(content: bytes, names: Iterable[str], file: str) -> dict[str, np.ndarray]:
    """Return these arrays of an `.npz`."""
    with _array_errors(file):
        archive = Npz(io.BytesIO(content))
        return {name: archive[name] for name in names}


def checked_inputs(array: np.ndarray, file: str) -> np.ndarray:
    """Return rows of finite numbers, with at least one axis each, or raise."""
    _require_numbers(array, "inputs", file)
    return array[:, np.newaxis] if array.ndim == 1 else array


def checked_targets(array: np.ndarray, rows: int, file: str) -> np.ndarray:
    """Return a label, a finite number or an array of such numbers for each row, or raise."""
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
    if not -MAX_NUMBER <= float(array.min()) <= float(array.max()) <= MAX_NUMBER:
        unusable = np.argwhere(~(np.abs(array) <= np.float64(MAX_NUMBER)))
        raise input_error(
            f"the {role} hold {array[tuple(unusable[0])]} at index {unusable[0].tolist()}; "
            f"{counted(len(unusable), 'value')} in all cannot be used",
            Place(file),
            help="every value must be finite and below 3.4e38: fill or remove the others. Missing "
            "values are filled for you in a table or a data frame",
        )


def _read_idx_header(stream: Stream) -> Header:
    start = read_more(stream, b"", 4)
    header = read_more(stream, start, 4 * start[3])
    shape = tuple(np.frombuffer(header[4:], ">u4").tolist())
    return Header(len(header), np.dtype(_IDX_TYPES[start[:3]]), shape)


@contextmanager
def _array_errors(file: str) -> Iterator[None]:
    try:
        yield
    except PickledArrayError:
        raise input_error(
            "this array holds Python objects, which are unsafe to load",
            Place(file),
            help="convert it with `astype(float)` or `astype(str)`, and save it again",
        ) from None
    except UnsupportedFormatError as error:
        raise input_error(f"NumPy did not write this file: {error}", Place(file)) from None
    except CorruptFileError as error:
        message = f"this file is cut short or damaged: {error}"
        raise input_error(message, Place(file), help="copy or download it again") from None

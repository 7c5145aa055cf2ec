"""Binary arrays: IDX, `.npy` and `.npz`."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from netcli.datasets.column import LARGEST_NUMBER
from netcli.datasets.reading.files import empty_file, most_bytes, opened
from netcli.errors import Place, counted, input_error
from netcli.system import npy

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
    return content.startswith((npy.NPY_MAGIC, *_IDX_TYPES))


def read_array(path: Path, named_at: Place | None) -> np.ndarray:
    """The array in an IDX or `.npy` file. No more is unpacked than its header promises."""
    with opened(path, named_at) as stream, _array_errors(str(path)):
        if not (start := stream.peek(len(npy.NPY_MAGIC))):
            raise empty_file(path)
        if not is_array(start):
            raise input_error(
                "this is neither an IDX nor an .npy file",
                Place(str(path)),
                help="`inputs` and `targets` each name an array; a table or an .npz stands alone",
            )
        is_idx = not start.startswith(npy.NPY_MAGIC)
        header = _read_idx_header(stream) if is_idx else npy.read_npy_header(stream)
        header.check_size(most_bytes(path, stream))
        array = header.read(stream)
        # Reading on also checks a gzip file's CRC. NumPy lets more arrays follow the first.
        if stream.read(1) and is_idx:
            raise npy.CorruptFileError(
                f"it has more than the {header.expected_bytes:,} bytes in its header"
            )
        return array


def archive_names(content: bytes, file: str) -> tuple[str, ...]:
    with _array_errors(file):
        if not (names := tuple(npy.Npz(io.BytesIO(content)).sizes)):
            raise input_error("this .npz holds no arrays", Place(file))
        return names


def parse_archive(content: bytes, names: Iterable[str], file: str) -> dict[str, np.ndarray]:
    """These arrays of an `.npz`."""
    with _array_errors(file):
        archive = npy.Npz(io.BytesIO(content))
        return {name: archive[name] for name in names}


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


def _read_idx_header(stream: npy.Stream) -> npy.Header:
    start = npy.read_more(stream, b"", 4)
    header = npy.read_more(stream, start, 4 * start[3])
    shape = tuple(np.frombuffer(header[4:], ">u4").tolist())
    return npy.Header(len(header), np.dtype(_IDX_TYPES[start[:3]]), shape)


@contextmanager
def _array_errors(file: str) -> Iterator[None]:
    try:
        yield
    except npy.PickledArrayError:
        raise input_error(
            "this array holds Python objects, which are unsafe to load",
            Place(file),
            help="convert it with `astype(float)` or `astype(str)`, and save it again",
        ) from None
    except npy.UnsupportedFormatError as error:
        raise input_error(f"NumPy did not write this file: {error}", Place(file)) from None
    except npy.CorruptFileError as error:
        message = f"this file is cut short or damaged: {error}"
        raise input_error(message, Place(file), help="copy or download it again") from None

"""Reads tensors whose data is in a separate file next to the model."""

import math
from collections.abc import Sequence
from pathlib import Path

from onnx import TensorProto

from netcli.interchange.onnx_import.protos import MAX_BYTES, printable

MAX_ELEMENT_BYTES = 16
# Tensors may share their data, so a small file could otherwise ask for any amount of memory.
UNCHECKED_ELEMENTS, MAX_ELEMENTS_PER_BYTE = 2**24, 2


def check_backed_by_data(tensors: Sequence[TensorProto], model: Path) -> None:
    """Raise `ValueError` if `tensors` declare far more elements than their files could hold."""
    files = {_file_of(x, model) for x in tensors if x.data_location == TensorProto.EXTERNAL}
    stored = sum(file.stat().st_size for file in {model, *files})
    elements = sum(abs(math.prod(tensor.dims)) for tensor in tensors)
    if elements > max(UNCHECKED_ELEMENTS, MAX_ELEMENTS_PER_BYTE * stored):
        raise ValueError(f"it claims {elements:,} numbers, but has only {stored:,} bytes")


def external_data(tensor: TensorProto, model: Path) -> bytes:
    file, entries = _file_of(tensor, model), _entries(tensor)
    size, start = file.stat().st_size, int(entries.get("offset", 0))
    length, name = int(entries.get("length", size - start)), printable(tensor.name)
    if not file.is_file() or not 0 <= start <= start + length <= size:
        raise ValueError(f"`{printable(file.name)}` is cut short, and lacks the data of `{name}`")
    if length >= MAX_BYTES or length > MAX_ELEMENT_BYTES * math.prod(tensor.dims):
        raise ValueError(f"the data of `{name}` is larger than its shape, or than 2 GB")
    with file.open("rb") as opened:
        opened.seek(start)
        return opened.read(length)


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {each.key: each.value for each in tensor.external_data}


def _file_of(tensor: TensorProto, model: Path) -> Path:
    """Return the file with a tensor's data, which must be within the model's folder.

    It may also be next to the model's link target, since a hub's cache links both into one folder.
    """
    location = Path(_entries(tensor).get("location", ""))
    file = (model.parent / location).resolve()
    is_beside = file.is_relative_to(model.parent.resolve()) or file.parent == model.resolve().parent
    if not is_beside or location.is_absolute() or ".." in location.parts:
        name, where = printable(tensor.name), printable(str(location))
        raise ValueError(f"the data of `{name}` is in `{where}`, which is not beside it")
    return file

"""In-memory data sources. Arrays and data frames behave like the equivalent files."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from netcli.errors import Place, input_error
from netcli.spec.sources import InMemory, MemorySource, Source

FILE_KEYS = {"path", "inputs", "targets"}


def split_in_memory(data: object, label: str) -> tuple[object, InMemory | None]:
    """Split `data` into its config fields and its in-memory content, if it has any."""
    content, options = _extract_in_memory(data, Place(f"<{label}>"))
    return (data, None) if content is None else ({"path": f"<{label}>", **options}, content)


def attach_in_memory(source: Source, content: InMemory | None) -> Source:
    """Attach `content` to a validated source. This is the inverse of `split_in_memory`."""
    if content is None:
        return source
    fields = source.model_dump(exclude_unset=True)
    return MemorySource(**fields | {"path": fields["path"].name}, content=content)


def is_pandas(data: object, *kinds: str) -> bool:
    return _is_instance("pandas", kinds or ("DataFrame", "Series"), data)


def _is_instance(library: str, kinds: tuple[str, ...], data: object) -> bool:
    """Return whether `data` is one of a library's `kinds`, without importing the library."""
    module = sys.modules.get(library)
    return module is not None and isinstance(data, tuple(getattr(module, kind) for kind in kinds))


def _is_frame(data: object) -> bool:
    return is_pandas(data, "DataFrame") or _is_instance("polars", ("DataFrame", "LazyFrame"), data)


def _is_in_memory(data: object) -> bool:
    is_array = hasattr(data, "__array__") and not isinstance(data, np.generic)
    return is_array or isinstance(data, list | tuple) or _is_frame(data)


def _extract_in_memory(data: Any, place: Place) -> tuple[InMemory | None, dict[str, object]]:
    """Return the in-memory content of `data`, if any, and the reader options given with it."""
    if isinstance(data, tuple):
        if len(data) != 2:
            raise input_error(f"a tuple is (inputs, targets), but this has {len(data)}", place)
        data = {"inputs": data[0], "targets": data[1]}
    if not isinstance(data, Mapping):
        return (_frame_or_array(data, place) if _is_in_memory(data) else None), {}
    if not any(map(_is_in_memory, data.values())):
        return None, {}
    options = {key: value for key, value in data.items() if not _is_in_memory(value)}
    in_memory = {key: value for key, value in data.items() if key not in options}
    if any(isinstance(options.get(key), str | os.PathLike) for key in FILE_KEYS):
        raise input_error("a source is either all in files or all in memory", place)
    if in_memory.keys() == {"path"}:
        return _frame_or_array(in_memory["path"], place), options
    if "inputs" in in_memory and in_memory.keys() <= {"inputs", "targets"}:
        in_memory = {"x" if key == "inputs" else "y": value for key, value in in_memory.items()}
        options.pop("targets", None)
    if any(map(_is_frame, in_memory.values())):
        hint = "give one frame that also holds the target, and name that in `data.target`"
        raise input_error("a data frame cannot be one part of a source", place, help=hint)
    return InMemory(named={str(key): _to_array(x, place) for key, x in in_memory.items()}), options


def _frame_or_array(data: Any, place: Place) -> InMemory:
    if is_pandas(data, "Series") or _is_instance("polars", ("Series",), data):
        data = data.to_frame()
    return InMemory(frame=data) if _is_frame(data) else InMemory(array=_to_array(data, place))


def _to_array(data: Any, place: Place) -> np.ndarray:
    """Convert `data` to an array of numbers or strings.

    It is C-ordered, like a saved array, because the order of summation affects rounding.
    """
    if np.ma.is_masked(data):
        raise input_error("this array has masked values", place, help="fill or remove them")
    try:
        array = np.asarray(data, order="C")
        if array.dtype.kind in "OT":  # pandas text, with None, NaN or NA for missing values
            cells = ["" if _is_missing(cell) else cell for cell in array.ravel().tolist()]
            array = np.array(cells).reshape(array.shape)
    except ValueError:
        raise input_error("the rows of this array have different shapes", place) from None
    if array.dtype.kind in "OVM" or (array.dtype.kind == "f" and array.dtype.itemsize > 8):
        message = f"an array must hold numbers or text, but this is of {array.dtype.name}"
        raise input_error(message, place, help="give records and dates as a data frame")
    return array


def _is_missing(cell: object) -> bool:
    return cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT"))

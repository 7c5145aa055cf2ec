"""A caller's data as a source. Arrays and frames stand in for the files that they would be."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from netcli.errors import Place, input_error
from netcli.spec.sources import InMemory, MemorySource, Source

FILE_KEYS = {"path", "inputs", "targets"}


def parted(data: object, label: str) -> tuple[object, InMemory | None]:
    """The source as a config would write it, and whatever of it is in memory."""
    content, options = _content(data, Place(f"<{label}>"))
    return (data, None) if content is None else ({"path": f"<{label}>", **options}, content)


def rejoined(source: Source, content: InMemory | None) -> Source:
    """The inverse of `parted`, once the written part has been validated."""
    if content is None:
        return source
    written = source.model_dump(exclude_unset=True)
    return MemorySource(**written | {"path": written["path"].name}, content=content)


def is_pandas(data: object, *kinds: str) -> bool:
    return _is_of("pandas", kinds or ("DataFrame", "Series"), data)


def _is_of(library: str, kinds: tuple[str, ...], data: object) -> bool:
    """A library that was never imported made no data."""
    module = sys.modules.get(library)
    return module is not None and isinstance(data, tuple(getattr(module, kind) for kind in kinds))


def _is_frame(data: object) -> bool:
    return is_pandas(data, "DataFrame") or _is_of("polars", ("DataFrame", "LazyFrame"), data)


def _is_rows(data: object) -> bool:
    is_array = hasattr(data, "__array__") and not isinstance(data, np.generic)
    return is_array or isinstance(data, list | tuple) or _is_frame(data)


def _content(data: Any, place: Place) -> tuple[InMemory | None, dict[str, object]]:
    """With any reader options that stand beside it."""
    if isinstance(data, tuple):
        if len(data) != 2:
            raise input_error(f"a tuple is (inputs, targets), but this has {len(data)}", place)
        data = {"inputs": data[0], "targets": data[1]}
    if not isinstance(data, Mapping):
        return (_whole(data, place) if _is_rows(data) else None), {}
    if not any(map(_is_rows, data.values())):
        return None, {}
    options = {key: value for key, value in data.items() if not _is_rows(value)}
    held = {key: value for key, value in data.items() if key not in options}
    if any(isinstance(options.get(key), str | os.PathLike) for key in FILE_KEYS):
        raise input_error("a source is either all in files or all in memory", place)
    if held.keys() == {"path"}:
        return _whole(held["path"], place), options
    if "inputs" in held and held.keys() <= {"inputs", "targets"}:
        held = {"x" if key == "inputs" else "y": value for key, value in held.items()}
        options.pop("targets", None)
    if any(map(_is_frame, held.values())):
        hint = "give one frame that also holds the target, and name that in `data.target`"
        raise input_error("a data frame is a whole source", place, help=hint)
    return InMemory(named={str(key): _array(x, place) for key, x in held.items()}), options


def _whole(data: Any, place: Place) -> InMemory:
    if is_pandas(data, "Series") or _is_of("polars", ("Series",), data):
        data = data.to_frame()
    return InMemory(frame=data) if _is_frame(data) else InMemory(array=_array(data, place))


def _array(data: Any, place: Place) -> np.ndarray:
    """Laid out as NumPy would save it, since the order of a sum shows in its last bits."""
    if np.ma.is_masked(data):
        raise input_error("this array has masked values", place, help="fill or remove them")
    try:
        array = np.asarray(data, order="C")
        if array.dtype.kind in "OT":  # as pandas gives text, whose gaps are None, NaN or NA
            cells = ["" if _is_gap(cell) else cell for cell in array.ravel().tolist()]
            array = np.array(cells).reshape(array.shape)
    except ValueError:
        raise input_error("these rows differ in shape", place) from None
    if array.dtype.kind in "OVM" or (array.dtype.kind == "f" and array.dtype.itemsize > 8):
        message = f"an array must hold numbers or text, but this is of {array.dtype.name}"
        raise input_error(message, place, help="give records and dates as a data frame")
    return array


def _is_gap(cell: object) -> bool:
    return cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT"))

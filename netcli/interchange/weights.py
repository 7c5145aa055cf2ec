"""Reading a safetensors file, which holds named arrays and no code."""

from pathlib import Path
from typing import Any

import numpy as np

from netcli.errors import Place, input_error, os_cause
from netcli.graph import Array
from netcli.system.extras import from_extra

SUFFIX = ".safetensors"
_FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}


def read_safetensors(path: Path, named_at: Place | None) -> dict[str, Array | str]:
    """Return a file's float arrays by name. An array of another dtype maps to the dtype's name."""
    with from_extra("safetensors", "reading a safetensors file", named_at):
        import safetensors
    if not path.is_file():  # a device could be read for ever
        raise input_error(f"there is no file {path}", named_at)
    try:
        # The library's NumPy reader refuses a whole file that has any bfloat16.
        found = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call, unused-ignore]
        return {name: _array(**each) for name, each in found}
    except OSError as error:
        raise input_error(f"cannot read {path}: {os_cause(error)}", named_at) from None
    except (safetensors.SafetensorError, ValueError) as error:
        message = f"{path} is not a valid safetensors file"
        cause = str(error).rpartition(": ")[2][:200]
        raise input_error(message, named_at, label=cause, help="save or fetch it again") from None


def _array(dtype: str, shape: list[int], data: Any) -> Array | str:
    if dtype == "BF16":  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    return np.frombuffer(data, _FLOATS[dtype]).reshape(shape) if dtype in _FLOATS else dtype

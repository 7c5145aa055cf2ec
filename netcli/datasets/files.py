"""Files to bytes."""

import gzip
import zlib
from pathlib import Path

from netcli.errors import InputError, Place, Problem, did_you_mean, input_error

GZIP_MAGIC = b"\x1f\x8b"


class MissingFileError(InputError):
    """Told apart because its cure depends on who named the file."""


def read_bytes(path: Path, named_at: Place | None) -> bytes:
    """A file's content, unpacked if it is gzipped. `named_at` is where the config names it."""
    try:
        content = path.read_bytes()
    except IsADirectoryError:
        raise input_error(f"{path} is a folder", named_at, help="name a file in it") from None
    except FileNotFoundError:
        cure = did_you_mean(path.name, (sibling.name for sibling in path.parent.glob("*")))
        raise MissingFileError(Problem(f"{path} does not exist", named_at, help=cure)) from None
    except OSError as error:
        raise input_error(f"cannot read {path}: {error.strerror}", named_at) from None
    if content.startswith(GZIP_MAGIC):
        try:
            content = gzip.decompress(content)
        except (EOFError, OSError, zlib.error):
            raise input_error(
                "this gzip file is cut short or damaged",
                Place(str(path)),
                help="copy or download it again",
            ) from None
    if not content:
        raise input_error("this file is empty", Place(str(path)))
    return content

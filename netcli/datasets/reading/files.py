"""Files to bytes, and bytes to text."""

import gzip
import zlib
from pathlib import Path

from netcli.datasets.tokens import normalised
from netcli.errors import InputError, Place, Problem, did_you_mean, input_error

GZIP_MAGIC = b"\x1f\x8b"
# Left to choose among all encodings, the detector takes short Western files for Asian ones.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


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


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def decode(content: bytes, file: str) -> str:
    """The text in one spelling, however it was saved."""
    import charset_normalizer  # slow to import, and arrays have no need of it

    # Tables are mostly digits and punctuation, which the detector's usual threshold calls noise.
    match = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=10).best()
    if match is None or "\0" in (text := str(match)):
        raise input_error(
            "this file is not text, or not in an encoding that netcli reads",
            Place(file),
            help="save it as plain text or CSV, in UTF-8",
        )
    return normalised(text)

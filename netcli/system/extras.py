"""Heavy libraries are optional extras, and a missing one is the user's to install."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from netcli.errors import Place, input_error, shell_quote


@contextmanager
def from_extra(extra: str, purpose: str, place: Place | None = None) -> Iterator[None]:
    """Around the imports of an extra. It names this Python, whose pip already has netcli."""
    try:
        yield
    except ImportError as error:
        command = f'{shell_quote(sys.executable)} -m pip install "netcli[{extra}]"'
        message = f"{purpose} needs the package {(error.name or extra).partition('.')[0]}"
        raise input_error(message, place, help=f"run `{command}`") from None

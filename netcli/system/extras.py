"""Reports a missing optional dependency, with the command that installs it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from netcli.errors import Place, input_error, shell_quote


@contextmanager
def from_extra(extra: str, purpose: str, place: Place | None = None) -> Iterator[None]:
    """Turn an `ImportError` in the block into an input error that says how to install `extra`.

    The hint names this interpreter, whose environment already has netcli.
    """
    try:
        yield
    except ImportError as error:
        command = f'{shell_quote(sys.executable)} -m pip install "netcli[{extra}]"'
        message = f"{purpose} needs the package {(error.name or extra).partition('.')[0]}"
        raise input_error(message, place, help=f"run `{command}`") from None

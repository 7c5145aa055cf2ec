"""Load users' ops and layers. Only the command line and installed packages can name code to run."""

import functools
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

from netcli.errors import Place, input_error

ENTRY_POINT_GROUP = "netcli.plugins"

_loaded: set[str] = set()


def load_plugins(files: Iterable[Path]) -> None:
    """Run the plugins that installed packages declare, and then `files`. Each runs only once."""
    from importlib.metadata import entry_points

    for point in entry_points(group=ENTRY_POINT_GROUP):
        _run(point.value, point.load)
    for path in (file.resolve() for file in files):
        sys.path.append(str(path.parent))  # so that it can import the files beside it
        _run(str(path), functools.partial(runpy.run_path, str(path), run_name=path.stem))


def _run(name: str, load: Callable[[], object]) -> None:
    if name in _loaded:
        return
    try:
        load()
    except Exception as error:
        lines = [
            each.lineno
            for each in traceback.extract_tb(error.__traceback__)
            if each.filename == name
        ]
        line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else 0
        message = f"this plugin failed to load: {type(error).__name__}: {error}"
        raise input_error(message, Place(name, line or 0)) from None
    _loaded.add(name)

"""Load users' plugins. Only the command line and installed packages can name code to run."""

import functools
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType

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
        _run(str(path), functools.partial(_import_file, path))


def _import_file(path: Path) -> None:
    """Run a file as a module, under a name that hides no other. It leaves no bytecode behind."""
    module = ModuleType(f"plugin_{len(_loaded)}_{re.sub(r'[^A-Za-z0-9]', '_', path.stem)}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    exec(compile(path.read_bytes(), path, "exec"), vars(module))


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

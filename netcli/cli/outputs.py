"""Check that the `-o` file is safe to replace, and write it atomically."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, NoReturn

import click

from netcli.checkpoints.checkpoint import is_checkpoint
from netcli.checkpoints.run_folder import FILES
from netcli.checkpoints.trained import TrainedModel
from netcli.cli.options import PLUGIN_FILES
from netcli.data.sources.reading import listed_images
from netcli.errors import InputError, input_error
from netcli.readers.folders import is_image_name
from netcli.readers.table_folders import table_files
from netcli.spec.sources import FileSource, Source, paths_of
from netcli.system.atomic import atomic_write, read_prefix

NEW_NAME_HINT = "name another file with -o"
DELETE_HINT = f"{NEW_NAME_HINT}, or delete this one first"

Input = Path | Source


def check_output(path: Path, inputs: Iterable[Input]) -> bool:
    """Return whether writing to `path` would overwrite a non-empty file.

    Raise if it is a checkpoint or one of `inputs`, under any name; no flag overrides this. Imported
    modules and plugins also count as inputs.
    """
    if not path.is_file():
        return False
    if is_checkpoint(path):
        refuse_overwrite(path, "a checkpoint")
    for other in chain(_files(inputs, is_image_name(path.resolve().name)), _code_files()):
        with suppress(OSError, ValueError):  # it has moved, or is not a valid path here
            if path.samefile(other):
                alias = "" if path.resolve() == other.absolute() else f"{other}, "
                refuse_overwrite(path, f"{alias}an input of this command or of its run")
    return path.stat().st_size > 0


def refuse_overwrite(path: Path, what: str, hint: str = NEW_NAME_HINT) -> NoReturn:
    raise input_error(f"-o would overwrite {path}, which is {what}", help=hint)


def require_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise input_error(f"cannot write {path}: there is no folder {path.parent}")


def is_config(path: Path) -> bool:
    """Return whether the content looks like a config. Checkpoints do not store its file name."""
    text = read_prefix(path).replace(b"\0", b"")  # so that UTF-16 matches too
    return re.search(rb"(?ms)^\W{0,5}data\W? *:.*\btrain\W? *:", text) is not None


def is_plugin(path: Path) -> bool:
    return re.search(rb"netcli(\.| import )extend\b", read_prefix(path)) is not None


def run_inputs(trained: TrainedModel) -> Iterator[Input]:
    """Yield a run's own files and its inputs, at both their original and relocated paths.

    The relocated paths apply when the project has been moved or copied.
    """
    checkpoint, data = trained.checkpoint, trained.checkpoint.config.spec.data
    yield from (trained.path.with_name(name) for name in FILES)
    for root in dict.fromkeys(root.resolve() for root in checkpoint.data_roots):
        for source in (data.train, data.validation, data.test):
            if isinstance(source, Source):
                rooted = {key: root / path for key, path in paths_of(source).items()}
                yield source.model_copy(update=rooted)
        for file in checkpoint.config.model_files:
            yield file
            with suppress(ValueError):  # on Windows, it may be on another drive
                yield root / os.path.relpath(file, checkpoint.data_roots[0])


@contextmanager
def open_output(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    """Open `path` for an atomic write. A pipe or a device is written to directly."""
    is_special = path.exists() and not path.is_file()
    try:
        opened = (
            path.open(mode, **options)
            if is_special
            else atomic_write(path.resolve(), mode, **options)
        )
        with opened as file:
            yield file
    except OSError as error:
        may_be_locked = (
            sys.platform == "win32" and isinstance(error, PermissionError) and path.is_file()
        )
        hint = "close it, if another program has it open" if may_be_locked else ""
        raise input_error(f"cannot write {path}: {error.strerror}", help=hint) from None


def _files(inputs: Iterable[Input], with_images: bool) -> Iterator[Path]:
    for each in inputs:
        yield from [each] if isinstance(each, Path) else paths_of(each).values()
        if isinstance(each, FileSource):
            with suppress(InputError):  # a folder that cannot be listed
                yield from table_files(each.path)
        if with_images and isinstance(each, FileSource):
            yield from listed_images(each)


def _code_files() -> Iterator[Path]:
    yield from click.get_current_context().meta.get(PLUGIN_FILES, ())
    for module in list(sys.modules.values()):
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
            yield Path(file)

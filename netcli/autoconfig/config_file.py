"""Writing a draft to a file, and making sure that the file works."""

import os
from pathlib import Path
from typing import Any

from netcli.autoconfig.draft import Draft
from netcli.autoconfig.schema_file import link_to, schema_beside
from netcli.errors import input_error
from netcli.spec import load_config
from netcli.spec.sources import Source, paths_of
from netcli.system.atomic import atomic_write
from netcli.training.project import Project


def save(draft: Draft, source: Source, output: Path) -> None:
    text = draft.written(_relative_source(output.parent, source))
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        content = f"{link_to(schema_beside(output))}\n{text}".encode()
        with atomic_write(output.resolve()) as file:
            file.write(content)
    except OSError as error:
        hint = "name another file with -o"
        raise input_error(f"cannot write {output}: {error.strerror}", help=hint) from None


def load_project(config: Path) -> Project:
    """Do all that training does before it compiles, to show that the config works."""
    return Project.load(load_config(config))


def _relative_source(folder: Path, source: Source) -> Any:
    """Return the source as a config in `folder` must write it."""
    written = source.model_dump(mode="json", exclude_unset=True)
    written |= {
        key: _relative_path(folder.resolve(), path) for key, path in paths_of(source).items()
    }
    return written["path"] if written.keys() == {"path"} else written


def _relative_path(folder: Path, path: Path) -> str:
    """Return a relative path, so that both can move, unless the user's is absolute and outside."""
    # The system follows links before `..`. A file's own name stays, for its suffix.
    real = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    if real.anchor != folder.anchor or (path.is_absolute() and not real.is_relative_to(folder)):
        return real.as_posix()
    relative = Path(os.path.relpath(real, folder)).as_posix()
    return real.as_posix() if relative.startswith("~") else relative  # not a home folder

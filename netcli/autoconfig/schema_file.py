"""The schema file that a config's first line points an editor to."""

import itertools
import os
from pathlib import Path

from netcli.errors import input_error
from netcli.spec.schema import TITLE, schema_text
from netcli.system.atomic import atomic_write, read_prefix

TITLED_WITHIN = 200  # bytes, even once an editor has reformatted the file


def link_to(schema: Path) -> str:
    return f"# yaml-language-server: $schema=./{schema.name}"


def schema_beside(config: Path) -> Path:
    """Find or write the current schema. Any other is left alone: it may have plugins in it."""
    content = schema_text().encode()
    for number in itertools.count(1):
        path = config.with_name(f"netcli{f'-{number}' * (number > 1)}.schema.json")
        if path == config:
            continue
        if not os.path.lexists(path):
            with atomic_write(path) as file:
                file.write(content)
        if read_prefix(path, len(content) + 1) == content:
            break
    return path


def replace_schema(path: Path) -> None:
    if path.exists() and f'"{TITLE}"'.encode() not in read_prefix(path, TITLED_WITHIN):
        hint = "name another file with -o, or remove this one"
        raise input_error(f"{path} exists, and is not a schema that netcli wrote", help=hint)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path.resolve()) as file:
            file.write(schema_text().encode())
    except OSError as error:
        raise input_error(f"cannot write {path}: {error.strerror}") from None

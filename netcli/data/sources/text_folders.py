"""A folder of text files, or one of them, as `Rows`."""

from dataclasses import replace

from netcli.data.fingerprint import digest_columns
from netcli.data.rows import Rows
from netcli.data.sources.folders import labelled_folder
from netcli.data.sources.selector import Selector
from netcli.errors import InputError
from netcli.readers.files import read_bytes
from netcli.readers.formats import open_table
from netcli.readers.names import match_names
from netcli.readers.table import Allocate, TableOptions
from netcli.readers.text_folders import TEXT_HEADER, is_text_folder, is_text_name, read_text_folder
from netcli.spec.sources import FileSource


def is_text_source(source: FileSource, selector: Selector) -> bool:
    """Whether each file of a source is one text. A stored run reads what it was trained on."""
    if not source.path.is_dir():
        return selector.reads_one_text and not selector.needs_target and _is_text(source, selector)
    if selector.is_training and selector.stored:
        return (selector.stored.header or ())[:2] == TEXT_HEADER[:2]
    return selector.reads_one_text or (not selector.reads_images and is_text_folder(source.path))


def text_rows(source: FileSource, selector: Selector, allocate: Allocate) -> Rows:
    path = source.path
    if classes := selector.classes:
        path = labelled_folder(path, classes, are_texts=True)
    needs_classes: bool | None = selector.needs_target or "class" in selector.expected_names
    if selector.is_training:
        needs_classes = needs_classes or None
    trained_encoding = selector.stored.encoding if selector.stored else None
    columns, encoding, warnings, decisions = read_text_folder(
        path,
        needs_classes,
        source.encoding,
        None if selector.is_training else trained_encoding,
        allocate,
    )
    layout = selector.select_texts(str(path), TEXT_HEADER[: len(columns)])
    names = layout.names(range(len(columns)))
    columns = [replace(column, name=name) for column, name in zip(columns, names, strict=True)]
    return Rows(
        file=str(path),
        lines=columns[0].lines,
        inputs={name: [columns[at] for at in group] for name, group in layout.inputs.items()},
        targets={name: [columns[at] for at in group] for name, group in layout.targets.items()},
        digest=lambda: digest_columns([], columns),
        layout=layout.replace(encoding=encoding),
        keys={role: columns[at] for role, at in layout.keys.items()},
        ids=[columns[at] for at in layout.ids],
        decisions=tuple(decisions),
    ).with_warnings(*warnings)


def _is_text(source: FileSource, selector: Selector) -> bool:
    """Whether a file is one text. A `.txt` file may also be a table, with a text on each line."""
    path = source.path
    if source.table_options or not path.is_file() or not is_text_name(path.name):
        return False
    assert selector.trained
    if selector.trained.header != TEXT_HEADER:
        return path.suffix.lower() in (".md", ".eml")
    read_bytes(path, None, 1)  # raises if it is empty or cannot be read
    options = TableOptions(header=True, encoding=source.encoding, allows_one_column=True)
    try:
        return not match_names(["text"], open_table(path, options).header or ())
    except InputError:
        return True

"""Errors about a file that is absent, or is no file."""

from pathlib import Path

import pytest

from netcli.errors import InputError
from netcli.readers.files import read_bytes
from tests.data.support import (
    load_error,
    write,
)


@pytest.mark.parametrize(
    ("wanted", "stray"),
    [
        ("sales.xlsx", "~$sales.xlsx"),
        ("sales.csv", ".~lock.sales.csv#"),
        ("sales.csv", "._sales.csv"),
        ("thumbs", "Thumbs.db"),
        ("desktop.csv", "desktop.ini"),
        ("store", ".DS_Store"),
    ],
)
def test_lock_files_and_system_files_are_never_suggested(wanted, stray):
    write("stray", stray)
    assert load_error(wanted, target="y").help == ""
    assert f"`{write('a,y', f'my_{wanted}')}`" in load_error(wanted, target="y").help


def test_a_folder_is_called_a_folder():
    Path("rows").mkdir()
    with pytest.raises(InputError, match="rows is a folder"):
        read_bytes(Path("rows"), None)

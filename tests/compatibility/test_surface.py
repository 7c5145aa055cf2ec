import pytest

from netcli.cli import main
from tests.compatibility import surface


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_nothing_that_was_released_has_gone_or_changed(current):
    assert sorted(surface.pinned() - current) == [], "this breaks users: keep it working"


def test_whatever_is_new_is_pinned(current):
    assert sorted(current - surface.pinned()) == [], "run `python -m tests.compatibility.surface`"


def test_the_json_of_every_command_is_pinned():
    assert set(main.commands) <= {command.split()[0] for command in surface.COMMANDS}

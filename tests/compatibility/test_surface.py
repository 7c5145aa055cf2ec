import pytest

from netcli.cli import main
from tests.compatibility import surface


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_every_removal_or_change_is_in_the_changelog(current):
    broken = surface.missing_from_changelog(
        surface.pinned() - current, surface.CHANGELOG.read_text("utf-8")
    )
    assert broken == [], "keep it working, or give the upgrade step in CHANGELOG.md"


def test_the_pinned_surface_is_up_to_date(current):
    assert sorted(current ^ surface.pinned()) == [], "run `python -m tests.compatibility.surface`"


@pytest.mark.parametrize(
    ("line", "mention"),
    [
        ("config.train.l2 default=0.5", "train.l2: 0"),
        ("command predict --history default=None", "predict --history"),
        ("command eval --device takes cuda", "--device cuda"),
        ("layer dense 0 units", "units"),
        ("python netcli.ops.exp 0", "ops.exp(x)"),
        ("json train.folds[]", "folds"),
    ],
)
def test_removing_a_line_needs_an_entry_in_the_newest_changelog_section(line, mention):
    entry, other = f"\n## New\n- `{mention}`", f"\n## Other\n- `dropout`, not {mention}"
    assert surface.missing_from_changelog([line], entry + other) == []
    assert surface.missing_from_changelog([line], other + entry) == [line]


def test_the_json_of_every_command_is_pinned():
    with_json = {
        name for name, x in main.commands.items() if "as_json" in (p.name for p in x.params)
    }
    assert set(main.commands) - with_json == {"serve"}
    assert with_json <= {command.split()[0] for command in surface.COMMANDS}

"""A script carries a plugin's column type, or else `export` says what it cannot copy."""

import sys
from pathlib import Path

import numpy as np
import pytest

from netcli.encoders import ENCODERS
from netcli.export import bundler
from tests.export.support import REFERENCE, train, write_table
from tests.export.test_command import script
from tests.support import config_file, netcli

PLUGIN = ("--plugin", "grades.py")
SOURCE = """
import numpy as np
from netcli.extend import Encoder, encoder
{top}

@encoder("grade", samples=[["a", "b"]])
class Grade(Encoder):
    seen: frozenset[str]

    @classmethod
    def fit(cls, column, options):
        return cls(seen=frozenset(column.texts()))

    def transform(self, column):
        return np.array([[{feature}] for text in column.texts()], np.float32)
"""
DATA = {"train": "rows.csv", "target": "y", "columns": {"mark": "grade"}}


@pytest.fixture(autouse=True)
def _rows():
    write_table("rows.csv", {"mark": np.resize(list("abc"), 30), "y": np.arange(30) / 7})
    yield
    ENCODERS.pop("grade", None)
    sys.modules.pop("grade_ranks", None)
    for cached in (bundler._statements, bundler._bindings, bundler._modified_names):
        cached.cache_clear()


def write_plugin(top, feature):
    Path("grades.py").write_text(SOURCE.format(top=top, feature=feature))


@pytest.mark.parametrize(
    ("top", "feature"),
    [
        ("from grade_ranks import rank", "rank(text) * (text in self.seen)"),
        ("import email.utils", "sum(email.utils.unquote(text).encode()) % 9"),
    ],
)
def test_what_the_type_uses_is_copied_or_imported(top, feature):
    Path("grade_ranks.py").write_text("def rank(text):\n    return 'abc'.find(text)\n")
    write_plugin(top, feature)
    train({"data": DATA, "model": ["head"]}, *PLUGIN)
    netcli("export", "run", "-o", "model.py", *PLUGIN)
    expected = netcli("predict", "run", "rows.csv", *PLUGIN, *REFERENCE).stdout.split()[1:]
    Path("grade_ranks.py").unlink()
    found = script("rows.csv").stdout.split()[1:]
    assert np.array(found, float) == pytest.approx(np.array(expected, float), abs=1e-3)


@pytest.mark.parametrize(
    ("top", "name"),
    [
        ("RANKS = {}\nfor x in 'abc':\n    RANKS[x] = ord(x)", "RANKS"),
        ("RANKS = dict.fromkeys('abc', len(__file__))", "__file__"),
    ],
)
def test_a_name_that_cannot_be_copied_is_refused(top, name):
    write_plugin(top, "RANKS[text]")
    train({"data": DATA, "model": ["head"]}, *PLUGIN)
    error = netcli("export", "run", "-o", "model.py", *PLUGIN, status=2).stderr
    assert f"cannot copy `{name}`" in error and not Path("model.py").exists()


@pytest.mark.parametrize("feature", ["1, 2", "np.nan"])
def test_features_must_be_finite_and_as_many_as_declared(feature):
    write_plugin("", feature)
    config = config_file(f"data: {DATA}\nmodel: [head]")
    assert "must give 1 finite number" in netcli("check", config, *PLUGIN, status=2).stderr

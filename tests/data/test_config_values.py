"""Paths, fractions and labels, as a config's `data` section writes them."""

from pathlib import Path

import pytest

from netcli.errors import InputError
from netcli.spec.loading import load_config, restore_config
from tests.data.support import (
    write,
)


def config(keys):
    return load_config(Path(write(f"data: {{{keys}}}", "config.yaml")))


@pytest.mark.parametrize("name", ["~nobody1/x.csv", "~$penguins.csv"])
def test_a_tilde_that_names_no_user_is_part_of_a_file_name(name):
    assert config(f"train: '{name}'").spec.data.train.path == Path(name)


def test_a_tilde_alone_is_the_home_folder():
    assert config("train: ~/x.csv").spec.data.train.path == Path.home() / "x.csv"


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ("validation: none", "`validation: 0`"),
        ("validation: False", "`validation: 0`"),
        ("validation: yes", "`validation: 0.1`"),
        ("test: off", "`test: 0`"),
        ("test: 20%", "`test: 0.2`"),
        ("test: 12.5 %", "`test: 0.125`"),
        ("test: 150%", "`test: 0.2`"),
        ("test: '0.3'", "`test: 0.3`"),
        ("missing: [?]", 'quotes, as in `"?"`'),
        ("missing: [NA, null]", 'quotes, as in `"null"`'),
        ("test: {path: b.csv, labels: {p: null}}", 'quotes, as in `"null"`'),
    ],
)
def test_a_value_that_would_be_misread_is_rejected_with_its_hint(keys, hint):
    with pytest.raises(InputError) as caught:
        config(f"train: a.csv, {keys}")
    (problem,) = caught.value.problems
    assert hint in problem.help
    assert problem.place.column > len("data: {train: a.csv, ")


@pytest.mark.parametrize(
    "keys", ["validation: 0", "test: ./none", "test: 20%.csv", "test: {path: b.csv, labels: {}}"]
)
def test_the_hints_are_accepted_and_survive_a_checkpoint(keys):
    written = config(f"train: a.csv, {keys}")
    assert restore_config(written.resolved(), Path("best.npz")).spec.data == written.spec.data

"""A mistaken command gets a hint, and a suggested command works as written."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from netcli.cli import main
from tests.support import ROOT, config_file, netcli

REFERENCE = "--device", "reference"
CONFIG = """
data: {train: rows.csv, target: species}
train: {steps: 1, optimizer: adamw}
"""


@pytest.fixture(autouse=True)
def _with_a_config(_in_an_empty_folder):
    Path("rows.csv").write_bytes((ROOT / "data/penguins.csv").read_bytes())
    config_file(CONFIG, "birds.yaml")


def refusal(command):
    return netcli(*shlex.split(command), status=2).stderr


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("train birds.yaml --epochs 5", "--set train.epochs=VALUE"),
        ("bench birds.yaml --batch-size=5", "--set train.batch_size=VALUE"),
        ("train birds.yaml --seed 1", "--set seed=VALUE"),
        ("train birds.yaml --data new.csv", "--set data.train=VALUE"),
        ("sweep birds.yaml --lr 1", "--set train.optimizer.NAME.lr=VALUE"),
        ("train birds.yaml -o run", "with --out"),
        ("train birds.yaml --resum", "--resume"),
        ("train rows.csv --target species", "netcli init DATA --target"),
        ("predict run --data rows.csv", "with no option"),
        ("export run --format onnx", "the suffix of -o"),
        ("eval run rows.csv", "put --data before it"),
        ("generate run ROMEO", "put --prompt before it"),
        ("init rows.csv --horizon 1,6", "--horizon 1 --horizon 6"),
        ("train rows.csv", "`netcli init rows.csv`"),
        ("check .", "`netcli init .`"),
        ("sweep birds", "did you mean `birds.yaml`?"),
    ],
)
def test_a_usage_mistake_gets_a_hint(command, expected):
    assert expected in refusal(command)


def test_set_is_suggested_only_for_commands_with_a_config():
    assert "--set" not in refusal("eval run --epochs 5")


def test_a_config_with_the_suffix_of_data_is_a_config():
    netcli("check", config_file(CONFIG, "config.txt"))
    assert "did you mean `seed`" in refusal(f"check {config_file(CONFIG + 'sed: 1', 'config.txt')}")


def test_hints_for_commands_that_take_a_run():
    netcli("train", "birds.yaml", "--out", "run", *REFERENCE)
    error = refusal("train run --resume")
    assert "Is a directory" in error and f"did you mean `{Path('run/config.yaml')}`?" in error
    assert "use -o p.csv" in refusal("predict run rows.csv --output p.csv")
    assert "use -o m.py" in refusal("export run --output m.py")
    assert "-o " not in refusal("predict run rows.csv --output hidden")
    assert "holds HTML" in netcli("report", "run", "-o", "a.pdf", "--no-timing", *REFERENCE).stderr


def test_the_suggested_export_needs_no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    printed = netcli("train", "birds.yaml", *REFERENCE).stdout
    netcli(*re.search("netcli (export .*)", printed)[1].split())
    assert Path("model.py").exists()


def test_the_suggested_range_suits_the_optimizer():
    by_layer = "train.optimizer.adamw={lr: {default: 0.1}, weight_decay: 0}"
    printed = netcli("sweep", "birds.yaml", "--set", by_layer, status=2).stderr
    suggested = re.search(r"`(train.optimizer.*)`", printed)[1]
    netcli("check", "birds.yaml", "--set", f"sweep={{{suggested}}}")


def test_prose_that_fails_as_a_table_suggests_the_kind_option():
    Path("notes.md").write_bytes((ROOT / "data/shakespeare.txt").read_bytes()[:3000])
    assert "add --kind text" in refusal("init notes.md")
    assert "If it is a table" not in netcli("init", "notes.md", "--kind", "text").output


def test_the_help_describes_each_command_in_full():
    printed = " ".join(netcli("--help").stdout.split())
    for name, command in main.commands.items():
        assert f"{name} {command.help.splitlines()[0]}" in printed

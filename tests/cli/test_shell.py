"""Help, completion and colour."""

import os
import pty
import re
import shlex
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from netcli import __version__
from netcli.cli import main
from tests.support import ROOT, config_file, netcli

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def test_the_version():
    assert netcli("--version").stdout == f"netcli, version {__version__}\n"


@pytest.mark.parametrize("name", main.commands)
def test_help_has_an_example_that_parses(name):
    example = " ".join(netcli(name, "--help").stdout.partition("Example: ")[2].split())
    words = shlex.split(example)
    assert words[:2] == ["netcli", name]
    assert [
        word
        for word in words
        if word.startswith(("configs/", "data/")) and not (ROOT / word).exists()
    ] == []
    command = main.commands[name]
    given, left, _ = command.make_parser(context := click.Context(command)).parse_args(words[2:])
    assert left == []
    for parameter in command.params:
        if not isinstance(parameter.type, click.Path) or parameter.name not in given:
            parameter.handle_parse_result(context, given, [])  # the example's files are not here


def completions(line, shell="bash"):
    """Return the completions for `line`, requested as the shell's script does."""
    words = line.split(" ")
    current = words[-1] if shell == "fish" else str(len(words) - 1)
    asking = {"_NETCLI_COMPLETE": f"{shell}_complete", "COMP_WORDS": line, "COMP_CWORD": current}
    return CliRunner().invoke(main, env=asking, prog_name="netcli", catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("netcli s", "plain,schema plain,serve plain,sweep"),
        ("netcli sweep a.yaml --tr", "plain,--trials"),
        ("netcli train a.yaml --device r", "plain,reference"),
        ("netcli init a.csv --task re", "plain,regression"),
        ("netcli train co", "file,co"),
        ("netcli init da", "file,da"),
        ("netcli sweep a.yaml --out ru", "dir,ru"),
        ("netcli ops adamw", "plain,adamw"),
        ("netcli gradcheck exp log_so", "file,log_so plain,log_softmax"),
        ("netcli gradcheck dens", "file,dens"),
    ],
)
def test_completion(line, expected):
    assert completions(line).split() == expected.split()


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_completion_in_the_other_shells(shell):
    assert "log_softmax" in completions("netcli ops log_so", shell)
    asking = {"_NETCLI_COMPLETE": f"{shell}_source"}
    assert f"{shell}_complete" in CliRunner().invoke(main, env=asking, prog_name="netcli").stdout


def test_completion_runs_no_plugin():
    Path("plugin.py").write_text("open('ran', 'w')")
    assert "reference" in completions("netcli gradcheck --plugin plugin.py --device r")
    assert not Path("ran").exists()


def test_bash_itself_completes_an_op():
    Path("netcli").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m netcli "$@"\n')
    Path("netcli").chmod(0o755)
    script = """eval "$(_NETCLI_COMPLETE=bash_source ./netcli)"
        COMP_WORDS=(netcli gradcheck log_so) COMP_CWORD=2
        _netcli_completion ./netcli; echo "${COMPREPLY[@]}" """
    assert subprocess.check_output(["bash", "-c", script], text=True) == "log_softmax\n"


def on_a_terminal(*arguments, no_color):
    reader, writer = pty.openpty()
    termios.tcsetwinsize(writer, (24, 100))
    command, printed = [sys.executable, "-m", "netcli", *arguments], b""
    environment = os.environ | {"NO_COLOR": no_color}
    with subprocess.Popen(command, stdout=writer, stderr=writer, env=environment):
        os.close(writer)
        with suppress(OSError):  # which is how Linux ends it
            while piece := os.read(reader, 4096):
                printed += piece
    os.close(reader)
    return printed.decode()


def test_an_error_on_a_terminal_is_coloured():
    assert COLOUR.search(on_a_terminal("ops", "nothing", no_color=""))


def test_no_color_applies_to_warnings_bars_and_errors():
    config_file(
        "data: {train: {random: {rows: 40, shape: 2}}, validation: 0}\n"
        "train: {optimizer: {sgd: 1e30}, early_stopping: 1}"
    )
    printed = on_a_terminal("train", "config.yaml", "--device", "reference", no_color="1")
    assert all(each in printed for each in ("warning: ", "step/s", "error: "))
    assert not COLOUR.search(printed)

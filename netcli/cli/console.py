"""Terminal output. Results go to standard output, and everything else to standard error."""

import io
import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from netcli.errors import Problem, counted

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130  # exit statuses

LABEL_WIDTH = 9


def use_utf8() -> None:
    """Write UTF-8 with LF line endings to pipes and files, as `-o` does, on every platform."""
    for stream in (x for x in (sys.stdout, sys.stderr) if isinstance(x, io.TextIOWrapper)):
        if stream.isatty():
            stream.reconfigure(errors="backslashreplace")
        else:
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def note(text: str = "") -> None:
    """Print to standard error, without colour if `NO_COLOR` is set or it is not a terminal.

    All coloured output must go through this function.
    """
    click.echo(text, err=True, color=False if os.environ.get("NO_COLOR") else None)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"{click.style('warning', fg='yellow', bold=True)}: {warning}")


def note_decisions(decisions: Iterable[str]) -> None:
    for decision in decisions:
        note(labelled("read", decision))


def labelled(label: str, text: str) -> str:
    return f"{label:<{LABEL_WIDTH}}{text}"


def print_json(result: dict[str, Any]) -> None:
    """Print `result` as JSON, with null for NaN and infinity, which JSON lacks."""
    click.echo(json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None)))


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Format a table, with the first `left` columns left-aligned and the rest right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = enumerate(zip(row, widths, strict=True))
        lines.append(
            "   ".join(x.ljust(n) if i < left else x.rjust(n) for i, (x, n) in cells).rstrip()
        )
    return "\n".join(lines)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def print_problems(problems: Sequence[Problem]) -> None:
    note("\n\n".join(map(_format_problem, problems)))
    if len(problems) > 1:
        note(f"\nFound {counted(len(problems), 'error')}.")


def _format_problem(problem: Problem) -> str:
    lines = [f"{click.style('error', fg='red', bold=True)}: {problem.message}"]
    place = problem.place
    margin = " " * (len(str(place.line)) if place else 1)
    if place:
        lines.append(f"{margin}--> {place}")
    if place and place.text:
        carets = " " * (place.column - 1) + "^" * place.length
        lines += [
            f"{margin} |",
            f"{place.line} | {place.text.expandtabs(1)}",
            f"{margin} | {click.style(carets, fg='red', bold=True)} {problem.label}".rstrip(),
        ]
        lines += [f"{margin} |"] if problem.help else []
    elif problem.label:
        lines.append(f"{margin} = {problem.label}")
    if problem.help:
        lines.append(f"{margin} = help: {problem.help}")
    return "\n".join(lines)

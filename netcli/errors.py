"""Errors in user input, each with its location, cause and hint, and helpers to format messages."""

import errno
import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches


@dataclass(frozen=True)
class Place:
    """A span of a user's file. Lines and columns count from 1; 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0
    length: int = 1
    text: str = ""  # the whole line, for showing the span in context

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)


Locate = Callable[..., Place | None]  # finds where a config has a key, as in locate("ignore", 0)


def nowhere(*location: str | int) -> None:
    """The `Locate` for when there is no config."""


@dataclass(frozen=True)
class Problem:
    """One error. `label` is printed under the span, and `help` says how to fix it."""

    message: str
    place: Place | None = None
    label: str = ""
    help: str = ""


class InputError(Exception):
    """Bad input. The command line prints its problems, with no traceback, and exits with 2."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(
            "\n".join(
                f"{problem.place}: {problem.message}" if problem.place else problem.message
                for problem in problems
            )
        )
        self.problems = problems

    def __reduce__(self) -> tuple[object, ...]:
        """Support pickling, since a pool that cannot unpickle its worker's error hangs."""
        return type(self).__new__, (type(self), *self.args), vars(self)


def input_error(
    message: str, place: Place | None = None, *, label: str = "", help: str = ""
) -> InputError:
    """Return an `InputError` with a single problem."""
    return InputError(Problem(message, place, label, help))


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a hint that suggests the choice nearest to `word`, or "" if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f"did you mean `{by_lower_case[nearest[0]]}`?" if nearest else ""


def listed(words: Iterable[str], conjunction: str = "and", most: int = 20) -> str:
    """Join words as `a, b and c`, showing at most `most` of them and counting the rest."""
    shown = list(words)
    if len(shown) > most:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}"


def quoted(text: str, most: int = 60) -> str:
    """Return a user's text in backticks, cut to `most` characters and safe to print."""
    shown = "".join(
        letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[:most]
    )
    return f"`{shown}{'...' if len(text) > most else ''}`"


def os_cause(error: OSError) -> str:
    """Return why a file could not be opened. Windows reports a folder as permission denied."""
    is_folder = error.filename and os.path.isdir(error.filename)  # noqa: PTH112 (it never raises)
    return os.strerror(errno.EISDIR) if is_folder else str(error.strerror)


def shell_quote(word: object) -> str:
    """Quote an argument of a suggested command for this system. Windows shells need `"`."""
    if sys.platform != "win32":
        return shlex.quote(str(word))
    return str(word) if re.fullmatch(r"[\w.:/\\=+-]+", str(word)) else f'"{word}"'


def counted(count: int, noun: str, plural: str = "") -> str:
    """Format a count with its noun, as in `1 row` or `2,000 rows`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def size(nbytes: int) -> str:
    """Format a number of bytes, as in `12.5 MB`."""
    power = min(int(math.log10(max(nbytes, 1))) // 3, 4)
    return f"{nbytes / 1000**power:,.{min(power, 1)}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def figure(value: float) -> str:
    """Format a metric to about three digits, or as `n/a` if it is NaN."""
    if math.isnan(value):
        return "n/a"
    if value == 0 or 0.001 <= abs(value) < 1000:
        return f"{value:.3f}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.2e}"

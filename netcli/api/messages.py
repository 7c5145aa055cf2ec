"""Turn the command line's messages into Python warnings and exceptions."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral

from netcli.backends import Backend, load_backend
from netcli.errors import InputError, Problem, input_error
from netcli.training.diagnosis import Diverged

# Patterns for the options that messages mention, and the Python arguments that replace them.
OPTION_TO_ARGUMENT = {
    r"`netcli train --resume`|--resume": "`resume=True`",
    r"`--output (\w+)`": r'`outputs="\1"`',
    r"--output(?: NAME)?": "`outputs`",
    r"--(out|history|threshold|costs|interval|explain|host|port)": r"`\1`",
    r"--device (\w+)": r'`device="\1"`',
    r"`--set (['\"]?)([\w.]+)=([^`]*)\1`": r'`overrides={"\2": "\3"}`',
    r"--set ([\w.]+)=\.\.\.": r'`overrides={"\1": ...}`',
    r"add --plugin FILE": "import it first",
}


def reword_for_python(message: str) -> str:
    """Replace the command-line options in `message` with the equivalent Python arguments."""
    for option, argument in OPTION_TO_ARGUMENT.items():
        message = re.sub(rf"(?<!\S)(?:{option})(?![\w/-]|\.\w)", argument, message)
    return message


def warn(messages: Iterable[str], depth: int = 1) -> None:
    """Issue warnings that point at the user's call to the API.

    `depth` is the number of netcli frames between that call and this function.
    """
    for message in messages:
        warnings.warn(reword_for_python(message), stacklevel=depth + 2)


@contextmanager
def python_errors() -> Iterator[None]:
    """Re-raise failures as `InputError`, with hints as notes and no chained internal error."""
    try:
        yield
    except Diverged as error:
        raise _error_with_notes(error.problem) from None
    except InputError as error:
        raise _error_with_notes(*error.problems) from None
    except OSError as error:
        raise input_error(str(error)) from error


def _error_with_notes(*problems: Problem) -> InputError:
    error = InputError(*map(_reword_problem, problems))
    for problem in error.problems:
        for note in filter(None, (problem.label, problem.help and f"help: {problem.help}")):
            error.add_note(note)
    return error


def _reword_problem(problem: Problem) -> Problem:
    message, label, hint = map(reword_for_python, (problem.message, problem.label, problem.help))
    return replace(problem, message=message, label=label, help=hint)


def load_checked_backend(device: str, threads: int | None) -> Backend:
    """Load a backend. Raise `InputError` if `device` or `threads` is invalid."""
    if threads is not None and not (isinstance(threads, Integral) and threads > 0):
        raise input_error(f"`threads` must be a whole number above 0, but is {threads!r}")
    try:
        return load_backend(device, threads and int(threads))
    except ValueError as error:
        raise input_error(str(error)) from None

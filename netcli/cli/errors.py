"""End a failed command with a message and an exit status instead of a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from netcli.cli.console import BAD_INPUT, INTERRUPTED, note, print_problems
from netcli.cli.hints import usage_hint
from netcli.errors import InputError, Problem


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Catch expected errors and Ctrl-C, print a message, and exit with the matching status."""
    try:
        yield
        return
    except InputError as error:
        print_problems(error.problems)
    except click.UsageError as error:
        if not (hint := usage_hint(error)):
            raise
        print_problems([Problem(error.message or error.format_message(), help=hint)])
    except MemoryError as error:
        hint = "use a smaller model or batch_size; `netcli check` shows what training needs"
        print_problems([Problem(f"there is not enough memory. {error}", help=hint)])
    except BrokenPipeError:
        raise  # click exits silently
    except OSError as error:
        print_problems([Problem(str(error))])
    except KeyboardInterrupt:
        note("Interrupted.")
        sys.exit(INTERRUPTED)
    sys.exit(BAD_INPUT)

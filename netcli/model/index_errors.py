"""Reports an out-of-range index at run time as an input error that names the layer."""

from collections.abc import Iterator
from contextlib import contextmanager

from netcli.backends import Arrays, Executable
from netcli.backends.reference.backend import Interpreter
from netcli.errors import InputError, input_error
from netcli.graph import Array, Program
from netcli.ops.gather_scatter import IndexFault


def bad_index_error(fault: IndexFault, when: str = "") -> InputError:
    return input_error(
        f"{when}in {fault.origin.layer or 'the model'}, {fault}",
        fault.origin.place,
        help="indices run from 0 to below the `vocabulary`, the classes or the axis's length",
    )


@contextmanager
def report_bad_indices(program: Program, arrays: Arrays) -> Iterator[None]:
    """Turn an `IndexFault` into an input error.

    A kernel only knows that some index was bad, so the reference backend reruns the program to find
    which.
    """
    try:
        yield
    except IndexFault as kernel_error:
        try:
            Interpreter(program).run(arrays)
        except IndexFault as fault:
            raise bad_index_error(fault) from None
        raise bad_index_error(kernel_error) from None


def run_checked(
    executable: Executable, program: Program, arrays: Arrays, reuse_setup: bool
) -> list[Array]:
    """Run `executable` and return its outputs, reporting any out-of-range index."""
    with report_bad_indices(program, arrays):
        return executable.run(arrays, reuse_setup=reuse_setup)

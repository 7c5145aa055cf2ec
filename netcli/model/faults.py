"""An index that was out of range as a program ran, as an error that names its layer."""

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
def reporting_bad_indices(program: Program, arrays: Arrays) -> Iterator[None]:
    """A kernel knows only that there was one. The reference, given the same arrays, says which."""
    try:
        yield
    except IndexFault as vague:
        try:
            Interpreter(program).run(arrays)
        except IndexFault as fault:
            raise bad_index_error(fault) from None
        raise bad_index_error(vague) from None


def outputs_of(
    executable: Executable, program: Program, arrays: Arrays, reuse_setup: bool
) -> list[Array]:
    with reporting_bad_indices(program, arrays):
        return executable.run(arrays, reuse_setup=reuse_setup)

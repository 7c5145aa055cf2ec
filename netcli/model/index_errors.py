"""Reports an out-of-range index at run time as an input error that names the layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from netcli.backends import Arrays, Backend, Executable
from netcli.backends.reference.backend import Interpreter
from netcli.compiler.collectives import communicating
from netcli.errors import InputError, input_error
from netcli.graph import Array, Program, topological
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
    which, unless that would take the other ranks too.
    """
    try:
        yield
    except IndexFault as kernel_error:
        try:
            if not communicating(topological(program.results)):
                Interpreter(program).run(arrays)
        except IndexFault as fault:
            raise bad_index_error(fault) from None
        raise bad_index_error(kernel_error) from None


class CheckedProgram:
    """An inference program for one set of weights. It reports any out-of-range index.

    It compiles on first use, and computes only once what depends on the weights alone.
    """

    def __init__(self, program: Program, backend: Backend) -> None:
        self.program, self._backend, self._has_run = program, backend, False

    @cached_property
    def executable(self) -> Executable:
        return self._backend.compile([self.program])[0]

    def run(self, arrays: Arrays) -> list[Array]:
        outputs = run_checked(self.executable, self.program, arrays, self._has_run)
        self._has_run = True
        return outputs


def run_checked(
    executable: Executable, program: Program, arrays: Arrays, reuse_setup: bool
) -> list[Array]:
    """Run `executable` and return its outputs, reporting any out-of-range index."""
    try:
        return executable.run(arrays, 1, reuse_setup)
    except IndexFault:
        with report_bad_indices(program, arrays):
            raise

"""Run a command under `mpiexec`: one rank prints, and a failure on any rank ends the job."""

from __future__ import annotations

import functools
import io
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TYPE_CHECKING, NoReturn, TextIO

from netcli.cli.console import FAILED, note, warn
from netcli.cli.errors import exit_on_error
from netcli.errors import input_error, listed
from netcli.system.mpi.launchers import min_ranks, needs_mpi, slurm_tasks

if TYPE_CHECKING:
    from netcli.system.mpi.ranks import MpiRanks
    from netcli.system.mpi.watchdog import Hang
    from netcli.system.ranks import Ranks


def _warn_of_independent_tasks() -> None:
    if (tasks := slurm_tasks()) > 1:
        warning = (
            f"srun started {tasks} tasks without MPI, so each works alone. "
            "To join them, give srun --mpi=pmix or --mpi=pmi2"
        )
        warn([warning])


class _NullStream(io.StringIO):
    """A text stream that discards its output."""

    def write(self, text: str) -> int:
        return super().write(text[:0])  # rejects bytes, as click expects of a text stream


@contextmanager
def join_ranks(device: str, timeout: float) -> Iterator[Ranks]:
    """Yield this job's MPI ranks, or `SINGLE_PROCESS` if there is only one process."""
    from netcli.system.ranks import SINGLE_PROCESS

    if not needs_mpi():
        _warn_of_independent_tasks()
        yield SINGLE_PROCESS
        return
    from netcli.system.mpi.ranks import MpiRanks

    if (ranks := MpiRanks(min_ranks(), timeout)).count == 1:
        yield SINGLE_PROCESS
    else:
        with (
            ranks.watch_for_hangs(functools.partial(_abort_hung_job, ranks, sys.stderr)),
            _coordinate_ranks(ranks),
        ):
            if device.startswith("cuda"):
                hint = "start one process, or use --device cpu"
                raise input_error("--device cuda runs on one GPU, not on several ranks", help=hint)
            yield ranks
            ranks.all_reduce_max(0)  # so that a rank that is done does not seem silent


@contextmanager
def _coordinate_ranks(ranks: MpiRanks) -> Iterator[None]:
    """Silence every rank but the root, and end the job if any rank fails."""
    try:
        with ExitStack() as quiet:
            for redirect in () if ranks.is_root else (redirect_stdout, redirect_stderr):
                quiet.enter_context(redirect(_NullStream()))
            yield
    except BaseException as error:
        if not ranks.have_all_failed():
            _abort_job(ranks, error)
        if not ranks.is_root:
            sys.exit(0)  # the root rank prints the error and sets the job's exit status
        raise


def _abort_job(ranks: MpiRanks, error: BaseException) -> NoReturn:
    """Print the error that this rank raised, and abort every rank."""
    status = FAILED
    try:
        with exit_on_error():
            raise error
    except SystemExit as system_exit:
        status = int(system_exit.code or FAILED)
    except BaseException:
        traceback.print_exc()
    note(f"\nRank {ranks.index} of {ranks.count} cannot go on, so the job ends.")
    ranks.abort(status)


def _abort_hung_job(ranks: MpiRanks, stderr: TextIO, hang: Hang) -> NoReturn:
    """Report the hung ranks and abort. `stderr` is the stream from before it was silenced."""
    numbers = ", ".join(map(str, hang.ranks))
    if len(hang.ranks) == 1:
        cause = f"Rank {numbers} of {ranks.count} does not respond"
    elif hang.ranks:
        cause = f"Ranks {numbers} of {ranks.count} do not respond"
    else:
        cause = "The ranks cannot reach each other"
    when = "after the signal to stop" if hang.is_after_signal else "within --rank-timeout"
    hosts = listed(dict.fromkeys(ranks.hosts[rank] for rank in hang.ranks), most=5)
    when += f" (on {hosts})" * bool(hang.ranks and len(set(ranks.hosts)) > 1)
    outcome = "so the job ends without saving again. --resume continues from any last checkpoint."
    with suppress(OSError):  # the terminal may have closed
        print(f"\n{cause} {when}, {outcome}", file=stderr, flush=True)
    ranks.abort(FAILED)

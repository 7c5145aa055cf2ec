"""A command under `mpiexec`: one rank prints, and a failure on any ends them all."""

from __future__ import annotations

import io
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, NoReturn

from netcli.cli.failures import ending_cleanly
from netcli.cli.printing import FAILED, note
from netcli.errors import input_error

if TYPE_CHECKING:
    from netcli.mpi import MpiRanks
    from netcli.ranks import Ranks


class _Nowhere(io.StringIO):
    def write(self, text: str) -> int:
        return super().write(text[:0])  # which refuses bytes, as click expects of a text stream


@contextmanager
def joined_ranks(device: str) -> Iterator[Ranks]:
    from netcli.mpi import MpiRanks, launched_ranks
    from netcli.ranks import ALONE

    if launched_ranks() == 1:
        yield ALONE
        return
    ranks = MpiRanks()
    try:
        with ExitStack() as quiet:
            for redirect in () if ranks.is_first else (redirect_stdout, redirect_stderr):
                quiet.enter_context(redirect(_Nowhere()))
            if device.startswith("cuda"):
                cure = "start one process, or use --device cpu"
                raise input_error("--device cuda runs on one GPU, not on several ranks", help=cure)
            yield ranks
    except BaseException as error:
        if not ranks.have_all_failed():
            _end_the_job(ranks, error)
        if not ranks.is_first:
            sys.exit(0)  # the first tells why, and gives the job its status
        raise


def _end_the_job(ranks: MpiRanks, error: BaseException) -> NoReturn:
    status = FAILED
    try:
        with ending_cleanly():
            raise error
    except SystemExit as ending:
        status = int(ending.code or FAILED)
    except BaseException:
        traceback.print_exc()
    note(f"\nRank {ranks.index} of {ranks.count} cannot go on, so the job ends.")
    ranks.abort(status)

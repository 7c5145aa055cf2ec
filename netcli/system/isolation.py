"""Calls a function in a fresh interpreter, for a forked process that cannot use Polars itself.

Run as a module, this is that worker. It exits when its pipes close, however its parent ended.
`multiprocessing` would rerun the user's script, and forbids a pool's worker to have children.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from netcli.system.forks import is_inherited

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_workers: dict[int, "subprocess.Popen[bytes]"] = {}  # by the id of the process that each serves


def with_polars(
    function: Callable[Arguments, Result], *arguments: Arguments.args, **keywords: Arguments.kwargs
) -> Result:
    """Call `function` here or, after a fork that broke Polars, in a worker process.

    The function, its arguments and its result must be picklable.
    """
    if not is_inherited("polars"):
        return function(*arguments, **keywords)
    request = pickle.dumps((os.getcwd(), function, arguments, keywords))  # noqa: PTH109
    worker = _workers.pop(os.getpid(), None) or _start_worker()
    assert worker.stdin and worker.stdout
    try:
        worker.stdin.write(request)
        worker.stdin.flush()
        result: Result
        result, error = pickle.load(worker.stdout)
    except BaseException as failure:  # a late reply would be mistaken for the next call's
        worker.kill()
        if isinstance(failure, EOFError | pickle.UnpicklingError):
            raise OSError(
                f"the process that reads data ended with status {worker.wait()}"
            ) from None
        raise
    _workers[os.getpid()] = worker
    if error:
        raise error
    return result


def iterated_with_polars(
    function: Callable[..., Iterable[Result]], *arguments: object
) -> Iterable[Result]:
    """Like `with_polars`, for a generator. From a worker, the items arrive as one list."""
    if is_inherited("polars"):
        return with_polars(_collect, function, *arguments)
    return function(*arguments)


def _collect(function: Callable[..., Iterable[Result]], *arguments: object) -> list[Result]:
    return list(function(*arguments))


def _start_worker() -> "subprocess.Popen[bytes]":
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, process_group=0)


def _serve() -> None:
    requests, answers, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    while requests.peek(1):  # type: ignore[union-attr]
        folder, function, arguments, keywords = pickle.load(requests)
        answer: tuple[Any, Exception | None]
        try:
            os.chdir(folder)
            answer = function(*arguments, **keywords), None
        except Exception as error:
            answer = None, error
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()

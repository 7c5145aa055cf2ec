"""Running the server: which thread answers a request, and how the process starts and stops."""

import asyncio
import signal
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import uvicorn
from starlette.applications import Starlette

from netcli.backends import Backend
from netcli.backends.cpu.backend import CpuBackend
from netcli.checkpoints.run_folder import FILES
from netcli.checkpoints.trained import TrainedModel
from netcli.errors import input_error
from netcli.inference.options import PredictOptions
from netcli.serving.app import make_app
from netcli.serving.openapi import describe_api
from netcli.serving.service import Service

MAX_QUICK_BYTES = 4096  # of a body that the event loop answers itself

Result = TypeVar("Result")


def serve(
    trained: TrainedModel,
    backend: Backend,
    address: tuple[str, int],
    max_body: int,
    on_ready: Callable[[str], None],
    lock: AbstractContextManager[object] | None = None,
) -> None:
    """Answer requests until SIGTERM or Ctrl-C, and then finish those that are under way.

    A small request for a table is answered at once on the event loop, with kernels of its own that
    wake no thread. All others take turns on one worker, and so never make it wait. The worker
    holds any `lock` while it computes.
    """
    path, preprocessor = trained.path.resolve(), trained.model.preprocessor
    name = path.parent.name if path.name in FILES else path.stem

    def locked(function: Callable[..., Result], *arguments: object) -> Result:
        with lock or nullcontext():
            return function(*arguments)

    with ThreadPoolExecutor(1) as worker:
        full, quick = worker.submit(locked, Service, trained, backend).result(), None
        if isinstance(backend, CpuBackend) and not (preprocessor.text or preprocessor.image_inputs):
            quick = locked(Service, trained, backend.serial())

        async def answer(body: bytes, options: PredictOptions) -> bytes:
            if quick and len(body) <= MAX_QUICK_BYTES and not options.explain:
                return quick.answer(body, options)
            return await asyncio.wrap_future(worker.submit(locked, full.answer, body, options))

        run_app(make_app(name, describe_api(name, full), answer, max_body), address, on_ready)


def run_app(app: Starlette, address: tuple[str, int], on_ready: Callable[[str], None]) -> None:
    """`on_ready` gets the URL, once connections are accepted."""
    host, port = address
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        hint = "choose another --port or --host"
        raise input_error(f"cannot listen on {host}:{port}: {cause}", help=hint) from None
    # Otherwise a reply's body waits some 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none"))
    # Once it has stopped, uvicorn raises the signal again, which would kill the process.
    is_main = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, server.handle_exit) if is_main else None
    try:
        with listener:
            shown = f"[{host}]" if family == socket.AF_INET6 else host
            on_ready(f"http://{shown}:{listener.getsockname()[1]}")
            server.run([listener])
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)

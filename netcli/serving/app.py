"""The ASGI application: routes, limits and errors."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from netcli.errors import InputError, size
from netcli.inference.options import PredictOptions
from netcli.serving.fields import Schema
from netcli.serving.instances import REQUEST, TooLargeError
from netcli.serving.service import parse_options, reworded, to_json

BODY_SECONDS = 60  # so that a stalled client cannot hold up a shutdown

Answer = Callable[[bytes, PredictOptions], Awaitable[bytes]]


def make_app(name: str, api: Schema, answer: Answer, max_body: int) -> Starlette:
    """`answer` turns a body of up to `max_body` bytes into the reply's."""
    health, description = to_json({"status": "ok", "model": name}), to_json(api)

    async def predict(request: Request) -> Response:
        try:
            body = await _read_body(request, max_body)
            return _reply(await answer(body, parse_options(request.query_params)))
        except InputError as error:
            return _reply(_describe(error), 413 if isinstance(error, TooLargeError) else 400)

    def constant(content: bytes) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            return _reply(content)

        return endpoint

    routes = [
        Route("/predict", predict, methods=["POST"]),
        Route("/health", constant(health)),
        Route("/openapi.json", constant(description)),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _failure, 500: _failure})


async def _read_body(request: Request, limit: int) -> bytes:
    """A length that is declared is checked before any of the body is read."""
    parts, length = [], int(request.headers.get("content-length", 0))
    try:
        if length <= limit:
            length = 0
            async with asyncio.timeout(BODY_SECONDS):
                async for part in request.stream():
                    if (length := length + len(part)) > limit:
                        break
                    parts.append(part)
    except (TimeoutError, ClientDisconnect):
        message = f"the body did not arrive within {BODY_SECONDS} seconds"
        raise HTTPException(408, message, {"connection": "close"}) from None
    if length > limit:
        raise HTTPException(413, f"a body may have at most {size(limit)}")
    return b"".join(parts)


def _describe(error: InputError) -> bytes:
    problem = error.problems[0]
    message, hint = reworded(problem.message), reworded(problem.help)
    if (place := problem.place) and place.file == REQUEST and place.line:
        message = f"row {place.line} (instances[{place.line - 1}]): {message}"
    return to_json({"error": message} | ({"hint": hint} if hint else {}))


async def _failure(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return _reply(to_json({"error": "the server failed on this request; see its log"}), 500)
    content = to_json({"error": error.detail})
    return Response(content, error.status_code, error.headers, "application/json")


def _reply(content: bytes, status: int = 200) -> Response:
    return Response(content, status, media_type="application/json")

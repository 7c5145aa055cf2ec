"""`netcli serve` under load, and a lone row beside the same server around ONNX Runtime.

Run it as `python -m benchmarks.serving`. It needs the extra `peers`. The clients share the machine
with the server, and each sends one row at a time.
"""

import asyncio
import itertools
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory

import click
import numpy as np
import psutil

from benchmarks.explanations import adult, make_case
from benchmarks.processes import PROJECT
from benchmarks.rounds import interleave
from benchmarks.tables import figure, table, with_spread

LONE_SECONDS, WARM_UP_SECONDS = 2, 5


@dataclass
class Load:
    milliseconds: list[float] = field(default_factory=list)
    errors: int = 0


async def client(port: int, requests: list[bytes], end: float, load: Load) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for request in itertools.cycle(requests):
        if (start := time.perf_counter()) > end:
            break
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        load.milliseconds.append(1000 * (time.perf_counter() - start))
        load.errors += not head.startswith(b"HTTP/1.1 200")
    writer.close()


def apply_load(port: int, requests: list[bytes], clients: int, seconds: float) -> Load:
    async def run() -> None:
        end = time.perf_counter() + seconds
        await asyncio.gather(
            *(client(port, requests[at::clients], end, load) for at in range(clients))
        )

    load = Load()
    asyncio.run(run())
    return load


@contextmanager
def server(*arguments: str) -> Iterator[tuple[psutil.Process, int]]:
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, cwd=PROJECT, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            yield (
                psutil.Process(process.pid),
                int(re.findall(r":(\d+)/", process.stderr.readline())[0]),
            )
        finally:
            process.terminate()


def as_request(row: dict[str, object]) -> bytes:
    body = json.dumps({"instances": [row]}).encode()
    return b"POST /predict HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


@click.command(help=__doc__)
@click.option("--clients", default=32)
@click.option("--seconds", default=60, help="Of load on each server.")
@click.option("--rounds", default=5, help="For the lone row.")
def main(clients: int, seconds: int, rounds: int) -> None:
    with TemporaryDirectory() as folder, chdir(folder), ExitStack() as stack:
        case = make_case(adult(), is_ensemble=True, rows=1024)
        run, exported = str(case.model.checkpoint.resolve()), f"{folder}/model.onnx"
        subprocess.run([sys.executable, "-m", "netcli", "export", run, "-o", exported], check=True)
        requests = [as_request(row) for row in case.inputs[: case.rows].to_dicts()]
        servers = {
            "netcli": stack.enter_context(server("netcli", "serve", run, "--port", "0")),
            "ONNX Runtime": stack.enter_context(server("benchmarks.peers.onnx_server", exported)),
        }

        def lone_row(name: str) -> float:
            return np.median(apply_load(servers[name][1], requests, 1, LONE_SECONDS).milliseconds)

        lone, results = interleave(list(servers), lone_row, rounds), []
        for name, (process, port) in servers.items():
            apply_load(port, requests, clients, WARM_UP_SECONDS)
            before = process.memory_info().rss / 1e6
            load = apply_load(port, requests, clients, seconds)
            results.append(
                {
                    "server": name,
                    "lone row, ms": with_spread(lone[name]),
                    "requests a second": figure(len(load.milliseconds) / seconds),
                    "99th percentile, ms": figure(np.quantile(load.milliseconds, 0.99)),
                    "errors": str(load.errors),
                    "MB before": f"{before:.1f}",
                    "MB after": f"{process.memory_info().rss / 1e6:.1f}",
                }
            )
    click.echo(table(results))


if __name__ == "__main__":
    main()

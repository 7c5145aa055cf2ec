"""Test hosts on one Linux machine: network namespaces, joined by links of a limited rate.

The hosts have no route but to each other. Their links add no latency, and they share the cores.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from uuid import uuid4

import click

from benchmarks.processes import on_ranks

INTERFACE = "eth0"
MAX_HOSTS = 254
# A link that has been idle lets this much through at once, so it is kept small.
BURST_SECONDS = 0.001
MIN_BURST_BYTES = 16_384
QUEUE = "50ms"
VARIABLES = {
    "MPIR_CVAR_NOLOCAL": "1",  # or MPICH would see one machine, and use shared memory
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": INTERFACE,
    "GLOO_SOCKET_IFNAME": INTERFACE,
}


@dataclass(frozen=True)
class Hosts:
    """The namespaces `{prefix}-0`, `{prefix}-1` and so on."""

    prefix: str
    count: int

    def on_ranks(self, command: list[str]) -> list[str]:
        """Wrap `command` in an `mpiexec` that runs rank i on host i."""
        variables = [f"{name}={value}" for name, value in VARIABLES.items()]
        # `mpiexec` stays outside, and reaches each rank through an inherited socket.
        enter = ["sh", "-c", 'exec ip netns exec "$0-$PMI_RANK" "$@"', self.prefix]
        return on_ranks(self.count, [*enter, "env", *variables, *command])

    def sent_bytes(self) -> list[int]:
        """Return how many bytes each host has sent over its link."""
        counter = f"/sys/class/net/{INTERFACE}/statistics/tx_bytes"
        return [
            int(_run(f"ip netns exec {self.prefix}-{i} cat {counter}")) for i in range(self.count)
        ]


def require_support() -> None:
    if sys.platform != "linux" or os.geteuid() != 0:
        raise click.ClickException("a limited link needs Linux and root, for network namespaces")
    if not (shutil.which("ip") and shutil.which("tc")):
        raise click.ClickException("a limited link needs `ip` and `tc`; install iproute2")


def bits_per_second(rate: str) -> float:
    """Parse a rate as `tc` writes it, such as `200mbit` or `2.5gbit`."""
    units = {"mbit": 1e6, "gbit": 1e9}
    number, unit = rate[:-4], rate[-4:].lower()
    if unit not in units or not number.replace(".", "", 1).isdecimal() or not float(number):
        raise ValueError(f"{rate!r} is not a rate such as 200mbit or 1gbit")
    return float(number) * units[unit]


@contextmanager
def hosts(count: int, rate: str) -> Iterator[Hosts]:
    """Make `count` hosts on a switch. Each can send at `rate`, and receive at it too."""
    bits = bits_per_second(rate)
    burst = max(bits / 8 * BURST_SECONDS, MIN_BURST_BYTES)
    limit = f"root tbf rate {bits:.0f}bit burst {burst:.0f} latency {QUEUE}"
    require_support()
    prefix = f"netcli-{uuid4().hex[:8]}"
    switch = f"{prefix}-switch"
    with ExitStack() as stack:
        # By default these signals end Python without unwinding, which would leave the namespaces.
        for number in (signal.SIGTERM, signal.SIGHUP):
            previous = signal.signal(number, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, number, previous)
        stack.enter_context(_namespace(switch))
        _run(f"ip -n {switch} link add switch up type bridge")
        for i in range(count):
            host, port = f"{prefix}-{i}", f"port{i}"
            stack.enter_context(_namespace(host))
            _run(f"ip -n {switch} link add {port} type veth peer name {INTERFACE} netns {host}")
            _run(f"ip -n {switch} link set {port} master switch up")
            _run(f"ip -n {host} address add 10.0.0.{i + 1}/24 dev {INTERFACE}")
            _run(f"ip -n {host} link set {INTERFACE} addrgenmode none up")
            _run(f"ip -n {host} link set lo up")
            _run(f"tc -n {host} qdisc add dev {INTERFACE} {limit}")
            _run(f"tc -n {switch} qdisc add dev {port} {limit}")
        yield Hosts(prefix, count)


@contextmanager
def _namespace(name: str) -> Iterator[None]:
    _run(f"ip netns add {name}")
    try:
        yield
    finally:
        # A rank that outlived an interrupt would keep the namespace and its links alive.
        for pid in _run(f"ip netns pids {name}").split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        _run(f"ip netns delete {name}")


def _run(command: str) -> str:
    result = subprocess.run(command.split(), capture_output=True, text=True, check=False)
    if result.returncode:
        raise click.ClickException(f"`{command}` failed: {result.stderr.strip()}")
    return result.stdout

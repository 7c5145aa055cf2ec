"""The on-disk kernel cache: one checksummed file of machine code per kernel.

A file that is corrupt or cannot be read or written only costs the time to compile.
"""

import hashlib
import itertools
import os
import secrets
from contextlib import suppress
from pathlib import Path

from netcli.backends.pruning import prune
from netcli.system.folders import cache_folder

DIGITS = 24  # hexadecimal digits in a digest
WRITES_PER_PRUNE = 256  # since pruning scans every file

_writes = itertools.count()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGITS]


def name_of(source: str) -> str:
    return f"kernel_{digest(source.encode())}"


class Store:
    def __init__(self, *key_parts: str) -> None:
        """`key_parts` are everything that the code depends on, apart from the kernel's source."""
        self.generation = digest("\n".join(key_parts).encode())

    def add_checksum(self, name: str, code: bytes) -> bytes:
        """Prefix `code` with a checksum that also covers the kernel's name and generation."""
        return digest(f"{self.generation} {name} ".encode() + code).encode() + code

    def verify_checksum(self, name: str, payload: bytes) -> bytes:
        """Return the code, or `b""` if the checksum is wrong. Nothing else detects corruption."""
        code = payload[DIGITS:]
        return code if self.add_checksum(name, code) == payload else b""

    def _path(self, name: str) -> Path:
        return cache_folder() / self.generation / f"{name}.code"

    def read(self, name: str) -> bytes:
        """Return a kernel's code, or `b""` if it is missing or corrupt."""
        payload = b""
        with suppress(OSError):
            payload = (path := self._path(name)).read_bytes()
            os.utime(path)  # its last use, for pruning
        return self.verify_checksum(name, payload)

    def write(self, name: str, code: bytes) -> None:
        """Save a kernel's code without an fsync: the checksum catches what a power cut loses."""
        if next(_writes) % WRITES_PER_PRUNE == 0:
            with suppress(OSError):
                prune(cache_folder())
        with suppress(OSError):
            path = self._path(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{secrets.token_hex(8)}.partial")
            try:
                partial.write_bytes(self.add_checksum(name, code))
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

"""Machine code on disk: one file for each kernel, which is either whole and ours, or ignored.

A disk that fails to read or write costs only the time to compile.
"""

import hashlib
import itertools
import os
import secrets
from contextlib import suppress
from pathlib import Path

from netcli.backends.pruning import prune
from netcli.system.folders import cache_folder

DIGITS = 24  # of a digest
WRITES_PER_PRUNE = 256  # which looks at every file

_writes = itertools.count()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGITS]


def name_of(source: str) -> str:
    return f"kernel_{digest(source.encode())}"


class Store:
    def __init__(self, *key_parts: str) -> None:
        """The `key_parts` are all that the code depends on, apart from the kernel's source."""
        self.generation = digest("\n".join(key_parts).encode())

    def add_checksum(self, name: str, code: bytes) -> bytes:
        """Put a checksum in front, which also tells this code from any other."""
        return digest(f"{self.generation} {name} ".encode() + code).encode() + code

    def verify_checksum(self, name: str, payload: bytes) -> bytes:
        """The code, or nothing if the checksum is wrong. Damaged code would be run as it is."""
        code = payload[DIGITS:]
        return code if self.add_checksum(name, code) == payload else b""

    def _path(self, name: str) -> Path:
        return cache_folder() / self.generation / f"{name}.code"

    def read(self, name: str) -> bytes:
        """A kernel's code, or nothing."""
        payload = b""
        with suppress(OSError):
            payload = (path := self._path(name)).read_bytes()
            os.utime(path)  # its last use, for pruning
        return self.verify_checksum(name, payload)

    def write(self, name: str, code: bytes) -> None:
        """There is no wait for the disk: the checksum finds what a power cut loses."""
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

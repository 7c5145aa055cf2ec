"""Digests by which a run knows its data again."""

import hashlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Fingerprint:
    """Checkpoints store this as text: `DIGEST [validation=DIGEST] [test=DIGEST]`."""

    train: str  # of the parsed training source
    held_out: dict[str, str]  # of the encoded rows of each split that has a file of its own

    @staticmethod
    def parse(text: str) -> "Fingerprint":
        train, *others = text.split(" ")
        parts = (other.partition("=") for other in others)
        return Fingerprint(train, {name: value for name, _, value in parts})

    def __str__(self) -> str:
        return " ".join([self.train, *(f"{name}={value}" for name, value in self.held_out.items())])


def digest(*parts: bytes | memoryview) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part)
    return hashed.hexdigest()


def digest_arrays(inputs: np.ndarray, targets: np.ndarray) -> str:
    form = f"{inputs.dtype.str} {inputs.shape} {targets.dtype.str}"
    return digest(form.encode(), np.ascontiguousarray(inputs).data, targets.tobytes())

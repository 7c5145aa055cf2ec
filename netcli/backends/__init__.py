"""Backends run programs. Each is imported only when it is asked for by name."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from netcli.errors import listed
from netcli.graph import Array, DType, Node, Origin, Program, Shape, topological, variable
from netcli.system import machine

DEVICES = ("cpu", "cpu:bf16", "cuda", "cuda:tf32", "reference")

Arrays = Mapping[str, Array]  # by the name of their variable


@dataclass(frozen=True)
class Cost:
    """The measured time and work of one part of a step."""

    origin: Origin
    seconds: float
    operations: int = 0  # floating-point operations in matrix products and convolutions
    bytes: int = 0  # memory traffic, not counting intermediates that stay in a thread's cache


class Executable(Protocol):
    threads: int  # CPU threads; 0 on a GPU

    def run(self, arrays: Arrays, steps: int = 1, reuse_setup: bool = False) -> list[Array]:
        """Run `steps` times, write the updates into `arrays`, and return the last outputs.

        `reuse_setup` promises that the program's invariant variables are the same arrays as in the
        last run, unchanged, so what depends only on them is not recomputed.
        """

    def profile(self, arrays: Arrays, steps: int = 1) -> list[Cost]:
        """Run `steps` times, and return the cost of each part of one step."""


class Backend(Protocol):
    def compile(
        self, programs: Sequence[Program], share_memory: bool = False
    ) -> Sequence[Executable]:
        """Compile programs together, so that a kernel common to several compiles once.

        `share_memory` promises that they run one at a time, and never with `reuse_setup`.
        """

    def divide(self, programs: Sequence[Program]) -> tuple["Backend", int]:
        """Return a backend for running these independent programs, and how many may run at once."""

    def memory_for(self, program: Program) -> int:
        """Estimate the bytes that `program` needs besides its variables, without taking them."""

    def free_memory(self) -> int:
        """Return the bytes that are free on the device."""

    def resident(self, arrays: Arrays) -> Arrays:
        """Wrap `arrays` so that they stay on the device between runs, until one is looked up."""

    def store(self, array: Array) -> Array:
        """Return a copy of `array`, placed where this backend reads it fastest."""


class OnHost:
    """A base for the backends that compute in host memory."""

    def free_memory(self) -> int:
        return machine.free_memory()

    def resident(self, arrays: Arrays) -> Arrays:
        return arrays


def load_backend(device: str, threads: int | None = None) -> Backend:
    """Return the backend for one of `DEVICES`. `threads` defaults to the usable cores."""
    if device not in DEVICES:
        raise ValueError(f"the device is {listed(DEVICES, 'or')}, but got {device!r}")
    name, *options = device.split(":")
    module = importlib.import_module(f"netcli.backends.{name}.backend")
    backend: Backend = module.create(threads, *options)
    return backend


def variables_of(program: Program) -> list[Node]:
    """Return the variables that `program` reads or updates."""
    return [x for x in topological([*program.results, *program.updates]) if x.op is variable]


def array_of(node: Node, arrays: Arrays) -> Array:
    """Return a variable's array."""
    name = node.attributes["name"]
    return checked_array(name, arrays[name], node.shape, node.dtype)


def checked_array(name: str, array: Array, shape: Shape, dtype: DType) -> Array:
    """Return `array`, which must match its variable exactly, as kernels check no bounds."""
    if (array.shape, array.dtype) != (shape, dtype) or not array.flags.c_contiguous:
        raise ValueError(
            f"{name} must be a contiguous {dtype} array of shape {shape}, "
            f"but is {array.dtype} of shape {array.shape}"
        )
    return array

"""Backends run programs. Each is imported only when it is asked for by name."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from netcli.errors import listed
from netcli.graph import Array, Node, Origin, Program, topological, variable
from netcli.system import machine

DEVICES = ("cpu", "cuda", "cuda:tf32", "reference")

Arrays = Mapping[str, Array]  # by the name of their variable


@dataclass(frozen=True)
class Cost:
    """What one part of a step takes."""

    origin: Origin
    seconds: float
    operations: int = 0  # floating-point operations in matrix products and convolutions
    bytes: int = 0  # read and written, of arrays that are not passed on within a thread's cache


class Executable(Protocol):
    threads: int  # of the processor; 0 on a GPU

    def run(self, arrays: Arrays, steps: int = 1, reuse_setup: bool = False) -> list[Array]:
        """Run `steps` times, writing the updates into `arrays`. Returns the last outputs.

        `reuse_setup` promises that the program's steady variables are the same arrays as in the last
        run, unchanged.
        """

    def profile(self, arrays: Arrays, steps: int = 1) -> list[Cost]:
        """Run `steps` times, timing the parts of one."""


class Backend(Protocol):
    def compile(self, programs: Sequence[Program]) -> list[Executable]:
        """Compiling programs together lets them share the work."""

    def memory_for(self, program: Program) -> int:
        """The bytes that it needs besides its variables. Nothing large is made to find out."""

    def free_memory(self) -> int:
        """The bytes that its device has left."""

    def resident(self, arrays: Arrays) -> Arrays:
        """The same arrays, free to stay on the device between runs until they are looked up."""

    def store(self, array: Array) -> Array:
        """A copy of `array`, placed where this backend reads it fastest."""


class OnHost:
    """What the backends that compute in this process's own memory have in common."""

    def free_memory(self) -> int:
        return machine.free_memory()

    def resident(self, arrays: Arrays) -> Arrays:
        return arrays


def load_backend(device: str, threads: int | None = None) -> Backend:
    """One of `DEVICES`. `threads` defaults to the cores that are ours to use."""
    if device not in DEVICES:
        raise ValueError(f"the device is {listed(DEVICES, 'or')}, but got {device!r}")
    name, *options = device.split(":")
    module = importlib.import_module(f"netcli.backends.{name}.backend")
    backend: Backend = module.create(threads, *options)
    return backend


def variables_of(program: Program) -> list[Node]:
    """Those that `program` reads or updates."""
    return [x for x in topological([*program.results, *program.updates]) if x.op is variable]


def array_of(node: Node, arrays: Arrays) -> Array:
    """The array of a variable. Kernels check no bounds, so it must match exactly."""
    name = node.attributes["name"]
    array = arrays[name]
    if (array.shape, array.dtype) != (node.shape, node.dtype) or not array.flags.c_contiguous:
        raise ValueError(
            f"{name} must be a contiguous {node.dtype} array of shape {node.shape}, "
            f"but is {array.dtype} of shape {array.shape}"
        )
    return array

"""The registry of converters, each of which builds one ONNX operator from `netcli.ops`.

A converter's parameters are the operator's inputs in order, and its attributes by name, so one
parameter serves where an attribute of old opsets has become an input. An attribute that it does not
name is an error, never ignored. It returns one value, or a tuple of them.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from netcli.graph import DType, Node
from netcli.interchange.onnx_import.mode import Mode

Function = TypeVar("Function", bound=Callable[..., Any])

Value = Node | list[Node]  # a tensor or a sequence
Subgraph = Callable[..., list[Any]]  # an attribute that is a graph: from its inputs to its outputs
Static = Annotated[Any, "an input that must be known at import, and arrives as Python's numbers"]


@dataclass(frozen=True)
class CallSite:
    """The context of one node. A converter receives it by having a parameter called `site`."""

    opset: int
    outputs: int
    mode: Mode

    def dtype(self, code: int) -> DType:
        return self.mode.dtype(code)


@dataclass(frozen=True)
class Converter:
    build: Callable[..., Any]
    is_pointwise: bool  # elementwise, so it works in any layout

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.build)

    @functools.cached_property
    def static_inputs(self) -> set[int]:
        parameters = self.signature.parameters.values()
        return {number for number, each in enumerate(parameters) if each.annotation is Static}


CONVERTERS: dict[str, Converter] = {}  # by operator, with any domain: `ai.onnx.ml.Scaler`


def converter(*operators: str, pointwise: bool = False) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        CONVERTERS.update(dict.fromkeys(operators, Converter(function, pointwise)))
        return function

    return declare

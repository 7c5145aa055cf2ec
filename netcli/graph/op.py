"""The `Op` class and the registries of ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from netcli.graph.forms import Form
    from netcli.graph.node import Node
    from netcli.graph.samples import Sample

Result = TypeVar("Result", covariant=True)

# A vector-Jacobian product (VJP). It takes (cotangent, result, *inputs, **attributes), and returns
# a cotangent for each input, or None for an input with no gradient.
Pullback = Callable[..., Sequence["Node | None"]]


@dataclass(frozen=True, eq=False, repr=False)
class Op(Generic[Result]):
    """An operation, which builds nodes when it is called.

    A primitive has a NumPy `reference` implementation and a kernel `form`. A composite has neither.
    """

    name: str
    summary: str
    build: Callable[..., Result]
    reference: Callable[..., Any] | None = None  # takes (*input arrays, **attributes)
    form: Form | None = None
    pullback: Pullback | None = None
    differentiable: bool = True
    samples: Sequence[Sample] = ()
    edges: Sequence[float] = ()  # edge-case inputs, where tests check values but not gradients

    def __call__(self, *arguments: Any, **keywords: Any) -> Result:
        return self.build(*arguments, **keywords)

    def __repr__(self) -> str:
        return self.name


# Public ops by name. `netcli.ops` fills it, which lets `Node` find `add` without importing it.
registry: dict[str, Op[Any]] = {}
# Ops whose names start with an underscore. Other ops are built from them; users never call them.
internal: dict[str, Op[Any]] = {}

"""The one declaration of an op, and the table of all of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from netcli.graph.forms import Form
    from netcli.graph.node import Node
    from netcli.graph.samples import Sample

Result = TypeVar("Result", covariant=True)

# (cotangent, result, *inputs, **attributes) to a cotangent for each input, or None for no gradient
Pullback = Callable[..., Sequence["Node | None"]]


@dataclass(frozen=True, eq=False, repr=False)
class Op(Generic[Result]):
    """Calling an op builds graph. A primitive has a meaning and a form; a composite has neither."""

    name: str
    summary: str
    build: Callable[..., Result]
    reference: Callable[..., Any] | None = None  # in NumPy: (*inputs, **attributes) to the result
    form: Form | None = None
    pullback: Pullback | None = None
    differentiable: bool = True
    samples: Sequence[Sample] = ()
    edges: Sequence[float] = ()  # awkward arguments, at which only the value is compared

    def __call__(self, *arguments: Any, **keywords: Any) -> Result:
        return self.build(*arguments, **keywords)

    def __repr__(self) -> str:
        return self.name


# `ops` fills this table. It is how this package reaches `add` and the other operators.
registry: dict[str, Op[Any]] = {}
# Those whose names start with an underscore: other ops are made of them, but users never call them.
internal: dict[str, Op[Any]] = {}

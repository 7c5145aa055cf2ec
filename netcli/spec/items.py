"""A model as the spec gives it: blocks filled in, repeats written out, and everything named."""

from __future__ import annotations

from dataclasses import dataclass, field

from netcli.errors import Place
from netcli.spec.calls import Call
from netcli.spec.formula import Formula
from netcli.spec.written import Written


@dataclass(frozen=True)
class Apply:
    """A layer or an op. Its arguments that are arrays are written as `formulas`."""

    call: Call
    formulas: dict[str, Formula] = field(default_factory=dict)
    loss: Call | None = None  # a head's own
    file: Written | None = None  # an ONNX model's


@dataclass(frozen=True)
class Block:
    items: tuple[Item, ...]


@dataclass(frozen=True)
class Residual:
    """Its items share the names of the list that it stands in."""

    body: tuple[Item, ...]
    projection: tuple[Item, ...]


@dataclass(frozen=True)
class Network:
    """A use of one."""

    name: str


Action = Apply | Formula | Block | Residual | Network


@dataclass(frozen=True)
class Item:
    name: str  # within its block or network
    kind: str
    action: Action
    sources: tuple[Formula, ...]  # none for the previous item's output
    place: Place | None
    is_named: bool  # by `as`


@dataclass(frozen=True)
class Architecture:
    model: tuple[Item, ...]
    networks: dict[str, tuple[Item, ...]]
    loss: Call | Formula | None
    phase_losses: tuple[Call | Formula, ...]
    generate: dict[str, Formula]
    differentiated: frozenset[str]  # the names that some `grad` is taken for

    @property
    def losses(self) -> tuple[Call | Formula | None, ...]:
        """One for each phase."""
        return self.phase_losses or (self.loss,)

    @property
    def named_loss(self) -> Call | None:
        """The one that gives the heads their widths."""
        return next((loss for loss in self.losses if isinstance(loss, Call)), None)

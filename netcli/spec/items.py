"""The parsed model, with blocks and repeats expanded and every item named."""

from __future__ import annotations

from dataclasses import dataclass, field

from netcli.errors import Place
from netcli.spec.calls import Call
from netcli.spec.formula import Formula
from netcli.spec.located import Located


@dataclass(frozen=True)
class Apply:
    """A call to a layer or an op. Its array arguments are in `formulas`."""

    call: Call
    formulas: dict[str, Formula] = field(default_factory=dict)
    loss: Call | None = None  # the `loss` argument of a head
    file: Located | None = None  # the path of an `onnx` layer, or the name of a `pretrained` one


@dataclass(frozen=True)
class Block:
    items: tuple[Item, ...]


@dataclass(frozen=True)
class Residual:
    """A residual connection. Its items share the namespace of the enclosing list."""

    body: tuple[Item, ...]
    projection: tuple[Item, ...]


@dataclass(frozen=True)
class Network:
    """One use of a shared network."""

    name: str


Action = Apply | Formula | Block | Residual | Network


@dataclass(frozen=True)
class Item:
    name: str  # within its block or network
    kind: str
    action: Action
    sources: tuple[Formula, ...]  # from `from`; if empty, it reads the previous item's output
    place: Place | None
    is_named: bool  # whether `as` gave the name


@dataclass(frozen=True)
class Architecture:
    model: tuple[Item, ...]
    networks: dict[str, tuple[Item, ...]]
    loss: Call | Formula | None
    phase_losses: tuple[Call | Formula, ...]
    generate: dict[str, Formula]
    differentiated: frozenset[str]  # the names that a `grad` differentiates with respect to

    @property
    def losses(self) -> tuple[Call | Formula | None, ...]:
        """The loss of each phase, or the single `loss` if there are no phases."""
        return self.phase_losses or (self.loss,)

    @property
    def named_loss(self) -> Call | None:
        """The first named loss, which determines the heads' output widths."""
        return next((loss for loss in self.losses if isinstance(loss, Call)), None)

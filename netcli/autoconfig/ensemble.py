"""The ensemble for a table, as tuned on the tables that docs/accuracy.md names."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from netcli.autoconfig.draft import by_size, flow, model_section, rounded
from netcli.encoders.embedding import WEIGHTED_SUFFIX

BATCH_SIZES = {0: 64, 2000: 128, 8000: 256, 200_000: 512}  # by the fewest rows
ROWS_SEEN = 3000  # by a network, times the square root of the table's rows
MIN_EPOCHS = 6
MIN_STEPS = 100
FREQUENCIES = 8
PENALTY = 2.0  # of the linear member, for the whole table
TEXT_LENGTH = 0.5  # of the steps of a member for texts, against the usual number
TEXT_BATCH_SIZE = 64  # at which such a member's `rate` holds, for one output
NGRAM_TABLES = f"*{WEIGHTED_SUFFIX}"
MAX_TEXT_RATE = 0.7
NUMBER_RATE = 0.25  # of that rate, for a squared error, whose curvature has no bound


@dataclass(frozen=True)
class Member:
    """A member's settings. Those of one `kind` share their kernels."""

    kind: Literal["realmlp", "tabm", "linear", "ngrams"]
    rate: float
    weight_decay: float
    dropout: float = 0.0
    frequency_scale: float = 0.5
    is_brief: bool = False  # it suits noisy tables, where more steps only overfit
    # For the vectors of n-grams. At the member's own rate, it would learn the texts by heart
    # before it had learned the other columns. With 0, they are frozen.
    text_rate: float = 0.0003


MEMBERS = {  # by their worth; the first is the config's own model
    "realmlp": Member("realmlp", 0.05, 0.02),
    "tabm": Member("tabm", 0.005, 0.3),
    "linear": Member("linear", 0.01, 0.02, is_brief=True),
    "smooth_realmlp": Member("realmlp", 0.03, 0.3, 0.1, 0.1, is_brief=True),
    "sharp_realmlp": Member("realmlp", 0.03, 0.02, frequency_scale=3),
    "brief_tabm": Member("tabm", 0.005, 0.5, is_brief=True),
    "fast_tabm": Member("tabm", 0.015, 0.05),
    "fast_realmlp": Member("realmlp", 0.1, 0.1, 0.05),
}
# Adam takes as long a step for a rare n-gram as for a common one. Momentum does not, and so comes
# closer to a logistic regression with an L2 penalty.
NGRAMS = {"ngrams": Member("ngrams", 0.02, 0.0)}
TEXT_MEMBERS = NGRAMS | {  # for a table of texts alone
    "linear": Member("linear", 0.003, 0.02, is_brief=True, text_rate=0.003),
    "slow_ngrams": Member("ngrams", 0.007, 0.0),
    "fast_ngrams": Member("ngrams", 0.04, 0.0),
}
# The held-out rows weigh a member that suits the texts against one that all but ignores them.
MIXED_MEMBERS = {"realmlp": MEMBERS["realmlp"]} | NGRAMS | MEMBERS
MIXED_MEMBERS["tabm"] = replace(MEMBERS["tabm"], text_rate=0)


class TextShape(NamedTuple):
    """What decides the cost of a column of text."""

    size: int  # of all its cells, in bytes
    ngrams: int  # in its vocabulary
    slots: int  # for a cell's n-grams
    units: int


@dataclass(frozen=True)
class TableShape:
    """What decides a table's ensemble, and its cost."""

    rows: int
    numbers: int  # columns
    bins: int  # of each number
    others: int  # features of the other columns
    outputs: int
    has_classes: bool
    is_skewed: bool  # the target is a count or an amount, with a long tail
    texts: tuple[TextShape, ...] = ()  # their vectors are among the `others`

    @property
    def text_weights(self) -> int:
        """How many weights each network has for n-grams."""
        return sum(each.ngrams * each.units for each in self.texts)

    @property
    def is_text(self) -> bool:
        """Whether texts are the only inputs."""
        return not self.numbers and 0 < self.others == sum(each.units for each in self.texts)


@dataclass(frozen=True)
class Recipe:
    """An ensemble of some size. `length` scales the usual number of steps."""

    shape: TableShape
    members: int
    folds: int
    refit: int
    units: int = 128
    length: float = 1.0

    @property
    def batch_size(self) -> int:
        return by_size(BATCH_SIZES, self.shape.rows)

    @property
    def chosen(self) -> dict[str, Member]:
        members = MIXED_MEMBERS if self.shape.texts else MEMBERS
        return dict(list((TEXT_MEMBERS if self.shape.is_text else members).items())[: self.members])

    def steps(self, member: Member) -> int:
        rows = max(ROWS_SEEN * math.sqrt(self.shape.rows), MIN_EPOCHS * self.shape.rows)
        length = min(self.length, 1) if member.is_brief else self.length
        if member.kind == "ngrams" or self.shape.is_text:
            length = min(self.length, 2) * TEXT_LENGTH
        return max(MIN_STEPS, int(rounded(length * rows / self.batch_size, 2)))

    def written(self, comment: str = "") -> str:
        """Return the config's sections after `data`."""
        (name, first), *others = self.chosen.items()
        lines = [
            "train:",
            f"  steps: {self.steps(first)}  # at most; each member stops where it does best",
            f"  batch_size: {self.batch_size}",
            f"  optimizer: {flow(self._optimizer(first))}",
            *["  clip_norm: 1"] * (first.kind == "ngrams"),
            "  schedule: cosine",
            "  ema: 0.99",
            "  early_stopping: 4",
            f"ensemble:  # {comment}without this section, the model above is trained alone",
            f"  folds: {self.folds}",
            f"  refit: {self.refit}  # networks that learn from every row, once the test is scored",
            "  members:  # each with its changes to the config above",
            f"    {name}: {{}}",
        ]
        for name, member in others:
            lines.append(f"    {name}:")
            lines += (f"      {key}: {text}" for key, text in self._changes(member, first).items())
        return model_section(self._layers(first)) + "\n".join([*lines, ""])

    def training_of(self, member: Member) -> dict[str, Any]:
        """Return a member's own keys of `train`, for a config that this did not write."""
        sizes = {"steps": self.steps(member), "batch_size": self.batch_size}
        return sizes | {"optimizer": self._optimizer(member), "clip_norm": 1}

    def _layers(self, member: Member) -> list[str]:
        if member.kind in ("linear", "ngrams"):
            return ["head"]
        if member.kind == "tabm":
            embedding = ["piecewise_linear_embedding"] * bool(self.shape.bins)
            sizes = {"units": self.units, "depth": 2, "submodels": 8}
            return [*embedding, f"tabm: {flow(sizes)}", "head"]
        waves = {"frequencies": FREQUENCIES, "scale": member.frequency_scale}
        activation = "selu" if self.shape.has_classes else "silu"
        layers = {"units": self.units, "activation": activation, "dropout": member.dropout}
        return [f"periodic_embedding: {flow(waves)}", f"realmlp: {flow(layers)}", "head"]

    def _changes(self, member: Member, first: Member) -> dict[str, str]:
        """Each replaces a whole value, so that it holds however the first member is edited."""
        train: dict[str, Any] = {"optimizer": self._optimizer(member)}
        if member.kind == "ngrams":
            train["clip_norm"] = 1
        if self.shape.texts and not member.text_rate:
            train["freeze"] = [NGRAM_TABLES]
        if member.kind == "linear" and not self.shape.is_text:
            train |= dict.fromkeys(("l1", "l2"), rounded(PENALTY / self.shape.rows, 1))
        if self.steps(member) != self.steps(first):
            train["steps"] = self.steps(member)
        changes = {"model": f"[{', '.join(self._layers(member))}]", "train": flow(train)}
        is_linked = member.kind == "tabm" and self.shape.is_skewed
        return changes | ({"loss": "poisson  # for a long-tailed target"} if is_linked else {})

    def _optimizer(self, member: Member) -> dict[str, Any]:
        shape = self.shape
        if member.kind == "ngrams":  # each of many outputs has a small part of the gradient
            rate = member.rate * math.sqrt(shape.outputs * self.batch_size / TEXT_BATCH_SIZE)
            rate *= 1 if shape.has_classes else NUMBER_RATE
            return {"momentum": {"lr": rounded(min(rate, MAX_TEXT_RATE), 2)}}
        arguments: dict[str, Any] = {"lr": member.rate, "weight_decay": member.weight_decay}
        if shape.texts and member.text_rate not in (0, member.rate):
            arguments["lr"] = {"default": member.rate, NGRAM_TABLES: member.text_rate}
        return {"adamw": arguments | ({"beta2": 0.95} if member.kind == "realmlp" else {})}

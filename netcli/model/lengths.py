"""Grouping rows of tokens by length, so that a few compiled shapes leave little padding."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from netcli.data import Preprocessor, Split
from netcli.encoders import TokenTarget
from netcli.graph import Array
from netcli.system.sharded_rows import gather_mapped

MAX_SHAPES = 4
MAX_CANDIDATES = 24
LENGTH_STEP = 4
# Another shape must save so many padded tokens, and this fraction of all, to repay its compilation.
MIN_SAVED_TOKENS, MIN_SAVED_FRACTION = 8000, 0.05


@dataclass(frozen=True, eq=False)
class LengthGroups:
    lengths: tuple[int, ...]  # increasing
    groups: Array  # for each row of the source, the index of the first length that holds it

    @staticmethod
    def of(preprocessor: Preprocessor, split: Split) -> "LengthGroups | None":
        """Return None unless the rows end in padding."""
        found = [
            gather_mapped(split.inputs[name].values, x.token_counts)
            for name, x in preprocessor.inputs.items()
        ]
        for target in preprocessor.targets:
            if isinstance(target, TokenTarget) and not (field := split.targets[target.name]).span:
                found.append(gather_mapped(field.values, target.token_counts))
        if not (known := [each for each in found if each is not None]):
            return None
        counts = np.max(known, axis=0)
        lengths = choose_lengths(counts[split.positions])
        return LengthGroups(lengths, np.searchsorted(lengths, counts))

    def arrange(self, order: Array, random: "np.random.Generator") -> Array:
        """Regroup an epoch's rows in place, and return the index of each step's length.

        `order` is by update, step and row. The steps come in a random order.
        """
        steps = random.permutation(order.shape[1])
        for own in order:
            rows = own.ravel()
            own[...] = rows[self.groups[rows].argsort(kind="stable")].reshape(own.shape)[steps]
        return np.asarray(self.groups[order].max(axis=(0, 2)))


def choose_lengths(counts: Array) -> tuple[int, ...]:
    """Return the few lengths that pad rows of these token `counts` the least."""
    sizes, rows = np.unique(
        -(-np.maximum(counts, 1) // LENGTH_STEP) * LENGTH_STEP, return_counts=True
    )

    def tokens(lengths: tuple[int, ...]) -> int:
        return int(np.take(lengths, np.searchsorted(lengths, sizes)) @ rows)

    best: tuple[int, ...] = (longest := int(sizes[-1]),)
    spread = np.unique(
        sizes[np.searchsorted(sizes, np.geomspace(sizes[0], longest, MAX_CANDIDATES) - 0.5)]
    )
    for count in range(1, MAX_SHAPES):
        choices = ((*each, longest) for each in combinations(spread[:-1].tolist(), count))
        more = min(choices, key=tokens, default=best)
        if tokens(best) - tokens(more) < max(MIN_SAVED_TOKENS, MIN_SAVED_FRACTION * tokens(best)):
            break
        best = more
    return best

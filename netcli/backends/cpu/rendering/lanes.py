"""The lanes of a vectorised loop, and the ways in which an index can move across them."""

import math
from dataclasses import dataclass

import numpy as np

from netcli.backends.rendering.source import Value
from netcli.graph.index import Clamped, Counter, Index, Quotient, Remainder, Term

MAX_SPAN = 128  # elements that are loaded to be shuffled

Clamps = list[tuple[Index, int]]  # each index, and the extent that it is clamped to


@dataclass(frozen=True)
class Lanes:
    """The vectorised loop. The first `min(count, width)` lanes of a vector are valid."""

    counter: Counter | None = None
    width: int = 1
    count: Value | int = 1

    @property
    def tail(self) -> int:
        """The number of valid lanes in a partial last vector, or 0 if there is none."""
        return self.counter.extent % self.width if self.counter else 0

    def is_contiguous(self, index: Index) -> bool:
        """Return whether a vector's indices are consecutive, and clamped all or not at all.

        This holds where arrays are concatenated or padded by whole vectors. A clamped element is
        never used, so the clamp may move the whole vector.
        """
        moving = self._moving(index)
        if self.tail or len(moving) != 1 or index.terms[moving[0]] != 1:
            return False
        if not isinstance(term := moving[0], Clamped):
            return term == self.counter
        return self.fits(term.index, term.extent)

    def fits(self, index: Index, extent: int) -> bool:
        """Return whether each vector of `index` is wholly inside or outside `[0, extent)`."""
        edges = [extent, index.constant, *(f for f in index.terms.values() if f != 1)]
        is_aligned = list(index.terms.values()).count(1) == 1 and math.gcd(*edges) % self.width == 0
        return is_aligned and self.is_contiguous(index)

    def _moving(self, index: Index) -> list[Term]:
        return [term for term in index.terms if self.counter in Index.of(term).all_terms]

    def distances(self, index: Index) -> str | None:
        """Return each lane's distance from the first, if all are near and alike in every vector."""
        if self.tail or self.width == 1 or not self.counter:
            return None
        lanes, total, own = np.arange(self.width), np.zeros(self.width, int), Index.of(self.counter)
        for term in self._moving(index):
            if term == self.counter:
                total += index.terms[term] * lanes
            elif isinstance(term, Quotient | Remainder) and term.index == own:
                if term.divisor % self.width and self.width % term.divisor:
                    return None
                parts = divmod(lanes, term.divisor)
                total += index.terms[term] * parts[isinstance(term, Remainder)]
            else:
                return None
        return str(total.tolist()) if np.ptp(total) < min(MAX_SPAN, 4 * self.width) else None

    def clamps(self, index: Index) -> Clamps:
        """Return the nested clamps that alone keep `index` from being consecutive, if they do.

        Each is given with the index that it would clamp if the inner ones did not.
        """
        moving = self._moving(index)
        if self.width == 1 or len(moving) != 1 or index.terms[term := moving[0]] != 1:
            return []
        if not isinstance(term, Clamped):
            return []
        if self.counter and term.index.stride(self.counter) == 1:
            return [(term.index, term.extent)]
        if not (inner := self.clamps(term.index)):
            return []
        (clamped,) = self._moving(term.index)
        return [(term.index - Index.of(clamped) + inner[0][0], term.extent), *inner]

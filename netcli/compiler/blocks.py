"""Finds which block of an array each range of a kernel's chunks touches.

An access has a block count of `n` if splitting both the chunks and the array into `n` equal parts
leaves each part of the chunks touching only the matching block. Any divisor of `n` then works too.
"""

from collections.abc import Sequence

from netcli.graph.index import Counter, Index, Quotient, Term


def count_blocks(position: Index, size: int, loops: Sequence[Counter]) -> int:
    """Return the block count of an access, where the chunks are the iterations of `loops`."""
    blocks = 1
    for counter in (counter for counter in loops if counter.extent > 1):
        term = max(position.terms, key=position.terms.__getitem__, default=None)
        if term is None or not (runs := _count_runs(term, counter)):
            break
        span = position.terms[term]
        position -= Index.of(term) * span
        if span * runs != size or not position.within(span):
            break
        blocks, size = blocks * runs, span
        if runs < counter.extent:
            break
    return blocks


def _count_runs(term: Term, counter: Counter) -> int:
    """Return how many equal runs of one value `term` has over the loop, or 0 if they differ."""
    if isinstance(term, Quotient) and term.index == Index.of(counter):
        return 0 if counter.extent % term.divisor else counter.extent // term.divisor
    return counter.extent if term == counter else 0
